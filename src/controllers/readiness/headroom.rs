//! Keeps placeholder pods in the room that is meant for future daemons.
//!
//! No workload can preempt them, and so neither can a daemon with no priority. Tenon makes them give
//! way itself, behind a cordon, where only daemons can take the room.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use serde_json::json;
use tenon_api::keys;
use tenon_cluster::NodeChange;
use tenon_model::{Node, NodeRecord, Pod, Stage};
use tenon_planner::readiness::gate::GateChecker;
use tenon_planner::readiness::headroom;
use tenon_provider::{PODS, Resources};

use super::hold;
use crate::clock::now;
use crate::requests::status_code;
use crate::shared::context::Context;
use crate::shared::own_pods;
use crate::shared::tasks::{Next, Tasks};

const PRIORITY_CLASS: &str = keys::HEADROOM_PRIORITY;
/// The highest that a user's class can have.
const PRIORITY: i32 = 1_000_000_000;
/// A daemon that is not bound by then is pending for some other reason than room.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

enum Step {
    Hold,
    Delete(Vec<Arc<Pod>>),
    Create(Vec<Resources>),
    Release,
}

pub fn spawn_step<'a>(context: &Arc<Context>, checker: &GateChecker<'a>, node: &'a Node, tasks: &mut Tasks) {
    let Some(record) = node.record.clone() else { return };
    if let Some(step) = next_step(checker, node, &record) {
        let context = context.clone();
        tasks.spawn(&format!("headroom of {}", node.name), async move {
            take(&context, &record, step).await.map(|()| Next::Now)
        });
    }
}

fn next_step<'a>(checker: &GateChecker<'a>, node: &'a Node, record: &NodeRecord) -> Option<Step> {
    let is_ours = record.hold() == Some(keys::HOLD_HEADROOM);
    if is_ours && !record.is_briefly_held(now()) {
        return Some(Step::Release);
    }
    let has_joined = node.claim.as_ref().is_none_or(|claim| claim.is(keys::REGISTERED));
    if !record.ready || !has_joined || node.stage == Stage::Leaving {
        return None;
    }
    let target = headroom::target(checker, node);
    let mut lacking: Vec<Resources> = headroom::placeholders(&target).collect();
    let mut surplus = Vec::new();
    for pod in node.placeholders().filter(|pod| pod.deleted_at.is_none()) {
        match lacking.iter().position(|requests| *requests == pod.shape.requests && !pod.finished) {
            Some(position) => drop(lacking.remove(position)),
            None => surplus.push(pod.clone()),
        }
    }
    if !surplus.is_empty() {
        let is_wanted = node.profile.as_ref().is_some_and(|profile| profile.headroom != Resources::default());
        let frees_room = surplus.iter().any(|pod| pod.node.is_some() && !pod.finished);
        return Some(if is_wanted && frees_room && !record.cordoned { Step::Hold } else { Step::Delete(surplus) });
    }
    if !lacking.is_empty() {
        return Some(Step::Create(lacking));
    }
    let is_awaited = |pod: &Arc<Pod>| pod.shape.requests.fits_in(&node.free());
    (is_ours && headroom::is_kept(node, &target) && !node.waiting_daemons.iter().any(is_awaited))
        .then_some(Step::Release)
}

async fn take(context: &Context, node: &NodeRecord, step: Step) -> Result<()> {
    match step {
        Step::Hold => context.noting(
            node,
            NodeChange::Cordon,
            context.patch_node(node, hold::closing(keys::HOLD_HEADROOM, Some(now() + LONGEST_HOLD))).await,
        )?,
        Step::Release => context.noting(node, NodeChange::Cordon, hold::release(context, node).await)?,
        Step::Delete(pods) => {
            for pod in pods {
                own_pods::delete(context, &pod).await?;
            }
        }
        Step::Create(placeholders) => {
            ensure_priority_class(context).await?;
            for requests in placeholders {
                own_pods::create(context, node, placeholder(context, node, &requests)).await?;
            }
        }
    }
    Ok(())
}

/// It goes through the scheduler, which would otherwise give its room to another pod at the same moment.
fn placeholder(context: &Context, node: &NodeRecord, requests: &Resources) -> serde_json::Value {
    let name = format!("tenon-headroom-{:012x}", fastrand::u64(..1 << 48));
    let mut pod = own_pods::template(node, keys::ROLE_HEADROOM, &name, &context.settings.pause_image);
    let pin = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]});
    pod["spec"]["affinity"] =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}});
    pod["spec"]["priorityClassName"] = json!(PRIORITY_CLASS);
    for (name, amount) in requests.to_quantities().into_iter().filter(|(name, _)| name != PODS) {
        pod["spec"]["containers"][0]["resources"]["requests"][name] = json!(amount);
    }
    pod
}

async fn ensure_priority_class(context: &Context) -> Result<()> {
    if context.cache.read(|cluster| cluster.priority_classes.named(PRIORITY_CLASS).is_some()) {
        return Ok(());
    }
    let class: PriorityClass = serde_json::from_value(json!({
        "metadata": {"name": PRIORITY_CLASS},
        "value": PRIORITY,
        "preemptionPolicy": "Never",
        "description": "Keeps room free for DaemonSets",
    }))?;
    match context.create(&class).await {
        Err(error) if status_code(&error) != Some(409) => Err(error),
        _ => Ok(()),
    }
}
