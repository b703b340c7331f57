//! Nodes that have outlived their `expireAfter`. They go whatever their pool, but never take a cluster down.

use k8s_openapi::jiff::Timestamp;
use tenon_model::{Node, Snapshot};

use super::blockers::{BlockerPolicy, is_overdue};
use super::obstacle::{Delay, Obstacle};
use super::{Pass, Reason, disruptable, retry_delay};

/// Whether it may go without a replacement. While its pool's launches fail, every other node would follow it.
pub(super) fn is_forced(snapshot: &Snapshot, node: &Node) -> bool {
    is_overdue(snapshot, node)
        && snapshot.pool_of(node).is_none_or(|pool| {
            pool.invalid.is_none() && pool.class_problem.is_none() && pool.history.failed_start.is_none()
        })
}

impl Pass<'_> {
    /// Those that Tenon could not replace ahead of time.
    pub(super) fn overdue_without_successor(&self) -> Vec<(usize, Timestamp)> {
        let snapshot = self.snapshot;
        let others = self
            .in_service()
            .into_iter()
            .filter(|(_, node)| is_overdue(snapshot, node) && disruptable(snapshot, node).is_none());
        others.filter_map(|(index, node)| Some((index, node.claim.as_ref()?.expires()?))).collect()
    }

    pub(super) fn overdue_obstacle(&mut self, index: usize) -> Option<Delay> {
        let (snapshot, node, reason) = (self.snapshot, &self.snapshot.nodes[index], Reason::Expired);
        let is_forced = is_forced(snapshot, node);
        let obstacle = (self.halt(node, reason))
            .or_else(|| self.budgets.check_overdue(node).err())
            .or_else(|| {
                BlockerPolicy::of(snapshot, node, reason)
                    .blocker_beside(snapshot, node, &self.begun)
                    .map(Obstacle::Blocked)
            })
            .or_else(|| retry_delay(snapshot, node).filter(|_| !is_forced));
        if let Some(obstacle) = obstacle {
            return Some(Delay::Stuck(obstacle));
        }
        // A static pool that has no room for a replacement launches it once the node has gone.
        if let Some(pool) = snapshot.pool_of(node).filter(|pool| pool.replicas.is_some()) {
            match self.static_obstacle(index, pool) {
                Some(Delay::Stuck(_)) if is_forced => {}
                delay => return delay,
            }
        }
        // The pods of one node at a time may be left with nowhere to run.
        let has_all_placed = !self.has_stranded && !self.has_standing_pods();
        match self.simulate(index, None)? {
            Delay::Stuck(Obstacle::Unplaced { .. }) if is_forced && has_all_placed => {
                self.has_stranded = true;
                None
            }
            delay => Some(delay),
        }
    }
}
