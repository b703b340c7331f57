//! Carries out the end of a deleted claim.

use std::time::Duration;

use anyhow::{Context as _, Result};
use kube::{Resource, ResourceExt};
use tenon_api::{NodeClaim, keys};
use tenon_model::{Node, NodeRecord};
use tenon_planner::lifecycle::drain::Step as DrainStep;
use tenon_planner::lifecycle::termination::{self, Ending, Step, Termination};
use tenon_provider::InstanceState;
use tenon_provider::condition::Truth;

use super::orphans;
use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::drain;
use crate::shared::tasks::Next;

const DRAIN_POLL: Next = Next::After(Duration::from_millis(500));
const INSTANCE_POLL: Next = Next::After(Duration::from_secs(5));

pub async fn advance(context: &Context, node: &Node, claim: &NodeClaim) -> Result<Next> {
    let state = Termination {
        node,
        claim,
        attached: context.cache.read(|cluster| cluster.volumes_to_detach(node)),
        refused: drain::refused(context, node.record.as_deref()),
        config: &context.settings.decisions,
        now: now(),
    };
    let (step, fresh) = match state.next_step() {
        Some(step) => (step, None),
        None => {
            let fresh = context.read_machine(node, claim).await?;
            (state.after_read(&fresh), Some(fresh))
        }
    };
    let record = fresh.as_ref().map_or(node.record.as_deref(), |fresh| fresh.node.as_ref());
    match step {
        Step::AbandonLaunch => return abandon_launch(context, claim).await,
        Step::RecordDeadline(time) => {
            context.annotate_claim(claim, keys::DEADLINE, Some(time.to_string())).await?;
            for about in record.map(NodeRecord::reference).into_iter().chain([claim.object_ref(&())]) {
                context.events.warning(
                    about,
                    "TerminationGracePeriodExpiring",
                    &format!("Every pod will have been deleted by {time}"),
                );
            }
        }
        Step::Drain(step) => drain_further(context, claim, record.context("there is no Node to drain")?, step).await?,
        Step::Wait => {}
        Step::ShowVolumes(problem) => {
            context
                .update_claim(claim, |status, now| termination::record_volumes(problem.as_deref(), status, now))
                .await?;
        }
        Step::Terminate => {
            return end(context, node, claim, record, fresh.as_ref().and_then(|fresh| fresh.instance)).await;
        }
        Step::AwaitEnd => {
            let instance = context.instance_state(claim.provider_id().unwrap_or_default()).await?;
            return end(context, node, claim, record, instance).await;
        }
    }
    Ok(DRAIN_POLL)
}

/// The claim's `Drained` condition says what is holding things up.
async fn drain_further(context: &Context, claim: &NodeClaim, node: &NodeRecord, step: DrainStep) -> Result<()> {
    if !matches!(step, DrainStep::Remove(_)) {
        return drain::take(context, node, step).await.map(drop);
    }
    let show = async |claim: &NodeClaim, message: &str| {
        context
            .update_claim(claim, |status, now| {
                status.conditions.set(keys::DRAINED, Truth::Unknown, "Draining", message, now)
            })
            .await
    };
    let claim = match claim.condition(keys::DRAINED) {
        Some(_) => claim.clone(),
        None => show(claim, "").await?,
    };
    let obstacle = drain::take(context, node, step).await?;
    obstacle.iter().for_each(|obstacle| context.events.warning(node.reference(), "FailedDraining", obstacle));
    show(&claim, &obstacle.unwrap_or_default()).await.map(drop)
}

async fn end(
    context: &Context,
    node: &Node,
    claim: &NodeClaim,
    record: Option<&NodeRecord>,
    mut instance: Option<InstanceState>,
) -> Result<Next> {
    let provider_id = claim.provider_id().unwrap_or_default();
    let must_ask = termination::ending(claim, instance, now()) == Ending::Terminate;
    if must_ask {
        context.metrics.cloud.call("Delete", context.provider.terminate(provider_id)).await.inspect_err(|error| {
            context.events.warning(
                node.reference(),
                "FailedTermination",
                &format!("Its instance cannot be terminated yet: {error}"),
            );
        })?;
    }
    let is_late = claim.deadline().is_some_and(|deadline| deadline <= now());
    let is_cut_short = is_late && !context.cache.read(|cluster| cluster.volumes_to_detach(node)).is_empty();
    let claim =
        context.update_claim(claim, |status, now| termination::record_termination(is_cut_short, status, now)).await?;
    if must_ask {
        instance = context.instance_state(provider_id).await?;
    }
    if termination::ending(&claim, instance, now()) != Ending::Finish {
        return Ok(INSTANCE_POLL);
    }
    if let Some(record) = record {
        context.remove_node(record).await?;
    }
    // Nothing in Kubernetes removes a daemon pod that was still Pending when its node went.
    drain::evict_all(context, &node.waiting_daemons).await.into_iter().collect::<Result<Vec<_>>>()?;
    context.set_finalizer(&claim, keys::FINALIZER, false).await?;
    tracing::info!(nodeclaim = claim.name_any(), provider_id, "terminated");
    Ok(Next::Now)
}

/// A launch may have happened without being recorded. If its instance does not show yet, or has pods
/// to drain, the sweep for orphans sees to the rest.
async fn abandon_launch(context: &Context, claim: &NodeClaim) -> Result<Next> {
    for instance in context.metrics.cloud.call("List", context.provider.list()).await? {
        if Some(&instance.claim_uid) == claim.metadata.uid.as_ref() {
            orphans::collect(context, &instance).await?;
        }
    }
    context.set_finalizer(claim, keys::FINALIZER, false).await?;
    Ok(Next::Now)
}
