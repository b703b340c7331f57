//! The provider that launches into a sandbox's simulated cloud.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use tenon_ec2::node_class::{Ami, SecurityGroup, Subnet};
use tenon_ec2::{EC2NodeClass, EC2NodeClassStatus, Estimates, allocatable, tags, user_data};
use tenon_provider::terms::Group;
use tenon_provider::{
    Instance, InstanceState, LaunchRequest, Message, Notice, NoticeKind, OfferingId, Provider, ProviderError,
    ResolvedClass, Terms,
};

use crate::cloud::{self, Account, LaunchOption, Machine, Request};
use crate::guest::images;

const QUEUE_POLL: Duration = Duration::from_millis(500);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const SECURITY_GROUP: &str = "sg-sandbox";

pub struct SimProvider {
    dir: PathBuf,
    account: Account,
    estimates: Estimates,
}

impl SimProvider {
    pub async fn connect(dir: PathBuf, estimates: Estimates) -> anyhow::Result<Self> {
        let account = cloud::call(&dir, &Request::Describe).await?;
        Ok(Self { dir, account, estimates })
    }

    async fn call<Reply: DeserializeOwned>(&self, request: Request) -> Result<Reply, ProviderError> {
        match tokio::time::timeout(CALL_TIMEOUT, cloud::call(&self.dir, &request)).await {
            Ok(reply) => reply.map_err(|error| ProviderError::Uncertain(format!("{error:#}"))),
            Err(_) => Err(ProviderError::Uncertain("the simulated cloud did not reply in time".to_owned())),
        }
    }

    fn option(
        &self,
        class: &EC2NodeClass,
        request: &LaunchRequest,
        offering: &OfferingId,
    ) -> anyhow::Result<LaunchOption> {
        let Account { cluster, catalog } = &self.account;
        let shape = catalog
            .shape(&offering.instance_type)
            .ok_or_else(|| anyhow::anyhow!("{offering} is not in the catalog"))?;
        Ok(LaunchOption {
            offering: offering.clone(),
            image_id: self.image_id(class, &shape.arch),
            disk_bytes: allocatable::size(shape, &class.spec, self.estimates)?.capacity.storage,
            user_data: user_data::render(cluster, &class.spec, shape, self.estimates, request)?,
        })
    }

    fn image_id(&self, class: &EC2NodeClass, arch: &str) -> String {
        let baked = images::selected(&self.dir, &class.spec.ami_selector_terms).filter(|_| arch == "amd64");
        let terms = &class.spec.ami_selector_terms;
        let is_latest = terms.iter().all(|term| term.alias.as_deref().is_some_and(|alias| alias.ends_with("@latest")));
        // Other terms find other images, so that a roll can be rehearsed.
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{terms:?}")) as u32;
        baked
            .unwrap_or_else(|| if is_latest { format!("ami-sandbox{arch}") } else { format!("ami-{digest:08x}{arch}") })
    }
}

fn subnet_id(zone: &str) -> String {
    format!("subnet-{}", zone.replace('-', ""))
}

fn instance_id(provider_id: &str) -> String {
    tenon_ec2::instance_id(provider_id).unwrap_or(provider_id).to_owned()
}

impl From<Machine> for Instance {
    fn from(mut machine: Machine) -> Self {
        Self {
            provider_id: tenon_ec2::provider_id(&machine.offering.zone, &machine.id),
            batch: None,
            is_nameless: false,
            subnet_id: Some(subnet_id(&machine.offering.zone)),
            security_group_ids: vec![SECURITY_GROUP.to_owned()],
            offering: machine.offering,
            image_id: machine.image_id,
            state: machine.state,
            claim_uid: machine.tags.remove(tags::CLAIM_UID).unwrap_or_default(),
            launched_at: machine.launch_time,
        }
    }
}

#[async_trait]
impl Provider for SimProvider {
    type Class = EC2NodeClass;
    type ClassStatus = EC2NodeClassStatus;

    /// Every selector finds one subnet in each zone, one security group and an image for each architecture.
    async fn resolve(&self, class: &EC2NodeClass) -> Result<ResolvedClass<EC2NodeClassStatus>, ProviderError> {
        let subnet = |zone: String| Subnet { id: subnet_id(&zone), zone, zone_id: None };
        let status = EC2NodeClassStatus {
            subnets: self.account.catalog.zones().into_iter().map(subnet).collect(),
            security_groups: vec![SecurityGroup { id: SECURITY_GROUP.to_owned(), name: None }],
            amis: ["amd64", "arm64"].map(|arch| Ami::for_arch(self.image_id(class, arch), None, arch)).into(),
            instance_profile: class.spec.instance_profile.clone().or_else(|| class.spec.role.clone()),
            ..Default::default()
        };
        tenon_ec2::resolved_class(&self.account.catalog, &class.spec, status, self.estimates)
    }

    /// The sandbox has every placement group that is asked for, and no reservation.
    fn terms(&self, class: &EC2NodeClass) -> Terms {
        let (mut terms, selector) = (Terms::default(), class.spec.placement_group_selector.as_ref());
        let id = selector.map(|selector| selector.id.clone().unwrap_or_else(|| "pg-sandbox".to_owned()));
        terms.placement.group = id.map(|id| Group { id, partitions: 0 });
        terms
    }

    async fn launch(&self, class: &EC2NodeClass, request: &LaunchRequest) -> Result<Instance, ProviderError> {
        let options: anyhow::Result<_> =
            request.offerings.iter().map(|offering| self.option(class, request, offering)).collect();
        let launch = Request::Launch {
            token: format!("{}/{}", request.claim_uid, request.attempt),
            tags: tags::for_instance(&self.account.cluster.name, class, request),
            options: options.map_err(|error| ProviderError::Refused(error.to_string()))?,
        };
        self.call::<Option<Machine>>(launch).await?.map(Instance::from).ok_or_else(|| ProviderError::NoCapacity {
            offerings: request.offerings.clone(),
            message: "InsufficientInstanceCapacity".to_owned(),
        })
    }

    async fn list(&self) -> Result<Vec<Instance>, ProviderError> {
        let machines: Vec<Machine> = self.call(Request::List).await?;
        Ok(machines
            .into_iter()
            .filter(|machine| machine.state != InstanceState::Terminated && machine.tags.contains_key(tags::CLAIM_UID))
            .map(Instance::from)
            .collect())
    }

    async fn get(&self, provider_id: &str) -> Result<Option<Instance>, ProviderError> {
        Ok(self.call::<Option<Machine>>(Request::Get { id: instance_id(provider_id) }).await?.map(Instance::from))
    }

    async fn receive(&self) -> Result<Vec<Message>, ProviderError> {
        tokio::time::sleep(QUEUE_POLL).await;
        let queued: Vec<(String, NoticeKind)> = self.call(Request::Notices).await?;
        let message = |(id, kind): (String, NoticeKind)| Message {
            receipt: id.clone(),
            notices: vec![Notice { instance_id: id, kind }],
        };
        Ok(queued.into_iter().map(message).collect())
    }

    async fn acknowledge(&self, receipt: &str) -> Result<(), ProviderError> {
        self.call(Request::Acknowledge { id: receipt.to_owned() }).await
    }

    async fn terminate(&self, provider_id: &str) -> Result<(), ProviderError> {
        self.call(Request::Terminate { id: instance_id(provider_id) }).await
    }
}
