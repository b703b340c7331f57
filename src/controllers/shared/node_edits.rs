//! Changes to a Node that a platform may refuse, as some do for labels and taints.
//!
//! A cordon must not fail with them, so what is refused is tried again apart from the rest.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use tenon_cluster::NodeChange;
use tenon_model::NodeRecord;
use tenon_provider::Taint;

use super::context::Context;
use crate::requests::refusal;

pub enum Edit {
    Label(String, String),
    AddTaint(Taint),
    RemoveTaint(Taint),
}

/// Adds the edits to a merge patch.
pub fn with_edits(node: &NodeRecord, mut patch: Value, edits: &[Edit]) -> Value {
    let mut taints = node.taints.clone();
    for edit in edits {
        match edit {
            Edit::Label(key, value) => patch["metadata"]["labels"][key] = json!(value),
            Edit::AddTaint(taint) if taints.iter().any(|present| present.same_slot(taint)) => {}
            Edit::AddTaint(taint) => taints.push(taint.clone()),
            Edit::RemoveTaint(taint) => taints.retain(|present| !present.same_slot(taint)),
        }
    }
    if taints != node.taints {
        patch["spec"]["taints"] = json!(taints);
    }
    patch
}

impl Context {
    /// Sends everything in one patch, or failing that `essential` and then each edit alone. Returns
    /// why an edit was refused, if one was.
    pub async fn edit_node(&self, node: &NodeRecord, essential: Value, edits: &[Edit]) -> Result<Option<String>> {
        match self.patch_node(node, with_edits(node, essential.clone(), edits)).await {
            Err(error) if refusal(&error).is_some() && !edits.is_empty() => {}
            other => return other.map(|()| None),
        }
        self.patch_node(node, essential).await?;
        let mut refused = None;
        for edit in edits {
            let latest = self.latest(node)?;
            if let Err(error) =
                self.patch_node(&latest, with_edits(&latest, json!({}), std::slice::from_ref(edit))).await
            {
                refused = Some(refusal(&error).ok_or(error)?);
            }
        }
        Ok(refused)
    }

    pub fn latest(&self, node: &NodeRecord) -> Result<Arc<NodeRecord>> {
        self.cache.read(|cluster| cluster.nodes.named(&node.name).cloned()).context("the Node is gone")
    }

    /// Shows a refusal in conditions and an event, or takes it back.
    pub fn note_refusal(&self, node: &NodeRecord, what: NodeChange, refusal: Option<String>) {
        if let Some(message) = &refusal {
            self.events.warning(node.reference(), "WriteRefused", &format!("Could not write its {what}: {message}"));
        }
        self.cache.update(|cluster| cluster.observations.set_refusal(&node.name, what, refusal));
    }

    /// Passes a write's outcome on, so that a refusal is retried with backoff.
    pub fn noting<T>(&self, node: &NodeRecord, what: NodeChange, outcome: Result<T>) -> Result<T> {
        match &outcome {
            Ok(_) => self.note_refusal(node, what, None),
            Err(error) => refusal(error).into_iter().for_each(|message| self.note_refusal(node, what, Some(message))),
        }
        outcome
    }

    pub fn is_refused(&self, node: &NodeRecord, what: NodeChange) -> bool {
        self.cache.read(|cluster| cluster.observations.refusals(&node.name).any(|(refused, _)| *refused == what))
    }
}
