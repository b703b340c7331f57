//! Builds snapshots from manifests, and reads plans back.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_cluster::Cluster;
use tenon_ec2::Catalog;
use tenon_manifests::{self as manifests, Source};
use tenon_model::{Demand, Snapshot};
use tenon_planner::disruption::consolidation::{Outcome, Search};
use tenon_planner::disruption::{self, Policy, Settings, Step};
use tenon_planner::lifecycle::FreshRead;
use tenon_planner::{self as planner, Options, Plan};
use tenon_provider::{Guesses, InstanceState, Resources};

use crate::fixtures::*;

pub const NOW: &str = "2026-01-05T12:00:00Z";
pub const LONG_AGO: &str = "2026-01-05T10:00:00Z";
/// Long enough never to be reached, so that results do not depend on the machine.
pub const UNHURRIED: Options = Options { time_limit: Duration::from_secs(3600), ..Options::DEFAULT };

pub fn snapshot_with(catalog: &Catalog, objects: &[Value]) -> Snapshot {
    let loaded = manifests::load(&[Source { name: "test".into(), text: list(objects) }], catalog, Default::default());
    assert_eq!(loaded.errors, []);
    loaded.cluster.snapshot(NOW.parse().unwrap())
}

/// As [`snapshot`], from a provider that has had to guess. The objects must include a pool.
pub fn snapshot_guessing(objects: &[Value], guess: impl FnOnce(&mut Guesses)) -> Snapshot {
    let source = Source { name: "test".into(), text: list(&[&[class()], objects].concat()) };
    let mut cluster = manifests::load(&[source], &fixture_catalog(), Default::default()).cluster;
    let mut resolution = cluster.observations.resolution("default").unwrap().clone();
    guess(Arc::make_mut(&mut resolution.guesses));
    cluster.observations.set_resolution("default".into(), resolution);
    cluster.snapshot(now())
}

pub fn fixture_catalog() -> Catalog {
    static CATALOG_ONCE: std::sync::OnceLock<Catalog> = std::sync::OnceLock::new();
    CATALOG_ONCE.get_or_init(|| Catalog::parse(CATALOG_TEXT).unwrap()).clone()
}

/// Adds the fixture's class, and its pool unless there is one.
pub fn snapshot(objects: &[Value]) -> Snapshot {
    cluster(objects, &[]).snapshot(now())
}

/// The same, with pods that are stored and that the scheduler has refused.
pub fn cluster(objects: &[Value], refused: &[Value]) -> Cluster {
    let default_pool = (!objects.iter().any(|object| object["kind"] == "NodePool")).then(|| pool("default"));
    let default_class =
        (!objects.iter().any(|it| it["kind"] == "EC2NodeClass" && it["metadata"]["name"] == "default")).then(class);
    let all: Vec<Value> = default_class.into_iter().chain(default_pool).chain(objects.to_vec()).collect();
    let source = Source { name: "test".into(), text: list(&all) };
    let mut loaded = manifests::load(&[source], &fixture_catalog(), Default::default());
    assert_eq!(loaded.errors, []);
    for pod in refused {
        let verdict = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        let uid = pod["metadata"]["name"].clone();
        let pod = pod.clone().set("metadata.namespace", "default").set("metadata.uid", uid);
        let pod = serde_json::from_value(pod.set("status.conditions", verdict)).unwrap();
        loaded.cluster.observe::<k8s_openapi::api::core::v1::Pod>(pod).unwrap();
    }
    loaded.cluster
}

pub struct Planned {
    pub snapshot: Snapshot,
    pub plan: Plan,
}

pub fn plan(objects: &[Value]) -> Planned {
    Planned::of(snapshot(objects))
}

impl Planned {
    pub fn of(snapshot: Snapshot) -> Self {
        Self::with(snapshot, UNHURRIED)
    }

    pub fn with(snapshot: Snapshot, options: Options) -> Self {
        let plan = planner::plan(&snapshot, options);
        assert_eq!(plan.rejected, [""; 0]);
        Self { snapshot, plan }
    }

    pub fn types(&self) -> Vec<&str> {
        let mut types: Vec<&str> = self.plan.nodes.iter().map(|node| node.offering.instance_type.as_str()).collect();
        types.sort();
        types
    }

    pub fn price(&self) -> f64 {
        self.plan.price().into()
    }

    pub fn pools(&self) -> Vec<&str> {
        self.plan.nodes.iter().map(|node| self.snapshot.pools[node.pool].name.as_str()).collect()
    }

    /// The daemons' millicores on the only new node.
    pub fn overhead(&self) -> i64 {
        assert_eq!(self.plan.nodes.len(), 1, "{:?}", self.plan);
        self.plan.nodes[0].daemons.iter().map(|daemon| self.snapshot.daemons[*daemon].shape.requests.cpu).sum()
    }

