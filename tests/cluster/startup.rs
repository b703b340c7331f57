//! Taints that come and go as a node starts, and nodes that never finish starting.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::machines::Nodes;
use crate::objects::Object;

/// Launches a node for one pod, and stops the controller before that node joins.
async fn joined_unseen(sandbox: &mut Sandbox, objects: &[Value]) -> String {
    sandbox.apply(&[objects, &[class(), pod("web", "1")]].concat());
    sandbox.start_controller(&[]);
    sandbox
        .wait("the launch is on record", async || {
            sandbox.list("NodeClaim").await.iter().any(|claim| claim.has("Launched"))
        })
        .await;
    sandbox.controller = None;
    sandbox.until("the node has joined", async || Some(sandbox.list("Node").await.pop()?.name().to_owned())).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_undeclared_taint_is_named_and_causes_no_second_node() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG, "--boot-time", "3s"]).await;
    let taint = "node.cilium.io/agent-not-ready";
    let node = joined_unseen(&mut sandbox, &[pool("default")]).await;
    sandbox.kubectl(&format!("taint node {node} {taint}:NoSchedule"));
    sandbox.start_controller(&["--settle-time=1s"]);
    sandbox.event("UndeclaredTaint", taint).await;
    sandbox.event("NotBound", taint).await;
    sandbox.kubectl(&format!("taint node {node} {taint}-"));
    assert_eq!(sandbox.running("web", 1).await[0].node(), node);
    assert_eq!(sandbox.launched_types(), [S]);
}

