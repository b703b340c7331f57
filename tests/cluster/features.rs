//! Static pools, buffers, overlays and resource claims, judged by the real control plane.

use serde_json::{Value, json};
use tenon::api::keys;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::objects::Object;

const GATES: [&str; 1] = ["--feature-gates=StaticCapacity=true,CapacityBuffer=true,NodeOverlay=true"];

impl Sandbox {
    /// Until a condition of an object has this reason. Returns the object.
    async fn shows(&self, object: &str, kind: &str, reason: &str) -> Value {
        let probe = async || {
            let found: Value = serde_json::from_str(&self.kubectl(&format!("get {object} -o json"))).unwrap();
            found.condition(kind).is_some_and(|shown| shown["reason"] == reason).then_some(found)
        };
        self.until(&format!("{kind} of {object} is {reason}"), probe).await
    }

    /// Until there are only this many claims, all Ready and of this version of the template.
    async fn has_nodes(&self, count: usize, version: &str) {
        let is_so = async || {
            let claims = self.list("NodeClaim").await;
            claims.len() == count
                && claims.iter().all(|it| it.has("Ready") && !it.is_deleting() && it.label("version") == version)
        };
        self.wait(&format!("there are {count} nodes of version {version:?}"), is_so).await;
    }
}

fn of_version(pool: Value, version: &str) -> Value {
    pool.set("spec.template.metadata.labels.version", version)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_static_pool_scales_and_drifts_within_its_limit_through_a_restart() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&GATES);
    let (history, pool) = (History::record(&sandbox).await, static_pool(&[S, M], 2).set("spec.limits.nodes", 3));
    sandbox.apply(&[class(), pool.clone(), daemon_set("agent", "2500m"), deployment("web", 1, "1")]);
    sandbox.running("web", 1).await;
    sandbox.has_nodes(2, "").await;
    let hash = async || sandbox.list("NodePool").await[0]["metadata"]["annotations"][keys::POOL_HASH].clone();
    let is_stamped =
        async || sandbox.list("NodeClaim").await[0]["metadata"]["annotations"][keys::POOL_HASH] == hash().await;
    sandbox
        .wait("the pool and its claims have one hash", async || hash().await.is_string() && is_stamped().await)
        .await;

    sandbox.apply(&[of_version(pool, "2")]);
    sandbox.event("Drifted", "Replacing").await;
    sandbox.controller = None;
    sandbox.start_controller(&GATES);
    sandbox.has_nodes(2, "2").await;
    let web = sandbox.running("web", 1).await;
    sandbox.kubectl("scale nodepool default --replicas=1");
    sandbox.has_nodes(1, "2").await;
    assert_eq!(
        (sandbox.running("web", 1).await[0].name(), sandbox.launched_types()),
        (web[0].name(), vec![M.to_owned(); 4])
    );
    sandbox.kubectl("scale nodepool default --replicas=9");
    sandbox.event("ReplicasShort", "limits.nodes is 3").await;
    sandbox.has_nodes(3, "2").await;
    history.replay(&sandbox, |state, _| assert!(state.nodes.len() <= 3)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn buffers_and_overlays_are_picked_up_when_their_crds_come_and_a_bad_one_stops_no_other() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    sandbox.kubectl("delete crd capacitybuffers.autoscaling.x-k8s.io nodeoverlays.karpenter.sh");
    sandbox.start_controller(&GATES);
    sandbox.apply(&[class(), pool("default"), deployment("web", 1, "1500m")]);
    sandbox.running("web", 1).await;
    sandbox.kubectl(&format!("apply --server-side -f {}/deploy/crds.yaml", env!("CARGO_MANIFEST_DIR")));
    sandbox.kubectl("wait --for=condition=Established crd --all");

    let (cheap, bad) = (json!({"priceAdjustment": "-90%"}), json!({"capacity": {"vpc.amazonaws.com/efa": "1"}}));
    sandbox.apply(&[overlay("b", M, cheap.clone()), overlay("a", M, cheap), overlay("bad", M, bad)]);
    for (name, reason) in [("b", "Ready"), ("a", "Conflict"), ("bad", "RuntimeValidation")] {
        sandbox.shows(&format!("nodeoverlay/{name}"), "Ready", reason).await;
    }
    let of = |name: &str| buffer(name, json!({"scalableRef": {"kind": "Deployment", "name": name}, "replicas": 2}));
    sandbox.apply(&[of("web"), of("absent")]);
    sandbox.shows("cb/absent", "ReadyForProvisioning", "ScalableRefNotFound").await;
    assert_eq!(sandbox.shows("cb/web", "Provisioning", "FitsExistingCapacity").await["status"]["replicas"], 2);
    sandbox.has_nodes(2, "").await;
    assert_eq!(sandbox.launched_types(), [S, M]);

    // The pod takes the buffer's room at once, and that is then bought again.
    sandbox.kubectl("scale deployment web --replicas=2");
    sandbox.running("web", 2).await;
    sandbox.has_nodes(3, "").await;
    let claims = sandbox.list("NodeClaim").await;
    assert_eq!(claims.iter().filter(|it| it["metadata"]["annotations"][keys::PRICE_OVERLAID] == "true").count(), 2);
    sandbox.kubectl("delete crd capacitybuffers.autoscaling.x-k8s.io");
    sandbox.has_nodes(2, "").await;
    assert_eq!(sandbox.events("Evicted").await.len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_launched_for_a_resource_that_only_an_overlay_gives_it() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&GATES);
    let build = pod("build", "1").pod("containers.0.resources.limits.example~com/fuse", 1);
    sandbox.apply(&[class(), pool("default"), overlay("fuse", M, json!({"capacity": {"example.com/fuse": 1}})), build]);
    let node = sandbox.until("a node has joined", async || sandbox.list("Node").await.pop()).await;
    sandbox
        .shows(
            &format!("nodeclaim/{}", sandbox.list("NodeClaim").await[0].name()),
            "Initialized",
            "ResourceNotRegistered",
        )
        .await;
    let advertised =
        json!({"status": {"capacity": {"example.com/fuse": "1"}, "allocatable": {"example.com/fuse": "1"}}});
    sandbox.kubectl(&format!("patch node {} --subresource=status -p {advertised}", node.name()));
    sandbox.running("build", 1).await;
    assert_eq!(sandbox.launched_types(), [M]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_scheduler_allocates_the_devices_that_nodes_were_launched_and_replaced_for() {
    let sandbox = Sandbox::without_controller(&[]).await.with_controller(&["--ignore-dra-requests=false"]);
    let (gpus, version) = ("gpu.nvidia.com", json!({"version": "2.1.0"}));
    let card = |name: &str| json!({"name": name, "attributes": {"firmware": version}});
    let slice = json!({"driver": FPGA, "devices": [card("a"), card("b"), card("c")]}).to_string();
    let declared = json!([{"driver": FPGA, "count": 3, "attributes": {"firmware": version}}]);
    let recent = format!("device.attributes['{FPGA}'].firmware.isGreaterThan(semver('2.0.0'))");
    let large = format!("device.capacity['{gpus}'].memory.compareTo(quantity('20Gi')) > 0");
    let pool =
        pool_of(&["m5.large", "g4dn.xlarge", "g5.xlarge"]).set("spec.disruption.budgets", json!([{"nodes": "100%"}]));
    sandbox.apply(&[
        plain_class(),
        pool.clone(),
        profile_with(json!({"nodePools": ["default"], "devices": declared})),
        device_class(gpus),
        device_class(FPGA).set("metadata.annotations", json!({"sandbox.tenon.sh/slice": slice})),
        claim_template("gpu", gpus, json!({"selectors": cel(&large)})),
        claim_template("pair", FPGA, json!({"count": 2, "selectors": cel(&recent)})),
        claim_template("one", FPGA, json!({})),
        claim_template("many", FPGA, json!({"count": 4})),
        claiming(deployment("train", 1, "100m"), "gpu"),
    ]);
    sandbox.running("train", 1).await;
    sandbox.apply(&[claiming(deployment("pair", 2, "100m"), "pair"), claiming(pod("many", "100m"), "many")]);
    sandbox.running("pair", 2).await;
    sandbox.apply(&[claiming(deployment("one", 2, "100m"), "one")]);
    sandbox.running("one", 2).await;
    sandbox.event("NoNodeFits", "exactly.count: no node has more than 3").await;
    assert_eq!(sandbox.launched_types(), ["g5.xlarge", "m5.large"]);

    sandbox.apply(&[of_version(pool.set("spec.disruption.budgets.0.nodes", "1"), "2")]);
    sandbox.has_nodes(2, "2").await;
    for (app, count) in [("train", 1), ("pair", 2), ("one", 2)] {
        sandbox.running(app, count).await;
    }
    assert_eq!(sandbox.instances().len(), 4);
}
