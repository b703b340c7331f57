//! Compares the cloud with the cluster, and removes what has lost its other half: instances
//! without claims, claims without instances, and Nodes without either.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use kube::{Api, ResourceExt};
use tenon_api::{NodeClaim, keys};
use tenon_model::{Network, Node};
use tenon_planner::lifecycle::orphans::{self, Collection, Loss};
use tenon_provider::Instance;

use super::reservations;
use crate::clock::now;
use crate::requests::{all, timed};
use crate::shared::context::Context;
use crate::shared::drain;

/// Naming is paced by the cloud, and must not keep the next sweep waiting.
const MOST_NAMED_AT_ONCE: usize = 80;

pub async fn run(context: Arc<Context>) {
    loop {
        if let Err(error) = reservations::end_blocks(&context).await {
            tracing::warn!("could not drain a capacity block that is ending, and will retry: {error:#}");
        }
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
    let instances = context.metrics.cloud.call("List", context.provider.list()).await?;
    note_networks(context, &instances);
    let snapshot = context.cache.snapshot();
    let claims: Vec<Arc<NodeClaim>> = snapshot.nodes.iter().filter_map(|node| node.claim.clone()).collect();
    let mut results = Vec::new();
    let (unowned, others): (Vec<&Instance>, Vec<&Instance>) =
        orphans::unowned(&instances, claims.iter().map(|claim| &**claim))
            .into_iter()
            .partition(|instance| orphans::is_collectable(instance, orphans::node_of(&snapshot, instance)));
    for instance in others {
        tracing::debug!(provider_id = instance.provider_id, "leaving an instance of Karpenter's that no claim owns");
    }
    if !unowned.is_empty() {
        // A claim is stored before its launch, so a list taken after the instances' has every
        // claim that could own one. The cache is not trusted with this.
        let stored = timed(Api::<NodeClaim>::all(context.client.clone()).list(&Default::default())).await?;
        let confirmed = orphans::unowned(unowned, stored.iter());
        results.push(all(confirmed.into_iter().map(|orphan| collect(context, orphan)).collect()).await);
    }
    let listed: HashSet<&str> = instances.iter().map(|instance| instance.provider_id.as_str()).collect();
    for node in snapshot.nodes.iter().filter(|node| !snapshot.is_shifted(node)) {
        results.push(remove_if_vanished(context, node, &listed).await);
    }
    results.push(reservations::relabel(context, &snapshot, &instances).await);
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

/// Takes one step towards the end of an instance that no claim owns.
pub(super) async fn collect(context: &Context, orphan: &Instance) -> Result<()> {
    let name = orphans::node_of(&context.cache.snapshot(), orphan).map(|node| node.name.clone());
    let fresh = context.read_afresh(&orphan.provider_id, name.as_deref()).await?;
    match (orphans::collect(orphan, &fresh, drain::refused(context, fresh.node.as_ref()), now()), &fresh.node) {
        (Collection::Drain(step), Some(node)) => {
            let obstacle = drain::take(context, node, step).await?.map(|obstacle| format!(": {obstacle}"));
            let message = format!(
                "No claim owns its instance, so it is drained and then terminated{}",
                obstacle.unwrap_or_default()
            );
            context.events.warning(node.reference(), "Orphaned", &message);
        }
        (Collection::Terminate, _) => {
            tracing::warn!(provider_id = orphan.provider_id, "terminating an instance that no claim owns");
            context.metrics.cloud.call("Delete", context.provider.terminate(&orphan.provider_id)).await?;
        }
        (Collection::Leave | Collection::Drain(_), _) => {}
    }
    Ok(())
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
    let Some(id) = orphans::unlisted(node, listed, now()) else { return Ok(()) };
    match (orphans::loss(node, context.instance_state(id).await?, now()), &node.claim, &node.record) {
        (Some(Loss::DeleteClaim(cause)), Some(claim), _) => {
            context.delete_if_confirmed(node, claim, cause).await.map(drop)
        }
        (Some(Loss::EndDrain), Some(claim), _) => {
            context.annotate_claim(claim, keys::DEADLINE, Some(now().to_string())).await.map(drop)
        }
        (Some(Loss::RemoveNode), _, Some(record)) => context.remove_node(record).await,
        _ => Ok(()),
    }
}
