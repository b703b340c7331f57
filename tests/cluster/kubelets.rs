//! The sandbox itself.

use serde_json::json;

use crate::fixtures::*;
use crate::harness::{Sandbox, command};
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn kubelets_follow_their_user_data_and_refuse_what_a_real_one_would() {
    let sandbox = Sandbox::up(&["--catalog", CATALOG]).await;
    let own =
        "spec:\n  kubelet:\n    flags: [--node-labels=own=label]\n    config: {allowedUnsafeSysctls: [kernel.shm*]}\n";
    let unconfigured = object("node.k8s.io/v1", "RuntimeClass", "missing").set("handler", "missing");
    sandbox.apply(&[class().set("spec.userData", own), pool("default"), unconfigured, pod("web", "1500m")]);
    sandbox.running("web", 1).await;
    let node = sandbox.list("Node").await.remove(0);
    assert_eq!((node.label("own"), node.text("/status/allocatable/memory")), ("label", "8Gi"));

    let placed = |name: &str, cpu: &str| pod(name, cpu).pod("nodeName", node.name());
    let tuned = |name: &str, sysctl: &str| {
        placed(name, "0").pod("securityContext.sysctls", json!([{"name": sysctl, "value": "1"}]))
    };
    sandbox.apply(&[
        placed("too-big", "1"),
        tuned("forbidden", "net.core.somaxconn"),
        placed("no-handler", "0").pod("runtimeClassName", "missing"),
        tuned("allowed", "kernel.shmmax"),
        tuned("safe", "net.ipv4.tcp_syncookies"),
    ]);
    sandbox.running("allowed", 1).await;
    sandbox.running("safe", 1).await;
    for (app, reason) in [("too-big", "OutOfcpu"), ("forbidden", "SysctlForbidden")] {
        let pod = sandbox.pods(app).await.remove(0);
        assert_eq!((pod.text("/status/phase"), pod.text("/status/reason")), ("Failed", reason));
    }
    sandbox.event("FailedCreatePodSandBox", "\"missing\"").await;
    assert_eq!(
        sandbox.pods("no-handler").await[0].text("/status/containerStatuses/0/state/waiting/reason"),
        "ContainerCreating"
    );
    assert!(sandbox.kubectl("get leases -n kube-node-lease").contains(node.name()));

    let as_kubelet = format!("--as=system:node:{}", node.name());
    let taint = sandbox
        .try_kubectl(&[&as_kubelet, "--as-group=system:nodes", "taint", "node", node.name(), "a=b:NoSchedule"], "");
    assert!(String::from_utf8_lossy(&taint.stderr).contains("not allowed to modify taints"), "NodeRestriction is off");
    pods_fail_their_probes_and_take_time_to_stop(&sandbox, node.name()).await;
}

async fn pods_fail_their_probes_and_take_time_to_stop(sandbox: &Sandbox, node: &str) {
    let slow = |name: &str, delay: &str, grace: u32| {
        let annotations = json!({"pod-delete.stage.kwok.x-k8s.io/delay": delay});
        let placed = pod(name, "100m").pod("nodeName", node).pod("terminationGracePeriodSeconds", grace);
        placed.set("metadata.annotations", annotations)
    };
    let sick = pod("sick", "0").pod("nodeName", node).set("metadata.labels.kwok~x-k8s~io/stage", "unhealthy");
    sandbox.apply(&[sick, slow("lingering", "1h", 3600), slow("delayed", "2s", 3600), slow("killed", "1h", 2)]);
    assert!(!sandbox.running("sick", 1).await[0].has("Ready"));
    for (annotation, is_ready) in [("sandbox.tenon.sh/unready=true", false), ("sandbox.tenon.sh/unready-", true)] {
        sandbox.kubectl(&format!("annotate pod web {annotation}"));
        let follows = async || sandbox.running("web", 1).await[0].has("Ready") == is_ready;
        sandbox.wait("its readiness follows the annotation", follows).await;
    }
    for app in ["lingering", "delayed", "killed"] {
        sandbox.running(app, 1).await;
    }
    sandbox.kubectl("delete pod lingering delayed killed --wait=false");
    for app in ["delayed", "killed"] {
        sandbox.wait("the pod has stopped", async || sandbox.pods(app).await.is_empty()).await;
    }
    let lingering = sandbox.pods("lingering").await.remove(0);
    assert!(lingering.is_deleting() && lingering.has("Ready"));
    sandbox.apply(&[pod("early", "450m").pod("nodeName", node)]);
    let is_refused = async || sandbox.pods("early").await[0].text("/status/reason") == "OutOfcpu";
    sandbox.wait("a pod that is stopping still holds its room", is_refused).await;
}

/// The processes whose command lines name the sandbox's directory.
fn processes(sandbox: &Sandbox) -> usize {
    let dir = sandbox.dir.path().to_str().unwrap();
    let command_lines = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| std::fs::read_to_string(entry.ok()?.path().join("cmdline")).ok());
    command_lines.filter(|line| line.contains(dir)).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn stopping_the_sandbox_leaves_no_process_behind() {
    for signal in ["TERM", "KILL"] {
        let mut sandbox = Sandbox::up(&[]).await;
        sandbox
            .wait("the controller is running", async || {
                std::fs::read_to_string(sandbox.dir.path().join("tenon.log")).is_ok_and(|log| !log.is_empty())
            })
            .await;
        assert!(processes(&sandbox) >= 6);
        let second = command(env!("CARGO_BIN_EXE_tenon"))
            .args(["sandbox", "up", "--dir"])
            .arg(sandbox.dir.path())
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&second.stderr).contains("already running"));

        let status = sandbox.process.signal(signal);
        if signal == "TERM" {
            assert_eq!(
                (status.code(), processes(&sandbox), sandbox.dir.path().join("kubeconfig").exists()),
                (Some(0), 0, false)
            );
        }
        sandbox.wait("every process has ended", async || processes(&sandbox) == 0).await;
    }
}
