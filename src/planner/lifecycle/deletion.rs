//! Why a claim is deleted, and the evidence that each cause needs.

use std::fmt;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Hold, Node, Stage};
use tenon_provider::NoticeKind;

use super::fresh::FreshRead;
use crate::disruption::{Reason, Step, unhealthy};

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// In the cloud's words.
    NoCapacity(String),
    /// Its class has nothing that it allows, available or not.
    Unlaunchable,
    NotLaunched(Duration),
    NeverJoined(Duration),
    /// With what its node still lacks.
    NeverOpened(Duration, String),
    NodeGone,
    NodeDeleted,
    InstanceGone,
    Notice(NoticeKind),
    /// Its move has left it no workload.
    Emptied(String),
    /// Its move leaves the last pods to the drain.
    Disrupted(String),
    /// It is a replacement that has not opened, and its move is over.
    Unneeded(String),
    Unhealthy(String),
    /// Its class is missing, or its status says that it is not Ready.
    ClassNotReady(String),
    /// Its static pool has too many nodes.
    Surplus(String),
}

/// A cause that has its evidence. Only this module's decisions can make one.
#[derive(Clone, Debug, PartialEq)]
pub struct Deletion(pub(super) Cause);

/// Why a fresh read does not bear a cause out.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// With the pod's ID.
    Workload(String),
    /// The Node or the instance is not as the tables had it.
    OutOfDate,
}

impl Cause {
    /// Of a disruption's step, if that deletes the claim.
    pub fn of_step(node: &Node, step: &Step) -> Option<Self> {
        let marked = || node.claim.as_ref()?.condition(keys::DISRUPTION_REASON).map(|mark| mark.message.clone());
        match step {
            Step::Remove => Some(Self::Emptied(marked().unwrap_or_default())),
            Step::Delete(why) if node.stage == Stage::Starting => Some(Self::Unneeded(why.clone())),
            Step::Delete(why) => Some(Self::Disrupted(why.clone())),
            Step::Force(why) => Some(Self::Unhealthy(why.clone())),
            _ => None,
        }
    }

    pub fn confirm(self, claim: &NodeClaim, fresh: &FreshRead, now: Timestamp) -> Result<Deletion, Doubt> {
        let needs_idleness = matches!(self, Self::NeverOpened(..) | Self::Emptied(_) | Self::Unneeded(_));
        if let Some(pod) = fresh.workload().filter(|_| needs_idleness) {
            return Err(Doubt::Workload(pod.id()));
        }
        let node = fresh.node.as_ref();
        let holds = match &self {
            Self::NodeGone | Self::NeverJoined(_) => node.is_none(),
            Self::NeverOpened(..) => node.is_none_or(|node| node.is_held_for(&[Hold::Startup])),
            // Kubernetes deletes the Node of an instance that has ended, which is nobody's decision.
            Self::NodeDeleted if fresh.instance.is_some_and(|state| !state.is_live()) => {
                return Ok(Deletion(Self::InstanceGone));
            }
            Self::NodeDeleted => node.is_none_or(|node| node.deleting),
            Self::InstanceGone => fresh.has_ended(claim, now),
            Self::Unhealthy(_) => node.is_none_or(|node| unhealthy::lasting_symptom(node, now).is_some()),
            Self::NoCapacity(_)
            | Self::Unlaunchable
            | Self::NotLaunched(_)
            | Self::Notice(_)
            | Self::Emptied(_)
            | Self::Disrupted(_)
            | Self::ClassNotReady(_)
            | Self::Surplus(_)
            | Self::Unneeded(_) => true,
        };
        if holds { Ok(Deletion(self)) } else { Err(Doubt::OutOfDate) }
    }
}

impl Deletion {
    pub fn cause(&self) -> &Cause {
        &self.0
    }

    /// Whether the pool's next node may well end the same way.
    pub fn is_failed_start(&self, claim: &NodeClaim) -> bool {
        let is_failure = match self.0 {
            Cause::NoCapacity(_) | Cause::Notice(NoticeKind::SpotInterruption) => false,
            Cause::NodeDeleted | Cause::Emptied(_) | Cause::Disrupted(_) | Cause::Unneeded(_) => false,
            Cause::ClassNotReady(_) | Cause::Surplus(_) => false,
            Cause::Unlaunchable | Cause::NotLaunched(_) | Cause::NeverJoined(_) | Cause::NeverOpened(..) => true,
            Cause::NodeGone | Cause::InstanceGone | Cause::Notice(_) | Cause::Unhealthy(_) => true,
        };
        // A stalled node that Tenon did not give up on has served, or was never Tenon's to start.
        is_failure && (!claim.has_started() || matches!(self.0, Cause::NeverOpened(..)))
    }
}

impl Doubt {
    /// The step that follows. A move that is not for emptiness evicts the pod in a later wave instead.
    pub fn next_step(&self, node: &Node) -> Option<Step> {
        let Self::Workload(pod) = self else { return None };
        let is_removal = node.disruption_reason() == Some(Reason::Empty.as_str());
        is_removal.then(|| Step::Abandon(format!("{pod} has landed on it")))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotLaunched(limit) => return write!(formatter, "it was not launched in {limit:?}"),
            Self::NeverJoined(limit) => return write!(formatter, "its node did not join the cluster in {limit:?}"),
            Self::NeverOpened(limit, lack) => return write!(formatter, "its node did not open in {limit:?}: {lack}"),
            Self::Unlaunchable => "its class has no offering that meets its requirements",
            Self::NodeGone => "its Node is gone",
            Self::NodeDeleted => "its Node is being deleted",
            Self::InstanceGone => "its instance is gone",
            Self::Notice(NoticeKind::SpotInterruption) => "the cloud is about to take its spot instance back",
            Self::Notice(NoticeKind::ScheduledChange) => "the cloud has scheduled maintenance for its instance",
            Self::Notice(NoticeKind::Stopping) => "its instance is stopping or terminating",
            Self::Notice(NoticeKind::Impaired) => "its instance keeps failing its status checks",
            Self::Notice(NoticeKind::RebalanceRecommendation) => "its spot instance is likely to be interrupted",
            Self::NoCapacity(why)
            | Self::Emptied(why)
            | Self::Disrupted(why)
            | Self::Unneeded(why)
            | Self::ClassNotReady(why)
            | Self::Surplus(why)
            | Self::Unhealthy(why) => why,
        })
    }
}
