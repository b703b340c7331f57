//! Manifests and stored objects, all the way to a plan and to the decisions on disruption.

use std::time::Duration;

use serde_json::{Value, json};
use tenon::cluster::files::{self, Source};
use tenon::planner::disruption::consolidation::Search;
use tenon::planner::disruption::{self, Policy, Settings};
use tenon::planner::guard::{self, Guard};
use tenon::planner::{Options, claims};
use tenon_ec2::Catalog;

use crate::fixtures::*;
use crate::{fuzz, mutate};

const EARLIER: &str = "2026-01-05T10:00:00Z";

/// Returns whether every object was read.
fn load_and_decide(catalog: &Catalog, text: &str) -> bool {
    let mut loaded = files::load(&[Source { name: "input".into(), text: text.into() }], catalog, Default::default());
    let features = &mut loaded.cluster.features;
    (features.static_capacity, features.capacity_buffer, features.node_overlay, features.resource_claims) =
        (true, true, true, true);
    assert!(loaded.errors.iter().all(|error| !error.cause.is_empty()));
    let mut snapshot = loaded.cluster.snapshot("2026-01-05T12:00:00Z".parse().unwrap());
    // A plan lists its nodes one by one, so billions of replicas would only test the machine's memory.
    snapshot.pending.iter_mut().for_each(|workload| workload.count = workload.count.min(100));
    let settings = Settings { settle_time: Duration::from_secs(10), planner: Options::DEFAULT.greedy() };
    let plan = tenon_planner::forecast(&snapshot, settings.planner);
    assert_eq!(plan.rejected, [""; 0]);
    plan.nodes.iter().for_each(|node| _ = claims::for_node(&snapshot, node));
    disruption::decide(&snapshot, settings);
    Search::default().next(&snapshot, settings, &Policy::default());
    let patience = Duration::from_secs(60);
    let mut guard = Guard::new(&snapshot, guard::Settings { daemon_timeout: patience, brief_hold: patience });
    snapshot.nodes.iter().for_each(|node| _ = guard.judge(node));
    loaded.errors.is_empty()
}

/// A node in service, with the annotations that Tenon reads back.
fn node_with_pod() -> [Value; 3] {
    let labels = json!({"karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand", TYPE: L, ZONE: "us-east-1a", HOSTNAME: "a"});
    let condition = |kind: &str| json!({"type": kind, "status": "True", "reason": kind, "lastTransitionTime": EARLIER});
    let room = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
    let status =
        json!({"capacity": room, "allocatable": room, "conditions": [condition("Ready"), condition("Initialized")]});
    let of_claim = json!({
        "tenon.sh/planned-pods": json!({"default/web": 2}).to_string(),
        "tenon.sh/room": json!({"since": EARLIER, "daemons": {"default/agent": "cpu 1"}, "pods": []}).to_string(),
        "tenon.sh/kept-until": EARLIER,
    });
    let of_node = json!({"tenon.sh/boot": json!({"id": "1", "seen": EARLIER, "phase": "Cleared"}).to_string()});
    let described = |object: Value, annotations: Value| {
        let metadata = json!({"name": "a", "labels": labels, "annotations": annotations, "creationTimestamp": EARLIER});
        object.set("metadata", metadata).set("status", status.clone())
    };
    let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "old", "uid": "1", "controller": true}]);
    [
        described(object("karpenter.sh/v1", "NodeClaim", "a"), of_claim)
            .set("spec", pool("default")["spec"]["template"]["spec"].take())
            .set("spec.expireAfter", "720h")
            .set("spec.terminationGracePeriod", "1h")
            .set("status.providerID", "aws:///us-east-1a/i-a"),
        described(object("v1", "Node", "a"), of_node).set("spec.providerID", "aws:///us-east-1a/i-a"),
        pod("old", "500m").set("metadata.ownerReferences", owner).pod("nodeName", "a").pod("priority", 5),
    ]
}

fn cluster() -> Value {
    let budget = json!({"nodes": "50%", "schedule": "*/5 9-17 * * mon-fri", "duration": "8h"});
    let kubelet = json!({"maxPods": 110, "podsPerCore": 20, "evictionHard": {"memory.available": "5%"}, "kubeReserved": {"cpu": "100m"}});
    let mut objects = vec![
        class().set("spec.kubelet", kubelet),
        pool("default")
            .requiring("karpenter.k8s.aws/instance-cpu", "Gt", &["1"])
            .set("spec.weight", 10)
            .set("spec.limits", json!({"cpu": "100", "memory": "400Gi"}))
            .set("spec.disruption", json!({"consolidateAfter": "30s", "budgets": [budget]})),
        profile_with(
            json!({"unsafeSysctls": ["kernel.shm*"], "daemonHeadroom": {"cpu": "100m"}, "gates": [{"daemonSet": "default/agent"}]}),
        ),
        daemon_set("agent", "100m"),
        with_memory(deployment("web", 3, "1500m"), "1Gi")
            .pod("topologySpreadConstraints", json!([spread("web", ZONE, 1)])),
        apart(deployment("lonely", 2, "250m"), term("lonely", HOSTNAME)),
        stateful_set("db", 2, "1", "disk"),
        storage_class("disk"),
        csi_node("a", 25),
        pdb("old", 1),
        static_pool(&[S], 2).set("metadata.name", "static").set("spec.limits.nodes", 3),
        overlay("discount", M, json!({"priceAdjustment": "-10%", "capacity": {"hugepages-2Mi": "1Gi"}, "weight": 2})),
        buffer(
            "web",
            json!({"scalableRef": {"kind": "Deployment", "name": "web"}, "percentage": 50, "limits": {"cpu": "9"}}),
        ),
        device_class(FPGA),
        resource_slice(
            "a",
            FPGA,
            json!([{"name": "d", "attributes": {"v": {"version": "1.0.0"}}, "capacity": {"m": {"value": "1Gi"}}}]),
        ),
        claim_template(
            "one",
            FPGA,
            json!({"count": 1, "selectors": cel(&format!("device.capacity['{FPGA}'].m == quantity('1Gi')"))}),
        ),
        claiming(deployment("render", 2, "100m"), "one"),
    ];
    objects.extend(node_with_pod());
    objects.into()
}

#[test]
fn any_text_gives_a_valid_plan_or_names_its_mistakes() {
    let catalog = files::read_catalog(CATALOG.as_ref()).unwrap();
    let examples = files::read_sources(&[concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/examples").into()]).unwrap();
    let mut samples: Vec<String> = examples.into_iter().map(|source| source.text).collect();
    samples.extend([cluster().to_string(), serde_saphyr::to_string_multiple(cluster().as_array().unwrap()).unwrap()]);
    fuzz(1, |rng| mutate::text(rng, &samples), |text| load_and_decide(&catalog, text));
}

#[test]
fn any_values_give_a_valid_plan_or_are_named_as_mistakes() {
    let catalog = files::read_catalog(CATALOG.as_ref()).unwrap();
    assert!(load_and_decide(&catalog, &cluster().to_string()));
    fuzz(1, |rng| mutate::values(rng, cluster()).to_string(), |text| load_and_decide(&catalog, text));
}
