//! Batches pending pods, plans for them and writes the claims.

pub mod daemon_sizes;
mod launch;
pub mod launch_batches;
mod useless;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::{Resource, ResourceExt};
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Node, Pool, Snapshot, Stage};
use tenon_planner::disruption::Reason;
use tenon_planner::lifecycle::claims;
use tenon_planner::node_options::static_nodes;
use tenon_planner::provision::batch::Batch;
use tenon_planner::provision::look_ahead;
use tenon_planner::{self as planner, Plan};
use tenon_provider::Price;
use tokio::time::Instant;

use crate::clock::rest_after;
use crate::requests::all;
use crate::shared::context::Context;
use daemon_sizes::DryRuns;

const MOST_NOMINATED: usize = 10;
const POLL: Duration = Duration::from_millis(200);

/// How long the scheduler may leave a pod off a node that has room before the user is told.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(context: Arc<Context>) {
    let mut changes = context.cache.changes();
    let mut batch = Batch::new(Instant::now().into());
    let mut dry_runs = DryRuns::default();
    loop {
        changes.mark_unchanged();
        let (looked, snapshot) = (Instant::now(), context.cache.snapshot());
        batch.observe(&snapshot, Instant::now().into());
        let next_look = looked + POLL.max(rest_after(looked.elapsed()));
        let settings = &context.settings;
        let due = Instant::from(batch.due(&settings.decisions));
        if Instant::now() >= due {
            if settings.dry_run_daemons && !snapshot.pending.is_empty() {
                dry_runs.size_unmeasured(&context, &snapshot).await;
            }
            let (started, outcome) = (Instant::now(), provision(&context).await);
            context.metrics.count_step("provisioner", started.elapsed(), outcome.is_err());
            if let Err(error) = outcome {
                tracing::warn!("provisioning failed, and will retry: {error:#}");
            }
            batch.close(Instant::now().into());
            continue;
        }
        drop(snapshot);
        tokio::select! {
            () = tokio::time::sleep_until(due) => {}
            _ = changes.changed() => tokio::time::sleep_until(due.min(next_look)).await,
        }
    }
}

async fn provision(context: &Context) -> Result<()> {
    let _launching = context.launching.lock().await;
    // First, as pods may use their room.
    let snapshot = context.cache.snapshot();
    create_all(context, static_nodes::due(&snapshot).iter().map(|new| claims::for_static(&snapshot, new)).collect())
        .await?;
    drop(snapshot);
    let (snapshot, mut plan, started) = loop {
        let snapshot = context.cache.snapshot();
        if snapshot.pending.is_empty() {
            context.metrics.set_unschedulable(0);
            return Ok(());
        }
        let (input, options, started) = (snapshot.clone(), context.settings.decisions.planner, Instant::now());
        let plan = tokio::task::spawn_blocking(move || planner::plan(&input, options)).await?;
        context.metrics.count_plan(&snapshot, &plan, started.elapsed());
        if !useless::learn(context, &snapshot, &plan).await {
            break (snapshot, plan, started);
        }
    };
    report(context, &snapshot, &plan);
    if plan.nodes.is_empty() {
        return Ok(());
    }
    let growths = look_ahead::enlarge(&snapshot, &mut plan, &context.settings.decisions);
    tracing::info!(
        nodes = plan.nodes.len(),
        pods = plan.nodes.iter().flat_map(|node| &node.pods).map(|(_, count)| count).sum::<u32>(),
        price_per_hour = f64::from(plan.price()),
        for_growth_per_hour = f64::from(growths.iter().map(|growth| growth.price).sum::<Price>()),
        lower_bound_per_hour = f64::from(plan.lower_bound),
        timed_out = plan.timed_out,
        seconds = started.elapsed().as_secs_f64(),
        "planned new nodes"
    );
    report_extra_launches(context, &snapshot, &plan);
    let claims = claims::for_plan(&snapshot, &plan, &growths);
    report_nominations(context, &snapshot, &plan, &claims);
    create_all(context, claims).await
}

/// Karpenter too gives only a few pods of a burst this event, as each is a write.
fn report_nominations(context: &Context, snapshot: &Snapshot, plan: &Plan, claims: &[NodeClaim]) {
    let mut queues = HashMap::new();
    let planned =
        plan.nodes.iter().zip(claims).flat_map(|(node, claim)| node.pods.iter().map(move |pods| (pods, claim)));
    let places =
        planned.flat_map(|((workload, count), claim)| std::iter::repeat_n((*workload, claim), *count as usize));
    let pods = places.filter_map(|(at, claim)| {
        Some((queues.entry(at).or_insert_with(|| snapshot.pending[at].pods.iter()).next()?, claim))
    });
    for (pod, claim) in pods.filter(|(pod, _)| pod.node.is_none()).take(MOST_NOMINATED) {
        context.events.normal(
            pod.reference(),
            "Nominated",
            &format!("It is planned for nodeclaim/{}", claim.name_any()),
        );
    }
}

