//! Writes the taints and deletion costs that let nodes empty by themselves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tenon_api::keys;
use tenon_model::{DeletionCost, Pod};
use tenon_planner::attrition::{self, PAUSE};
use tokio::time::Instant;

use crate::requests::{CONCURRENT_WRITES, is_stale, timed};
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

const FIELD_MANAGER: &str = "tenon-attrition";
/// A pod whose cost could not be written is left alone for this long.
const AFTER_FAILURE: Duration = Duration::from_secs(5 * 60);

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, PAUSE);
    let mut failed: HashMap<String, Instant> = HashMap::new();
    loop {
        tasks.next_pass().await;
        failed.retain(|_, since| since.elapsed() < AFTER_FAILURE);
        let (snapshot, costs) = (context.cache.snapshot(), context.cache.read(|it| it.deletion_costs.clone()));
        let (input, config, left_alone) = (snapshot.clone(), context.settings.decisions.clone(), failed.clone());
        let decide = move || attrition::next_writes(&input, &costs, &config, |pod| !left_alone.contains_key(&pod.uid));
        let writes = match tokio::task::spawn_blocking(decide).await {
            Ok(writes) => writes,
            Err(error) => return tracing::error!("deciding on attrition failed: {error}"),
        };
        for (index, write) in writes.nodes {
            let (context, Some(record)) = (context.clone(), snapshot.nodes[index].record.clone()) else { continue };
            tasks.spawn(&snapshot.nodes[index].name, async move {
                context.patch_node(&record, write.merged(&record)).await.map(|()| Next::Now)
            });
        }
        let applies: Vec<_> = writes.pods.iter().map(|(pod, cost)| set_cost(&context, pod, *cost)).collect();
        let outcomes: Vec<Result<()>> = futures::stream::iter(applies).buffered(CONCURRENT_WRITES).collect().await;
        if let Some(error) = outcomes.iter().filter_map(|it| it.as_ref().err()).find(|error| !is_stale(error)) {
            tracing::warn!("could not set a pod's deletion cost: {error:#}");
        }
        let refused = writes.pods.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_err());
        failed.extend(refused.map(|((pod, _), _)| (pod.uid.clone(), Instant::now())));
    }
}

/// An apply that is not forced fails on a cost that someone else has set, however far the cache lags.
/// Through the status it needs no permission to change a pod's spec.
async fn set_cost(context: &Context, pod: &Pod, cost: Option<i32>) -> Result<()> {
    let mut object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod.name, "uid": pod.uid}});
    if let Some(cost) = cost.map(|cost| cost.to_string()) {
        object["metadata"]["annotations"] = json!({keys::DELETION_COST: cost, keys::OWN_DELETION_COST: cost});
    }
    let pods = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
    let written =
        timed(pods.patch_status(&pod.name, &PatchParams::apply(FIELD_MANAGER), &Patch::Apply(object))).await?;
    let stored = DeletionCost::of(written.annotations());
    context.cache.update(|cluster| cluster.written(written));
    let is_left = cost.is_none() && matches!(stored, Some(DeletionCost::Tenons(_)));
    anyhow::ensure!(!is_left, "the cost on {} is a copy of Tenon's, which someone else owns", pod.id());
    Ok(())
}
