//! Finds the daemon pods that may be bound past the scheduler's queue.
//!
//! A node that joins makes the scheduler try every pending pod again, in vain, and daemon pods with no priority
//! wait behind them all. The node is held for as long. A daemon pod has only one node to go to, so nothing is
//! left to choose, as long as the node has room for all of them.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use tenon_model::{Hold, Node, Pod, Snapshot, Stage};
use tenon_provider::Resources;

use super::placeholders;
use crate::node_options::daemons::Daemons;

/// Each with its node. There are none while the queue is short.
pub fn to_bind(snapshot: &Snapshot) -> Vec<(&Arc<Pod>, &Node)> {
    if snapshot.queue_time().is_zero() {
        return Vec::new();
    }
    let (daemons, repellers, mut bindings) =
        (Daemons::new(snapshot), LazyCell::new(|| repellers(snapshot)), Vec::new());
    for node in snapshot.nodes.iter().filter(|node| node.stage == Stage::Starting && !node.waiting_daemons.is_empty()) {
        let Some(record) = node.record.as_ref().filter(|record| record.is_held_for(&[Hold::Startup])) else { continue };
        // The scheduler may bind any of the others at the same time.
        let mut wanted: Resources = placeholders::claims_on_room(snapshot, &daemons, node).into_iter().sum();
        node.pods.iter().for_each(|pod| wanted.add(&pod.shape.requests));
        wanted.add(&node.missing_headroom());
        if !wanted.fits_in(&record.allocatable) {
            continue;
        }
        let is_free_to_go = |pod: &&Arc<Pod>| {
            let mut others = node.pods.iter().chain(&node.waiting_daemons).filter(|other| !Arc::ptr_eq(other, pod));
            let repels =
                |other: &&Arc<Pod>| other.shape.placement.repels(&other.namespace, pod.as_peer(), &snapshot.namespaces);
            pod.is_queued(snapshot.now)
                && pod.can_skip_scheduler()
                && pod.shape.repelled_by(&record.taints).is_none()
                // A daemon's pod is stored without its selector.
                && snapshot.daemons.iter().any(|daemon| daemon.owns(pod) && daemon.shape.selector.matches(node))
                && !others.any(|other| other.shape.shares_a_port_with(&pod.shape))
                && !repellers.iter().any(repels)
        };
        bindings.extend(node.waiting_daemons.iter().filter(is_free_to_go).map(|pod| (pod, node)));
    }
    bindings
}

/// One pod of each shape and namespace that has a required anti-affinity, on whichever node.
fn repellers(snapshot: &Snapshot) -> Vec<&Arc<Pod>> {
    let mut seen = HashSet::new();
    let pods = snapshot.nodes.iter().flat_map(|node| node.pods.iter().chain(&node.waiting_daemons));
    pods.filter(|pod| !pod.shape.placement.anti_affinity.is_empty())
        .filter(|pod| seen.insert((&pod.namespace, Arc::as_ptr(&pod.shape))))
        .collect()
}
