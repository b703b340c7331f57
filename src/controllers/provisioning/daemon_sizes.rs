//! Remembers what daemon pods really request. Webhooks such as VPA's can make that differ from the
//! template, and with no node there is no pod to look at.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::{self as core, ConfigMap};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Resource};
use serde_json::json;
use tenon_model::{Daemon, LearnedSize, Pod, Snapshot};
use tokio::time::Instant;

use crate::requests::timed;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

/// In the controller's own namespace.
const CONFIG_MAP: &str = tenon_api::keys::DAEMON_SIZES;
const KEY: &str = "sizes.json";
const DRY_RUN_TIMEOUT: Duration = Duration::from_secs(5);
const DRY_RUN_RETRY: Duration = Duration::from_secs(5 * 60);

type Sizes = BTreeMap<String, LearnedSize>;

fn config_maps(context: &Context) -> Api<ConfigMap> {
    Api::default_namespaced(context.client.clone())
}

/// Without the stored sizes, templates are used until pods exist, so a failure is no reason to stop.
pub async fn load(context: &Context) {
    let read = async {
        let stored = timed(config_maps(context).get_opt(CONFIG_MAP)).await?;
        let text = stored.and_then(|stored| stored.data?.remove(KEY));
        anyhow::Ok(text.map(|text| serde_json::from_str::<Sizes>(&text)).transpose()?.unwrap_or_default())
    };
    match read.await {
        Ok(sizes) => remember(context, sizes),
        Err(error) => tracing::warn!("could not read the ConfigMap {CONFIG_MAP}: {error:#}"),
    }
}

fn remember(context: &Context, sizes: Sizes) {
    context.cache.update(|cluster| cluster.observations.learn_daemon_sizes(sizes));
}

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_secs(1));
    let stored =
        Arc::new(tokio::sync::Mutex::new(context.cache.read(|cluster| cluster.observations.daemon_sizes().clone())));
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
        let measured = snapshot.daemons.iter().filter(|daemon| daemon.is_measured);
        let sizes: Sizes =
            measured.filter_map(|daemon| Some((daemon.id(), learned(daemon, &daemon.shape.requests)?))).collect();
        remember(&context, sizes.clone());
        let (context, stored) = (context.clone(), stored.clone());
        tasks.spawn(CONFIG_MAP, async move {
            let mut stored = stored.lock().await;
            if *stored != sizes {
                let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG_MAP}, "data": {KEY: json!(sizes).to_string()}});
                timed(config_maps(&context).patch(CONFIG_MAP, &PatchParams::apply("tenon").force(), &Patch::Apply(config_map))).await?;
                *stored = sizes;
            }
            Ok(Next::Now)
        });
    }
}

fn learned(daemon: &Daemon, requests: &tenon_provider::Resources) -> Option<LearnedSize> {
    Some(LearnedSize { revision: daemon.revision.clone()?, requests: requests.to_quantities() })
}

/// Sizes DaemonSets that have never had a pod, by asking the API server what it would store.
#[derive(Default)]
pub struct DryRuns {
    /// When each revision was last tried.
    tried: HashMap<String, Instant>,
}

impl DryRuns {
    pub async fn size_unmeasured(&mut self, context: &Context, snapshot: &Snapshot) {
        self.tried.retain(|_, at| at.elapsed() < DRY_RUN_RETRY);
        let is_due = |daemon: &&Daemon| {
            !daemon.is_measured
                && daemon.revision.clone().is_some_and(|revision| self.tried.insert(revision, Instant::now()).is_none())
        };
        let runs = snapshot.daemons.iter().filter(is_due).map(|daemon| async move {
            match tokio::time::timeout(DRY_RUN_TIMEOUT, dry_run(context, daemon))
                .await
                .context("it timed out")
                .flatten()
            {
                Ok(pod) => remember(
                    context,
                    learned(daemon, &pod.shape.requests).map(|size| (daemon.id(), size)).into_iter().collect(),
                ),
                Err(error) => {
                    let message = format!("Sizing it from its template, since a dry run of its pod failed: {error:#}");
                    context.events.warning(daemon.reference.clone(), "DryRunFailed", &message);
                }
            }
        });
        futures::future::join_all(runs.collect::<Vec<_>>()).await;
    }
}

async fn dry_run(context: &Context, daemon: &Daemon) -> Result<Pod> {
    let set = context
        .cache
        .read(|cluster| cluster.daemon_sets.get(&daemon.namespace, &daemon.name).cloned())
        .context("it is gone")?;
    let template = set.spec.clone().unwrap_or_default().template;
    // Webhooks such as VPA's find a pod's settings through its owner.
    let owner = set.controller_owner_ref(&());
    let metadata = ObjectMeta {
        name: None,
        generate_name: Some(format!("{}-", daemon.name)),
        owner_references: Some(owner.into_iter().collect()),
        ..template.metadata.unwrap_or_default()
    };
    let pod = core::Pod { metadata, spec: template.spec, status: None };
    let pods = Api::namespaced(context.client.clone(), &daemon.namespace);
    Ok(Pod::read(&pods.create(&PostParams { dry_run: true, ..Default::default() }, &pod).await?)?)
}
