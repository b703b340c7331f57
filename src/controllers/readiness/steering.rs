//! Points the scheduler at the nodes that pods were planned for.
//!
//! Left alone, the scheduler fills whichever node opens first with whichever pods come first, and
//! a tight plan strands the rest. It does keep room on a node for the pods that are nominated for
//! it. But it clears a nomination whenever it tries the pod and fails, which any node event can
//! cause. So the nodes that are ready open together, straight after all their pods are nominated.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};
use tenon_model::{NodeRecord, Pod, Snapshot};
use tenon_planner as planner;
use tenon_planner::lifecycle::startup;
use tenon_planner::readiness::gate::GateChecker;
use tenon_planner::readiness::{holds, queued_daemons};
use tokio::sync::OwnedMutexGuard;

use super::nominations::nominate;
use crate::requests::{CONCURRENT_WRITES, is_stale, timed};
use crate::shared::context::Context;
use crate::shared::settings::Steering;
use crate::shared::tasks::{Next, Tasks};

/// Rounds of replacing a node's nominations that the scheduler cleared while others were being written.
const NOMINATION_ROUNDS: usize = 5;
/// After nodes open, the milliseconds between looks for nominations that were cleared just before.
const RECHECKS: [u64; 7] = [20, 40, 100, 200, 300, 500, 1000];
const BINDING_WAIT: Duration = Duration::from_secs(1);

/// A pending pod, and the node that the plan assigns it to.
#[derive(Clone)]
struct PodToNominate {
    pod: Arc<Pod>,
    node: Arc<str>,
}

/// A node that is to open.
pub struct Opening {
    pub node: Arc<NodeRecord>,
    /// Its daemon pods that the scheduler has yet to try. It opens only once they are nominated.
    pub queued_daemons: Vec<Arc<Pod>>,
}

impl Opening {
    fn daemons(&self) -> impl Iterator<Item = PodToNominate> {
        self.queued_daemons.iter().map(|pod| PodToNominate { pod: pod.clone(), node: self.node.name.as_str().into() })
    }
}

/// Whether the end of its hold lets pods onto a node that they should be steered to.
pub fn applies_to(context: &Context, node: &NodeRecord) -> bool {
    context.settings.steering != Steering::Off && holds::would_open(node)
}

/// Takes the daemon pods of new nodes past a long queue, where Tenon may bind pods.
pub fn bind_daemons(context: &Arc<Context>, snapshot: &Snapshot, tasks: &mut Tasks) {
    if context.settings.steering != Steering::Bind {
        return;
    }
    for (pod, node) in queued_daemons::to_bind(snapshot) {
        let (context, pod, node) = (context.clone(), pod.clone(), node.name.clone());
        tasks.spawn(&format!("Pod {}", pod.id()), async move {
            bind(&context, &pod, &node).await.map(|()| Next::After(BINDING_WAIT))
        });
    }
}

/// The names of the new nodes that open ahead of their daemon pods, where Tenon only nominates.
pub fn opening_ahead<'a>(context: &Context, checker: &GateChecker<'a>) -> HashSet<&'a str> {
    match context.settings.steering {
        Steering::Nominate => startup::to_open_ahead(checker),
        Steering::Bind | Steering::Off => HashSet::new(),
    }
}

/// Ends one node's hold. Returns false if it is still held, because others are opening or it has changed.
pub async fn open(context: &Context, node: &NodeRecord) -> Result<bool> {
    if !applies_to(context, node) {
        return context.write_holds(node, &holds::open(node)).await.map(|_| true);
    }
    let Ok(turn) = context.opening.clone().try_lock_owned() else { return Ok(false) };
    let opening = Opening { node: Arc::new(node.clone()), queued_daemons: Vec::new() };
    open_all(context, turn, &[opening]).await?.pop().unwrap_or(Ok(false))
}

/// Returns, for each node, whether it opened. `turn` is the lock on `opening`.
pub async fn open_all(context: &Context, turn: OwnedMutexGuard<()>, openings: &[Opening]) -> Result<Vec<Result<bool>>> {
    let mut nominees: Vec<PodToNominate> = openings.iter().flat_map(Opening::daemons).collect();
    nominees.extend(planned_pods(context, openings).await?);
    if context.settings.steering == Steering::Bind {
        each(
            context,
            &nominees,
            |pod, _| pod.can_skip_scheduler(),
            |pod, node| async move { bind(context, &pod, &node).await },
        )
        .await;
        await_bindings(context, &nominees).await;
    }
    nominate_all(context, &nominees).await;
    let mut by_node: HashMap<&str, Vec<PodToNominate>> = HashMap::new();
    nominees.iter().for_each(|nominee| by_node.entry(&nominee.node).or_default().push(nominee.clone()));
    let own = |opening: &Opening| by_node.get(opening.node.name.as_str()).map_or(&[][..], Vec::as_slice);
    let releases: Vec<_> = openings.iter().map(|opening| release(context, opening, own(opening))).collect();
    let opened = futures::stream::iter(releases).buffered(CONCURRENT_WRITES).collect().await;
    drop(turn);
    // The room of a pod whose nomination was cleared may have been taken since. Another would then cost a daemon its own.
    let ahead: HashSet<&str> =
        openings.iter().filter(|it| !it.queued_daemons.is_empty()).map(|it| it.node.name.as_str()).collect();
    nominees.retain(|nominee| !ahead.contains(&*nominee.node));
    for milliseconds in RECHECKS {
        nominees.retain(|nominee| unbound(context, nominee).is_some());
        if nominees.is_empty() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        // A pod that another node has since taken keeps that nomination.
        each(context, &nominees, |pod, _| pod.nominated.is_none(), |pod, node| steer(context, pod, node)).await;
    }
    Ok(opened)
}

