//! No pod binds before its runtime works.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::{History, State, bound_after_probes, is_probe};
use crate::machines::{Nodes, STALL};
use crate::objects::Object;

const LABEL: &str = "sysbox-runtime";

/// A plain pool, and an M-only one with Sysbox.
fn two_pools(source: &str) -> Vec<Value> {
    let profile = profile("ci", "sysbox-runc").set("spec.runtimes.0.source", source);
    vec![on_ubuntu(class()), pool("plain"), pool("ci").requiring(TYPE, "In", &[M]), sysbox(), profile]
}

fn builds() -> [Value; 3] {
    ["a", "b", "c"].map(|name| sysbox_pod(name, "1"))
}

/// Returns the node's user data.
async fn sysbox_from_zero(mut sandbox: Sandbox, source: &str) -> String {
    let history = History::record(&sandbox).await;
    sandbox.apply(&[two_pools(source), builds().to_vec()].concat());
    sandbox.unschedulable("build", 3).await;
    sandbox.start_controller(&[]);
    sandbox.running("build", 3).await;
    assert_eq!(sandbox.launched_types(), [M]);
    assert_eq!(sandbox.events("FailedCreatePodSandBox").await, [json!(null); 0]);
    sandbox.wait("the probe is gone", async || !sandbox.list("Pod").await.iter().any(is_probe)).await;
    let user_data = sandbox.cloud(&["user-data", sandbox.instances()[0].text("/id")]);
    assert!(user_data.contains("/etc/eks/bootstrap.sh") && user_data.contains("runtimes.sysbox-runc"));
    // Before Kubernetes 1.33, the API server drops the field from both.
    let host_users = sandbox.pods("build").await[0]["spec"]["hostUsers"].clone();
    let probes_match = |_: &State, pod: &Value| assert!(!is_probe(pod) || pod["spec"]["hostUsers"] == host_users);
    assert_eq!(bound_after_probes(&sandbox, history, "build", probes_match).await, 3);
    user_data
}

pub async fn sysbox_from_the_image(sandbox: Sandbox) {
    assert!(!sysbox_from_zero(sandbox, "Image").await.contains(".deb"));
}

pub async fn sysbox_from_boot(sandbox: Sandbox) {
    assert!(sysbox_from_zero(sandbox, "Boot").await.contains("sysbox-ce_0.7.1.linux_amd64.deb"));
}

