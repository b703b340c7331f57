//! Leaves a nearly empty node alone, so that a move can finish it off.
//!
//! Each pod that a scale-down takes starts `consolidateAfter` again, and the last few are the slowest to go.

use tenon_api::duration;
use tenon_model::{Node, Snapshot};

use crate::census::Census;
use crate::config::Config;
use crate::cost::{self, Payback};
use crate::disruption::{self, Budgets, Reason, consolidation};

/// Drops those spare nodes from the line. One that no move has taken soon after its wait is back in it.
pub fn leave_out(
    line: &mut Vec<usize>,
    snapshot: &Snapshot,
    census: &Census,
    config: &Config,
    is_ending: impl Fn(usize) -> bool,
) {
    if !line.iter().any(|index| is_ending(*index)) {
        return;
    }
    let budgets = Budgets::new(snapshot);
    let is_settling = |node: &Node| {
        let pool = snapshot.pool_of(node).filter(|_| consolidation::applies_to(snapshot, node))?;
        let wait = pool.empty_after?.max(config.settle_time).saturating_add(config.settle_time);
        let price = cost::of_node(snapshot.price_of(node)?, config.planner) as f64;
        Some(
            !duration::has_passed(wait, node.quiet_since(), snapshot.now)
                && budgets.allowance(pool, Reason::Underutilized) != Some(0)
                && disruption::blocker(snapshot, node).is_none()
                && !node.workload_pods().any(|pod| pool.evictions.is_successor(pod, snapshot.now))
                && Payback::new(snapshot, node, pool, census, config).saving < price,
        )
    };
    line.retain(|index| !is_ending(*index) || is_settling(&snapshot.nodes[*index]) != Some(true));
}
