//! Cordons and uncordons nodes.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_api::keys;
use tenon_cluster::NodeChange;
use tenon_model::NodeRecord;
use tenon_provider::{Effect, Taint};

use crate::shared::context::Context;
use crate::shared::node_edits::Edit;

pub async fn cordon(context: &Context, node: &NodeRecord, reason: &str) -> Result<()> {
    context.noting(node, NodeChange::Cordon, context.patch_node(node, closing(reason, None)).await)
}

/// The patch that holds a node. Until `brief_until`, pending pods count on its room.
pub fn closing(reason: &str, brief_until: Option<Timestamp>) -> Value {
    json!({"metadata": {"annotations": {keys::HOLD: reason, keys::BRIEF_UNTIL: brief_until}}, "spec": {"unschedulable": true}})
}

/// Lifts the cordon if it is Tenon's.
pub async fn release(context: &Context, node: &NodeRecord) -> Result<()> {
    if node.hold().is_none() { Ok(()) } else { release_with(context, node, json!({})).await }
}

/// The cordon's taint goes in the same patch, which saves pods a failed attempt. If that is
/// refused, Kubernetes removes it a moment later.
pub async fn release_with(context: &Context, node: &NodeRecord, mut patch: Value) -> Result<()> {
    patch["metadata"]["annotations"][keys::HOLD] = Value::Null;
    patch["metadata"]["annotations"][keys::BRIEF_UNTIL] = Value::Null;
    let mut edits = Vec::new();
    if !node.is_annotated(keys::KEEP_CORDONED) {
        patch["spec"] = json!({"unschedulable": null});
        edits.push(Edit::RemoveTaint(Taint::new(Taint::CORDON, Effect::NoSchedule)));
    }
    context.edit_node(node, patch, &edits).await.map(drop)
}