/// The test does by hand what Sysbox's installer does.
pub async fn sysbox_from_a_daemon_set(mut sandbox: Sandbox) {
    let history = History::record(&sandbox).await;
    let installer = daemon_set("installer", "300m")
        .pod("nodeSelector.sysbox-install", "yes")
        .pod("tolerations", json!([{"key": LABEL, "operator": "Exists"}]));
    let follower = daemon_set("follower", "600m").pod(&format!("nodeSelector.{LABEL}"), "running");
    sandbox.apply(&[two_pools("DaemonSet"), builds().to_vec(), vec![installer, follower]].concat());
    sandbox.unschedulable("build", 3).await;
    sandbox.start_controller(&["--settle-time=1s", "--daemon-timeout=1s"]);

    let node = sandbox.running("installer", 1).await[0].node().to_owned();
    let claim = sandbox.claim_saying("Initialized", "lacks the label sysbox-runtime=running").await;
    assert_eq!((claim.label(LABEL), claim.millicores("/spec/resources/requests/cpu")), ("", 3900));
    sandbox.kubectl(&format!("taint node {node} {LABEL}=not-running:NoSchedule"));
    sandbox.kubectl(&format!("label node {node} {LABEL}=installing"));
    sandbox.claim_saying("Initialized", "the taint sysbox-runtime=not-running").await;
    sandbox.cloud(&["restart-kubelet", &node, "--down=3s"]);
    sandbox.cloud(&["runtime", &node, "sysbox-runc", "working"]);
    let restarted =
        sandbox.node_where(&node, "lists the handler", |node| node["status"].to_string().contains("sysbox-runc")).await;
    assert_eq!((restarted.label(LABEL), restarted.hold()), ("installing", "Startup"));
    sandbox.kubectl(&format!("label --overwrite node {node} {LABEL}=running"));
    sandbox.kubectl(&format!("taint node {node} {LABEL}-"));

    sandbox.running("build", 3).await;
    sandbox.settled(2).await;
    assert_eq!(sandbox.launched_types(), [M]);
    assert!(!sandbox.list("NodeClaim").await[0].has("Drifted"));
    assert_eq!(sandbox.events("FailedCreatePodSandBox").await, [json!(null); 0]);
    let mut values = Vec::new();
    let note_label =
        |_: &State, object: &Value| values.extend((object.name() == node).then(|| object.label(LABEL).to_owned()));
    assert_eq!(bound_after_probes(&sandbox, history, "build", note_label).await, 3);
    values.dedup();
    assert_eq!(values, ["", "installing", "running"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn sysbox_installed_at_boot_scales_from_zero() {
    sysbox_from_boot(Sandbox::without_controller(&["--catalog", CATALOG]).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sysbox_from_an_installer_scales_from_zero() {
    sysbox_from_a_daemon_set(Sandbox::without_controller(&["--catalog", CATALOG]).await).await;
}

async fn stale_label(nodes: Nodes) {
    let sandbox = nodes.sandbox(&[]).await;
    let history = History::record(&sandbox).await;
    sandbox.apply(&[sysbox(), nodes.profile(json!({"runtimes": [{"runtimeClass": "sysbox-runc"}]}))]);
    match nodes {
        Nodes::Launched => sandbox.apply(&[on_ubuntu(class()), pool_of(&[M])]),
        Nodes::Foreign => drop(
            sandbox.guarded(&sandbox.join(&["--handler=sysbox-runc", "--label=sysbox-runtime=running"]).await).await,
        ),
    }
    sandbox.apply(&[sysbox_pod("first", "1")]);
    let node = sandbox.running("build", 1).await[0].node().to_owned();
    sandbox.guarded(&node).await;

    sandbox.cloud(&["runtime", &node, "sysbox-runc", "broken"]);
    sandbox.reboot(&node, &[]).await;
    let is_stuck = |pod: &Value| is_probe(pod) && pod["status"].to_string().contains("ContainerCreating");
    sandbox.wait("the probe cannot start", async || sandbox.list("Pod").await.iter().any(is_stuck)).await;
    sandbox.apply(&[sysbox_pod("second", "1")]);
    sandbox.unschedulable("build", 1).await;
    if nodes == Nodes::Launched {
        sandbox.event("NotBound", "Tenon is holding the node").await;
    }
    assert_eq!(sandbox.node(&node).await.label(LABEL), "running");

    sandbox.cloud(&["runtime", &node, "sysbox-runc", "working"]);
    sandbox.running("build", 2).await;
    assert_eq!(sandbox.instances().len(), 1);
    assert_eq!(bound_after_probes(&sandbox, history, "build", |_, _| {}).await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_label_lets_no_pod_in_after_a_restart() {
    stale_label(Nodes::Launched).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_label_lets_no_pod_in_without_a_provider() {
    stale_label(Nodes::Foreign).await;
}

/// The variant is the state before the handler appears.
#[tokio::test(flavor = "multi_thread")]
async fn pods_wait_for_the_kata_handler() {
    let mut sandbox = Sandbox::without_controller(&[]).await;
    let history = History::record(&sandbox).await;
    let (label, handler) = ("katacontainers.io/kata-runtime", "kata-qemu-runtime-rs");
    let kata = object("node.k8s.io/v1", "RuntimeClass", "kata")
        .set("handler", handler)
        .set("scheduling.nodeSelector", json!({label: "true"}))
        .set("overhead.podFixed", json!({"cpu": "250m", "memory": "320Mi"}));
    let installer = daemon_set("installer", "0")
        .set("spec.template.metadata.annotations", json!({STALL: "yes", "sandbox.tenon.sh/installs": handler}));
    sandbox.apply(&[
        plain_class(),
        pool_of(&["m5.xlarge", "m8i.xlarge"]).set("spec.template.metadata.labels", json!({label: "true"})),
        kata,
        profile("default", "kata").set("spec.runtimes.0.source", "DaemonSet"),
        installer,
        deployment("vm", 2, "1").pod("runtimeClassName", "kata"),
    ]);
    sandbox.unschedulable("vm", 2).await;
    sandbox.start_controller(&[]);
    sandbox.claim_saying("Initialized", &format!("no handler {handler}")).await;
    sandbox.wait("the installer has a pod", async || sandbox.pods("installer").await.len() == 1).await;
    sandbox.kubectl(&format!("annotate pod -l app=installer {STALL}-"));
    sandbox.running("vm", 2).await;
    assert_eq!(sandbox.launched_types(), ["m8i.xlarge"]);
    assert_eq!(sandbox.events("FailedCreatePodSandBox").await, [json!(null); 0]);

    sandbox.apply(&[pool_of(&["m5.xlarge"])]);
    sandbox.saying("nodeprofile/default", "Ready", "can run virtual machines").await;
    assert_eq!(bound_after_probes(&sandbox, history, "vm", |_, _| {}).await, 2);
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn sysbox_in_the_image_scales_from_zero() {
        sysbox_from_the_image(Sandbox::without_controller(&["--catalog", CATALOG]).await).await;
    }
}
