//! Room for daemons stays theirs.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::machines::Nodes;
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_binds_after_the_daemons_and_causes_no_loop() {
    let mut sandbox = Sandbox::without_controller(&[]).await;
    let history = History::record(&sandbox).await;
    let pool = pool("default").requiring("karpenter.k8s.aws/instance-family", "In", &["t3a", "m5", "c5"]);
    let urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").set("value", 1000);
    sandbox.apply(
        &[heavy_daemons(), vec![plain_class(), pool, urgent, with_memory(deployment("web", 1, "50m"), "50Mi")]]
            .concat(),
    );
    sandbox.start_controller(&[]);
    sandbox.wait("a node has joined", async || !sandbox.list("Node").await.is_empty()).await;
    sandbox.apply(&[with_memory(deployment("stranger", 1, "500m"), "600Mi").pod("priorityClassName", "urgent")]);
    sandbox.running("stranger", 1).await;
    sandbox.running("web", 1).await;
    sandbox.settled(7).await;
    assert!(sandbox.instances().len() <= 3, "{:?}", sandbox.launched_types());
    let mut full = Vec::new();
    history
        .replay(&sandbox, |state, pod| {
            let daemons = state.pods_on(pod.node()).filter(|other| other.is_daemon()).count();
            if state.binds(pod) && pod.is_daemon() && daemons == 6 {
                full.push(pod.node().to_owned());
            }
            assert!(pod.is_daemon() || !state.binds(pod) || full.iter().any(|node| node == pod.node()), "{pod}");
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_daemon_set_moves_into_the_headroom() {
    let sandbox = Nodes::Launched.sandbox(&[]).await;
    let history = History::record(&sandbox).await;
    let profile = Nodes::Launched.profile(json!({"daemonHeadroom": {"cpu": "500m", "memory": "512Mi", "pods": 2}}));
    let pool = pool_of(&[M])
        .set("spec.limits.nodes", 2)
        .set("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized");
    // Two pods are left over, and would preempt for the headroom if they could.
    let urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").set("value", 1000);
    sandbox.apply(&[class(), profile, urgent, pool, deployment("web", 16, "500m").pod("priorityClassName", "urgent")]);
    let running = async || sandbox.pods("web").await.iter().filter(|pod| pod.is_running()).count();
    sandbox.wait("14 pods run", async || running().await == 14).await;
    sandbox.unschedulable("web", 2).await;

    // Once a daemon has the room, only its own priority defends it. These two compete for it without preempting.
    sandbox.kubectl("scale deployment web --replicas=14");
    sandbox.running("web", 14).await;
    sandbox.apply(&[deployment("rival", 2, "500m")]);
    sandbox.unschedulable("rival", 2).await;
    sandbox.apply(&[with_memory(daemon_set("agent", "500m"), "256Mi")]);
    sandbox.running("agent", 2).await;
    sandbox.wait("the nodes are open", async || !sandbox.list("Node").await.iter().any(Object::is_cordoned)).await;
    let kept = |pods: Vec<Value>| -> Vec<String> {
        let placeholders = pods.iter().filter(|pod| pod.label("tenon.sh/role") == "headroom" && pod.is_running());
        let mut requests: Vec<String> =
            placeholders.map(|pod| pod["spec"]["containers"][0]["resources"]["requests"].to_string()).collect();
        requests.sort();
        requests
    };
    let expected = [json!({"cpu": "0", "memory": "0"}), json!({"cpu": "0", "memory": "512Mi"})]
        .map(|requests| requests.to_string());
    assert_eq!(kept(sandbox.list("Pod").await), [0, 0, 1, 1].map(|index| expected[index].clone()));
    assert_eq!((running().await, sandbox.instances().len()), (14, 2));

    sandbox.kubectl("delete nodeprofile default");
    sandbox.wait("the placeholders are gone", async || kept(sandbox.list("Pod").await).is_empty()).await;
    history
        .replay(&sandbox, |_, pod| {
            assert!(pod.label("app") != "web" || pod.node().is_empty() || !pod.is_deleting(), "{pod}")
        })
        .await;
}
