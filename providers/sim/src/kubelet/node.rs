//! A simulated kubelet's own Node: registration, status and lease.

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
use tenon_provider::{Labels, Resources, labels};

use super::Host;

const LEASE_SECONDS: u64 = 40;
/// On a CSIDriver: how many of its volumes each node can attach.
const ATTACH_LIMIT: &str = "sandbox.tenon.sh/attach-limit";
const RETRY: Duration = Duration::from_secs(1);

pub struct Machine {
    pub name: String,
    pub settings: NodeSettings,
    pub allocatable: Resources,
    capacity: Resources,
    host: Host,
    version: String,
    boot_id: String,
}

impl Machine {
    pub fn new(host: Host, settings: NodeSettings, version: &str) -> Result<Self> {
        if let Some(key) = settings.labels.keys().find(|key| !labels::kubelet_may_set(key)) {
            bail!("--node-labels may not set {key}");
        }
        let kubelet = &settings.kubelet;
        // Devices are advertised at once, as if their plugins were already running.
        let mut capacity = allocatable::hardware(&host.shape, Estimates::default());
        capacity.storage = host.disk_bytes;
        capacity.pods = kubelet.max_pods.map_or(110, i64::from);
        if let Some(per_core @ 1..) = kubelet.pods_per_core {
            capacity.pods = capacity.pods.min(i64::from(per_core) * host.shape.vcpu);
        }
        let kube_reserved = allocatable::overridden(Resources::default(), &kubelet.kube_reserved, "kubeReserved")?;
        Ok(Self {
            name: format!("{}.ec2.internal", host.id),
            allocatable: allocatable::less_reserves(&capacity, &kube_reserved, kubelet)?,
            capacity,
            settings,
            host,
            version: version.to_owned(),
            boot_id: format!("{:032x}", fastrand::u128(..)),
        })
    }

    /// Registers the Node, turns it Ready, and then keeps its lease.
    pub async fn report(&self, client: Client) {
        let nodes = Api::<Node>::all(client.clone());
        let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
        let uid = loop {
            match self.register(&nodes, &client).await {
                Ok(uid) => break uid,
                Err(error) => tracing::warn!("{} could not register: {error:#}", self.name),
            }
            tokio::time::sleep(RETRY).await;
        };
        let period = Duration::from_secs(LEASE_SECONDS / 4);
        let mut renewed = tokio::time::Instant::now();
        loop {
            match self.renew(&leases, &uid).await {
                // After a long gap the control plane may have marked the node unreachable.
                Ok(()) if renewed.elapsed() > period * 3 && self.turn_ready(&nodes).await.is_err() => {}
                Ok(()) => renewed = tokio::time::Instant::now(),
                // One miss is usual as the sandbox stops.
                Err(_) if renewed.elapsed() < period * 2 => {}
                Err(error) => tracing::warn!("{} could not renew its lease: {error}", self.name),
            }
            tokio::time::sleep(period).await;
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
        Ok(self.turn_ready(nodes).await?.uid().unwrap_or_default())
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

    async fn turn_ready(&self, nodes: &Api<Node>) -> kube::Result<Node> {
        nodes
            .patch_status(&self.name, &PatchParams::default(), &Patch::Strategic(json!({"status": self.status(true)})))
            .await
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
        let Host { shape, zone, .. } = &self.host;
        let own = [
            (labels::HOSTNAME, self.name.as_str()),
            (labels::OS, "linux"),
            (labels::ARCH, &shape.arch),
            (labels::INSTANCE_TYPE, &shape.name),
            (labels::ZONE, zone),
            (labels::REGION, tenon_ec2::region_of(zone)),
        ];
        let older = labels::ALIASES
            .iter()
            .filter_map(|(alias, key)| Some((*alias, own.iter().find(|(known, _)| known == key)?.1)));
        let all = own.into_iter().chain(older).map(|(key, value)| (key.to_owned(), value.to_owned()));
        all.chain(self.settings.labels.clone()).collect()
    }

    fn status(&self, ready: bool) -> Value {
        let now = Timestamp::now();
        let (status, reason) = if ready { ("True", "KubeletReady") } else { ("False", "KubeletNotReady") };
        let handlers = ["", "runc"].into_iter().chain(self.settings.runtime_handlers.iter().map(String::as_str));
        json!({
            "capacity": self.capacity.to_quantities(),
            "allocatable": self.allocatable.to_quantities(),
            "conditions": [{"type": "Ready", "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now}],
            "nodeInfo": {
                "architecture": self.host.shape.arch, "operatingSystem": "linux", "osImage": "simulated",
                "kubeletVersion": self.version, "bootID": self.boot_id,
            },
            "runtimeHandlers": handlers.map(|name| json!({"name": name})).collect::<Value>(),
        })
    }
}
