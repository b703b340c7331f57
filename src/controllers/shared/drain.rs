//! Closes a node and evicts its pods, through the Eviction API so that PDBs hold.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use serde_json::json;
use tenon_api::{NodeClaim, keys};
use tenon_model::{NodeRecord, Pod};
use tenon_provider::condition::Truth;
use tenon_provider::{Effect, Taint};

use super::context::Context;
use crate::clock::now;
use crate::requests::{status_code, timed};

pub fn disrupted_taint() -> Taint {
    Taint::new(Taint::DISRUPTED, Effect::NoSchedule)
}

/// Adds or removes the disrupted taint, unless the node already has it that way.
pub async fn set_tainted(context: &Context, node: &NodeRecord, tainted: bool) -> Result<()> {
    if node.has_taint(Taint::DISRUPTED) == tainted {
        return Ok(());
    }
    let others = node.taints.iter().filter(|taint| taint.key != Taint::DISRUPTED).cloned();
    let taints: Vec<Taint> =
        others.chain(tainted.then(|| Taint { time_added: Some(Time(now())), ..disrupted_taint() })).collect();
    context.patch_node(node, json!({"spec": {"taints": taints}})).await
}

/// Evicts the most expendable of `pods`. Each wave must be gone before the next starts: ordinary
/// pods, ordinary daemons, critical pods, critical daemons. The claim's `Drained` condition says
/// what is holding things up.
pub async fn evict_next_wave(context: &Context, claim: &NodeClaim, pods: &[&Pod]) -> Result<()> {
    let draining = |message: String| {
        move |status: &mut tenon_api::node_claim::NodeClaimStatus, now| {
            status.conditions.set(keys::DRAINED, Truth::Unknown, "Draining", &message, now)
        }
    };
    let claim = match claim.condition(keys::DRAINED) {
        Some(_) => claim.clone(),
        None => context.update_claim(claim, draining(String::new())).await?,
    };
    let wave = |pod: &Pod| (pod.critical, pod.is_node_bound());
    let first = pods.iter().map(|pod| wave(pod)).min();
    let mut obstacle = None;
    for pod in pods.iter().filter(|pod| Some(wave(pod)) == first && pod.deleted_at.is_none()) {
        let refusal = match pod.is_protected(now()) {
            true => Some(format!("it has {}", keys::DO_NOT_DISRUPT)),
            false => evict(context, pod).await?,
        };
        obstacle = obstacle.or(refusal.map(|refusal| format!("{} cannot be evicted yet: {refusal}", pod.id())));
    }
    context.update_claim(&claim, draining(obstacle.unwrap_or_default())).await.map(drop)
}

/// Deletes the pods that must stop now to have their grace period before `deadline`, whatever protects them.
pub async fn enforce_deadline(context: &Context, pods: &[&Pod], deadline: Timestamp) -> Result<()> {
    let left = u32::try_from(deadline.duration_since(now()).as_secs().max(1)).unwrap_or(u32::MAX);
    // One that is terminating already is cut short only if it would outlast the deadline by more than rounding.
    let would_be_late = |end: Timestamp| end.duration_since(now()).as_secs() > i64::from(left) + 1;
    for pod in pods.iter().filter(|pod| pod.grace_seconds.max(1) >= left && pod.deleted_at.is_none_or(would_be_late)) {
        let options = this_pod(pod).grace_period(left);
        let api = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
        timed(api.delete_opt(&pod.name, &options)).await?;
        context.events.warning(
            pod.reference(),
            "Deleted",
            &format!("Deleted, as its node will be terminated at {deadline}"),
        );
    }
    Ok(())
}

pub fn this_pod(pod: &Pod) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(pod.uid.clone()), resource_version: None })
}

/// Returns the API server's words if it refuses.
pub async fn evict(context: &Context, pod: &Pod) -> Result<Option<String>> {
    let options = EvictParams { delete_options: Some(this_pod(pod)), ..Default::default() };
    let pods = Api::<core::Pod>::namespaced(context.no_retry_client.clone(), &pod.namespace);
    let _evicting = context.evicting.read().await;
    match timed(pods.evict(&pod.name, &options)).await {
        Ok(_) => {
            if let Some(node) = &pod.node {
                context.events.normal(pod.reference(), "Evicted", &format!("Evicted from {node}"));
            }
            Ok(None)
        }
        Err(error) => match (status_code(&error), error.downcast_ref()) {
            (Some(404 | 409), _) => Ok(None),
            (_, Some(kube::Error::Api(status))) => Ok(Some(status.message.clone())),
            _ => Err(error),
        },
    }
}
