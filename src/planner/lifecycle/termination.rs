//! Takes down a deleted claim: drain, terminate the instance, and only then drop the finalizers.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::node_claim::NodeClaimStatus;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Node, NodeRecord, Pod};
use tenon_provider::InstanceState;
use tenon_provider::condition::Truth;

use super::drain::{self, Drain};
use super::fresh::{FreshRead, is_gone};
use crate::config::Config;

/// Gives load balancers time to notice, and bindings that were on their way time to land.
const SHORTEST_DRAIN: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
pub enum Step {
    /// It has no instance on record. One that was launched all the same is an orphan.
    AbandonLaunch,
    RecordDeadline(Timestamp),
    Drain(drain::Step),
    Wait,
    /// Show what is still attached, or that nothing is.
    ShowVolumes(Option<String>),
    /// Only a fresh read leads to this.
    Terminate,
    /// It is terminating, and [`ending`] says what comes next.
    AwaitEnd,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// The cloud has to be asked, or asked again.
    Terminate,
    Wait,
    /// Remove the Node, and then the claim's finalizer.
    Finish,
}

pub struct Termination<'a> {
    pub node: &'a Node,
    pub claim: &'a NodeClaim,
    /// The volumes that are attached to it, other than those of the pods that are still on it.
    pub attached: Vec<String>,
    pub refused: drain::Refused,
    pub config: &'a Config,
    pub now: Timestamp,
}

impl Termination<'_> {
    /// What the tables are enough to decide. `None` asks for [`Self::after_read`].
    pub fn next_step(&self) -> Option<Step> {
        if self.claim.provider_id().is_none() {
            return Some(Step::AbandonLaunch);
        }
        if self.claim.is(keys::INSTANCE_TERMINATING) {
            return Some(Step::AwaitEnd);
        }
        // A node that is silent may have no instance to drain, and a late one cannot wait for a watch.
        let is_late = self.claim.deadline().is_some_and(|deadline| deadline <= self.now);
        self.preparation(self.node.record.as_ref().filter(|record| record.ready && !is_late)?, &self.node.pods)
    }

    pub fn after_read(&self, fresh: &FreshRead) -> Step {
        let running = fresh.node.as_ref().filter(|_| !fresh.has_ended(self.claim, self.now));
        running.and_then(|record| self.preparation(record, &fresh.pods)).unwrap_or(Step::Terminate)
    }

    /// `None` once nothing stands in the way of the machine's end.
    fn preparation(&self, node: &NodeRecord, pods: &[Arc<Pod>]) -> Option<Step> {
        let (claim, now) = (self.claim, self.now);
        if let Some(deadline) = claim.deadline().filter(|_| claim.annotation(keys::DEADLINE).is_none()) {
            return Some(Step::RecordDeadline(deadline));
        }
        let drain = Drain { node, pods, deadline: claim.deadline(), refused: self.refused, now };
        if let Some(step) = drain.next_step() {
            return Some(Step::Drain(step));
        }
        if drain.is_late() {
            return None;
        }
        let deleted = claim.metadata.deletion_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        if !duration::has_passed(SHORTEST_DRAIN.min(self.config.settle_time), deleted, now) {
            return Some(Step::Wait);
        }
        // A volume that is still attached when its instance ends takes minutes to reach its pod's successor.
        let problem =
            (!self.attached.is_empty()).then(|| format!("waiting for {} to be detached", self.attached.join(", ")));
        let is_shown_waiting = claim.condition(keys::VOLUMES_DETACHED).is_some_and(|shown| shown.status != Truth::True);
        (problem.is_some() || is_shown_waiting).then_some(Step::ShowVolumes(problem))
    }
}

pub fn ending(claim: &NodeClaim, instance: Option<InstanceState>, now: Timestamp) -> Ending {
    match instance {
        _ if is_gone(claim, instance, now) && claim.is(keys::INSTANCE_TERMINATING) => Ending::Finish,
        Some(state) if !state.is_live() => Ending::Wait,
        _ => Ending::Terminate,
    }
}

pub fn record_volumes(problem: Option<&str>, status: &mut NodeClaimStatus, now: Timestamp) {
    status.conditions.set_true(keys::DRAINED, now);
    match problem {
        Some(wait) => {
            status.conditions.set(keys::VOLUMES_DETACHED, Truth::Unknown, "AwaitingVolumeDetachment", wait, now)
        }
        None => status.conditions.set_true(keys::VOLUMES_DETACHED, now),
    }
}

/// `is_cut_short` if its deadline has come with volumes still attached.
pub fn record_termination(is_cut_short: bool, status: &mut NodeClaimStatus, now: Timestamp) {
    if !status.conditions.is_true(keys::INSTANCE_TERMINATING) {
        let problem = is_cut_short.then_some("the node ended with volumes attached");
        status.conditions.set_unless(keys::VOLUMES_DETACHED, "TerminationGracePeriodElapsed", problem, now);
    }
    status.conditions.set_true(keys::DRAINED, now);
    status.conditions.set_true(keys::INSTANCE_TERMINATING, now);
}
