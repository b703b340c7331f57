//! Keeps Karpenter's hashes on pools and claims, so that it would find the same nodes drifted as Tenon does.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Pool, Snapshot, digests, karpenter_hash};

type Annotations = BTreeMap<String, String>;

/// The claims come first: one that kept the pool's old hash would look drifted.
#[derive(Debug, Default)]
pub struct Stamps {
    pub claims: Vec<(Arc<NodeClaim>, Annotations)>,
    pub pool: Option<Annotations>,
}

pub fn due(snapshot: &Snapshot, pool: &Pool) -> Stamps {
    let (current, on_pool) = (digests::karpenters(pool), pool.source.annotations());
    let has_all =
        |stored: &Annotations, wanted: &Annotations| wanted.iter().all(|(key, value)| stored.get(key) == Some(value));
    let digest = digests::of_pool(&pool.source);
    let stamp = |claim: &Arc<NodeClaim>| {
        let (hash, is_of_this_method) = (
            claim.annotation(keys::POOL_HASH),
            claim.annotation(keys::POOL_HASH_VERSION) == Some(karpenter_hash::VERSION),
        );
        let is_drifted = digests::stored(claim, keys::POOL_DIGEST).is_some_and(|stored| stored != digest)
            || claim
                .condition(keys::DRIFTED)
                .is_some_and(|drift| drift.reason == super::drift::DriftCause::Pool.as_str());
        let wanted = match hash {
            Some(hash) if is_of_this_method && Some(hash) != on_pool.get(keys::POOL_HASH).map(String::as_str) => {
                return None;
            }
            _ if !is_drifted => current.clone(),
            Some(_) => [(keys::POOL_HASH_VERSION.to_owned(), karpenter_hash::VERSION.to_owned())].into(),
            None => return None,
        };
        (!has_all(claim.annotations(), &wanted)).then(|| (claim.clone(), wanted))
    };
    let claims =
        snapshot.nodes_of(pool).flat_map(|node| &node.claim).filter(|it| !current.is_empty() && !it.is_deleting());
    Stamps { claims: claims.filter_map(stamp).collect(), pool: (!has_all(on_pool, &current)).then(|| current.clone()) }
}
