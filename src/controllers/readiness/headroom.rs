//! Creates and deletes the placeholder pods that keep room for future daemons.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use serde_json::json;
use tenon_api::keys;
use tenon_model::{Node, NodeRecord};
use tenon_planner::readiness::gate::GateChecker;
use tenon_planner::readiness::headroom::{self, Step};
use tenon_provider::{PODS, Resources};

use crate::requests::status_code;
use crate::shared::context::Context;
use crate::shared::own_pods;
use crate::shared::tasks::{Next, Tasks};

const PRIORITY_CLASS: &str = keys::HEADROOM_PRIORITY;
/// The highest that a user's class can have.
const PRIORITY: i32 = 1_000_000_000;

pub fn spawn_step<'a>(context: &Arc<Context>, checker: &GateChecker<'a>, node: &'a Node, tasks: &mut Tasks) {
    let Some(record) = node.record.clone() else { return };
    if let Some(step) = headroom::next_step(checker, node, &record) {
        let context = context.clone();
        tasks.spawn(&format!("headroom of {}", node.name), async move {
            take(&context, &record, step).await.map(|()| Next::Now)
        });
    }
}

async fn take(context: &Context, node: &NodeRecord, step: Step) -> Result<()> {
    match step {
        Step::Hold(write) => drop(context.write_holds(node, &write).await?),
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
