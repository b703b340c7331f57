//! Points the scheduler at the nodes that pods were planned for.
//!
//! Left alone, the scheduler fills whichever node opens first with whichever pods come first, and
//! a tight plan strands the rest. It does keep room on a node for the pods that are nominated for
//! it. But it clears a nomination whenever it tries the pod and fails, which any node event can
//! cause. So nodes open one at a time, each straight after its pods are nominated.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::context::{Context, status_code, timed};
use super::hold;
use super::tasks::{Next, Tasks};
use crate::api::{duration, keys};
use crate::cluster::{NodeRecord, Pod, Stage};
use crate::planner;

const CONCURRENT_WRITES: usize = 32;
/// Rounds of replacing nominations that the scheduler cleared while others were being written.
const NOMINATION_ROUNDS: usize = 6;
/// After a node opens, the milliseconds between looks for nominations that were cleared just before it did.
const RECHECKS: [u64; 4] = [20, 40, 100, 300];
const BINDING_WAIT: Duration = Duration::from_secs(1);
/// A pod that is still unbound this long after its node opened is not going there.
const STALE_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Steering {
    /// Leave every choice to the scheduler
    Off,
    /// Set status.nominatedNodeName, as a hint
    Nominate,
    /// Also bind simple pods directly, which needs the permission in deploy/optional
    Bind,
}

/// Ends a node's startup hold. Returns false, having done nothing, while another node is opening.
pub async fn open(context: &Context, node: &NodeRecord) -> Result<bool> {
    if context.settings.steering == Steering::Off || node.hold().is_none() || node.is_annotated(keys::KEEP_CORDONED) {
        return hold::release(context, node).await.map(|()| true);
    }
    let Ok(turn) = context.opening.try_lock() else { return Ok(false) };
    let mut guests = guests(context, &node.name).await?;
    if context.settings.steering == Steering::Bind {
        each(guests.iter().filter(|pod| is_simple(pod)), |pod| bind(context, pod, &node.name)).await;
        guests = await_bindings(context, guests).await;
    }
    nominate_all(context, &guests, &node.name).await;
    let latest = context.cache.read(|cluster| cluster.nodes.named(&node.name).cloned());
    hold::release(context, latest.as_deref().unwrap_or(node)).await?;
    drop(turn);

    for milliseconds in RECHECKS {
        if unbound(context, &guests, |_| true).is_empty() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        // A pod that another node has since taken keeps that nomination.
        each(unbound(context, &guests, |pod| pod.nominated.is_none()).iter(), |pod| {
            nominate(context, pod, Some(&node.name))
        })
        .await;
    }
    Ok(true)
}

async fn nominate_all(context: &Context, pods: &[Arc<Pod>], node: &str) {
    for _ in 0..NOMINATION_ROUNDS {
        let unnominated =
            unbound(context, pods, |pod| pod.nominated.as_deref().is_none_or(|other| pod.is_steered && other != node));
        if unnominated.is_empty() {
            return;
        }
        each(unnominated.iter(), |pod| nominate(context, pod, Some(node))).await;
    }
}

/// A binding's reply is not the pod, so the next node could pick these pods again until the watch
/// shows them bound. Returns those that are still not.
async fn await_bindings(context: &Context, pods: Vec<Arc<Pod>>) -> Vec<Arc<Pod>> {
    let mut changes = context.cache.changes();
    let all_bound =
        async { while !unbound(context, &pods, is_simple).is_empty() && changes.changed().await.is_ok() {} };
    tokio::time::timeout(BINDING_WAIT, all_bound).await.ok();
    unbound(context, &pods, |_| true)
}

/// The pending pods that the plan now seats on a node.
async fn guests(context: &Context, node: &str) -> Result<Vec<Arc<Pod>>> {
    let (snapshot, node) = (context.cache.snapshot(), node.to_owned());
    let find = move || {
        let seats = planner::seat(&snapshot).seats.into_iter().filter(|seat| snapshot.nodes[seat.node].name == node);
        let pods = seats.flat_map(|seat| snapshot.pending[seat.workload].pods.iter().take(seat.count as usize));
        pods.filter(|pod| pod.node.is_none()).cloned().collect()
    };
    Ok(tokio::task::spawn_blocking(find).await?)
}

/// The latest state of those of `pods` that are still unbound and pass `test`.
fn unbound(context: &Context, pods: &[Arc<Pod>], test: impl Fn(&Pod) -> bool) -> Vec<Arc<Pod>> {
    context.cache.read(|cluster| {
        let latest = pods
            .iter()
            .filter_map(|pod| cluster.pods.get(&pod.namespace, &pod.name).filter(|latest| latest.uid == pod.uid));
        latest.filter(|pod| pod.node.is_none() && pod.deleted_at.is_none() && test(pod)).cloned().collect()
    })
}

/// Steering is a hint, so a write that fails never keeps a node closed.
async fn each<'a, Write: Future<Output = Result<()>>>(
    pods: impl Iterator<Item = &'a Arc<Pod>>,
    write: impl Fn(&'a Pod) -> Write,
) {
    let writes: Vec<Write> = pods.map(|pod| write(pod)).collect();
    let outcomes: Vec<Result<()>> = futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
    if let Some(error) =
        outcomes.into_iter().filter_map(Result::err).find(|error| !matches!(status_code(error), Some(404 | 409)))
    {
        tracing::warn!("could not steer a pod: {error:#}");
    }
}

/// The version makes this fail rather than overwrite a nomination that the scheduler has just made.
async fn nominate(context: &Context, pod: &Pod, node: Option<&str>) -> Result<()> {
    let patch = json!({
        "metadata": {"resourceVersion": pod.version, "annotations": {keys::NOMINATED: node}},
        "status": {"nominatedNodeName": node},
    });
    let pods = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
    let written = timed(pods.patch_status(&pod.name, &PatchParams::default(), &Patch::Merge(patch))).await?;
    context.cache.update(|cluster| cluster.written(written));
    Ok(())
}

/// Binding skips the scheduler's own steps, so it is only for pods that need none of them.
fn is_simple(pod: &Pod) -> bool {
    pod.uses_default_scheduler && pod.volumes.is_empty() && pod.nominated.is_none() && !pod.shape.placement.has_rules()
}

async fn bind(context: &Context, pod: &Pod, node: &str) -> Result<()> {
    let binding = json!({
        "apiVersion": "v1", "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid}, "target": {"kind": "Node", "name": node},
    });
    let pods = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
    timed(pods.create_subresource::<Value, Value>("binding", &pod.name, &PostParams::default(), &binding))
        .await
        .map(drop)
}

/// Withdraws Tenon's nominations for nodes that are gone, leaving, or open and not taken up.
pub async fn withdraw_stale(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_secs(1));
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
        let is_current = |name: &String| {
            snapshot.nodes.iter().find(|node| node.name == *name).is_some_and(|node| {
                let opened = node.claim.as_ref().and_then(|claim| claim.true_since(keys::INITIALIZED));
                node.stage == Stage::Starting
                    || (node.stage == Stage::Serving
                        && opened.is_some_and(|opened| !duration::has_passed(STALE_AFTER, opened, snapshot.now)))
            })
        };
        let stale = snapshot
            .pending
            .iter()
            .filter(|workload| workload.nominated.as_ref().is_some_and(|name| !is_current(name)));
        for pod in stale.flat_map(|workload| &workload.pods).filter(|pod| pod.is_steered) {
            let (context, pod) = (context.clone(), pod.clone());
            tasks.spawn(&pod.id(), async move { nominate(&context, &pod, None).await.map(|()| Next::Now) });
        }
    }
}
