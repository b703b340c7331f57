//! Finds, names and terminates this cluster's instances.

use std::sync::Arc;

use aws_sdk_ec2::types::{self as ec2, Filter, InstanceLifecycleType, InstanceStateName};
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::tags::{self, Tags};
use tenon_provider::{CapacityType, Instance, InstanceState, OfferingId, ProviderError, labels};

use crate::account::{Account, filter, sdk_tags, tag};
use crate::cluster::Identity;
use crate::error::{CallError, unless};
use crate::merger::{Answer, Merger};
use crate::pacing::TERMINATED_INSTANCES;

const NOT_FOUND: [&str; 1] = ["InvalidInstanceID.NotFound"];

pub struct Instances {
    account: Arc<Account>,
    cluster: Identity,
    lists: Merger<Vec<Instance>>,
    lookups: Merger<Option<ec2::Instance>>,
    terminations: Merger<()>,
}

impl Instances {
    pub fn new(account: Arc<Account>, cluster: Identity) -> Self {
        Self { account, cluster, lists: Merger::new(), lookups: Merger::new(), terminations: Merger::new() }
    }

    pub async fn list(&self) -> Answer<Vec<Instance>> {
        self.lists.ask("", |callers| async move { vec![self.owned(None).await; callers.len()] }).await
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
        let outcome = |result| unless(&NOT_FOUND, result).map(drop).map_err(ProviderError::from);
        match self.send_termination(ids.clone()).await {
            Err(error) if error.is_definite && ids.len() > 1 => {
                let singly: Vec<_> = ids.into_iter().map(|id| self.send_termination(vec![id])).collect();
                futures::future::join_all(singly).await.into_iter().map(outcome).collect()
            }
            result => vec![outcome(result); ids.len()],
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
