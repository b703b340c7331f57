//! Each claim gets exactly one instance, and none is left behind.

use serde_json::json;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::objects::Object;

async fn one_of_each_and_then_none(sandbox: &Sandbox) {
    sandbox.running("web", 1).await;
    sandbox.settled(0).await;
    assert_eq!(
        (sandbox.instances().len(), sandbox.list("Node").await.len(), sandbox.list("NodeClaim").await.len()),
        (1, 1, 1)
    );
    sandbox.kubectl("delete deployment web");
    sandbox
        .wait("the claim and the Node are gone", async || sandbox.kubectl("get nodeclaims,nodes -o name").is_empty())
        .await;
    assert_eq!((sandbox.instances().len(), sandbox.live_instances()), (1, 0));
}

/// Returns with the controller killed between the cloud's launch and its own record of it.
async fn crash_during_launch() -> Sandbox {
    let mut sandbox = Sandbox::start().await;
    sandbox.cloud(&["stall-reply"]);
    sandbox.apply(&[class(), pool("default"), deployment("web", 1, "1")]);
    sandbox.wait("the cloud has accepted the launch", async || sandbox.instances().len() == 1).await;
    sandbox.controller = None;
    assert_eq!(sandbox.list("NodeClaim").await[0].text("/status/providerID"), "");
    sandbox.wait("the machine has joined by itself", async || sandbox.list("Node").await.len() == 1).await;
    sandbox
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_during_launch_leaks_nothing() {
    one_of_each_and_then_none(&crash_during_launch().await.with_controller(&[])).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_whose_claim_was_torn_away_is_collected_with_its_node() {
    let sandbox = crash_during_launch().await;
    let claim = sandbox.list("NodeClaim").await.remove(0);
    sandbox.kubectl("delete deployment web --cascade=foreground");
    sandbox.kubectl(&format!(
        "patch nodeclaim {} --type=merge -p {}",
        claim.name(),
        json!({"metadata": {"finalizers": null}})
    ));
    sandbox.kubectl("delete nodeclaims --all");
    let sandbox = sandbox.with_controller(&[]);
    sandbox
        .wait("the instance and its Node are gone", async || {
            sandbox.live_instances() == 0 && sandbox.list("Node").await.is_empty()
        })
        .await;
    assert_eq!(sandbox.instances().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn capacity_errors_and_vanished_instances_are_recovered_from() {
    let sandbox = Sandbox::start().await;
    sandbox.cloud(&["sell-out", S]);
    sandbox.apply(&[class(), pool("default"), deployment("web", 1, "1")]);
    sandbox.running("web", 1).await;
    let claim = sandbox.list("NodeClaim").await.remove(0);
    assert_eq!(
        (sandbox.launched_types(), claim.label(TYPE), claim.label("karpenter.k8s.aws/instance-cpu")),
        (vec![M.to_owned()], M, "4")
    );
    assert_eq!(sandbox.events("InsufficientCapacity").await.len(), 0, "the stand-in should have cost no new round");

    sandbox.cloud(&["sell-out", M]);
    sandbox.cloud(&["terminate", sandbox.instances()[0].text("/id")]);
    sandbox.event("InsufficientCapacity", "InsufficientInstanceCapacity").await;
    sandbox
        .wait("the pod runs on a new node", async || {
            sandbox.pods("web").await.iter().any(|pod| pod.is_running() && pod.node() != claim.text("/status/nodeName"))
        })
        .await;
    assert_eq!(sandbox.launched_types(), [M, L]);
    sandbox
        .wait("one claim and one Node remain", async || {
            sandbox.kubectl("get nodeclaims,nodes -o name").lines().count() == 2
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_that_never_joins_is_terminated() {
    let sandbox =
        Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&["--registration-timeout=2s"]);
    let broken = class().set("spec.amiFamily", "Custom").set("spec.userData", "#!/bin/sh\n");
    sandbox.apply(&[broken, pool("default"), pod("web", "1")]);
    sandbox.event("Deleting", "did not join the cluster").await;
    sandbox.wait("its instance is terminated", async || sandbox.instances()[0]["state"] == "terminated").await;
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_lost_reply_leaks_nothing() {
        let sandbox = Sandbox::start().await;
        sandbox.cloud(&["lose-reply"]);
        sandbox.apply(&[class(), pool("default"), deployment("web", 1, "1")]);
        sandbox.event("LaunchUnconfirmed", "without a reply").await;
        one_of_each_and_then_none(&sandbox).await;
    }
}
