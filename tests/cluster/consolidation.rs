//! The fleet gets cheaper, and then stays still.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::lag::Lag;
use crate::objects::Object;
use crate::safety::{DISRUPTED, disrupted, one_at_a_time};

fn consolidating(pool: Value) -> Value {
    pool.set("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized")
}

impl Sandbox {
    pub fn price(&self) -> f64 {
        let live = self.instances().into_iter().filter(|instance| instance["state"] != "terminated");
        live.map(|instance| instance["pricePerHour"].as_f64().unwrap()).sum()
    }

    /// Until the search has tried every node, and kept it.
    pub async fn consolidated(&self) {
        let is_kept = |claim: &Value| {
            claim.condition("DisruptionBlocked").is_some_and(|found| found.text("/message").contains("saves enough"))
        };
        self.wait("every node is kept", async || self.list("NodeClaim").await.iter().all(is_kept)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scale_up_causes_no_churn_and_a_scale_down_splits_the_node() {
    let mut sandbox = Sandbox::start().await;
    let history = History::record(&sandbox).await;
    let zonal = |zone: &str| consolidating(pool(zone)).requiring(ZONE, "In", &[&format!("us-east-1{zone}")]);
    sandbox.apply(&[class(), zonal("a"), zonal("b"), zonal("c"), deployment("web", 1, "1")]);
    sandbox.running("web", 1).await;
    sandbox.kubectl("scale deployment web --replicas=10");
    sandbox.running("web", 10).await;
    sandbox.consolidated().await;
    // A new controller has forgotten every search. A node that comes and goes gives it time to repeat them.
    sandbox.controller = None;
    sandbox.start_controller(&[]);
    sandbox.apply(&[pod("passing", "2")]);
    sandbox.running("passing", 1).await;
    sandbox.kubectl("delete pod passing");
    sandbox.wait("the extra node has gone", async || sandbox.live_instances() == 2).await;
    assert_eq!(
        (sandbox.launched_types(), sandbox.events("Evicted").await.len()),
        ([S, L, S].map(String::from).to_vec(), 0)
    );

    sandbox.kubectl("delete deployment web");
    sandbox.wait("its nodes have gone", async || sandbox.list("NodeClaim").await.is_empty()).await;
    sandbox.controller = None;
    sandbox.apply(&[deployment("large", 2, "3500m"), deployment("medium", 2, "2"), deployment("small", 10, "500m")]);
    for (app, count) in [("large", 2), ("medium", 2), ("small", 10)] {
        sandbox.unschedulable(app, count).await;
    }
    sandbox.start_controller(&[]);
    for (app, count) in [("large", 2), ("medium", 2), ("small", 10)] {
        sandbox.running(app, count).await;
    }
    sandbox.kubectl("scale deployment small medium --replicas=1");
    sandbox.wait("the price has fallen", async || sandbox.price() == 5.0).await;
    sandbox.settled(0).await;
    sandbox.consolidated().await;
    assert_eq!(sandbox.launched_types()[3], XL);
    assert_eq!((sandbox.instances().len(), sandbox.events("ExtraLaunch").await.len()), (6, 0));
    let mut moved: BTreeMap<String, usize> = BTreeMap::new();
    history
        .replay(&sandbox, |state, object| {
            if state.evicts(object) && state.nodes.get(object.node()).is_some_and(|node| node.has_taint(DISRUPTED)) {
                *moved.entry(object.label("app").to_owned()).or_default() += 1;
            }
        })
        .await;
    assert_eq!(moved, [("large", 2), ("medium", 1), ("small", 1)].map(|(app, count)| (app.to_owned(), count)).into());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_survives_protected_pods_that_a_lagging_watch_hides() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let lag = Lag::start(&sandbox).await;
    sandbox.start_controller(&["--settle-time=1s"]);
    let history = History::record(&sandbox).await;
    let patient = |wait: &str| pool("default").set("spec.disruption.consolidateAfter", wait);
    sandbox.apply(&[class(), patient("Never"), pod("first", "1")]);
    let node = sandbox.running("first", 1).await[0].node().to_owned();
    sandbox.kubectl("delete pod first");
    let protected: Vec<Value> = (0..8)
        .map(|index| {
            pod(&format!("late-{index}"), "100m").set("metadata.labels.app", "late").pod("nodeName", node.as_str())
        })
        .map(|pod| pod.set("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"})))
        .collect();
    let claim = async || sandbox.list("NodeClaim").await.remove(0);
    let is_noticed = async || !claim().await.text("/metadata/annotations/tenon.sh~1empty-since").is_empty();

    // The pods land unseen before the node is marked, and then between its taint and the last look at it.
    for is_marked in [false, true] {
        sandbox.apply(&[patient("1h")]);
        sandbox.wait("the node is found empty", is_noticed).await;
        lag.holds_pods.store(true, Ordering::SeqCst);
        if is_marked {
            lag.holds_pod_lists.store(true, Ordering::SeqCst);
            sandbox.apply(&[patient("0s")]);
            sandbox.node_where(&node, "is tainted", |node| node.has_taint(DISRUPTED)).await;
        }
        sandbox.apply(&protected);
        lag.holds_pod_lists.store(false, Ordering::SeqCst);
        let since = claim().await.text("/metadata/annotations/tenon.sh~1empty-since").to_owned();
        sandbox.apply(&[patient("0s")]);
        sandbox.event("DisruptionAbandoned", "has landed on it").await;
        sandbox
            .wait("the removal is called off", async || {
                claim().await.text("/metadata/annotations/tenon.sh~1empty-since") != since
            })
            .await;
        lag.holds_pods.store(false, Ordering::SeqCst);
        sandbox.wait("the pods are seen", async || !is_noticed().await && !claim().await.has("DisruptionReason")).await;
        sandbox.node_where(&node, "is not tainted", |node| !node.has_taint(DISRUPTED)).await;
        sandbox.running("late", 8).await;
        sandbox.apply(&[patient("1h")]);
        sandbox.kubectl("delete pods -l app=late");
    }
    assert_eq!((sandbox.live_instances(), sandbox.instances().len(), sandbox.events("Evicted").await.len()), (1, 1, 0));
    history.replay(&sandbox, |_, object| assert!(object["kind"] == "Pod" || !object.is_deleting())).await;
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_consolidation_is_reported_first_and_survives_a_kill() {
        let mut sandbox =
            Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&["--report-only=all"]);
        sandbox.apply(&[class(), consolidating(pool_of(&[XL])), deployment("web", 3, "1"), pdb("web", 1)]);
        sandbox.running("web", 3).await;
        sandbox.apply(&[consolidating(pool("default"))]);
        sandbox.claim_saying("DisruptionBlocked", "a month, but --report-only").await;
        assert_eq!(sandbox.launched_types(), [XL]);
        for stage in ["Underutilized", "Evicted"] {
            sandbox.controller = None;
            sandbox.start_controller(&[]);
            sandbox.event(stage, "").await;
        }
        sandbox.controller.take().unwrap().signal("TERM");
        sandbox.start_controller(&[]);
        sandbox.wait("the old node has gone", async || sandbox.price() == 2.0).await;
        sandbox.running("web", 3).await;
        assert_eq!(sandbox.launched_types(), [XL, M]);
    }
}

