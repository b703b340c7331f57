//! Takes each claim one step further: register, hold, release, and in the end terminate.

mod claimless;
pub mod interruptions;
pub mod orphans;
mod registration;
mod reservations;
mod termination;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_cluster::NodeChange;
use tenon_model::{Node, Snapshot};
use tenon_planner::lifecycle::{self, Step, next_step};
use tenon_planner::readiness::gate::GateChecker;
use tenon_provider::labels;

use crate::readiness::opening::{self, Opener};
use crate::readiness::{startup, steering};
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

const PAUSE: Duration = Duration::from_millis(150);
/// After a pass in which no claim needed anything.
const PAUSE_AT_REST: Duration = Duration::from_millis(400);
const AFTER_DOUBT: Next = Next::After(Duration::from_secs(2));

pub async fn run(context: Arc<Context>) {
    let (mut tasks, mut opener) = (Tasks::new(&context, PAUSE), Opener::default());
    loop {
        tasks.next_pass().await;
        spawn_steps(&context, &context.cache.snapshot(), &mut opener, &mut tasks);
    }
}

fn spawn_steps(context: &Arc<Context>, snapshot: &Snapshot, opener: &mut Opener, tasks: &mut Tasks) {
    let checker = GateChecker::new(snapshot, context.settings.decisions.brief_hold);
    let (ahead, mut ready) = (steering::opening_ahead(context, &checker), Vec::new());
    tasks.set_pause(PAUSE_AT_REST);
    for node in &snapshot.nodes {
        if let Some(provider_id) = lifecycle::claimless::due(node).map(str::to_owned) {
            let (context, name) = (context.clone(), node.name.clone());
            tasks
                .spawn(&format!("Node {name}"), async move { claimless::advance(&context, &name, &provider_id).await });
        }
        let Some(claim) = node.claim.clone() else { continue };
        spawn_refusal_steps(context, node, &claim, tasks);
        let Some(step) = next_step(&checker, node, &context.settings.decisions) else { continue };
        tasks.set_pause(PAUSE);
        if let Step::Start(start) = &step
            && let Some(opening) = opening::of(context, node, start, ahead.contains(node.name.as_str()))
        {
            ready.push(opening);
            continue;
        }
        // Steps can queue for seconds, so they must not each keep a whole snapshot alive.
        let released_for = checker.early_release(node).map(str::to_owned);
        let (context, node) = (context.clone(), node.clone());
        tasks.spawn(&claim.name_any(), async move { take(step, &context, &node, &claim, released_for).await });
    }
    steering::bind_daemons(context, snapshot, tasks);
    opener.advance(context, snapshot, ready, tasks);
}

/// These have a backoff of their own, so that a label that is refused does not slow the node's start.
fn spawn_refusal_steps(context: &Arc<Context>, node: &Node, claim: &Arc<NodeClaim>, tasks: &mut Tasks) {
    let Some(record) = node.record.clone().filter(|_| node.refusal.is_some() && !claim.is_deleting()) else { return };
    let (retry_context, retried, of_node) = (context.clone(), claim.clone(), record.clone());
    if claim.is(keys::REGISTERED) {
        tasks.spawn(&format!("labels of {}", claim.name_any()), async move {
            let (context, record) = (retry_context, of_node);
            registration::catch_up(&context, &retried, &record).await?;
            if record.labels.contains_key(labels::INITIALIZED) {
                context.note_refusal(&record, NodeChange::InitializedLabel, None);
            }
            if context.cache.read(|cluster| cluster.observations.refusals(&record.name).next().is_none()) {
                context
                    .update_claim(&retried, |status, now| status.conditions.set_true(keys::WRITES_ACCEPTED, now))
                    .await?;
            }
            Ok(Next::After(Duration::from_secs(5)))
        });
    }
    if claim.condition(keys::WRITES_ACCEPTED).is_none_or(|shown| Some(&shown.message) != node.refusal.as_ref()) {
        let (context, claim, refusal) = (context.clone(), claim.clone(), node.refusal.clone());
        tasks.spawn(&format!("condition of {}", claim.name_any()), async move {
            context
                .update_claim(&claim, |status, now| {
                    status.conditions.set_unless(keys::WRITES_ACCEPTED, "Refused", refusal.as_deref(), now)
                })
                .await?;
            Ok(Next::Now)
        });
    }
}

async fn take(
    step: Step,
    context: &Context,
    node: &Node,
    claim: &NodeClaim,
    released_for: Option<String>,
) -> Result<Next> {
    match (step, &node.record) {
        (Step::AddFinalizer, _) => drop(context.set_finalizer(claim, keys::FINALIZER, true).await?),
        (Step::Register, Some(record)) => registration::register(context, claim, record).await?,
        (Step::Start(start), Some(record)) => {
            return startup::advance(context, node, claim, record, start, released_for).await;
        }
        (Step::LetIn(write, pod), Some(record)) => {
            context.write_holds(record, &write).await?;
            let message =
                format!("Lifting the hold for a moment: only the cordon keeps out {pod}, which tolerates its taints");
            context.events.normal(record.reference(), "HoldCapped", &message);
        }
        (Step::HoldAgain(write), Some(record)) => drop(context.write_holds(record, &write).await?),
        (Step::OpenWithout(lack), Some(record)) => return startup::open_without(context, record, &lack).await,
        (Step::Register | Step::Start(_) | Step::LetIn(..) | Step::HoldAgain(_) | Step::OpenWithout(_), None) => {}
        (Step::Delete(cause), _) => {
            return Ok(context.delete_if_confirmed(node, claim, cause).await?.map_or(Next::Now, |_| AFTER_DOUBT));
        }
        (Step::Terminate, _) => return termination::advance(context, node, claim).await,
    }
    Ok(Next::Now)
}
