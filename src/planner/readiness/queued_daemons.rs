//! Finds the new nodes that need not wait for their daemon pods' turn in the scheduler's queue.
//!
//! A node that joins makes the scheduler try every pending pod again, in vain, and daemon pods with no priority
//! wait behind them all. The node is held for as long. A daemon pod has only one node to go to, so nothing is
//! left to choose, as long as the node has room for all of them. They can be bound, or nominated to keep that room.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tenon_api::duration;
use tenon_model::{Hold, Node, NodeRecord, Pod, Snapshot, Stage};
use tenon_provider::Resources;

use super::gate::{Gate, GateChecker};
use super::placeholders;
use crate::node_options::daemons::Daemons;

/// Behind a shorter queue, a node loses little by waiting for its daemons to be bound.
const LONG_QUEUE: Duration = Duration::from_secs(5);
/// A daemon pod that is untried at this age shows that the queue is being worked through. Ages are in whole seconds.
const UNTRIED_FOR: Duration = Duration::from_secs(2);

struct Queue<'a> {
    snapshot: &'a Snapshot,
    daemons: &'a Daemons<'a>,
    repellers: OnceCell<Vec<&'a Arc<Pod>>>,
}

/// Each with its node. There are none while the queue is short.
pub fn to_bind(snapshot: &Snapshot) -> Vec<(&Arc<Pod>, &Node)> {
    if snapshot.queue_time().is_zero() {
        return Vec::new();
    }
    let (daemons, mut bindings) = (Daemons::new(snapshot), Vec::new());
    let queue = Queue { snapshot, daemons: &daemons, repellers: OnceCell::new() };
    for node in &snapshot.nodes {
        let Some(record) = queue.with_room(node) else { continue };
        let pods = node.waiting_daemons.iter().filter(|pod| pod.can_skip_scheduler());
        bindings.extend(pods.filter(|pod| queue.would_be_bound(pod, node, record)).map(|pod| (pod, node)));
    }
    bindings
}

/// The nodes whose gate waits for nothing but that turn, and where nominations would keep the daemons' room.
pub(crate) fn to_nominate_for<'a>(checker: &GateChecker<'a>) -> Vec<&'a Node> {
    let snapshot = checker.snapshot;
    if snapshot.queue_time() < LONG_QUEUE {
        return Vec::new();
    }
    let (queue, top) = (Queue { snapshot, daemons: &checker.daemons, repellers: OnceCell::new() }, OnceCell::new());
    let may_open = |node: &&'a Node| {
        let Some(record) = queue.with_room(node) else { return false };
        let keeps_its_room = |pod: &Arc<Pod>| {
            duration::has_passed(UNTRIED_FOR, pod.created, snapshot.now)
                && (pod.nominated.is_none() || pod.is_steered)
                && queue.would_be_bound(pod, node, record)
                && top.get_or_init(|| top_priority(snapshot)).is_some_and(|top| pod.shape.priority >= top)
        };
        let has_pod = |daemon: usize| {
            let daemon = &snapshot.daemons[daemon];
            daemon.is_static() || node.waiting_daemons.iter().any(|pod| daemon.owns(pod))
        };
        node.waiting_daemons.iter().all(keeps_its_room)
            && queue.daemons.expected_on(node).into_iter().all(has_pod)
            && node.replaces().next().is_none()
            // A reboot is guarded against only once the claim has started.
            && node.profile.as_ref().is_none_or(|profile| !profile.guards_reboots())
            && node.missing_headroom() == Resources::default()
            && matches!(checker.gate(node), Gate::Daemons(_))
    };
    snapshot.nodes.iter().filter(may_open).collect()
}

/// The priority that a nomination needs to hold against the pods that are waiting, and the replicas that may follow.
/// None will do if some of them have another scheduler. Every cluster runs a few critical pods, so those are left out.
fn top_priority(snapshot: &Snapshot) -> Option<i32> {
    let running = snapshot.nodes.iter().flat_map(Node::workload_pods).filter(|pod| !pod.critical);
    let mut pods = running.chain(snapshot.pending.iter().flat_map(|workload| &workload.pods));
    pods.try_fold(i32::MIN, |top, pod| pod.uses_default_scheduler.then(|| top.max(pod.shape.priority)))
}

impl<'a> Queue<'a> {
    /// The record of a new node that is held, has daemon pods waiting, and has room for all of its daemons.
    fn with_room(&self, node: &'a Node) -> Option<&'a NodeRecord> {
        let is_new = node.stage == Stage::Starting && !node.waiting_daemons.is_empty();
        let record = node.record.as_deref().filter(|record| is_new && record.is_held_for(&[Hold::Startup]))?;
        // The scheduler may bind any of the others at the same time.
        let mut wanted: Resources = placeholders::claims_on_room(self.snapshot, self.daemons, node).into_iter().sum();
        node.pods.iter().for_each(|pod| wanted.add(&pod.shape.requests));
        wanted.add(&node.missing_headroom());
        wanted.fits_in(&record.allocatable).then_some(record)
    }

    /// Whether the scheduler has yet to try the pod, and could have nothing against it.
    fn would_be_bound(&self, pod: &Arc<Pod>, node: &Node, record: &NodeRecord) -> bool {
        let snapshot = self.snapshot;
        let mut others = node.pods.iter().chain(&node.waiting_daemons).filter(|other| !Arc::ptr_eq(other, pod));
        let repels =
            |other: &&Arc<Pod>| other.shape.placement.repels(&other.namespace, pod.as_peer(), &snapshot.namespaces);
        pod.is_queued(snapshot.now)
            && !pod.shape.placement.has_rules()
            && pod.shape.repelled_by(&record.taints).is_none()
            // A daemon's pod is stored without its selector.
            && snapshot.daemons.iter().any(|daemon| daemon.owns(pod) && daemon.shape.selector.matches(node))
            && !others.any(|other| other.shape.shares_a_port_with(&pod.shape))
            && !self.repellers.get_or_init(|| repellers(snapshot)).iter().any(repels)
    }
}

/// One pod of each shape and namespace that has a required anti-affinity, on whichever node.
fn repellers(snapshot: &Snapshot) -> Vec<&Arc<Pod>> {
    let mut seen = HashSet::new();
    let pods = snapshot.nodes.iter().flat_map(|node| node.pods.iter().chain(&node.waiting_daemons));
    pods.filter(|pod| !pod.shape.placement.anti_affinity.is_empty())
        .filter(|pod| seen.insert((&pod.namespace, Arc::as_ptr(&pod.shape))))
        .collect()
}
