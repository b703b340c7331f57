//! Finds the pool, the type and the price of a node that exists.

use kube::ResourceExt;
use tenon_model::{Node, NodeLabels, Pool, Snapshot};
use tenon_provider::{CapacityType, InstanceType, Offering, Price, Variant, labels};

/// A node's pool. Its label is enough, since files may hold Nodes without their claims.
pub fn pool_of<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<&'a Pool> {
    snapshot.pool(node.pool_name().or_else(|| node.label(labels::NODE_POOL))?)
}

/// `None` for a node in no pool, or of a type that its pool does not know.
pub fn sold_as<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<(&'a InstanceType, &'a Offering)> {
    let of_claim =
        node.claim.as_ref().map(|claim| claim.labels()).filter(|all| all.contains_key(labels::INSTANCE_TYPE));
    let label = |key: &str| of_claim.map_or_else(|| node.label(key), |all| all.get(key).map(String::as_str));
    let name = Variant::of_labels(label).name(label(labels::INSTANCE_TYPE)?);
    let instance_type = pool_of(snapshot, node)?.nearest_type(&name)?;
    let is_spot = label(labels::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str());
    let alike =
        instance_type.offerings.iter().filter(|offering| (offering.capacity_type == CapacityType::Spot) == is_spot);
    Some((instance_type, alike.max_by_key(|offering| label(labels::ZONE) == Some(&offering.zone))?))
}

/// Before any commitment.
pub fn price_of(snapshot: &Snapshot, node: &Node) -> Option<Price> {
    Some(sold_as(snapshot, node)?.1.price)
}
