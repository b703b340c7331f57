//! Takes each claim one step further: launch, register, hold, release, and in the end terminate.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::{Resource, ResourceExt};

use super::context::Context;
use super::tasks::{Next, Tasks};
use super::{hold, launch, registration, termination};
use crate::api::{NodeClaim, duration, keys};
use crate::cluster::{Node, Snapshot};
use crate::planner::gate::{Gate, Gatekeeper};

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(5 * 60);

enum Step {
    AddFinalizer,
    Launch,
    Register,
    Hold(Gate),
    Delete(String),
    Terminate,
}

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_millis(50));
    loop {
        tasks.next_pass().await;
        spawn_steps(&context, &context.cache.snapshot(), &mut tasks);
    }
}

fn spawn_steps(context: &Arc<Context>, snapshot: &Arc<Snapshot>, tasks: &mut Tasks) {
    let gatekeeper = Gatekeeper::new(snapshot);
    for (index, node) in snapshot.nodes.iter().enumerate() {
        let Some(claim) = node.claim.clone() else { continue };
        if let Some(step) = next_step(context, snapshot, &gatekeeper, node, &claim) {
            let (context, snapshot) = (context.clone(), snapshot.clone());
            tasks.spawn(&claim.name_any(), async move { take(step, &context, &snapshot.nodes[index], &claim).await });
        }
    }
}

fn next_step<'a>(
    context: &Context,
    snapshot: &Snapshot,
    gatekeeper: &Gatekeeper<'a>,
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
        return Some(if is_late {
            Step::Delete(format!("it was not launched in {LAUNCH_TIMEOUT:?}"))
        } else {
            Step::Launch
        });
    }
    let timeout = context.settings.registration_timeout;
    match &node.record {
        None if claim.is(keys::REGISTERED) => Some(Step::Delete("its Node is gone".to_owned())),
        None => duration::has_passed(timeout, claim.true_since(keys::LAUNCHED).unwrap_or(created), snapshot.now)
            .then(|| Step::Delete(format!("its node did not join the cluster in {timeout:?}"))),
        Some(record) if record.deleting => Some(Step::Delete("its Node is being deleted".to_owned())),
        Some(_) if !claim.is(keys::REGISTERED) => Some(Step::Register),
        Some(_) if !claim.is(keys::INITIALIZED) => Some(Step::Hold(gatekeeper.gate(node))),
        Some(_) => None,
    }
}

async fn take(step: Step, context: &Context, node: &Node, claim: &NodeClaim) -> Result<Next> {
    match (step, &node.record) {
        (Step::AddFinalizer, _) => drop(context.set_finalizer(claim, keys::FINALIZER, true).await?),
        (Step::Launch, _) => launch::launch(context, claim).await?,
        (Step::Register, Some(record)) => registration::register(context, claim, record).await?,
        (Step::Hold(gate), Some(record)) => return hold::advance(context, node, claim, record, gate).await,
        (Step::Register | Step::Hold(_), None) => {}
        (Step::Delete(why), _) => {
            context.events.warning(claim.object_ref(&()), "Deleting", &format!("Deleting the claim: {why}"));
            context.delete_claim(claim, &why).await?;
        }
        (Step::Terminate, _) => return termination::advance(context, node, claim).await,
    }
    Ok(Next::Now)
}
