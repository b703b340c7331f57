//! Daemons get their room before anything else does.

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::{Running, Sandbox, command};
use crate::history::History;
use crate::objects::Object;
use crate::placement::burst;

/// Makes the API server refuse the pods of `agent`, and nominations of those of `zone-agent`. Returns once it does.
async fn refuse_daemon_pods(sandbox: &Sandbox) {
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["pods", "pods/status"],
    });
    let allowed = "object.metadata.labels.app != (has(object.status.nominatedNodeName) ? 'zone-agent' : 'agent')";
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allowed}]});
    let admission =
        |kind: &str, spec: Value| object("admissionregistration.k8s.io/v1", kind, "no-daemons").set("spec", spec);
    sandbox.apply(&[
        admission("ValidatingAdmissionPolicy", policy),
        admission(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "no-daemons", "validationActions": ["Deny"]}),
        ),
    ]);
    let is_refused = async || {
        !sandbox
            .try_kubectl(&["create", "--dry-run=server", "-f", "-"], &pod("agent", "1").to_string())
            .status
            .success()
    };
    sandbox.wait("the policy is in force", is_refused).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_opens_ahead_of_a_queued_daemon_pod_keeps_its_room() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    refuse_daemon_pods(&sandbox).await;
    burst(&mut sandbox, &[class(), daemon_set("zone-agent", "1"), deployment("web", 250, "500m")], 250, &[]).await;
    // From here on the scheduler can neither bind a pod nor refuse one.
    sandbox.kubectl("delete clusterrolebinding system:kube-scheduler");
    sandbox.apply(&[pool_of(&[M]).set("spec.limits.nodes", 1)]);
    sandbox.wait("the nomination is refused", async || sandbox.log().contains("could not be nominated")).await;
    assert!(sandbox.list("Node").await[0].is_cordoned());

    sandbox.kubectl("delete validatingadmissionpolicybinding no-daemons");
    sandbox.wait("the node is open", async || !sandbox.list("Node").await[0].is_cordoned()).await;
    assert!(!sandbox.list("NodeClaim").await[0].has("Initialized"));
    // A scheduler that starts anew takes pods in the order of their names, and so comes to the daemon's last.
    let mut scheduler = command("kube-scheduler");
    scheduler
        .args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"])
        .arg(sandbox.dir.path().join("kubeconfig"));
    let _scheduler = Running(scheduler.stderr(Stdio::null()).spawn().unwrap());
    sandbox.running("zone-agent", 1).await;
    sandbox.wait("the claim has its daemons", async || sandbox.list("NodeClaim").await[0].has("DaemonsBound")).await;
    let running = async || sandbox.pods("web").await.iter().filter(|pod| pod.is_running()).count();
    sandbox.wait("the other room is taken", async || running().await == 6).await;
    assert_eq!(sandbox.launched_types(), [M]);
}

