//! Takes down a Node that has lost its claim and is then deleted, which nothing else would let go.

use k8s_openapi::jiff::Timestamp;
use tenon_api::NodeClaim;
use tenon_model::{Node, NodeRecord};
use tenon_provider::{Instance, InstanceState, labels};

use super::drain::{self, Drain, Refused};
use super::fresh::FreshRead;
use super::orphans::{has_finalizer, unowned};
use super::termination::Ending;

/// The provider ID of such a Node.
pub fn due(node: &Node) -> Option<&str> {
    let record = node.record.as_ref().filter(|record| node.claim.is_none() && record.deleting)?;
    record.provider_id.as_deref().filter(|_| record.labels.contains_key(labels::NODE_CLASS) && has_finalizer(record))
}

/// `None` once there is nothing left to drain.
pub fn drain(fresh: &FreshRead, refused: Refused, now: Timestamp) -> Option<drain::Step> {
    let is_up = |node: &&NodeRecord| fresh.instance.map_or(node.ready, |state| state != InstanceState::Terminated);
    Drain { node: fresh.node.as_ref().filter(is_up)?, pods: &fresh.pods, deadline: None, refused, now }.next_step()
}

/// From fresh lists of this cluster's instances and claims. Once its Node has gone, nothing would show that
/// an instance of Karpenter's is this cluster's to collect.
pub fn ending<'a>(
    provider_id: &str,
    instances: &[Instance],
    claims: impl Iterator<Item = &'a NodeClaim> + Clone,
) -> Ending {
    match instances.iter().find(|instance| instance.provider_id == provider_id) {
        _ if claims.clone().any(|claim| claim.provider_id() == Some(provider_id)) => Ending::Wait,
        Some(instance) if !unowned([instance], claims).is_empty() => Ending::Terminate,
        Some(instance) if instance.state != InstanceState::Terminated => Ending::Wait,
        _ => Ending::Finish,
    }
}
