//! Carries out the planner's decisions to remove and replace nodes.
//!
//! Whatever spends a budget is written by this one loop, and is in the cache before it decides again.

mod announce;
mod consolidation;
mod surge;
mod waves;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_cluster::NodeChange;
use tenon_model::{Node, Snapshot};
use tenon_planner::disruption::{self, Reason, Settings, Step, marks, verdicts};
use tenon_planner::lifecycle::Cause;

use crate::clock::now;
use crate::readiness::steering;
use crate::requests::all;
use crate::shared::context::Context;
use crate::shared::drain;
use crate::shared::tasks::{Next, Tasks};
use consolidation::Consolidator;

const PAUSE: Duration = Duration::from_millis(250);
const PAUSE_WITH_NO_MOVE: Duration = Duration::from_secs(1);
const WAVE: &str = "the wave of evictions";
const RETRY_SOON: Next = Next::After(Duration::from_millis(100));

fn settings(context: &Context) -> Settings {
    Settings::of(&context.settings.decisions)
}

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, PAUSE);
    let mut consolidator = Consolidator::default();
    loop {
        tasks.next_pass().await;
        // A frozen table may hide a pod, a PDB or a budget that forbids what looks allowed.
        if context
            .cache
            .read(|cluster| cluster.observations.failed_watch(context.settings.watch_timeout, now()).is_some())
        {
            continue;
        }
        // Until its successors are bound, the room that a wave counts on looks free.
        let is_evicting = tasks.is_running(WAVE);
        let seen = context.cache.snapshot();
        context.cache.update(|cluster| cluster.observations.note_activity(&seen));
        drop(seen);
        let mut snapshot = context.cache.snapshot();
        if !is_evicting && consolidator.advance(&context, &snapshot, &mut tasks).await {
            snapshot = context.cache.snapshot();
        }
        let (input, config) = (snapshot.clone(), context.settings.decisions.clone());
        let judgement = match tokio::task::spawn_blocking(move || disruption::judge(&input, &config)).await {
            Ok(judgement) => judgement,
            Err(error) => return tracing::error!("deciding on disruptions failed: {error}"),
        };
        let decisions = &judgement.decisions;
        let is_busy = decisions.steps.iter().any(|(_, step)| !matches!(step, Step::Report(_)))
            || snapshot.nodes.iter().any(|node| node.move_id().is_some());
        tasks.set_pause(if is_busy { PAUSE } else { PAUSE_WITH_NO_MOVE });
        announce::findings(&context, &snapshot, &judgement);
        sync_taints(&context, &snapshot, &mut tasks);
        if let Err(error) =
            all(judgement.surplus.iter().map(|(at, why)| remove_surplus(&context, &snapshot.nodes[*at], why)).collect())
                .await
        {
            tracing::warn!("could not scale a static pool down: {error:#}");
        }
        let mut draining = Vec::new();
        for (index, step) in decisions.steps.clone() {
            let node = &snapshot.nodes[index];
            match step {
                Step::Report(_) => {}
                Step::Evict => draining.push(index),
                // An empty node has been unwanted for longer than a wave lasts.
                Step::Begin(reason, _) if is_evicting && reason != Reason::Empty => {}
                Step::MakeRoom(..) | Step::Hold | Step::Retire if is_evicting => {}
                Step::Begin(..) | Step::MakeRoom(..) | Step::Force(_) => {
                    if let Err(error) = take(&context, node, step).await {
                        tracing::warn!(node = node.name, "could not start a disruption: {error:#}");
                    }
                }
                step => {
                    let (context, own) = (context.clone(), node.clone());
                    tasks.spawn(&node.name, async move { take(&context, &own, step).await });
                }
            }
        }
        for (claim, edited) in verdicts::updates(&snapshot, &judgement, &mut consolidator.kept) {
            announce::verdicts(&context, &snapshot, &claim, &edited);
            let context = context.clone();
            tasks.spawn(&format!("verdicts of {}", claim.name_any()), async move {
                context.save_claim(&claim, &edited).await.map(|_| Next::Now)
            });
        }
        for pod in judgement.surge.restore {
            let context = context.clone();
            tasks.spawn(&pod.id(), async move { surge::restore(&context, &pod).await });
        }
        let (wave, aside) = (judgement.decisions.wave, judgement.surge.set_aside);
        if !wave.pods.is_empty() || !wave.opens.is_empty() || !aside.is_empty() {
            tasks.spawn(WAVE, waves::run(context.clone(), snapshot.clone(), draining, wave, aside));
        }
    }
}

