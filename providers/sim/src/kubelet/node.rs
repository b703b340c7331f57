//! A simulated kubelet's own Node: registration, status and lease.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tenon_ec2::user_data::NodeSettings;
use tenon_ec2::{Estimates, allocatable};
use tenon_provider::setup::RuntimeKind;
use tenon_provider::{Labels, Resources, labels, sysctl};
use tokio::sync::Notify;

use super::Host;
use super::disturbance::RuntimeState;

const LEASE_SECONDS: u64 = 40;
/// The kubelet's `nodeStatusReportFrequency`.
pub const HEARTBEAT: Duration = Duration::from_secs(300);
/// On a CSIDriver: how many of its volumes each node can attach.
const ATTACH_LIMIT: &str = "sandbox.tenon.sh/attach-limit";
const RETRY: Duration = Duration::from_secs(1);

pub struct Machine {
    pub name: String,
    pub settings: NodeSettings,
    pub allocatable: Resources,
    capacity: Resources,
    host: Host,
    pub version: String,
    state: Mutex<State>,
    /// Tells the kubelet that its status has changed.
    changed: Notify,
}

struct State {
    boot_id: String,
    runtimes: BTreeMap<String, RuntimeState>,
}

fn new_boot_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

impl Machine {
    pub fn new(host: Host, settings: NodeSettings, version: &str) -> Result<Self> {
        if let Some(key) = settings.labels.keys().find(|key| !labels::kubelet_may_set(key)) {
            bail!("--node-labels may not set {key}");
        }
        if let Some(cause) =
            settings.allowed_unsafe_sysctls.iter().find_map(|pattern| sysctl::check_pattern(pattern).err())
        {
            bail!(cause);
        }
        let handlers = ["", "runc"].into_iter().chain(settings.runtime_handlers.iter().map(String::as_str));
        let runtimes = handlers.map(|name| (name.to_owned(), RuntimeState::Working)).collect();
        let kubelet = &settings.kubelet;
        // Devices are advertised at once, as if their plugins were already running.
        let mut capacity = allocatable::hardware(&host.shape, Estimates::default());
        capacity.storage = host.disk_bytes;
        if settings.labels.get(labels::OS).is_some_and(|os| os == "windows") {
            capacity.set(allocatable::WINDOWS_ADDRESS, allocatable::windows_addresses(&host.shape));
        }
        capacity.pods = kubelet.max_pods.map_or(110, i64::from);
        if let Some(per_core @ 1..) = kubelet.pods_per_core {
            capacity.pods = capacity.pods.min(i64::from(per_core) * host.shape.vcpu);
        }
        let kube_reserved = allocatable::overridden(Resources::default(), &kubelet.kube_reserved, "kubeReserved")?;
        Ok(Self {
            name: super::node_name(&host.id),
            allocatable: allocatable::less_reserves(&capacity, &kube_reserved, kubelet)?,
            capacity,
            settings,
            host,
            version: version.to_owned(),
            state: Mutex::new(State { boot_id: new_boot_id(), runtimes }),
            changed: Notify::new(),
        })
    }

