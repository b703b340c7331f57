//! Writes the hint that names a pending pod's node, and withdraws those that have gone stale.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tenon_api::{duration, keys};
use tenon_model::{Node, Pod, Stage};

use crate::requests::timed;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

/// A pod that is still unbound this long after its node opened is not going there.
const STALE_AFTER: Duration = Duration::from_secs(30);

/// The version makes this fail rather than overwrite a nomination that the scheduler has just made.
pub async fn nominate(context: &Context, pod: &Pod, node: Option<&str>) -> Result<()> {
    let patch = json!({
        "metadata": {"resourceVersion": pod.version, "annotations": {keys::NOMINATED: node}},
        "status": {"nominatedNodeName": node},
    });
    let pods = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
    let written = timed(pods.patch_status(&pod.name, &PatchParams::default(), &Patch::Merge(patch))).await?;
    context.cache.update(|cluster| cluster.written(written));
    Ok(())
}

/// Withdraws Tenon's nominations for nodes that are gone, leaving, or open and not taken up.
pub async fn withdraw_stale(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_secs(1));
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
        let patience = STALE_AFTER + snapshot.queue_time();
        let is_current = |node: &&Node| {
            let opened = node.claim.as_ref().and_then(|claim| claim.true_since(keys::INITIALIZED));
            let is_new = opened.is_some_and(|opened| !duration::has_passed(patience, opened, snapshot.now));
            node.stage == Stage::Starting || (node.stage == Stage::Serving && is_new)
        };
        let current: HashSet<&String> = snapshot.nodes.iter().filter(is_current).map(|node| &node.name).collect();
        let stale = snapshot
            .pending
            .iter()
            .filter(|workload| workload.nominated.as_ref().is_some_and(|name| !current.contains(name)));
        for pod in stale.flat_map(|workload| &workload.pods).filter(|pod| pod.is_steered) {
            let (context, pod) = (context.clone(), pod.clone());
            tasks.spawn(&pod.id(), async move { nominate(&context, &pod, None).await.map(|()| Next::Now) });
        }
    }
}
