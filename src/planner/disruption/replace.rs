//! Starts the replacement of nodes that have restarted, expired or drifted, once nothing is in the way.

use std::collections::HashMap;
use std::time::Duration;

use tenon_api::node_profile::OnReboot;
use tenon_api::{duration, keys};
use tenon_model::{DaemonRoom, Node, Pool, Snapshot};

use super::blockers::{Blocker, BlockerPolicy};
use super::expiry::{self, is_overdue};
use super::{Pass, Reason, Step, report_only, retry_delay};
use crate::plan::{Plan, Unplaced};
use crate::provision;

/// Each takes a plan. The nodes that are left wait for the next pass.
const MOST_SIMULATIONS: usize = 16;
const NOWHERE: &str = "would have nowhere to go";

/// The cluster as it will be once this pass's marks are made.
#[derive(Default)]
pub(super) struct SimulatedMarks {
    cluster: Option<Snapshot>,
    count: usize,
}

pub(super) enum Obstacle {
    /// Pods that will finish by themselves.
    Unfinished(String),
    Other(String),
    /// This pass has no time for it.
    Later,
}

pub(super) fn must_be_replaced_after_reboot(node: &Node) -> bool {
    node.is_rebooted() && node.profile.as_ref().is_some_and(|profile| profile.on_reboot == OnReboot::Replace)
}

impl<'a> Pass<'a> {
    pub(super) fn begin_replacements(&mut self) {
        let snapshot = self.snapshot;
        let nodes = self.undecided();
        let mut wanted: Vec<(usize, Reason, String)> = Vec::new();
        for pool in &snapshot.pools {
            let of_pool =
                nodes.iter().filter(|(.., own)| own.name == pool.name).map(|(index, node, _)| (*index, *node));
            let due = expiry::due(snapshot, &self.budgets, pool, of_pool).into_iter();
            wanted.extend(due.map(|(index, time)| (index, Reason::Expired, format!("its lifetime ends at {time}"))));
        }
        for (index, ..) in nodes.iter().filter(|(_, node, _)| must_be_replaced_after_reboot(node)) {
            wanted.push((
                *index,
                Reason::Rebooted,
                "it has restarted, and its profile has onReboot: Replace".to_owned(),
            ));
        }
        wanted.extend(self.drifted(&nodes));
        self.put_undrainable_last(&mut wanted, |(index, ..)| *index);

        let mut retiring: HashMap<&str, usize> = HashMap::new();
        let mut reports: HashMap<usize, String> = HashMap::new();
        let mut begun = Vec::new();
        for (index, reason, why) in wanted {
            let node = &snapshot.nodes[index];
            let Some(pool) = snapshot.pool_of(node).filter(|_| !begun.contains(&index)) else { continue };
            let is_forced = reason == Reason::Expired && is_overdue(snapshot, node);
            let obstacle = match self.obstacle(index, pool, reason) {
                None => {
                    self.budgets.spend(pool);
                    self.decisions.steps.retain(|(other, _)| *other != index);
                    self.push(index, Step::Begin(reason, why));
                    begun.push(index);
                    continue;
                }
                Some(Obstacle::Later) => {
                    self.judged.insert(index);
                    reports.extend(last_report(node).map(|message| (index, message.to_owned())));
                    continue;
                }
                // Closing more nodes than may go would only launch others for the pods that they turn away.
                Some(Obstacle::Unfinished(obstacle)) => {
                    let count = retiring.entry(&pool.name).or_default();
                    if self.budgets.allowance(pool, reason).is_none_or(|allowed| *count < allowed) {
                        *count += 1;
                        self.hold(index, Step::Retire);
                    }
                    obstacle
                }
                Some(Obstacle::Other(obstacle)) => {
                    if is_forced && !self.policy.report_only.contains(&reason) {
                        self.hold(index, Step::Retire);
                    }
                    obstacle
                }
            };
            reports
                .entry(index)
                .or_insert_with(|| format!("The node should be replaced, as {why}. It stays for now: {obstacle}"));
        }
        let mut reports: Vec<(usize, String)> =
            reports.into_iter().filter(|(index, _)| !begun.contains(index)).collect();
        reports.sort();
        self.decisions.steps.extend(reports.into_iter().map(|(index, message)| (index, Step::Report(message))));
    }

    /// Those that are closed already go first, then empty ones, and then the longest drifted. Edits
    /// that are applied together get one replacement between them.
    fn drifted(&self, nodes: &[(usize, &'a Node, &'a Pool)]) -> Vec<(usize, Reason, String)> {
        let drifts: HashMap<usize, &str> = self
            .decisions
            .drift
            .iter()
            .filter_map(|(index, drift)| Some((*index, drift.as_ref()?.message.as_str())))
            .collect();
        let mut drifted: Vec<_> = nodes
            .iter()
            .filter_map(|(index, node, _)| {
                let (why, since) = (drifts.get(index)?, node.claim.as_ref()?.true_since(keys::DRIFTED)?);
                let order = (node.is_open(), node.workload_pods().next().is_some(), since);
                duration::has_passed(self.settings.settle_time, since, self.snapshot.now)
                    .then_some((order, *index, why))
            })
            .collect();
        drifted.sort();
        drifted.into_iter().map(|(_, index, why)| (index, Reason::Drifted, (*why).to_owned())).collect()
    }

