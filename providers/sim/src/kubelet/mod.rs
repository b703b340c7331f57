//! Simulated kubelets. Each is configured only by its machine's hardware and user data, and acts
//! under its own node identity.

mod admission;
mod boot_gate;
mod devices;
mod disturbance;
mod kwok;
mod node;
mod pods;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use http::HeaderValue;
use k8s_openapi::api::core::v1::Pod;
use kube::client::Body;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tenon_ec2::Shape;
use tenon_ec2::user_data::{ClusterInfo, NodeSettings};
use tenon_provider::{Labels, labels};
use tokio::sync::{Mutex, mpsc};

pub use disturbance::{Disturbance, RuntimeState};
pub use node::HEARTBEAT;
use node::Machine;
use pods::{PodEvent, PodRunner};

/// From the boot gate's run to the kubelet's first report.
const KUBELET_START: Duration = Duration::from_millis(500);

pub fn node_name(instance: &str) -> String {
    format!("{instance}.ec2.internal")
}

/// The hardware that a kubelet finds itself on.
pub struct Host {
    pub id: String,
    pub shape: Shape,
    pub zone: String,
    pub disk_bytes: i64,
}

impl Host {
    /// Those that the cloud controller sets, under their older names too.
    pub fn cloud_labels(&self) -> Labels {
        let (shape, zone) = (&self.shape, &self.zone);
        with_aliases(&[
            (labels::INSTANCE_TYPE, &shape.name),
            (labels::ZONE, zone),
            (labels::REGION, tenon_ec2::region_of(zone)),
        ])
    }
}

fn with_aliases(own: &[(&str, &str)]) -> Labels {
    let older =
        labels::ALIASES.iter().filter_map(|(alias, key)| Some((*alias, own.iter().find(|(known, _)| known == key)?.1)));
    own.iter().copied().chain(older).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// All kubelets share one pod watch and one connection pool, so that hundreds fit on a laptop.
pub struct Kubelets {
    admin: Client,
    version: String,
    inboxes: Mutex<HashMap<String, mpsc::UnboundedSender<PodEvent>>>,
    switches: Mutex<HashMap<String, mpsc::UnboundedSender<Disturbance>>>,
}

impl Kubelets {
    pub fn new(admin: Client, version: String) -> Arc<Self> {
        Arc::new(Self { admin, version, inboxes: Mutex::default(), switches: Mutex::default() })
    }

    /// Hands each bound pod's changes to its kubelet.
    pub async fn watch_pods(self: Arc<Self>) {
        let config = watcher::Config::default().fields("spec.nodeName!=");
        let mut events = watcher(Api::<Pod>::all(self.admin.clone()), config).default_backoff().boxed();
        let mut homes: HashMap<String, String> = HashMap::new();
        let mut unseen = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => unseen = homes.clone(),
                Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                    let uid = pod.uid().unwrap_or_default();
                    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
                    self.deliver(&node, PodEvent::Changed(Box::new(pod))).await;
                    unseen.remove(&uid);
                    homes.insert(uid, node);
                }
                Ok(watcher::Event::Delete(pod)) => self.forget(&mut homes, pod.uid().unwrap_or_default()).await,
                Ok(watcher::Event::InitDone) => {
                    for (uid, _) in unseen.drain() {
                        self.forget(&mut homes, uid).await;
                    }
                }
                Err(error) => tracing::debug!("the kubelets' pod watch failed: {error}"),
            }
        }
    }

    async fn forget(&self, homes: &mut HashMap<String, String>, uid: String) {
        if let Some(node) = homes.remove(&uid) {
            self.deliver(&node, PodEvent::Gone(uid)).await;
        }
    }

    async fn deliver(&self, node: &str, event: PodEvent) {
        let mut inboxes = self.inboxes.lock().await;
        if inboxes.get(node).is_some_and(|inbox| inbox.send(event).is_err()) {
            inboxes.remove(node);
        }
    }

    /// Runs one machine's kubelet until the future is dropped. An error means it could not start.
    pub async fn run(&self, cluster: &ClusterInfo, host: Host, user_data: &str) -> Result<()> {
        let settings = NodeSettings::read(user_data)?;
        // Only nodeadm needs to be told the Service range.
        let cidr = if settings.cluster.cidr.is_empty() { String::new() } else { cluster.cidr.clone() };
        let is_found = settings.looks_cluster_up && settings.cluster.name == cluster.name;
        ensure!(
            is_found || settings.cluster == ClusterInfo { cidr, ..cluster.clone() },
            "its user data does not describe this cluster"
        );
        let hardware = tenon_ec2::shape_labels(&host.shape);
        let machine = Machine::new(host, settings, &self.version)?;
        let client = self.client_for(&machine.name)?;
        let ((inbox, mut events), (switch, mut disturbances)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        self.inboxes.lock().await.insert(machine.name.clone(), inbox);
        self.switches.lock().await.insert(machine.name.clone(), switch);
        let mut runner = PodRunner::new(&machine, client.clone());
        let (mut down, mut is_rebooting) = (Duration::ZERO, false);
        loop {
            let work = async {
                tokio::time::sleep(down).await;
                if is_rebooting {
                    if machine.settings.has_boot_gate {
                        boot_gate::run(&client, &machine.name).await;
                    }
                    tokio::time::sleep(KUBELET_START).await;
                    machine.begin_boot();
                    runner.lose_containers();
                    is_rebooting = false;
                }
                let uid = machine.join(&client).await;
                if let Err(error) = devices::publish(&self.admin, &client, (&machine.name, &uid), &hardware).await {
                    tracing::warn!("{} could not publish its devices: {error:#}", machine.name);
                }
                tokio::join!(machine.keep_reporting(&client, &uid), runner.run(&mut events))
            };
            let restart = async {
                loop {
                    match disturbances.recv().await {
                        Some(Disturbance::Runtime { handler, state }) => machine.set_runtime(handler, state),
                        Some(Disturbance::Reboot { down, announced }) => return (down, true, announced),
                        Some(Disturbance::RestartKubelet { down }) => return (down, false, false),
                        None => std::future::pending().await,
                    }
                }
            };
            let (pause, reboots, announced) = tokio::select! {
            _ = work => return Ok(()),
            restart = restart => restart,
            };
            if announced && let Err(error) = machine.post_status(&client, false).await {
                tracing::warn!("{} could not report its shutdown: {error}", machine.name);
            }
            (down, is_rebooting) = (pause, is_rebooting || reboots);
        }
    }

    /// Returns whether such a node is running.
    pub async fn disturb(&self, node: &str, disturbance: Disturbance) -> bool {
        self.switches.lock().await.get(node).is_some_and(|switch| switch.send(disturbance).is_ok())
    }

    /// Impersonation puts the request through the Node authoriser and NodeRestriction.
    fn client_for(&self, node: &str) -> Result<Client> {
        let user = HeaderValue::try_from(format!("system:node:{node}"))?;
        let admin = self.admin.clone();
        let service = tower::service_fn(move |mut request: http::Request<Body>| {
            request.headers_mut().insert("impersonate-user", user.clone());
            request.headers_mut().insert("impersonate-group", HeaderValue::from_static("system:nodes"));
            let admin = admin.clone();
            async move { admin.send(request).await }
        });
        Ok(Client::new(service, "default"))
    }
}
