//! Evicts one wave of pods, and waits until the scheduler has dealt with their successors.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use tenon_cluster::Cluster;
use tenon_model::{Node, Owner, Pod, Snapshot};
use tenon_planner::disruption::waves::{is_as_seen, is_closed};
use tenon_planner::disruption::{Step, Wave};

use super::{RETRY_SOON, mark};
use crate::readiness::steering;
use crate::shared::context::Context;
use crate::shared::drain;
use crate::shared::tasks::Next;

const CONCURRENT_EVICTIONS: usize = 16;
/// A workload that was scaled down meanwhile makes no successor.
const SUCCESSOR_WAIT: Duration = Duration::from_secs(45);
/// A StatefulSet makes the successor only once the pod has gone. This much of its grace is waited for.
const LONGEST_GRACE: u32 = 120;
const POLL: Duration = Duration::from_millis(50);
const AFTER_REFUSAL: Next = Next::After(Duration::from_secs(1));

/// By namespace and controller.
type Counts<'a> = HashMap<&'a str, HashMap<&'a str, usize>>;

/// `draining` has every node of the moves that the wave's pods belong to.
pub async fn run(context: Arc<Context>, snapshot: Arc<Snapshot>, draining: Vec<usize>, wave: Wave) -> Result<Next> {
    for record in wave.opens.iter().filter_map(|index| snapshot.nodes[*index].record.as_ref()) {
        if !steering::open(&context, record).await? {
            return Ok(RETRY_SOON);
        }
    }
    if wave.pods.is_empty() {
        return Ok(Next::Now);
    }
    let draining: Vec<&Node> = draining.into_iter().map(|index| &snapshot.nodes[index]).collect();
    for node in &draining {
        let has_turn = wave.pods.iter().any(|pod| pod.node.as_ref() == Some(&node.name));
        if !is_closed(node) || (has_turn && !is_as_seen(node, &context.pods_on(&node.name).await?)) {
            return Ok(Next::After(Duration::from_millis(250)));
        }
    }
    for claim in draining.iter().filter_map(|node| node.claim.as_ref()) {
        mark(&context, claim, &Step::Evict).await?;
    }
    let before = context.cache.read(|cluster| siblings(cluster, &wave.pods));
    let evictions: Vec<_> = wave.pods.iter().map(|pod| drain::evict(&context, pod)).collect();
    let outcomes: Vec<Result<Option<String>>> =
        futures::stream::iter(evictions).buffered(CONCURRENT_EVICTIONS).collect().await;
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
    await_successors(&context, &evicted, &before).await;
    outcomes.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(if evicted.is_empty() { AFTER_REFUSAL } else { Next::Now })
}

/// For the controller of each of these pods, how many of its pods the planner can see, bound or pending.
fn siblings<'a>(cluster: &Cluster, pods: &'a [Arc<Pod>]) -> Counts<'a> {
    let mut counts = Counts::new();
    for pod in pods.iter().filter(|pod| pod.owner != Owner::None) {
        counts.entry(&pod.namespace).or_default().insert(pod.workload(), 0);
    }
    let is_seen =
        |pod: &&Arc<Pod>| (pod.node.is_some() || pod.unschedulable) && pod.deleted_at.is_none() && !pod.finished;
    for (namespace, counts) in &mut counts {
        for pod in cluster.pods.in_namespace(namespace).filter(is_seen) {
            counts.get_mut(pod.workload()).into_iter().for_each(|count| *count += 1);
        }
    }
    counts
}

async fn await_successors(context: &Context, evicted: &[Arc<Pod>], before: &Counts<'_>) {
    let has_arrived = |cluster: &Cluster| {
        let is_going = |pod: &Arc<Pod>| {
            cluster.pods.get(&pod.namespace, &pod.name).is_none_or(|now| now.uid != pod.uid || now.deleted_at.is_some())
        };
        let is_whole = |(namespace, counts): (&&str, &HashMap<&str, usize>)| {
            counts
                .iter()
                .all(|(owner, count)| Some(count) >= before.get(namespace).and_then(|before| before.get(owner)))
        };
        evicted.iter().all(is_going) && siblings(cluster, evicted).iter().all(is_whole)
    };
    let stateful = evicted.iter().filter(|pod| matches!(pod.owner, Owner::StatefulSet(_)));
    let grace = stateful.map(|pod| pod.grace_seconds.min(LONGEST_GRACE)).max().unwrap_or(0);
    let mut changes = context.cache.changes();
    let arrival = async {
        while !context.cache.read(has_arrived) && changes.changed().await.is_ok() {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(SUCCESSOR_WAIT + Duration::from_secs(grace.into()), arrival).await.ok();
}
