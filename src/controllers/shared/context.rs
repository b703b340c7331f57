//! What the loops share, and their writes to the API server. Every reply goes into the cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};
use tenon_api::node_claim::NodeClaimStatus;
use tenon_api::{Cloud, EC2NodeClass, NodeClaim, keys, with_finalizer};
use tenon_cluster::{Cache, Stored};
use tenon_model::{LaunchHistory, NodeRecord};
use tenon_planner::lifecycle::evictions::Refusals;
use tenon_provider::{OfferingId, Terms};
use tokio::time::Instant;

use super::events::Events;
use super::history::History;
use super::settings::Settings;
use crate::clock::now;
use crate::metrics::Metrics;
use crate::requests::{status_code, timed};

/// How long an offering that had no capacity, or was interrupted, is left alone.
const AVOID_FOR: Duration = Duration::from_secs(3 * 60);

pub struct Context {
    pub client: Client,
    /// Does not retry by itself.
    pub no_retry_client: Client,
    pub cache: Arc<Cache>,
    pub provider: Arc<Cloud>,
    pub events: Events,
    pub history: History,
    pub metrics: Arc<Metrics>,
    pub settings: Settings,
    /// Whether there is no provider, and Karpenter's kinds are not watched.
    pub is_without_pools: bool,
    /// Read-locked during each eviction request.
    pub evicting: tokio::sync::RwLock<()>,
    pub refused_evictions: std::sync::Mutex<Refusals>,
    /// Locked from the snapshot that claims are planned on until they are written, so that limits cannot be raced.
    pub launching: tokio::sync::Mutex<()>,
    /// Locked while nodes are being opened to their pods.
    pub opening: Arc<tokio::sync::Mutex<()>>,
    /// The last listing of the Nodes: when it began, and each name by provider ID.
    pub node_names: tokio::sync::Mutex<Option<(Instant, HashMap<String, String>)>>,
}

/// These are for cluster-scoped kinds.
impl Context {
    pub async fn create<K: Stored + Serialize>(&self, object: &K) -> Result<K> {
        self.keep(&object.name_any(), timed(Api::all(self.client.clone()).create(&PostParams::default(), object)).await)
    }

    /// Sends a JSON merge patch.
    pub async fn patch<K: Stored>(&self, name: &str, patch: Value) -> Result<K> {
        self.keep(
            name,
            timed(Api::all(self.client.clone()).patch(name, &PatchParams::default(), &Patch::Merge(patch))).await,
        )
    }

    /// Writes `new` over `old`, unless they are equal or the object has changed since it was read.
    pub async fn set_status<K: Stored, S: Serialize>(&self, object: &K, old: Option<&S>, new: &S) -> Result<K> {
        let (old, mut new) = (json!(old), json!(new));
        if old == new {
            return Ok(object.clone());
        }
        clear_missing(&old, &mut new);
        let name = object.name_any();
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version()}, "status": new}));
        self.keep(
            &name,
            timed(Api::all(self.client.clone()).patch_status(&name, &PatchParams::default(), &patch)).await,
        )
    }

    /// Deletes this very object. It is no error if it has gone already.
    pub(super) async fn delete<K: Stored>(&self, name: &str, uid: Option<String>) -> Result<()> {
        let options = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
        let reply = timed(Api::<K>::all(self.client.clone()).delete_opt(name, &options)).await?;
        self.cache.update(|cluster| match reply.and_then(|reply| reply.left()) {
            Some(object) if !object.finalizers().is_empty() => cluster.written(object),
            _ => K::table(cluster).forget("", name),
        });
        Ok(())
    }

    pub async fn set_finalizer<K: Stored>(&self, object: &K, finalizer: &str, present: bool) -> Result<K> {
        let finalizers = with_finalizer(object.finalizers(), finalizer, present);
        if finalizers == object.finalizers() {
            return Ok(object.clone());
        }
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
        self.patch(&object.name_any(), patch).await
    }

    fn keep<K: Stored>(&self, name: &str, reply: Result<K>) -> Result<K> {
        self.cache.update(|cluster| match &reply {
            Ok(object) if object.meta().deletion_timestamp.is_some() && object.finalizers().is_empty() => {
                K::table(cluster).forget("", name)
            }
            Ok(object) => cluster.written(object.clone()),
            Err(error) => status_code(error) == Some(404) && K::table(cluster).forget("", name),
        });
        reply.with_context(|| format!("writing {} {name}", K::kind(&())))
    }
}

