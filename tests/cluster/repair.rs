//! Nodes on which a new DaemonSet cannot fit are replaced, safely.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::{History, State};
use crate::objects::Object;

const DISRUPTED: &str = "karpenter.sh/disrupted";

fn one_at_a_time(pool: Value) -> Value {
    pool.set("spec.disruption.budgets", json!([{"nodes": "1"}]))
}

fn requested(pod: &Value) -> i64 {
    pod.millicores("/spec/containers/0/resources/requests/cpu")
}

/// How many more pods of this size the scheduler could bind right now.
fn open_slots(state: &State, millicores: i64) -> i64 {
    let is_open = |node: &&Value| {
        node.has("Ready") && node["spec"]["unschedulable"] != true && node.items("/spec/taints").is_empty()
    };
    let free = |node: &Value| {
        node.millicores("/status/allocatable/cpu") - state.pods_on(node.name()).map(requested).sum::<i64>()
    };
    state.nodes.values().filter(is_open).map(|node| free(node) / millicores).sum()
}

/// Checks the budget of one node, the PDB of one replica, and that capacity came first.
/// Returns how many replicas were evicted.
async fn check_safety(sandbox: &Sandbox, history: History, replicas: usize) -> usize {
    let (mut evictions, mut draining) = (0, BTreeSet::new());
    history
        .replay(sandbox, |state, object| {
            assert!(
                state.nodes.values().filter(|node| node.has_taint(DISRUPTED)).count() <= 1,
                "two nodes were disrupted at once"
            );
            if object.label("app") == "web" && state.evicts(object) {
                let is_web = |pod: &&Value| pod.label("app") == "web" && pod.is_running();
                assert_eq!(state.pods.values().filter(is_web).count(), replicas, "a second replica was disrupted");
                let must_move = if draining.insert(object.node().to_owned()) {
                    state.pods_on(object.node()).filter(is_web).count()
                } else {
                    1
                };
                assert!(
                    open_slots(state, requested(object)) >= must_move as i64,
                    "{} was evicted before there was room",
                    object.name()
                );
                evictions += 1;
            }
        })
        .await;
    evictions
}

async fn node_names(sandbox: &Sandbox) -> BTreeSet<String> {
    sandbox.list("Node").await.iter().map(|node| node.name().to_owned()).collect()
}

/// M nodes with seven 500m replicas each, and a pool that then allows every type.
async fn full_nodes(sandbox: &Sandbox, nodes: u32) {
    let filler = daemon_set("filler", "500m");
    sandbox.apply(&[
        class(),
        one_at_a_time(pool_of(&[M])),
        filler,
        deployment("web", 7 * nodes, "500m"),
        pdb("web", 1),
    ]);
    sandbox.running("web", 7 * nodes as usize).await;
    sandbox.settled(1).await;
    sandbox.kubectl("delete daemonset filler --cascade=foreground");
    sandbox.apply(&[one_at_a_time(pool("default"))]);
    assert_eq!(sandbox.launched_types(), vec![M; nodes as usize]);
}

#[tokio::test(flavor = "multi_thread")]
async fn p7_a_new_daemon_set_gets_onto_every_node() {
    let mut sandbox = Sandbox::start().await;
    let history = History::record(&sandbox).await;
    full_nodes(&sandbox, 3).await;
    sandbox.apply(&[daemon_set("agent", "1")]);
    // A repair in progress must survive the controller.
    sandbox.event("Evicted", "Evicted from").await;
    assert!(sandbox.controller.take().unwrap().signal("TERM").success());
    sandbox.start_controller(&[]);
    sandbox.settled(1).await;
    sandbox.running("web", 21).await;
    assert_eq!(sandbox.live_instances(), sandbox.list("Node").await.len());
    assert!(check_safety(&sandbox, history, 21).await >= 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn p7_a_daemon_set_that_nothing_can_fit_causes_only_an_event() {
    let sandbox = Sandbox::start().await;
    let history = History::record(&sandbox).await;
    full_nodes(&sandbox, 3).await;
    sandbox.apply(&[daemon_set("agent", "32")]);
    let event = sandbox.event("DaemonTooBig", "it requests cpu 32").await;
    assert_eq!(event["involvedObject"]["kind"], "DaemonSet");

    // A node that comes and goes shows that the settle time has passed, and that the daemon stops nothing.
    sandbox.apply(&[pod("passing", "1")]);
    sandbox.running("passing", 1).await;
    sandbox.kubectl("delete pod passing");
    sandbox.wait("the extra node has gone", async || sandbox.live_instances() == 3).await;
    assert_eq!(sandbox.launched_types(), [M, M, M, S]);
    assert_eq!(check_safety(&sandbox, history, 21).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn f3_twenty_late_daemon_sets_cause_one_round_of_replacement() {
    let sandbox = Sandbox::without_controller(&[]).await.with_controller(&["--settle-time=6s"]);
    let history = History::record(&sandbox).await;
    // 3920m and 58 pod slots on each node.
    let pool = one_at_a_time(pool_of(&["m5.xlarge"]));
    sandbox.apply(&[plain_class(), pool, deployment("web", 8, "950m"), pdb("web", 1)]);
    sandbox.running("web", 8).await;
    let full = node_names(&sandbox).await;

    sandbox.apply(&[daemon_set("first", "500m")]);
    sandbox.settled(1).await;
    let after_one = node_names(&sandbox).await;
    assert!(full.is_disjoint(&after_one));

    let launched = sandbox.instances().len();
    sandbox.apply(&(0..20).map(|index| daemon_set(&format!("late-{index}"), "70m")).collect::<Vec<_>>());
    sandbox.settled(21).await;
    sandbox.running("web", 8).await;
    let instances = sandbox.instances();
    assert!(
        instances.len() > launched && instances[launched..].iter().all(|instance| instance["state"] == "running"),
        "{instances:?}"
    );
    assert!(check_safety(&sandbox, history, 8).await > 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn repair_waits_for_protected_pods_jobs_and_bare_pods_and_names_them() {
    let sandbox = Sandbox::start().await;
    full_nodes(&sandbox, 1).await;
    let protected = deployment("protected", 1, "10m")
        .set("spec.template.metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
    sandbox.apply(&[protected, job("report", "10m"), pod("bare", "10m")]);
    let mut names = Vec::new();
    for app in ["protected", "report", "bare"] {
        names.push(sandbox.running(app, 1).await[0].name().to_owned());
    }
    sandbox.apply(&[daemon_set("agent", "1")]);
    sandbox.event("DisruptionBlocked", &format!("do-not-disrupt is set on default/{}", names[0])).await;
    sandbox.kubectl(&format!("annotate pod {} karpenter.sh/do-not-disrupt-", names[0]));
    sandbox.event("DisruptionBlocked", &format!("to finish: default/bare, default/{}", names[1])).await;
    sandbox
        .wait("the node takes no more Jobs", async || sandbox.list("Node").await[0]["spec"]["unschedulable"] == true)
        .await;
    assert_eq!((sandbox.instances().len(), sandbox.events("Evicted").await.len()), (1, 0));

    sandbox.kubectl(&format!("annotate pod {} bare sandbox.tenon.sh/finish=now", names[1]));
    sandbox.wait("the old node is gone", async || sandbox.instances()[0]["state"] == "terminated").await;
    sandbox.running("web", 7).await;
    sandbox
        .wait("every node has the daemon", async || sandbox.pods("agent").await.iter().all(Object::is_running))
        .await;
}
