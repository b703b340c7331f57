//! A real kubelet and containerd judge the generated configuration, the simulator and the boot gate.
//! These need root: `make test-node` and `make test-image`.
#![cfg(feature = "sandbox")]
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../fixtures/mod.rs"]
mod fixtures;
#[allow(dead_code)]
#[path = "../cluster/harness.rs"]
mod harness;
mod image;
mod machine;
#[allow(dead_code)]
#[path = "../cluster/machines.rs"]
mod machines;
#[allow(dead_code)]
#[path = "../cluster/objects.rs"]
mod objects;
#[allow(dead_code)]
#[path = "../cluster/aws/rig.rs"]
mod rig;

use serde_json::{Value, json};

use fixtures::*;
use harness::{Sandbox, succeeded};
use machine::{IMAGE, Machine, NODE};
use objects::Object;

const SYSCTL: &str = "net.core.somaxconn";

fn runtime_class(handler: &str) -> Value {
    let class = object("node.k8s.io/v1", "RuntimeClass", handler).set("handler", handler);
    class.set("scheduling.nodeSelector", json!({format!("example.com/{handler}"): "yes"}))
}

/// A real kubelet refuses a threshold of zero bytes.
fn class() -> Value {
    fixtures::class().set("spec.kubelet.evictionHard", json!({"memory.available": "100Mi", "nodefs.available": "1%"}))
}

fn real_pod(name: &str) -> Value {
    pod(name, "10m").pod("containers.0.image", IMAGE).pod("automountServiceAccountToken", false)
}

async fn sandbox() -> Sandbox {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG, "--boot-time", "1h"]).await;
    let sandbox = sandbox.with_controller(&["--pause-image", IMAGE]);
    let has_webhook = async || sandbox.kubectl("get mutatingwebhookconfigurations -o name").contains("tenon");
    sandbox.wait("the webhook is registered", has_webhook).await;
    sandbox
}

/// A node with crun, that runs one pod under it and one with an unsafe sysctl.
async fn working_node(sandbox: &Sandbox, class: Value) -> Machine {
    let state = sandbox.dir.path().join("crun");
    let options = json!({"BinaryName": "/usr/bin/crun", "Root": state});
    let crun =
        json!({"runtimeClass": "crun", "containerd": {"runtimeType": "io.containerd.runc.v2", "options": options}});
    let profile = profile_with(json!({"nodePools": ["default"], "runtimes": [crun], "unsafeSysctls": [SYSCTL]}));
    let tuned = with_sysctl(real_pod("tuned"), SYSCTL)
        .pod("restartPolicy", "Never")
        .pod("containers.0.command", json!(["grep", "-x", "1", "/proc/sys/net/core/somaxconn"]));
    sandbox.apply(&[class, pool("default"), runtime_class("crun"), profile]);
    sandbox.apply(&[real_pod("other").pod("runtimeClassName", "crun"), tuned]);

    let machine = Machine::start(sandbox).await;
    sandbox.running("other", 1).await;
    sandbox.wait("the sysctl is set", async || sandbox.pods("tuned").await[0]["status"]["phase"] == "Succeeded").await;
    assert!(state.join("k8s.io").read_dir().unwrap().next().is_some(), "crun ran nothing");
    assert!(!machine.log().contains("strict decoding error"), "the kubelet does not know a field");
    let node = sandbox.guarded(NODE).await;
    assert_eq!((node.text("/status/allocatable/pods"), sandbox.instances().len()), ("110", 1));
    machine
}

