//! Real daemon sizes and real allocatable replace the estimates, and outlast the controller.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::{Running, Sandbox};

fn resized(workload: Value, cpu: &str) -> Value {
    workload.set("spec.template.metadata.labels.resize", cpu)
}

/// Returns once the API server calls the webhook.
async fn start_webhook(sandbox: &Sandbox) -> Running {
    let (server, client_config) = sandbox.start_webhook(&[]);
    let webhook = json!({
        "name": "resize.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": client_config,
        "objectSelector": {"matchExpressions": [{"key": "resize", "operator": "Exists"}]},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    sandbox.apply(&[object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "resize")
        .set("webhooks", json!([webhook]))]);
    let probe = pod("probe", "1").set("metadata.labels.resize", "777m").to_string();
    let is_called = async || {
        String::from_utf8_lossy(&sandbox.try_kubectl(&["create", "--dry-run=server", "-o=json", "-f=-"], &probe).stdout)
            .contains("\"cpu\": \"777m\"")
    };
    sandbox.wait("the webhook is called", is_called).await;
    server
}

async fn scale_to_zero(sandbox: &Sandbox) {
    sandbox.kubectl("delete pod web");
    sandbox
        .wait("no node or pod is left", async || sandbox.kubectl("get nodeclaims,nodes,pods -o name").is_empty())
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dry_run_sizes_a_daemon_that_admission_changes() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    sandbox.grant("dry-run");
    let sandbox = sandbox.with_controller(&["--dry-run-daemons"]);
    let _webhook = start_webhook(&sandbox).await;
    for (template, real, launched) in [("100m", "1", vec![M]), ("1", "100m", vec![M, S])] {
        sandbox.apply(&[class(), pool("default"), resized(daemon_set("agent", template), real), pod("web", "1500m")]);
        sandbox.running("web", 1).await;
        assert_eq!(sandbox.launched_types(), launched);
        scale_to_zero(&sandbox).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_size_learned_from_a_live_pod_outlasts_its_node_and_a_restart() {
    let mut sandbox = Sandbox::start().await;
    let _webhook = start_webhook(&sandbox).await;
    sandbox.apply(&[class(), pool("default"), resized(daemon_set("agent", "100m"), "1"), pod("web", "1500m")]);
    sandbox.running("web", 1).await;
    assert_eq!(sandbox.launched_types(), [S, M]);
    scale_to_zero(&sandbox).await;

    sandbox.controller = None;
    sandbox.start_controller(&[]);
    sandbox.apply(&[pod("web", "1500m")]);
    sandbox.running("web", 1).await;
    assert_eq!(sandbox.launched_types(), [S, M, M]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_estimate_that_is_too_high_costs_one_launch_ever() {
    // The estimate is 3202Mi, and the machine, which loses 7.5% of its memory, has 3034Mi.
    let hopeful = ["--vm-memory-overhead-percent=0.056"];
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&hopeful);
    let class = class().set("spec.kubelet.kubeReserved.memory", "5158Mi");
    let web = with_memory(pod("web", "1600m"), "3000Mi");
    sandbox.apply(&[class, pool("default"), with_memory(daemon_set("agent", "0"), "100Mi"), web.clone()]);
    sandbox.running("web", 1).await;
    sandbox.wait("the useless node has gone", async || sandbox.live_instances() == 1).await;
    assert_eq!(sandbox.launched_types(), [S, M]);
    scale_to_zero(&sandbox).await;

    sandbox.controller = None;
    sandbox.start_controller(&hopeful);
    sandbox.apply(&[web]);
    sandbox.running("web", 1).await;
    assert_eq!(sandbox.launched_types(), [S, M, M]);
}
