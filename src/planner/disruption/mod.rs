//! Decides which nodes to remove or replace, and the next step for those already chosen.
//!
//! Choosing a node only marks it as leaving. From then on its pods count as pending, so
//! provisioning brings up their capacity as it would for any others. Evictions start once that
//! capacity has passed its gates. All of this is read from the cluster, so a restart changes nothing.
//!
//! Consolidation chooses its nodes by a search of its own, which takes longer. Its moves then
//! proceed like the others.

mod blockers;
mod budgets;
mod conditions;
pub mod consolidation;
mod domains;
mod drift;
mod empty;
mod expiry;
pub mod hashes;
mod limit;
pub mod marks;
mod obstacle;
mod overdue;
mod progress;
mod repair;
mod replace;
pub mod restraints;
mod room;
mod rounds;
pub mod savings;
mod static_pools;
pub mod surge;
pub(crate) mod unhealthy;
pub mod verdicts;
pub mod waves;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tenon_api::keys;
use tenon_model::{DaemonRoom, Hold, Node, NodeLabels, Pod, Pool, Snapshot, Stage};
use tenon_provider::labels;

use crate::config::Config;
use crate::node_options::daemons::Daemons;
use crate::options::Options;
pub use crate::policy::{Policy, Reason};
use crate::provision::assign::{self, Assignments};
use crate::provision::buffers;
pub(crate) use blockers::is_protected;
pub use blockers::{Blocker, blocker, blockers};
pub use budgets::Budgets;
pub use drift::{Drift, drifted};
pub use obstacle::{Obstacle, ObstacleKind};
use surge::{Successors, Surge};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a reason to disrupt must have stood before it is acted on.
    pub settle_time: Duration,
    pub planner: Options,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        Self { settle_time: config.settle_time, planner: config.planner }
    }

    fn with(self, policy: &Policy) -> Config {
        Config { settle_time: self.settle_time, policy: policy.clone(), ..Config::new(self.planner) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Start or stop the clock that `consolidateAfter` is measured on.
    SetEmpty(bool),
    /// Mark the node as leaving.
    Begin(Reason, String),
    /// Its move is part of this pass's wave.
    Evict,
    /// Delete its claim, if a fresh look finds no workload pod.
    Remove,
    /// Put it back into service.
    Abandon(String),
    /// Cordon it, so that room which is freed goes to the daemons.
    Hold,
    Release,
    /// It should go, and cannot yet.
    Report(String),
    /// Mark some of its pods as leaving.
    MakeRoom(DaemonRoom, String),
    EndRoom,
    /// Cordon it, so that no more pods arrive to keep it.
    Retire,
    /// Open a replacement to pods that are waiting for it.
    Open,
    /// Delete its claim, and leave what is on it to the drain.
    Delete(String),
    /// Delete its claim, and wait for no pod.
    Force(String),
}

/// What may be done once the successors of the last wave are bound.
#[derive(Debug, Default)]
pub struct Wave {
    /// Pods to evict, each with room that is open now.
    pub pods: Vec<Arc<Pod>>,
    /// Replacements to open, for the next wave.
    pub opens: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Decisions {
    /// Nodes, each with a step to take.
    pub steps: Vec<(usize, Step)>,
    /// Daemons that no allowed type could fit, each with the reason.
    pub hopeless_daemons: Vec<(usize, String)>,
    /// Daemons that are pending for a reason that room would not cure, each with that reason.
    pub refused_daemons: Vec<(usize, String)>,
    /// The nodes that could be judged for drift, each with how it has drifted, if it has.
    pub drift: Vec<(usize, Option<Drift>)>,
    /// Nodes whose move is waiting, each with what for.
    pub waiting: Vec<(usize, String)>,
    pub wave: Wave,
}

/// The decisions, with what their released form has no field for.
#[derive(Debug)]
#[non_exhaustive]
pub struct Judgement {
    pub decisions: Decisions,
    pub surge: Surge,
    /// The nodes that static pools have too many, each with why. Their claims are deleted before the next pass.
    pub surplus: Vec<(usize, String)>,
    /// The unhealthy nodes that are not repaired, as too many others are unhealthy too.
    pub unrepaired: Vec<(usize, String)>,
    /// The nodes that have room for pods of buffers.
    pub buffer_homes: HashSet<usize>,
    obstacles: HashMap<usize, Option<ObstacleKind>>,
}

impl Judgement {
    /// The kind of what a node is reported as staying for, or its move as waiting for.
    pub fn obstacle(&self, node: usize) -> Option<ObstacleKind> {
        self.obstacles.get(&node).copied().flatten()
    }
}

struct Pass<'a> {
    snapshot: &'a Snapshot,
    settings: Settings,
    policy: &'a Policy,
    daemons: Daemons<'a>,
    assignments: Assignments,
    budgets: Budgets<'a>,
    closed_rounds: HashSet<&'a str>,
    decisions: Decisions,
    obstacles: HashMap<usize, Option<ObstacleKind>>,
    successors: Successors<'a>,
    surge: Surge,
    surplus: Vec<(usize, String)>,
    unrepaired: Vec<(usize, String)>,
    simulated: replace::SimulatedMarks,
    /// The nodes that have been given a step or a reason to stay.
    judged: HashSet<usize>,
    /// The nodes that should be cordoned.
    held: HashSet<usize>,
    /// The nodes that this pass marks as leaving.
    begun: Vec<usize>,
    /// Whether one of them goes although its pods have nowhere to run.
    has_stranded: bool,
}

pub fn decide(snapshot: &Snapshot, settings: Settings) -> Decisions {
    decide_with(snapshot, settings, &Policy::default())
}

pub fn decide_with(snapshot: &Snapshot, settings: Settings, policy: &Policy) -> Decisions {
    judge(snapshot, &settings.with(policy)).decisions
}

pub fn judge(snapshot: &Snapshot, config: &Config) -> Judgement {
    let (settings, policy) = (Settings::of(config), &config.policy);
    let daemons = Daemons::new(snapshot);
    let mut pass = Pass {
        snapshot,
        settings,
        policy,
        assignments: assign::assign_with(snapshot, &daemons, settings.planner),
        daemons,
        budgets: Budgets::new(snapshot),
        closed_rounds: rounds::closed(snapshot, settings.settle_time),
        decisions: Decisions { drift: drift::survey(snapshot), ..Decisions::default() },
        successors: Successors::new(snapshot),
        surge: Surge::default(),
        surplus: Vec::new(),
        unrepaired: Vec::new(),
        simulated: replace::SimulatedMarks::default(),
        obstacles: HashMap::new(),
        judged: HashSet::new(),
        held: HashSet::new(),
        begun: Vec::new(),
        has_stranded: false,
    };
    pass.remove_unhealthy();
    let moving = pass.continue_moves();
    pass.remove_surplus();
    // Removing an empty node evicts nothing, so it has first call on the budget.
    pass.begin_removals();
    pass.begin_replacements();
    pass.begin_repairs();
    pass.release_holds();
    pass.plan_wave(&moving);
    pass.surge.restore = pass.successors.stranded();
    let buffer_homes = buffers::homes_in(snapshot, &pass.assignments);
    let Pass { decisions, surge, surplus, unrepaired, obstacles, .. } = pass;
    Judgement { decisions, surge, surplus, unrepaired, buffer_homes, obstacles }
}

impl<'a> Pass<'a> {
    fn push(&mut self, node: usize, step: Step) {
        self.judged.insert(node);
        self.decisions.steps.push((node, step));
    }

    /// Why the user wants no node disrupted for this reason, if so.
    fn halt(&self, node: &Node, reason: Reason) -> Option<Obstacle> {
        let only_reported = || self.policy.report_only.contains(&reason).then_some(Obstacle::ReportOnly(reason));
        Obstacle::pause(self.snapshot, node).or_else(only_reported)
    }

    fn is_forced_out(&self, node: usize) -> bool {
        self.decisions.steps.iter().any(|(index, step)| *index == node && matches!(step, Step::Force(_)))
    }

    /// Whether pending pods have no room, those of buffers aside.
    fn has_standing_pods(&self) -> bool {
        let mut waiting = self.snapshot.pending.iter().zip(&self.assignments.standing);
        waiting.any(|(workload, standing)| *standing > 0 && !workload.is_buffer())
    }

    /// Takes a step that uses the budget, in place of any other for the node.
    fn begin(&mut self, node: usize, reason: Reason, step: Step) {
        self.budgets.spend(&self.snapshot.nodes[node], reason);
        self.begun.extend(matches!(step, Step::Begin(..)).then_some(node));
        self.decisions.steps.retain(|(other, _)| *other != node);
        self.push(node, step);
    }

    /// Says why a node stays. Of several reports on one node, the first is the one that its claim shows.
    fn report(&mut self, node: usize, (message, kind): (String, Option<ObstacleKind>)) {
        self.obstacles.entry(node).or_insert(kind);
        self.decisions.steps.push((node, Step::Report(message)));
    }

    /// Cordons a node with `step`, and keeps it so for as long as each pass asks.
    fn hold(&mut self, node: usize, step: Step) {
        self.held.insert(node);
        if self.snapshot.nodes[node].record.as_ref().is_some_and(|record| !marks::holds(record, &step).is_empty()) {
            self.push(node, step);
        }
    }

    fn release_holds(&mut self) {
        for (index, node) in self.snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage == Stage::Serving) {
            let is_held = node.record.as_ref().is_some_and(|record| record.is_held_for(&Hold::FOR_DISRUPTION));
            if is_held && !self.held.contains(&index) {
                self.push(index, Step::Release);
            }
        }
    }

    /// The claims that are in service, and have no step yet. Those of a shifted zone wait until it is back.
    fn in_service(&self) -> Vec<(usize, &'a Node)> {
        let nodes = self.snapshot.nodes.iter().enumerate();
        nodes
            .filter(|(index, node)| {
                !self.judged.contains(index) && is_in_service(node) && !self.snapshot.is_shifted(node)
            })
            .collect()
    }

    /// Those of them that have a pool.
    fn in_pools(&self) -> Vec<(usize, &'a Node, &'a Pool)> {
        let with_pool = |(index, node)| Some((index, node, self.snapshot.pool_of(node)?));
        self.in_service().into_iter().filter_map(with_pool).collect()
    }

    /// Those that Tenon could replace.
    fn undecided(&self) -> Vec<(usize, &'a Node, &'a Pool)> {
        self.in_pools().into_iter().filter(|(_, node, pool)| is_supported(node, pool)).collect()
    }
}

fn is_in_service(node: &Node) -> bool {
    node.stage == Stage::Serving && node.claim.is_some() && node.record.is_some() && !node.is_making_room()
}

/// The pool of a node that is in service, unless Tenon could not launch its like.
pub fn disruptable<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<&'a Pool> {
    snapshot.pool_of(node).filter(|pool| is_in_service(node) && is_supported(node, pool))
}

fn is_supported(node: &Node, pool: &Pool) -> bool {
    node.claim.is_some()
        && (pool.source.spec.replicas.is_none() || pool.replicas.is_some())
        && (pool.terms.shifted_zones.is_empty() || !pool.is_shifted(node.label(labels::ZONE)))
}

/// A pod's data would stay behind, which is too much to give for anything but a node that has to go.
fn local_data(node: &Node) -> Option<Obstacle> {
    let pod = node.workload_pods().find(|pod| pod.shape.has_local_data())?;
    Some(Obstacle::Other(format!("{} would lose its local volume", pod.id())))
}

fn retry_delay(snapshot: &Snapshot, node: &Node) -> Option<Obstacle> {
    let until = node.claim.as_ref()?.time(keys::KEPT_UNTIL).filter(|until| snapshot.now < *until)?;
    Some(Obstacle::RetryDelay(until))
}
