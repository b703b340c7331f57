//! A model of Kubernetes as it really is, whatever Tenon has seen: its objects, controllers, kubelets and scheduler.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::{NodeClaim, keys};
use tenon_model::NodeRecord;
use tenon_provider::{Effect, Resources, Taint};

use super::cloud::STARTUP_TAINT;
use crate::fixtures::*;
use crate::world::owned_by;

const START_TIME: Duration = Duration::from_secs(5);
/// The model counts a pod's resource claim as a request for one of these.
pub const DEVICE: &str = "device";
pub const DEVICES_PER_NODE: i64 = 2;
pub const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct App {
    /// `None` for a DaemonSet.
    pub replicas: Option<usize>,
    pub requests: Resources,
    /// For a DaemonSet, its PDB wants this many pods instead.
    pub max_unavailable: Option<usize>,
    pub is_protected: bool,
    pub kind: Kind,
    pub surges: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Ordinary,
    NeverReady,
    /// A finalizer keeps its pods terminating for as long as their node lasts.
    Stuck,
    ToleratesAll,
    /// It removes the startup taint from every node, and tolerates that taint alone.
    Operator,
    /// The scheduler refuses it for a reason that Tenon cannot see.
    Unbindable,
}

impl Kind {
    fn tolerates(self, key: &str) -> bool {
        self == Self::ToleratesAll || (self == Self::Operator && key == STARTUP_TAINT)
    }
}

/// What the disruption controller writes.
#[derive(Clone, Copy, PartialEq)]
pub struct Pdb {
    pub healthy: i32,
    pub desired: i32,
    pub expected: i32,
}

#[derive(Clone, PartialEq)]
pub struct Pod {
    pub app: String,
    pub requests: Resources,
    pub created: Timestamp,
    pub node: Option<(String, Timestamp)>,
    /// The node that a daemon pod is for.
    pub pin: Option<String>,
    pub kind: Kind,
    pub is_refused: bool,
    pub has_started: bool,
    pub is_ready: bool,
    pub is_protected: bool,
    pub surges: bool,
    /// Since when it is out of its ReplicaSet.
    pub aside: Option<Timestamp>,
    /// Tenon's.
    pub deletion_cost: Option<i32>,
    /// When its grace period ends, once it is being deleted.
    pub ends: Option<Timestamp>,
}

#[derive(Clone, PartialEq)]
pub struct Node {
    pub object: Value,
    pub record: NodeRecord,
}

impl Node {
    pub fn hard_taints(&self) -> impl Iterator<Item = &Taint> {
        self.record.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule)
    }

    fn admits(&self, kind: Kind, is_daemon: bool) -> bool {
        let taints = self.hard_taints().map(|taint| taint.key.as_str());
        let mut keys = taints.chain(self.record.cordoned.then_some(Taint::CORDON));
        kind != Kind::Unbindable && keys.all(|key| kind.tolerates(key) || (is_daemon && key == Taint::CORDON))
    }
}

#[derive(Default)]
pub struct Kubernetes {
    pub now: Timestamp,
    pub apps: BTreeMap<String, App>,
    pub pods: BTreeMap<String, Pod>,
    /// A Node is named for its instance.
    pub nodes: BTreeMap<String, Node>,
    pub claims: BTreeMap<String, NodeClaim>,
    /// The last resource version.
    pub version: u64,
    serial: usize,
}

pub fn typed<K: serde::de::DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).unwrap()
}

pub fn in_default(object: Value) -> Value {
    object.set("metadata.namespace", "default")
}

pub fn with_requests(workload: Value, requests: &Resources) -> Value {
    workload.pod(
        "containers.0.resources.requests",
        json!({"cpu": format!("{}m", requests.cpu), "memory": requests.memory.to_string()}),
    )
}

impl Pod {
    pub fn is_on(&self, node: &str) -> bool {
        self.node.as_ref().is_some_and(|(name, _)| name == node)
    }

    pub fn is_workload_of(&self, node: &str) -> bool {
        self.is_on(node) && self.pin.is_none()
    }

    pub fn object(&self, name: &str) -> core::Pod {
        let kind = if self.pin.is_some() { "DaemonSet" } else { "ReplicaSet" };
        let mut object = in_default(owned_by(with_requests(pod(name, "0"), &self.requests), kind, &self.app))
            .set("metadata.labels.app", self.app.as_str())
            .set("metadata.uid", name)
            .set("metadata.creationTimestamp", json!(self.created))
            .set("metadata.deletionTimestamp", json!(self.ends));
        if self.is_protected {
            object = object.set("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
        }
        if self.requests.get(DEVICE) > 0 {
            object = claiming(object, "one");
        }
        if self.surges {
            let labels = &mut object["metadata"]["labels"];
            labels[keys::SURGE] = json!("true");
            labels[if self.aside.is_some() { keys::SET_ASIDE } else { keys::TEMPLATE_HASH }] = json!(self.app);
            self.aside.into_iter().for_each(|since| labels[keys::SET_ASIDE_AT] = json!(since.as_second().to_string()));
        }
        if let Some(cost) = self.deletion_cost {
            for key in [keys::DELETION_COST, keys::OWN_DELETION_COST] {
                object["metadata"]["annotations"][key] = json!(cost.to_string());
            }
        }
        object = match self.kind {
            Kind::ToleratesAll => tolerant(object),
            Kind::Operator => object.pod("tolerations", json!([{"key": STARTUP_TAINT, "operator": "Exists"}])),
            _ => object,
        };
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
                .set("status.phase", if self.has_started { "Running" } else { "Pending" })
                .set("status.conditions", conditions),
        )
    }
}

