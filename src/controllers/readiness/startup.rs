//! Writes how far a new node is with its start, and releases it once it has passed.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_cluster::NodeChange;
use tenon_model::{Node, NodeRecord};
use tenon_planner::lifecycle::startup::{Start, State};

use super::steering;
use crate::shared::context::Context;
use crate::shared::tasks::Next;

const AWAIT_TURN: Next = Next::After(Duration::from_millis(100));

pub async fn open_without(context: &Context, record: &NodeRecord, lack: &str) -> Result<Next> {
    if !steering::open(context, record).await? {
        return Ok(AWAIT_TURN);
    }
    context.events.normal(record.reference(), "HoldCapped", &format!("Not holding the node, although {lack}"));
    Ok(Next::Now)
}

/// `released_for` is the pod for whose sake the node opens although a gate has not passed.
pub async fn advance(
    context: &Context,
    node: &Node,
    claim: &NodeClaim,
    record: &NodeRecord,
    start: Start,
    released_for: Option<String>,
) -> Result<Next> {
    for taint in node.overlooked_taints().filter(|taint| !node.is_temporary(taint)) {
        let message =
            format!("The node has the taint {taint}, which its NodePool does not list in taints or startupTaints");
        context.events.warning(record.reference(), "UndeclaredTaint", &message);
    }
    if let Some(label) = &start.label {
        match context.edit_node(record, label).await? {
            None => return Ok(Next::Now),
            refusal => context.note_refusal(record, NodeChange::InitializedLabel, refusal),
        }
    }
    match &start.state {
        State::Passed { hold: Some(hold), .. } => drop(context.write_holds(record, hold).await?),
        State::Passed { .. } if !steering::open(context, record).await? => return Ok(AWAIT_TURN),
        _ => {}
    }
    context.update_claim(claim, |status, now| start.state.record(status, now)).await?;
    match start.state {
        State::Waiting { reason: keys::STARTUP_STALLED, message, .. } => {
            context.events.warning(
                record.reference(),
                keys::STARTUP_STALLED,
                &format!("Keeping the node as it is: {message}"),
            );
        }
        State::Waiting { .. } => {}
        State::Passed { hold, late } => {
            if let Some(message) = late {
                context.events.warning(record.reference(), "DaemonNotBound", &message);
            }
            if let Some(pod) = released_for {
                let message =
                    format!("Not holding the node: its gate may depend on {pod}, which has nowhere else to run");
                context.events.warning(record.reference(), "HoldCapped", &message);
            }
            let outcome = if hold.is_some() { "staged" } else { "released" };
            tracing::info!(nodeclaim = claim.name_any(), node = record.name, "{outcome}");
        }
    }
    Ok(Next::Now)
}
