//! A model of what Kubernetes does around the planner: its controllers, kubelets and scheduler.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_api::NodeClaim;
use tenon_cluster::Cluster;
use tenon_provider::Resources;

use crate::fixtures::*;
use crate::world::owned_by;

const START_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct App {
    /// `None` for a DaemonSet.
    pub replicas: Option<usize>,
    pub requests: Resources,
    pub max_unavailable: Option<usize>,
    pub is_protected: bool,
}

#[derive(Clone, PartialEq)]
pub struct Pod {
    pub app: String,
    pub requests: Resources,
    pub created: Timestamp,
    pub node: Option<(String, Timestamp)>,
    /// The node that a daemon pod is for.
    pub pin: Option<String>,
    pub is_refused: bool,
    pub is_ready: bool,
    pub is_protected: bool,
    pub is_deleting: bool,
}

#[derive(Clone, PartialEq)]
pub struct Node {
    pub labels: Value,
    pub allocatable: Resources,
    pub hold: Option<&'static str>,
    pub is_tainted: bool,
}

pub struct Kubernetes {
    pub now: Timestamp,
    pub apps: BTreeMap<String, App>,
    pub pods: BTreeMap<String, Pod>,
    /// A node has its claim's name.
    pub nodes: BTreeMap<String, Node>,
    pub claims: BTreeMap<String, NodeClaim>,
    pub cluster: Cluster,
    stored: (BTreeMap<String, Pod>, BTreeMap<String, Node>, BTreeMap<String, NodeClaim>),
    serial: usize,
}

pub fn typed<K: serde::de::DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}

fn in_default(object: Value) -> Value {
    object.set("metadata.namespace", "default")
}

fn with_requests(workload: Value, requests: &Resources) -> Value {
    workload.pod(
        "containers.0.resources.requests",
        json!({"cpu": format!("{}m", requests.cpu), "memory": requests.memory.to_string()}),
    )
}

impl Pod {
    pub fn is_on(&self, node: &str) -> bool {
        self.node.as_ref().is_some_and(|(name, _)| name == node)
    }

    fn object(&self, name: &str) -> core::Pod {
        let kind = if self.pin.is_some() { "DaemonSet" } else { "ReplicaSet" };
        let mut object = in_default(owned_by(with_requests(pod(name, "0"), &self.requests), kind, &self.app))
            .set("metadata.labels.app", self.app.as_str())
            .set("metadata.uid", name)
            .set("metadata.creationTimestamp", json!(self.created))
            .set(
                "metadata.deletionTimestamp",
                json!(
                    self.is_deleting
                        .then_some(Timestamp::MAX.as_second() / 100)
                        .map(|second| Timestamp::from_second(second).unwrap())
                ),
            );
        if self.is_protected {
            object = object.set("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
        }
        if let Some(node) = &self.pin {
            let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
            object = object.pod(&format!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"), terms);
        }
        let conditions = match &self.node {
            Some((_, since)) => json!([
                {"type": "PodScheduled", "status": "True", "lastTransitionTime": since},
                {"type": "Ready", "status": if self.is_ready { "True" } else { "False" }},
            ]),
            None if self.is_refused => json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]),
            None => json!([]),
        };
        typed(
            object
                .pod("nodeName", json!(self.node.as_ref().map(|(name, _)| name)))
                .set("status.conditions", conditions),
        )
    }
}

