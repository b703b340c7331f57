//! Takes down a deleted claim: drain, terminate the instance, and only then drop the finalizers.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Node, NodeRecord, Owner, Pod};
use tenon_provider::condition::Truth;
use tenon_provider::{InstanceState, Taint};

use crate::clock::now;
use crate::requests::status_code;
use crate::shared::context::{Context, with_finalizer};
use crate::shared::drain;
use crate::shared::tasks::Next;

/// EC2 may not admit to a new instance for a while. Until then, not found means unknown.
pub const CONSISTENCY_DELAY: Duration = Duration::from_secs(5 * 60);
/// A pod this long past its grace period is on a kubelet that will never confirm its end.
const STUCK_TERMINATING: Duration = Duration::from_secs(60);
/// Gives load balancers time to notice, and bindings that were on their way time to land.
const SHORTEST_DRAIN: Duration = Duration::from_secs(5);
const DRAIN_POLL: Next = Next::After(Duration::from_millis(500));
const INSTANCE_POLL: Next = Next::After(Duration::from_secs(5));

pub async fn advance(context: &Context, node: &Node, claim: &NodeClaim) -> Result<Next> {
    let Some(provider_id) = claim.provider_id() else { return abandon_launch(context, claim).await };
    if let Some(record) = node.record.as_ref().filter(|_| !claim.is(keys::INSTANCE_TERMINATING)) {
        let has_vanished = !record.ready && is_gone(context, claim, provider_id).await?;
        if !has_vanished && !drained(context, node, claim, record).await? {
            return Ok(DRAIN_POLL);
        }
    }
    let state = context.provider.get(provider_id).await?.map(|instance| instance.state);
    if state.is_none_or(InstanceState::is_live) {
        context.provider.terminate(provider_id).await?;
    }
    let claim = context
        .update_claim(claim, |status, now| {
            status.conditions.set_true(keys::DRAINED, now);
            status.conditions.set_true(keys::INSTANCE_TERMINATING, now);
        })
        .await?;
    if state == Some(InstanceState::ShuttingDown) || !is_gone(context, &claim, provider_id).await? {
        return Ok(INSTANCE_POLL);
    }
    if let Some(record) = &node.record {
        remove_node(context, record).await?;
    }
    // Nothing in Kubernetes removes a daemon pod that was still Pending when its node went.
    for pod in &node.waiting_daemons {
        drain::evict(context, pod).await?;
    }
    context.set_finalizer(&claim, keys::FINALIZER, false).await?;
    tracing::info!(nodeclaim = claim.name_any(), provider_id, "terminated");
    Ok(Next::Now)
}

pub async fn is_gone(context: &Context, claim: &NodeClaim, provider_id: &str) -> Result<bool> {
    Ok(match context.provider.get(provider_id).await? {
        Some(instance) => instance.state == InstanceState::Terminated,
        None => claim
            .true_since(keys::LAUNCHED)
            .is_none_or(|launched| duration::has_passed(CONSISTENCY_DELAY, launched, now())),
    })
}

pub async fn remove_node(context: &Context, node: &NodeRecord) -> Result<()> {
    let finalizers = with_finalizer(&node.finalizers, keys::FINALIZER, false);
    if finalizers != node.finalizers {
        context.patch_node(node, json!({"metadata": {"finalizers": finalizers}})).await?;
    }
    context.delete::<core::Node>(&node.name, Some(node.uid.clone())).await
}

/// A launch may have happened without being recorded. If its instance does not show yet, the
/// orphan sweep gets it when it does.
async fn abandon_launch(context: &Context, claim: &NodeClaim) -> Result<Next> {
    for instance in context.provider.list().await? {
        if Some(&instance.claim_uid) == claim.metadata.uid.as_ref() {
            context.provider.terminate(&instance.provider_id).await?;
        }
    }
    context.set_finalizer(claim, keys::FINALIZER, false).await?;
    Ok(Next::Now)
}

/// Takes the drain a step further, and says whether it is complete.
async fn drained(context: &Context, node: &Node, claim: &NodeClaim, record: &NodeRecord) -> Result<bool> {
    if let Some(deadline) = claim.deadline().filter(|_| claim.annotation(keys::DEADLINE).is_none()) {
        context.annotate_claim(claim, keys::DEADLINE, Some(deadline.to_string())).await?;
        return Ok(false);
    }
    let is_late = claim.deadline().is_some_and(|deadline| deadline <= now());
    if !record.has_taint(Taint::DISRUPTED) {
        // Even a late node needs the taint, or its pods' successors land on it. Only a refusal is not waited out.
        let tainting = drain::set_tainted(context, record, true).await;
        if !is_late || tainting.as_ref().is_err_and(|error| status_code(error) == Some(409)) {
            return tainting.map(|_| false);
        }
    }
    if !is_late && !record.labels.contains_key(keys::EXCLUDE_FROM_LOAD_BALANCERS) {
        context
            .patch_node(record, json!({"metadata": {"labels": {keys::EXCLUDE_FROM_LOAD_BALANCERS: "karpenter"}}}))
            .await?;
        return Ok(false);
    }
    // A pod that tolerates the taint would only come back.
    let must_go = |pod: &&Pod| {
        pod.owner != Owner::Node
            && !pod.shape.tolerates(&drain::disrupted_taint())
            && !pod.deleted_at.is_some_and(|deadline| duration::has_passed(STUCK_TERMINATING, deadline, now()))
    };
    let pods: Vec<&Pod> = node.pods.iter().map(|pod| &**pod).filter(must_go).collect();
    if let Some(deadline) = claim.deadline() {
        drain::enforce_deadline(context, &pods, deadline).await?;
    }
    if is_late {
        return Ok(true);
    }
    if !pods.is_empty() {
        return drain::evict_next_wave(context, claim, &pods).await.map(|()| false);
    }
    let deleted = claim.metadata.deletion_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
    if !duration::has_passed(SHORTEST_DRAIN.min(context.settings.decisions.settle_time), deleted, now())
        || context.pods_on(&record.name).await?.iter().any(|pod| must_go(&pod))
    {
        return Ok(false);
    }
    volumes_detached(context, node, claim).await
}

/// A volume that is still attached when its instance ends takes minutes to reach its pod's successor.
async fn volumes_detached(context: &Context, node: &Node, claim: &NodeClaim) -> Result<bool> {
    let attached = context.cache.read(|cluster| cluster.volumes_to_detach(node));
    if attached.is_empty() && claim.condition(keys::VOLUMES_DETACHED).is_none_or(|shown| shown.status == Truth::True) {
        return Ok(true);
    }
    let problem = (!attached.is_empty()).then(|| format!("waiting for {} to be detached", attached.join(", ")));
    context
        .update_claim(claim, |status, now| {
            status.conditions.set_true(keys::DRAINED, now);
            status.conditions.set_unless(keys::VOLUMES_DETACHED, "AwaitingVolumeDetachment", problem.as_deref(), now);
        })
        .await?;
    Ok(false)
}