#[tokio::test(flavor = "multi_thread")]
async fn registration_does_not_put_back_a_removed_taint() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG, "--boot-time", "3s"]).await;
    let keys = ["example.com/disks", "example.com/network"];
    let taints = keys.map(|key| json!({"key": key, "effect": "NoExecute"}));
    let node = joined_unseen(&mut sandbox, &[pool("default").pod("startupTaints", json!(taints))]).await;
    sandbox.kubectl(&format!("taint node {node} {}- {}-", keys[0], keys[1]));
    let history = History::record(&sandbox).await;
    sandbox.start_controller(&[]);
    sandbox.running("web", 1).await;
    sandbox.settled(0).await;
    assert_eq!(sandbox.launched_types(), [S]);
    sandbox.saying("nodepool/default", "RebootsGuarded", keys[0]).await;
    history.replay(&sandbox, |_, object| assert!(!keys.iter().any(|key| object.has_taint(key)), "{object}")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_whose_startup_taint_stays_is_replaced() {
    let sandbox = Nodes::Launched.sandbox(&["--initialization-timeout=10s"]).await;
    let pool = pool("default").pod("startupTaints", json!([{"key": "agent-not-ready", "effect": "NoSchedule"}]));
    sandbox.apply(&[class(), pool, pod("web", "1")]);
    let first = sandbox.claim_saying("Initialized", "agent-not-ready").await;
    let is_second = |node: &Value| node.name() != first.text("/status/nodeName");
    let second = sandbox
        .until("a second node has joined", async || sandbox.list("Node").await.into_iter().find(is_second))
        .await;
    sandbox.kubectl(&format!("taint node {} agent-not-ready-", second.name()));
    sandbox.running("web", 1).await;
    sandbox.wait("the first is gone", async || sandbox.live_instances() == 1).await;
    assert_eq!(sandbox.launched_types(), [S, S]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_hold_keeps_out_no_pod_that_would_end_it_or_that_has_no_cause_to_wait() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let history = History::record(&sandbox).await;
    let tainted = |name: &str, effect: &str| pool(name).pod("startupTaints", json!([{"key": name, "effect": effect}]));
    let on = |pool: &str, workload: Value| workload.pod("nodeSelector", json!({"karpenter.sh/nodepool": pool}));
    let operator = deployment("operator", 1, "100m").pod("tolerations", json!([{"key": "mesh", "operator": "Exists"}]));
    sandbox.apply(&[
        class(),
        tainted("mesh", "NoSchedule"),
        tainted("soft", "PreferNoSchedule"),
        daemon_set("agent", "100m"),
        on("mesh", operator),
        on("mesh", pod("web", "1")),
        on("soft", pod("batch", "1")),
    ]);
    sandbox.unschedulable("operator", 1).await;
    let sandbox = sandbox.with_controller(&[]);

    let node = sandbox.running("operator", 1).await[0].node().to_owned();
    sandbox.node_where(&node, "is held again", |node| node.hold() == "Startup").await;
    sandbox.kubectl(&format!("taint node {node} mesh-"));
    assert_eq!(sandbox.running("web", 1).await[0].node(), node);

    let soft = sandbox.running("batch", 1).await[0].node().to_owned();
    assert!(!sandbox.claim_saying("Initialized", "soft:PreferNoSchedule").await.has("Initialized"));
    sandbox.kubectl(&format!("taint node {soft} soft-"));
    sandbox.settled(1).await;
    assert_eq!(sandbox.launched_types(), [S, S]);
    history
        .replay(&sandbox, |state, pod| {
            if ["web", "batch"].contains(&pod.label("app")) && state.binds(pod) {
                assert!(state.pods_on(pod.node()).any(Object::is_daemon), "{} came before the daemon", pod.name());
            }
        })
        .await;
}

/// `broken` makes every new node fail, and `mended` cures that.
async fn failing_rounds(flag: &str, broken: Value, mended: Value) {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    sandbox.apply(&[class(), pool_of(&[M]), deployment("web", 10, "1")]);
    sandbox.apply(&[broken]);
    sandbox.unschedulable("web", 10).await;
    sandbox.start_controller(&[flag]);
    let is_third_round = async || {
        let staying = sandbox.list("NodeClaim").await.iter().filter(|claim| !claim.is_deleting()).count();
        assert!(staying <= 3, "{staying} claims at once");
        sandbox.instances().len() >= 9
    };
    sandbox.wait("three rounds have been launched", is_third_round).await;
    sandbox.saying("nodepool/default", "NodeRegistrationHealthy", "its node did not").await;
    sandbox.apply(&[mended]);
    sandbox.running("web", 10).await;
    sandbox.wait("no failed instance remains", async || sandbox.live_instances() == 3).await;
    let launches: Vec<Timestamp> =
        sandbox.instances().iter().step_by(3).map(|instance| instance.text("/launchTime").parse().unwrap()).collect();
    assert!(launches[3].duration_since(launches[2]) > launches[1].duration_since(launches[0]), "{launches:?}");
    let health = "get nodepool default -o jsonpath={.status.conditions[?(@.type==\"NodeRegistrationHealthy\")].status}";
    sandbox.wait("the pool is healthy", async || sandbox.kubectl(health) == "True").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn instances_that_die_before_they_join_back_their_pool_off() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG, "--boot-time", "10m"]).await.with_controller(&[]);
    let lighter = pool("lighter").requiring(TYPE, "In", &[M]);
    sandbox.apply(&[class(), pool_of(&[S]).set("spec.weight", 10), lighter, pod("web", "1")]);
    for round in 0..2 {
        let instance = sandbox.until("an instance is launched", async || sandbox.instances().get(round).cloned()).await;
        sandbox.cloud(&["terminate", instance.text("/id")]);
    }
    sandbox.wait("a third is launched", async || sandbox.instances().len() > 2).await;
    assert_eq!(sandbox.launched_types(), [S, S, M]);
    sandbox.saying("nodepool/default", "NodeRegistrationHealthy", "its instance is gone").await;
}

/// Edge cases that planner tests decide too.
mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn nodes_that_never_register_do_not_pile_up() {
        failing_rounds(
            "--registration-timeout=8s",
            class().set("spec.amiFamily", "Custom").set("spec.userData", "#!/bin/sh"),
            class(),
        )
        .await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn nodes_that_never_open_do_not_pile_up() {
        let never_ready = pool_of(&[M]).pod("startupTaints", json!([{"key": "cni-not-ready", "effect": "NoSchedule"}]));
        failing_rounds("--initialization-timeout=8s", never_ready, pool_of(&[M])).await;
    }
}
