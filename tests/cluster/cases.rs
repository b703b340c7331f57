//! Random small clusters, with pods that use every constraint that the planner knows.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixtures::*;

pub const RACK: &str = "example.com/rack";
pub const DEVICE: &str = "example.com/device";
const LOCAL: &str = "-local";
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const APPS: [&str; 3] = ["x", "y", "z"];

pub struct Case {
    pub seed: u64,
    /// The pool and its class, which only the planner sees.
    pub offer: Vec<Value>,
    /// Nodes, storage and running pods.
    pub cluster: Vec<Value>,
    pub pending: Vec<Value>,
}

/// Every case shares these.
pub fn namespaces() -> [Value; 2] {
    [
        object("v1", "Namespace", "default").set("metadata.labels.team", "blue"),
        object("v1", "Namespace", "other").set("metadata.labels.team", "red"),
    ]
}

pub fn node(name: &str, labels: Value, taints: Value, allocatable: Value) -> Value {
    let spec = json!({"taints": taints, "providerID": format!("aws:///zone/i-{name}")});
    let status = json!({"capacity": allocatable, "allocatable": allocatable});
    object("v1", "Node", name)
        .set("metadata.labels", labels)
        .set(&format!("metadata.labels.{}", HOSTNAME.replace('.', "~")), name)
        .set("spec", spec)
        .set("status", status)
}

/// A free disk in the class that only this pod uses.
fn disk_for(pod: &str, host: &str) -> Value {
    local_volume(&format!("{pod}-on-{host}"), host).set("spec.storageClassName", format!("{pod}{LOCAL}"))
}

struct Dice {
    rng: Rng,
    prefix: String,
    storage: Vec<Value>,
    node_names: Vec<String>,
}

impl Case {
    /// What a daemon publishes on a new node, if the pod that it was launched for needs a disk.
    pub fn published_disk(&self, pod: &str, host: &str) -> Option<Value> {
        let class = format!("{pod}{LOCAL}");
        self.cluster.iter().any(|object| object["metadata"]["name"] == class).then(|| disk_for(pod, host))
    }

    pub fn new(seed: u64) -> Self {
        let mut dice =
            Dice { rng: Rng::with_seed(seed), prefix: format!("c{seed}"), storage: Vec::new(), node_names: Vec::new() };
        let mut cluster: Vec<Value> = (0..dice.rng.usize(0..5)).flat_map(|index| dice.node(index)).collect();
        let running = if dice.node_names.is_empty() { 0 } else { dice.rng.usize(0..7) };
        cluster.extend((0..running).map(|index| dice.running_pod(index)));
        let pending = (0..dice.rng.usize(1..4)).flat_map(|index| dice.workload(index)).collect();
        Self {
            seed,
            offer: vec![class(), dice.pool()],
            cluster: [std::mem::take(&mut dice.storage), cluster].concat(),
            pending,
        }
    }
}

impl Dice {
    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn taints(&mut self) -> Value {
        let effect = self.pick(&["NoSchedule", "PreferNoSchedule"]);
        if self.one_in(4) {
            json!([{"key": "special", "value": self.pick(&["a", "b"]), "effect": effect}])
        } else {
            json!([])
        }
    }

    fn pool(&mut self) -> Value {
        let mut pool =
            pool_of(&[S, M]).pod("taints", self.taints()).requiring(ZONE, "In", &ZONES[..self.rng.usize(1..=3)]);
        if self.rng.bool() {
            pool = pool.requiring(RACK, "In", &["1", "2"]);
        }
        if self.rng.bool() { pool.set("spec.limits.nodes", self.pick(&[0, 0, 1, 2])) } else { pool }
    }

