//! Closes a node and evicts its pods, through the Eviction API so that PDBs hold.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use tenon_api::keys;
use tenon_cluster::NodeChange;
use tenon_model::{NodeRecord, Pod};
use tenon_planner::lifecycle::drain::{Removals, Step};

use super::context::Context;
use crate::requests::{is_stale, status_code, timed};

/// Returns what keeps a pod from being evicted, if anything does.
pub async fn take(context: &Context, node: &NodeRecord, step: Step) -> Result<Option<String>> {
    match step {
        Step::Taint(write) => {
            let outcome = context.patch_node(node, write.merged(node)).await;
            // Past its deadline, a node goes without a taint that cannot be written, whatever the reason.
            let failure = outcome.as_ref().err().filter(|error| !is_stale(error));
            context.note_refusal(node, NodeChange::DisruptedTaint, failure.map(|error| format!("{error:#}")));
            outcome.map(|()| None)
        }
        Step::LeaveLoadBalancers(write) => context.patch_node(node, write.merged(node)).await.map(|()| None),
        Step::Remove(removals) => remove(context, removals).await,
    }
}

async fn remove(context: &Context, removals: Removals) -> Result<Option<String>> {
    for pod in &removals.overdue {
        delete(context, pod, removals.grace_seconds).await?;
        context.events.warning(
            pod.reference(),
            "Deleted",
            &format!("Deleted, as its node will be terminated at {}", removals.deadline),
        );
    }
    let mut obstacle = removals.protected.first().map(|pod| (pod, format!("it has {}", keys::DO_NOT_DISRUPT)));
    for pod in &removals.evictions {
        let refusal = evict(context, pod).await?;
        obstacle = obstacle.or(refusal.map(|refusal| (pod, refusal)));
    }
    Ok(obstacle.map(|(pod, refusal)| format!("{} cannot be evicted yet: {refusal}", pod.id())))
}

/// Whatever protects it.
pub async fn delete(context: &Context, pod: &Pod, grace_seconds: u32) -> Result<()> {
    let pods = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
    timed(pods.delete_opt(&pod.name, &this_pod(pod).grace_period(grace_seconds))).await.map(drop)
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
