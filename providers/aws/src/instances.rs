//! Finds and terminates this cluster's instances.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_sdk_ec2::types::{self as ec2, Filter, InstanceLifecycleType, InstanceStateName};
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::tags;
use tenon_provider::{CapacityType, Instance, InstanceState, OfferingId, ProviderError};

use crate::error::classify;

pub async fn of_cluster(ec2: &Client, cluster: &str) -> Result<Vec<Instance>, ProviderError> {
    owned(ec2, cluster, filter("tag-key", &[tags::CLAIM_UID])).await
}

pub async fn of_claim(ec2: &Client, cluster: &str, claim_uid: &str) -> Result<Option<Instance>, ProviderError> {
    let found = owned(ec2, cluster, filter(&format!("tag:{}", tags::CLAIM_UID), &[claim_uid])).await?;
    Ok(found.into_iter().filter(|instance| instance.state.is_live()).min_by_key(|instance| instance.launched_at))
}

pub async fn get(ec2: &Client, provider_id: &str) -> Result<Option<Instance>, ProviderError> {
    // A filter gives an empty list for an unknown ID, where `InstanceIds` would give an error.
    let found = describe(ec2, vec![filter("instance-id", &[instance_id(provider_id)?])]).await?;
    Ok(found.iter().find_map(convert))
}

pub async fn terminate(ec2: &Client, provider_id: &str) -> Result<(), ProviderError> {
    match ec2.terminate_instances().instance_ids(instance_id(provider_id)?).send().await {
        Err(error) if error.code() != Some("InvalidInstanceID.NotFound") => Err(classify("TerminateInstances", &error)),
        _ => Ok(()),
    }
}

fn instance_id(provider_id: &str) -> Result<&str, ProviderError> {
    tenon_ec2::instance_id(provider_id)
        .ok_or_else(|| ProviderError::Refused(format!("{provider_id:?} is not the provider ID of an EC2 instance")))
}

async fn owned(ec2: &Client, cluster: &str, narrower: Filter) -> Result<Vec<Instance>, ProviderError> {
    let filters = vec![
        filter(&format!("tag:{}", tags::CLUSTER_NAME), &[cluster]),
        filter("instance-state-name", &["pending", "running", "stopping", "stopped", "shutting-down"]),
        narrower,
    ];
    // Filters take wildcards, and this list decides what may be terminated: compare again, exactly.
    let is_ours = |instance: &&ec2::Instance| {
        tag(instance, tags::CLUSTER_NAME) == Some(cluster) && tag(instance, tags::CLAIM_UID).is_some()
    };
    Ok(describe(ec2, filters).await?.iter().filter(is_ours).filter_map(convert).collect())
}

async fn describe(ec2: &Client, filters: Vec<Filter>) -> Result<Vec<ec2::Instance>, ProviderError> {
    let pages = ec2.describe_instances().set_filters(Some(filters)).into_paginator().page_size(1000).items().send();
    let reservations = pages.try_collect().await.map_err(|error| classify("DescribeInstances", &error))?;
    Ok(reservations.into_iter().flat_map(|reservation| reservation.instances.unwrap_or_default()).collect())
}

fn filter(name: &str, values: &[&str]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.iter().map(|value| (*value).to_owned()).collect())).build()
}

fn tag<'a>(instance: &'a ec2::Instance, key: &str) -> Option<&'a str> {
    instance.tags().iter().find(|tag| tag.key() == Some(key))?.value()
}

fn convert(instance: &ec2::Instance) -> Option<Instance> {
    let zone = instance.placement()?.availability_zone()?;
    let state = match instance.state()?.name()? {
        InstanceStateName::Pending => InstanceState::Pending,
        InstanceStateName::Stopping => InstanceState::Stopping,
        InstanceStateName::Stopped => InstanceState::Stopped,
        InstanceStateName::ShuttingDown => InstanceState::ShuttingDown,
        InstanceStateName::Terminated => InstanceState::Terminated,
        _ => InstanceState::Running,
    };
    let capacity_type = match instance.instance_lifecycle() {
        Some(InstanceLifecycleType::Spot) => CapacityType::Spot,
        _ => CapacityType::OnDemand,
    };
    let launched_at = instance.launch_time().and_then(|time| Timestamp::from_second(time.secs()).ok());
    Some(Instance {
        provider_id: tenon_ec2::provider_id(zone, instance.instance_id()?),
        offering: OfferingId {
            instance_type: instance.instance_type()?.to_string(),
            zone: zone.to_owned(),
            capacity_type,
        },
        image_id: instance.image_id().unwrap_or_default().to_owned(),
        state,
        claim_uid: tag(instance, tags::CLAIM_UID).unwrap_or_default().to_owned(),
        launched_at: launched_at.unwrap_or_else(Timestamp::now),
    })
}
