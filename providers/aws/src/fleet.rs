//! Launches one instance with an instant CreateFleet.

use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::types::{
    CreateFleetError, FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest,
    FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy, FleetType,
    LaunchTemplateAndOverridesResponse, OnDemandOptionsRequest, ResourceType, SpotAllocationStrategy,
    SpotOptionsRequest, TargetCapacitySpecificationRequest,
};
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::{EC2NodeClass, tags, user_data};
use tenon_provider::{CapacityType, Instance, InstanceState, LaunchRequest, OfferingId, ProviderError};

use crate::AwsProvider;
use crate::error::classify;
use crate::launch_template::{Template, digest, tag_specification};

const CAPACITY_CODES: [&str; 8] = [
    "InsufficientInstanceCapacity",
    "UnfulfillableCapacity",
    "Unsupported",
    "VcpuLimitExceeded",
    "MaxSpotInstanceCountExceeded",
    "MaxFleetCountExceeded",
    "InsufficientFreeAddressesInSubnet",
    "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
];

/// One offering, with all that EC2 needs to launch it.
#[derive(Debug)]
struct Choice {
    offering: OfferingId,
    template: String,
    subnet: String,
    image: String,
}

pub async fn launch(
    provider: &AwsProvider,
    class: &EC2NodeClass,
    request: &LaunchRequest,
) -> Result<Instance, ProviderError> {
    let choices = choices(provider, class, request).await?;
    let capacity_type = choices.first().map(|choice| choice.offering.capacity_type).ok_or_else(|| {
        ProviderError::Refused("the class has no subnet and image for any of the claim's offerings".to_owned())
    })?;
    let tags = tags::for_instance(&provider.cluster.name, class, request);
    let parameters: Vec<_> =
        choices.iter().map(|choice| (&choice.offering, &choice.template, &choice.subnet, &choice.image)).collect();
    let token = digest(&serde_json::json!([request.claim_uid, request.attempt, parameters, tags]));
    let target = TargetCapacitySpecificationRequest::builder()
        .total_target_capacity(1)
        .default_target_capacity_type(capacity_type.as_str().into());
    let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet];
    let call = provider
        .ec2
        .create_fleet()
        .r#type(FleetType::Instant)
        .client_token(token)
        .set_context(class.spec.context.clone())
        .target_capacity_specification(target.build())
        .set_launch_template_configs(Some(configs(&choices)))
        .set_tag_specifications(Some(tagged.map(|resource| tag_specification(resource, &tags)).into()));
    let call = match capacity_type {
        CapacityType::Spot => call.spot_options(
            SpotOptionsRequest::builder().allocation_strategy(SpotAllocationStrategy::PriceCapacityOptimized).build(),
        ),
        // The planner has already ordered them by price, and has chosen the zone among equals.
        CapacityType::OnDemand => call.on_demand_options(
            OnDemandOptionsRequest::builder().allocation_strategy(FleetOnDemandAllocationStrategy::Prioritized).build(),
        ),
    };
    let reply = call.send().await;
    let template_is_gone = |code: Option<&str>| code.is_some_and(|code| code.starts_with("InvalidLaunchTemplate"));
    let stale = match &reply {
        Ok(output) => output.errors().iter().any(|error| template_is_gone(error.error_code())),
        Err(error) => template_is_gone(error.code()),
    };
    if stale {
        provider.templates.forget().await;
    }
    outcome(&reply.map_err(|error| classify("CreateFleet", &error))?, &choices, &request.claim_uid)
}

async fn choices(
    provider: &AwsProvider,
    class: &EC2NodeClass,
    request: &LaunchRequest,
) -> Result<Vec<Choice>, ProviderError> {
    let resolved = class.status.clone().unwrap_or_default();
    let tags = tags::shared(&provider.cluster.name, class, &request.node_pool);
    let mut choices = Vec::new();
    for offering in &request.offerings {
        let Some(shape) = provider.catalog.shape(&offering.instance_type) else { continue };
        // One subnet for each zone: a repeated pair of type and zone fails the whole call.
        let Some(subnet) = resolved.subnets.iter().find(|subnet| subnet.zone == offering.zone) else { continue };
        let Some(image) = resolved.amis.iter().find(|image| image.runs_on(&shape.arch)) else { continue };
        let user_data = user_data::render(&provider.cluster, &class.spec, shape, provider.estimates, request)
            .map_err(|error| ProviderError::Refused(error.to_string()))?;
        let template = Template {
            class: &class.spec,
            resolved: &resolved,
            user_data: &user_data,
            tags: &tags,
            capacity_type: offering.capacity_type,
        };
        choices.push(Choice {
            offering: offering.clone(),
            template: provider.templates.ensure(&provider.ec2, &template).await?,
            subnet: subnet.id.clone(),
            image: image.id.clone(),
        });
    }
    Ok(choices)
}

