//! Runtimes, gates and sysctls on real machines, in both forms of user data.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::guests::{Guests, Mirror, images, real};
use crate::harness::Sandbox;
use crate::history::{History, bound_after_probes};
use crate::objects::Object;

const SYSCTL: &str = "net.core.somaxconn";
const SMALL: &str = "c6a.large";

fn gvisor_mirror() -> Mirror {
    Mirror::of(&images().join("gvisor.tar.bz2"), "/gvisor/releases/release/1/x86_64/gvisor.tar.bz2")
}

fn gvisor_class(name: &str) -> Value {
    let class = object("node.k8s.io/v1", "RuntimeClass", name).set("handler", "runsc");
    class.set("scheduling.nodeSelector", json!({format!("example.com/{name}"): "ready"}))
}

fn sandboxed(name: &str, class: &str) -> Value {
    real(pod(name, "100m")).pod("runtimeClassName", class)
}

/// It is Ready once [`ready_agent`] has been called on this boot.
fn agent() -> Value {
    let probe = json!({"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 5, "timeoutSeconds": 60});
    let agent = real(tolerant(daemon_set("agent", "50m"))).pod("containers.0.readinessProbe", probe);
    agent.pod("hostPID", true).pod("containers.0.securityContext.privileged", true)
}

async fn ready_agent(sandbox: &Sandbox) {
    sandbox.wait("the agent runs", async || sandbox.exec("agent", "touch /tmp/ready").await.0).await;
}

/// What the plan keeps back from each resource is what the kubelet does, to within 2% of what is left.
fn assert_allocatable_is_as_planned(claim: &Value, node: &Value) {
    for resource in ["cpu", "memory", "pods", "ephemeral-storage"] {
        let amount = |object: &Value, of: &str| object.millicores(&format!("/status/{of}/{resource}")) as f64;
        let unforeseen = if resource == "memory" { amount(node, "capacity") - amount(claim, "capacity") } else { 0.0 };
        let share = amount(node, "allocatable") / (amount(claim, "allocatable") + unforeseen);
        eprintln!("allocatable {resource} is {share:.4} of the plan's");
        assert!((share - 1.0).abs() < 0.02, "{resource}: {}\n{}", claim["status"], node["status"]);
    }
}

async fn gvisor_from_zero_and_through_a_reboot(mut guests: Guests, class: Value, runtime: Value, reboot: &[&str]) {
    let sandbox = &mut guests.0;
    let profile = json!({
        "nodePools": ["default"], "runtimes": [runtime], "unsafeSysctls": [SYSCTL], "gates": [{"daemonSet": "default/agent"}],
    });
    sandbox.apply(&[class, pool_of(&[SMALL]), gvisor_class("gvisor"), profile_with(profile)]);
    let history = History::record(sandbox).await;
    sandbox.start_patient_controller();
    let has_webhook = async || sandbox.kubectl("get mutatingwebhookconfigurations -o name").contains("tenon");
    sandbox.wait("the webhook is registered", has_webhook).await;
    let tuned = real(pod("tuned", "100m")).pod("securityContext.sysctls", json!([{"name": SYSCTL, "value": "777"}]));
    sandbox.apply(&[agent(), sandboxed("first", "gvisor").set("metadata.labels.app", "web"), tuned]);
    let has_plan = |claim: &Value| claim.pointer("/status/allocatable").is_some();
    let planned =
        sandbox.until("a claim is launched", async || sandbox.list("NodeClaim").await.pop().filter(has_plan)).await;

    ready_agent(sandbox).await;
    let (_, kernel_log) = sandbox.exec("web", "dmesg").await;
    assert!(kernel_log.contains("Starting gVisor"), "{kernel_log}");
    // Anywhere else, the pod's limits would not hold.
    let of_sandboxes = "for it in /proc/[0-9]*; do ! grep -q ^runsc-sandbox $it/cmdline || cat $it/cgroup; done";
    let (_, cgroups) = sandbox.exec("agent", of_sandboxes).await;
    let own = format!("-pod{}.slice/", sandbox.pods("web").await[0].text("/metadata/uid").replace('-', "_"));
    assert!(cgroups.lines().any(|line| line.starts_with("0::/kubepods.slice/") && line.contains(&own)), "{cgroups}");
    assert_eq!(sandbox.exec("tuned", "cat /proc/sys/net/core/somaxconn").await, (true, "777".to_owned()));
    let before = sandbox.guarded(sandbox.pods("web").await[0].node()).await;
    assert_allocatable_is_as_planned(&planned, &before);

    // With no controller, only the machine itself can close the node.
    sandbox.controller = None;
    sandbox.cloud(&[&["reboot", before.name()], reboot].concat());
    let is_news = |node: &Value| node.is_cordoned() || node.boot_id() != before.boot_id();
    let closed = sandbox.node_where(before.name(), "is closed or back", is_news).await;
    assert_eq!((closed.hold(), closed.boot_id()), ("Reboot", before.boot_id()));
    sandbox.apply(&[sandboxed("second", "gvisor").set("metadata.labels.app", "web")]);
    sandbox.start_patient_controller();
    sandbox.node_where(before.name(), "is back", |node| node.has("Ready") && node.boot_id() != before.boot_id()).await;
    sandbox
        .wait("the agent runs, and is not Ready", async || sandbox.exec("agent", "! test -e /tmp/ready").await.0)
        .await;
    assert!(sandbox.node(before.name()).await.is_cordoned());
    ready_agent(sandbox).await;
    sandbox.running("web", 2).await;

    assert_eq!(sandbox.launched_types(), [SMALL]);
    let bound = bound_after_probes(sandbox, history, "web", |state, object| {
        assert!(object["status"]["reason"] != "SysctlForbidden", "{object}");
        if object.label("app") == "web" && state.binds(object) {
            assert!(state.pods_on(object.node()).any(|pod| pod.label("app") == "agent" && pod.has("Ready")));
        }
    });
    assert_eq!(bound.await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn gvisor_from_the_image_with_the_bootstrap_script() {
    let class = on_ubuntu(plain_class()).set("spec.amiSelectorTerms.0.name", "tenon-gvisor-*");
    let runtime = json!({"runtimeClass": "gvisor", "source": "Image"});
    gvisor_from_zero_and_through_a_reboot(Guests::start(None).await, class, runtime, &["--not-ready"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn gvisor_from_a_mirror_with_node_config() {
    let mirror = gvisor_mirror();
    let runtime = json!({"runtimeClass": "gvisor", "source": "Boot", "install": mirror.install("1")});
    gvisor_from_zero_and_through_a_reboot(Guests::start(Some(&mirror)).await, plain_class(), runtime, &[]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_checksum_or_a_failed_install_gets_no_pod_and_the_claim_says_why() {
    let mirror = gvisor_mirror();
    let mut guests = Guests::start(Some(&mirror)).await;
    let sandbox = &mut guests.0;
    let cases = [
        ("forged", plain_class(), mirror.install("1").set("checksums.amd64", "0".repeat(64))),
        ("broken", on_ubuntu(plain_class()), mirror.install("1").set("script", "echo 'no room for $HOME' >&2; exit 1")),
    ];
    for (name, class, install) in cases {
        let runtime = json!({"runtimeClass": name, "source": "Boot", "install": install});
        let profile = profile_with(json!({"nodePools": [name], "runtimes": [runtime]}));
        let objects = [class, pool_of(&[SMALL]).pod("nodeClassRef.name", name), profile, gvisor_class(name)];
        sandbox.apply(&objects.map(|object| object.set("metadata.name", name)));
        sandbox.apply(&[sandboxed(name, name)]);
    }
    sandbox.start_patient_controller();
    for (name, cause) in [("forged", "gvisor.tar.bz2 does not match its checksum"), ("broken", "no room for $HOME")] {
        let claim = sandbox.claim_saying("Initialized", &format!("a runtime's install failed, with {cause:?}")).await;
        let node = sandbox.node_where(claim.text("/status/nodeName"), "is Ready", |node| node.has("Ready")).await;
        assert_eq!((node.label("karpenter.sh/nodepool"), node.hold()), (name, "Startup"));
    }
    assert!(sandbox.list("Pod").await.iter().all(|pod| pod.node().is_empty() || pod.label("app").is_empty()));
    assert_eq!(sandbox.instances().len(), 2);
}
