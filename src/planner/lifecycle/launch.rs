//! What is asked of the cloud for a claim, and what is made of the answer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::node_claim::NodeClaimStatus;
use tenon_api::{NodeClaim, Requirement, duration, keys};
use tenon_model::{ClassFacts, ClassProblem};
use tenon_provider::condition::Truth;
use tenon_provider::labels::is_of_machine;
use tenon_provider::{
    Instance, InstanceType, Labels, LaunchRequest, Offering, OfferingId, ProviderError, Resources, Terms, labels,
};

use super::deletion::{Cause, Deletion};
use crate::node_options::eventual_label;

const MOST_OFFERINGS: usize = 120;
const CLASS_LAG: Duration = Duration::from_secs(3);
/// The reason of `Launched` while the cloud may have launched it.
pub const UNCONFIRMED: &str = "LaunchUnconfirmed";

/// A class, with the types that it can launch.
#[derive(Clone)]
pub struct Supply {
    pub class: Arc<ClassFacts>,
    pub instance_types: Arc<[InstanceType]>,
    pub terms: Arc<Terms>,
}

/// What becomes of a claim that got no instance.
#[derive(Debug, PartialEq)]
pub enum Setback {
    /// The launch may have happened, so only the same request is safe to send next.
    Unconfirmed(String),
    /// Wait, and make another attempt.
    Refused(String),
    /// Make another attempt at once.
    Retry,
    Delete(Deletion),
}

pub fn is_due(claim: &NodeClaim) -> bool {
    claim.provider_id().is_none()
        && !claim.is_deleting()
        && claim.spec.node.node_class_ref.is_ec2()
        && claim.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER)
}

/// What becomes of a claim whose class cannot launch. A launch that may have happened has to be asked about again,
/// and a class that was applied with the claim may not be in the cache yet.
pub fn without_class(claim: &NodeClaim, problem: &ClassProblem, now: Timestamp) -> Option<Deletion> {
    let is_new = claim.creation_timestamp().is_none_or(|created| !duration::has_passed(CLASS_LAG, created.0, now));
    let is_unconfirmed = claim.condition(keys::LAUNCHED).is_some_and(|shown| shown.reason == UNCONFIRMED);
    let waits = is_new
        || is_unconfirmed
        || claim.annotation(keys::LAUNCH_BATCH).is_some()
        || *problem == ClassProblem::Unresolved;
    (!waits).then(|| Deletion(Cause::ClassNotReady(problem.describe(&claim.spec.node.node_class_ref.name))))
}