impl Kubernetes {
    /// A Node that is being deleted goes with its last finalizer. Returns what is left.
    pub fn store_node(&mut self, mut object: Value) -> Option<core::Node> {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let node: core::Node = typed(object.clone());
        let record = NodeRecord::parse(&node).unwrap();
        if record.deleting && record.finalizers.is_empty() {
            self.nodes.remove(&record.name);
            return None;
        }
        self.nodes.insert(record.name.clone(), Node { object, record });
        Some(node)
    }

    pub fn patch_node(&mut self, name: &str, patch: &Value) -> Option<core::Node> {
        let mut object = self.nodes.get(name)?.object.clone();
        json_patch::merge(&mut object, patch);
        self.store_node(object)
    }

    pub fn delete_node(&mut self, name: &str) {
        if self.nodes.get(name).is_some_and(|node| !node.record.deleting) {
            self.patch_node(name, &json!({"metadata": {"deletionTimestamp": self.now}}));
        }
    }

    pub fn set_taint(&mut self, name: &str, key: &str, is_present: bool) {
        let Some(node) = self.nodes.get(name).filter(|node| node.record.has_taint(key) != is_present) else { return };
        let others = node.record.taints.iter().filter(|taint| taint.key != key).cloned();
        let taints: Vec<Taint> = others.chain(is_present.then(|| Taint::new(key, Effect::NoSchedule))).collect();
        self.patch_node(name, &json!({"spec": {"taints": taints}}));
    }

    pub fn set_ready(&mut self, name: &str, is_ready: bool) {
        if self.nodes.get(name).is_some_and(|node| node.record.ready != is_ready) {
            let status = if is_ready { "True" } else { "Unknown" };
            let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": self.now});
            self.patch_node(name, &json!({"status": {"conditions": [condition]}}));
            self.set_taint(name, "node.kubernetes.io/unreachable", !is_ready);
        }
    }

    /// The same for a claim.
    pub fn store_claim(&mut self, mut claim: NodeClaim) -> NodeClaim {
        self.version += 1;
        claim.metadata.resource_version = Some(self.version.to_string());
        match claim.is_deleting() && claim.finalizers().is_empty() {
            true => self.claims.remove(&claim.name_any()),
            false => self.claims.insert(claim.name_any(), claim.clone()),
        };
        claim
    }

    pub fn delete_claim(&mut self, name: &str) -> Option<NodeClaim> {
        let mut claim = self.claims.get(name)?.clone();
        claim.metadata.deletion_timestamp.get_or_insert(Time(self.now));
        Some(self.store_claim(claim))
    }

    pub fn claim_of(&self, instance: &str) -> Option<&NodeClaim> {
        self.claims.values().find(|claim| claim.provider_id() == Some(instance))
    }

