//! Launches a batch of claims, and writes down what became of each.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::json;
use tenon_api::{EC2NodeClass, NodeClaim, keys};
use tenon_planner::lifecycle::launch::{self, Setback, Supply};
use tenon_provider::condition::Truth;
use tenon_provider::{Batch, Instance, LaunchRequest, OfferingId, ProviderError};

use crate::requests::all;
use crate::shared::context::Context;

pub struct Launcher<'a> {
    pub context: &'a Context,
    pub class: Arc<EC2NodeClass>,
    pub supply: Supply,
}

impl Launcher<'_> {
    /// `claims` are those of the batch that have no instance yet.
    pub async fn launch(&self, batch: &Batch, claims: &[Arc<NodeClaim>]) -> Result<()> {
        let context = self.context;
        let Some(first) = claims.first() else { return Ok(()) };
        let request = self.request(first);
        if request.offerings.is_empty() {
            return all(claims.iter().map(|claim| context.delete_claim(claim, self.supply.dead_end(claim))).collect())
                .await;
        }
        let started = Instant::now();
        let mut launched = context.provider.launch_batch(&self.class, &request, batch).await;
        context.metrics.cloud.count_call("Create", started, launched.problem.as_ref());
        if let Some(ProviderError::NoCapacity { offerings, message }) = &launched.problem {
            tracing::info!(batch = batch.id, offerings = offerings.len(), "avoiding offerings: {message}");
            context.avoid(offerings);
        }
        let supply = Supply { terms: context.note_closures(&self.class), ..self.supply.clone() };
        // A repeated batch gets its whole answer again, some of which may be on record.
        let recorded: HashSet<String> = context.cache.read(|cluster| {
            cluster.claims.values().filter_map(|claim| claim.provider_id().map(str::to_owned)).collect()
        });
        launched.instances.retain(|instance| !recorded.contains(&instance.provider_id));
        launched.instances.sort_by(|a, b| a.provider_id.cmp(&b.provider_id));
        let left = claims.get(launched.instances.len()..).unwrap_or_default();
        all(claims.iter().zip(launched.instances).map(|(claim, instance)| self.record(claim, instance)).collect())
            .await?;
        all(left.iter().map(|claim| self.settle(&supply, claim, launched.problem.as_ref())).collect()).await
    }

    /// For a claim that got no instance. An error makes it wait before the next attempt.
    async fn settle(&self, supply: &Supply, claim: &NodeClaim, problem: Option<&ProviderError>) -> Result<()> {
        let context = self.context;
        if let Some(ProviderError::NoCapacity { message, .. }) = problem {
            context.events.warning(claim.object_ref(&()), "InsufficientCapacity", message);
        }
        match supply.setback(claim, problem, &self.unavailable()) {
            Setback::Unconfirmed(message) => fail(context, claim, launch::UNCONFIRMED, &message).await,
            Setback::Refused(message) => {
                fail(context, &leave_batch(context, claim).await?, "LaunchRefused", &message).await
            }
            Setback::Retry => leave_batch(context, claim).await.map(drop),
            Setback::Delete(deletion) => context.delete_claim(claim, deletion).await,
        }
    }

    pub fn request(&self, claim: &NodeClaim) -> LaunchRequest {
        self.supply.request(claim, &self.unavailable())
    }

    fn unavailable(&self) -> BTreeSet<OfferingId> {
        self.context.cache.read(|cluster| cluster.observations.unavailable(Timestamp::now()).cloned().collect())
    }

    async fn record(&self, claim: &NodeClaim, instance: Instance) -> Result<()> {
        let claim: NodeClaim = self.context.patch(&claim.name_any(), self.supply.metadata(claim, &instance)).await?;
        if claim.provider_id().is_some() {
            return Ok(());
        }
        self.context.update_claim(&claim, |status, now| self.supply.record(&claim, &instance, status, now)).await?;
        tracing::info!(
            nodeclaim = claim.name_any(),
            provider_id = instance.provider_id,
            "launched {}",
            instance.offering
        );
        Ok(())
    }
}

pub async fn fail(context: &Context, claim: &NodeClaim, reason: &str, message: &str) -> Result<()> {
    context.events.warning(claim.object_ref(&()), reason, message);
    context
        .update_claim(claim, |status, now| status.conditions.set(keys::LAUNCHED, Truth::Unknown, reason, message, now))
        .await?;
    Err(anyhow!("launching: {message}"))
}

/// A definite answer spends the batch's token, so the next attempt needs another.
async fn leave_batch(context: &Context, claim: &NodeClaim) -> Result<NodeClaim> {
    let annotations = json!({keys::LAUNCH_ATTEMPT: (launch::attempt(claim) + 1).to_string(), keys::LAUNCH_BATCH: null});
    context.patch(&claim.name_any(), json!({"metadata": {"uid": claim.uid(), "annotations": annotations}})).await
}
