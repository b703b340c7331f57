//! Keeps a [`Cache`] up to date from the API server, with one watch for each kind.

pub mod cache;
mod follow;
pub mod raw;
mod scalables;

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{self as core, LimitRange};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use tenon_api::{
    CapacityBuffer, Discount, EC2NodeClass, NodeClaim, NodeOverlay, NodePool, Pause, ProfileWithDevices, ZoneAvoidance,
};
use tenon_model::karpenter_hash;
use tenon_provider::sysctl;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::store::Stored;
use crate::store::devices::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use cache::Cache;
use follow::{Need, follow};
use raw::Raw;

/// The watches. They stop when this is dropped.
pub struct Watches {
    client: Client,
    cache: Arc<Cache>,
    tasks: JoinSet<()>,
    filled: Vec<oneshot::Receiver<()>>,
}

fn apply<K: Stored>(cache: &Cache, event: Event<Raw>) {
    match event {
        Event::Init => cache.update(|cluster| {
            K::table(cluster).begin_listing();
            false
        }),
        Event::InitDone => cache.update(|cluster| K::table(cluster).finish_listing()),
        Event::Delete(raw) => cache.update(|cluster| K::table(cluster).observe_deletion(raw.meta())),
        Event::Apply(raw) | Event::InitApply(raw) => {
            let object = raw.parse::<K>().map_err(|error| error.to_string());
            cache.update(|cluster| {
                let stored = object.and_then(|object| cluster.observe(object).map_err(|error| error.to_string()));
                stored.unwrap_or_else(|cause| {
                    tracing::warn!(kind = %K::kind(&()), name = raw.name_any(), "cannot read this object: {cause}");
                    false
                })
            });
        }
    }
}

/// The hash comes first, so that no snapshot has a template without it.
fn apply_pool(cache: &Cache, event: Event<Raw>) {
    if let Event::Apply(raw) | Event::InitApply(raw) = &event
        && let Ok(pool) = raw.parse::<DynamicObject>()
        && let Some(hash) = karpenter_hash::of_template(&pool.data["spec"]["template"])
    {
        let entry = (pool.uid(), pool.metadata.generation, hash.into());
        cache.update(|cluster| cluster.pool_hashes.insert(pool.name_any(), entry.clone()) != Some(entry));
    }
    apply::<NodePool>(cache, event);
}

impl Watches {
    /// Returns once every kind has been listed, so that nothing is decided on half a cluster.
    /// With `need_crds` off, custom kinds that are not installed count as having no objects.
    pub async fn start(client: Client, need_crds: bool) -> Result<Self> {
        let mut watches = Self::new(client);
        watches.add_kind(ApiResource::erase::<NodePool>(&()), apply_pool, need_crds).await?;
        watches.add::<NodeClaim>(need_crds).await?;
        watches.add::<EC2NodeClass>(need_crds).await?;
        // Only the controller terminates nodes, and cannot do without these.
        match need_crds {
            true => watches.add::<VolumeAttachment>(true).await?,
            false => watches.add_optional::<VolumeAttachment>(),
        }
        watches.add_optional::<DeviceClass>();
        watches.add_optional::<ResourceSlice>();
        watches.add_optional::<ResourceClaim>();
        watches.add_optional::<ResourceClaimTemplate>();
        watches.add_optional::<NodeOverlay>();
        watches.add_optional::<Discount>();
        watches.add_optional::<Pause>();
        watches.add_optional::<ZoneAvoidance>();
        watches.add_optional::<CapacityBuffer>();
        watches.add_optional::<core::PodTemplate>();
        let mut watches = Self::fill(watches, need_crds).await?;
        scalables::read(&watches.client, &watches.cache, true).await;
        watches.tasks.spawn(scalables::follow(watches.client.clone(), watches.cache.clone()));
        Ok(watches)
    }

    /// The same, blind to Karpenter's kinds, so that every node counts as someone else's.
    pub async fn start_without_pools(client: Client) -> Result<Self> {
        Self::fill(Self::new(client), true).await
    }

    fn new(client: Client) -> Self {
        Self { client, cache: Arc::default(), tasks: JoinSet::new(), filled: Vec::new() }
    }

    async fn fill(mut watches: Self, need_profiles: bool) -> Result<Self> {
        let version = watches.client.apiserver_version().await.context("asking the API server its version")?;
        watches.cache.update(|cluster| {
            cluster.minor_version = sysctl::minor_version(&version.git_version);
            true
        });
        watches.add::<ProfileWithDevices>(need_profiles).await?;
        watches.add::<core::Pod>(true).await?;
        watches.add::<core::Node>(true).await?;
        watches.add::<DaemonSet>(true).await?;
        watches.add::<LimitRange>(true).await?;
        watches.add::<RuntimeClass>(true).await?;
        watches.add::<PriorityClass>(true).await?;
        watches.add::<PodDisruptionBudget>(true).await?;
        watches.add::<core::Namespace>(true).await?;
        watches.add::<core::PersistentVolumeClaim>(true).await?;
        watches.add::<core::PersistentVolume>(true).await?;
        watches.add::<StorageClass>(true).await?;
        watches.add::<CSINode>(true).await?;
        for filled in watches.filled.drain(..) {
            filled.await.context("a watch ended before its first list")?;
        }
        Ok(watches)
    }

    pub fn cache(&self) -> Arc<Cache> {
        self.cache.clone()
    }

    /// Completes only if a watch has failed for good.
    pub async fn ended(&mut self) {
        self.tasks.join_next().await;
    }

    async fn add<K: Stored>(&mut self, required: bool) -> Result<()> {
        self.add_kind(ApiResource::erase::<K>(&()), apply::<K>, required).await
    }

    fn add_optional<K: Stored>(&mut self) {
        self.spawn(ApiResource::erase::<K>(&()), apply::<K>, Need::Optional);
    }

    async fn add_kind(&mut self, kind: ApiResource, apply: fn(&Cache, Event<Raw>), required: bool) -> Result<()> {
        let (api, plural) = (Api::<Raw>::all_with(self.client.clone(), &kind), &kind.plural);
        // A watch would retry for ever on a missing CRD or permission. This names it instead.
        match api.list(&ListParams::default().limit(1)).await {
            Err(kube::Error::Api(status)) if status.code == 404 && !required => return Ok(()),
            Err(kube::Error::Api(status)) if status.code == 404 => {
                anyhow::bail!(
                    "the cluster has no {plural} CRD: `tenon crds | kubectl apply --server-side -f -` installs it"
                )
            }
            other => other.with_context(|| format!("listing {plural}"))?,
        };
        self.spawn(kind, apply, Need::Required);
        Ok(())
    }

    fn spawn(&mut self, kind: ApiResource, apply: fn(&Cache, Event<Raw>), need: Need) {
        let (api, (filled, wait_until_filled)) = (Api::all_with(self.client.clone(), &kind), oneshot::channel());
        self.filled.push(wait_until_filled);
        self.tasks.spawn(follow(api, kind.plural, need, self.cache.clone(), apply, filled));
    }
}
