//! The next step in emptying a node whose machine is about to end.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{duration, keys};
use tenon_model::{NodeRecord, Owner, Pod};
use tenon_provider::{Effect, Taint};

use crate::node_write::{Edit, NodeWrite};

/// A pod this long past its grace period is on a kubelet that will never confirm its end.
const STUCK_TERMINATING: Duration = Duration::from_secs(60);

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

pub struct Drain<'a> {
    pub node: &'a NodeRecord,
    pub pods: &'a [Arc<Pod>],
    /// When it ends, whatever is left.
    pub deadline: Option<Timestamp>,
    pub is_taint_refused: bool,
    pub now: Timestamp,
}

impl Drain<'_> {
    pub(super) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= self.now)
    }

    /// A pod that tolerates the taint would only come back.
    pub(super) fn remaining(&self) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        let taint = Taint::new(Taint::DISRUPTED, Effect::NoSchedule);
        self.pods.iter().filter(move |pod| {
            let is_stuck = pod.deleted_at.is_some_and(|end| duration::has_passed(STUCK_TERMINATING, end, self.now));
            pod.owner != Owner::Node && !pod.shape.tolerates(&taint) && !is_stuck
        })
    }

    /// `None` once it is complete.
    pub(super) fn next_step(&self) -> Option<Step> {
        let taint = NodeWrite::of_disruption(self.node, true, self.now);
        // Even a late node needs the taint, or its pods' successors land on it. Only a refusal is not waited out.
        let can_do_without = self.is_late() && self.is_taint_refused;
        if !taint.is_empty() && !can_do_without {
            return Some(Step::Taint(taint));
        }
        let overdue = self.overdue();
        if self.is_late() {
            return (!overdue.overdue.is_empty()).then_some(Step::Remove(overdue));
        }
        if !self.node.labels.contains_key(keys::EXCLUDE_FROM_LOAD_BALANCERS) {
            let label = Edit::Label(keys::EXCLUDE_FROM_LOAD_BALANCERS.to_owned(), "karpenter".to_owned());
            return Some(Step::LeaveLoadBalancers(NodeWrite::of_edits(vec![label])));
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
