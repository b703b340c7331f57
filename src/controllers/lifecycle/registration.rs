//! Ties a Node to its claim, and closes its gate.

use anyhow::{Result, bail};
use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, as_owner, keys};
use tenon_cluster::NodeChange;
use tenon_model::{Hold, NodeRecord};
use tenon_planner::readiness::holds;
use tenon_planner::{Edit, NodeWrite};
use tenon_provider::condition::Truth;
use tenon_provider::{Effect, Taint, labels};

use crate::shared::context::{Context, with_finalizer};

pub async fn register(context: &Context, claim: &NodeClaim, node: &NodeRecord) -> Result<()> {
    let refusal = match node.labels.contains_key(labels::REGISTERED) {
        true => None,
        false => adopt(context, claim, node).await?,
    };
    context.note_refusal(node, NodeChange::LabelsAndTaints, refusal.clone());
    context
        .update_claim(claim, |status, now| {
            status.node_name = Some(node.name.clone());
            status.conditions.set_true(keys::REGISTERED, now);
            status.conditions.set(keys::INITIALIZED, Truth::Unknown, "NodeStarting", "the node has just joined", now);
            if let Some(message) = &refusal {
                status.conditions.set(keys::WRITES_ACCEPTED, Truth::False, "Refused", message, now);
            }
        })
        .await?;
    tracing::info!(nodeclaim = claim.name_any(), node = node.name, "registered");
    Ok(())
}

/// One patch lifts the unregistered taint and sets the cordon, so the node is never open in between.
async fn adopt(context: &Context, claim: &NodeClaim, node: &NodeRecord) -> Result<Option<String>> {
    if !node.has_taint(Taint::UNREGISTERED) && node.hold().is_none() {
        let message = format!(
            "The node joined without the taint {}, so pods may have landed before its daemons",
            Taint::UNREGISTERED
        );
        context.events.warning(node.reference(), "UnregisteredTaintMissing", &message);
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
    context.write_holds(node, &write).await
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

/// Tries again what the platform refused.
pub async fn catch_up(context: &Context, claim: &NodeClaim, node: &NodeRecord) -> Result<()> {
    let edits = outstanding(claim, node, false);
    let refusal = context.edit_node(node, &NodeWrite::of_edits(edits)).await?;
    context.note_refusal(node, NodeChange::LabelsAndTaints, refusal.clone());
    if let Some(message) = refusal {
        bail!("writing Node {}: {message}", node.name);
    }
    Ok(())
}
