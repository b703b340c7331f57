//! Compares the cloud with the cluster, and removes what has lost its other half: instances
//! without claims, claims without instances, and Nodes without either.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use kube::{Api, ResourceExt};
use tenon_provider::{Instance, InstanceState, Taint, labels};

use super::context::{Context, timed};
use super::termination;
use crate::api::{NodeClaim, keys};
use crate::cluster::Node;

pub async fn run(context: Arc<Context>) {
    loop {
        if let Err(error) = sweep(&context).await {
            tracing::warn!("the sweep for orphans failed, and will retry: {error:#}");
        }
        tokio::time::sleep(context.settings.sweep_interval).await;
    }
}

async fn sweep(context: &Context) -> Result<()> {
    let instances = context.provider.list().await?;
    let snapshot = context.cache.snapshot();
    let claims: Vec<Arc<NodeClaim>> = snapshot.nodes.iter().filter_map(|node| node.claim.clone()).collect();
    let mut results = Vec::new();
    if !orphans(&instances, claims.iter().map(|claim| &**claim)).is_empty() {
        // A claim is stored before its launch, so a list taken after the instances' has every
        // claim that could own one. The cache is not trusted with this.
        let stored = timed(Api::<NodeClaim>::all(context.client.clone()).list(&Default::default())).await?;
        for orphan in orphans(&instances, stored.iter()) {
            tracing::warn!(provider_id = orphan.provider_id, "terminating an instance that no claim owns");
            results.push(context.provider.terminate(&orphan.provider_id).await.map_err(Into::into));
        }
    }
    let listed: HashSet<&str> = instances.iter().map(|instance| instance.provider_id.as_str()).collect();
    for node in &snapshot.nodes {
        results.push(remove_if_vanished(context, node, &listed).await);
    }
    results.into_iter().collect()
}

/// Live instances whose claim is gone, or has recorded a different instance.
fn orphans<'a, 'b>(instances: &'a [Instance], claims: impl Iterator<Item = &'b NodeClaim>) -> Vec<&'a Instance> {
    let recorded: HashMap<String, Option<&str>> =
        claims.map(|claim| (claim.uid().unwrap_or_default(), claim.provider_id())).collect();
    // A claim restored from a backup has a new UID, and still owns the instance that it names.
    let named: HashSet<&str> = recorded.values().flatten().copied().collect();
    let is_owned = |instance: &Instance| {
        named.contains(instance.provider_id.as_str()) || recorded.get(&instance.claim_uid) == Some(&None)
    };
    instances.iter().filter(|instance| instance.state.is_live() && !is_owned(instance)).collect()
}

async fn remove_if_vanished(context: &Context, node: &Node, listed: &HashSet<&str>) -> Result<()> {
    match (&node.claim, &node.record) {
        (Some(claim), record) if !claim.is_deleting() => {
            let Some(id) = claim.provider_id().filter(|id| !listed.contains(id)) else { return Ok(()) };
            // A kubelet that still reports is better evidence than a cloud that cannot find its machine.
            let is_ready = record.as_ref().is_some_and(|record| record.ready);
            let has_ended = match context.provider.get(id).await? {
                Some(instance) => instance.state == InstanceState::Terminated,
                None => !is_ready && termination::is_gone(context, claim, id).await?,
            };
            if has_ended { context.delete_claim(claim, "its instance is gone").await } else { Ok(()) }
        }
        (None, Some(record)) if record.labels.contains_key(labels::NODE_CLASS) => {
            let needs_us = record.has_taint(Taint::UNREGISTERED)
                || record.finalizers.iter().any(|finalizer| finalizer == keys::FINALIZER);
            let Some(id) = record.provider_id.as_deref().filter(|id| needs_us && !listed.contains(id)) else {
                return Ok(());
            };
            let has_ended = context
                .provider
                .get(id)
                .await?
                .map_or(!record.ready && record.deleting, |instance| instance.state == InstanceState::Terminated);
            if has_ended { termination::remove_node(context, record).await } else { Ok(()) }
        }
        _ => Ok(()),
    }
}
