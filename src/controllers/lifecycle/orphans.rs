//! Compares the cloud with the cluster, and removes what has lost its other half: instances
//! without claims, claims without instances, and Nodes without either.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use kube::{Api, ResourceExt};
use tenon_api::{NodeClaim, keys};
use tenon_model::{Network, Node, Snapshot};
use tenon_provider::{Instance, InstanceState, Taint, labels};

use super::termination;
use crate::clock::now;
use crate::requests::{all, timed};
use crate::shared::context::Context;

/// Naming is paced by the cloud, and must not keep the next sweep waiting.
const MOST_NAMED_AT_ONCE: usize = 80;

pub async fn run(context: Arc<Context>) {
    loop {
        if let Err(error) = sweep(&context).await {
            tracing::warn!("the sweep for orphans failed, and will retry: {error:#}");
        }
        if let Err(error) = context.provider.tidy().await {
            tracing::warn!("cleaning up after launches failed, and will retry: {error}");
        }
        tokio::time::sleep(context.settings.sweep_interval).await;
    }
}

async fn sweep(context: &Context) -> Result<()> {
    let instances = context.provider.list().await?;
    note_networks(context, &instances);
    let snapshot = context.cache.snapshot();
    let claims: Vec<Arc<NodeClaim>> = snapshot.nodes.iter().filter_map(|node| node.claim.clone()).collect();
    let mut results = Vec::new();
    let (unowned, others): (Vec<&Instance>, Vec<&Instance>) = orphans(&instances, claims.iter().map(|claim| &**claim))
        .into_iter()
        .partition(|instance| instance.is_tenons() || has_joined_unregistered(&snapshot, instance));
    for instance in others {
        tracing::debug!(provider_id = instance.provider_id, "leaving an instance of Karpenter's that no claim owns");
    }
    if !unowned.is_empty() {
        // A claim is stored before its launch, so a list taken after the instances' has every
        // claim that could own one. The cache is not trusted with this.
        let stored = timed(Api::<NodeClaim>::all(context.client.clone()).list(&Default::default())).await?;
        let confirmed = orphans(unowned, stored.iter());
        results.push(all(confirmed.into_iter().map(|orphan| collect(context, orphan)).collect()).await);
    }
    let listed: HashSet<&str> = instances.iter().map(|instance| instance.provider_id.as_str()).collect();
    for node in &snapshot.nodes {
        results.push(remove_if_vanished(context, node, &listed).await);
    }
    results.push(name_instances(context, &instances, &claims).await);
    results.into_iter().collect()
}

/// Drift compares these with what each class selects.
fn note_networks(context: &Context, instances: &[Instance]) {
    let network = |instance: &Instance| {
        let (subnet, mut security_groups) = (instance.subnet_id.clone(), instance.security_group_ids.clone());
        security_groups.sort();
        (instance.provider_id.clone(), Arc::new(Network { subnet, security_groups }))
    };
    let networks = instances.iter().map(network).collect();
    context.cache.update(|cluster| cluster.observations.set_networks(networks));
}

/// Live instances whose claim is gone, or has recorded a different instance.
fn orphans<'a, 'b>(
    instances: impl IntoIterator<Item = &'a Instance>,
    claims: impl Iterator<Item = &'b NodeClaim>,
) -> Vec<&'a Instance> {
    // A claim restored from a backup has a new UID, and still owns the instance that it names.
    let mut owners: HashSet<&str> = HashSet::new();
    for claim in claims {
        match claim.provider_id() {
            Some(id) => owners.extend([id]),
            None => {
                owners.extend(claim.metadata.uid.as_deref().into_iter().chain(claim.annotation(keys::LAUNCH_BATCH)))
            }
        }
    }
    let is_owned = |instance: &Instance| {
        [&instance.provider_id, &instance.claim_uid]
            .into_iter()
            .chain(&instance.batch)
            .any(|id| owners.contains(id.as_str()))
    };
    instances.into_iter().filter(|instance| instance.state.is_live() && !is_owned(instance)).collect()
}

/// Karpenter's tags name a cluster, but two may share a name. Such a Node proves that the
/// instance is this one's, and that it runs no workload.
fn has_joined_unregistered(snapshot: &Snapshot, instance: &Instance) -> bool {
    let mut records = snapshot.nodes.iter().filter_map(|node| node.record.as_ref());
    records.any(|node| node.provider_id.as_ref() == Some(&instance.provider_id) && node.has_taint(Taint::UNREGISTERED))
}

async fn collect(context: &Context, orphan: &Instance) -> Result<()> {
    tracing::warn!(provider_id = orphan.provider_id, "terminating an instance that no claim owns");
    Ok(context.provider.terminate(&orphan.provider_id).await?)
}

async fn name_instances(context: &Context, instances: &[Instance], claims: &[Arc<NodeClaim>]) -> Result<()> {
    let names: HashMap<&str, String> =
        claims.iter().filter_map(|claim| Some((claim.provider_id()?, claim.name_any()))).collect();
    let nameless = instances.iter().filter(|instance| instance.is_nameless && instance.state.is_live());
    let named = nameless.filter_map(|instance| names.get_key_value(instance.provider_id.as_str()));
    let calls: Vec<_> = named.take(MOST_NAMED_AT_ONCE).map(|(id, name)| context.provider.name(id, name)).collect();
    Ok(futures::future::join_all(calls).await.into_iter().collect::<Result<(), _>>()?)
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
        // Its pods are dead, so the drain need not wait until the Node is found to be silent.
        (Some(claim), Some(_)) if !claim.is(keys::DRAINED) && claim.deadline().is_none_or(|end| now() < end) => {
            let Some(id) = claim.provider_id().filter(|id| !listed.contains(id)) else { return Ok(()) };
            if context.provider.get(id).await?.is_some_and(|instance| instance.state == InstanceState::Terminated) {
                context.annotate_claim(claim, keys::DEADLINE, Some(now().to_string())).await?;
            }
            Ok(())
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