/// This runs before any other step for the node, so nothing is removed that is not tainted.
fn sync_taints(context: &Arc<Context>, snapshot: &Snapshot, tasks: &mut Tasks) {
    for node in &snapshot.nodes {
        let Some((write, record)) = marks::taint(node, now()).zip(node.record.clone()) else { continue };
        let context = context.clone();
        tasks.spawn(&node.name, async move {
            drain::write(&context, &record, NodeChange::DisruptedTaint, &write).await.map(|()| Next::Now)
        });
    }
}

/// Writes on the claim what a step implies.
async fn mark(context: &Context, claim: &NodeClaim, step: &Step) -> Result<NodeClaim> {
    let mut edited = claim.clone();
    marks::apply(&mut edited, step, settings(context), now());
    context.save_claim(claim, &edited).await
}

async fn remove_surplus(context: &Context, node: &Node, why: &str) -> Result<()> {
    let Some(claim) = &node.claim else { return Ok(()) };
    context.delete_if_confirmed(node, claim, Cause::Surplus(why.to_owned())).await.map(drop)
}

async fn abandon(context: &Context, node: &Node, claim: &NodeClaim, why: String) -> Result<()> {
    let message = format!("Keeping the node: {why}");
    mark(context, claim, &Step::Abandon(why)).await?;
    let replaces = context.cache.snapshot().nodes.iter().flat_map(Node::replaces).any(|id| Some(id) == node.move_id());
    context.metrics.count_abandoned(claim, replaces);
    if node.disruption_reason() == Some(Reason::Underutilized.as_str()) {
        context.events.normal(node.reference(), "ConsolidationRejected", &message);
    }
    context.events.normal(node.reference(), "DisruptionAbandoned", &message);
    Ok(())
}

async fn take(context: &Context, node: &Node, step: Step) -> Result<Next> {
    let Some(claim) = &node.claim else { return Ok(Next::Now) };
    if let Step::Abandon(why) = step {
        return abandon(context, node, claim, why).await.map(|()| Next::Now);
    }
    if let Some(cause) = Cause::of_step(node, &step) {
        return delete(context, node, claim, &step, cause).await;
    }
    mark(context, claim, &step).await?;
    match (step, &node.record) {
        (Step::Begin(reason, why), _) => announce::beginning(context, node, reason, &why),
        (Step::MakeRoom(_, why), _) => context.events.normal(node.reference(), Reason::DaemonRepair.as_str(), &why),
        (step @ (Step::Hold | Step::Retire | Step::Release), Some(record)) => {
            drop(context.write_holds(record, &marks::holds(record, &step)).await?)
        }
        (Step::Open, Some(record)) if !steering::open(context, record).await? => return Ok(RETRY_SOON),
        _ => {}
    }
    Ok(Next::Now)
}

async fn delete(context: &Context, node: &Node, claim: &NodeClaim, step: &Step, cause: Cause) -> Result<Next> {
    match context.confirm(node, claim, cause).await? {
        Ok(deletion) => {
            mark(context, claim, step).await?;
            if let Step::Force(why) = step {
                context.events.warning(node.reference(), "Unhealthy", &format!("Deleting the node: {why}"));
            } else if let Some(reason) = node.disruption_reason() {
                announce::on_both(context, node, "DisruptionTerminating", &format!("Deleting its claim: {reason}"));
            }
            context.delete_claim(claim, deletion).await?;
        }
        Err(doubt) => match doubt.next_step(node) {
            Some(Step::Abandon(why)) => abandon(context, node, claim, why).await?,
            _ => return Ok(Next::After(Duration::from_secs(1))),
        },
    }
    Ok(Next::Now)
}