impl Node {
    fn object(&self, name: &str) -> core::Node {
        let room = json!(self.allocatable.to_quantities());
        let taints =
            Vec::from_iter(self.is_tainted.then(|| json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"})));
        typed(json!({
            "metadata": {"name": name, "labels": self.labels, "annotations": self.hold.map(|reason| json!({"tenon.sh/hold": reason}))},
            "spec": {"providerID": name, "unschedulable": self.hold.is_some(), "taints": taints},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    }
}

impl Kubernetes {
    pub fn new(cluster: Cluster, now: Timestamp) -> Self {
        let (apps, pods, nodes, claims, stored) = Default::default();
        Self { now, apps, pods, nodes, claims, cluster, stored, serial: 0 }
    }

    pub fn set_app(&mut self, name: &str, app: Option<App>) {
        let template = in_default(with_requests(daemon_set(name, "0"), &app.clone().unwrap_or_default().requests));
        match &app {
            Some(App { replicas: None, .. }) => self.cluster.observe::<DaemonSet>(typed(template)).unwrap(),
            _ => self.cluster.observe_deletion::<DaemonSet>(&typed(template)),
        };
        match app {
            Some(app) => self.apps.insert(name.to_owned(), app),
            None => self.apps.remove(name),
        };
    }

    pub fn free(&self, node: &str) -> Resources {
        let mut free = self.nodes[node].allocatable.clone();
        self.pods.values().filter(|pod| pod.is_on(node)).for_each(|pod| free.subtract(&pod.requests));
        free
    }

    pub fn disruptions_allowed(&self, app: &str) -> Option<i64> {
        let (most, replicas) = self.apps.get(app).and_then(|app| app.max_unavailable.zip(app.replicas))?;
        let healthy = self.pods.values().filter(|pod| pod.app == app && pod.is_ready && !pod.is_deleting).count();
        Some((most as i64 - (replicas as i64 - healthy as i64)).max(0))
    }

    pub fn run_kubelets(&mut self) {
        self.pods.retain(|_, pod| {
            !pod.is_deleting
                && pod
                    .node
                    .as_ref()
                    .map(|(name, _)| name)
                    .or(pod.pin.as_ref())
                    .is_none_or(|name| self.nodes.contains_key(name))
        });
        for pod in self.pods.values_mut() {
            pod.is_ready = pod.node.as_ref().is_some_and(|(_, since)| *since + START_TIME <= self.now);
        }
    }

    pub fn run_controllers(&mut self) {
        for pod in self.pods.values_mut() {
            let app = self.apps.get(&pod.app).filter(|app| app.requests == pod.requests);
            pod.is_deleting |= app.is_none();
            pod.is_protected = app.is_some_and(|app| app.is_protected);
        }
        for (name, app) in self.apps.clone() {
            let mut own: Vec<&mut Pod> = self.pods.values_mut().filter(|pod| pod.app == name).collect();
            let pins: Vec<Option<String>> = match app.replicas {
                Some(replicas) => {
                    own.retain(|pod| !pod.is_deleting);
                    own.sort_by_key(|pod| pod.node.is_none());
                    own.iter_mut().skip(replicas).for_each(|pod| pod.is_deleting = true);
                    vec![None; replicas.saturating_sub(own.len())]
                }
                None => {
                    let lacking = self.nodes.iter().filter(|(name, node)| {
                        !node.is_tainted && own.iter().all(|pod| pod.pin.as_ref() != Some(name))
                    });
                    lacking.map(|(name, _)| Some(name.clone())).collect()
                }
            };
            for pin in pins {
                self.serial += 1;
                let (requests, is_protected, created) = (app.requests.clone(), app.is_protected, self.now);
                let pod = Pod {
                    app: name.clone(),
                    requests,
                    created,
                    node: None,
                    pin,
                    is_refused: false,
                    is_ready: false,
                    is_protected,
                    is_deleting: false,
                };
                // The order of the names is the order of scaling down, so it should favour no node.
                self.pods.insert(format!("{name}-{:08x}", (self.serial as u32).wrapping_mul(0x9e37_79b9)), pod);
            }
        }
        self.pods.retain(|_, pod| !pod.is_deleting || pod.node.is_some());
    }

    /// Sends each pod to the emptiest node that will have it, as kube-scheduler does by default.
    pub fn run_scheduler(&mut self) {
        let mut waiting: Vec<&String> =
            self.pods.iter().filter(|(_, pod)| pod.node.is_none()).map(|(name, _)| name).collect();
        if waiting.is_empty() {
            return;
        }
        waiting.sort_by_key(|name| self.pods[*name].created);
        let waiting: Vec<String> = waiting.into_iter().cloned().collect();
        let mut free: BTreeMap<&String, Resources> = self.nodes.keys().map(|name| (name, self.free(name))).collect();
        for name in waiting {
            let pod = self.pods.get_mut(&name).unwrap();
            let admits = |name: &String, node: &Node| {
                !node.is_tainted && pod.pin.as_ref().map_or(node.hold.is_none(), |pin| pin == name)
            };
            let feasible =
                self.nodes.iter().filter(|(name, node)| admits(name, node) && pod.requests.fits_in(&free[name]));
            let score = |(name, node): &(&String, &Node)| {
                (free[name].cpu - pod.requests.cpu) * 100 / node.allocatable.cpu
                    + (free[name].memory - pod.requests.memory) * 100 / node.allocatable.memory
            };
            let best = feasible.max_by_key(score).map(|(name, _)| name);
            best.into_iter().for_each(|name| free.get_mut(name).unwrap().subtract(&pod.requests));
            (pod.node, pod.is_refused) = (best.map(|name| (name.clone(), self.now)), best.is_none());
        }
    }

    /// Brings what Tenon knows up to date.
    pub fn snapshot(&mut self) -> tenon_model::Snapshot {
        macro_rules! sync {
            ($now:expr, $stored:expr, $object:expr) => {
                for (name, row) in $stored.iter().filter(|(name, _)| !$now.contains_key(*name)) {
                    self.cluster.observe_deletion(&$object(row, name));
                }
                $stored.retain(|name, _| $now.contains_key(name));
                for (name, row) in &$now {
                    if $stored.get(name) != Some(row) {
                        self.cluster.observe($object(row, name)).unwrap();
                        $stored.insert(name.clone(), row.clone());
                    }
                }
            };
        }
        sync!(self.pods, self.stored.0, Pod::object);
        sync!(self.nodes, self.stored.1, Node::object);
        sync!(self.claims, self.stored.2, |claim: &NodeClaim, _| claim.clone());
        for (name, allowed) in
            self.apps.keys().filter_map(|name| Some((name, self.disruptions_allowed(name)?))).collect::<Vec<_>>()
        {
            let status =
                json!({"disruptionsAllowed": allowed, "currentHealthy": 0, "desiredHealthy": 0, "expectedPods": 0});
            self.cluster.observe::<PodDisruptionBudget>(typed(in_default(pdb(name, 1)).set("status", status))).unwrap();
        }
        self.cluster.snapshot(self.now)
    }
}
