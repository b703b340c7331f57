//! Carries out the planner's decisions to remove and replace nodes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use tenon_provider::Taint;
use tenon_provider::condition::Truth;

use super::context::{Context, now};
use super::tasks::{Next, Tasks};
use super::{drain, hold};
use crate::api::{NodeClaim, keys};
use crate::cluster::{Node, NodeRecord, Pod, Snapshot, Stage};
use crate::planner::disruption::{self, Reason, Step};

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_millis(250));
    let settings =
        disruption::Settings { settle_time: context.settings.settle_time, planner: context.settings.planner };
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
        let input = snapshot.clone();
        let decisions = match tokio::task::spawn_blocking(move || disruption::decide(&input, settings)).await {
            Ok(decisions) => decisions,
            Err(error) => return tracing::error!("deciding on disruptions failed: {error}"),
        };
        for (daemon, reason) in decisions.hopeless_daemons {
            context.events.warning(snapshot.daemons[daemon].reference.clone(), "DaemonTooBig", &reason);
        }
        sync_taints(&context, &snapshot, &mut tasks);
        for (index, step) in decisions.steps {
            let node = &snapshot.nodes[index];
            match step {
                Step::Report(message) => context.events.normal(node.reference(), "DisruptionBlocked", &message),
                // The mark spends the budget, so it must be in the cache before the next pass counts.
                Step::Begin(reason, why) => {
                    if let Err(error) = begin(&context, node, reason, &why).await {
                        tracing::warn!(node = node.name, "could not start a disruption: {error:#}");
                    }
                }
                step => {
                    let (context, snapshot) = (context.clone(), snapshot.clone());
                    tasks.spawn(&node.name, async move { take(&context, &snapshot.nodes[index], step).await });
                }
            }
        }
    }
}

/// The claim's mark is the record, and the Node's taint follows it. This runs before any other
/// step for the node, so nothing is evicted from a node that is not tainted.
fn sync_taints(context: &Arc<Context>, snapshot: &Snapshot, tasks: &mut Tasks) {
    for node in &snapshot.nodes {
        let (Some(claim), Some(record)) = (&node.claim, node.record.clone()) else { continue };
        let is_leaving = node.stage == Stage::Leaving;
        if !claim.is_deleting() && !record.deleting && record.has_taint(Taint::DISRUPTED) != is_leaving {
            let context = context.clone();
            tasks.spawn(&node.name, async move {
                drain::set_tainted(&context, &record, is_leaving).await.map(|()| Next::Now)
            });
        }
    }
}

async fn begin(context: &Context, node: &Node, reason: Reason, why: &str) -> Result<()> {
    let Some(claim) = &node.claim else { return Ok(()) };
    context
        .update_claim(claim, |status, now| {
            status.conditions.set(keys::DISRUPTION_REASON, Truth::True, reason.as_str(), why, now)
        })
        .await?;
    let verb = if reason == Reason::Empty { "Removing" } else { "Replacing" };
    context.events.normal(node.reference(), reason.as_str(), &format!("{verb} the node: {why}"));
    Ok(())
}

async fn take(context: &Context, node: &Node, step: Step) -> Result<Next> {
    let Some(claim) = &node.claim else { return Ok(Next::Now) };
    match (step, &node.record) {
        (Step::SetEmpty(is_empty), _) => {
            drop(context.annotate_claim(claim, keys::EMPTY_SINCE, is_empty.then(|| now().to_string())).await?)
        }
        (Step::Abandon(why), _) => {
            let claim = context.annotate_claim(claim, keys::EMPTY_SINCE, None).await?;
            let unmark = [keys::DISRUPTION_REASON, keys::DRAINED];
            context
                .update_claim(&claim, |status, _| unmark.iter().for_each(|kind| status.conditions.remove(kind)))
                .await?;
            context.events.normal(node.reference(), "DisruptionAbandoned", &format!("Keeping the node: {why}"));
        }
        (Step::Hold, Some(record)) => hold::cordon(context, record, keys::HOLD_DAEMON_REPAIR).await?,
        (Step::Release, Some(record)) => hold::release(context, record).await?,
        (Step::Evict | Step::Remove, Some(record)) => return empty_out(context, node, claim, record).await,
        _ => {}
    }
    Ok(Next::Now)
}

/// Acts only if a fresh list of the node's pods has none that the decision did not see.
async fn empty_out(context: &Context, node: &Node, claim: &NodeClaim, record: &NodeRecord) -> Result<Next> {
    let fresh = context.pods_on(&record.name).await?;
    let was_seen =
        |pod: &Pod| node.pods.iter().any(|seen| seen.uid == pod.uid && seen.protected_until >= pod.protected_until);
    let pods: Vec<&Pod> = fresh.iter().filter(|pod| !pod.is_node_bound()).collect();
    if pods.is_empty() && node.workload_pods().next().is_none() {
        let reason = claim.condition(keys::DISRUPTION_REASON).map(|condition| condition.message.clone());
        context.delete_claim(claim, &reason.unwrap_or_else(|| claim.name_any())).await?;
    } else if !pods.is_empty() && pods.iter().all(|pod| was_seen(pod)) {
        drain::evict_next_wave(context, claim, &pods).await?;
    }
    Ok(Next::After(Duration::from_millis(200)))
}
