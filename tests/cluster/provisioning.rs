//! Pending pods get nodes, and empty nodes go.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::{Sandbox, command, succeeded};
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn bad_pods_and_pools_are_explained_and_hold_up_no_others() {
    let sandbox = Sandbox::start().await;
    let invalid = pool("broken").set("spec.weight", 50).requiring("karpenter.sh/capacity-type", "In", &["free"]);
    let bad_schedule = pool("default")
        .set("spec.disruption.budgets", json!([{"nodes": "1", "schedule": "a b c d e", "duration": "1h"}]));
    let arm = pod("arm", "1").pod("nodeSelector", json!({"kubernetes.io/arch": "arm64"}));
    sandbox.apply(&[class(), invalid, bad_schedule, arm, pod("huge", "64"), pod("web", "1")]);
    sandbox.running("web", 1).await;
    let event = sandbox.event("NoNodeFits", "kubernetes.io/arch In [arm64] rules out the 4 instance types left").await;
    assert_eq!(event["involvedObject"]["name"], "arm");
    sandbox.event("NoNodeFits", "it requests cpu 64, and the most that any has left after daemons is 16").await;
    for (kind, cause) in [("Ready", "neither spot nor on-demand"), ("FieldsHonoured", "budgets.0.schedule")] {
        let names_it = |pool: &Value| pool.condition(kind).is_some_and(|shown| shown.text("/message").contains(cause));
        sandbox.wait("a pool says what is wrong", async || sandbox.list("NodePool").await.iter().any(names_it)).await;
    }
    assert_eq!(sandbox.launched_types(), [S]);

    let mut plan = command(env!("CARGO_BIN_EXE_tenon"));
    let output = plan
        .args(["plan", "--catalog", CATALOG])
        .env("KUBECONFIG", sandbox.dir.path().join("kubeconfig"))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(3) && String::from_utf8_lossy(&output.stdout).contains("default/huge (1 pod)"),
        "{output:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn weights_and_limits_hold_while_nodes_are_in_flight() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG, "--boot-time", "6s"]).await.with_controller(&[]);
    let sized = |name: &str, limit: u32| pool(name).requiring(TYPE, "In", &[S]).set("spec.limits.cpu", limit);
    sandbox.apply(&[class(), sized("heavy", 4).set("spec.weight", 10), sized("light", 2), deployment("web", 1, "2")]);
    sandbox.wait("the first instance is launched", async || sandbox.instances().len() == 1).await;
    sandbox.apply(&[deployment("web", 4, "2")]);
    sandbox.event("NoNodeFits", "would exceed its limits").await;
    sandbox
        .wait("three pods run", async || sandbox.pods("web").await.iter().filter(|pod| pod.is_running()).count() == 3)
        .await;
    let mut pools: Vec<String> =
        sandbox.instances().iter().map(|instance| instance.text("/tags/karpenter.sh~1nodepool").to_owned()).collect();
    pools[1..].sort();
    assert_eq!(pools, ["heavy", "heavy", "light"]);
    sandbox
        .wait("the pool counts its nodes", async || {
            sandbox.list("NodePool").await[0]["status"]["resources"]["cpu"] == "4"
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_a_pool_drains_its_nodes_within_pdbs_and_leaves_nothing() {
    let sandbox = Sandbox::start().await;
    sandbox.apply(&[class(), pool("default"), daemon_set("agent", "100m"), deployment("web", 1, "1"), pdb("web", 0)]);
    sandbox.running("web", 1).await;
    sandbox.settled(1).await;
    succeeded(sandbox.try_kubectl(&["delete", "--wait=false", "nodepool/default", "ec2nodeclass/default"], ""));
    let is_blocked = |claim: &Value| {
        claim.condition("Drained").is_some_and(|drained| drained.text("/message").contains("disruption budget"))
    };
    sandbox.wait("the claim names the PDB", async || sandbox.list("NodeClaim").await.iter().any(is_blocked)).await;
    assert!(sandbox.list("Pod").await.iter().all(Object::is_running) && sandbox.live_instances() == 1);

    sandbox.kubectl("delete pdb web");
    sandbox
        .wait("all is gone", async || sandbox.kubectl("get nodeclaims,nodes,ec2nodeclasses -o name").is_empty())
        .await;
    assert_eq!((sandbox.instances().len(), sandbox.live_instances()), (1, 0));
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn predicted_overhead_is_what_really_lands() {
        let sandbox = Sandbox::start().await;
        let sidecar = container("sidecar", "60m").set("restartPolicy", "Always");
        let limit_range = object("v1", "LimitRange", "defaults")
            .set("spec.limits", json!([{"type": "Container", "defaultRequest": {"cpu": "17m"}}]));
        let runtime_class = object("node.k8s.io/v1", "RuntimeClass", "taxed")
            .set("handler", "runc")
            .set("overhead.podFixed.cpu", "13m");
        let mut objects = vec![
            limit_range,
            runtime_class,
            daemon_set("small", "20m").requiring("karpenter.k8s.aws/instance-cpu", "Lt", &["8"]),
            daemon_set("big", "3").requiring("karpenter.k8s.aws/instance-cpu", "Gt", &["7"]),
            daemon_set("gpu", "1").requiring("karpenter.k8s.aws/instance-gpu-manufacturer", "In", &["nvidia"]),
            daemon_set("sidecars", "10m").pod("initContainers", json!([sidecar, container("setup", "100m")])),
            daemon_set("limits", "0").pod("containers.0.resources", json!({"limits": {"cpu": "101m"}})),
            daemon_set("defaulted", "0").pod("containers.0.resources", json!({})),
            daemon_set("overhead", "7m").pod("runtimeClassName", "taxed"),
        ];
        objects.extend(
            ["a", "b", "c"].map(|zone| daemon_set(zone, "40m").requiring(ZONE, "In", &[&format!("us-east-1{zone}")])),
        );
        sandbox.apply(&[objects, vec![class(), pool("default")]].concat());
        sandbox.apply(&[pod("web", "1500m")]);
        sandbox.running("web", 1).await;
        sandbox.settled(6).await;

        let planned = sandbox.list("NodeClaim").await[0].millicores("/spec/resources/requests/cpu");
        assert_eq!((sandbox.launched_types(), planned), (vec![S.to_owned()], 1500 + 20 + 160 + 101 + 17 + 20 + 40));
        // kubectl adds up the node's requests with Kubernetes' own code.
        let described = sandbox.kubectl("describe nodes");
        let (_, allocated) = described.split_once("Allocated resources:").unwrap();
        assert!(allocated.contains(&format!(" {planned}m (")), "{allocated}");
    }
}
