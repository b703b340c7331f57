//! A machine as the API server and the cloud have it now, rather than as the tables do.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{NodeRecord, Pod};
use tenon_provider::InstanceState;

/// A cloud may not admit to a new instance for a while. Until then, not found means unknown.
const CONSISTENCY_DELAY: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug, Default)]
pub struct FreshRead {
    /// `None` only if the API server has said that there is no such Node.
    pub node: Option<NodeRecord>,
    /// The unfinished pods on it.
    pub pods: Vec<Arc<Pod>>,
    /// `None` if the cloud does not know the instance.
    pub instance: Option<InstanceState>,
}

impl FreshRead {
    pub(super) fn workload(&self) -> Option<&Arc<Pod>> {
        self.pods.iter().find(|pod| pod.keeps_its_node())
    }

    /// A kubelet that still reports is better evidence than a cloud that cannot find its machine.
    pub(super) fn has_ended(&self, claim: &NodeClaim, now: Timestamp) -> bool {
        let is_reporting = self.node.as_ref().is_some_and(|node| node.ready);
        is_gone(claim, self.instance, now) && (self.instance.is_some() || !is_reporting)
    }
}

/// By the cloud's word alone.
pub(super) fn is_gone(claim: &NodeClaim, instance: Option<InstanceState>, now: Timestamp) -> bool {
    match instance {
        Some(state) => state == InstanceState::Terminated,
        None => claim
            .true_since(keys::LAUNCHED)
            .is_none_or(|launched| duration::has_passed(CONSISTENCY_DELAY, launched, now)),
    }
}
