//! Ties a Node to its claim, and closes its gate.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::node_claim::NodeClaimStatus;
use tenon_api::{NodeClaim, as_owner, keys, with_finalizer};
use tenon_model::{Hold, NodeRecord};
use tenon_provider::condition::Truth;
use tenon_provider::{Effect, Taint, labels};

use crate::node_write::{Edit, NodeWrite};
use crate::readiness::holds;

/// One patch lifts the unregistered taint and sets the cordon, so the node is never open in between.
/// `None` if the Node has been through that.
pub fn adoption(claim: &NodeClaim, node: &NodeRecord) -> Option<NodeWrite> {
    if node.labels.contains_key(labels::REGISTERED) {
        return None;
    }
    let mut edits = vec![Edit::AddTaint(Taint::new(Taint::CORDON, Effect::NoSchedule))];
    // With this label the kubelet brought the taints itself, and an agent may already have removed one.
    if !node.labels.contains_key(labels::DO_NOT_SYNC_TAINTS) {
        edits.extend(claim.spec.node.startup_taints.iter().cloned().map(Edit::AddTaint));
    }
    edits.extend(outstanding(claim, node, true));

    let mut write = NodeWrite { edits, ..holds::add(node, Hold::Startup) };
    let copied =
        claim.annotations().iter().filter(|(key, _)| !key.starts_with("tenon.sh/") || *key == keys::KEEP_CORDONED);
    copied.for_each(|(key, value)| write.patch["metadata"]["annotations"][key] = json!(value));
    let others = node.owners.iter().filter(|owner| Some(&owner.uid) != claim.metadata.uid.as_ref());
    let owners: Vec<_> = others.cloned().chain(as_owner(claim)).collect();
    let finalizers = with_finalizer(&node.finalizers, keys::FINALIZER, true);
    write.patch["metadata"]["finalizers"] = json!(finalizers);
    write.patch["metadata"]["ownerReferences"] = json!(owners);
    Some(write)
}

/// What the platform refused of that, to be tried again.
pub fn remainder(claim: &NodeClaim, node: &NodeRecord) -> NodeWrite {
    NodeWrite::of_edits(outstanding(claim, node, false))
}

pub fn record(node: &NodeRecord, refusal: Option<&str>, status: &mut NodeClaimStatus, now: Timestamp) {
    status.node_name = Some(node.name.clone());
    status.conditions.set_true(keys::REGISTERED, now);
    status.conditions.set(keys::INITIALIZED, Truth::Unknown, "NodeStarting", "the node has just joined", now);
    if let Some(message) = refusal {
        status.conditions.set(keys::WRITES_ACCEPTED, Truth::False, "Refused", message, now);
    }
}

/// What the Node still lacks of its claim. Only at first are labels that it has overwritten.
fn outstanding(claim: &NodeClaim, node: &NodeRecord, is_first: bool) -> Vec<Edit> {
    let mut edits = Vec::new();
    if !node.labels.contains_key(labels::DO_NOT_SYNC_TAINTS) {
        let absent =
            claim.spec.node.taints.iter().filter(|taint| !node.taints.iter().any(|present| present.same_slot(taint)));
        edits.extend(absent.cloned().map(Edit::AddTaint));
    }
    edits.extend(node.taints.iter().filter(|taint| taint.key == Taint::UNREGISTERED).cloned().map(Edit::RemoveTaint));
    let marks = [labels::REGISTERED].into_iter().chain(claim.is(keys::INITIALIZED).then_some(labels::INITIALIZED));
    let wanted = claim.labels().clone().into_iter().chain(marks.map(|key| (key.to_owned(), "true".to_owned())));
    let is_lacking =
        |(key, value): &(String, String)| node.labels.get(key).is_none_or(|actual| is_first && actual != value);
    edits.extend(wanted.filter(is_lacking).map(|(key, value)| Edit::Label(key, value)));
    edits
}
