//! Changes to a Node that a platform may refuse, as some do for labels and taints.
//!
//! A cordon must not fail with them, so what is refused is tried again apart from the rest.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use tenon_cluster::NodeChange;
use tenon_model::NodeRecord;
use tenon_planner::NodeWrite;

use super::context::Context;
use crate::requests::refusal;

impl Context {
    /// Sends everything in one patch, or failing that the essential part and then each edit alone. Returns
    /// why an edit was refused, if one was.
    pub async fn edit_node(&self, node: &NodeRecord, write: &NodeWrite) -> Result<Option<String>> {
        if write.is_empty() {
            return Ok(None);
        }
        match self.patch_node(node, write.merged(node)).await {
            Err(error) if refusal(&error).is_some() && !write.edits.is_empty() => {}
            other => return other.map(|()| None),
        }
        self.patch_node(node, write.patch.clone()).await?;
        let mut refused = None;
        for edit in &write.edits {
            let latest = self.latest(node)?;
            if let Err(error) = self.patch_node(&latest, NodeWrite::of_edits(vec![edit.clone()]).merged(&latest)).await
            {
                refused = Some(refusal(&error).ok_or(error)?);
            }
        }
        Ok(refused)
    }

    /// Every change to a node's holds is sent by this. Returns why an edit that came with it was refused.
    pub async fn write_holds(&self, node: &NodeRecord, write: &NodeWrite) -> Result<Option<String>> {
        self.noting(node, NodeChange::Cordon, self.edit_node(node, write).await)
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
