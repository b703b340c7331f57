//! Reviews each move that is under way: calls it off, ends it, or clears its pods to be evicted.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use tenon_api::{duration, keys};
use tenon_model::{Node, Pod, Pool, Stage};
use tenon_provider::{Price, Resources};

use super::blockers::{Blocker, BlockerPolicy, eviction_blocker, is_overdue, is_unfinished, unspared_tolerant_pod};
use super::obstacle::Obstacle;
use super::replace::{must_be_replaced_after_reboot, unplaced_pod};
use super::{Pass, Reason, Step, is_supported, limit, overdue, static_pools};
use crate::node_options::static_nodes;
use crate::plan::Plan;
use crate::provision::buffers;
use crate::{commitments, cost};

/// A move that is only a saving, or that keeps a node closed for a few pods, gives up after this long.
const PATIENCE: Duration = Duration::from_secs(20 * 60);
/// Any move gives up if it has evicted nothing in this time.
const FIRST_EVICTION: Duration = Duration::from_secs(10 * 60);
/// Or if its next pod has not gone in this time.
const NEXT_EVICTION: Duration = Duration::from_secs(30 * 60);
/// How long an expired node waits for its replacement.
const OVERTIME: Duration = Duration::from_secs(15 * 60);

/// How long a move waits for a node to be launched for the buffers that it displaces, and for that to start.
const BUFFER_LAUNCH: Duration = Duration::from_secs(15);
const BUFFER_START: Duration = Duration::from_secs(5 * 60);

/// Nodes that leave together, with the reason.
pub(super) type Move = (Reason, Vec<usize>);

impl<'a> Pass<'a> {
    /// Returns the moves whose pods may be evicted.
    pub(super) fn continue_moves(&mut self) -> Vec<Move> {
        let snapshot = self.snapshot;
        let mut moves: BTreeMap<&str, Move> = BTreeMap::new();
        for (index, node) in snapshot.nodes.iter().enumerate() {
            let Some(id) = node.move_id().filter(|_| !self.judged.contains(&index)) else { continue };
            self.judged.insert(index);
            match own_reason(node) {
                Ok(Reason::Empty) => self.decisions.steps.extend(self.continue_removal(node).map(|step| (index, step))),
                Ok(reason) => moves.entry(id).or_insert((reason, Vec::new())).1.push(index),
                Err(reason) => {
                    self.push(index, Step::Abandon(format!("Tenon did not start this disruption ({reason})")))
                }
            }
        }
        let origins: HashSet<&String> =
            moves.values().flat_map(|(_, nodes)| nodes).map(|index| &snapshot.nodes[*index].name).collect();
        let mut waiting = snapshot.pending.iter().zip(&self.assignments.standing);
        let has_unassigned = waiting.any(|(workload, standing)| {
            *standing > 0 && workload.leaving.as_ref().is_some_and(|name| origins.contains(name))
        });
        let plan = has_unassigned.then(|| limit::plan(snapshot, self.settings.planner));
        if let Some(plan) = &plan {
            self.assignments.seats.clone_from(&plan.seats);
        }
        let unready = self.unready_origins(plan.as_ref());
        let reviewed = moves
            .into_iter()
            .filter_map(|(id, (reason, nodes))| self.review(id, reason, nodes, plan.as_ref(), &unready));
        reviewed.collect()
    }