    pub fn workload_of<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.pods.values().filter(move |pod| pod.is_workload_of(node))
    }

    /// Returns whether its PDB let it go.
    pub fn evict(&mut self, name: &str) -> bool {
        let pod = &self.pods[name];
        let can_spare = |pdb: Pdb| pdb.healthy > pdb.desired || (!pod.is_ready && pdb.healthy >= pdb.desired.max(1));
        let is_allowed = pod.ends.is_some() || !pod.has_started || self.pdb(&pod.app).is_none_or(can_spare);
        if is_allowed {
            self.pods.get_mut(name).unwrap().ends.get_or_insert(self.now + GRACE);
        }
        is_allowed
    }

    /// Only a kubelet that is up starts and ends pods. Garbage goes with its owner.
    pub fn run_kubelets(&mut self) {
        let is_unowned = |node: &&Node| node.record.owners.iter().any(|owner| !self.claims.contains_key(&owner.name));
        let unowned: Vec<String> =
            self.nodes.values().filter(is_unowned).map(|node| node.record.name.clone()).collect();
        unowned.iter().for_each(|name| self.delete_node(name));
        self.pods.retain(|_, pod| {
            let Some(home) = pod.node.as_ref().map(|(name, _)| name).or(pod.pin.as_ref()) else { return true };
            let Some(node) = self.nodes.get(home) else { return false };
            let is_due = pod.node.as_ref().is_some_and(|(_, since)| *since + START_TIME <= self.now);
            pod.has_started |= node.record.ready && is_due;
            pod.is_ready = node.record.ready && pod.has_started && pod.kind != Kind::NeverReady;
            pod.ends.is_none() || !node.record.ready || pod.kind == Kind::Stuck
        });
    }

    pub fn free(&self, node: &str) -> Resources {
        let mut free = self.nodes[node].record.allocatable.clone();
        free.set(DEVICE, DEVICES_PER_NODE);
        self.pods.values().filter(|pod| pod.is_on(node)).for_each(|pod| free.subtract(&pod.requests));
        free
    }

    pub fn pdb(&self, name: &str) -> Option<Pdb> {
        let app = self.apps.get(name)?;
        let own = || self.pods.values().filter(|pod| pod.app == name);
        let healthy = own().filter(|pod| pod.is_ready && pod.ends.is_none()).count();
        let (desired, expected) = match (app.max_unavailable?, app.replicas) {
            (most, Some(replicas)) => (replicas.saturating_sub(most), replicas),
            (least, None) => (least, own().count()),
        };
        Some(Pdb { healthy: healthy as i32, desired: desired as i32, expected: expected as i32 })
    }

    /// Without an operator, an agent on each node sees to the startup taint.
    pub fn can_untaint(&self) -> bool {
        self.apps.values().all(|app| app.kind != Kind::Operator)
            || self.pods.values().any(|pod| pod.kind == Kind::Operator && pod.is_ready)
    }

    pub fn run_controllers(&mut self) {
        for pod in self.pods.values_mut() {
            let app = self.apps.get(&pod.app).filter(|app| app.requests == pod.requests);
            pod.ends = pod.ends.or(app.is_none().then_some(self.now + GRACE));
            pod.is_protected = app.is_some_and(|app| app.is_protected);
        }
        for (name, app) in self.apps.clone() {
            let mut own: Vec<&mut Pod> = self.pods.values_mut().filter(|pod| pod.app == name).collect();
            let pins: Vec<Option<String>> = match app.replicas {
                Some(replicas) => {
                    own.retain(|pod| pod.ends.is_none() && pod.aside.is_none());
                    own.sort_by_key(|pod| {
                        (pod.node.is_none(), pod.surges && !pod.is_ready, -pod.deletion_cost.unwrap_or(0))
                    });
                    own.iter_mut().skip(replicas).for_each(|pod| pod.ends = Some(self.now + GRACE));
                    vec![None; replicas.saturating_sub(own.len())]
                }
                None => {
                    let lacking = self.nodes.iter().filter(|(name, node)| {
                        node.admits(Kind::Ordinary, true) && own.iter().all(|pod| pod.pin.as_ref() != Some(name))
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
                    kind: app.kind,
                    is_refused: false,
                    has_started: false,
                    is_ready: false,
                    is_protected,
                    surges: app.surges,
                    aside: None,
                    deletion_cost: None,
                    ends: None,
                };
                // The order of the names is the order of scaling down, so it should favour no node.
                self.pods.insert(format!("{name}-{:08x}", (self.serial as u32).wrapping_mul(0x9e37_79b9)), pod);
            }
        }
        self.pods.retain(|_, pod| pod.ends.is_none() || pod.node.is_some());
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
                node.admits(pod.kind, pod.pin.is_some()) && pod.pin.as_ref().is_none_or(|pin| pin == name)
            };
            let feasible =
                self.nodes.iter().filter(|(name, node)| admits(name, node) && pod.requests.fits_in(&free[name]));
            let score = |(name, node): &(&String, &Node)| {
                (free[name].cpu - pod.requests.cpu) * 100 / node.record.allocatable.cpu
                    + (free[name].memory - pod.requests.memory) * 100 / node.record.allocatable.memory
                    - 600 * i64::from(node.record.has_taint(keys::SPARE) && pod.kind != Kind::ToleratesAll)
            };
            let best = feasible.max_by_key(score).map(|(name, _)| name);
            best.into_iter().for_each(|name| free.get_mut(name).unwrap().subtract(&pod.requests));
            (pod.node, pod.is_refused) = (best.map(|name| (name.clone(), self.now)), best.is_none());
        }
    }
}

impl fmt::Display for Kubernetes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, claim) in &self.claims {
            let id = claim.provider_id().unwrap_or_default();
            let node = self.nodes.get(id).map(|node| (&node.object["spec"], &node.record.annotations));
            writeln!(formatter, "{name} {:?} {}", claim.labels().get(TYPE), json!(node))?;
            for shown in json!(claim.status)["conditions"].as_array().into_iter().flatten() {
                if shown["message"].as_str().is_some_and(|message| !message.is_empty()) {
                    writeln!(formatter, "  {}: {}", shown["type"], shown["message"])?;
                }
            }
        }
        for (name, pod) in &self.pods {
            let (node, cpu) = (pod.node.as_ref().map(|(node, _)| node), pod.requests.cpu);
            writeln!(formatter, "{name} {:?} {cpu}m on {node:?} ends {:?}", pod.kind, pod.ends)?;
        }
        Ok(())
    }
}
