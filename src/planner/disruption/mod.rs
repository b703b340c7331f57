//! Decides which nodes to remove or replace, and the next step for those already chosen.
//!
//! Choosing a node only marks it as leaving. From then on its pods count as pending, so
//! provisioning brings up their capacity as it would for any others. Evictions start once that
//! capacity is open. All of this is read from the cluster, so a restart changes nothing.

mod blockers;
mod budgets;
mod empty;
mod repair;

use std::time::Duration;

use tenon_provider::condition::Truth;

use super::Options;
use super::allocation::{self, Seating};
use super::daemons::Daemons;
use crate::api::keys;
use crate::api::node_pool::BudgetReason;
use crate::cluster::{Node, Snapshot};
pub use blockers::{Blocker, blocker};
use budgets::Ledger;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a reason to disrupt must have stood before it is acted on.
    pub settle_time: Duration,
    pub planner: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Empty,
    DaemonRepair,
}

impl Reason {
    /// As the claim's `DisruptionReason` condition spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::DaemonRepair => "DaemonRepair",
        }
    }

    fn budget(self) -> BudgetReason {
        match self {
            Self::Empty => BudgetReason::Empty,
            Self::DaemonRepair => BudgetReason::Drifted,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Start or stop the clock that `consolidateAfter` is measured on.
    SetEmpty(bool),
    /// Mark the node as leaving.
    Begin(Reason, String),
    /// Evict its pods, for which there is open capacity.
    Evict,
    /// Delete its claim, if a fresh look finds no workload pod.
    Remove,
    /// Put it back into service.
    Abandon(String),
    /// Cordon it, so that room freed by finishing pods goes to the daemons.
    Hold,
    Release,
    /// It should go, and cannot yet.
    Report(String),
}

#[derive(Debug, Default)]
pub struct Decisions {
    /// Nodes, each with a step to take.
    pub steps: Vec<(usize, Step)>,
    /// Daemons that replacing a node would not help, each with the reason.
    pub hopeless_daemons: Vec<(usize, String)>,
}

struct Pass<'a> {
    snapshot: &'a Snapshot,
    settings: Settings,
    daemons: Daemons<'a>,
    seating: Seating,
    ledger: Ledger<'a>,
    decisions: Decisions,
}

pub fn decide(snapshot: &Snapshot, settings: Settings) -> Decisions {
    let daemons = Daemons::new(snapshot);
    let seating = allocation::seat_with(snapshot, &daemons);
    let mut pass =
        Pass { snapshot, settings, daemons, seating, ledger: Ledger::new(snapshot), decisions: Decisions::default() };
    for (index, node) in snapshot.nodes.iter().enumerate() {
        let step = match underway(node) {
            Some(reason) if reason == Reason::Empty.as_str() => pass.continue_removal(node),
            Some(reason) if reason == Reason::DaemonRepair.as_str() => pass.continue_repair(node),
            Some(reason) => Some(Step::Abandon(format!("Tenon did not start this disruption ({reason})"))),
            None => None,
        };
        pass.decisions.steps.extend(step.map(|step| (index, step)));
    }
    // Removing an empty node evicts nothing, so it has first call on the budget.
    pass.begin_removals();
    pass.begin_repairs();
    pass.decisions
}

/// The reason that a node is marked with, until its claim is deleted.
fn underway(node: &Node) -> Option<&str> {
    let claim = node.claim.as_ref().filter(|claim| !claim.is_deleting())?;
    let condition = claim.condition(keys::DISRUPTION_REASON).filter(|condition| condition.status == Truth::True)?;
    Some(&condition.reason)
}
