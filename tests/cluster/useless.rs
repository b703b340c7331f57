//! A launch that did not help is not repeated.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::machines::Nodes;
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn a_static_pod_costs_one_wrong_launch() {
    let sandbox = Sandbox::start().await;
    let booting = pool_of(&[S, M]).pod("startupTaints", json!([{"key": "booting", "effect": "NoSchedule"}]));
    sandbox.apply(&[class(), booting, deployment("app", 1, "1850m")]);
    for expected in [S, M] {
        let is_new = |node: &Value| node.has_taint("booting") && node.hold() == "Startup";
        let node =
            sandbox.until("a node has joined", async || sandbox.list("Node").await.into_iter().find(is_new)).await;
        assert_eq!(node.label(TYPE), expected);
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node["metadata"]["uid"], "controller": true});
        let mirror = pod(&format!("proxy-{}", node.name()), "200m").set("metadata.labels.app", "proxy");
        sandbox.apply(&[mirror.set("metadata.ownerReferences", json!([owner])).pod("nodeName", node.name())]);
        sandbox.kubectl(&format!("taint node {} booting-", node.name()));
    }
    sandbox.running("app", 1).await;
    sandbox.wait("the small node has gone", async || sandbox.live_instances() == 1).await;
    assert_eq!(sandbox.launched_types(), [S, M]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_that_the_scheduler_refuses_costs_two_nodes_and_stops_no_other() {
    let sandbox = Nodes::Launched.sandbox(&["--initialization-timeout=3m", "--binding-timeout=3s"]).await;
    // No daemon publishes a disk, which only a launch can show.
    let storage = [local_class(), volume_claim("data", "local")];
    sandbox.apply(&[&storage[..], &[class(), pool_of(&[S]), mounting(deployment("db", 1, "1"), "data")]].concat());
    let event = sandbox.event("NoNodeFits", "did not help").await;
    assert!(event.text("/message").contains("persistent volumes"), "the scheduler's words are missing: {event}");
    assert_eq!(sandbox.instances().len(), 2);

    sandbox.wait("both nodes have gone", async || sandbox.live_instances() == 0).await;
    sandbox.apply(&[pod("web", "1500m")]);
    sandbox.running("web", 1).await;
    assert_eq!(sandbox.instances().len(), 3);

    // An edit ends the wait.
    sandbox.apply(&[pool_of(&[S, M])]);
    let node = sandbox.until("a node is launched for it", async || sandbox.instances().get(3).cloned()).await;
    sandbox.apply(&[local_volume("disk", &format!("{}.ec2.internal", node.text("/id")))]);
    sandbox.running("db", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workload_whose_nodes_fail_backs_off_alone() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG, "--boot-time", "10m"]).await.with_controller(&[]);
    sandbox.apply(&[class(), pool_of(&[S, M]), pod("doomed", "1500m")]);
    let launched = async |count: usize| {
        sandbox.until("an instance is launched", async || sandbox.instances().get(count - 1).cloned()).await
    };
    for count in 1..=2 {
        sandbox.cloud(&["terminate", launched(count).await.text("/id")]);
    }
    sandbox.event("NoNodeFits", "keep failing").await;
    sandbox.apply(&[pod("other", "3")]);
    assert_eq!(launched(3).await["instanceType"], M);
    sandbox.apply(&[class().set("spec.tags.mended", "yes")]);
    assert_eq!(launched(4).await["instanceType"], S);
}
