//! Finds, names and terminates this cluster's instances.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_sdk_ec2::types::{
    self as ec2, CapacityReservationPreference, Filter, InstanceLifecycleType, InstanceStateName, Tenancy,
};
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::tags::{self, Tags};
use tenon_provider::{CapacityType, Instance, InstanceState, OfferingId, ProviderError, Variant, labels};

use crate::account::{Account, filter, sdk_tags, tag};
use crate::cluster::Identity;
use crate::error::{CallError, FORBIDDEN, unless};
use crate::merger::{Answer, Merger};
use crate::pacing::TERMINATED_INSTANCES;

const NOT_FOUND: [&str; 1] = ["InvalidInstanceID.NotFound"];

pub struct Instances {
    account: Arc<Account>,
    cluster: Identity,
    lists: Merger<Vec<Instance>>,
    lookups: Merger<Option<ec2::Instance>>,
    terminations: Merger<()>,
    had_reserved: AtomicBool,
}

impl Instances {
    pub fn new(account: Arc<Account>, cluster: Identity) -> Self {
        Self {
            account,
            cluster,
            lists: Merger::new(),
            lookups: Merger::new(),
            terminations: Merger::new(),
            had_reserved: AtomicBool::new(false),
        }
    }

    pub async fn list(&self) -> Answer<Vec<Instance>> {
        let all = self.lists.ask("", |callers| async move { vec![self.owned(None).await; callers.len()] }).await?;
        self.had_reserved.store(all.iter().any(|it| it.offering.variant().reservation.is_some()), Ordering::Relaxed);
        Ok(all)
    }

    /// Whether the last list had an instance in a reservation.
    pub fn may_have_reserved(&self) -> bool {
        self.had_reserved.load(Ordering::Relaxed)
    }

    /// Where the instances of a placement group are, whoever launched them.
    pub async fn zone_of_group(&self, name: &str) -> Answer<Option<String>> {
        let filters =
            vec![filter("placement-group-name", [name]), filter("instance-state-name", ["pending", "running"])];
        Ok(self.describe(filters).await?.into_iter().find_map(|instance| instance.placement?.availability_zone))
    }

    pub async fn of_batch(&self, batch: &str) -> Answer<Vec<Instance>> {
        self.owned(Some(filter(&format!("tag:{}", tags::BATCH), [batch]))).await
    }

    pub async fn get(&self, provider_id: &str) -> Answer<Option<Instance>> {
        Ok(self.look_up(provider_id).await?.as_ref().and_then(convert))
    }

    /// Adds the two tags that Karpenter's stock policy allows after a launch. A class's own `Name` stays.
    pub async fn name(&self, provider_id: &str, claim_name: &str) -> Answer<()> {
        let Some(instance) = self.look_up(provider_id).await? else { return Ok(()) };
        let missing = [tags::CLAIM_NAME, tags::NAME].into_iter().filter(|key| tag(instance.tags(), key).is_none());
        let added: Tags = missing.map(|key| (key.to_owned(), claim_name.to_owned())).collect();
        if !added.is_empty() {
            let request = self.account.ec2.create_tags().resources(instance_id(provider_id)?);
            unless(&NOT_FOUND, self.account.call("CreateTags", request.set_tags(Some(sdk_tags(&added))).send()).await)?;
        }
        Ok(())
    }

    pub async fn terminate(&self, provider_id: &str) -> Answer<()> {
        self.terminations.ask(instance_id(provider_id)?, |ids| self.terminate_all(ids)).await
    }

    /// One unknown or protected instance fails the whole request, so then each is sent by itself.
    async fn terminate_all(&self, ids: Vec<String>) -> Vec<Answer<()>> {
        match self.send_termination(ids.clone()).await {
            Err(error) if error.is_definite && ids.len() > 1 => {
                let singly = ids
                    .into_iter()
                    .map(|id| async move { self.outcome(&id, self.send_termination(vec![id.clone()]).await).await });
                futures::future::join_all(singly.collect::<Vec<_>>()).await
            }
            result => vec![self.outcome(ids.first().map_or("", String::as_str), result).await; ids.len()],
        }
    }

    /// A policy that goes by tags refuses an instance that EC2 no longer knows, as it has none.
    async fn outcome(&self, id: &str, result: Result<(), CallError>) -> Answer<()> {
        match unless(&NOT_FOUND, result) {
            Err(error)
                if error.code == FORBIDDEN && self.lookups.ask(id, |ids| self.look_up_all(ids)).await?.is_none() =>
            {
                Ok(())
            }
            other => Ok(other.map(drop)?),
        }
    }

    async fn send_termination(&self, ids: Vec<String>) -> Result<(), CallError> {
        self.account.pacer.spend(TERMINATED_INSTANCES, ids.len()).await;
        let request = self.account.ec2.terminate_instances().set_instance_ids(Some(ids));
        self.account.call("TerminateInstances", request.send()).await.map(drop)
    }

    async fn look_up(&self, provider_id: &str) -> Answer<Option<ec2::Instance>> {
        self.lookups.ask(instance_id(provider_id)?, |ids| self.look_up_all(ids)).await
    }

