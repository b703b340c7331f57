//! Keeps a new node cordoned until its daemons are bound, and then releases it.
//!
//! A cordon is the one gate that daemon pods pass and others do not. Behind a taint, daemons would
//! get no pod until it lifted, and would then race the waiting workloads for the room.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use tenon_api::{NodeClaim, duration, keys};
use tenon_cluster::NodeChange;
use tenon_model::{Hold, Node, NodeRecord};
use tenon_planner::readiness::gate::{Gate, missing_device};
use tenon_planner::readiness::holds;
use tenon_planner::{Edit, NodeWrite};
use tenon_provider::condition::Truth;
use tenon_provider::labels;

use super::steering;
use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::settings::Steering;
use crate::shared::tasks::Next;

const AWAIT_TURN: Next = Next::After(Duration::from_millis(100));

pub async fn advance(
    context: &Context,
    node: &Node,
    claim: &NodeClaim,
    record: &NodeRecord,
    gate: Gate,
    released_for: Option<String>,
    timeout: Duration,
) -> Result<Next> {
    for taint in node.overlooked_taints().filter(|taint| !node.is_temporary(taint)) {
        let message =
            format!("The node has the taint {taint}, which its NodePool does not list in taints or startupTaints");
        context.events.warning(record.reference(), "UndeclaredTaint", &message);
    }
    let missing = match gate {
        Gate::Booting(cause) | Gate::Probing(_, cause) => {
            return wait(context, claim, "NodeStarting", &cause, false).await;
        }
        Gate::Daemons(missing) => missing,
        Gate::Open => Vec::new(),
    };
    // Some daemons select this label, so it comes before the wait for them.
    if !record.labels.contains_key(labels::INITIALIZED) {
        let label = NodeWrite::of_edits(vec![Edit::Label(labels::INITIALIZED.to_owned(), "true".to_owned())]);
        match context.edit_node(record, &label).await? {
            None => return Ok(Next::Now),
            refusal => context.note_refusal(record, NodeChange::InitializedLabel, refusal),
        }
    }
    let waiting_since =
        claim.status.as_ref().and_then(|status| status.conditions.since(keys::DAEMONS_BOUND, Truth::False));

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

    // A replacement opens when it is its pods' turn to move.
    let is_held_replacement =
        node.replaces().next().is_some() && record.hold().is_some() && context.settings.steering != Steering::Off;
    if is_held_replacement {
        context.write_holds(record, &holds::change(record, &[Hold::Startup], Some(Hold::Replacement), None)).await?;
    } else if !steering::open(context, record).await? {
        return Ok(AWAIT_TURN);
    }
    let late = (!missing.is_empty())
        .then(|| format!("Released without a pod of {}: none was bound in {timeout:?}", missing.join(", ")));
    context
        .update_claim(claim, |status, now| {
            status.conditions.set_unless(keys::DAEMONS_BOUND, "TimedOut", late.as_deref(), now);
            status.conditions.set_true(keys::INITIALIZED, now);
        })
        .await?;
    if let Some(message) = late {
        context.events.warning(record.reference(), "DaemonNotBound", &message);
    }
    if let Some(pod) = released_for {
        let message = format!("Not holding the node: its gate may depend on {pod}, which has nowhere else to run");
        context.events.warning(record.reference(), "HoldCapped", &message);
    }
    tracing::info!(
        nodeclaim = claim.name_any(),
        node = record.name,
        "{}",
        if is_held_replacement { "staged" } else { "released" }
    );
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
