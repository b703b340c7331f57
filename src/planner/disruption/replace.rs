//! Starts the replacement of nodes that have restarted, expired or drifted, once nothing is in the way.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use kube::ResourceExt;
use tenon_api::node_profile::OnReboot;
use tenon_api::{duration, keys};
use tenon_model::{DaemonRoom, Node, Pool, Snapshot};

use super::blockers::{Blocker, BlockerPolicy, is_overdue};
use super::drift::DriftCause;
use super::obstacle::{Delay, Obstacle, ObstacleKind};
use super::{Pass, Reason, Step, domains, expiry, limit, retry_delay, static_pools};
use crate::plan::Plan;

/// Each takes a plan. The nodes that are left wait for the next pass.
const MOST_SIMULATIONS: usize = 16;

/// The cluster as it will be once this pass's marks are made.
#[derive(Default)]
pub(super) struct SimulatedMarks {
    cluster: Option<Snapshot>,
    count: usize,
}

pub(super) fn must_be_replaced_after_reboot(node: &Node) -> bool {
    node.is_rebooted() && node.profile.as_ref().is_some_and(|profile| profile.on_reboot == OnReboot::Replace)
}

impl<'a> Pass<'a> {
    pub(super) fn begin_replacements(&mut self) {
        let snapshot = self.snapshot;
        let nodes = self.undecided();
        let mut due = self.overdue_without_successor();
        for pool in &snapshot.pools {
            let of_pool =
                nodes.iter().filter(|(.., own)| own.name == pool.name).map(|(index, node, _)| (*index, *node));
            due.extend(expiry::due(snapshot, &self.budgets, pool, of_pool));
        }
        due.sort_by_key(|(_, expires)| *expires);
        let expiring =
            due.into_iter().map(|(index, time)| (index, Reason::Expired, format!("its lifetime ends at {time}")));
        let mut wanted: Vec<(usize, Reason, String)> = expiring.collect();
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
        let mut reports: BTreeMap<usize, (String, Option<ObstacleKind>)> = BTreeMap::new();
        for (index, reason, why) in wanted {
            let node = &snapshot.nodes[index];
            let (pool, is_late) = (snapshot.pool_of(node), reason == Reason::Expired && is_overdue(snapshot, node));
            let delay = match pool {
                _ if self.begun.contains(&index) => continue,
                Some(pool) if !is_late => self.obstacle(index, pool, reason),
                _ => self.overdue_obstacle(index),
            };
            let obstacle = match delay {
                None => {
                    self.begin(index, reason, Step::Begin(reason, why));
                    continue;
                }
                Some(Delay::Later) => {
                    self.judged.insert(index);
                    reports.extend(last_report(node).map(|report| (index, report)));
                    continue;
                }
                // Closing more nodes than may go would only launch others for the pods that they turn away.
                Some(Delay::Finishing(obstacle)) => {
                    let count = retiring.entry(node.pool_name().unwrap_or_default()).or_default();
                    if pool.and_then(|pool| self.budgets.allowance(pool, reason)).is_none_or(|allowed| *count < allowed)
                    {
                        *count += 1;
                        self.hold(index, Step::Retire);
                    }
                    obstacle
                }
                Some(Delay::Stuck(obstacle)) => {
                    if is_late && matches!(obstacle, Obstacle::Blocked(_)) {
                        self.hold(index, Step::Retire);
                    }
                    obstacle
                }
            };
            reports.entry(index).or_insert_with(|| {
                (format!("The node should be replaced, as {why}. It stays for now: {obstacle}"), obstacle.kind())
            });
        }
        reports.retain(|index, _| !self.begun.contains(index));
        reports.into_iter().for_each(|(index, report)| self.report(index, report));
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
        let was_undrainable = |item: &T| {
            last_report(&self.snapshot.nodes[node(item)]).is_some_and(|(_, kind)| kind == Some(ObstacleKind::Unplaced))
        };
        items.sort_by_cached_key(was_undrainable);
        let first = items.partition_point(|item| !was_undrainable(item));
        let undrainable = &mut items[first..];
        undrainable.rotate_left(self.snapshot.now.as_second().unsigned_abs() as usize % undrainable.len().max(1));
    }

