//! The tags on everything that Tenon creates in EC2.

use std::collections::BTreeMap;

use kube::ResourceExt;
use tenon_provider::{LaunchRequest, labels};

use crate::EC2NodeClass;

pub type Tags = BTreeMap<String, String>;

pub const CLUSTER_NAME: &str = "eks:eks-cluster-name";
pub const CLAIM_NAME: &str = "karpenter.sh/nodeclaim";
/// Set at creation, so that an instance whose launch reply was lost can still be found.
pub const CLAIM_UID: &str = "tenon.sh/nodeclaim-uid";

/// The tags that all of a pool's resources share. Karpenter's stock IAM policy requires them.
pub fn shared(cluster: &str, class: &EC2NodeClass, node_pool: &str) -> Tags {
    let mut tags = class.spec.tags.clone();
    tags.insert(format!("kubernetes.io/cluster/{cluster}"), "owned".to_owned());
    tags.insert(CLUSTER_NAME.to_owned(), cluster.to_owned());
    tags.insert(labels::NODE_POOL.to_owned(), node_pool.to_owned());
    tags.insert(labels::NODE_CLASS.to_owned(), class.name_any());
    tags
}

pub fn for_instance(cluster: &str, class: &EC2NodeClass, request: &LaunchRequest) -> Tags {
    let mut tags = shared(cluster, class, &request.node_pool);
    tags.insert(CLAIM_NAME.to_owned(), request.claim_name.clone());
    tags.insert(CLAIM_UID.to_owned(), request.claim_uid.clone());
    tags.entry("Name".to_owned()).or_insert_with(|| request.claim_name.clone());
    tags
}