#[tokio::test(flavor = "multi_thread")]
async fn workloads_do_not_take_the_room_of_a_late_daemon_pod() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let history = History::record(&sandbox).await;
    refuse_daemon_pods(&sandbox).await;
    sandbox.apply(&[class(), pool_of(&[M]), daemon_set("agent", "1"), deployment("web", 40, "1")]);
    let sandbox = sandbox.with_controller(&["--daemon-timeout=4m"]);
    sandbox
        .wait("14 nodes are Ready", async || {
            sandbox.list("Node").await.iter().filter(|node| node.has("Ready")).count() == 14
        })
        .await;

    let all_ready = Instant::now();
    sandbox
        .wait("the daemon pods have been held back for 5 s", async || {
            assert!(sandbox.list("Pod").await.iter().all(|pod| pod.node().is_empty()));
            all_ready.elapsed() > Duration::from_secs(5)
        })
        .await;
    sandbox.kubectl("delete validatingadmissionpolicybinding no-daemons");
    // The DaemonSet controller has backed off by now, and an edit makes it try again.
    sandbox
        .wait("the daemon pods exist", async || {
            sandbox.kubectl(&format!("annotate --overwrite daemonset agent nudge={}", all_ready.elapsed().as_millis()));
            sandbox.pods("agent").await.len() == 14
        })
        .await;
    sandbox.running("web", 40).await;
    sandbox.settled(1).await;

    assert_eq!(sandbox.launched_types(), [M; 14]);
    history
        .replay(&sandbox, |state, object| {
            assert!(!object.is_deleting(), "{object}");
            assert!(
                object.label("app") != "web"
                    || !state.binds(object)
                    || state.pods_on(object.node()).filter(|pod| !pod.is_daemon()).count() < 3
            );
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daemon_that_never_gets_a_pod_is_named_and_no_longer_waited_for() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&["--daemon-timeout=2s"]);
    refuse_daemon_pods(&sandbox).await;
    sandbox.apply(&[class(), pool("default"), daemon_set("agent", "1"), pod("web", "1")]);
    sandbox.running("web", 1).await;
    sandbox.event("DaemonNotBound", "DaemonSet default/agent").await;
    assert_eq!(sandbox.launched_types(), [S]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_hold_outlasts_startup_taints_and_keeps_a_cordon_that_was_asked_for() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await.with_controller(&["--settle-time=10m"]);
    let pool = pool("default").pod("startupTaints", json!([{"key": "agent-not-ready", "effect": "NoSchedule"}]));
    // These select labels that only the controller can put on a node.
    let pool = pool.set("spec.template.metadata.labels", json!({"node-role.kubernetes.io/worker": ""}));
    let daemons = ["karpenter.sh/registered", "karpenter.sh/initialized", "node-role.kubernetes.io/worker"]
        .map(|label| daemon_set(label.rsplit('/').next().unwrap(), "700m").requiring(label, "Exists", &[]));
    sandbox.apply(&[daemons.as_slice(), &[class(), pool, pod("web", "1")]].concat());
    let waits_on_taint = |claim: &Value| {
        claim.condition("Initialized").is_some_and(|found| found.text("/message").contains("agent-not-ready"))
    };
    sandbox
        .wait("the claim names the taint", async || sandbox.list("NodeClaim").await.iter().any(waits_on_taint))
        .await;
    let node = sandbox.list("Node").await.remove(0);
    assert_eq!((&node["spec"]["unschedulable"], node.has_taint("karpenter.sh/unregistered")), (&json!(true), false));

    sandbox.kubectl(&format!("annotate node {} tenon.sh/keep-cordoned=true", node.name()));
    sandbox.kubectl(&format!("taint node {} agent-not-ready-", node.name()));
    let is_released = |claim: &Value| claim.has("Initialized") && claim.text("/status/nodeName") == node.name();
    sandbox.wait("the hold has ended", async || sandbox.list("NodeClaim").await.iter().any(is_released)).await;
    let node = sandbox.list("Node").await.remove(0);
    assert_eq!((&node["spec"]["unschedulable"], node.text("/metadata/annotations/tenon.sh~1hold")), (&json!(true), ""));
    assert_eq!(
        sandbox
            .list("Pod")
            .await
            .iter()
            .filter(|pod| pod.node() == node.name())
            .map(Object::is_daemon)
            .collect::<Vec<_>>(),
        [true; 3]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daemon_that_selects_the_registered_label_is_planned_for() {
    let sandbox = Sandbox::start().await;
    sandbox.apply(&[
        class(),
        pool("default"),
        daemon_set("agent", "2").requiring("karpenter.sh/registered", "Exists", &[]),
        pod("web", "1"),
    ]);
    sandbox.running("web", 1).await;
    sandbox.running("agent", 1).await;
    assert_eq!(sandbox.launched_types(), [M]);
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn small_pods_never_crowd_out_heavy_daemons() {
        let sandbox = Sandbox::without_controller(&[]).await.with_controller(&[]);
        let history = History::record(&sandbox).await;
        let pool = pool("default").requiring("karpenter.k8s.aws/instance-family", "In", &["t3a", "m5", "c5"]);
        let mut daemons = heavy_daemons();
        daemons[0] = daemons[0]
            .clone()
            .pod("tolerations", json!([{"operator": "Exists"}]))
            .pod("priorityClassName", "system-node-critical");
        sandbox.apply(&[daemons, vec![plain_class(), pool]].concat());
        for replicas in [1, 3, 25] {
            sandbox.apply(&[with_memory(deployment("web", replicas, "50m"), "50Mi")]);
            sandbox.running("web", replicas as usize).await;
            sandbox.settled(7).await;
        }
        assert_eq!(sandbox.launched_types()[0], "t3a.small");

        let mut bound = 0;
        history
            .replay(&sandbox, |state, pod| {
                let complaint = pod.condition("PodScheduled").map_or("", |condition| condition.text("/message"));
                assert!(
                    !pod.is_daemon() || !(complaint.contains("Insufficient") || complaint.contains("Too many pods")),
                    "{pod}"
                );
                if pod.label("app") == "web" && state.binds(pod) {
                    assert_eq!(state.pods_on(pod.node()).filter(|other| other.is_daemon()).count(), 7);
                    bound += 1;
                }
            })
            .await;
        assert_eq!(bound, 25);
    }
}