    /// Why the node cannot be marked as leaving now. If it can, later answers count on its being so.
    pub(super) fn obstacle(&mut self, index: usize, pool: &Pool, reason: Reason) -> Option<Delay> {
        let (snapshot, node) = (self.snapshot, &self.snapshot.nodes[index]);
        if let Some(halt) = self.halt(node, reason) {
            return Some(Delay::Stuck(halt));
        }
        match BlockerPolicy::of(snapshot, node, reason).blocker_beside(snapshot, node, &self.begun) {
            Some(blocker @ Blocker::Unfinished(_)) if self.budgets.allowance(pool, reason) != Some(0) => {
                Some(Delay::Finishing(Obstacle::Blocked(blocker)))
            }
            Some(blocker) => Some(Delay::Stuck(Obstacle::Blocked(blocker))),
            None => {
                let wait = retry_delay(snapshot, node)
                    .filter(|_| !has_ready_replacement(snapshot, node))
                    .or_else(|| born_drifted(snapshot, node).filter(|_| reason == Reason::Drifted))
                    .or_else(|| self.check_turn(node, pool, reason).err());
                wait.map(Delay::Stuck).or_else(|| match pool.replicas {
                    Some(_) => self.static_obstacle(index, pool),
                    None => self.simulate(index, None),
                })
            }
        }
    }

    /// Plans as if the node were leaving, or making this room.
    pub(super) fn simulate(&mut self, index: usize, room: Option<&DaemonRoom>) -> Option<Delay> {
        let snapshot = self.snapshot;
        let is_awaited = self
            .assignments
            .seats
            .iter()
            .any(|assignment| assignment.node == index && snapshot.pending[assignment.workload].leaving.is_some());
        if is_awaited || self.simulated.count == MOST_SIMULATIONS {
            return Some(Delay::Later);
        }
        self.simulated.count += 1;
        let after = self.simulated.cluster.get_or_insert_with(|| snapshot.clone());
        let (pending, before) = (after.pending.len(), after.nodes[index].clone());
        match room {
            Some(room) => after.set_making_room(index, room.clone()),
            None => after.set_leaving(index),
        }
        let plan = limit::plan(after, self.settings.planner);
        // The nodes that are already leaving must keep their capacity too.
        let voluntary = after.nodes.iter().filter(|node| node.claim.as_ref().is_some_and(|claim| !claim.is_deleting()));
        let why = voluntary
            .filter(|node| node.name == before.name || !static_pools::is_being_replaced(after, node))
            .find_map(|node| unplaced_pod(after, &plan, node))
            .or_else(|| limit::unplaced_rival(after, &plan))
            .or_else(|| limit::interference(after, &plan, &after.nodes[index]))
            .or_else(|| domains::deadlock(after, &plan, &after.nodes[index]))?;
        after.pending.truncate(pending);
        after.nodes[index] = before;
        Some(Delay::Stuck(why))
    }
}

/// Whether a node that was too slow for its last move has passed its gates since.
fn has_ready_replacement(snapshot: &Snapshot, node: &Node) -> bool {
    let name = node.claim.as_ref().map(|claim| claim.name_any());
    let mut moves = snapshot.nodes.iter().filter(|other| other.is_held_replacement()).flat_map(Node::replaces);
    moves.any(|id| id.rsplit_once('.').map(|(first, _)| first) == name.as_deref())
}

/// If the cloud keeps launching something else than a class selects, this keeps the loop slow.
fn born_drifted(snapshot: &Snapshot, node: &Node) -> Option<Obstacle> {
    node.replaces().next()?;
    let claim = node.claim.as_ref()?;
    let (drift, opened) = (claim.condition(keys::DRIFTED)?, claim.true_since(keys::INITIALIZED)?);
    let is_of_an_edit = DriftCause::EDITS.iter().any(|cause| cause.as_str() == drift.reason);
    let was_at_once = !duration::has_passed(Duration::from_secs(60), opened, drift.last_transition_time.0);
    let is_young = !duration::has_passed(Duration::from_secs(3600), opened, snapshot.now);
    (was_at_once && is_young && !is_of_an_edit)
        .then(|| Obstacle::other("it is a replacement that had drifted from the start, so it is kept for an hour"))
}

pub(super) fn last_report(node: &Node) -> Option<(String, Option<ObstacleKind>)> {
    let claim = node.claim.as_ref()?;
    let condition = claim.condition(keys::DISRUPTION_BLOCKED).filter(|shown| shown.reason == super::marks::BLOCKED)?;
    Some((condition.message.clone(), ObstacleKind::stored(claim)))
}

/// Why one of the pods that leave a node would have nowhere to go.
pub(super) fn unplaced_pod(snapshot: &Snapshot, plan: &Plan, node: &Node) -> Option<Obstacle> {
    let unplaced = plan
        .unplaced
        .iter()
        .find(|unplaced| snapshot.pending[unplaced.workload].leaving.as_ref() == Some(&node.name))?;
    Some(Obstacle::unplaced(snapshot, unplaced))
}
