//! Evicts one wave of pods, and waits until the scheduler has dealt with their successors.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenon_cluster::{Cluster, NodeChange};
use tenon_model::{Node, Owner, Pod, Snapshot, Stage};
use tenon_planner::NodeWrite;
use tenon_planner::disruption::waves::is_as_seen;
use tenon_planner::disruption::{Step, Wave};
use tokio::time::Instant;

use super::{RETRY_SOON, mark, surge};
use crate::readiness::steering;
use crate::shared::context::Context;
use crate::shared::drain;
use crate::shared::tasks::Next;

/// An owner that has made no pod in this time is making none, as after a scale-down.
const OWNERS_TIME: Duration = Duration::from_secs(5);
/// For successors that the scheduler is slow to try.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(50);
const AFTER_REFUSAL: Next = Next::After(Duration::from_secs(1));

/// By namespace and controller: its pods that the planner can see, bound or pending, and those yet to be tried.
type Counts<'a> = HashMap<&'a str, HashMap<&'a str, (usize, usize)>>;

/// `draining` has every node of the moves that the wave's pods belong to. The pods in `aside` are set aside.
pub async fn run(
    context: Arc<Context>,
    snapshot: Arc<Snapshot>,
    draining: Vec<usize>,
    wave: Wave,
    aside: Vec<Arc<Pod>>,
) -> Result<Next> {
    for record in wave.opens.iter().filter_map(|index| snapshot.nodes[*index].record.as_ref()) {
        if !steering::open(&context, record).await? {
            return Ok(RETRY_SOON);
        }
    }
    let pods = [wave.pods.as_slice(), &aside].concat();
    if pods.is_empty() {
        return Ok(Next::Now);
    }
    if !pods.iter().any(|pod| drain::is_due(&context, pod)) {
        return Ok(AFTER_REFUSAL);
    }
    let draining: Vec<&Node> = draining.into_iter().map(|index| &snapshot.nodes[index]).collect();
    let has_any = |node: &Node, pods: &[Arc<Pod>]| pods.iter().any(|pod| pod.node.as_ref() == Some(&node.name));
    for node in &draining {
        if !node.is_closed_for_move()
            || (has_any(node, &pods) && !is_as_seen(node, &context.pods_on(&node.name).await?))
        {
            return Ok(Next::After(Duration::from_millis(250)));
        }
    }
    for claim in draining.iter().filter_map(|node| node.claim.as_ref()) {
        mark(&context, claim, &Step::Evict).await?;
    }
    let leaving = draining.iter().filter(|node| node.stage == Stage::Leaving && has_any(node, &wave.pods));
    for record in leaving.filter_map(|node| node.record.as_deref()) {
        let label = NodeWrite::leaving_load_balancers(record);
        if !label.is_empty() && !drain::refused(&context, Some(record)).label {
            drain::write(&context, record, NodeChange::LoadBalancerLabel, &label).await?;
        }
    }
    let before = context.cache.read(|cluster| siblings(cluster, &pods));
    let outcomes = drain::evict_all(&context, &wave.pods).await;
    let mut evicted = Vec::new();
    for (pod, outcome) in wave.pods.iter().zip(&outcomes) {
        match outcome {
            Ok(None) => evicted.push(pod.clone()),
            Ok(Some(refusal)) => context.events.normal(
                pod.reference(),
                "EvictionBlocked",
                &format!("It cannot be evicted yet: {refusal}"),
            ),
            Err(_) => {}
        }
    }
    let mut failure = outcomes.into_iter().find_map(Result::err);
    for pod in aside {
        match surge::set_aside(&context, &pod).await {
            Ok(is_aside) => evicted.extend(is_aside.then_some(pod)),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    await_successors(&context, &evicted, &before).await;
    failure.map_or(Ok(()), Err)?;
    Ok(if evicted.is_empty() { AFTER_REFUSAL } else { Next::Now })
}

fn is_replica(pod: &Pod) -> bool {
    pod.deleted_at.is_none() && !pod.finished && !pod.is_set_aside()
}

fn siblings<'a>(cluster: &Cluster, pods: &'a [Arc<Pod>]) -> Counts<'a> {
    let mut counts = Counts::new();
    for pod in pods.iter().filter(|pod| pod.owner != Owner::None) {
        counts.entry(&pod.namespace).or_default().insert(pod.workload(), (0, 0));
    }
    for (namespace, counts) in &mut counts {
        for pod in cluster.pods.in_namespace(namespace).filter(|pod| is_replica(pod)) {
            let Some((seen, untried)) = counts.get_mut(pod.workload()) else { continue };
            if pod.node.is_some() || pod.unschedulable {
                *seen += 1;
            } else if pod.shape.blocker.is_none() {
                *untried += 1;
            }
        }
    }
    counts
}

/// A StatefulSet makes a successor only once its pod has gone. The planner keeps the room for that one.
async fn await_successors(context: &Context, evicted: &[Arc<Pod>], before: &Counts<'_>) {
    let is_going = |cluster: &Cluster, pod: &Pod| {
        cluster.pods.get(&pod.namespace, &pod.name).is_none_or(|now| now.uid != pod.uid || !is_replica(now))
    };
    let is_whole = |(namespace, counts): (&&str, &HashMap<&str, (usize, usize)>)| {
        let had = |owner| before.get(namespace).and_then(|before| before.get(owner)).map_or(0, |(seen, _)| *seen);
        counts.iter().all(|(owner, (seen, _))| *seen >= had(owner))
    };
    let mut changes = context.cache.changes();
    let (started, mut changed, mut last) = (Instant::now(), Instant::now(), Counts::new());
    while started.elapsed() < LONGEST_WAIT {
        let (are_going, counts) = context
            .cache
            .read(|cluster| (evicted.iter().all(|pod| is_going(cluster, pod)), siblings(cluster, evicted)));
        let has_untried = counts.values().flat_map(HashMap::values).any(|(_, untried)| *untried > 0);
        if !are_going || has_untried || counts != last {
            changed = Instant::now();
        }
        if are_going && (counts.iter().all(is_whole) || changed.elapsed() >= OWNERS_TIME) {
            return;
        }
        last = counts;
        tokio::time::timeout_at(changed + OWNERS_TIME, changes.changed()).await.ok();
        tokio::time::sleep(POLL).await;
    }
}
