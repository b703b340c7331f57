//! A platform that refuses changes to labels and taints does not break the gate.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::machines::Nodes;
use crate::objects::Object;
use crate::reboots::{TAINT, gated, network, reboot_without_agent, start_agent};

const MESSAGE: &str = "set this on the node pool instead";
const LABEL: &str = "node-role.kubernetes.io/worker";

/// A validating webhook that denies every request, and is only asked about changes to one label and one taint.
async fn protect(sandbox: &Sandbox) -> crate::harness::Running {
    let has_taint =
        |node: &str| format!("(has({node}.spec.taints) && {node}.spec.taints.exists(t, t.key == '{TAINT}'))");
    let has_label = |node: &str| format!("('{LABEL}' in {node}.metadata.labels)");
    let changes = format!(
        "{} != {} || {} != {}",
        has_taint("object"),
        has_taint("oldObject"),
        has_label("object"),
        has_label("oldObject")
    );
    let (server, client_config) = sandbox.start_webhook(&[MESSAGE]);
    let webhook = json!({
        "name": "pool.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": client_config,
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}],
        "matchConditions": [{"name": "protected", "expression": changes}],
    });
    let canary = object("v1", "Node", "canary").set("metadata.labels.a", "b");
    sandbox.apply(&[
        canary,
        object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "pool")
            .set("webhooks", json!([webhook])),
    ]);
    let attempt = || sandbox.try_kubectl(&["label", "node", "canary", &format!("{LABEL}="), "--dry-run=server"], "");
    sandbox
        .wait("the webhook is in force", async || String::from_utf8_lossy(&attempt().stderr).contains(MESSAGE))
        .await;
    sandbox.kubectl("delete node canary");
    server
}

async fn refused_edits(nodes: Nodes) {
    let sandbox = nodes.sandbox(&["--initialization-timeout=1m"]).await;
    let _webhook = protect(&sandbox).await;
    sandbox.apply(&[network(), nodes.profile(gated("Hold", "NoSchedule")), deployment("web", 1, "1")]);
    let picky = pod("picky", "1").pod("nodeSelector", json!({LABEL: ""}));
    match nodes {
        Nodes::Launched => {
            sandbox.apply(&[class(), pool_of(&[M]).set("spec.template.metadata.labels", json!({LABEL: ""})), picky])
        }
        Nodes::Foreign => drop(sandbox.join(&[]).await),
    }
    let node = sandbox.running("web", 1).await[0].node().to_owned();
    sandbox.running("network", 1).await;
    sandbox.guarded(&node).await;
    if nodes == Nodes::Launched {
        sandbox.claim_saying("WritesAccepted", MESSAGE).await;
    }

    reboot_without_agent(&sandbox, &node, &[]).await;
    assert!(sandbox.event("WriteRefused", "its startup taints").await.text("/message").contains(MESSAGE));
    sandbox.saying("nodeprofile/default", "WritesAccepted", MESSAGE).await;
    sandbox.apply(&[pod("late", "1")]);
    sandbox.unschedulable("late", 1).await;
    let attempts = || -> Vec<k8s_openapi::jiff::Timestamp> {
        let lines =
            sandbox.log().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).collect::<Vec<_>>();
        let retries = lines
            .iter()
            .filter(|line| line.text("/object").starts_with("taints of") && line.text("/message").contains(MESSAGE));
        retries.map(|line| line.text("/timestamp").parse().unwrap()).collect()
    };
    sandbox.wait("the taint has been tried four times", async || attempts().len() >= 4).await;
    assert!(attempts()[3].duration_since(attempts()[0]).as_secs() >= 6);
    start_agent(&sandbox);
    sandbox.running("late", 1).await;

    sandbox.kubectl("delete validatingwebhookconfiguration pool");
    if nodes == Nodes::Launched {
        sandbox.running("picky", 1).await;
        sandbox.wait("the claim is content", async || sandbox.list("NodeClaim").await[0].has("WritesAccepted")).await;
    }
    assert_eq!(sandbox.instances().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn refused_edits_are_shown_and_retried_and_the_cordon_still_gates() {
    refused_edits(Nodes::Launched).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn refused_edits_are_shown_without_a_provider() {
    refused_edits(Nodes::Foreign).await;
}
