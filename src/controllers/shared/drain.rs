//! Closes a node and evicts its pods, through the Eviction API so that PDBs hold.

use std::collections::HashSet;
use std::sync::{Arc, MutexGuard, PoisonError};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Preconditions};
use tenon_api::history::What;
use tenon_api::keys;
use tenon_cluster::NodeChange;
use tenon_model::{Node, NodeRecord, Pod};
use tenon_planner::NodeWrite;
use tenon_planner::lifecycle::drain::{Refused, Removals, Step};
use tenon_planner::lifecycle::evictions::Refusals;

use super::context::Context;
use crate::requests::{is_stale, status_code, timed};

const CONCURRENT_EVICTIONS: usize = 16;

/// Returns what keeps a pod from being evicted, if anything does.
pub async fn take(context: &Context, node: &NodeRecord, step: Step) -> Result<Option<String>> {
    match step {
        Step::Taint(change) => write(context, node, NodeChange::DisruptedTaint, &change).await.map(|()| None),
        Step::LeaveLoadBalancers(change) => {
            write(context, node, NodeChange::LoadBalancerLabel, &change).await.map(|()| None)
        }
        Step::Remove(removals) => remove(context, removals).await,
    }
}

/// A drain may go on without a change that cannot be written, whatever the reason.
pub async fn write(context: &Context, node: &NodeRecord, what: NodeChange, change: &NodeWrite) -> Result<()> {
    let outcome = context.patch_node(node, change.merged(node)).await;
    let failure = outcome.as_ref().err().filter(|error| !is_stale(error));
    context.note_refusal(node, what, failure.map(|error| format!("{error:#}")));
    outcome
}

pub fn refused(context: &Context, node: Option<&NodeRecord>) -> Refused {
    let is_refused = |what| node.is_some_and(|node| context.is_refused(node, what));
    Refused { taint: is_refused(NodeChange::DisruptedTaint), label: is_refused(NodeChange::LoadBalancerLabel) }
}

async fn remove(context: &Context, removals: Removals) -> Result<Option<String>> {
    let homes = homes(context, &removals.overdue);
    for pod in &removals.overdue {
        delete(context, pod, removals.grace_seconds).await?;
        home_of(&homes, pod).into_iter().for_each(|node| context.history.record_pod(What::Deleted, pod, node));
        context.events.warning(
            pod.reference(),
            "Deleted",
            &format!("Deleted, as its node will be terminated at {}", removals.deadline),
        );
    }
    let mut obstacle = removals.protected.first().map(|pod| (pod, format!("it has {}", keys::DO_NOT_DISRUPT)));
    for (pod, outcome) in removals.evictions.iter().zip(evict_all(context, &removals.evictions).await) {
        obstacle = obstacle.or(outcome?.map(|refusal| (pod, refusal)));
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

fn refusals(context: &Context) -> MutexGuard<'_, Refusals> {
    context.refused_evictions.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_due(context: &Context, pod: &Pod) -> bool {
    refusals(context).standing(pod, Timestamp::now()).is_none()
}

/// The one way in which pods are evicted. Each outcome has the API server's words if it refuses, or lately did.
pub async fn evict_all(context: &Context, pods: &[Arc<Pod>]) -> Vec<Result<Option<String>>> {
    let homes = homes(context, pods);
    let evictions: Vec<_> = pods.iter().map(|pod| evict(context, pod, home_of(&homes, pod))).collect();
    futures::stream::iter(evictions).buffered(CONCURRENT_EVICTIONS).collect().await
}

/// The nodes of these pods, which say why they go.
fn homes(context: &Context, pods: &[Arc<Pod>]) -> Vec<Node> {
    let names: HashSet<&String> = pods.iter().flat_map(|pod| &pod.node).collect();
    let snapshot = (!names.is_empty()).then(|| context.cache.snapshot());
    snapshot.iter().flat_map(|it| &it.nodes).filter(|node| names.contains(&node.name)).cloned().collect()
}

fn home_of<'a>(homes: &'a [Node], pod: &Pod) -> Option<&'a Node> {
    homes.iter().find(|node| Some(&node.name) == pod.node.as_ref())
}

async fn evict(context: &Context, pod: &Pod, home: Option<&Node>) -> Result<Option<String>> {
    if let Some(words) = refusals(context).standing(pod, Timestamp::now()) {
        return Ok(Some(words.to_owned()));
    }
    let options = EvictParams { delete_options: Some(this_pod(pod)), ..Default::default() };
    let pods = Api::<core::Pod>::namespaced(context.no_retry_client.clone(), &pod.namespace);
    let _evicting = context.evicting.read().await;
    match timed(pods.evict(&pod.name, &options)).await {
        Ok(_) => {
            context.cache.update(|cluster| cluster.observations.note_eviction(pod, Timestamp::now()));
            if let Some(node) = home {
                let (owner, occasion) = (pod.owner_name(), context.history.occasion(node));
                let message = format!("Evicted from {}, as a pod of {owner}. {occasion}", node.name);
                context.events.normal(pod.reference(), "Evicted", &message);
                context.history.record_pod(What::Evicted, pod, node);
            }
            Ok(None)
        }
        Err(error) => match (status_code(&error), error.downcast_ref()) {
            (Some(404 | 409), _) => Ok(None),
            (_, Some(kube::Error::Api(status))) => {
                refusals(context).record(pod, status.message.clone(), Timestamp::now());
                Ok(Some(status.message.clone()))
            }
            _ => Err(error),
        },
    }
}