    /// Nodes whose pods had nowhere to go take turns, after the others.
    pub(super) fn put_undrainable_last<T>(&self, items: &mut [T], node: impl Fn(&T) -> usize) {
        let was_undrainable =
            |item: &T| last_report(&self.snapshot.nodes[node(item)]).is_some_and(|message| message.contains(NOWHERE));
        items.sort_by_cached_key(was_undrainable);
        let first = items.partition_point(|item| !was_undrainable(item));
        let undrainable = &mut items[first..];
        undrainable.rotate_left(self.snapshot.now.as_second().unsigned_abs() as usize % undrainable.len().max(1));
    }

    /// Why the node cannot be marked as leaving now. If it can, later answers count on its being so.
    pub(super) fn obstacle(&mut self, index: usize, pool: &Pool, reason: Reason) -> Option<Obstacle> {
        let (snapshot, node) = (self.snapshot, &self.snapshot.nodes[index]);
        if self.policy.report_only.contains(&reason) {
            return Some(Obstacle::Other(report_only(reason)));
        }
        match BlockerPolicy::of(snapshot, node, reason).blocker(snapshot, node) {
            Some(blocker @ Blocker::Unfinished(_)) if self.budgets.allowance(pool, reason) != Some(0) => {
                Some(Obstacle::Unfinished(blocker.to_string()))
            }
            Some(blocker) => Some(Obstacle::Other(blocker.to_string())),
            None if reason == Reason::Expired && is_overdue(snapshot, node) => None,
            None => {
                let wait = retry_delay(snapshot, node)
                    .or_else(|| born_drifted(snapshot, node).filter(|_| reason == Reason::Drifted))
                    .or_else(|| self.budgets.check(pool, reason).err());
                wait.map(Obstacle::Other).or_else(|| self.simulate(index, None))
            }
        }
    }

    /// Plans as if the node were leaving, or making this room.
    pub(super) fn simulate(&mut self, index: usize, room: Option<&DaemonRoom>) -> Option<Obstacle> {
        let snapshot = self.snapshot;
        let is_awaited = self
            .assignments
            .seats
            .iter()
            .any(|assignment| assignment.node == index && snapshot.pending[assignment.workload].leaving.is_some());
        if is_awaited || self.simulated.count == MOST_SIMULATIONS {
            return Some(Obstacle::Later);
        }
        self.simulated.count += 1;
        let after = self.simulated.cluster.get_or_insert_with(|| snapshot.clone());
        let (pending, before) = (after.pending.len(), after.nodes[index].clone());
        match room {
            Some(room) => after.set_making_room(index, room.clone()),
            None => after.set_leaving(index),
        }
        let plan = provision::plan(after, self.settings.planner.greedy());
        // The nodes that are already leaving must keep their capacity too.
        let mut voluntary =
            after.nodes.iter().filter(|node| node.claim.as_ref().is_some_and(|claim| !claim.is_deleting()));
        let why = voluntary.find_map(|node| unplaced_pod(after, &plan, node))?;
        after.pending.truncate(pending);
        after.nodes[index] = before;
        Some(Obstacle::Other(why))
    }
}

/// If the cloud keeps launching something else than a class selects, this keeps the loop slow.
fn born_drifted(snapshot: &Snapshot, node: &Node) -> Option<String> {
    node.replaces().next()?;
    let claim = node.claim.as_ref()?;
    let (drift, opened) = (claim.condition(keys::DRIFTED)?, claim.true_since(keys::INITIALIZED)?);
    let is_of_an_edit = ["NodePoolDrifted", "NodeClassDrift", "NodeProfileDrifted"].contains(&drift.reason.as_str());
    let was_at_once = !duration::has_passed(Duration::from_secs(60), opened, drift.last_transition_time.0);
    let is_young = !duration::has_passed(Duration::from_secs(3600), opened, snapshot.now);
    (was_at_once && is_young && !is_of_an_edit)
        .then(|| "it is a replacement that had drifted from the start, so it is kept for an hour".to_owned())
}

pub(super) fn last_report(node: &Node) -> Option<&str> {
    let condition = node.claim.as_ref()?.condition(keys::DISRUPTION_BLOCKED)?;
    (condition.reason == super::marks::BLOCKED).then_some(&condition.message)
}

/// Why one of the pods that leave a node would have nowhere to go.
pub(super) fn unplaced_pod(snapshot: &Snapshot, plan: &Plan, node: &Node) -> Option<String> {
    let unplaced = plan
        .unplaced
        .iter()
        .find(|unplaced| snapshot.pending[unplaced.workload].leaving.as_ref() == Some(&node.name))?;
    Some(nowhere_to_go(snapshot, unplaced))
}

pub(super) fn nowhere_to_go(snapshot: &Snapshot, unplaced: &Unplaced) -> String {
    format!("{} {NOWHERE}: {}", snapshot.pending[unplaced.workload].id(), unplaced.reason)
}
