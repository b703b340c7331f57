//! Takes a lone replica out of its ReplicaSet, or gives it back.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tenon_model::Pod;
use tenon_planner::disruption::surge;

use crate::clock::now;
use crate::requests::{refusal, timed};
use crate::shared::context::Context;
use crate::shared::tasks::Next;

fn pods(context: &Context, pod: &Pod) -> Api<core::Pod> {
    Api::namespaced(context.client.clone(), &pod.namespace)
}

async fn patch(context: &Context, pod: &Pod, metadata: Value) -> Result<()> {
    let change = Patch::Merge(json!({"metadata": metadata}));
    let written = timed(pods(context, pod).patch(&pod.name, &PatchParams::default(), &change)).await?;
    context.cache.update(|cluster| cluster.written(written));
    Ok(())
}

/// One write does it all. The ReplicaSet stays an owner, so the pod still ends with its Deployment.
async fn release(context: &Context, pod: &Pod) -> Result<bool> {
    let live = timed(pods(context, pod).get(&pod.name)).await?;
    if !Pod::read(&live).is_ok_and(|live| live.uid == pod.uid && live.wants_surge() && live.deleted_at.is_none()) {
        return Ok(false);
    }
    let mut owners = live.metadata.owner_references.unwrap_or_default();
    owners.iter_mut().for_each(|owner| owner.controller = None);
    let (version, labels) = (live.metadata.resource_version, surge::aside_labels(pod, now()));
    patch(context, pod, json!({"resourceVersion": version, "labels": labels, "ownerReferences": owners})).await?;
    Ok(true)
}

/// Returns whether it did. A pod that cannot be set aside is not evicted either.
pub async fn set_aside(context: &Context, pod: &Pod) -> Result<bool> {
    let outcome = release(context, pod).await;
    if let Some(words) = outcome.as_ref().err().and_then(refusal) {
        let message = format!("It cannot be set aside for a successor. The chart's value surge allows that: {words}");
        context.events.warning(pod.reference(), "SurgeRefused", &message);
        return Ok(false);
    }
    if matches!(outcome, Ok(true)) {
        context.cache.update(|cluster| cluster.observations.note_eviction(pod, now()));
        context.events.normal(pod.reference(), "SetAside", "It runs on until its successor is Ready");
    }
    outcome
}

/// The ReplicaSet adopts a pod that it selects.
pub async fn restore(context: &Context, pod: &Pod) -> Result<Next> {
    patch(context, pod, json!({"uid": pod.uid, "labels": surge::restored_labels(pod.set_aside_from())})).await?;
    context.events.normal(pod.reference(), "Restored", "It is back in its ReplicaSet, as its move was called off");
    Ok(Next::Now)
}
