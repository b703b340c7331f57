//! Tenon's calls to AWS. This is the only crate that depends on the SDK.

mod account;
mod catalog;
mod class;
mod cluster;
mod commitments;
mod error;
mod features;
mod instances;
mod launch;
mod merger;
mod notices;
mod pacing;
mod shifts;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use kube::ResourceExt;
use tenon_ec2::user_data::ClusterInfo;
use tenon_ec2::{Catalog, EC2NodeClass, EC2NodeClassStatus, Estimates};
use tenon_provider::{
    Batch, Guesses, Instance, LaunchRequest, Launched, Message, Provider, ProviderError, ResolvedClass, Terms,
};

pub use account::Account;
use catalog::LiveCatalog;
pub use catalog::regional_csv;
use class::{Addresses, Aliases, Groups, Memory, Profiles};
pub use cluster::{Cluster, ClusterFlags, authority_bundle};
pub use commitments::discounts;
pub use features::Features;
use instances::Instances;
use launch::{Calls, Templates};
use notices::Notices;
use shifts::Shifts;

const MINUTE: Duration = Duration::from_secs(60);

pub struct Options {
    /// Used as it is, in place of asking AWS for types and prices.
    pub catalog: Option<Catalog>,
    pub estimates: Estimates,
    pub interruption_queue: Option<String>,
    /// Whether the Pricing API is out of reach.
    pub isolated_vpc: bool,
    pub class_refresh: Duration,
    pub price_refresh: Duration,
    pub status_poll: Duration,
    /// How long a launch template may go unused.
    pub template_lifetime: Duration,
}

pub struct AwsProvider {
    account: Arc<Account>,
    cluster: Cluster,
    catalog: LiveCatalog,
    estimates: Estimates,
    class_refresh: Duration,
    features: Features,
    memory: Memory,
    aliases: Aliases,
    groups: Groups,
    shifts: Shifts,
    addresses: Addresses,
    profiles: Profiles,
    templates: Templates,
    calls: Calls,
    instances: Instances,
    notices: Notices,
}

impl AwsProvider {
    /// With a fixed catalog and no access to Kubernetes, so a class cannot name its images by alias.
    /// Takes region, credentials and endpoint from the SDK's usual sources.
    pub async fn from_env(cluster: ClusterInfo, catalog: Catalog, estimates: Estimates) -> Result<Self, ProviderError> {
        let options = Options {
            catalog: Some(catalog),
            estimates,
            interruption_queue: None,
            isolated_vpc: false,
            class_refresh: MINUTE,
            price_refresh: 60 * MINUTE,
            status_poll: MINUTE,
            template_lifetime: 10 * MINUTE,
        };
        Self::new(Account::from_env(MINUTE / 2).await?, Cluster::unconnected(cluster), options)
    }

    pub fn new(account: Account, cluster: Cluster, options: Options) -> Result<Self, ProviderError> {
        let account = Arc::new(account);
        let catalog = match options.catalog {
            Some(catalog) => LiveCatalog::fixed(catalog),
            None => LiveCatalog::follow(account.clone(), options.isolated_vpc, options.price_refresh)?,
        };
        Ok(Self {
            instances: Instances::new(account.clone(), cluster.identity.clone()),
            templates: Templates::new(account.clone(), cluster.identity.clone(), options.template_lifetime),
            profiles: Profiles::new(account.clone(), cluster.identity.name.clone(), options.isolated_vpc),
            notices: Notices::new(account.clone(), options.interruption_queue, options.status_poll),
            account,
            cluster,
            catalog,
            estimates: options.estimates,
            class_refresh: options.class_refresh,
            addresses: Addresses::default(),
            calls: Calls::default(),
            features: Features::default(),
            memory: Memory::default(),
            aliases: Aliases::default(),
            groups: Groups::default(),
            shifts: Shifts::default(),
        })
    }

    pub async fn with_features(mut self, features: Features) -> Result<Self, ProviderError> {
        if features.zonal_shift {
            self.shifts =
                Shifts::follow(self.account.clone(), self.cluster.identity.name.clone(), self.class_refresh).await?;
        }
        Ok(Self { features, ..self })
    }
}

#[async_trait]
impl Provider for AwsProvider {
    type Class = EC2NodeClass;
    type ClassStatus = EC2NodeClassStatus;

    async fn resolve(&self, class: &EC2NodeClass) -> Result<ResolvedClass<EC2NodeClassStatus>, ProviderError> {
        Ok(class::resolve(self, class).await?.0)
    }

    async fn resolve_with_guesses(
        &self,
        class: &EC2NodeClass,
    ) -> Result<(ResolvedClass<EC2NodeClassStatus>, Guesses), ProviderError> {
        class::resolve(self, class).await
    }

    fn terms(&self, class: &EC2NodeClass) -> Terms {
        class::terms(self, class)
    }

    async fn try_out(&self, class: &EC2NodeClass, request: &LaunchRequest) -> Result<(), ProviderError> {
        if self.features.dry_run { launch::dry_run::try_out(self, class, request).await } else { Ok(()) }
    }

    fn refresh_interval(&self) -> Duration {
        self.class_refresh
    }

    async fn release(&self, class: &EC2NodeClass) -> Result<(), ProviderError> {
        self.memory.forget(class);
        self.templates.delete_of_class(&class.name_any()).await?;
        self.profiles.delete_of_class(class).await
    }

    fn merges_launches(&self) -> bool {
        true
    }

    async fn launch(&self, class: &EC2NodeClass, request: &LaunchRequest) -> Result<Instance, ProviderError> {
        let batch = Batch { is_repeat: true, ..Batch::new(&request.claim_uid, request.attempt, 1) };
        let Launched { mut instances, problem } = self.launch_batch(class, request, &batch).await;
        instances.pop().ok_or_else(|| problem.unwrap_or(ProviderError::Refused("its instance has ended".to_owned())))
    }

    async fn launch_batch(&self, class: &EC2NodeClass, request: &LaunchRequest, batch: &Batch) -> Launched {
        launch::launch(self, class, request, batch).await
    }

    async fn name(&self, provider_id: &str, claim_name: &str) -> Result<(), ProviderError> {
        match self.shifts.spare(provider_id) {
            Ok(()) => self.instances.name(provider_id, claim_name).await,
            // It stays nameless, so it is named once the zone is back.
            Err(_) => Ok(()),
        }
    }

    async fn tidy(&self) -> Result<(), ProviderError> {
        self.templates.delete_unused().await
    }

    async fn list(&self) -> Result<Vec<Instance>, ProviderError> {
        self.instances.list().await
    }

    async fn get(&self, provider_id: &str) -> Result<Option<Instance>, ProviderError> {
        self.shifts.spare(provider_id)?;
        self.instances.get(provider_id).await
    }

    async fn terminate(&self, provider_id: &str) -> Result<(), ProviderError> {
        self.shifts.spare(provider_id)?;
        self.instances.terminate(provider_id).await
    }

    async fn receive(&self) -> Result<Vec<Message>, ProviderError> {
        self.notices.receive().await
    }

    async fn acknowledge(&self, receipt: &str) -> Result<(), ProviderError> {
        self.notices.acknowledge(receipt).await
    }

    fn delivery(&self, receipt: &str) -> Option<tenon_provider::Delivery> {
        self.notices.delivery(receipt)
    }
}

/// Every mutex here guards a cache, which a panic elsewhere leaves usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