/// Edge cases that planner tests decide too.
mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn a_zero_budget_for_one_reason_blocks_no_other() {
        let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&["--settle-time=2s"]);
        let history = History::record(&sandbox).await;
        let budgets = json!([{"nodes": "2"}, {"nodes": "1", "reasons": ["Empty", "Drifted"]}, {"nodes": "0", "reasons": ["Underutilized"]}]);
        let budgeted = |types: &[&str]| {
            consolidating(one_at_a_time(pool_of(types))).set("spec.disruption.budgets", budgets.clone())
        };
        let on = |instance_type: &str, app: &str, cpu: &str| {
            apart(deployment(app, 2, cpu), term(app, HOSTNAME)).pod("nodeSelector", json!({TYPE: instance_type}))
        };
        let drifting = deployment("drifting", 2, "9");
        sandbox.apply(&[class(), budgeted(&[S, M, XL]), on(S, "passing", "1"), on(M, "light", "100m")]);
        sandbox.running("light", 2).await;
        sandbox.apply(&[drifting]);
        sandbox.running("drifting", 2).await;
        sandbox.running("passing", 2).await;
        let (light, old) = (sandbox.uids("light").await, sandbox.running("drifting", 2).await);
        for pod in &old {
            let claim = sandbox.node(pod.node()).await.text("/metadata/ownerReferences/0/name").to_owned();
            sandbox.kubectl(&format!("annotate --overwrite nodeclaim {claim} tenon.sh/nodepool-digest=1:earlier"));
        }
        sandbox.kubectl("delete deployment passing");

        let has_moved =
            async || sandbox.pods("drifting").await.iter().all(|pod| old.iter().all(|old| old.node() != pod.node()));
        sandbox
            .wait("the empty and drifted nodes have gone", async || has_moved().await && sandbox.live_instances() == 4)
            .await;
        sandbox.claim_saying("DisruptionBlocked", "allow 0 at a time for the reason Underutilized").await;
        assert_eq!(
            (sandbox.uids("light").await, sandbox.instances().len(), sandbox.events("Underutilized").await.len()),
            (light, 8, 0)
        );
        history.replay(&sandbox, |state, _| assert!(disrupted(state) <= 1)).await;
    }
}
