//! Moves that take the last node out of a topology domain.

use tenon_model::{Node, NodeLabels, Pod, Snapshot, Stage};
use tenon_provider::labels;

use super::blockers::overdrawn;
use super::obstacle::Obstacle;
use crate::node_options::NodeOption;
use crate::plan::Plan;

/// The scheduler counts the domain until the node has gone, so successors that spread may not be bound before.
/// A PDB that waits for them would keep the node for ever.
pub(super) fn deadlock(snapshot: &Snapshot, plan: &Plan, node: &Node) -> Option<Obstacle> {
    let vanishes = |key: &str| {
        let mut staying = snapshot.nodes.iter().filter(|other| other.stage != Stage::Leaving);
        let mut coming = plan.nodes.iter().filter_map(|new| NodeOption::of(snapshot, new));
        !staying.any(|other| other.label(key) == node.label(key))
            && !coming.any(|new| new.label(key) == node.label(key))
    };
    let must_wait = |pod: &Pod| {
        let mut spreads = pod.shape.placement.spread.iter().filter(|spread| !spread.honours_taints);
        node.displaces(pod) && spreads.any(|spread| spread.key != labels::HOSTNAME && vanishes(&spread.key))
    };
    overdrawn(snapshot, node, &[], &must_wait).map(Obstacle::Blocked)
}
