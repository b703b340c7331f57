//! Which pods count as pending, and what is known to keep them from a node.

use std::sync::Arc;

use tenon_api::{Operator, Requirement};
use tenon_model::snapshot::{displaced, workloads};
use tenon_model::{LaunchHistory, NodeSelector, Pod, Snapshot, Stage};

/// When the scheduler is refusing pods and cannot keep up, waiting for its word on the rest would split a
/// burst into several plans. A pod of higher priority than those it refused might preempt, so that one waits.
pub(super) fn backlog<'a>(refused: &[&Arc<Pod>], mut untried: Vec<&'a Arc<Pod>>) -> Vec<&'a Arc<Pod>> {
    let highest =
        refused.iter().filter(|pod| pod.nominated.is_none() || pod.is_steered).map(|pod| pod.shape.priority).max();
    untried.retain(|pod| !pod.is_node_bound() && Some(pod.shape.priority) <= highest);
    untried
}

pub(super) fn heed_storms(snapshot: &mut Snapshot) {
    for storm in snapshot.storms.iter().filter(|storm| storm.is_raging) {
        let cause = storm
            .rejection()
            .map(|rejection| format!("kubelets keep rejecting its siblings with {}", rejection.reason));
        for workload in snapshot.pending.iter_mut().filter(|workload| storm.is_of(&workload.namespace, &workload.name))
        {
            Arc::make_mut(&mut workload.shape).blocker.clone_from(&cause);
        }
    }
}

/// Takes away the room that the scheduler has long refused to use for a workload.
pub(super) fn heed_refusals(snapshot: &mut Snapshot, history: &LaunchHistory) {
    for workload in snapshot.pending.iter_mut().filter(|_| !history.unbound.is_empty()) {
        let Some(refused_at) = history.unbound.get(&workload.id()).and_then(|unbound| unbound.refused_at) else {
            continue;
        };
        let untried = snapshot.nodes.iter().filter(|node| node.opened().is_none_or(|opened| opened > refused_at));
        let names = untried.map(|node| node.name.as_str()).chain([NodeSelector::NEW_NODE]);
        // Unlike its own selector, this one has no bearing on which domains a spread counts.
        let selector = &mut Arc::make_mut(&mut workload.shape).volume_selector;
        selector.require(Requirement::new(NodeSelector::NODE_NAME, Operator::In, names));
    }
}

pub(super) fn add_displaced(snapshot: &mut Snapshot) {
    let origins = snapshot.nodes.iter().filter(|node| node.stage == Stage::Leaving || node.is_making_room());
    let seen = &*snapshot;
    let pods = workloads(origins.flat_map(|node| displaced(node).filter(move |pod| !seen.lingers(node, pod))));
    snapshot.pending.extend(pods);
}