    fn node(&mut self, index: usize) -> Vec<Value> {
        let name = format!("{}-old-{index}", self.prefix);
        self.node_names.push(name.clone());
        let mut labels = json!({});
        if !self.one_in(8) {
            labels[ZONE] = json!(self.pick(&ZONES));
        }
        if !self.one_in(3) {
            labels[RACK] = json!(self.pick(&["1", "2", "3"]));
        }
        let room = json!({"cpu": self.rng.u32(1..5), "memory": "4Gi", "ephemeral-storage": "10Gi", "pods": self.rng.u32(2..9), DEVICE: self.rng.u32(0..2)});
        let mut node = node(&name, labels, self.taints(), room);
        if self.one_in(10) {
            node = node
                .set("spec.unschedulable", true)
                .set("spec.taints", json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]));
        }
        let limit = self.rng.bool().then(|| csi_node(&name, self.rng.i64(1..3)));
        if limit.is_some() && self.one_in(3) {
            self.leave_attachment_on(&name);
        }
        [node].into_iter().chain(limit).collect()
    }

    /// Its pod has gone.
    fn leave_attachment_on(&mut self, node: &str) {
        let [volume, _] = bound_volume(node, None);
        let spec = json!({"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": node}});
        self.storage.extend([volume, object("storage.k8s.io/v1", "VolumeAttachment", node).set("spec", spec)]);
    }

    fn old_node(&mut self) -> Option<String> {
        self.rng.choice(&self.node_names).cloned()
    }

    /// The states other than plain running that a bound pod can be in.
    fn in_some_state(&mut self, pod: Value) -> Value {
        match self.rng.u32(..12) {
            0 | 1 => pod.set("metadata.deletionTimestamp", "2100-01-01T00:00:00Z"),
            2 => pod.set("status.phase", self.pick(&["Succeeded", "Failed"])),
            3 => pod.set("metadata.annotations", json!({"kubernetes.io/config.mirror": "hash"})),
            4 | 5 => {
                let held = json!({"cpu": self.pick(&["100m", "2"])});
                let status = json!({
                    "name": pod["spec"]["containers"][0]["name"], "image": "pause", "imageID": "", "ready": false,
                    "restartCount": 0, "allocatedResources": held, "resources": {"requests": held},
                });
                let reason = self.pick(&["Deferred", "Infeasible"]);
                pod.set("status.containerStatuses", json!([status]))
                    .set("status.conditions", json!([{"type": "PodResizePending", "status": "True", "reason": reason}]))
            }
            _ => pod,
        }
    }

    fn labelled(&mut self, pod: Value) -> Value {
        let labels = json!({"app": self.pick(&APPS), "revision": self.pick(&["1", "2"])});
        // Nothing reports these nodes as Ready.
        let tolerations = ["not-ready", "unreachable"]
            .map(|name| json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists"}));
        pod.set("metadata.labels", labels)
            .set("metadata.namespace", self.pick(&["default", "default", "default", "other"]))
            .pod("tolerations", json!(tolerations))
    }

    fn running_pod(&mut self, index: usize) -> Value {
        let name = format!("{}-running-{index}", self.prefix);
        let pod = pod(&name, self.pick(&["0", "250m", "1"])).pod("nodeName", self.old_node().unwrap());
        let mut pod = self.labelled(pod);
        if self.one_in(4) {
            pod = apart(pod, self.term("x"));
        }
        if self.one_in(5) {
            pod = pod.pod("containers.0.ports", self.ports());
        }
        if self.one_in(5) { self.with_volume(pod, 0) } else { self.in_some_state(pod) }
    }

    fn ports(&mut self) -> Value {
        let (protocol, ip) = (self.pick(&["TCP", "TCP", "UDP"]), self.pick(&["0.0.0.0", "10.0.0.1", "10.0.0.2"]));
        json!([{"containerPort": 80, "hostPort": 80, "protocol": protocol, "hostIP": ip}])
    }

    /// A bound volume in a zone or in none, one that has yet to be provisioned, or a node's own disk.
    fn with_volume(&mut self, pod: Value, style: u32) -> Value {
        let (name, namespace) =
            (pod["metadata"]["name"].as_str().unwrap().to_owned(), pod["metadata"]["namespace"].clone());
        let zone = self.pick(&ZONES);
        let host = self.old_node();
        let [source, claim] = match style {
            0 => bound_volume(&name, None),
            1 => bound_volume(&name, Some(zone)),
            3 if let Some(host) = &host => [
                local_volume(&name, host).set("spec.claimRef.name", name.as_str()),
                volume_claim(&name, "local").set("spec.volumeName", name.as_str()),
            ],
            3 | 4 => {
                let size = self.pick(&["1Gi", "1Gi", "1Mi"]);
                let free = host.map(|host| disk_for(&name, &host).set("spec.capacity.storage", size));
                self.storage.extend(free.filter(|_| self.rng.bool()));
                [
                    local_class().set("metadata.name", format!("{name}{LOCAL}")),
                    volume_claim(&name, &format!("{name}{LOCAL}")),
                ]
            }
            _ => [
                storage_class(&name)
                    .set("allowedTopologies", json!([{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}])),
                volume_claim(&name, &name),
            ],
        };
        let is_volume = source["kind"] == "PersistentVolume";
        let source = if is_volume { source.set("spec.claimRef.namespace", namespace.clone()) } else { source };
        self.storage.extend([source, claim.set("metadata.namespace", namespace)]);
        mounting(pod, &name)
    }

    /// Half select the pod's own app.
    fn selector(&mut self, own: &str) -> Value {
        match self.rng.u32(..8) {
            0 => {
                json!({"matchExpressions": [{"key": "app", "operator": self.pick(&["In", "NotIn"]), "values": [self.pick(&APPS), "y"]}]})
            }
            1 => json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}),
            2 | 3 => json!({"matchLabels": {"app": self.pick(&APPS)}}),
            _ => json!({"matchLabels": {"app": own}}),
        }
    }

    fn term(&mut self, own: &str) -> Value {
        let term = json!({"topologyKey": self.pick(&[ZONE, HOSTNAME, RACK]), "labelSelector": self.selector(own)});
        match self.rng.u32(..10) {
            0 => term.set("namespaces", json!(["other"])),
            1 => term.set("namespaceSelector", json!({})),
            2 => term.set("namespaceSelector.matchLabels.team", self.pick(&["red", "blue"])),
            3 => term.set(self.pick(&["matchLabelKeys", "mismatchLabelKeys"]), json!(["revision"])),
            _ => term,
        }
    }

    fn spread(&mut self, own: &str, key: &str) -> Value {
        let mut spread = spread(own, key, self.pick(&[1, 1, 2])).set("labelSelector", self.selector(own));
        let options = [
            ("minDomains", json!(self.rng.u32(2..5))),
            ("nodeAffinityPolicy", json!("Ignore")),
            ("nodeTaintsPolicy", json!("Honor")),
            ("matchLabelKeys", json!(["revision"])),
        ];
        for (field, value) in options {
            spread = if self.one_in(5) { spread.set(field, value) } else { spread };
        }
        spread
    }

    fn node_rules(&mut self, mut pod: Value) -> Value {
        if self.one_in(4) {
            pod = match self.rng.u32(..6) {
                0 => pod.pod("nodeSelector", json!({ZONE: self.pick(&ZONES)})),
                1 | 2 => pod.requiring(ZONE, self.pick(&["In", "NotIn"]), &[self.pick(&ZONES), "us-east-1b"]),
                3 => pod.requiring(RACK, self.pick(&["Exists", "DoesNotExist"]), &[]),
                _ => pod.requiring(RACK, self.pick(&["Gt", "Lt"]), &[self.pick(&["1", "2"])]),
            };
        }
        if self.one_in(3) {
            let toleration = [
                json!({"key": "special", "value": "a"}),
                json!({"key": "special", "operator": "Exists"}),
                json!({"operator": "Exists"}),
            ];
            pod["spec"]["tolerations"].as_array_mut().unwrap().push(toleration[self.rng.usize(..3)].clone());
        }
        if self.one_in(6) {
            let preference =
                json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [self.pick(&ZONES)]}]});
            pod = pod
                .pod(&format!("affinity.nodeAffinity.{PREFERRED}"), json!([{"weight": 1, "preference": preference}]));
        }
        pod
    }

    fn resources(&mut self, pod: Value) -> Value {
        match self.rng.u32(..14) {
            0 => pod.pod("containers.0.resources.limits", json!({DEVICE: 1})),
            1 => pod.pod("containers.0.resources.requests.ephemeral-storage", "6Gi"),
            2 => pod.pod("resources", json!({"requests": {"cpu": "2"}})),
            3 => pod.pod(
                "initContainers",
                json!([container("sidecar", "500m").set("restartPolicy", "Always"), container("setup", "1")]),
            ),
            4 => with_memory(pod, "3Gi"),
            5 | 6 => pod.pod("containers.0.ports", self.ports()),
            7 if self.one_in(3) => pod.pod("schedulingGates", json!([{"name": "wait"}])),
            _ => pod,
        }
    }

    fn workload(&mut self, index: usize) -> Vec<Value> {
        let template = pod("template", self.pick(&["100m", "500m", "1500m"]));
        let template = self.labelled(template);
        let template = self.resources(template);
        let mut template = self.node_rules(template);
        let own = template["metadata"]["labels"]["app"].as_str().unwrap().to_owned();
        if self.one_in(3) {
            template = apart(template, self.term(&own));
        }
        if self.one_in(4) {
            template = together(template, self.term(&own));
        }
        if self.rng.bool() {
            let keys = self.pick(&[&[ZONE][..], &[HOSTNAME], &[RACK], &[ZONE, HOSTNAME]]);
            template = template
                .pod("topologySpreadConstraints", keys.iter().map(|key| self.spread(&own, key)).collect::<Value>());
        }
        let volumes = self.one_in(4).then(|| self.rng.u32(..5));
        let replica = |ordinal: usize| {
            let pod = template.clone().set("metadata.name", format!("{}-pod-{index}-{ordinal}", self.prefix));
            volumes.map_or(pod.clone(), |style| self.with_volume(pod, style))
        };
        (0..1 + index % 2 + (own.as_bytes()[0] % 3) as usize).map(replica).collect()
    }
}
