//! Moves and drains evict with the same care, and both come to an end.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::objects::Object;
use crate::safety::one_at_a_time;

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn refused_evictions(sandbox: &Sandbox) -> u32 {
    let metrics = sandbox.kubectl("get --raw /metrics");
    let is_refusal =
        |line: &&str| line.starts_with(r#"apiserver_request_total{code="429""#) && line.contains("eviction");
    metrics.lines().filter(is_refusal).map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_leaves_load_balancers_first_and_returns_to_them_if_it_is_called_off() {
    let sandbox = Sandbox::start().await;
    let history = History::record(&sandbox).await;
    let limited = pool_of(&[S]).set("spec.limits.nodes", 1);
    sandbox.apply(&[class(), limited.clone(), deployment("web", 2, "500m"), pdb("web", 1)]);
    let old = sandbox.running("web", 2).await[0].node().to_owned();
    // The first successor is never Ready, so the PDB holds the second pod.
    let replicas = sandbox.kubectl("get replicasets -o name");
    sandbox.kubectl("rollout pause deployment web");
    let unready = json!({"spec": {"template": {"metadata": {"annotations": {"sandbox.tenon.sh/unready": "true"}}}}});
    sandbox.kubectl(&format!("patch {} -p {unready}", replicas.trim()));
    sandbox.apply(&[limited.set("spec.template.metadata.labels.team", "a")]);
    sandbox.claim_saying("DisruptionBlocked", "PDB default/web").await;
    assert_eq!(sandbox.node(&old).await.label(EXCLUDED), "karpenter");

    sandbox.kubectl(&format!("annotate node {old} karpenter.sh/do-not-disrupt=true"));
    sandbox
        .node_where(&old, "is back in service", |node| {
            node.items("/spec/taints").is_empty() && node.label(EXCLUDED).is_empty()
        })
        .await;
    let mut evictions = 0;
    history
        .replay(&sandbox, |state, pod| {
            if state.evicts(pod) {
                assert_eq!(state.nodes[pod.node()].label(EXCLUDED), "karpenter");
                evictions += 1;
            }
        })
        .await;
    assert_eq!(evictions, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_pdb_is_asked_ever_more_seldom_and_buys_no_node() {
    let sandbox = Sandbox::start().await;
    let grace = |workload: Value| workload.pod("terminationGracePeriodSeconds", 20);
    let slow = grace(pod("slow", "0")).set("metadata.annotations.pod-delete~stage~kwok~x-k8s~io/delay", "20s");
    sandbox.apply(&[class(), pool_of(&[S]), deployment("web", 4, "100m"), pdb("web", 0), slow]);
    sandbox.running("web", 4).await;
    sandbox.running("slow", 1).await;
    sandbox.kubectl("delete nodeclaims --all --wait=false");
    sandbox.wait("20 s of the drain have passed", async || sandbox.pods("slow").await.is_empty()).await;
    // Waits that double from 0.1 s to 10 s allow 13 tries in a minute.
    assert!((4..=4 * 13).contains(&refused_evictions(&sandbox)), "{}", refused_evictions(&sandbox));
    assert_eq!(sandbox.instances().len(), 1);
    sandbox.kubectl("delete pdb web");
    sandbox.wait("the drain has ended", async || sandbox.instances()[0]["state"] == "terminated").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_that_tolerates_everything_moves_to_a_cheaper_node_and_a_claimless_node_can_be_deleted() {
    let sandbox = Sandbox::start().await;
    let eager = |types| pool_of(types).set("spec.disruption", json!({"consolidateAfter": "0s"}));
    sandbox.apply(&[class(), eager(&[XL]), tolerant(deployment("operator", 1, "100m"))]);
    let old = sandbox.running("operator", 1).await[0].node().to_owned();
    sandbox.apply(&[eager(&[L, XL])]);
    let has_moved = |pod: &Value| pod.is_running() && pod.node() != old;
    sandbox.wait("it has moved", async || sandbox.pods("operator").await.iter().any(has_moved)).await;
    assert_eq!((sandbox.launched_types(), sandbox.live_instances()), (vec![XL.to_owned(), L.to_owned()], 1));

    // It has just been moved, which makes a further saving too small.
    for (budget, why) in [("0", "budget"), ("1", "worth its evictions")] {
        sandbox.apply(&[eager(&[S, L, XL]).set("spec.disruption.budgets", json!([{"nodes": budget}]))]);
        sandbox.claim_saying("DisruptionBlocked", why).await;
    }
    assert_eq!(sandbox.launched_types(), [XL, L]);

    let theirs = sandbox.join(&[]).await;
    let marks =
        json!({"labels": {"karpenter.k8s.aws/ec2nodeclass": "default"}, "finalizers": ["karpenter.sh/termination"]});
    sandbox.kubectl(&format!("patch node {theirs} --type=merge -p {}", json!({"metadata": marks})));
    sandbox.apply(&[pod("left", "1").pod("nodeName", theirs.as_str())]);
    sandbox.running("left", 1).await;
    sandbox.kubectl(&format!("delete node {theirs} --wait=false"));
    sandbox.event("Evicted", &theirs).await;
    sandbox
        .wait("its Node is gone", async || sandbox.list("Node").await.iter().all(|node| node.name() != theirs))
        .await;
}

mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn pods_that_get_no_successor_hold_up_no_later_move() {
        let sandbox = Sandbox::start().await;
        let pool = one_at_a_time(pool_of(&[S]));
        sandbox.apply(&[class(), pool.clone(), object("v1", "ConfigMap", "owner")]);
        let uid = sandbox.kubectl("get configmap owner -o jsonpath={.metadata.uid}");
        let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid, "controller": true}]);
        let last = |index| pod(&format!("last-{index}"), "1500m").set("metadata.labels.app", "last");
        sandbox.apply(&Vec::from_iter((0..5).map(|index| last(index).set("metadata.ownerReferences", owner.clone()))));
        sandbox.running("last", 5).await;
        sandbox.apply(&[pool.set("spec.template.metadata.labels.team", "a")]);
        sandbox.running("last", 0).await;
    }
}
