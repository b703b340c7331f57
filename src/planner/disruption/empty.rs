//! Removes nodes that run nothing but daemons, and that no pending pod is counting on.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{duration, keys};
use tenon_model::{Node, Pool, Snapshot, Stage};
use tenon_provider::Taint;

use super::blockers::{BlockerPolicy, blocker};
use super::obstacle::Obstacle;
use super::{Pass, Reason, Step};

/// Long enough for a binding that the scheduler began before the taint to have landed.
const BINDING_TIME: Duration = Duration::from_secs(2);
/// A replacement that has been starting for this long is left to its own time limits. Its failure then counts,
/// and one that is only slow serves the next move.
const SLOW_START: Duration = Duration::from_secs(5 * 60);
const UNNEEDED: &str = "the pods that it was launched for no longer need it";

/// How long a node must have been empty. A replacement that never opened has no pods to expect back.
fn wait(node: &Node, pool: &Pool, settle_time: Duration) -> Duration {
    pool.empty_after.filter(|_| !node.is_held_replacement()).unwrap_or_default().max(settle_time)
}

/// Whether an empty node's wait ends within `span` of now, before or after. One that outstays that is held back.
/// `unmarked` stands for the start of a wait that the claim does not show.
pub(super) fn goes_within(
    span: Duration,
    snapshot: &Snapshot,
    node: &Node,
    settle_time: Duration,
    unmarked: Option<Timestamp>,
) -> bool {
    let claim = node.claim.as_ref().filter(|_| node.is_empty());
    let since = claim.and_then(|claim| claim.time(keys::EMPTY_SINCE).or(unmarked));
    since.zip(snapshot.pool_of(node).filter(|pool| pool.empty_after.is_some())).is_some_and(|(since, pool)| {
        let (wait, has_passed) =
            (wait(node, pool, settle_time), |time| duration::has_passed(time, since, snapshot.now));
        has_passed(wait.saturating_sub(span)) && !has_passed(wait.saturating_add(span))
    })
}

impl Pass<'_> {
    pub(super) fn begin_removals(&mut self) {
        let snapshot = self.snapshot;
        let counted_on: HashSet<usize> = self.assignments.seats.iter().map(|assignment| assignment.node).collect();
        let is_idle = |index: usize, node: &Node| node.is_empty() && !counted_on.contains(&index);
        let has_unassigned = self.has_standing_pods();
        let moves: HashSet<&str> = snapshot.nodes.iter().filter_map(Node::move_id).collect();
        for (index, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage == Stage::Starting) {
            let is_orphaned = node.replaces().next().is_some() && !node.replaces().any(|id| moves.contains(id));
            let mut created = node.claim.iter().flat_map(|claim| &claim.metadata.creation_timestamp);
            let is_slow = created.any(|created| duration::has_passed(SLOW_START, created.0, snapshot.now));
            let is_static = snapshot.pool_of(node).is_some_and(|pool| pool.source.spec.replicas.is_some());
            if is_orphaned
                && !is_static
                && !self.judged.contains(&index)
                && is_idle(index, node)
                && !has_unassigned
                && !is_slow
            {
                self.push(index, Step::Delete(UNNEEDED.to_owned()));
            }
        }
        for (index, node, pool) in self.in_pools().into_iter().filter(|(.., pool)| pool.source.spec.replicas.is_none())
        {
            let is_empty = (pool.empty_after.is_some() || node.is_held_replacement()) && is_idle(index, node);
            let since = node.claim.as_ref().and_then(|claim| claim.time(keys::EMPTY_SINCE));
            let wait = wait(node, pool, self.settings.settle_time);
            if is_empty != since.is_some() {
                self.decisions.steps.push((index, Step::SetEmpty(is_empty)));
                continue;
            }
            if !since.is_some_and(|since| duration::has_passed(wait, since, snapshot.now)) {
                continue;
            }
            let obstacle = BlockerPolicy::ALL
                .blocker_beside(snapshot, node, &self.begun)
                .map(Obstacle::Blocked)
                .or_else(|| self.halt(node, Reason::Empty))
                .or_else(|| self.budgets.check(node, pool, Reason::Empty).err());
            match obstacle {
                // It may yet go for another reason, whose budget allows that.
                Some(obstacle) => {
                    self.report(index, (format!("The node is empty, and stays for now: {obstacle}"), obstacle.kind()))
                }
                None => {
                    let why = if node.is_held_replacement() { UNNEEDED } else { "it runs nothing but daemons" };
                    self.begin(index, Reason::Empty, Step::Begin(Reason::Empty, why.to_owned()));
                }
            }
        }
    }

    pub(super) fn continue_removal(&self, node: &Node) -> Option<Step> {
        if let Some(pod) = node.pods.iter().find(|pod| pod.keeps_its_node()) {
            return Some(Step::Abandon(format!("{} has landed on it", pod.id())));
        }
        if let Some(blocker) = blocker(self.snapshot, node) {
            return Some(Step::Abandon(blocker.to_string()));
        }
        if let Some(halt) = self.halt(node, Reason::Empty) {
            return Some(Step::Abandon(halt.to_string()));
        }
        self.remove_when_quiet(node)
    }

    pub(super) fn remove_when_quiet(&self, node: &Node) -> Option<Step> {
        let marked = node.claim.as_ref()?.true_since(keys::DISRUPTION_REASON)?;
        let taint = node.record.iter().flat_map(|record| &record.taints).find(|taint| taint.key == Taint::DISRUPTED);
        let closed = taint.and_then(|taint| taint.time_added.as_ref()).map_or(marked, |added| added.0.max(marked));
        duration::has_passed(BINDING_TIME, closed, self.snapshot.now).then_some(Step::Remove)
    }
}