async fn steer(context: &Context, pod: Arc<Pod>, node: Arc<str>) -> Result<()> {
    nominate(context, &pod, Some(&node)).await
}

/// Returns how many lacked their nomination.
async fn nominate_all(context: &Context, nominees: &[PodToNominate]) -> usize {
    let lacks_nomination =
        |pod: &Pod, node: &str| pod.nominated.as_deref().is_none_or(|other| pod.is_steered && other != node);
    each(context, nominees, lacks_nomination, |pod, node| steer(context, pod, node)).await
}

/// The scheduler clears nominations for as long as their node is held, so they are checked at the last moment.
async fn release(context: &Context, opening: &Opening, nominees: &[PodToNominate]) -> Result<bool> {
    for _ in 0..NOMINATION_ROUNDS {
        if nominate_all(context, nominees).await == 0 {
            break;
        }
    }
    for pod in opening.daemons().filter_map(|daemon| unbound(context, &daemon)) {
        ensure!(pod.is_steered, "{} could not be nominated, so its node stays held", pod.id());
    }
    // Nominating takes a while, in which the node may have restarted or been held for something else.
    let (node, latest) = (&opening.node, context.latest(&opening.node)?);
    if latest.holds().ne(node.holds()) || latest.boot_id != node.boot_id || !latest.ready {
        return Ok(holds::open(&latest).is_empty());
    }
    context.write_holds(&latest, &holds::open(&latest)).await.map(|_| true)
}

/// A binding's reply is not the pod, so the next nodes could pick these pods again until the watch
/// shows them bound.
async fn await_bindings(context: &Context, nominees: &[PodToNominate]) {
    let is_waiting = |nominee: &PodToNominate| unbound(context, nominee).is_some_and(|pod| pod.can_skip_scheduler());
    let mut changes = context.cache.changes();
    let all_bound = async { while nominees.iter().rev().any(is_waiting) && changes.changed().await.is_ok() {} };
    tokio::time::timeout(BINDING_WAIT, all_bound).await.ok();
}

async fn planned_pods(context: &Context, openings: &[Opening]) -> Result<Vec<PodToNominate>> {
    let names: HashSet<Arc<str>> = openings.iter().map(|opening| opening.node.name.as_str().into()).collect();
    let snapshot = context.cache.snapshot();
    let find = move || {
        let (mut queues, mut nominees) = (HashMap::new(), Vec::new());
        for assignment in planner::assign(&snapshot).seats {
            let Some(node) = names.get(snapshot.nodes[assignment.node].name.as_str()) else { continue };
            let queue =
                queues.entry(assignment.workload).or_insert_with(|| snapshot.pending[assignment.workload].pods.iter());
            let pods = queue.take(assignment.count as usize).filter(|pod| pod.node.is_none());
            nominees.extend(pods.map(|pod| PodToNominate { pod: pod.clone(), node: node.clone() }));
        }
        nominees
    };
    Ok(tokio::task::spawn_blocking(find).await?)
}

/// The latest state of a nominee, if it still needs a node.
fn unbound(context: &Context, PodToNominate { pod, .. }: &PodToNominate) -> Option<Arc<Pod>> {
    let latest = context.cache.read(|cluster| cluster.pods.get(&pod.namespace, &pod.name).cloned());
    latest.filter(|latest| latest.uid == pod.uid && latest.node.is_none() && latest.deleted_at.is_none())
}

/// Writes to each unbound nominee that passes `test` when its turn comes, and returns to how many.
/// Steering is a hint, so a write that fails never keeps a node closed.
async fn each<Write: Future<Output = Result<()>>>(
    context: &Context,
    nominees: &[PodToNominate],
    test: impl Fn(&Pod, &str) -> bool,
    write: impl Fn(Arc<Pod>, Arc<str>) -> Write,
) -> usize {
    let start = |index: usize| {
        let nominee = &nominees[index];
        unbound(context, nominee).filter(|pod| test(pod, &nominee.node)).map(|pod| write(pod, nominee.node.clone()))
    };
    let writes = futures::stream::iter((0..nominees.len()).filter_map(start));
    let outcomes: Vec<Result<()>> = writes.buffer_unordered(CONCURRENT_WRITES).collect().await;
    if let Some(error) = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).find(|error| !is_stale(error)) {
        tracing::warn!("could not steer a pod: {error:#}");
    }
    outcomes.len()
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