    async fn look_up_all(&self, ids: Vec<String>) -> Vec<Answer<Option<ec2::Instance>>> {
        // A filter leaves an unknown ID out, where `InstanceIds` would fail for all.
        match self.describe(vec![filter("instance-id", &ids)]).await {
            Ok(found) => {
                ids.iter().map(|id| Ok(found.iter().find(|it| it.instance_id() == Some(id)).cloned())).collect()
            }
            Err(error) => vec![Err(error); ids.len()],
        }
    }

    async fn owned(&self, narrower: Option<Filter>) -> Answer<Vec<Instance>> {
        let states = filter("instance-state-name", ["pending", "running", "stopping", "stopped", "shutting-down"]);
        let found = self.describe([self.cluster.filter(), states].into_iter().chain(narrower).collect()).await?;
        Ok(found.iter().filter(|instance| is_ours(&self.cluster, instance)).filter_map(convert).collect())
    }

    async fn describe(&self, filters: Vec<Filter>) -> Answer<Vec<ec2::Instance>> {
        let pages = self.account.ec2.describe_instances().set_filters(Some(filters)).into_paginator().page_size(1000);
        let reservations = self.account.list("DescribeInstances", pages.send(), |page| page.reservations).await?;
        Ok(reservations.into_iter().flat_map(|reservation| reservation.instances.unwrap_or_default()).collect())
    }
}

fn is_ours(cluster: &Identity, instance: &ec2::Instance) -> bool {
    let has = |key| tag(instance.tags(), key).is_some();
    let is_of_claim = has(tags::CLAIM_UID) || (has(labels::NODE_POOL) && has(labels::NODE_CLASS));
    is_of_claim && cluster.owns(instance.tags())
}

fn instance_id(provider_id: &str) -> Answer<&str> {
    tenon_ec2::instance_id(provider_id)
        .ok_or_else(|| ProviderError::Refused(format!("{provider_id:?} is not the provider ID of an EC2 instance")))
}

/// One that an open reservation has merely matched is on demand: it outlasts that unchanged.
fn variant(instance: &ec2::Instance) -> Variant<'_> {
    let preference = instance.capacity_reservation_specification().and_then(|it| it.capacity_reservation_preference());
    let is_reserved = preference == Some(&CapacityReservationPreference::CapacityReservationsOnly)
        || matches!(
            instance.instance_lifecycle(),
            Some(InstanceLifecycleType::CapacityBlock | InstanceLifecycleType::InterruptibleCapacityReservation)
        );
    Variant {
        reservation: instance.capacity_reservation_id().filter(|_| is_reserved),
        is_dedicated: instance.placement().and_then(|placement| placement.tenancy()) == Some(&Tenancy::Dedicated),
        partition: instance.placement().and_then(|placement| placement.partition_number?.try_into().ok()),
    }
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
            instance_type: variant(instance).name(instance.instance_type()?.as_str()),
            zone: zone.to_owned(),
            capacity_type,
        },
        image_id: instance.image_id().unwrap_or_default().to_owned(),
        state,
        claim_uid: tag(instance.tags(), tags::CLAIM_UID).unwrap_or_default().to_owned(),
        batch: tag(instance.tags(), tags::BATCH).map(str::to_owned),
        is_nameless: tag(instance.tags(), tags::CLAIM_NAME).is_none(),
        subnet_id: instance.subnet_id.clone(),
        security_group_ids: instance.security_groups().iter().filter_map(|group| group.group_id.clone()).collect(),
        launched_at: launched_at.unwrap_or_else(Timestamp::now),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_tags_of_format_1_tie_each_instance_to_its_cluster_and_claim() {
        let stored: BTreeMap<String, Tags> =
            serde_json::from_str(include_str!("../../../tests/released/format-1/instance-tags.json")).unwrap();
        let objects: Value =
            serde_json::from_str(include_str!("../../../tests/released/format-1/objects.json")).unwrap();
        let cluster = |uid: &str| Identity { name: "sandbox".to_owned(), uid: Some(uid.to_owned()) };
        assert_eq!(stored.len(), 9);
        for (id, tags) in &stored {
            let described = ec2::Instance::builder()
                .instance_id(id)
                .instance_type(ec2::InstanceType::M5Large)
                .placement(ec2::Placement::builder().availability_zone("us-east-1a").build())
                .state(ec2::InstanceState::builder().name(ec2::InstanceStateName::Running).build())
                .set_tags(Some(sdk_tags(tags)))
                .build();
            assert!(is_ours(&cluster("be80a1c8-7a87-4374-b693-60099d1ad4be"), &described));
            assert!(!is_ours(&cluster("a namesake"), &described));
            let is_its_claim =
                |object: &&Value| object["status"]["providerID"].as_str().is_some_and(|it| it.ends_with(id));
            let claim = &objects["items"].as_array().unwrap().iter().find(is_its_claim).unwrap()["metadata"];
            let instance = convert(&described).unwrap();
            assert!(instance.is_tenons() && !instance.is_nameless);
            assert_eq!(instance.claim_uid, claim["uid"]);
            assert_eq!(instance.batch.as_deref(), claim["annotations"]["tenon.sh/launch-batch"].as_str());
        }
    }
}
