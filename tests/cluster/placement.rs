//! Plans with topology and volumes come true.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::objects::Object;

/// Applies the objects, and starts the controller once `pods` are waiting, so that they are one batch.
pub async fn burst(sandbox: &mut Sandbox, objects: &[Value], pods: usize, arguments: &[&str]) {
    sandbox.controller = None;
    sandbox.apply(objects);
    let is_waiting =
        |pod: &&Value| pod.condition("PodScheduled").is_some_and(|condition| condition["reason"] == "Unschedulable");
    sandbox
        .wait("the pods are waiting", async || sandbox.list("Pod").await.iter().filter(is_waiting).count() == pods)
        .await;
    sandbox.start_controller(arguments);
}

async fn staggered() -> Sandbox {
    Sandbox::without_controller(&["--catalog", CATALOG, "--boot-jitter", "4s"]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_return_to_their_zonal_volumes() {
    let sandbox = Sandbox::start().await;
    let zones = ["us-east-1a", "us-east-1b", "us-east-1c"];
    let volumes = (0..6).flat_map(|ordinal| bound_volume(&format!("data-db-{ordinal}"), Some(zones[ordinal % 3])));
    sandbox.apply(&volumes.chain([class(), pool_of(&[S])]).collect::<Vec<_>>());
    sandbox.volumes_bound().await;
    for (replicas, launches) in [(6, 6), (3, 6), (6, 9)] {
        sandbox
            .apply(&[stateful_set("db", replicas, "1500m", "")
                .pod("topologySpreadConstraints", json!([spread("db", ZONE, 1)]))]);
        sandbox.running("db", replicas as usize).await;
        sandbox.wait("each replica has one node", async || sandbox.list("Node").await.len() == replicas as usize).await;
        assert_eq!(sandbox.instances().len(), launches);
    }
    let mut later: Vec<String> =
        sandbox.instances()[6..].iter().map(|instance| instance.text("/zone").to_owned()).collect();
    later.sort();
    assert_eq!(later, zones);
}

/// Three nodes that can attach five volumes each, and replicas with one volume each.
async fn attach_limits_cause_launches_in_one_round(replicas: u32, more_nodes: usize) {
    let mut sandbox = Sandbox::start().await;
    let limit = json!({"sandbox.tenon.sh/attach-limit": "5"});
    let driver = object("storage.k8s.io/v1", "CSIDriver", DRIVER)
        .set("metadata.annotations", limit)
        .set("spec.attachRequired", false);
    let anchors = apart(deployment("anchor", 3, "100m"), term("anchor", HOSTNAME));
    let volumes = (0..replicas).flat_map(|ordinal| bound_volume(&format!("data-db-{ordinal}"), None));
    sandbox.apply(&volumes.chain([driver, class(), pool_of(&[M]), anchors]).collect::<Vec<_>>());
    sandbox.running("anchor", 3).await;
    sandbox.volumes_bound().await;

    burst(&mut sandbox, &[stateful_set("db", replicas, "100m", "")], replicas as usize - 15, &[]).await;
    let pods = sandbox.running("db", replicas as usize).await;
    assert_eq!(sandbox.instances().len(), 3 + more_nodes);
    assert!(pods.iter().all(|pod| pods.iter().filter(|other| other.node() == pod.node()).count() == 5));
    assert_eq!(sandbox.log().rsplit("the caches are full").next().unwrap().matches("planned new nodes").count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_volumes_need_one_more_node() {
    attach_limits_cause_launches_in_one_round(20, 1).await;
}

/// Eight nodes, each exactly full, which few other assignments would fit.
fn tight_packing() -> Vec<Value> {
    vec![
        class(),
        pool_of(&[M]),
        deployment("large", 8, "2300m"),
        deployment("medium", 8, "1100m"),
        deployment("small", 16, "300m"),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn nominations_point_at_planned_nodes_and_none_is_left_stale() {
    let mut sandbox = staggered().await;
    // The scheduler's own nomination, and one of Tenon's for a node that has gone.
    let elsewhere = |name: &str| pod(name, "99").pod("schedulerName", "none");
    sandbox.apply(&[
        elsewhere("theirs"),
        elsewhere("ours").set("metadata.annotations", json!({"tenon.sh/nominated": "gone"})),
    ]);
    let status = json!({"status": {"nominatedNodeName": "gone", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    for name in ["theirs", "ours"] {
        sandbox.kubectl(&format!("patch pod {name} --subresource=status --type=merge -p {status}"));
    }
    burst(&mut sandbox, &tight_packing(), 34, &[]).await;
    let mut steered = 0;
    for (app, count) in [("large", 8), ("medium", 8), ("small", 16)] {
        steered += sandbox
            .running(app, count)
            .await
            .iter()
            .filter(|pod| pod.text("/metadata/annotations/tenon.sh~1nominated") == pod.node())
            .count();
    }
    // The scheduler has the last word, so this cannot ask for all 32.
    assert!(steered > 16, "{steered} pods went where they were nominated");
    sandbox
        .wait("the stale nomination is withdrawn", async || {
            sandbox.pods("ours").await[0].text("/status/nominatedNodeName").is_empty()
        })
        .await;
    assert_eq!(sandbox.pods("theirs").await[0].text("/status/nominatedNodeName"), "gone");
}

#[tokio::test(flavor = "multi_thread")]
async fn binding_makes_a_tight_plan_come_true() {
    let mut sandbox = staggered().await;
    sandbox.grant("bind");
    burst(&mut sandbox, &tight_packing(), 32, &["--steering=bind"]).await;
    sandbox.running("large", 8).await;
    sandbox.settled(0).await;
    assert_eq!(sandbox.launched_types(), [M; 8]);
}

#[tokio::test(flavor = "multi_thread")]
async fn binding_takes_daemons_past_a_scheduler_that_is_behind() {
    let mut sandbox = staggered().await;
    sandbox.grant("bind");
    let objects = [class(), daemon_set("agent", "500m"), deployment("web", 60, "100m")];
    burst(&mut sandbox, &objects, 60, &["--steering=bind"]).await;
    // From here on the scheduler can neither bind a pod nor refuse one.
    sandbox.kubectl("delete clusterrolebinding system:kube-scheduler");
    sandbox.apply(&[pool_of(&[L])]);
    sandbox.running("web", 60).await;
    sandbox.settled(1).await;
    assert_eq!(sandbox.launched_types(), [L]);
    assert_eq!(sandbox.events("DaemonNotBound").await.len(), 0);
}

/// Edge cases that planner tests decide too.
mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn fifty_volumes_need_seven_more_nodes() {
        attach_limits_cause_launches_in_one_round(50, 7).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn a_soft_hostname_preference_adds_no_node() {
        let mut sandbox = staggered().await;
        let preference = json!([{"weight": 100, "podAffinityTerm": term("web", HOSTNAME)}]);
        let web = |replicas| {
            deployment("web", replicas, "250m")
                .pod(&format!("affinity.podAntiAffinity.{PREFERRED}"), preference.clone())
        };
        burst(&mut sandbox, &[class(), pool_of(&[M]).set("spec.limits.nodes", 32), web(48)], 48, &[]).await;
        sandbox.running("web", 48).await;
        sandbox.apply(&[web(100)]);
        sandbox.running("web", 100).await;
        assert_eq!(sandbox.launched_types(), [M; 7]);
    }
}