/// One entry for each template, in order of first use.
fn configs(choices: &[Choice]) -> Vec<FleetLaunchTemplateConfigRequest> {
    let mut templates: Vec<&str> = Vec::new();
    for choice in choices {
        if !templates.contains(&choice.template.as_str()) {
            templates.push(&choice.template);
        }
    }
    let config = |name: &str| {
        let overrides =
            choices.iter().enumerate().filter(|(_, choice)| choice.template == name).map(|(rank, choice)| {
                FleetLaunchTemplateOverridesRequest::builder()
                    .instance_type(choice.offering.instance_type.as_str().into())
                    .availability_zone(&choice.offering.zone)
                    .subnet_id(&choice.subnet)
                    .image_id(&choice.image)
                    .set_priority((choice.offering.capacity_type == CapacityType::OnDemand).then_some(rank as f64))
                    .build()
            });
        let template = FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name).version("$Latest");
        FleetLaunchTemplateConfigRequest::builder()
            .launch_template_specification(template.build())
            .set_overrides(Some(overrides.collect()))
            .build()
    };
    templates.into_iter().map(config).collect()
}

/// A reply with status 200 may still hold nothing but errors.
fn outcome(reply: &CreateFleetOutput, choices: &[Choice], claim_uid: &str) -> Result<Instance, ProviderError> {
    if let Some((entry, id)) = reply.instances().iter().find_map(|entry| Some((entry, entry.instance_ids().first()?))) {
        // The next attempt finds the instance by its tag, and learns the rest there.
        let choice = echoed(entry.launch_template_and_overrides(), choices)
            .ok_or_else(|| ProviderError::Uncertain(format!("CreateFleet launched {id} without saying as what")))?;
        return Ok(Instance {
            provider_id: tenon_ec2::provider_id(&choice.offering.zone, id),
            offering: choice.offering.clone(),
            image_id: choice.image.clone(),
            state: InstanceState::Pending,
            claim_uid: claim_uid.to_owned(),
            launched_at: Timestamp::now(),
        });
    }
    let describe = |error: &CreateFleetError| {
        format!(
            "CreateFleet: {}: {}",
            error.error_code().unwrap_or_default(),
            error.error_message().unwrap_or_default()
        )
    };
    let (capacity, others): (Vec<_>, Vec<_>) =
        reply.errors().iter().partition(|error| error.error_code().is_some_and(|code| CAPACITY_CODES.contains(&code)));
    let Some(first) = capacity.first() else {
        let message =
            others.first().map_or("CreateFleet returned no instance and no error".to_owned(), |error| describe(error));
        return Err(ProviderError::Refused(message));
    };
    let named: Option<Vec<&Choice>> =
        capacity.iter().map(|error| echoed(error.launch_template_and_overrides(), choices)).collect();
    let failed = named.unwrap_or_else(|| choices.iter().collect());
    Err(ProviderError::NoCapacity {
        offerings: failed.into_iter().map(|choice| choice.offering.clone()).collect(),
        message: describe(first),
    })
}

fn echoed<'a>(echo: Option<&LaunchTemplateAndOverridesResponse>, choices: &'a [Choice]) -> Option<&'a Choice> {
    let overrides = echo?.overrides()?;
    let instance_type = overrides.instance_type()?.as_str();
    choices.iter().find(|choice| {
        choice.offering.instance_type == instance_type
            && (overrides.subnet_id() == Some(&choice.subnet)
                || overrides.availability_zone() == Some(&choice.offering.zone))
    })
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::{CreateFleetInstance, FleetLaunchTemplateOverrides};

    use super::*;

    fn choice(zone: &str) -> Choice {
        let offering =
            OfferingId { instance_type: "m5.large".into(), zone: zone.into(), capacity_type: CapacityType::OnDemand };
        Choice { offering, template: "t".into(), subnet: format!("subnet-{zone}"), image: "ami-1".into() }
    }

    fn echo(zone: &str) -> LaunchTemplateAndOverridesResponse {
        let overrides =
            FleetLaunchTemplateOverrides::builder().instance_type("m5.large".into()).availability_zone(zone);
        LaunchTemplateAndOverridesResponse::builder().overrides(overrides.build()).build()
    }

    fn failure(code: &str, zone: &str) -> CreateFleetError {
        CreateFleetError::builder()
            .error_code(code)
            .error_message("no")
            .launch_template_and_overrides(echo(zone))
            .build()
    }

    #[test]
    fn an_instance_beside_errors_is_a_launch() {
        let launched =
            CreateFleetInstance::builder().instance_ids("i-1").launch_template_and_overrides(echo("b")).build();
        let reply = CreateFleetOutput::builder()
            .errors(failure("InsufficientInstanceCapacity", "a"))
            .instances(launched)
            .build();
        assert_eq!(outcome(&reply, &[choice("a"), choice("b")], "uid").unwrap().provider_id, "aws:///b/i-1");
    }

    #[test]
    fn capacity_errors_name_their_offerings() {
        let reply = CreateFleetOutput::builder().errors(failure("VcpuLimitExceeded", "b")).build();
        let expected = ProviderError::NoCapacity {
            offerings: vec![choice("b").offering],
            message: "CreateFleet: VcpuLimitExceeded: no".into(),
        };
        assert_eq!(outcome(&reply, &[choice("a"), choice("b")], "uid"), Err(expected));
    }

    #[test]
    fn other_errors_are_refusals() {
        let reply = CreateFleetOutput::builder().errors(failure("UnauthorizedOperation", "a")).build();
        let expected = ProviderError::Refused("CreateFleet: UnauthorizedOperation: no".into());
        assert_eq!(outcome(&reply, &[choice("a")], "uid"), Err(expected));
    }
}
