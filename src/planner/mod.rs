//! Snapshot, time and seed in; a plan with its reasons out. No I/O, and no clock but the deadline.
//!
//! Pending pods are first seated on nodes that exist or are on their way. The rest go to the
//! pools, heaviest first, and are packed onto new nodes. A checker that shares no packing code
//! then vets the whole plan.

mod blueprint;
pub mod checker;
mod daemons;
mod demand;
pub mod disruption;
mod explain;
pub mod gate;
mod launch_options;
mod limits;
mod model;
mod packing;
mod plan;
mod provision;
mod seating;

use std::time::{Duration, Instant};

use crate::cluster::Snapshot;
pub use plan::{OversizedDaemon, Plan, PlannedNode, Seat, Unplaced};
pub use seating::seat;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long to look for a cheaper plan. Zero gives the greedy answer.
    pub time_limit: Duration,
    pub seed: u64,
}

impl Options {
    pub const DEFAULT: Self = Self { time_limit: Duration::from_secs(1), seed: 0 };

    pub fn greedy(self) -> Self {
        Self { time_limit: Duration::ZERO, ..self }
    }
}

/// The cheapest way found to run the snapshot's pending pods.
pub fn plan(snapshot: &Snapshot, options: Options) -> Plan {
    let mut rejected = Vec::new();
    for options in [options, options.greedy()] {
        // A limit too long to add to the clock is as good as none.
        let deadline = Instant::now() + options.time_limit.min(Duration::from_secs(86_400));
        let plan = provision::provision(snapshot, options, deadline);
        match checker::check(snapshot, &plan) {
            Ok(()) => return Plan { rejected, ..plan },
            Err(violation) => rejected.push(violation),
        }
    }
    let reason = format!("Tenon's own check refused the plan, which is a bug: {}", rejected.join("; "));
    let unplaced = snapshot.pending.iter().enumerate().map(|(workload, pods)| Unplaced {
        workload,
        count: pods.count,
        reason: reason.clone(),
    });
    Plan { unplaced: unplaced.collect(), rejected, ..Plan::default() }
}
