//! Moves in a pool that is at its limit.
//!
//! A leaving node frees its share of the limit, and the scheduler gives the replacement's room to whichever
//! pods are pending first. That is harmless if they are the moved pods' own siblings, or less important.

use tenon_api::keys;
use tenon_model::{Node, Pod, Pool, Snapshot, Workload};
use tenon_provider::Resources;

use super::obstacle::Obstacle;
use crate::node_options::NodeOption;
use crate::node_options::limits::{in_use, usage};
use crate::options::Options;
use crate::plan::Plan;
use crate::provision;

fn is_harmless<'a>(rival: &Pod, mut moved: impl Iterator<Item = &'a Pod>) -> bool {
    moved.all(|pod| {
        pod.shape.priority > rival.shape.priority
            || (&pod.namespace, pod.workload()) == (&rival.namespace, rival.workload())
    })
}

/// The workloads that are waiting, each with whether it is harmless to the moves of pools that have limits.
fn waiting(snapshot: &Snapshot) -> Vec<(usize, bool)> {
    let has_limits = |node: &&Node| snapshot.pool_of(node).is_some_and(|pool| !pool.limits.is_empty());
    let origins = snapshot
        .nodes
        .iter()
        .filter(has_limits)
        .filter(|node| node.claim.as_ref().is_some_and(|claim| !claim.is_deleting()));
    let moved: Vec<&Pod> =
        origins.flat_map(|node| node.pods.iter().filter(|pod| node.displaces(pod))).map(|pod| &**pod).collect();
    let pending =
        snapshot.pending.iter().enumerate().filter(|(_, workload)| workload.is_waiting() && !moved.is_empty());
    let judge = |workload: &Workload| workload.pods.first().is_some_and(|pod| is_harmless(pod, moved.iter().copied()));
    pending.map(|(index, workload)| (index, judge(workload))).collect()
}

/// A greedy plan, in which the pods that leave come before the harmless ones if they cannot all have a place.
pub(super) fn plan(snapshot: &Snapshot, options: Options) -> Plan {
    let plan = provision::plan(snapshot, options.greedy());
    let is_short = plan.unplaced.iter().any(|unplaced| snapshot.pending[unplaced.workload].leaving.is_some());
    let mut harmless = if is_short { waiting(snapshot) } else { Vec::new() };
    harmless.retain(|(_, is_harmless)| *is_harmless);
    if harmless.is_empty() {
        return plan;
    }
    let mut without = snapshot.clone();
    harmless.iter().for_each(|(workload, _)| without.pending[*workload].count = 0);
    provision::plan(&without, options.greedy())
}

/// A pod that the plan leaves waiting, and that would take the room of a replacement.
pub(super) fn unplaced_rival(snapshot: &Snapshot, plan: &Plan) -> Option<Obstacle> {
    plan.unplaced.first()?;
    let is_unplaced = |workload: usize| plan.unplaced.iter().any(|unplaced| unplaced.workload == workload);
    let rivals = waiting(snapshot).into_iter().filter(|(workload, is_harmless)| !is_harmless && is_unplaced(*workload));
    rival(snapshot, plan, rivals.map(|(workload, _)| &snapshot.pending[workload]))
}

/// The first of `waiting` that would take the room of a node which only the move's share of a limit pays for.
pub(super) fn rival<'a>(
    snapshot: &Snapshot,
    plan: &Plan,
    mut waiting: impl Iterator<Item = &'a Workload>,
) -> Option<Obstacle> {
    waiting.find_map(|workload| {
        let mut options = plan.nodes.iter().filter_map(|node| NodeOption::of(snapshot, node));
        let option = options.find(|option| {
            workload.shape.is_admitted(option, option.pool.taints())
                && workload
                    .shape
                    .requests
                    .fits_in(&snapshot.allocatable_for(option.instance_type, &workload.shape.requests))
                && is_over_limit(snapshot, option.pool, added(snapshot, plan, option.pool))
        })?;
        let (id, pool) = (workload.id(), &option.pool.name);
        Some(Obstacle::Other(format!("{id} is waiting for the limits of NodePool {pool}, and would take the new room")))
    })
}

/// The successors of one move's pods can spoil the room of another. With no limit to spare, that move would be
/// called off beside its replacement, and the pool would stay over its limit.
pub(super) fn interference(snapshot: &Snapshot, plan: &Plan, node: &Node) -> Option<Obstacle> {
    let pool = snapshot.pool_of(node).filter(|pool| !pool.limits.is_empty())?;
    // A move has time limits of its own, so it counts even while one of its pods lingers.
    let is_going = |other: &Node| snapshot.is_going(other) || (other.move_id().is_some() && !other.is_making_room());
    let has_pods = |other: &&Node| other.workload_pods().any(|pod| pod.keeps_its_node()) && is_going(other);
    (snapshot.nodes_of(pool).filter(has_pods).count() > 1 && is_over_limit(snapshot, pool, added(snapshot, plan, pool)))
        .then(|| Obstacle::other("its pool has no limit to spare, so nodes go one at a time"))
}

fn added<'a>(snapshot: &'a Snapshot, plan: &'a Plan, pool: &Pool) -> Vec<&'a Resources> {
    let options = plan.nodes.iter().filter_map(|node| NodeOption::of(snapshot, node));
    options.filter(|option| option.pool.name == pool.name).map(|option| &option.instance_type.capacity).collect()
}

/// Counts the nodes that are leaving too.
fn is_over_limit(snapshot: &Snapshot, pool: &Pool, added: Vec<&Resources>) -> bool {
    pool.limits.iter().any(|(name, limit)| {
        added.iter().map(|capacity| usage(name, capacity)).fold(in_use(snapshot, pool, name), i64::saturating_add)
            > *limit
    })
}

/// Whether harmless pods have taken the replacement. The node then goes all the same, or its pool would
/// stay over its limit.
pub(super) fn has_given_way(snapshot: &Snapshot, node: &Node) -> bool {
    let marked = node.claim.as_ref().and_then(|claim| claim.true_since(keys::DISRUPTION_REASON));
    let pool = snapshot.pool_of(node).filter(|pool| pool.replicas.is_none());
    let Some((pool, marked)) = pool.zip(marked) else { return false };
    let is_replacement = |other: &&Node| {
        other.claim.iter().flat_map(|claim| &claim.metadata.creation_timestamp).any(|created| created.0 >= marked)
    };
    let draining = node.claim.as_ref().and_then(|claim| claim.condition(keys::DRAINED));
    let is_no_successor = |pod: &Pod| draining.is_none_or(|draining| pod.created < draining.last_transition_time.0);
    let moved = || node.workload_pods().map(|pod| &**pod);
    is_over_limit(snapshot, pool, Vec::new())
        && snapshot
            .nodes_of(pool)
            .filter(is_replacement)
            .flat_map(Node::workload_pods)
            .any(|pod| is_no_successor(pod) && is_harmless(pod, moved()))
}
