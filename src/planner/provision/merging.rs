//! Finds the nodes of a plan that a larger one makes needless.

use tenon_model::{Preference, Snapshot};
use tenon_provider::{Resources, labels};

use crate::node_options::NodeOption;
use crate::plan::{Plan, PlannedNode};

/// Each try has the whole plan checked.
const MOST_TRIES: usize = 4;

/// Whether its type may be changed. A replacement has a saving to keep, and so has a node that is paid for already.
pub fn is_changeable(snapshot: &Snapshot, node: &PlannedNode) -> bool {
    let is_plain = |planned: NodeOption| {
        let known = planned.instance_type;
        !known.is_reserved() && !known.specialised && node.price == planned.offering.price
    };
    NodeOption::of(snapshot, node).is_some_and(is_plain)
        && node.pods.iter().all(|(workload, _)| snapshot.pending[*workload].leaving.is_none())
}

fn preferences<'a>(snapshot: &'a Snapshot, node: &'a PlannedNode) -> impl Iterator<Item = &'a Preference> {
    node.pods.iter().flat_map(|(workload, _)| &snapshot.pending[*workload].shape.placement.preferences)
}

/// The checker knows nothing of preferences. A node's zones account for those over zones, and for no others.
fn is_indifferent(snapshot: &Snapshot, node: &PlannedNode) -> bool {
    preferences(snapshot, node).all(|it| matches!(it, Preference::Spread(spread) if spread.key == labels::ZONE))
}

/// The other nodes whose pods might as well run beside those of this one, the cheapest first.
pub fn candidates(snapshot: &Snapshot, plan: &Plan, index: usize) -> Vec<usize> {
    let host = &plan.nodes[index];
    let is_alike = |other: &PlannedNode| {
        (other.pool, &other.labels, other.offering.capacity_type, other.offering.variant())
            == (host.pool, &host.labels, host.offering.capacity_type, host.offering.variant())
            && (other.zones.contains(&host.offering.zone) || preferences(snapshot, other).next().is_none())
    };
    let mut others: Vec<usize> =
        (0..plan.nodes.len()).filter(|at| *at != index && is_alike(&plan.nodes[*at])).collect();
    others.sort_by_key(|at| plan.nodes[*at].price);
    let may_go = |at: &usize| {
        [host, &plan.nodes[*at]].iter().all(|node| is_indifferent(snapshot, node) && is_changeable(snapshot, node))
    };
    others.into_iter().filter(may_go).take(MOST_TRIES).collect()
}

/// `host` with the pods of `other` too, if they fit in `room` beside its own.
pub fn merged(snapshot: &Snapshot, host: &PlannedNode, other: &PlannedNode, room: &Resources) -> Option<PlannedNode> {
    let mut merged = host.clone();
    for (workload, count) in &other.pods {
        merged.requests.add_times(&snapshot.pending[*workload].shape.requests, (*count).into());
        match merged.pods.iter_mut().find(|(known, _)| known == workload) {
            Some((_, total)) => *total += count,
            None => merged.pods.push((*workload, *count)),
        }
    }
    merged.requests.fits_in(room).then_some(merged)
}
