//! Ties a Node to its claim, and closes its gate.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use tenon_provider::condition::Truth;
use tenon_provider::{Effect, Taint, labels};

use super::context::{Context, as_owner, with_finalizer};
use crate::api::{NodeClaim, keys};
use crate::cluster::NodeRecord;

pub async fn register(context: &Context, claim: &NodeClaim, node: &NodeRecord) -> Result<()> {
    if !node.labels.contains_key(labels::REGISTERED) {
        adopt(context, claim, node).await?;
    }
    context
        .update_claim(claim, |status, now| {
            status.node_name = Some(node.name.clone());
            status.conditions.set_true(keys::REGISTERED, now);
            status.conditions.set(keys::INITIALIZED, Truth::Unknown, "NodeStarting", "the node has just joined", now);
        })
        .await?;
    tracing::info!(nodeclaim = claim.name_any(), node = node.name, "registered");
    Ok(())
}

/// One patch lifts the unregistered taint and sets the cordon, so the node is never open in between.
async fn adopt(context: &Context, claim: &NodeClaim, node: &NodeRecord) -> Result<()> {
    if !node.has_taint(Taint::UNREGISTERED) {
        let message = format!(
            "The node joined without the taint {}, so pods may have landed before its daemons",
            Taint::UNREGISTERED
        );
        context.events.warning(node.reference(), "UnregisteredTaintMissing", &message);
    }
    let mut taints = node.taints.clone();
    taints.retain(|taint| taint.key != Taint::UNREGISTERED);
    let mut wanted = vec![Taint::new(Taint::CORDON, Effect::NoSchedule)];
    // With this label the kubelet brought the taints itself, and an agent may already have removed one.
    if !node.labels.contains_key(labels::DO_NOT_SYNC_TAINTS) {
        wanted.extend(claim.spec.node.taints.iter().chain(&claim.spec.node.startup_taints).cloned());
    }
    wanted.retain(|taint| !taints.iter().any(|present| present.same_slot(taint)));
    taints.extend(wanted);

    let mut labels = claim.labels().clone();
    labels.insert(labels::REGISTERED.to_owned(), "true".to_owned());
    let mut annotations = claim.annotations().clone();
    annotations.retain(|key, _| !key.starts_with("tenon.sh/") || key == keys::KEEP_CORDONED);
    // A cordon that was there first is someone else's to lift.
    if !node.cordoned {
        annotations.insert(keys::HOLD.to_owned(), keys::HOLD_STARTUP.to_owned());
    }
    let owners: Vec<_> = node.owners.iter().cloned().chain(as_owner(claim)).collect();
    let finalizers = with_finalizer(&node.finalizers, keys::FINALIZER, true);
    let patch = json!({
        "metadata": {"labels": labels, "annotations": annotations, "finalizers": finalizers, "ownerReferences": owners},
        "spec": {"unschedulable": true, "taints": taints},
    });
    context.patch_node(node, patch).await
}
