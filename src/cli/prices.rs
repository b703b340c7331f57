//! What each node costs, whether or not it is in a pool.

use tenon_ec2::Catalog;
use tenon_model::{Node, NodeLabels, Snapshot};
use tenon_planner::commitments;
use tenon_planner::provision::review::price_of;
use tenon_provider::{CapacityType, Price, labels};

/// EKS's label on the nodes of a managed node group.
const GROUP_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";

pub const SPOT_AS_ON_DEMAND: &str =
    "the catalog lacks spot prices, so spot nodes are priced as on-demand, which is the most they can cost";

/// In the order of the snapshot's nodes. A pool's nodes have its overlays, discounts and commitments.
pub fn of_nodes(snapshot: &Snapshot, catalog: &Catalog) -> Vec<Option<Price>> {
    let is_pooled = |node: &&Node| price_of(snapshot, node).is_some();
    let mut shares = commitments::shares(snapshot, snapshot.nodes.iter().filter(is_pooled)).into_iter();
    snapshot.nodes.iter().map(|node| if is_pooled(&node) { shares.next() } else { listed(node, catalog) }).collect()
}

fn is_spot(node: &Node) -> bool {
    let bought = node.label(labels::CAPACITY_TYPE).or(node.label(GROUP_CAPACITY_TYPE));
    bought.is_some_and(|how| how.eq_ignore_ascii_case(CapacityType::Spot.as_str()))
}

pub fn listed(node: &Node, catalog: &Catalog) -> Option<Price> {
    let shape = catalog.shape(node.label(labels::INSTANCE_TYPE)?)?;
    Some(if is_spot(node) { shape.spot_in(node.label(labels::ZONE).unwrap_or_default()) } else { shape.on_demand })
}

pub fn lacks_spot_price(node: &Node, catalog: &Catalog) -> bool {
    let shape = node.label(labels::INSTANCE_TYPE).and_then(|name| catalog.shape(name));
    is_spot(node) && shape.is_some_and(|shape| shape.spot.is_none())
}