    /// Takes over a Node that something else created.
    pub fn posing_as(self, name: String, allocatable: Resources) -> Self {
        Self { name, capacity: allocatable.clone(), allocatable, ..self }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin_boot(&self) {
        self.state().boot_id = new_boot_id();
    }

    pub fn runtime(&self, handler: &str) -> RuntimeState {
        self.state().runtimes.get(handler).copied().unwrap_or(RuntimeState::Missing)
    }

    pub fn set_runtime(&self, handler: String, state: RuntimeState) {
        self.state().runtimes.insert(handler, state);
        self.changed.notify_one();
    }

    /// Registers the Node unless it exists, turns it Ready, and returns its UID.
    pub async fn join(&self, client: &Client) -> String {
        loop {
            match self.register(&Api::all(client.clone()), client).await {
                Ok(uid) => return uid,
                Err(error) => tracing::warn!("{} could not register: {error:#}", self.name),
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Keeps the lease, and the status up to date.
    pub async fn keep_reporting(&self, client: &Client, uid: &str) {
        tokio::join!(self.keep_lease(client, uid), self.keep_beating(client));
    }

    /// The first wait varies, so that nodes which joined together do not report together.
    async fn keep_beating(&self, client: &Client) {
        tokio::time::sleep(HEARTBEAT.mul_f64(0.5 + fastrand::f64())).await;
        let nodes = Api::<Node>::all(client.clone());
        loop {
            let beat = json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": Timestamp::now()}]}});
            if let Err(error) = nodes.patch_status(&self.name, &PatchParams::default(), &Patch::Strategic(beat)).await {
                tracing::debug!("{} could not report: {error}", self.name);
            }
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    async fn keep_lease(&self, client: &Client, uid: &str) {
        let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
        let period = Duration::from_secs(LEASE_SECONDS / 4);
        let (mut renewed, mut is_behind) = (tokio::time::Instant::now(), false);
        loop {
            let mut outcome = self.renew(&leases, uid).await;
            // After a long gap the control plane may have marked the node unreachable.
            if outcome.is_ok() && (is_behind || renewed.elapsed() > period * 3) {
                outcome = self.post_status(client, true).await.map(drop);
            }
            match &outcome {
                Ok(()) => (renewed, is_behind) = (tokio::time::Instant::now(), false),
                Err(error) => tracing::debug!("{} could not report: {error}", self.name),
            }
            let pause = if outcome.is_ok() { period } else { RETRY };
            is_behind |= tokio::time::timeout(pause, self.changed.notified()).await.is_ok();
        }
    }

    async fn register(&self, nodes: &Api<Node>, client: &Client) -> Result<String> {
        let node = serde_json::from_value(json!({
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {"providerID": tenon_ec2::provider_id(&self.host.zone, &self.host.id), "taints": self.settings.taints},
            "status": self.status(false),
        }))?;
        match nodes.create(&PostParams::default(), &node).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            other => drop(other?),
        }
        self.register_drivers(client, &nodes.get(&self.name).await?).await?;
        Ok(self.post_status(client, true).await?.uid().unwrap_or_default())
    }

    /// Stands in for the node plugin of every CSIDriver.
    async fn register_drivers(&self, client: &Client, node: &Node) -> Result<()> {
        let drivers = Api::<CSIDriver>::all(client.clone()).list(&Default::default()).await?;
        let drivers = drivers.iter().map(|driver| {
            let limit = driver.annotations().get(ATTACH_LIMIT).and_then(|text| text.parse::<u16>().ok());
            json!({"name": driver.name_any(), "nodeID": self.host.id, "allocatable": {"count": limit}})
        });
        let csi_node = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSINode",
            "metadata": {"name": self.name, "ownerReferences": [node.owner_ref(&())]},
            "spec": {"drivers": drivers.collect::<Value>()},
        });
        Api::<CSINode>::all(client.clone())
            .patch(&self.name, &PatchParams::apply("kubelet").force(), &Patch::Apply(csi_node))
            .await?;
        Ok(())
    }

    pub async fn post_status(&self, client: &Client, ready: bool) -> kube::Result<Node> {
        let patch = Patch::Strategic(json!({"status": self.status(ready)}));
        Api::<Node>::all(client.clone()).patch_status(&self.name, &PatchParams::default(), &patch).await
    }

    async fn renew(&self, leases: &Api<Lease>, node_uid: &str) -> kube::Result<()> {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": node_uid});
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": self.name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": MicroTime(Timestamp::now())},
        });
        leases.patch(&self.name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease)).await.map(drop)
    }

    /// The user data's labels, and those that the kubelet and the cloud controller add themselves.
    fn labels(&self) -> Labels {
        let own = super::with_aliases(&[
            (labels::HOSTNAME, &self.name),
            (labels::OS, self.settings.labels.get(labels::OS).map_or("linux", String::as_str)),
            (labels::ARCH, &self.host.shape.arch),
        ]);
        own.into_iter().chain(self.host.cloud_labels()).chain(self.settings.labels.clone()).collect()
    }

    fn status(&self, ready: bool) -> Value {
        let now = Timestamp::now();
        let (status, reason) = if ready { ("True", "KubeletReady") } else { ("False", "KubeletNotReady") };
        let state = self.state();
        let listed = state.runtimes.iter().filter(|(_, state)| **state != RuntimeState::Missing);
        let handlers =
            listed.map(|(name, _)| json!({"name": name, "features": {"userNamespaces": has_user_namespaces(name)}}));
        json!({
            "capacity": self.capacity.to_quantities(),
            "allocatable": self.allocatable.to_quantities(),
            "conditions": [{"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now}],
            "nodeInfo": {
                "architecture": self.host.shape.arch, "operatingSystem": "linux", "osImage": "simulated",
                "kubeletVersion": self.version, "bootID": state.boot_id,
            },
            "runtimeHandlers": handlers.collect::<Value>(),
        })
    }
}

/// containerd learns this from runtimes that are called as runc is.
pub fn has_user_namespaces(handler: &str) -> bool {
    matches!(RuntimeKind::of_handler(handler), RuntimeKind::Sysbox | RuntimeKind::Other)
}
