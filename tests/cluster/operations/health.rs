//! A replica that cannot see the cluster says so, and one that only visits it changes nothing.

use serde_json::json;

use super::ROOT;
use super::replica::{LEADING, Replica};
use crate::fixtures::*;
use crate::harness::{Sandbox, succeeded};

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_that_keeps_failing_stops_disruption_and_fails_the_probe() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let mut run = sandbox.controller_command();
    run.env("TENON_WATCH_TIMEOUT", "1s").env("TENON_SETTLE_TIME", "1s");
    let replica = Replica::of(&sandbox, "only", run);
    sandbox.apply(&[class(), pool("default"), pod("web", "1500m")]);
    sandbox.running("web", 1).await;
    let failing = || replica.metric(&["tenon_watch_failing_seconds", "nodeprofiles"]);
    assert_eq!((replica.get("health", "/readyz").0, failing()), (200, Some(0.0)));

    sandbox.kubectl("delete crd nodeprofiles.tenon.sh");
    sandbox.wait("the probe fails", async || replica.get("health", "/readyz").0 == 503).await;
    assert_eq!(replica.get("health", "/readyz").1, "the watch on nodeprofiles keeps failing\n");
    sandbox.kubectl("delete pod web");
    // Several times what removing the empty node would take.
    let enough = failing().unwrap() + 8.0;
    sandbox.wait("it has failed for a while", async || failing() > Some(enough)).await;
    assert!(!sandbox.list("NodeClaim").await[0].to_string().contains("empty-since"));

    succeeded(
        sandbox.try_kubectl(
            &["apply", "--server-side", "--force-conflicts", "-f", &format!("{ROOT}/deploy/crds.yaml")],
            "",
        ),
    );
    sandbox.wait("the empty node has gone", async || sandbox.live_instances() == 0).await;
    assert_eq!((replica.get("health", "/readyz").0, failing()), (200, Some(0.0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guessed_loopback_address_leaves_the_installed_webhook_alone() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let webhook = json!({
        "name": "sysctls.tenon.sh", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"name": "tenon", "namespace": "kube-system"}},
    });
    let installed = object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "tenon-sysctls");
    sandbox.apply(&[installed.set("webhooks", json!([webhook]))]);
    let stored = || {
        sandbox.kubectl("get mutatingwebhookconfigurations,secrets -A -o jsonpath={.items[*].metadata.resourceVersion}")
    };
    let before = stored();

    let replica = Replica::start(&sandbox, "visitor");
    replica.says(&sandbox, LEADING).await;
    replica.says(&sandbox, "the sysctl webhook").await;
    assert_eq!((stored(), replica.times_said("leaving the sysctl webhook as it is")), (before, 1));
}
