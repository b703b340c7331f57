//! What a pool or a class keeps of the namesake that it replaces, as it would if it were applied.

use kube::ResourceExt;
use tenon_api::{EC2NodeClass, NodeClaim, NodePool, keys};
use tenon_cluster::Cluster;
use tenon_model::digests;

/// Stands for whatever an edited class will select, which only the cloud could say.
const UNKNOWN_IMAGE: &str = "ami-edited";

pub fn pool(cluster: &mut Cluster, new: &mut NodePool) {
    let Some(old) = cluster.pools.named(&new.name_any()).cloned() else { return };
    keep_annotations(&*old, new);
    stamp(cluster, keys::POOL_DIGEST, digests::of_pool(&old), |claim| claim.pool_name() == Some(&old.name_any()));
}

pub fn class(cluster: &mut Cluster, new: &mut EC2NodeClass) {
    let Some(old) = cluster.classes.named(&new.name_any()).cloned() else { return };
    keep_annotations(&*old, new);
    let is_its = |claim: &NodeClaim| claim.spec.node.node_class_ref.name == old.name_any();
    stamp(cluster, keys::CLASS_DIGEST, digests::of_class(&old), is_its);
    new.status = new.status.take().or_else(|| old.status.clone());
    if new.spec.ami_selector_terms != old.spec.ami_selector_terms {
        new.status.iter_mut().flat_map(|status| &mut status.amis).for_each(|ami| ami.id = UNKNOWN_IMAGE.to_owned());
    }
}

fn keep_annotations<K: ResourceExt>(old: &K, new: &mut K) {
    for (key, value) in old.annotations() {
        new.annotations_mut().entry(key.clone()).or_insert_with(|| value.clone());
    }
}

/// A claim with no digest, such as one of Karpenter's, would pass for current whatever the edit.
fn stamp(cluster: &mut Cluster, key: &str, digest: String, is_its: impl Fn(&NodeClaim) -> bool) {
    let unstamped = cluster.claims.values().filter(|claim| is_its(claim) && digests::stored(claim, key).is_none());
    for mut claim in unstamped.map(|claim| (**claim).clone()).collect::<Vec<_>>() {
        claim.annotations_mut().insert(key.to_owned(), digest.clone());
        cluster.claims.observe(&claim.metadata.clone(), claim);
    }
}
