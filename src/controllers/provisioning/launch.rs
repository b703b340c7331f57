//! Launches a batch of claims, and writes down what became of each.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use tenon_api::{EC2NodeClass, NodeClaim, Requirement, keys};
use tenon_model::ClassFacts;
use tenon_provider::condition::Truth;
use tenon_provider::{
    Batch, Instance, InstanceType, Labels, LaunchRequest, Offering, OfferingId, ProviderError, Resources, labels,
};

use crate::requests::all;
use crate::shared::context::Context;

const MOST_OFFERINGS: usize = 120;

/// A class, with the types that it can launch.
pub struct Launcher<'a> {
    pub context: &'a Context,
    pub class: Arc<EC2NodeClass>,
    pub facts: Arc<ClassFacts>,
    pub instance_types: Arc<[InstanceType]>,
}

impl Launcher<'_> {
    /// `claims` are those of the batch that have no instance yet.
    pub async fn launch(&self, batch: &Batch, claims: &[Arc<NodeClaim>]) -> Result<()> {
        let context = self.context;
        let Some(first) = claims.first() else { return Ok(()) };
        let request = self.request(first);
        if request.offerings.is_empty() {
            let why = "none of its offerings is available";
            return all(claims.iter().map(|claim| context.delete_claim(claim, why)).collect()).await;
        }
        let mut launched = context.provider.launch_batch(&self.class, &request, batch).await;
        if let Some(ProviderError::NoCapacity { offerings, message }) = &launched.problem {
            tracing::info!(batch = batch.id, offerings = offerings.len(), "avoiding offerings: {message}");
            context.avoid(offerings);
        }
        // A repeated batch gets its whole answer again, some of which may be on record.
        let recorded: HashSet<String> = context.cache.read(|cluster| {
            cluster.claims.values().filter_map(|claim| claim.provider_id().map(str::to_owned)).collect()
        });
        launched.instances.retain(|instance| !recorded.contains(&instance.provider_id));
        launched.instances.sort_by(|a, b| a.provider_id.cmp(&b.provider_id));
        let left = claims.get(launched.instances.len()..).unwrap_or_default();
        all(claims.iter().zip(launched.instances).map(|(claim, instance)| self.record(claim, instance)).collect())
            .await?;
        all(left.iter().map(|claim| self.settle(claim, launched.problem.as_ref())).collect()).await
    }

    /// For a claim that got no instance. An error makes it wait before the next attempt.
    async fn settle(&self, claim: &NodeClaim, problem: Option<&ProviderError>) -> Result<()> {
        let context = self.context;
        match problem {
            Some(ProviderError::Uncertain(message)) => fail(context, claim, "LaunchUnconfirmed", message).await,
            Some(ProviderError::Refused(message) | ProviderError::NotFound { message, .. }) => {
                fail(context, &leave_batch(context, claim).await?, "LaunchRefused", message).await
            }
            Some(ProviderError::NoCapacity { message, .. }) => {
                context.events.warning(claim.object_ref(&()), "InsufficientCapacity", message);
                match self.offerings(claim).is_empty() {
                    true => context.delete_claim(claim, message).await,
                    false => leave_batch(context, claim).await.map(drop),
                }
            }
            None => leave_batch(context, claim).await.map(drop),
        }
    }

    pub fn request(&self, claim: &NodeClaim) -> LaunchRequest {
        let offerings = self.offerings(claim);
        let mut labels: Labels = claim.labels().clone();
        labels.retain(|key, _| !is_of_machine(key));
        labels.extend(
            offerings.first().map(|first| (labels::CAPACITY_TYPE.to_owned(), first.capacity_type.as_str().to_owned())),
        );
        let spec = &claim.spec.node;
        LaunchRequest {
            claim_name: claim.name_any(),
            claim_uid: claim.uid().unwrap_or_default(),
            attempt: attempt(claim),
            node_pool: claim.pool_name().unwrap_or_default().to_owned(),
            offerings,
            labels,
            taints: [spec.taints.as_slice(), &spec.startup_taints].concat(),
            setup: claim.setup().unwrap_or_default(),
            devices: requests(claim).extended().map(|(name, _)| name.to_owned()).collect(),
        }
    }

    /// What the claim allows: the planned offering, then the others of its capacity type by price.
    fn offerings(&self, claim: &NodeClaim) -> Vec<OfferingId> {
        let (instance_types, requests) = (&self.instance_types, requests(claim));
        let satisfies = |instance_type: &InstanceType, offering: &Offering, requirement: &Requirement| {
            let key = labels::normalise(&requirement.key);
            requirement.allows(if is_of_machine(key) {
                instance_type.label(offering, key)
            } else {
                claim.labels().get(key).map(String::as_str)
            })
        };
        let planned = claim.offering();
        let mut allowed = Vec::new();
        // The requests hold the planned type's daemons, so this may drop an alternative type that has fewer.
        for instance_type in instance_types.iter().filter(|instance_type| requests.fits_in(&instance_type.allocatable))
        {
            for offering in &instance_type.offerings {
                if claim
                    .spec
                    .node
                    .requirements
                    .iter()
                    .rev()
                    .all(|requirement| satisfies(instance_type, offering, requirement))
                {
                    let id = instance_type.offering_id(offering);
                    let is_elsewhere = planned.as_ref().is_some_and(|planned| planned.zone != id.zone);
                    allowed.push((planned.as_ref() != Some(&id), offering.price, is_elsewhere, id));
                }
            }
        }
        self.context.cache.read(|cluster| {
            allowed.retain(|(.., id)| cluster.observations.unavailable(Timestamp::now()).all(|avoided| avoided != id));
        });
        allowed.sort();
        let capacity_type = allowed.first().map(|(.., id)| id.capacity_type);
        allowed
            .into_iter()
            .map(|(.., id)| id)
            .filter(|id| Some(id.capacity_type) == capacity_type)
            .take(MOST_OFFERINGS)
            .collect()
    }

    /// Labels go first. A crash before the status is written then only repeats the launch call.
    async fn record(&self, claim: &NodeClaim, instance: Instance) -> Result<()> {
        let Self { context, facts, instance_types, .. } = self;
        let launched = instance_types
            .iter()
            .find_map(|instance_type| Some((instance_type, instance_type.offering(&instance.offering)?)));
        let mut labels = serde_json::Map::new();
        if let Some((instance_type, offering)) = launched {
            labels.extend(claim.labels().keys().filter(|key| is_of_machine(key)).map(|key| (key.clone(), Value::Null)));
            labels.extend(instance_type.all_labels(offering).into_iter().map(|(key, value)| (key, value.into())));
        }
        let annotations = json!({
            keys::CLASS_GENERATION: facts.generation.to_string(),
            keys::INSTANCE_PROFILE: facts.instance_profile,
        });
        let patch = json!({"metadata": {"uid": claim.uid(), "labels": labels, "annotations": annotations}});
        let claim: NodeClaim = context.patch(&claim.name_any(), patch).await?;
        if claim.provider_id().is_some() {
            return Ok(());
        }
        context
            .update_claim(&claim, |status, now| {
                status.provider_id = Some(instance.provider_id.clone());
                status.image_id = Some(instance.image_id);
                if let Some((instance_type, _)) = launched {
                    status.capacity = instance_type.capacity.to_quantities();
                    status.allocatable = instance_type.allocatable.to_quantities();
                }
                for device in facts.optional_devices.iter().filter(|device| requests(&claim).get(device) == 0) {
                    status.capacity.remove(*device);
                    status.allocatable.remove(*device);
                }
                status.conditions.set_true(keys::LAUNCHED, now);
                status.conditions.set(
                    keys::REGISTERED,
                    Truth::Unknown,
                    "NodeNotFound",
                    "the node has not joined the cluster",
                    now,
                );
            })
            .await?;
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

pub fn attempt(claim: &NodeClaim) -> u32 {
    claim.annotation(keys::LAUNCH_ATTEMPT).and_then(|text| text.parse::<u16>().ok()).unwrap_or(0).into()
}

/// A definite answer spends the batch's token, so the next attempt needs another.
async fn leave_batch(context: &Context, claim: &NodeClaim) -> Result<NodeClaim> {
    let annotations = json!({keys::LAUNCH_ATTEMPT: (attempt(claim) + 1).to_string(), keys::LAUNCH_BATCH: null});
    context.patch(&claim.name_any(), json!({"metadata": {"uid": claim.uid(), "annotations": annotations}})).await
}

fn requests(claim: &NodeClaim) -> Resources {
    let requests = claim.spec.resources.as_ref().and_then(|resources| Resources::parse(&resources.requests).ok());
    requests.unwrap_or_default()
}

/// Whether the label's value follows from the offering, and so may change at launch.
pub fn is_of_machine(key: &str) -> bool {
    labels::is_well_known(key) && key != labels::NODE_POOL && key != labels::NODE_CLASS
}
