//! Removes nodes that run nothing but daemons, and that no pending pod is counting on.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{Pass, Reason, Step, blocker};
use crate::api::{duration, keys};
use crate::cluster::{Node, Stage};

/// Long enough for a binding that the scheduler began before the taint to have landed.
const BINDING_TIME: Duration = Duration::from_secs(2);

impl Pass<'_> {
    pub(super) fn begin_removals(&mut self) {
        let snapshot = self.snapshot;
        let counted_on: HashSet<usize> = self.seating.seats.iter().map(|seat| seat.node).collect();
        for (index, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage == Stage::Serving) {
            let (Some(claim), Some(pool), Some(_)) = (&node.claim, snapshot.pool_of(node), &node.record) else {
                continue;
            };
            let is_empty =
                pool.empty_after.is_some() && node.workload_pods().next().is_none() && !counted_on.contains(&index);
            let since = claim.annotation(keys::EMPTY_SINCE).and_then(|text| text.parse::<Timestamp>().ok());
            let wait = pool.empty_after.unwrap_or_default().max(self.settings.settle_time);
            let step = match since {
                _ if is_empty != since.is_some() => Step::SetEmpty(is_empty),
                Some(since) if duration::has_passed(wait, since, snapshot.now) => {
                    match blocker(snapshot, node)
                        .map(|blocker| blocker.to_string())
                        .or(self.ledger.check(pool, Reason::Empty).err())
                    {
                        Some(obstacle) => Step::Report(format!("The node is empty, and stays for now: {obstacle}")),
                        None => {
                            self.ledger.spend(pool);
                            Step::Begin(Reason::Empty, "it runs nothing but daemons".to_owned())
                        }
                    }
                }
                _ => continue,
            };
            self.decisions.steps.push((index, step));
        }
    }

    pub(super) fn continue_removal(&self, node: &Node) -> Option<Step> {
        if let Some(pod) = node.workload_pods().next() {
            return Some(Step::Abandon(format!("{} has landed on it", pod.id())));
        }
        if let Some(blocker) = blocker(self.snapshot, node) {
            return Some(Step::Abandon(blocker.to_string()));
        }
        self.remove_when_quiet(node)
    }

    pub(super) fn remove_when_quiet(&self, node: &Node) -> Option<Step> {
        let marked = node.claim.as_ref()?.true_since(keys::DISRUPTION_REASON)?;
        duration::has_passed(BINDING_TIME, marked, self.snapshot.now).then_some(Step::Remove)
    }
}
