//! Runs a pod under each runtime of a held node. A handler that is listed may still not work.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::{duration, keys};
use tenon_model::{Node, NodeRecord, Phase, Role, Runtime, Snapshot};
use tenon_planner::readiness::gate::probe_name;
use tenon_provider::setup::RuntimeKind;

use crate::shared::context::Context;
use crate::shared::own_pods;
use crate::shared::tasks::{Next, Tasks};

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Starts the probes of `wanted` classes, and removes those that have failed or served their purpose.
pub fn spawn_steps(context: &Arc<Context>, snapshot: &Snapshot, node: &Node, wanted: &[String], tasks: &mut Tasks) {
    let Some(record) = &node.record else { return };
    let is_held = record.boot.as_ref().is_some_and(|boot| boot.phase != Phase::Cleared);
    let runtimes = node.profile.iter().flat_map(|profile| &profile.runtimes).filter(|_| is_held);
    let current: Vec<(String, &Runtime)> = runtimes.map(|runtime| (probe_name(record, runtime), runtime)).collect();
    for pod in node.own_pods.iter().filter(|pod| pod.role == Some(Role::Probe) && pod.deleted_at.is_none()) {
        let has_failed = pod.phase == "Failed" && duration::has_passed(RETRY_AFTER, pod.created, snapshot.now);
        if has_failed || current.iter().all(|(name, _)| *name != pod.name) {
            let (context, pod) = (context.clone(), pod.clone());
            tasks.spawn(&pod.id(), async move { own_pods::delete(&context, &pod).await.map(|()| Next::Now) });
        }
    }
    for (name, runtime) in current.iter().filter(|(_, runtime)| wanted.contains(&runtime.class)) {
        if node.own_pods.iter().all(|pod| pod.name != *name) {
            let (context, record, pod) = (context.clone(), record.clone(), probe(context, record, name, runtime));
            tasks.spawn(name, async move {
                own_pods::create(&context, &record, pod).await.map(|()| Next::After(Duration::from_secs(1)))
            });
        }
    }
}

fn probe(context: &Context, node: &NodeRecord, name: &str, runtime: &Runtime) -> Value {
    let image = runtime.probe.image.as_ref().unwrap_or(&context.settings.pause_image);
    let is_pause =
        runtime.probe.image.is_none() || image.rsplit('/').next().is_some_and(|name| name.starts_with("pause"));
    let mut pod = own_pods::template(node, keys::ROLE_PROBE, name, image);
    pod["spec"]["nodeName"] = json!(node.name);
    pod["spec"]["runtimeClassName"] = json!(runtime.class);
    pod["spec"]["restartPolicy"] = json!("Never");
    pod["spec"]["containers"][0]["command"] = match runtime.probe.command.is_empty() {
        true if is_pause => json!(["/pause", "-v"]),
        true => json!(["true"]),
        false => json!(runtime.probe.command),
    };
    // As Sysbox's own pods ask for a user namespace: of containerd, and of CRI-O.
    if runtime.setup.kind == RuntimeKind::Sysbox {
        pod["spec"]["hostUsers"] = json!(false);
        pod["metadata"]["annotations"]["io.kubernetes.cri-o.userns-mode"] = json!("auto:size=65536");
    }
    pod
}
