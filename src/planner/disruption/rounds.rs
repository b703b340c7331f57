//! The nodes that a budget holds back are replaced in rounds.
//!
//! Drains end one by one. If each freed place in the budget were taken at once, every plan would be for one node's
//! pods, and would buy a small node that pays for its daemons again. Chance would decide the fleet.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{duration, keys};
use tenon_model::{Node, Pool, Snapshot, Stage};

use super::replace::last_report;
use super::{Budgets, Obstacle, ObstacleKind, Pass, Reason};

/// A slow move holds up the next round for this many settle times: from its start, and from its first eviction.
const LONGEST_ROUND: u32 = 6;
/// A large round takes several passes to mark.
const MARKING_TIME: Duration = Duration::from_secs(2);

const IN_ROUNDS: [Reason; 2] = [Reason::Drifted, Reason::DaemonRepair];

/// When a node's replacement or repair last reached a stage, and whether it has begun to evict.
fn latest_stage(node: &Node) -> Option<(Timestamp, bool)> {
    let claim = node.claim.as_ref().filter(|claim| !claim.is(keys::INSTANCE_TERMINATING))?;
    if let Some(room) = node.room.as_ref().filter(|_| node.is_making_room()) {
        let staying = node.pods.iter().filter(|pod| node.displaces(pod) && pod.deleted_at.is_none());
        return Some((room.since, staying.count() < room.pods.len()));
    }
    node.disruption_reason().and_then(Reason::parse).filter(|reason| IN_ROUNDS.contains(reason))?;
    let draining = claim.condition(keys::DRAINED).map(|drained| (drained.last_transition_time.0, true));
    draining.or(Some((claim.true_since(keys::DISRUPTION_REASON)?, false)))
}

/// The pools whose round is under way, and takes no more nodes.
pub(super) fn closed(snapshot: &Snapshot, settle_time: Duration) -> HashSet<&str> {
    let is_within = |limit: Duration, since: Timestamp| !duration::has_passed(limit, since, snapshot.now);
    let (mut underway, mut marking, mut evicting) = (HashSet::new(), HashSet::new(), HashSet::new());
    for (pool, (since, has_evicted)) in snapshot.nodes.iter().filter_map(|it| it.pool_name().zip(latest_stage(it))) {
        if is_within(settle_time.saturating_mul(LONGEST_ROUND), since) {
            underway.insert(pool);
            evicting.extend(has_evicted.then_some(pool));
            marking.extend(is_within(MARKING_TIME, since).then_some(pool));
        }
    }
    underway.retain(|pool| evicting.contains(pool) || !marking.contains(pool));
    underway
}

/// An empty node needs no plan, and so no round.
fn is_held_back(node: &Node) -> bool {
    node.stage == Stage::Serving
        && !node.is_empty()
        && last_report(node).is_some_and(|(_, kind)| kind == Some(ObstacleKind::Budget))
}

/// The pools in which consolidation would take the next round's share of the budget, or the room that it is to use.
pub(super) fn awaited<'a>(snapshot: &'a Snapshot, budgets: &Budgets, outdated: &HashSet<usize>) -> HashSet<&'a str> {
    let is_next = |(index, node): &(usize, &Node)| {
        let reasons = [outdated.contains(index), !node.waiting_daemons.is_empty()].into_iter().zip(IN_ROUNDS);
        let has_budget = |reason| snapshot.pool_of(node).is_some_and(|pool| budgets.left(pool, reason) > 0);
        is_held_back(node) && reasons.into_iter().any(|(applies, reason)| applies && has_budget(reason))
    };
    snapshot.nodes.iter().enumerate().filter(is_next).filter_map(|(_, node)| node.pool_name()).collect()
}

impl Pass<'_> {
    /// Asks the budgets, and then whether a round is to end first.
    pub(super) fn check_turn(&self, node: &Node, pool: &Pool, reason: Reason) -> Result<(), Obstacle> {
        self.budgets.check(node, pool, reason)?;
        let is_planned_for = IN_ROUNDS.contains(&reason) && pool.replicas.is_none();
        match is_planned_for && is_held_back(node) && self.closed_rounds.contains(pool.name.as_str()) {
            true => Err(Obstacle::NextRound { pool: pool.name.clone() }),
            false => Ok(()),
        }
    }
}
