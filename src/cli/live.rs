//! Reads the current cluster, and writes nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tenon_api::{EC2NodeClass, duration, keys};
use tenon_cluster::watch::Watches;
use tenon_cluster::{ClassResolution, Cluster};
use tenon_controllers::{Election, is_tenons};
use tenon_ec2::Catalog;
use tenon_manifests as manifests;
use tenon_model::Snapshot;
use tenon_planner::Config;
use tenon_provider::condition::Truth;

use super::flags::features::FeatureArgs;
use super::flags::options::{CatalogArgs, KubeArgs, PlannerArgs};
use super::progress::Progress;
use super::words::age;

/// Leaves room for the difference between this machine's clock and the leader's.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct ViewArgs {
    #[command(flatten)]
    catalog: CatalogArgs,
    #[command(flatten)]
    planner: PlannerArgs,
    #[command(flatten)]
    features: FeatureArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

/// The cluster as the controller would see it, kept up to date.
pub struct View<'a> {
    pub client: Client,
    pub catalog: Catalog,
    /// Set where the prices are estimates.
    pub notice: Option<&'static str>,
    pub config: Config,
    watches: Watches,
    args: &'a ViewArgs,
}

impl ViewArgs {
    pub async fn open(&self) -> Result<View<'_>> {
        let _progress = Progress::of("Reading the cluster");
        let (client, watches) = watch(&self.kube).await?;
        let (catalog, notice) = catalog(&self.catalog, &self.kube).await?;
        let mut config = Config::new(self.planner.options());
        self.features.apply(&mut config.policy, &mut Default::default());
        Ok(View { client, catalog, notice, config, watches, args: self })
    }
}

impl View<'_> {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.watches.cache().update(|cluster| {
            *cluster = manifests::load_over(std::mem::take(cluster), &[], &self.catalog, self.args.planner.estimates())
                .cluster;
            heed_controller(cluster);
            self.args.features.assume(cluster);
            true
        });
        self.watches.cache().snapshot()
    }

    pub fn read<T>(&self, read: impl FnOnce(&Cluster) -> T) -> T {
        self.watches.cache().read(read)
    }
}

async fn watch(kube: &KubeArgs) -> Result<(Client, Watches)> {
    let config = kube.config().await?;
    let reading = format!("reading the cluster at {}", config.cluster_url);
    let client = Client::try_from(config)?;
    Ok((client.clone(), Watches::start(client, false).await.context(reading)?))
}

pub async fn read(kube: &KubeArgs) -> Result<(Client, Cluster)> {
    let ((client, watches), mut cluster) = (watch(kube).await?, Cluster::default());
    watches.cache().update(|live| {
        cluster = std::mem::take(live);
        true
    });
    Ok((client, cluster))
}

/// A catalog cannot show that a class's subnets or images are missing, as its status does, or that a type is not sold.
pub fn heed_controller(cluster: &mut Cluster) {
    for class in cluster.classes.values() {
        let known = cluster.observations.resolution(&class.name_any()).cloned();
        if let Some(mut resolution) = failure(class).map(|cause| ClassResolution::new(class, Err(cause))).or(known) {
            Arc::make_mut(&mut resolution.guesses).may_lack_types = true;
            cluster.observations.set_resolution(class.name_any(), resolution);
        }
    }
}

/// A class from a file has no generation, and what its namesake lacked may be what it mends.
fn failure(class: &EC2NodeClass) -> Option<String> {
    let conditions = &class.status.as_ref().filter(|_| class.metadata.generation.is_some())?.conditions;
    conditions.since("Ready", Truth::False)?;
    let failing = conditions.0.iter().filter(|condition| condition.status == Truth::False);
    // Ready itself only names the conditions that it is derived from.
    Some(failing.min_by_key(|it| (it.kind == keys::FIELDS_HONOURED, it.kind == "Ready"))?.message.clone())
}

/// A line if the usual Lease shows that no replica of Tenon is acting.
pub async fn absence(client: &Client) -> Option<String> {
    let named = ListParams::default().fields(&format!("metadata.name={}", Election::KARPENTERS_LEASE));
    let leases = Api::<Lease>::all(client.clone()).list(&named).await.ok()?;
    let renewal = |lease: &Lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
    let lease = leases.iter().max_by_key(|lease| renewal(lease))?;
    let (renewed, now) = (renewal(lease)?, Timestamp::now());
    let id = format!("{}/{}", lease.namespace().unwrap_or_default(), lease.name_any());
    match lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty()) {
        Some(holder) if !duration::has_passed(SILENCE, renewed, now) => {
            (!is_tenons(holder)).then(|| format!("Tenon is not acting: {holder} holds the Lease {id}."))
        }
        _ => Some(format!("No controller is acting: the Lease {id} was last renewed {} ago.", age(renewed, now))),
    }
}

/// The catalog to judge the cluster by, with any notice about it. A sandbox knows its own.
pub async fn catalog(given: &CatalogArgs, kube: &KubeArgs) -> Result<(Catalog, Option<&'static str>)> {
    match of_sandbox(kube).await.filter(|_| given.catalog.is_none()) {
        Some(catalog) => Ok((catalog, None)),
        None => Ok((given.load()?, given.notice())),
    }
}

#[cfg(feature = "sandbox")]
async fn of_sandbox(kube: &KubeArgs) -> Option<Catalog> {
    use tenon_sim::cloud::{self, Account, Request};
    let account: Account = cloud::call(kube.path()?.parent()?, &Request::Describe).await.ok()?;
    Some(account.catalog)
}

#[cfg(not(feature = "sandbox"))]
async fn of_sandbox(_: &KubeArgs) -> Option<Catalog> {
    None
}
