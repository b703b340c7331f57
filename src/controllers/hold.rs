//! Keeps a new node cordoned until its daemons are bound, and then releases it.
//!
//! A cordon is the one gate that daemon pods pass and others do not. Behind a taint, daemons would
//! get no pod until it lifted, and would then race the waiting workloads for the room.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use tenon_provider::condition::Truth;
use tenon_provider::{Effect, Taint, labels};

use super::context::{Context, now};
use super::steering;
use super::tasks::Next;
use crate::api::{NodeClaim, duration, keys};
use crate::cluster::{Node, NodeRecord};
use crate::planner::gate::{Gate, missing_device};

const AWAIT_TURN: Next = Next::After(Duration::from_millis(10));

pub async fn advance(
    context: &Context,
    node: &Node,
    claim: &NodeClaim,
    record: &NodeRecord,
    gate: Gate,
) -> Result<Next> {
    let missing = match gate {
        Gate::Booting(cause) => return wait(context, claim, "NodeStarting", &cause, false).await,
        Gate::Daemons(missing) => missing,
        Gate::Open => Vec::new(),
    };
    // Some daemons select this label, so it comes before the wait for them.
    if !record.labels.contains_key(labels::INITIALIZED) {
        context.patch_node(record, json!({"metadata": {"labels": {labels::INITIALIZED: "true"}}})).await?;
        return Ok(Next::Now);
    }
    let waiting_since =
        claim.status.as_ref().and_then(|status| status.conditions.since(keys::DAEMONS_BOUND, Truth::False));
    let timeout = context.settings.daemon_timeout;
    if !missing.is_empty() && !waiting_since.is_some_and(|since| duration::has_passed(timeout, since, now())) {
        return wait(context, claim, "WaitingForDaemons", "waiting for daemon pods to be bound", true).await;
    }
    if let Some(device) = missing_device(node) {
        return wait(
            context,
            claim,
            "ResourceNotRegistered",
            &format!("the node does not advertise {device}"),
            !missing.is_empty(),
        )
        .await;
    }

    if !steering::open(context, record).await? {
        return Ok(AWAIT_TURN);
    }
    let late = (!missing.is_empty())
        .then(|| format!("Released without a pod of DaemonSet {}: none was bound in {timeout:?}", missing.join(", ")));
    context
        .update_claim(claim, |status, now| {
            status.conditions.set_unless(keys::DAEMONS_BOUND, "TimedOut", late.as_deref(), now);
            status.conditions.set_true(keys::INITIALIZED, now);
        })
        .await?;
    if let Some(message) = late {
        context.events.warning(record.reference(), "DaemonNotBound", &message);
    }
    tracing::info!(nodeclaim = claim.name_any(), node = record.name, "released");
    Ok(Next::Now)
}

/// `DaemonsBound` turns False when the wait for daemons starts, which is that wait's clock.
async fn wait(context: &Context, claim: &NodeClaim, reason: &str, message: &str, for_daemons: bool) -> Result<Next> {
    context
        .update_claim(claim, |status, now| {
            status.conditions.set(keys::INITIALIZED, Truth::Unknown, reason, message, now);
            match for_daemons {
                true => status.conditions.set(keys::DAEMONS_BOUND, Truth::False, "Waiting", "", now),
                false => status.conditions.remove(keys::DAEMONS_BOUND),
            }
        })
        .await?;
    Ok(Next::Now)
}

pub async fn cordon(context: &Context, node: &NodeRecord, reason: &str) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {keys::HOLD: reason}}, "spec": {"unschedulable": true}});
    context.patch_node(node, patch).await
}

/// Lifts the cordon if it is Tenon's. Its taint goes in the same patch, which saves pods a failed attempt.
pub async fn release(context: &Context, node: &NodeRecord) -> Result<()> {
    if node.hold().is_none() {
        return Ok(());
    }
    let mut patch = json!({"metadata": {"annotations": {keys::HOLD: null}}});
    if !node.is_annotated(keys::KEEP_CORDONED) {
        let cordon = Taint::new(Taint::CORDON, Effect::NoSchedule);
        let taints: Vec<&Taint> = node.taints.iter().filter(|taint| !taint.same_slot(&cordon)).collect();
        patch["spec"] = json!({"unschedulable": null, "taints": taints});
    }
    context.patch_node(node, patch).await
}
