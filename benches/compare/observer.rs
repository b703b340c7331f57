//! Watches pods and claims, and notes when each thing happened.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::Result;
use futures::StreamExt;
use kube::api::{ApiResource, GroupVersionKind};
use kube::config::Kubeconfig;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Config, ResourceExt};
use serde::Deserialize;
use tenon_provider::labels;
use tokio::task::JoinSet;

/// A pod or a claim. Reading no more of it leaves the cores to what is being measured.
type Object = kube::core::Object<Fields, Fields>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    node_name: Option<String>,
    phase: Option<String>,
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    #[serde(default)]
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    reason: Option<String>,
}

pub struct Pod {
    pub name: String,
    pub was_evicted: bool,
    pub is_daemon: bool,
    pub created: Instant,
    pub bound: Option<Instant>,
    pub is_running: bool,
    pub is_gone: bool,
}

pub struct Claim {
    pub created: Instant,
    /// Known once it is launched.
    pub instance_type: Option<String>,
    pub is_gone: bool,
}

/// Every pod and claim that there has been, by UID.
pub struct Seen {
    pub pods: HashMap<String, Pod>,
    pub claims: HashMap<String, Claim>,
    /// When a pod or a claim last came, was bound or went.
    pub last_change: Instant,
}

pub struct Observer {
    seen: Arc<Mutex<Seen>>,
    pub client: Client,
    _watches: JoinSet<()>,
}

impl Seen {
    fn note_pod(&mut self, object: &Object, is_gone: bool) {
        let is_daemon = object.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
        let new = Pod {
            name: object.name_any(),
            was_evicted: false,
            is_daemon,
            created: Instant::now(),
            bound: None,
            is_running: false,
            is_gone: false,
        };
        let pod = self.pods.entry(object.uid().unwrap_or_default()).or_insert(new);
        let before = (pod.bound, pod.is_gone);
        pod.bound = pod.bound.or(object.spec.node_name.is_some().then(Instant::now));
        pod.is_running = object.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
        let mut conditions = object.status.iter().flat_map(|status| &status.conditions);
        pod.was_evicted |= conditions.any(|condition| condition.reason.as_deref() == Some("EvictionByEvictionAPI"));
        pod.is_gone = is_gone || object.metadata.deletion_timestamp.is_some();
        if before != (pod.bound, pod.is_gone) {
            self.last_change = Instant::now();
        }
    }

    fn note_claim(&mut self, object: &Object, is_gone: bool) {
        let new = Claim { created: Instant::now(), instance_type: None, is_gone };
        let claim = self.claims.entry(object.uid().unwrap_or_default()).or_insert(new);
        let is_launched = object.status.as_ref().is_some_and(|status| status.provider_id.is_some());
        let instance_type = object.labels().get(labels::INSTANCE_TYPE).filter(|_| is_launched).cloned();
        if is_gone || claim.instance_type != instance_type {
            self.last_change = Instant::now();
        }
        (claim.instance_type, claim.is_gone) = (instance_type, is_gone);
    }

    /// What the instances that exist cost an hour.
    pub fn bill(&self, prices: &BTreeMap<String, f64>) -> f64 {
        let live = self.claims.values().filter(|claim| !claim.is_gone);
        live.filter_map(|claim| prices.get(claim.instance_type.as_ref()?)).sum()
    }

    pub fn live_pods(&self, daemons: bool) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(move |pod| pod.is_daemon == daemons && !pod.is_gone)
    }
}

impl Observer {
    pub async fn start(kubeconfig: &Path) -> Result<Self> {
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default()).await?;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        let seen =
            Arc::new(Mutex::new(Seen { pods: HashMap::new(), claims: HashMap::new(), last_change: Instant::now() }));
        let mut watches = JoinSet::new();
        let notes: [fn(&mut Seen, &Object, bool); 2] = [Seen::note_pod, Seen::note_claim];
        for ((group, kind), note) in [("", "Pod"), ("karpenter.sh", "NodeClaim")].into_iter().zip(notes) {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            let api = match kind {
                "Pod" => Api::<Object>::namespaced_with(client.clone(), "default", &resource),
                _ => Api::all_with(client.clone(), &resource),
            };
            let (mut events, seen) =
                (watcher::watcher(api, watcher::Config::default()).default_backoff().boxed(), seen.clone());
            watches.spawn(async move {
                while let Some(event) = events.next().await {
                    let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
                    match event {
                        Ok(Event::Apply(object) | Event::InitApply(object)) => note(&mut seen, &object, false),
                        Ok(Event::Delete(object)) => note(&mut seen, &object, true),
                        Ok(_) => {}
                        Err(error) => eprintln!("the watch on each {kind} failed, so counts may be wrong: {error}"),
                    }
                }
            });
        }
        Ok(Self { seen, client, _watches: watches })
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
