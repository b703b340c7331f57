//! Reads CreateFleet's reply, which may hold instances, errors, both or neither under status 200.

use std::collections::BTreeSet;

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::types::LaunchTemplateAndOverridesResponse;
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::{Catalog, EC2NodeClassStatus, Shape, tags};
use tenon_provider::{CapacityType, Instance, InstanceState, OfferingId, ProviderError};

use super::call::{Call, Choice};
use super::offerings::{all_in_zones, crossed};

pub const SUBNET_IS_FULL: &str = "InsufficientFreeAddressesInSubnet";

/// How far beyond the offering that failed an error reaches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    AllSpot,
    /// In every zone, each type of the same vCPU quota that is no smaller.
    Quota,
    /// The zone, once it has no other subnet.
    Subnet,
    Offering,
}

fn reach(code: &str) -> Option<Reach> {
    match code {
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Some(Reach::AllSpot),
        "VcpuLimitExceeded" | "MaxSpotInstanceCountExceeded" => Some(Reach::Quota),
        SUBNET_IS_FULL => Some(Reach::Subnet),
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

    /// `has_room` says whether a zone still has a subnet with free addresses.
    pub fn problem(
        &self,
        call: &Call,
        catalog: &Catalog,
        status: &EC2NodeClassStatus,
        has_room: impl Fn(&str) -> bool,
    ) -> Option<ProviderError> {
        if self.has_unknown {
            return Some(ProviderError::Uncertain(
                "CreateFleet launched an instance without saying as what".to_owned(),
            ));
        }
        let about_capacity = || self.failures.iter().filter_map(|failure| Some((reach(&failure.code)?, failure)));
        // An account's limit is the more useful thing to tell, as only the user can lift it.
        let Some((_, widest)) = about_capacity().min_by_key(|(reach, _)| *reach) else {
            let message = self.failures.first().map(|failure| failure.message.clone());
            let message = message.unwrap_or_else(|| "CreateFleet launched too few instances, with no error".to_owned());
            return (self.instances.len() < call.count).then_some(ProviderError::Refused(message));
        };
        let failed = |wanted: Reach| {
            let failures = about_capacity().filter(move |(reach, _)| *reach == wanted);
            failures.flat_map(|(_, failure)| failure.choices(call)).map(|choice| &choice.offering)
        };
        let zones = distinct(status.subnets.iter().map(|subnet| subnet.zone.as_str()));
        let full = distinct(failed(Reach::Subnet).map(|id| id.zone.as_str()).filter(|zone| !has_room(zone)));
        let over: Vec<&Shape> = failed(Reach::Quota).filter_map(|id| catalog.shape(&id.instance_type)).collect();
        let is_over =
            |shape: &&Shape| over.iter().any(|other| other.quota() == shape.quota() && other.vcpu <= shape.vcpu);
        let mut offerings: BTreeSet<OfferingId> = failed(Reach::Offering).cloned().collect();
        offerings.extend(all_in_zones(catalog, &full));
        offerings.extend(crossed(catalog.shapes.iter().filter(is_over), &zones, call.capacity_type));
        if failed(Reach::AllSpot).next().is_some() {
            offerings.extend(crossed(catalog.shapes.iter(), &zones, CapacityType::Spot));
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
        choice.offering.instance_type == instance_type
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