impl Context {
    /// Fails if the Node has changed since it was read, which a patch to a list depends on.
    pub async fn patch_node(&self, node: &NodeRecord, mut patch: Value) -> Result<()> {
        patch["metadata"]["resourceVersion"] = json!(node.version);
        self.patch::<core::Node>(&node.name, patch).await.map(drop)
    }

    pub async fn update_claim(
        &self,
        claim: &NodeClaim,
        change: impl FnOnce(&mut NodeClaimStatus, Timestamp),
    ) -> Result<NodeClaim> {
        let (mut status, now) = (claim.status.clone().unwrap_or_default(), now());
        change(&mut status, now);
        status.conditions.derive_ready(&[keys::LAUNCHED, keys::REGISTERED, keys::INITIALIZED], now);
        status.conditions.observe(claim.metadata.generation);
        if claim.status.as_ref() == Some(&status) {
            return Ok(claim.clone());
        }
        self.set_status(claim, claim.status.as_ref(), &status).await
    }

    /// `None` removes the annotation.
    pub async fn annotate_claim(&self, claim: &NodeClaim, key: &str, value: Option<String>) -> Result<NodeClaim> {
        self.patch(&claim.name_any(), json!({"metadata": {"uid": claim.uid(), "annotations": {key: value}}})).await
    }

    /// Stores how `edited` differs from `claim`: first the annotations, then the status.
    pub async fn save_claim(&self, claim: &NodeClaim, edited: &NodeClaim) -> Result<NodeClaim> {
        let mut saved = claim.clone();
        if edited.annotations() != claim.annotations() {
            let mut annotations = json!(edited.annotations());
            clear_missing(&json!(claim.annotations()), &mut annotations);
            let patch = json!({"metadata": {"resourceVersion": claim.resource_version(), "annotations": annotations}});
            saved = self.patch(&claim.name_any(), patch).await?;
        }
        match edited.status.clone().filter(|_| edited.status != claim.status) {
            Some(new) => self.update_claim(&saved, |status, _| *status = new).await,
            None => Ok(saved),
        }
    }

    pub fn edit_launches(&self, edit: impl FnOnce(&mut LaunchHistory)) {
        self.cache.update(|cluster| cluster.observations.edit_launches(edit));
    }

    /// Takes in what is closed to a class by now. The rest of its terms changes only with its resolution.
    pub fn note_closures(&self, class: &EC2NodeClass) -> Arc<Terms> {
        let (name, mut terms) = (class.name_any(), self.provider.terms(class));
        self.cache.update(|cluster| {
            let known = cluster.observations.terms(&name);
            terms.placement.clone_from(&known.placement);
            terms.unselected_reservations.clone_from(&known.unselected_reservations);
            cluster.observations.set_terms(name.clone(), terms)
        });
        self.cache.read(|cluster| cluster.terms(&name, Timestamp::now()))
    }

    pub fn avoid(&self, offerings: &[OfferingId]) {
        let now = Timestamp::now();
        self.cache.update(|cluster| {
            offerings.iter().for_each(|offering| cluster.avoid(offering.clone(), now + AVOID_FOR));
            true
        });
    }
}

/// A merge patch removes a key only when told to, with a null.
pub fn clear_missing(old: &Value, new: &mut Value) {
    if let (Value::Object(old), Value::Object(new)) = (old, new) {
        for (key, old) in old {
            clear_missing(old, new.entry(key).or_insert(Value::Null));
        }
    }
}
