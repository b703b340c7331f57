//! Finds the cheapest way to run the pending pods, and has the checker vet it.

pub mod assign;
pub mod batch;
pub mod buffers;
pub mod explain;
pub mod look_ahead;
mod merging;
pub mod pack;
pub mod review;
mod rounds;
mod trickle;

use std::time::{Duration, Instant};

use tenon_model::Snapshot;
use tenon_provider::Price;

use crate::checker;
use crate::options::Options;
use crate::plan::{Plan, Unplaced};
use assign::quotas::Quotas;

/// The cheapest way found to run the snapshot's pending pods.
pub fn plan(snapshot: &Snapshot, options: Options) -> Plan {
    plan_below(snapshot, options, Price(i64::MAX))
}

/// The same, but the search ends as soon as it has proven that no plan costs less than `ceiling`.
/// A plan that costs more is of no use, and is not vetted.
pub(crate) fn plan_below(snapshot: &Snapshot, options: Options, ceiling: Price) -> Plan {
    let mut rejected = Vec::new();
    // The last resort leaves out the pods that have topology rules, so that they cannot stop the others.
    for (options, is_closed) in [(options, false), (options.greedy(), false), (options.greedy(), true)] {
        // A limit too long to add to the clock is as good as none.
        let deadline = Instant::now() + options.time_limit.min(Duration::from_secs(86_400));
        let plan = rounds::provision(snapshot, options, Quotas { is_closed, ..Quotas::default() }, ceiling, deadline);
        match if plan.price() > ceiling { Ok(()) } else { checker::check(snapshot, &plan) } {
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
