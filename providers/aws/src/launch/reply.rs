//! Reads CreateFleet's reply, which may hold instances, errors, both or neither under status 200.

use std::collections::BTreeSet;

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::types::LaunchTemplateAndOverridesResponse;
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::{Catalog, EC2NodeClassStatus, Shape, tags};
use tenon_provider::{Instance, InstanceState, OfferingId, ProviderError};

use super::call::{Call, Choice};
use super::offerings::crossed;
use crate::error::THROTTLING;

pub const SUBNET_IS_FULL: &str = "InsufficientFreeAddressesInSubnet";
/// EC2 says this of a profile that is missing, and for a few seconds of one that is new.
pub const UNSEEN_PROFILE: &str = "Invalid IAM Instance Profile";
const MOST_MESSAGES: usize = 5;

/// How far beyond the offering that failed an error reaches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    AllSpot,
    /// In every zone, each type of the same vCPU quota that is no smaller.
    Quota,
    /// Only the class's own subnet or placement group. Its terms say which zones that closes.
    Class,
    Offering,
}

fn reach(code: &str) -> Option<Reach> {
    match code {
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Some(Reach::AllSpot),
        "VcpuLimitExceeded" | "MaxSpotInstanceCountExceeded" => Some(Reach::Quota),
        SUBNET_IS_FULL => Some(Reach::Class),
        "InsufficientInstanceCapacity"
        | "UnfulfillableCapacity"
        | "Unsupported"
        | "MaxFleetCountExceeded"
        | "ReservationCapacityExceeded" => Some(Reach::Offering),
        _ => None,
    }
}

pub fn is_about_capacity(code: &str) -> bool {
    reach(code).is_some()
}

pub struct Failure {
    pub code: String,
    pub message: String,
    /// `None` when the error does not say, and so stands for all.
    pub choice: Option<Choice>,
}

impl Failure {
    pub fn choices<'a>(&'a self, call: &'a Call) -> &'a [Choice] {
        self.choice.as_ref().map_or(&call.choices, std::slice::from_ref)
    }

    pub fn is_spread_limit(&self) -> bool {
        self.message.contains("limit of instances in this spread placement group")
    }

    fn reach(&self) -> Option<Reach> {
        if self.is_spread_limit() { Some(Reach::Class) } else { reach(&self.code) }
    }

    /// Whether the same request for its offering is likely to be refused again.
    pub fn is_lasting(&self) -> bool {
        let passing = ["InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable"];
        self.reach().is_none()
            && !passing.iter().chain(&THROTTLING).any(|code| *code == self.code)
            && !self.code.starts_with("InvalidLaunchTemplate")
            && !self.message.contains(UNSEEN_PROFILE)
    }
}

pub struct Reply {
    pub instances: Vec<Instance>,
    pub failures: Vec<Failure>,
    /// Whether an instance came without its type and zone. A search by tag will tell them.
    has_unknown: bool,
}

impl Reply {
    pub fn failed(failure: Failure) -> Self {
        Self { instances: Vec::new(), failures: vec![failure], has_unknown: false }
    }

    pub fn read(output: &CreateFleetOutput, call: &Call) -> Self {
        let failures = output.errors().iter().map(|error| {
            let code = error.error_code().unwrap_or_default().to_owned();
            let message = format!("CreateFleet: {code}: {}", error.error_message().unwrap_or_default());
            Failure { code, message, choice: echoed(error.launch_template_and_overrides(), call).cloned() }
        });
        let mut reply = Self { instances: Vec::new(), failures: failures.collect(), has_unknown: false };
        for entry in output.instances().iter().filter(|entry| !entry.instance_ids().is_empty()) {
            match echoed(entry.launch_template_and_overrides(), call) {
                Some(choice) => {
                    reply.instances.extend(entry.instance_ids().iter().map(|id| instance(id, choice, call)))
                }
                None => reply.has_unknown = true,
            }
        }
        reply
    }

    pub fn problem(&self, call: &Call, catalog: &Catalog, status: &EC2NodeClassStatus) -> Option<ProviderError> {
        if self.has_unknown {
            return Some(ProviderError::Uncertain(
                "CreateFleet launched an instance without saying as what".to_owned(),
            ));
        }
        // EC2 sends a lack of capacity along with the mistake that is its real cause.
        let others = distinct(self.failures.iter().filter(|it| it.reach().is_none()).map(|it| it.message.as_str()));
        let is_short = self.instances.len() < call.count;
        if is_short && !others.is_empty() {
            return Some(ProviderError::Refused(others[..others.len().min(MOST_MESSAGES)].join("; ")));
        }
        let about_capacity = || self.failures.iter().filter_map(|failure| Some((failure.reach()?, failure)));
        // An account's limit is the more useful thing to tell, as only the user can lift it.
        let Some((_, widest)) = about_capacity().min_by_key(|(reach, _)| *reach) else {
            let message = "CreateFleet launched too few instances, with no error";
            return is_short.then(|| ProviderError::Refused(message.to_owned()));
        };
        let failed = |wanted: Reach| {
            let failures = about_capacity().filter(move |(reach, _)| *reach == wanted);
            failures.flat_map(|(_, failure)| failure.choices(call)).map(|choice| &choice.offering)
        };
        let zones = distinct(status.subnets.iter().map(|subnet| subnet.zone.as_str()));
        let over: Vec<&Shape> = failed(Reach::Quota).filter_map(|id| catalog.shape(&id.instance_type)).collect();
        let is_over =
            |shape: &&Shape| over.iter().any(|other| other.quota() == shape.quota() && other.vcpu <= shape.vcpu);
        let mut offerings: BTreeSet<OfferingId> = failed(Reach::Offering).cloned().collect();
        if let Some(like) = failed(Reach::Quota).next() {
            offerings.extend(crossed(catalog.shapes.iter().filter(is_over), &zones, like));
        }
        if let Some(like) = failed(Reach::AllSpot).next() {
            offerings.extend(crossed(catalog.shapes.iter(), &zones, like));
            offerings.extend(failed(Reach::AllSpot).cloned());
        }
        Some(ProviderError::NoCapacity { offerings: offerings.into_iter().collect(), message: widest.message.clone() })
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

fn echoed<'a>(echo: Option<&LaunchTemplateAndOverridesResponse>, call: &'a Call) -> Option<&'a Choice> {
    let overrides = echo?.overrides()?;
    let instance_type = overrides.instance_type()?.as_str();
    call.choices.iter().find(|choice| {
        choice.offering.hardware() == instance_type
            && (overrides.subnet_id() == Some(&choice.subnet)
                || overrides.availability_zone() == Some(&choice.offering.zone))
    })
}

fn instance(id: &str, choice: &Choice, call: &Call) -> Instance {
    Instance {
        provider_id: tenon_ec2::provider_id(&choice.offering.zone, id),
        offering: choice.offering.clone(),
        image_id: choice.image.clone(),
        state: InstanceState::Pending,
        claim_uid: call.tags.get(tags::CLAIM_UID).cloned().unwrap_or_default(),
        batch: Some(call.batch.clone()),
        is_nameless: !call.tags.contains_key(tags::CLAIM_NAME),
        subnet_id: Some(choice.subnet.clone()),
        security_group_ids: call.security_group_ids.clone(),
        launched_at: Timestamp::now(),
    }
}
