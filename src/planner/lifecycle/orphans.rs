//! What has lost its other half: instances without claims, claims without instances, and Nodes without either.

use std::collections::HashSet;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Node, NodeRecord, Snapshot};
use tenon_provider::{Instance, InstanceState, Taint, labels};

use super::deletion::Cause;
use super::drain::{self, Drain, Refused};
use super::fresh::{FreshRead, is_gone};

#[derive(Debug, PartialEq)]
pub enum Collection {
    Leave,
    Drain(drain::Step),
    Terminate,
}

/// What follows from an instance's having ended.
#[derive(Debug, PartialEq)]
pub enum Loss {
    /// If a fresh read confirms this.
    DeleteClaim(Cause),
    /// Its pods are dead, so the drain need not wait until the Node is found to be silent.
    EndDrain,
    RemoveNode,
}

/// Live instances whose claim is gone, or has recorded a different instance.
pub fn unowned<'a, 'b>(
    instances: impl IntoIterator<Item = &'a Instance>,
    claims: impl Iterator<Item = &'b NodeClaim>,
) -> Vec<&'a Instance> {
    // A claim restored from a backup has a new UID, and still owns the instance that it names.
    let mut owners: HashSet<&str> = HashSet::new();
    for claim in claims {
        match claim.provider_id() {
            Some(id) => owners.extend([id]),
            None => {
                owners.extend(claim.metadata.uid.as_deref().into_iter().chain(claim.annotation(keys::LAUNCH_BATCH)))
            }
        }
    }
    let is_owned = |instance: &Instance| {
        [&instance.provider_id, &instance.claim_uid]
            .into_iter()
            .chain(&instance.batch)
            .any(|id| owners.contains(id.as_str()))
    };
    instances.into_iter().filter(|instance| instance.state.is_live() && !is_owned(instance)).collect()
}

pub fn node_of<'a>(snapshot: &'a Snapshot, instance: &Instance) -> Option<&'a NodeRecord> {
    let mut records = snapshot.nodes.iter().filter_map(|node| node.record.as_deref());
    records.find(|node| node.provider_id.as_ref() == Some(&instance.provider_id))
}

/// Karpenter's tags name a cluster, but two may share a name. A Node that has joined and is still
/// unregistered proves that the instance is this one's, and that it runs no workload.
pub fn is_collectable(instance: &Instance, node: Option<&NodeRecord>) -> bool {
    instance.is_tenons() || node.is_some_and(|node| node.has_taint(Taint::UNREGISTERED))
}

/// For an instance that a fresh list of the claims leaves unowned. Losing a claim does not stop its pods.
pub fn collect(instance: &Instance, fresh: &FreshRead, refused: Refused, now: Timestamp) -> Collection {
    if !is_collectable(instance, fresh.node.as_ref()) {
        return Collection::Leave;
    }
    let drain = fresh.node.as_ref().map(|node| Drain { node, pods: &fresh.pods, deadline: None, refused, now });
    let in_use = drain.filter(|drain| drain.remaining().any(|pod| !pod.is_node_bound()));
    in_use.and_then(|drain| drain.next_step()).map_or(Collection::Terminate, Collection::Drain)
}

pub(super) fn has_finalizer(node: &NodeRecord) -> bool {
    node.finalizers.iter().any(|finalizer| finalizer == keys::FINALIZER)
}

/// The instance to ask the cloud about, if a node's is not among those `listed` and its end would matter.
pub fn unlisted<'a>(node: &'a Node, listed: &HashSet<&str>, now: Timestamp) -> Option<&'a str> {
    let is_draining = |claim: &NodeClaim| !claim.is(keys::DRAINED) && claim.deadline().is_none_or(|end| now < end);
    let needs_us = |record: &NodeRecord| {
        record.labels.contains_key(labels::NODE_CLASS)
            && (has_finalizer(record) || record.has_taint(Taint::UNREGISTERED))
    };
    let id = match (&node.claim, &node.record) {
        (Some(claim), record) if !claim.is_deleting() || (record.is_some() && is_draining(claim)) => {
            claim.provider_id()
        }
        (None, Some(record)) if needs_us(record) => record.provider_id.as_deref(),
        _ => None,
    };
    id.filter(|id| !listed.contains(id))
}

/// `instance` is the cloud's answer for an [`unlisted`] one.
pub fn loss(node: &Node, instance: Option<InstanceState>, now: Timestamp) -> Option<Loss> {
    let is_terminated = instance == Some(InstanceState::Terminated);
    match (&node.claim, &node.record) {
        (Some(claim), _) if claim.is_deleting() => is_terminated.then_some(Loss::EndDrain),
        (Some(claim), _) => is_gone(claim, instance, now).then_some(Loss::DeleteClaim(Cause::InstanceGone)),
        (None, Some(record)) => {
            (is_terminated || (instance.is_none() && !record.ready && record.deleting)).then_some(Loss::RemoveNode)
        }
        (None, None) => None,
    }
}
