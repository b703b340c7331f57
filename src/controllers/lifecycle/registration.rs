//! Ties a Node to its claim, and closes its gate.

use anyhow::{Result, bail};
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_cluster::NodeChange;
use tenon_model::NodeRecord;
use tenon_planner::lifecycle::registration;
use tenon_provider::Taint;

use crate::shared::context::Context;

pub async fn register(context: &Context, claim: &NodeClaim, node: &NodeRecord) -> Result<()> {
    let mut refusal = None;
    if let Some(write) = registration::adoption(claim, node) {
        if !node.has_taint(Taint::UNREGISTERED) && node.hold().is_none() {
            let message = format!(
                "The node joined without the taint {}, so pods may have landed before its daemons",
                Taint::UNREGISTERED
            );
            context.events.warning(node.reference(), "UnregisteredTaintMissing", &message);
        }
        refusal = context.write_holds(node, &write).await?;
    }
    context.note_refusal(node, NodeChange::LabelsAndTaints, refusal.clone());
    context.update_claim(claim, |status, now| registration::record(node, refusal.as_deref(), status, now)).await?;
    tracing::info!(nodeclaim = claim.name_any(), node = node.name, "registered");
    Ok(())
}

/// Tries again what the platform refused.
pub async fn catch_up(context: &Context, claim: &NodeClaim, node: &NodeRecord) -> Result<()> {
    let refusal = context.edit_node(node, &registration::remainder(claim, node)).await?;
    context.note_refusal(node, NodeChange::LabelsAndTaints, refusal.clone());
    if let Some(message) = refusal {
        bail!("writing Node {}: {message}", node.name);
    }
    Ok(())
}
