//! A cluster that is already running loses no working node to Tenon.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::lag::Lag;
use crate::objects::Object;

const LONG_AGO: &str = "2026-01-05T10:00:00Z";

/// Gives a machine that has joined a claim, as Karpenter would have left it.
async fn claim_as_karpenter(sandbox: &Sandbox, node: &str, pool: &Value, initialized: &str) {
    let labels = json!({"karpenter.sh/nodepool": pool.name()});
    let claim = object("karpenter.sh/v1", "NodeClaim", "theirs").set("metadata.labels", labels);
    // Without an instance on record it would be launched, so the class comes later.
    sandbox.apply(&[claim.set("spec", pool["spec"]["template"]["spec"].clone())]);
    let conditions = [("Launched", "True"), ("Registered", "True"), ("Initialized", initialized)]
        .map(|(kind, status)| json!({"type": kind, "status": status, "reason": kind, "message": "", "lastTransitionTime": LONG_AGO}));
    let provider_id = sandbox.node(node).await["spec"]["providerID"].clone();
    let status = json!({"status": {"providerID": provider_id, "nodeName": node, "conditions": conditions}});
    sandbox.kubectl(&format!("patch nodeclaim theirs --subresource=status --type=merge -p {status}"));
}

/// Until `holds`, or the claim is deleted, which fails the test.
async fn kept_until(sandbox: &Sandbox, what: &str, holds: impl Fn(&Value) -> bool) {
    sandbox
        .wait(what, async || {
            let claim = sandbox.list("NodeClaim").await.into_iter().find(|claim| claim.name() == "theirs");
            holds(&claim.filter(|claim| !claim.is_deleting()).expect("the claim was deleted"))
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_working_node_that_was_never_initialized_is_kept_and_reported() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let node = sandbox.join(&[]).await;
    sandbox.apply(&[deployment("web", 1, "1")]);
    sandbox.running("web", 1).await;
    let pods = sandbox.uids("web").await;
    sandbox.kubectl(&format!("taint node {node} agent-not-ready:NoSchedule"));
    let theirs = pool("default").pod("startupTaints", json!([{"key": "agent-not-ready", "effect": "NoSchedule"}]));
    claim_as_karpenter(&sandbox, &node, &theirs, "Unknown").await;
    sandbox.apply(&[class(), pool("default")]);

    sandbox.start_controller(&["--report-only=all"]);
    let is_stalled =
        |claim: &Value| claim.condition("Initialized").is_some_and(|shown| shown["reason"] == "StartupStalled");
    kept_until(&sandbox, "it is reported", is_stalled).await;
    sandbox.event("StartupStalled", "agent-not-ready").await;
    // Its free room is behind the taint, so no pod may be left waiting for it.
    sandbox.apply(&[pod("late", "1")]);
    assert_ne!(sandbox.running("late", 1).await[0].node(), node);
    sandbox.kubectl(&format!("taint node {node} agent-not-ready-"));
    kept_until(&sandbox, "it is initialized after all", |claim| claim.has("Initialized")).await;
    assert_eq!((sandbox.uids("web").await, sandbox.live_instances()), (pods, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_a_lagging_watch_has_not_shown_is_not_taken_for_gone() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let lag = Lag::start(&sandbox).await;
    sandbox.start_controller(&["--log-level=debug"]);
    sandbox.wait("the controller leads", async || sandbox.log().contains("leading")).await;
    lag.holds_nodes.store(true, Ordering::SeqCst);
    let node = sandbox.join(&[]).await;
    sandbox.apply(&[deployment("web", 1, "1"), pdb("web", 0)]);
    sandbox.running("web", 1).await;

    claim_as_karpenter(&sandbox, &node, &pool("default"), "True").await;
    kept_until(&sandbox, "it has looked again", |_| sandbox.log().contains("does not show that its Node is gone"))
        .await;
    sandbox.kubectl("delete nodeclaim theirs --wait=false");
    sandbox.claim_saying("Drained", "cannot be evicted yet").await;
    assert_eq!(sandbox.live_instances(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_that_loses_its_claim_is_drained_before_it_is_collected() {
    let sandbox = Sandbox::start().await;
    sandbox.apply(&[class(), pool("default"), deployment("web", 1, "1"), pdb("web", 0)]);
    sandbox.running("web", 1).await;
    sandbox.settled(0).await;
    let claim = sandbox.list("NodeClaim").await.remove(0);
    sandbox.kubectl(&format!("delete nodeclaim {} --wait=false", claim.name()));
    let unfinalized = json!({"metadata": {"finalizers": null}});
    sandbox.kubectl(&format!("patch nodeclaim {} --type=merge -p {unfinalized}", claim.name()));

    let is_blocked = |event: &Value| event.text("/message").contains("cannot be evicted yet");
    sandbox
        .wait("the PDB holds the drain up", async || {
            assert_eq!(sandbox.instances()[0]["state"], "running");
            sandbox.events("Orphaned").await.iter().any(is_blocked)
        })
        .await;
    sandbox.kubectl("delete pdb web");
    sandbox.event("Evicted", claim.text("/status/nodeName")).await;
    sandbox.wait("its instance is terminated", async || sandbox.instances()[0]["state"] == "terminated").await;
}