    /// The nodes with a pod whose room has yet to be launched, or to pass its gates.
    fn unready_origins(&self, plan: Option<&Plan>) -> HashSet<&'a str> {
        let snapshot = self.snapshot;
        let is_ready =
            |node: &Node| node.is_open() || (node.is_held_replacement() && node.overlooked_taints().next().is_none());
        let assigned = self
            .assignments
            .seats
            .iter()
            .filter(|assignment| !is_ready(&snapshot.nodes[assignment.node]))
            .map(|assignment| assignment.workload);
        let launched =
            plan.iter().flat_map(|plan| &plan.nodes).flat_map(|node| &node.pods).map(|(workload, _)| *workload);
        assigned.chain(launched).filter_map(|workload| snapshot.pending[workload].leaving.as_deref()).collect()
    }

    fn review(
        &mut self,
        id: &str,
        reason: Reason,
        nodes: Vec<usize>,
        plan: Option<&Plan>,
        unready: &HashSet<&str>,
    ) -> Option<Move> {
        let snapshot = self.snapshot;
        // Until a pool's types and prices are known, a sound move looks like a loss, or like one with nowhere to go.
        let is_paused = nodes.iter().any(|index| snapshot.pause_of(&snapshot.nodes[*index]).is_some());
        if let Some(pool) = snapshot.pools.iter().find(|pool| pool.is_resolving() && !is_paused) {
            let has_unplaced_pod =
                |index: &usize| plan.and_then(|plan| unplaced_pod(snapshot, plan, &snapshot.nodes[*index])).is_some();
            if self.loss(id, reason, &nodes).is_some() || nodes.iter().any(has_unplaced_pod) {
                let why = format!("the class of NodePool {} has yet to be resolved", pool.name);
                self.decisions.waiting.extend(nodes.into_iter().map(|index| (index, why.clone())));
                return None;
            }
        }
        let has_begun = nodes.iter().any(|index| is_draining(&snapshot.nodes[*index]));
        let members = || nodes.iter().map(|index| &snapshot.nodes[*index]);
        let awaits_capacity = !has_begun && members().any(|node| self.awaits_capacity(node));
        let is_unready = awaits_capacity || members().any(|node| unready.contains(node.name.as_str()));
        let objections: Vec<Option<String>> =
            nodes.iter().map(|index| self.objection(*index, reason, has_begun, plan)).collect();
        // Until its first eviction a move stands or falls as one, since its saving was that of the whole.
        let shared = objections
            .iter()
            .flatten()
            .next()
            .cloned()
            .or_else(|| self.loss(id, reason, &nodes))
            .filter(|_| !has_begun);
        // A node that could end at once waits for the move's first eviction, which marks them all. The others would
        // otherwise be judged against the replacements of the whole.
        let has_evictions =
            |index: &usize| self.evictees(&snapshot.nodes[*index]).any(|pod| !pod.tolerates_disruption());
        let awaits_first = !has_begun && nodes.len() > 1 && nodes.iter().any(has_evictions);
        let mut cleared = Vec::new();
        for (index, objection) in nodes.into_iter().zip(objections) {
            let node = &snapshot.nodes[index];
            let step = match objection.or_else(|| shared.clone()) {
                Some(why) => Some(Step::Abandon(why)),
                None if node.is_making_room() => self.continue_room(index),
                None if awaits_first && !node.is_empty() => None,
                None if awaits_capacity && node.workload_pods().next().is_none() => None,
                None => self.ending(node, reason, is_unready, plan),
            };
            if let Some(step) = step {
                self.push(index, step);
            } else if is_unready && !has_begun {
                self.decisions.waiting.push((index, "its pods' new nodes have yet to pass their gates".to_owned()));
            } else if let Some(refusal) = node.refusal.as_ref().filter(|_| !node.is_closed_for_move()) {
                self.decisions.waiting.push((index, format!("it cannot be closed to new pods: {refusal}")));
            } else if !node.is_making_room() || self.lacks_room(node) {
                self.decisions.waiting.extend(self.successors.awaited(node).map(|why| (index, why)));
                let mut evicted = (self.evictees(node))
                    .filter(|pod| !pod.is_set_aside() && (node.is_making_room() || !pod.tolerates_disruption()));
                let blocked =
                    evicted.find_map(|pod| eviction_blocker(snapshot, pod)).or_else(|| self.unspared(node, reason));
                if let Some(obstacle) = blocked.map(Obstacle::Blocked) {
                    self.obstacles.insert(index, obstacle.kind());
                    self.decisions.waiting.push((index, obstacle.to_string()));
                }
                cleared.push(index);
            }
        }
        (!cleared.is_empty()).then_some((reason, cleared))
    }

    /// Whether room that is for no real pod has yet to be ready: a static pool's replacement, or that of buffers.
    fn awaits_capacity(&self, node: &Node) -> bool {
        let snapshot = self.snapshot;
        let Some(marked) = node.claim.as_ref().and_then(|claim| claim.true_since(keys::DISRUPTION_REASON)) else {
            return false;
        };
        let has_waited = |limit: Duration| duration::has_passed(limit, marked, snapshot.now);
        let has_room = snapshot.pool_of(node).is_some_and(|pool| static_nodes::room(snapshot, pool) > 0);
        let is_coming = has_room || !static_pools::is_being_replaced(snapshot, node);
        let is_given_up = overdue::is_forced(snapshot, node) && (!is_coming || has_waited(FIRST_EVICTION));
        let homes = buffers::homes_in(snapshot, &self.assignments);
        let mut counts = snapshot.pending.iter().zip(&self.assignments.standing);
        (static_pools::awaits_replacement(snapshot, node) && !is_given_up)
            || (!has_waited(BUFFER_LAUNCH) && counts.any(|(pods, standing)| pods.is_buffer() && *standing > 0))
            || (!has_waited(BUFFER_START) && homes.iter().any(|home| snapshot.nodes[*home].stage == Stage::Starting))
    }

    /// Why the node should be put back into service.
    fn objection(&self, index: usize, reason: Reason, has_begun: bool, plan: Option<&Plan>) -> Option<String> {
        let (snapshot, node) = (self.snapshot, &self.snapshot.nodes[index]);
        let (pool, is_late) = (snapshot.pool_of(node), reason == Reason::Expired && is_overdue(snapshot, node));
        if snapshot.is_shifted(node) {
            return Some("a zonal shift has moved the cluster away from its zone".to_owned());
        }
        if !is_late && !pool.is_some_and(|pool| is_supported(node, pool)) {
            return Some("Tenon cannot launch for its pool".to_owned());
        }
        if let Some(halt) = self.halt(node, reason) {
            return Some(halt.to_string());
        }
        if reason == Reason::DaemonRepair && !pool?.repairs_daemons() {
            return Some("daemon repair is off for its pool".to_owned());
        }
        if let Some(blocker) = self.new_blocker(node, reason) {
            return Some(blocker.to_string());
        }
        if is_late && overdue::is_forced(snapshot, node) {
            return None;
        }
        let (pool, claim) = (pool?, node.claim.as_ref()?);
        let began = claim.true_since(keys::DISRUPTION_REASON).or(node.room.as_ref().map(|room| room.since))?;
        if (reason == Reason::Underutilized || node.is_making_room())
            && duration::has_passed(PATIENCE, began, snapshot.now)
        {
            return Some(format!("its move has not ended in {} minutes", PATIENCE.as_secs() / 60));
        }
        if !static_pools::awaits_replacement(snapshot, node) {
            self.evictees(node).next()?;
        }
        if let Some(why) = self.successors.failure(node) {
            return Some(why);
        }
        if !is_late && self.budgets.allowance(pool, reason) == Some(0) {
            return Some(format!("the budgets of NodePool {} now allow no disruption", pool.name));
        }
        // Evictions make room for a daemon, so a drain that has begun is not judged by its cause again.
        let cured = (!has_begun).then(|| self.cure_found(index, pool, reason)).flatten();
        let has_excuse = || {
            limit::has_given_way(snapshot, node)
                || static_pools::is_being_replaced(snapshot, node)
                || static_pools::has_equal_replacement(snapshot, node)
        };
        let unplaced = || unplaced_pod(snapshot, plan?, node).filter(|_| !has_excuse());
        cured.map(str::to_owned).or_else(|| Some(unplaced()?.to_string())).or_else(|| self.stall(node, has_begun))
    }

    /// Why a move that still has pods to evict is getting nowhere.
    fn stall(&self, node: &Node, has_begun: bool) -> Option<String> {
        let (snapshot, id) = (self.snapshot, node.move_id()?);
        let marked = node.claim.as_ref()?.true_since(keys::DISRUPTION_REASON)?;
        let has_failed = |new: &Node| {
            let claim = new.claim.as_ref().filter(|claim| claim.is_deleting() && claim.provider_id().is_some());
            claim.is_some_and(|claim| !claim.has_started()) && new.replaces().any(|known| known == id)
        };
        if !has_begun && snapshot.nodes.iter().any(has_failed) {
            return Some("its replacement has failed to start".to_owned());
        }
        let (limit, since) =
            if has_begun { (NEXT_EVICTION, marked.max(node.quiet_since())) } else { (FIRST_EVICTION, marked) };
        duration::has_passed(limit, since, snapshot.now)
            .then(|| format!("its move has evicted no pod in {} minutes", limit.as_secs() / 60))
    }

    /// Only a node that has to go ends a pod past its PDB.
    fn unspared(&self, node: &Node, reason: Reason) -> Option<Blocker> {
        let is_optional = matches!(reason, Reason::Underutilized | Reason::DaemonRepair) && !node.is_making_room();
        is_optional.then(|| unspared_tolerant_pod(self.snapshot, node, &[]))?
    }

    fn new_blocker(&self, node: &Node, reason: Reason) -> Option<Blocker> {
        let snapshot = self.snapshot;
        if !node.is_making_room() {
            return BlockerPolicy::of(snapshot, node, reason)
                .blocker(snapshot, node)
                .filter(|blocker| !matches!(blocker, Blocker::Pdb(..) | Blocker::TolerateDisruption(_)));
        }
        let protected = self.evictees(node).find(|pod| pod.is_protected(snapshot.now));
        protected
            .map(|pod| Blocker::PodsProtected(vec![pod.id()]))
            .or_else(|| BlockerPolicy::NODE_ONLY.blocker(snapshot, node))
    }

    fn cure_found(&self, index: usize, pool: &Pool, reason: Reason) -> Option<&'static str> {
        let node = &self.snapshot.nodes[index];
        match reason {
            Reason::DaemonRepair if !node.is_making_room() && self.shortfall(node, pool) == Resources::default() => {
                Some("its daemons fit now")
            }
            Reason::Drifted if self.decisions.drift.contains(&(index, None)) => Some("it has not drifted after all"),
            Reason::Rebooted if !must_be_replaced_after_reboot(node) => {
                Some("its profile no longer has onReboot: Replace")
            }
            _ => None,
        }
    }

    /// A consolidation is judged again by what was really launched for it.
    fn loss(&self, id: &str, reason: Reason, nodes: &[usize]) -> Option<String> {
        let snapshot = self.snapshot;
        if reason != Reason::Underutilized {
            return None;
        }
        let is_replacement = |node: &&Node| {
            node.replaces().any(|known| known == id) && node.claim.as_ref().is_some_and(|claim| !claim.is_deleting())
        };
        let price = |nodes: Vec<&Node>| {
            let instances = commitments::added_by(snapshot, &nodes, |other| !is_replacement(&other));
            Price(instances.0 + self.settings.planner.node_cost.0 * nodes.len() as i64)
        };
        let old = price(nodes.iter().map(|index| &snapshot.nodes[*index]).collect());
        let new = price(snapshot.nodes.iter().filter(is_replacement).collect());
        (!cost::still_saves(old.0, new.0)).then(|| format!("its replacements would cost {new} an hour, against {old}"))
    }

    /// The step that ends a node's part in its move, if the time has come.
    fn ending(&self, node: &Node, reason: Reason, is_unready: bool, plan: Option<&Plan>) -> Option<Step> {
        let (snapshot, claim) = (self.snapshot, node.claim.as_ref()?);
        if node.workload_pods().next().is_none() {
            return self.remove_when_quiet(node);
        }
        let marked = claim.true_since(keys::DISRUPTION_REASON)?;
        let is_launch_due = || static_pools::is_being_replaced(snapshot, node) && self.awaits_capacity(node);
        let has_no_place = || plan.is_some_and(|plan| unplaced_pod(snapshot, plan, node).is_some()) && !is_launch_due();
        let cannot_wait = || duration::has_passed(OVERTIME, marked, snapshot.now) || has_no_place();
        let is_late = reason == Reason::Expired && overdue::is_forced(snapshot, node) && cannot_wait();
        let is_replaced = || !is_unready && static_pools::has_equal_replacement(snapshot, node);
        let has_given_way = has_no_place() && (limit::has_given_way(snapshot, node) || is_replaced());
        let has_deadline = BlockerPolicy::of(snapshot, node, reason).has_deadline();
        let is_left_to_the_drain = |pod: &Pod| {
            pod.tolerates_disruption()
                || (has_deadline
                    && !pod.is_set_aside()
                    && (pod.is_protected(snapshot.now)
                        || is_unfinished(pod)
                        || eviction_blocker(snapshot, pod).is_some()))
        };
        let mut evictees = self.evictees(node).peekable();
        let has_only_such = evictees.peek().is_some()
            && !is_unready
            && evictees.all(is_left_to_the_drain)
            && self.unspared(node, reason).is_none();
        // A pod on a dead kubelet never finishes terminating, which the drain allows for.
        let is_dead = self.evictees(node).next().is_none()
            && node.workload_pods().all(|pod| pod.deleted_at.is_some_and(|end| end < snapshot.now));
        let why =
            || claim.condition(keys::DISRUPTION_REASON).map(|condition| condition.message.clone()).unwrap_or_default();
        (is_late || has_given_way || has_only_such || is_dead).then(|| Step::Delete(why()))
    }

    /// The node stays closed until the daemons have taken the room.
    fn continue_room(&mut self, index: usize) -> Option<Step> {
        let node = &self.snapshot.nodes[index];
        let pool = self.snapshot.pool_of(node)?;
        let has_no_more_to_give = self.evictees(node).next().is_none() && self.lacks_room(node);
        if has_no_more_to_give || self.wanting_room(node, pool).is_empty() {
            return Some(Step::EndRoom);
        }
        self.hold(index, Step::Hold);
        None
    }

    fn lacks_room(&self, node: &'a Node) -> bool {
        self.snapshot.pool_of(node).is_some_and(|pool| self.shortfall(node, pool) != Resources::default())
    }

    /// The pods that have yet to be evicted.
    pub(super) fn evictees<'n>(&self, node: &'n Node) -> impl Iterator<Item = &'n Pod> + use<'n> {
        node.pods.iter().map(|pod| &**pod).filter(|pod| node.displaces(pod) && pod.deleted_at.is_none())
    }
}

fn is_draining(node: &Node) -> bool {
    node.claim.as_ref().is_some_and(|claim| claim.condition(keys::DRAINED).is_some())
}

/// Karpenter leaves marks of its own behind, with no move. The reasons that Tenon marked before it had moves need none.
fn own_reason(node: &Node) -> Result<Reason, &str> {
    let Some(text) = node.disruption_reason() else { return Ok(Reason::DaemonRepair) };
    let has_move = node.claim.as_ref().is_some_and(|claim| claim.annotation(keys::MOVE).is_some());
    Reason::parse(text).filter(|reason| has_move || matches!(reason, Reason::Empty | Reason::DaemonRepair)).ok_or(text)
}
