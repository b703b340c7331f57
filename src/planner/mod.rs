//! Snapshot, time and seed in; a plan with its reasons out. No I/O, and no clock but the deadline.
//!
//! Equal pods are merged into *kinds*. Allocation seats them on nodes that exist or are on their
//! way, and puts the rest into *lots*, each with the new nodes that its topology rules allow. Lots
//! go to the pools, heaviest first, and are packed. A checker that shares none of this code then
//! vets the whole plan.

mod allocation;
mod blueprint;
pub mod checker;
pub mod claims;
mod daemons;
mod demand;
pub mod disruption;
pub mod explain;
pub mod gate;
pub mod guard;
pub mod headroom;
mod launch_options;
mod limits;
mod lots;
mod market;
mod model;
mod new_nodes;
mod packing;
mod plan;
mod provision;
pub mod review;
mod seating;
pub mod sysctls;
mod tiers;
mod topology;
mod variety;

use std::time::{Duration, Instant};

use tenon_provider::Price;

use crate::cluster::Snapshot;
use allocation::Quotas;
pub use allocation::{Seating, seat};
pub use plan::{OversizedDaemon, Plan, PlannedNode, Seat, Unplaced};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long to look for a cheaper plan. Zero gives the greedy answer.
    pub time_limit: Duration,
    pub seed: u64,
    pub respect_preferences: bool,
    /// Whether a pod stays pending rather than get a claim that falls short of `minValues`.
    pub strict_min_values: bool,
    /// Added to each node's price when plans are compared, for licences that are paid by the host.
    pub node_cost: Price,
}

impl Options {
    pub const DEFAULT: Self = Self {
        time_limit: Duration::from_secs(1),
        seed: 0,
        respect_preferences: true,
        strict_min_values: true,
        node_cost: Price(0),
    };

    pub fn greedy(self) -> Self {
        Self { time_limit: Duration::ZERO, ..self }
    }
}

/// The cheapest way found to run the snapshot's pending pods.
pub fn plan(snapshot: &Snapshot, options: Options) -> Plan {
    plan_below(snapshot, options, Price(i64::MAX))
}

/// The same, but the search ends as soon as it has proven that no plan costs less than `ceiling`.
fn plan_below(snapshot: &Snapshot, options: Options, ceiling: Price) -> Plan {
    let mut rejected = Vec::new();
    // The last resort leaves out the pods that have topology rules, so that they cannot stop the others.
    for (options, is_closed) in [(options, false), (options.greedy(), false), (options.greedy(), true)] {
        // A limit too long to add to the clock is as good as none.
        let deadline = Instant::now() + options.time_limit.min(Duration::from_secs(86_400));
        let plan =
            provision::provision(snapshot, options, Quotas { is_closed, ..Quotas::default() }, ceiling, deadline);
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