    /// The new nodes that hold pods of a workload, each with how many.
    pub fn homes(&self, name: &str) -> Vec<(&planner::PlannedNode, u32)> {
        let count = |node: &planner::PlannedNode| {
            node.pods
                .iter()
                .filter(|(workload, _)| self.snapshot.pending[*workload].name == name)
                .map(|(_, count)| count)
                .sum()
        };
        self.plan.nodes.iter().map(|node| (node, count(node))).filter(|(_, count)| *count > 0).collect()
    }

    /// A workload's pods on new nodes in zones a, b and c.
    pub fn by_zone(&self, name: &str) -> [u32; 3] {
        ['a', 'b', 'c'].map(|zone| {
            self.homes(name).iter().filter(|(node, _)| node.offering.zone.ends_with(zone)).map(|(_, count)| count).sum()
        })
    }

    pub fn unplaced(&self) -> Vec<(&str, u32)> {
        self.plan
            .unplaced
            .iter()
            .map(|unplaced| (self.snapshot.pending[unplaced.workload].name.as_str(), unplaced.count))
            .collect()
    }

    pub fn reason(&self) -> &str {
        assert_eq!(self.plan.unplaced.len(), 1, "{:?}", self.plan);
        &self.plan.unplaced[0].reason
    }
}

pub fn condition(kind: &str, reason: &str, since: &str) -> Value {
    json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": since})
}

fn room(cpus: u32) -> Value {
    json!({"cpu": cpus, "memory": format!("{}Gi", 4 * cpus), "pods": 110})
}

/// A claim of the default pool that has been launched, and has no Node yet.
pub fn claim(name: &str, cpus: u32) -> Value {
    let labels =
        json!({"karpenter.sh/nodepool": "default", ZONE: "us-east-1a", "karpenter.sh/capacity-type": "on-demand"});
    let status = json!({
        "providerID": format!("aws:///us-east-1a/i-{name}"), "capacity": room(cpus), "allocatable": room(cpus),
        "conditions": [condition("Launched", "Launched", LONG_AGO)],
    });
    object("karpenter.sh/v1", "NodeClaim", name)
        .set("metadata.labels", labels)
        .set("spec", pool("default")["spec"]["template"]["spec"].clone())
        .set("status", status)
}

pub fn with_condition(mut claim: Value, kind: &str, reason: &str, since: &str) -> Value {
    claim["status"]["conditions"].as_array_mut().unwrap().push(condition(kind, reason, since));
    claim
}

pub fn node(name: &str, cpus: u32) -> Value {
    let status =
        json!({"capacity": room(cpus), "allocatable": room(cpus), "conditions": [{"type": "Ready", "status": "True"}]});
    object("v1", "Node", name)
        .set("metadata.labels", json!({ZONE: "us-east-1a", HOSTNAME: name}))
        .set("spec.providerID", format!("aws:///us-east-1a/i-{name}"))
        .set("status", status)
}

/// The claim and the Node of one of Tenon's nodes that has been in service for a while.
pub fn serving(name: &str, cpus: u32) -> [Value; 2] {
    [with_condition(claim(name, cpus), "Initialized", "Initialized", LONG_AGO), node(name, cpus)]
}

/// The same for a node of the fixture's catalog, which has a price.
pub fn priced(name: &str, instance_type: &str) -> [Value; 2] {
    let cpus = 2 << [S, M, L, XL].iter().position(|known| *known == instance_type).unwrap();
    serving(name, cpus).map(|mut object| {
        object["metadata"]["labels"][TYPE] = json!(instance_type);
        object.set("metadata.creationTimestamp", LONG_AGO)
    })
}

/// A node with pods of these sizes. Pods of one size belong to one ReplicaSet.
pub fn loaded(name: &str, instance_type: &str, pods: &[&str]) -> Vec<Value> {
    let pod = |(index, cpu): (usize, &&str)| {
        let name_of_pod = format!("{name}-{index}");
        owned_by(replica(&name_of_pod, cpu, name), "ReplicaSet", &format!("web-{cpu}")).set("metadata.uid", name_of_pod)
    };
    priced(name, instance_type).into_iter().chain(pods.iter().enumerate().map(pod)).collect()
}

/// Sets a field of one of the objects.
pub fn edited(mut objects: Vec<Value>, index: usize, path: &str, value: impl Into<Value>) -> Vec<Value> {
    objects[index] = objects[index].take().set(path, value);
    objects
}

/// Marks a node's claim as part of the move `m`.
pub fn leaving(mut objects: Vec<Value>, reason: &str) -> Vec<Value> {
    objects[0] = with_condition(objects[0].take(), "DisruptionReason", reason, "2026-01-05T11:59:00Z");
    edited(objects, 0, "metadata.annotations.tenon~sh/move", "m")
}

pub const SETTINGS: Settings = Settings { settle_time: Duration::from_secs(10), planner: UNHURRIED };