/// What a kubelet makes of a forbidden sysctl, and of a handler that it does not have.
async fn refusals(sandbox: &Sandbox, node: &str) -> Value {
    sandbox.apply(&[
        object("node.k8s.io/v1", "RuntimeClass", "missing").set("handler", "missing"),
        with_sysctl(real_pod("forbidden"), "kernel.msgmax").pod("nodeName", node),
        real_pod("unhandled").pod("runtimeClassName", "missing").pod("nodeName", node),
    ]);
    let rejection = sandbox.event("SysctlForbidden", "").await;
    let failure = sandbox.event("FailedCreatePodSandBox", "no runtime for \"missing\" is configured").await;
    let status = async |app: &str, pointer: &str| {
        let probe =
            async || Some(sandbox.pods(app).await[0]["status"].clone()).filter(|it| it.pointer(pointer).is_some());
        sandbox.until("the kubelet has reported", probe).await
    };
    let (forbidden, unhandled) =
        (status("forbidden", "/reason").await, status("unhandled", "/containerStatuses").await);
    json!([
        [forbidden["phase"], forbidden["reason"], forbidden["message"], rejection["type"], rejection["message"]],
        [unhandled["phase"], unhandled["containerStatuses"][0]["state"], failure["type"]],
    ])
}

#[tokio::test(flavor = "multi_thread")]
async fn node_config_is_accepted_and_refusals_match_the_simulators() {
    let simulated = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let expected = refusals(&simulated, &simulated.join(&[]).await).await;
    drop(simulated);

    let sandbox = sandbox().await;
    let _machine = working_node(&sandbox, class()).await;
    assert_eq!(refusals(&sandbox, NODE).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn bootstrap_flags_are_accepted_and_the_boot_gate_closes_the_node() {
    let mut sandbox = sandbox().await;
    let mut machine = working_node(&sandbox, on_ubuntu(class())).await;
    sandbox.controller = None;
    let after_script = async |machine: &Machine| {
        succeeded(machine.boot_gate(30));
        let node = sandbox.node(NODE).await;
        (node.is_cordoned(), node.hold().to_owned())
    };
    assert_eq!(after_script(&machine).await, (false, String::new()), "on the same boot");

    machine.power_cycle();
    sandbox.kubectl(&format!("annotate node {NODE} tenon.sh/guarded-"));
    assert_eq!(after_script(&machine).await, (false, String::new()), "without Tenon's annotation");
    sandbox.kubectl(&format!("annotate node {NODE} tenon.sh/guarded=true"));
    sandbox.kubectl(&format!("cordon {NODE}"));
    assert_eq!(after_script(&machine).await, (true, String::new()), "under someone else's cordon");
    sandbox.kubectl(&format!("uncordon {NODE}"));
    assert_eq!(after_script(&machine).await, (true, "Reboot".to_owned()));

    let before = sandbox.node(NODE).await;
    sandbox.apply(&[real_pod("late").pod("runtimeClassName", "crun")]);
    sandbox.start_controller(&["--pause-image", IMAGE]);
    sandbox.event("NotBound", "Tenon is holding the node").await;
    machine.start_services();
    sandbox.running("late", 1).await;
    assert_ne!(sandbox.guarded(NODE).await.boot_id(), before.boot_id());

    // With no API server to ask, the script ends by itself and the kubelet can start.
    machine.power_cycle();
    sandbox.process.signal("TERM");
    assert!(String::from_utf8_lossy(&machine.boot_gate(3).stdout).contains("refused"));
}

/// containerd accepts the built-in tables, and this machine has none of the programs that they name.
#[tokio::test(flavor = "multi_thread")]
async fn a_node_whose_handlers_are_configured_and_broken_stays_held() {
    let sandbox = sandbox().await;
    let handlers = ["kata-qemu", "runsc", "sysbox-runc"];
    let runtimes = handlers.map(|name| json!({"runtimeClass": name, "needsVirtualization": false}));
    sandbox.apply(&handlers.map(runtime_class));
    sandbox.apply(&[class(), pool("default"), profile_with(json!({"nodePools": ["default"], "runtimes": runtimes}))]);
    sandbox.apply(&[real_pod("web").pod("runtimeClassName", "runsc")]);
    let _machine = Machine::start(&sandbox).await;

    sandbox.event("FailedCreatePodSandBox", "containerd-shim-runsc-v1").await;
    sandbox.event("FailedCreatePodSandBox", "containerd-shim-kata").await;
    sandbox.claim_saying("Initialized", "the probe pod of RuntimeClass").await;
    let node = sandbox.node(NODE).await;
    assert_eq!((node.has("Ready"), node.hold(), sandbox.pods("web").await[0].node()), (true, "Startup", ""));
}
