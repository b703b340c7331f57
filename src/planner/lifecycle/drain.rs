//! The next step in emptying a node whose machine is about to end.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_model::{NodeRecord, Owner, Pod};

use crate::node_write::NodeWrite;

#[derive(Debug, PartialEq)]
pub enum Step {
    Taint(NodeWrite),
    LeaveLoadBalancers(NodeWrite),
    Remove(Removals),
}

#[derive(Debug, Default, PartialEq)]
pub struct Removals {
    /// To be deleted whatever protects them, so that they have their grace period before the deadline.
    pub overdue: Vec<Arc<Pod>>,
    pub deadline: Timestamp,
    /// The seconds that are left until then.
    pub grace_seconds: u32,
    /// To be evicted, within their PDBs.
    pub evictions: Vec<Arc<Pod>>,
    /// Those of the same wave that ask not to be disrupted.
    pub protected: Vec<Arc<Pod>>,
}

/// Which of a drain's changes to the Node the API server has refused.
#[derive(Clone, Copy, Debug, Default)]
pub struct Refused {
    pub taint: bool,
    pub label: bool,
}

pub struct Drain<'a> {
    pub node: &'a NodeRecord,
    pub pods: &'a [Arc<Pod>],
    /// When it ends, whatever is left.
    pub deadline: Option<Timestamp>,
    pub refused: Refused,
    pub now: Timestamp,
}

impl Drain<'_> {
    pub(super) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= self.now)
    }

    /// A pod that tolerates the taint would only come back, so it is waited for only if it is stopping already.
    pub(super) fn remaining(&self) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        self.pods.iter().filter(move |pod| {
            let is_awaited = pod.deleted_at.map_or(!pod.tolerates_disruption(), |_| pod.is_stopping(self.now));
            pod.owner != Owner::Node && is_awaited
        })
    }

    /// `None` once it is complete.
    pub(super) fn next_step(&self) -> Option<Step> {
        let taint = NodeWrite::of_disruption(self.node, true, self.now);
        // Even a late node needs the taint, or its pods' successors land on it. Only a refusal is not waited out.
        let can_do_without = self.is_late() && self.refused.taint;
        if !taint.is_empty() && !can_do_without {
            return Some(Step::Taint(taint));
        }
        let label = NodeWrite::leaving_load_balancers(self.node);
        if !label.is_empty() && !self.refused.label && !can_do_without {
            return Some(Step::LeaveLoadBalancers(label));
        }
        let overdue = self.overdue();
        if self.is_late() {
            return (!overdue.overdue.is_empty()).then_some(Step::Remove(overdue));
        }
        // Each wave must be gone before the next starts: ordinary pods, ordinary daemons, critical pods, critical daemons.
        let wave = |pod: &Pod| (pod.critical, pod.is_node_bound());
        let first = self.remaining().map(|pod| wave(pod)).min()?;
        let due = self.remaining().filter(|pod| wave(pod) == first && pod.deleted_at.is_none());
        let (protected, evictions) = due.cloned().partition(|pod| pod.is_protected(self.now));
        Some(Step::Remove(Removals { evictions, protected, ..overdue }))
    }

    fn overdue(&self) -> Removals {
        let Some(deadline) = self.deadline else { return Removals::default() };
        let left = u32::try_from(deadline.duration_since(self.now).as_secs().max(1)).unwrap_or(u32::MAX);
        // One that is terminating already is cut short only if it would outlast the deadline by more than rounding.
        let would_be_late = |end: Timestamp| end.duration_since(self.now).as_secs() > i64::from(left) + 1;
        let overdue =
            self.remaining().filter(|pod| pod.grace_seconds.max(1) >= left && pod.deleted_at.is_none_or(would_be_late));
        Removals { overdue: overdue.cloned().collect(), deadline, grace_seconds: left, ..Removals::default() }
    }
}
