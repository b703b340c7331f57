//! The custom resources that Tenon serves, and the keys that it writes on other objects.

pub use tenon_api::{
    EC2NodeClass, NodeClaim, NodePool, NodeProfile, Operator, Requirement, crds, duration, keys, node_claim, node_pool,
    node_profile,
};