/// Launches that a move's own plan did not have.
fn report_extra_launches(context: &Context, snapshot: &Snapshot, plan: &Plan) {
    for node in &plan.nodes {
        let was_provided_for = |old: &&Node| {
            let is_draining = old.claim.as_ref().is_some_and(|claim| claim.condition(keys::DRAINED).is_some());
            old.move_id().is_some() && (is_draining || old.disruption_reason() == Some(Reason::Underutilized.as_str()))
        };
        if let Some(old) = claims::origins(snapshot, node).into_iter().find(was_provided_for) {
            let message = format!("Launching {} too, as the room that was planned for its pods is gone", node.offering);
            context.events.normal(old.reference(), "ExtraLaunch", &message);
        }
    }
}

/// The caller holds `launching`.
pub async fn create_all(context: &Context, claims: Vec<NodeClaim>) -> Result<()> {
    let snapshot = &context.cache.snapshot();
    let create = |claim| async move {
        let claim: NodeClaim = context.create(claim).await?;
        let is_replaced = |old: &&Node| {
            old.move_id()
                .is_some_and(|id| claim.annotation(keys::REPLACES).is_some_and(|ids| ids.split(',').any(|it| it == id)))
        };
        context
            .metrics
            .count_creation(&claim, snapshot.nodes.iter().find(is_replaced).and_then(Node::disruption_reason));
        Ok(())
    };
    all(claims.iter().map(create).collect()).await
}

fn report(context: &Context, snapshot: &Snapshot, plan: &Plan) {
    for violation in &plan.rejected {
        tracing::error!("the checker refused a plan, which is a bug: {violation}");
    }
    for oversized in &plan.oversized_daemons {
        context.events.warning(snapshot.daemons[oversized.daemon].reference.clone(), "DaemonTooBig", &oversized.reason);
    }
    let has_no_types =
        |pool: &&Pool| pool.blocker().is_none() && !pool.instance_types.iter().any(|it| pool.allows_type(it));
    for pool in snapshot.pools.iter().filter(|_| !plan.unplaced.is_empty()).filter(has_no_types) {
        let message = "Its requirements allow no instance type that its class offers";
        context.events.warning(pool.source.object_ref(&()), "NoCompatibleInstanceTypes", message);
    }
    for unplaced in &plan.unplaced {
        for pod in snapshot.pending[unplaced.workload].pods.iter().rev().take(unplaced.count as usize) {
            context.events.warning(pod.reference(), "NoNodeFits", &unplaced.reason);
        }
    }
    let patience = PATIENCE + snapshot.queue_time();
    // A pod that has room causes no launch, so say why it is still waiting.
    for assignment in &plan.seats {
        let (node, workload) = (&snapshot.nodes[assignment.node], &snapshot.pending[assignment.workload]);
        let Some(pod) = workload.pods.first().filter(|_| node.stage == Stage::Serving && workload.leaving.is_none())
        else {
            continue;
        };
        let opened = node.claim.as_ref().and_then(|claim| claim.true_since(keys::INITIALIZED)).unwrap_or_default();
        let cause =
            match workload.shape.repelled_by(&node.overlooked_taints().cloned().collect::<Vec<_>>()) {
                Some(taint) if !node.is_temporary(taint) => {
                    format!("it has the taint {taint}, which its NodePool does not list in taints or startupTaints")
                }
                _ if node.record.as_ref().is_some_and(|record| record.hold().is_some()) => {
                    "Tenon is holding the node, and its events say why".to_owned()
                }
                _ if !duration::has_passed(patience, pod.created.max(opened), snapshot.now) => continue,
                _ => match node.expected_labels.iter().find(|(key, value)| {
                    node.record.as_ref().is_some_and(|record| record.labels.get(*key) != Some(value))
                }) {
                    Some((key, value)) => format!("nothing has set its expected label {key}={value}"),
                    None => "the scheduler's own event says why".to_owned(),
                },
            };
        let message = format!(
            "Node {} has room for this pod, so no node is launched for it, yet it is not bound: {cause}",
            node.name
        );
        context.events.warning(pod.reference(), "NotBound", &message);
    }
}
