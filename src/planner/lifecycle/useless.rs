//! Notices room that the scheduler does not use, and nodes that did not help the pods that they were launched for.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{duration, keys};
use tenon_model::{
    ATTACHMENTS, Hold, LaunchHistory, Node, NodeLabels, Pod, SETTLING, Snapshot, Stage, Unbound, Workload,
};
use tenon_provider::Resources;

use crate::config::Config;
use crate::plan::Plan;

#[derive(Debug, PartialEq)]
pub struct UselessNode {
    pub node: usize,
    pub workload: usize,
    /// `None` if only the scheduler can say.
    pub cause: Option<String>,
}

/// The pending pods of one controller, and what the plan has for them.
#[derive(Default)]
struct Outlook {
    workloads: Vec<usize>,
    seats: Vec<usize>,
    seated: u32,
    has_launch: bool,
}

fn outlooks(snapshot: &Snapshot, plan: &Plan) -> BTreeMap<String, Outlook> {
    let ids: Vec<String> = snapshot.pending.iter().map(Workload::id).collect();
    let mut outlooks: BTreeMap<String, Outlook> = BTreeMap::new();
    for (index, id) in ids.iter().enumerate() {
        outlooks.entry(id.clone()).or_default().workloads.push(index);
    }
    for seat in &plan.seats {
        let outlook = outlooks.entry(ids[seat.workload].clone()).or_default();
        outlook.seats.push(seat.node);
        outlook.seated += seat.count;
    }
    for (workload, _) in plan.nodes.iter().flat_map(|node| &node.pods) {
        outlooks.entry(ids[*workload].clone()).or_default().has_launch = true;
    }
    outlooks
}

impl Outlook {
    fn pods<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = (usize, &'a Arc<Pod>)> {
        self.workloads.iter().flat_map(|index| snapshot.pending[*index].pods.iter().map(|pod| (*index, pod)))
    }
}

/// Times each workload that has all its room on open nodes, and is not being bound. Returns whether one has
/// now waited for so long that this room no longer counts for it.
pub fn watch_unbound(history: &mut LaunchHistory, snapshot: &Snapshot, plan: &Plan, config: &Config) -> bool {
    let patience = config.binding_timeout.saturating_add(snapshot.queue_time());
    let has_starting_node = snapshot.nodes.iter().any(|node| node.stage == Stage::Starting);
    let mut has_refusal = false;
    for (id, outlook) in outlooks(snapshot, plan) {
        let refused =
            || outlook.pods(snapshot).map(|(_, pod)| pod).filter(|pod| pod.node.is_none() && pod.unschedulable);
        let Some(pod) = refused().min_by_key(|pod| (pod.created, &pod.uid)) else { continue };
        // It may be waiting for the pods that it has preempted, or for those that its rules count.
        let has_excuse = snapshot.scheduler_lags
            || refused().any(|pod| pod.nominated.is_some() && !pod.is_steered)
            || (has_starting_node && pod.shape.placement.has_rules());
        let has_room = !outlook.seats.is_empty() && outlook.seats.iter().all(|node| snapshot.nodes[*node].is_open());
        if !has_room || outlook.has_launch || has_excuse {
            history.unbound.get_mut(&id).into_iter().for_each(|unbound| unbound.offer = None);
            continue;
        }
        let unbound = history.unbound.entry(id).or_insert_with(|| Unbound {
            pod_uid: pod.uid.clone(),
            offer: None,
            refused_at: None,
        });
        let count = refused().count() as u32;
        unbound.offer.take_if(|(_, before)| count < *before);
        let (since, _) = *unbound.offer.get_or_insert((snapshot.now, count));
        if duration::has_passed(patience, since, snapshot.now) {
            (unbound.offer, unbound.refused_at, has_refusal) = (None, Some(since), true);
        }
    }
    has_refusal
}

/// New nodes that have no room for a pod that they were launched for, although no other pod took it. Those that
/// have been counted are left out.
pub fn find(snapshot: &Snapshot, plan: &Plan, config: &Config) -> Vec<UselessNode> {
    let mut nodes =
        snapshot.nodes.iter().enumerate().filter(|(_, node)| is_on_trial(node, config, snapshot.now)).peekable();
    let outlooks = nodes.peek().map(|_| outlooks(snapshot, plan)).unwrap_or_default();
    let wanted: HashSet<usize> = plan.seats.iter().map(|seat| seat.node).collect();
    let mut found = Vec::new();
    for (index, node) in nodes {
        let Some((claim, pool)) = node.claim.as_ref().zip(snapshot.pool_of(node)) else { continue };
        let is_idle = node.workload_pods().next().is_none() && !wanted.contains(&index);
        for (id, outlook) in node.planned_pods().into_keys().filter_map(|id| outlooks.get_key_value(&id)) {
            let is_counted = pool.history.setbacks.get(id).is_some_and(|last| super::backoff::is_counted(last, claim));
            let buffer = outlook.workloads.first().copied().filter(|at| snapshot.pending[*at].is_buffer());
            let count = buffer.map_or(outlook.pods(snapshot).count(), |at| snapshot.pending[at].count as usize);
            let is_placed = outlook.seats.contains(&index) || outlook.seated as usize >= count;
            if is_counted || is_placed || node.runs(id) {
                continue;
            }
            let created = claim.metadata.creation_timestamp.as_ref().map(|time| time.0);
            let older = outlook.pods(snapshot).find(|(_, pod)| Some(pod.created) <= created).map(|(at, _)| at);
            let Some(workload) = older.or(buffer) else { continue };
            let shape = &snapshot.pending[workload].shape;
            if is_idle || !shape.is_admitted(node, &node.taints) || !shape.requests.fits_in(&room_for_workloads(node)) {
                found.push(UselessNode { node: index, workload, cause: misfit(node, &snapshot.pending[workload]) });
            }
        }
    }
    found
}

/// Whether it has joined lately, and nothing has closed it since.
fn is_on_trial(node: &Node, config: &Config, now: Timestamp) -> bool {
    let trial = config.initialization_timeout.saturating_add(config.binding_timeout).saturating_add(SETTLING);
    let joined = node.claim.as_ref().and_then(|claim| claim.true_since(keys::REGISTERED));
    let is_up = node.record.as_ref().is_some_and(|record| {
        node.stage == Stage::Starting
            || (record.ready && (!record.cordoned || record.is_held_for(&[Hold::Replacement])))
    });
    node.stage != Stage::Leaving && is_up && joined.is_some_and(|joined| !duration::has_passed(trial, joined, now))
}

fn room_for_workloads(node: &Node) -> Resources {
    let mut room = node.free();
    node.workload_pods().for_each(|pod| room.add(&pod.shape.requests));
    room
}

fn misfit(node: &Node, workload: &Workload) -> Option<String> {
    let (name, shape, room) = (&node.name, &workload.shape, room_for_workloads(node));
    if let Some(taint) = shape.repelled_by(&node.taints) {
        return Some(format!("{name} has the taint {taint}"));
    }
    let mut unmet = shape.selector.requirements().filter(|requirement| !node.satisfies(requirement));
    if let Some(requirement) = unmet.next().filter(|_| !shape.selector.matches(node)) {
        return Some(format!("{name} does not meet the requirement {requirement}"));
    }
    let short = shape.requests.shortfall(&room).filter(|resource| !resource.starts_with(ATTACHMENTS))?;
    let [wanted, left] = [&shape.requests, &room].map(|of| Resources::format_amount(short, of.get(short).max(0)));
    Some(format!("the pod requests {short} {wanted}, and {name} has {left} beside its daemons and static pods"))
}
