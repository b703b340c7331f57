//! Pods with unsafe sysctls go only where they are allowed, and storms stay small.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::machines::Nodes;
use crate::objects::Object;

const IPV6: &str = "net.ipv6.conf.all.disable_ipv6";
const BACKLOG: &str = "net.core.somaxconn";

async fn await_webhook(sandbox: &Sandbox) {
    let trial = with_sysctl(pod("trial", "0"), IPV6).to_string();
    let stored = || sandbox.try_kubectl(&["create", "--dry-run=server", "-o=json", "-f", "-"], &trial).stdout;
    sandbox.wait("the webhook steers", async || String::from_utf8_lossy(&stored()).contains("sysctl.tenon.sh")).await;
}

/// One large node that allows no unsafe sysctl, and stays.
async fn roomy_node(sandbox: &Sandbox) -> String {
    sandbox.apply(&[class(), pool("plain").requiring(TYPE, "In", &[L]), pod("resident", "0")]);
    sandbox.running("resident", 1).await[0].node().to_owned()
}

pub async fn steering(sandbox: Sandbox) {
    let history = History::record(&sandbox).await;
    let plain = roomy_node(&sandbox).await;
    await_webhook(&sandbox).await;
    sandbox.apply(&[
        with_sysctl(deployment("ipv4", 1, "500m"), IPV6),
        with_sysctl(deployment("busy", 3, "1"), BACKLOG),
        with_sysctl(deployment("safe", 1, "1"), "net.ipv4.tcp_keepalive_time"),
    ]);
    for name in [IPV6, BACKLOG] {
        sandbox.event("SysctlNotAllowed", name).await;
        sandbox.event("NoNodeFits", name).await;
    }
    assert_eq!(sandbox.running("safe", 1).await[0].node(), plain);
    assert_eq!((sandbox.pods("ipv4").await.len(), sandbox.instances().len()), (1, 1));

    let tuned = pool("tuned")
        .requiring(TYPE, "In", &[M])
        .set("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized");
    sandbox.apply(&[profile_with(json!({"nodePools": ["tuned"], "unsafeSysctls": ["net.*"]})), tuned]);
    sandbox.running("ipv4", 1).await;
    sandbox.running("busy", 3).await;
    assert_eq!(sandbox.launched_types(), [L, M]);
    history.replay(&sandbox, |_, pod| assert!(pod["status"]["phase"] != "Failed" && !pod.is_deleting(), "{pod}")).await;
}

/// Runs a storm until `is_over`, which is given how many pods have been made and for how long.
pub async fn rejection_storm(mut sandbox: Sandbox, is_over: impl Fn(usize, Duration) -> bool) {
    roomy_node(&sandbox).await;
    await_webhook(&sandbox).await;
    // The configuration stays, and nothing answers it.
    sandbox.controller = None;
    sandbox.start_controller(&["--webhook-port=0"]);
    sandbox.apply(&[with_sysctl(deployment("storm", 1, "1"), IPV6)]);
    let event = sandbox.event("RejectionStorm", IPV6).await;
    assert_eq!((event.text("/involvedObject/kind"), event.text("/involvedObject/name")), ("Deployment", "storm"));
    let (started, mut seen, mut most) = (Instant::now(), std::collections::HashSet::new(), 0);
    while !is_over(seen.len(), started.elapsed()) {
        let uids = sandbox.uids("storm").await;
        most = most.max(uids.len());
        seen.extend(uids);
        assert!(most < 500 && started.elapsed() < Duration::from_secs(400), "{most} pods at once, of {}", seen.len());
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    println!("at most {most} pods at once, of {} seen in {:?}", seen.len(), started.elapsed());
    assert_eq!(sandbox.instances().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_the_webhook_down_the_storm_is_named_and_kept_small() {
    rejection_storm(Sandbox::start().await, |pods, _| pods > 600).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sysctls_that_a_classs_user_data_allows_need_no_profile() {
    let sandbox = Sandbox::start().await;
    await_webhook(&sandbox).await;
    let user_data = format!("spec:\n  kubelet:\n    config:\n      allowedUnsafeSysctls: [{BACKLOG}]\n");
    sandbox.apply(&[class().set("spec.userData", user_data), pool("default"), with_sysctl(pod("busy", "1"), BACKLOG)]);
    sandbox.running("busy", 1).await;
    assert_eq!(sandbox.launched_types(), [S]);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_provider_undescribed_nodes_are_tried_and_described_ones_are_not() {
    let sandbox = Nodes::Foreign.sandbox(&[]).await;
    let plain = sandbox.join(&[]).await;
    await_webhook(&sandbox).await;
    sandbox.apply(&[with_sysctl(deployment("busy", 1, "1"), BACKLOG)]);
    sandbox.event("SysctlNotAllowed", BACKLOG).await;
    assert_eq!(sandbox.node(&plain).await.label(&format!("sysctl.tenon.sh/{BACKLOG}")), "refused");

    let tuned = sandbox.join(&["--allow-sysctl=net.*", "--label=tuned=yes"]).await;
    let runs_there = |pod: &Value| pod.is_running() && pod.node() == tuned;
    sandbox.wait("the pod runs", async || sandbox.pods("busy").await.iter().any(runs_there)).await;

    sandbox.apply(&[profile_with(json!({"nodeSelector": {"tuned": "yes"}, "unsafeSysctls": [IPV6]}))]);
    sandbox.node_where(&tuned, "is labelled", |node| node.label(&format!("sysctl.tenon.sh/{IPV6}")) == "allowed").await;
    sandbox.apply(&[with_sysctl(deployment("ipv4", 3, "0"), IPV6)]);
    assert!(sandbox.running("ipv4", 3).await.iter().all(runs_there));
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_pod_waits_until_a_node_allows_its_sysctl() {
        steering(Sandbox::start().await).await;
    }
}

mod slow {
    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn the_storm_stays_small_for_five_minutes() {
        super::rejection_storm(super::Sandbox::start().await, |_, lasted| lasted.as_secs() >= 300).await;
    }
}
