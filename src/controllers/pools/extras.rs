//! Keeps the status of CapacityBuffers, NodeOverlays and Discounts, and of an operator's orders.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tenon_api::capacity_buffer::CapacityBufferStatus;
use tenon_api::{CapacityBuffer, keys};
use tenon_model::Features;
use tenon_planner::commitments::Ledger;
use tenon_planner::provision::buffers;
use tenon_provider::condition::Truth;

use super::orders;
use crate::clock::now;
use crate::requests::timed;
use crate::shared::context::{Context, clear_missing};
use crate::shared::tasks::{Next, Tasks};

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_secs(1));
    loop {
        tasks.next_pass().await;
        orders::review(&context, &mut tasks);
        review_buffers(&context, &mut tasks);
        review_overlays(&context, &mut tasks);
        review_discounts(&context, &mut tasks);
    }
}

fn review_buffers(context: &Arc<Context>, tasks: &mut Tasks) {
    let all: Vec<Arc<CapacityBuffer>> = context.cache.read(|cluster| cluster.buffers.values().cloned().collect());
    let Some(standing) = all.first().map(|_| buffers::standing(&context.cache.snapshot())) else { return };
    for buffer in all {
        if !context.settings.features.capacity_buffer {
            context.events.warning(buffer.object_ref(&()), "Unsupported", &Features::is_off(Features::CAPACITY_BUFFER));
            continue;
        }
        let (context, status) = (context.clone(), buffer_status(context, &buffer, &standing));
        if buffer.status.as_ref() != Some(&status) {
            let key = format!("CapacityBuffer {}/{}", buffer.namespace().unwrap_or_default(), buffer.name_any());
            tasks.spawn(&key, async move { set_buffer_status(&context, &buffer, &status).await.map(|()| Next::Now) });
        }
    }
}

fn buffer_status(context: &Context, buffer: &CapacityBuffer, standing: &HashMap<String, u32>) -> CapacityBufferStatus {
    let (mut conditions, now) = (buffer.status.clone().unwrap_or_default().conditions, now());
    let resolved = context.cache.read(|cluster| cluster.resolve_buffer(buffer));
    let (truth, reason, message) = match &resolved {
        Ok(_) => (Truth::True, "Resolved", ""),
        Err(problem) => (Truth::False, problem.reason, problem.message.as_str()),
    };
    conditions.set(keys::READY_FOR_PROVISIONING, truth, reason, message, now);
    let resolved = resolved.ok();
    let pods = resolved.as_ref().map(|resolved| &resolved.pods);
    let (truth, reason, message) = match pods
        .map(|pods| (pods.count, standing.get(&pods.id()).copied().unwrap_or(pods.count)))
    {
        None => (Truth::False, "NotReadyForProvisioning", String::new()),
        Some((0, _)) => (Truth::False, "BufferEmpty", String::new()),
        Some((_, 0)) => (Truth::True, "FitsExistingCapacity", String::new()),
        Some((all, short)) => (Truth::False, "RequiresNewCapacity", format!("{short} of its {all} pods have no room")),
    };
    conditions.set(keys::PROVISIONING, truth, reason, &message, now);
    conditions.observe(buffer.metadata.generation);
    CapacityBufferStatus {
        pod_template_ref: buffer.spec.pod_template_ref.clone().filter(|_| pods.is_some()),
        replicas: pods.map(|pods| pods.count.cast_signed()),
        pod_template_generation: resolved.as_ref().and_then(|resolved| resolved.generation),
        provisioning_strategy: Some(buffer.spec.provisioning_strategy.clone()),
        conditions,
    }
}

async fn set_buffer_status(context: &Context, buffer: &CapacityBuffer, status: &CapacityBufferStatus) -> Result<()> {
    let mut status = json!(status);
    clear_missing(&json!(buffer.status), &mut status);
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": buffer.resource_version()}, "status": status}));
    let api = Api::<CapacityBuffer>::namespaced(context.client.clone(), &buffer.namespace().unwrap_or_default());
    let written = timed(api.patch_status(&buffer.name_any(), &PatchParams::default(), &patch)).await?;
    context.cache.update(|cluster| cluster.written(written));
    Ok(())
}

fn review_overlays(context: &Arc<Context>, tasks: &mut Tasks) {
    let all: Vec<_> = context.cache.read(|cluster| cluster.overlays.values().cloned().collect());
    let Some(refused) = all.first().map(|_| context.cache.read(|cluster| cluster.refused_overlays())) else { return };
    for row in all {
        let (name, mut status) = (row.source.name_any(), row.source.status.clone().unwrap_or_default());
        if !context.settings.features.node_overlay {
            context.events.warning(
                row.source.object_ref(&()),
                "Unsupported",
                &Features::is_off(Features::NODE_OVERLAY),
            );
            continue;
        }
        let (reason, message) = refused.get(&name).map(|(reason, message)| (*reason, message.as_str())).unzip();
        status.conditions.set_unless(keys::VALIDATION_SUCCEEDED, reason.unwrap_or_default(), message, now());
        status.conditions.derive_ready(&[keys::VALIDATION_SUCCEEDED], now());
        status.conditions.observe(row.source.metadata.generation);
        if row.source.status.as_ref() != Some(&status) {
            let context = context.clone();
            tasks.spawn(&format!("NodeOverlay {name}"), async move {
                context.set_status(&row.source, row.source.status.as_ref(), &status).await.map(|_| Next::Now)
            });
        }
    }
}

fn review_discounts(context: &Arc<Context>, tasks: &mut Tasks) {
    let all: Vec<_> = context.cache.read(|cluster| cluster.discounts.values().cloned().collect());
    let Some(snapshot) = all.first().map(|_| context.cache.snapshot()) else { return };
    let refused = context.cache.read(|cluster| cluster.refused_discounts(&snapshot.pools, now()));
    let uses = Ledger::new(&snapshot).uses(&snapshot);
    for row in all {
        let (name, mut status) = (row.source.name_any(), row.source.status.clone().unwrap_or_default());
        let (reason, message) = refused.get(&name).map(|(reason, message)| (*reason, message.as_str())).unzip();
        status.conditions.set_unless("Ready", reason.unwrap_or_default(), message, now());
        status.conditions.observe(row.source.metadata.generation);
        status.used = uses.iter().find(|(its, ..)| *its == name).map(|(_, all, used)| all.describe_use(*used));
        if row.source.status.as_ref() != Some(&status) {
            let context = context.clone();
            tasks.spawn(&format!("Discount {name}"), async move {
                context.set_status(&row.source, row.source.status.as_ref(), &status).await.map(|_| Next::Now)
            });
        }
    }
}