pub fn owned_by(pod: Value, kind: &str, name: &str) -> Value {
    pod.set(
        "metadata.ownerReferences",
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}]),
    )
}

/// A Ready pod of the ReplicaSet `web`.
pub fn replica(name: &str, cpu: &str, node: &str) -> Value {
    let ready = json!([{"type": "Ready", "status": "True"}]);
    owned_by(pod(name, cpu), "ReplicaSet", "web")
        .set("metadata.labels.app", "web")
        .pod("nodeName", node)
        .set("status.conditions", ready)
}

pub fn now() -> Timestamp {
    NOW.parse().unwrap()
}

/// What a fresh read would show of a running instance, with the first Node among these objects.
pub fn fresh(objects: &[Value]) -> FreshRead {
    let node = snapshot(objects).nodes.into_iter().next();
    FreshRead {
        node: node.as_ref().and_then(|node| node.record.as_deref().cloned()),
        pods: node.map(|node| node.pods).unwrap_or_default(),
        instance: Some(InstanceState::Running),
    }
}

/// A node with these pods whose pool has long had another template.
pub fn drifted_with(name: &str, pods: &[&str]) -> Vec<Value> {
    let mut objects = edited(loaded(name, M, pods), 0, "metadata.annotations.tenon~sh/nodepool-digest", "1:old");
    objects[0] = with_condition(objects[0].take(), "Drifted", "NodePoolDrifted", LONG_AGO);
    objects
}

/// A pool that consolidates at once, and with no budget.
pub fn eager() -> Value {
    pool("default").set("spec.disruption", json!({"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}))
}

pub fn steps_of(snapshot: &Snapshot) -> Vec<Step> {
    disruption::decide(snapshot, SETTINGS).steps.into_iter().map(|(_, step)| step).collect()
}

/// The names of the nodes that a disruption begins on.
pub fn begun(snapshot: &Snapshot) -> Vec<String> {
    let steps = disruption::decide(snapshot, SETTINGS).steps.into_iter();
    steps
        .filter(|(_, step)| matches!(step, Step::Begin(..)))
        .map(|(node, _)| snapshot.nodes[node].name.clone())
        .collect()
}

pub fn consolidated(objects: &[Value]) -> Outcome {
    Search::default().next(&snapshot(objects), SETTINGS, &Policy::default())
}

/// A PDB as its controller reports it.
pub fn pdb_with(app: &str, healthy: i32, desired: i32, expected: i32) -> Value {
    let status = json!({
        "currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": expected,
        "disruptionsAllowed": (healthy - desired).max(0),
    });
    pdb(app, 0).set("spec.maxUnavailable", Value::Null).set("spec.minAvailable", desired).set("status", status)
}

/// Demand that has had these numbers of CPUs, each since so many seconds ago.
pub fn demand(levels: &[(u64, i64)]) -> Arc<Demand> {
    Arc::new(levels.iter().fold(Demand::default(), |demand, (ago, cpus)| {
        let (requests, time) = (Resources::new(cpus * 1000, 0, 0, 0), now() - Duration::from_secs(*ago));
        demand.shifted_to(requests, time).unwrap_or(demand)
    }))
}

pub fn with_demand(mut snapshot: Snapshot, levels: &[(u64, i64)]) -> Snapshot {
    snapshot.pools.iter_mut().for_each(|pool| pool.demand = demand(levels));
    snapshot
}

pub const RISING: &[(u64, i64)] = &[(300, 80), (240, 85), (180, 90), (120, 95), (30, 101)];
pub const FALLING: &[(u64, i64)] = &[(300, 101), (240, 95), (180, 90), (120, 85), (30, 80)];
pub const SLOWING: &[(u64, i64)] =
    &[(440, 62), (420, 66), (400, 70), (380, 75), (360, 80), (300, 85), (220, 90), (130, 95), (30, 101)];

/// As [`cluster`], with every feature on.
pub fn featured_cluster(objects: &[Value], refused: &[Value]) -> Cluster {
    let mut cluster = cluster(objects, refused);
    let features = &mut cluster.features;
    (features.static_capacity, features.capacity_buffer, features.node_overlay, features.resource_claims) =
        (true, true, true, true);
    cluster
}

pub fn featured(objects: &[Value]) -> Snapshot {
    featured_cluster(objects, &[]).snapshot(now())
}

/// What `tenon plan` would print, with every feature on.
pub fn forecast(objects: &[Value]) -> Planned {
    let snapshot = featured(objects);
    let plan = planner::forecast(&snapshot, UNHURRIED);
    assert_eq!(plan.rejected, [""; 0]);
    Planned { snapshot, plan }
}

/// The names of the nodes that the search would take out.
pub fn moved(snapshot: &Snapshot) -> Vec<String> {
    let found = Search::default().next(snapshot, SETTINGS, &Policy::default()).found;
    found.iter().flat_map(|found| &found.nodes).map(|node| snapshot.nodes[*node].name.clone()).collect()
}
