//! Takes each claim one step further: register, hold, release, and in the end terminate.

pub mod interruptions;
pub mod orphans;
mod registration;
mod termination;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::{Resource, ResourceExt};
use tenon_api::{NodeClaim, duration, keys};
use tenon_cluster::NodeChange;
use tenon_model::{Node, Snapshot};
use tenon_planner::readiness::gate::{Gate, GateChecker, missing_device};
use tenon_provider::labels;

use crate::pools::backoff;
use crate::readiness::opening::{self, Opener};
use crate::readiness::startup;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(5 * 60);

const PAUSE: Duration = Duration::from_millis(150);
/// After a pass in which no claim needed anything.
const PAUSE_AT_REST: Duration = Duration::from_millis(400);

enum Step {
    AddFinalizer,
    Register,
    /// With the pod for whose sake the node opens early.
    Hold(Gate, Option<String>),
    /// It failed to start, which counts against its pool.
    GiveUp(String),
    Delete(String),
    Terminate,
}

pub async fn run(context: Arc<Context>) {
    let (mut tasks, mut opener) = (Tasks::new(&context, PAUSE), Opener::default());
    loop {
        tasks.next_pass().await;
        spawn_steps(&context, &context.cache.snapshot(), &mut opener, &mut tasks);
    }
}

fn spawn_steps(context: &Arc<Context>, snapshot: &Snapshot, opener: &mut Opener, tasks: &mut Tasks) {
    let checker = GateChecker::new(snapshot, context.settings.decisions.brief_hold);
    let mut ready = Vec::new();
    tasks.set_pause(PAUSE_AT_REST);
    for node in &snapshot.nodes {
        let Some(claim) = node.claim.clone() else { continue };
        spawn_refusal_steps(context, node, &claim, tasks);
        let Some(step) = next_step(context, snapshot, &checker, node, &claim) else { continue };
        tasks.set_pause(PAUSE);
        if matches!(&step, Step::Hold(gate, _) if opening::is_ready(context, node, gate)) {
            ready.extend(node.record.clone());
            continue;
        }
        // Steps can queue for seconds, so they must not each keep a whole snapshot alive.
        let daemon_timeout = snapshot.daemon_timeout(node, context.settings.decisions.daemon_timeout);
        let (context, node) = (context.clone(), node.clone());
        tasks.spawn(&claim.name_any(), async move { take(step, &context, &node, &claim, daemon_timeout).await });
    }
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

fn next_step<'a>(
    context: &Context,
    snapshot: &Snapshot,
    checker: &GateChecker<'a>,
    node: &'a Node,
    claim: &NodeClaim,
) -> Option<Step> {
    let created = claim.creation_timestamp().map_or(snapshot.now, |time| time.0);
    let has_finalizer = claim.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER);
    if claim.is_deleting() {
        return has_finalizer.then_some(Step::Terminate);
    }
    if !has_finalizer {
        return Some(Step::AddFinalizer);
    }
    if claim.provider_id().is_none() {
        let is_late = duration::has_passed(LAUNCH_TIMEOUT, created, snapshot.now);
        return is_late.then(|| Step::Delete(format!("it was not launched in {LAUNCH_TIMEOUT:?}")));
    }
    let timeout = context.settings.decisions.registration_timeout;
    match &node.record {
        None if claim.is(keys::REGISTERED) => Some(Step::Delete("its Node is gone".to_owned())),
        None => duration::has_passed(timeout, claim.true_since(keys::LAUNCHED).unwrap_or(created), snapshot.now)
            .then(|| Step::GiveUp(format!("its node did not join the cluster in {timeout:?}"))),
        Some(record) if record.deleting => Some(Step::Delete("its Node is being deleted".to_owned())),
        Some(_) if !claim.is(keys::REGISTERED) => Some(Step::Register),
        Some(_) if !claim.is(keys::INITIALIZED) => {
            let (gate, timeout) = (checker.gate(node), context.settings.decisions.initialization_timeout);
            let joined = claim.true_since(keys::REGISTERED).unwrap_or(created);
            let cause = match &gate {
                Gate::Booting(cause) | Gate::Probing(_, cause) => Some(cause.clone()),
                _ => missing_device(node).map(|device| format!("it does not advertise {device}")),
            };
            // A replacement would meet the same refusal.
            let is_late = duration::has_passed(timeout, joined, snapshot.now) && node.refusal.is_none();
            Some(match cause.filter(|_| is_late) {
                Some(cause) => Step::GiveUp(format!("its node did not open in {timeout:?}: {cause}")),
                None => Step::Hold(gate, checker.early_release(node).map(str::to_owned)),
            })
        }
        Some(_) => None,
    }
}

async fn take(step: Step, context: &Context, node: &Node, claim: &NodeClaim, daemon_timeout: Duration) -> Result<Next> {
    match (step, &node.record) {
        (Step::AddFinalizer, _) => drop(context.set_finalizer(claim, keys::FINALIZER, true).await?),
        (Step::Register, Some(record)) => registration::register(context, claim, record).await?,
        (Step::Hold(gate, released_for), Some(record)) => {
            return startup::advance(context, node, claim, record, gate, released_for, daemon_timeout).await;
        }
        (Step::Register | Step::Hold(..), None) => {}
        (Step::GiveUp(why), _) => {
            backoff::record_failure(context, claim, &why);
            context.events.warning(claim.object_ref(&()), "Deleting", &format!("Deleting the claim: {why}"));
            context.delete_claim(claim, &why).await?;
        }
        (Step::Delete(why), _) => {
            context.events.warning(claim.object_ref(&()), "Deleting", &format!("Deleting the claim: {why}"));
            context.delete_claim(claim, &why).await?;
        }
        (Step::Terminate, _) => return termination::advance(context, node, claim).await,
    }
    Ok(Next::Now)
}