impl Supply {
    pub fn request(&self, claim: &NodeClaim, unavailable: &BTreeSet<OfferingId>) -> LaunchRequest {
        let offerings = self.offerings(claim, Some(unavailable));
        let mut labels: Labels = claim.labels().clone();
        labels.retain(|key, _| !is_of_machine(key));
        labels.extend(
            offerings.first().map(|first| (labels::CAPACITY_TYPE.to_owned(), first.capacity_label().to_owned())),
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

    /// What the claim allows: the planned offering, then by price the others that are bought in the same way.
    /// Without `unavailable`, whether they can be had now or not.
    fn offerings(&self, claim: &NodeClaim, unavailable: Option<&BTreeSet<OfferingId>>) -> Vec<OfferingId> {
        let (instance_types, requests) = (&self.instance_types, requests(claim));
        let expected = claim.expected_labels();
        let satisfies = |instance_type: &InstanceType, offering: &Offering, requirement: &Requirement| {
            requirement.allows(eventual_label(&requirement.key, Some(&expected), |key| match is_of_machine(key) {
                true => instance_type.label(offering, key),
                false => claim.labels().get(key).map(String::as_str),
            }))
        };
        let planned = claim.offering();
        let mut allowed = Vec::new();
        // The requests hold the planned type's daemons, so this may drop an alternative type that has fewer.
        for instance_type in instance_types.iter().filter(|instance_type| requests.fits_in(&instance_type.allocatable))
        {
            // The pods of a claim may have asked for a shared instance, which its requirements do not say.
            if planned.as_ref().is_some_and(|it| it.variant().is_dedicated != instance_type.variant().is_dedicated) {
                continue;
            }
            let is_open =
                |offering: &&Offering| unavailable.is_none() || self.terms.closure(instance_type, offering).is_none();
            for offering in instance_type.offerings.iter().filter(is_open) {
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
        allowed.retain(|(.., id)| unavailable.is_none_or(|unavailable| !unavailable.contains(id)));
        allowed.sort();
        let Some((.., first)) = allowed.first().cloned() else { return Vec::new() };
        allowed
            .into_iter()
            .map(|(.., id)| id)
            .filter(|id| id.capacity_type == first.capacity_type && id.variant() == first.variant())
            .take(MOST_OFFERINGS)
            .collect()
    }

    /// For a claim whose request has no offering. If none could ever do, its pool would only make another like it.
    pub fn dead_end(&self, claim: &NodeClaim) -> Deletion {
        Deletion(match self.offerings(claim, None).is_empty() {
            true => Cause::Unlaunchable,
            false => Cause::NoCapacity("none of its offerings is available".to_owned()),
        })
    }

    /// `unavailable` has the offerings that this problem names.
    pub fn setback(
        &self,
        claim: &NodeClaim,
        problem: Option<&ProviderError>,
        unavailable: &BTreeSet<OfferingId>,
    ) -> Setback {
        match problem {
            Some(ProviderError::Uncertain(message)) => Setback::Unconfirmed(message.clone()),
            Some(ProviderError::Refused(message) | ProviderError::NotFound { message, .. }) => {
                Setback::Refused(message.clone())
            }
            Some(ProviderError::NoCapacity { message, .. }) if self.offerings(claim, Some(unavailable)).is_empty() => {
                Setback::Delete(Deletion(Cause::NoCapacity(message.clone())))
            }
            Some(ProviderError::NoCapacity { .. }) | None => Setback::Retry,
        }
    }

    /// A merge patch of the claim's metadata. It goes before the status, so that a crash between the two
    /// only repeats the launch call.
    pub fn metadata(&self, claim: &NodeClaim, instance: &Instance) -> Value {
        let mut labels = serde_json::Map::new();
        if let Some((instance_type, offering)) = self.sold(instance) {
            labels.extend(claim.labels().keys().filter(|key| is_of_machine(key)).map(|key| (key.clone(), Value::Null)));
            labels.extend(instance_type.all_labels(offering).into_iter().map(|(key, value)| (key, value.into())));
        }
        let annotations = json!({
            keys::CLASS_GENERATION: self.class.generation.to_string(),
            keys::INSTANCE_PROFILE: self.class.instance_profile,
        });
        json!({"metadata": {"uid": claim.uid(), "labels": labels, "annotations": annotations}})
    }

    pub fn record(&self, claim: &NodeClaim, instance: &Instance, status: &mut NodeClaimStatus, now: Timestamp) {
        status.provider_id = Some(instance.provider_id.clone());
        status.image_id = Some(instance.image_id.clone());
        if let Some((instance_type, _)) = self.sold(instance) {
            status.capacity = instance_type.capacity.to_quantities();
            status.allocatable = instance_type.allocatable.to_quantities();
        }
        for device in self.class.optional_devices.iter().filter(|device| requests(claim).get(device) == 0) {
            status.capacity.remove(*device);
            status.allocatable.remove(*device);
        }
        status.conditions.set_true(keys::LAUNCHED, now);
        status.conditions.set(keys::INITIALIZED, Truth::Unknown, "AwaitingReconciliation", "", now);
        status.conditions.set(
            keys::REGISTERED,
            Truth::Unknown,
            "NodeNotFound",
            "the node has not joined the cluster",
            now,
        );
    }

    fn sold(&self, instance: &Instance) -> Option<(&InstanceType, &Offering)> {
        self.instance_types.iter().find_map(|known| Some((known, known.offering(&instance.offering)?)))
    }
}

pub fn attempt(claim: &NodeClaim) -> u32 {
    claim.annotation(keys::LAUNCH_ATTEMPT).and_then(|text| text.parse::<u16>().ok()).unwrap_or(0).into()
}

fn requests(claim: &NodeClaim) -> Resources {
    let requests = claim.spec.resources.as_ref().and_then(|resources| Resources::parse(&resources.requests).ok());
    requests.unwrap_or_default()
}
