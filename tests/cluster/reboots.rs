//! Gates hold on every boot, and only a new boot closes them for good.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::machines::{Nodes, STALL};
use crate::objects::Object;

pub const TAINT: &str = "example.com/network-not-ready";

pub fn gated(on_reboot: &str, effect: &str) -> Value {
    let gate = json!({"daemonSet": "default/network", "startupTaint": {"key": TAINT, "effect": effect}});
    json!({"gates": [gate], "onReboot": on_reboot})
}

pub fn network() -> Value {
    tolerant(daemon_set("network", "0"))
}

/// One node with the agent and two pods of `web`, long past its first boot.
pub async fn one_node(sandbox: &Sandbox, nodes: Nodes) -> String {
    sandbox.apply(&[network(), nodes.profile(gated("Hold", "NoSchedule")), deployment("web", 2, "500m")]);
    match nodes {
        Nodes::Launched => sandbox.apply(&[class(), pool_of(&[M])]),
        Nodes::Foreign => drop(sandbox.join(&[]).await),
    }
    let node = sandbox.running("web", 2).await[0].node().to_owned();
    sandbox.running("network", 1).await;
    sandbox.guarded(&node).await;
    node
}

/// Restarts the machine with its agent down. The agent's pod goes on saying that it is Ready.
pub async fn reboot_without_agent(sandbox: &Sandbox, node: &str, arguments: &[&str]) {
    sandbox.kubectl(&format!("annotate --overwrite pod -l app=network {STALL}=yes"));
    sandbox.reboot(node, arguments).await;
}

pub fn start_agent(sandbox: &Sandbox) {
    sandbox.kubectl(&format!("annotate pod -l app=network {STALL}-"));
}

async fn set_policy(sandbox: &Sandbox, nodes: Nodes, on_reboot: &str) {
    sandbox.apply(&[nodes.profile(gated(on_reboot, "NoSchedule"))]);
    let generations =
        "get nodeprofile default -o jsonpath={.metadata.generation}/{.status.conditions[0].observedGeneration}";
    let is_seen = async || sandbox.kubectl(generations).split_once('/').is_some_and(|(wanted, seen)| wanted == seen);
    sandbox.wait("the controller has seen the profile", is_seen).await;
}

/// Starts the agent once every other pod has been up for a clear second.
async fn start_agent_last(sandbox: &Sandbox, rebooted: Timestamp) {
    let has_restarted = |pod: &Value| {
        let started = pod.started().parse::<Timestamp>().map_or(0, |time| time.as_second());
        (rebooted.as_second()..Timestamp::now().as_second()).contains(&started)
    };
    let is_early = |pod: &&Value| ["web", "logs", "host"].contains(&pod.label("app"));
    sandbox
        .wait("the other pods are up", async || sandbox.list("Pod").await.iter().filter(is_early).all(has_restarted))
        .await;
    start_agent(sandbox);
}

pub async fn every_reboot_policy(sandbox: Sandbox, nodes: Nodes) {
    sandbox.apply(&[daemon_set("logs", "0"), daemon_set("host", "0").pod("hostNetwork", true), pdb("web", 1)]);
    let mut node = one_node(&sandbox, nodes).await;
    let speeds = [&["--not-ready", "--down=2s"][..], &[]];
    let apps = ["web", "logs", "host", "network"];
    for (policy, speed) in
        ["Ignore", "Hold", "Restart"].into_iter().flat_map(|policy| speeds.map(|speed| (policy, speed)))
    {
        set_policy(&sandbox, nodes, policy).await;
        let mut before = Vec::new();
        for app in apps {
            sandbox.running(app, if app == "web" { 2 } else { 1 }).await;
            before.push(sandbox.uids(app).await);
        }
        let rebooted = Timestamp::now();
        reboot_without_agent(&sandbox, &node, speed).await;
        if policy == "Ignore" {
            sandbox.apply(&[pod("late", "500m")]);
            sandbox.running("late", 1).await;
        } else {
            sandbox
                .node_where(&node, "is held and tainted", |node| node.hold() == "Reboot" && node.has_taint(TAINT))
                .await;
            sandbox.apply(&[pod("late", "500m")]);
            sandbox.unschedulable("late", 1).await;
        }
        start_agent_last(&sandbox, rebooted).await;
        sandbox.running("late", 1).await;
        let is_done = |node: &Value| !node["metadata"]["annotations"].to_string().contains("restartBefore");
        sandbox.guarded(&node).await;
        assert!(!sandbox.node_where(&node, "has no pod left to restart", is_done).await.has_taint(TAINT));
        for (app, before) in apps.into_iter().zip(before) {
            sandbox.running(app, before.len()).await;
            let kept = sandbox.uids(app).await.iter().filter(|uid| before.contains(uid)).count();
            let restarts = policy == "Restart" && ["web", "logs"].contains(&app);
            assert_eq!(kept, if restarts { 0 } else { before.len() }, "{app} under {policy}");
        }
        sandbox.kubectl("delete pod late");
    }
    assert_eq!(sandbox.instances().len(), 1);

    set_policy(&sandbox, nodes, "Replace").await;
    for speed in speeds {
        let spare = if nodes == Nodes::Foreign { Some(sandbox.join(&[]).await) } else { None };
        sandbox.reboot(&node, speed).await;
        let has_moved = async || sandbox.pods("web").await.iter().all(|pod| pod.is_running() && pod.node() != node);
        sandbox.wait("web has moved", has_moved).await;
        match spare {
            Some(_) => assert_eq!(sandbox.node(&node).await.hold(), "Reboot"),
            None => sandbox.wait("the old machine is gone", async || sandbox.live_instances() == 1).await,
        }
        node = sandbox.running("web", 2).await[0].node().to_owned();
        sandbox.guarded(&node).await;
    }
    assert_eq!(sandbox.instances().len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_policy_keeps_its_promise_after_slow_and_fast_reboots() {
    every_reboot_policy(Nodes::Launched.sandbox(&[]).await, Nodes::Launched).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_policy_keeps_its_promise_without_a_provider() {
    every_reboot_policy(Nodes::Foreign.sandbox(&[]).await, Nodes::Foreign).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn restarts_that_keep_the_boot_id_change_nothing() {
    let mut sandbox = Nodes::Launched.sandbox(&[]).await;
    sandbox.apply(&[
        class(),
        pool_of(&[M]),
        network(),
        Nodes::Launched.profile(gated("Restart", "NoExecute")),
        deployment("web", 50, "400m"),
    ]);
    sandbox.running("web", 50).await;
    sandbox.settled(1).await;
    let names: Vec<String> = sandbox.list("Node").await.iter().map(|node| node.name().to_owned()).collect();
    for name in &names {
        sandbox.guarded(name).await;
    }
    let (pods, held) = (sandbox.uids("web").await, sandbox.events("Held").await.len());

    // For longer than a lease may go unrenewed.
    sandbox.cloud(&["restart-api-server", "--down=20s"]);
    let history = History::record(&sandbox).await;
    let renewals =
        |sandbox: &Sandbox| sandbox.kubectl("get leases -n kube-node-lease -o jsonpath={.items[*].spec.renewTime}");
    for _ in 0..2 {
        let before = renewals(&sandbox);
        names.iter().for_each(|name| drop(sandbox.cloud(&["restart-kubelet", name])));
        sandbox
            .wait("every lease is renewed", async || renewals(&sandbox).split(' ').all(|time| !before.contains(time)))
            .await;
        sandbox.controller = None;
        sandbox.start_controller(&[]);
    }
    sandbox.apply(&[pod("big", "4")]);
    sandbox.running("big", 1).await;
    assert_eq!((names.len(), sandbox.uids("web").await, sandbox.events("Held").await.len()), (5, pods, held));
    history
        .replay(&sandbox, |_, object| {
            let is_old = names.iter().any(|name| name == object.name());
            assert!(
                !object.is_deleting() && !(is_old && (object.has_taint(TAINT) || object.is_cordoned())),
                "{object}"
            );
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_lease_closes_the_gate_and_other_peoples_cordons_stay() {
    let sandbox = Nodes::Foreign.sandbox(&["--lease-timeout=14s"]).await;
    let node = one_node(&sandbox, Nodes::Foreign).await;
    sandbox.cloud(&["restart-kubelet", &node, "--down=1h"]);
    assert!(sandbox.node_where(&node, "is held", |node| node.hold() == "StaleLease").await.has("Ready"));
    sandbox.cloud(&["restart-kubelet", &node]);
    sandbox.guarded(&node).await;

    sandbox.kubectl(&format!("cordon {node}"));
    sandbox.reboot(&node, &[]).await;
    let is_cleared = |node: &Value| {
        [node.boot_id(), "Cleared"].iter().all(|text| node["metadata"]["annotations"].to_string().contains(text))
    };
    let cleared = sandbox.node_where(&node, "has passed its gate", is_cleared).await;
    assert_eq!((cleared.is_cordoned(), cleared.hold()), (true, ""));
}

#[tokio::test(flavor = "multi_thread")]
async fn holds_never_leave_a_gates_dependency_nowhere_to_run() {
    let sandbox = Nodes::Foreign.sandbox(&["--brief-hold=2s"]).await;
    let names = [one_node(&sandbox, Nodes::Foreign).await, sandbox.join(&[]).await];
    sandbox.running("network", 2).await;
    sandbox.guarded(&names[1]).await;
    for name in &names {
        reboot_without_agent(&sandbox, name, &[]).await;
        sandbox.node_where(name, "is held", |node| node.hold() == "Reboot").await;
    }
    sandbox.apply(&[pod("operator", "1").pod("priorityClassName", "system-cluster-critical")]);
    sandbox.running("operator", 1).await;
    sandbox.event("HoldCapped", "default/operator").await;
    assert_eq!(sandbox.list("Node").await.iter().filter(|node| node.is_cordoned()).count(), 1);
}

/// Reboots five nodes ten times each while pods keep arriving. Returns how many pods were bound
/// between a node's return and its agent's, and how many in all.
async fn early_bindings(nodes: Nodes, on_reboot: &str) -> (usize, usize) {
    let sandbox = nodes.sandbox(&[]).await;
    let history = History::record(&sandbox).await;
    let agent = network().set("spec.template.metadata.annotations", json!({"sandbox.tenon.sh/start-delay-ms": "1000"}));
    sandbox.apply(&[agent, nodes.profile(json!({"gates": [{"daemonSet": "default/network"}], "onReboot": on_reboot}))]);
    for _ in (0..5).filter(|_| nodes == Nodes::Foreign) {
        sandbox.join(&[]).await;
    }
    if nodes == Nodes::Launched {
        sandbox.apply(&[class(), pool_of(&[M]), deployment("web", 5, "3")]);
        sandbox.running("web", 5).await;
    }
    let agents = sandbox.running("network", 5).await;
    let cycles = agents.iter().enumerate().map(async |(index, agent)| {
        tokio::time::sleep(Duration::from_millis(500) * index as u32).await;
        let start = async || {
            sandbox.pods("network").await.iter().find(|pod| pod.name() == agent.name()).unwrap().started().to_owned()
        };
        for _ in 0..10 {
            sandbox.guarded(agent.node()).await;
            let before = start().await;
            sandbox.reboot(agent.node(), &[]).await;
            sandbox.wait("the agent is back", async || start().await != before).await;
        }
    });
    let arrivals = async {
        let pods = Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(sandbox.client.clone());
        for index in 0_usize.. {
            let arrival = pod(&format!("arrival-{index}"), "0").set("metadata.labels.app", "arrival");
            pods.create(&Default::default(), &serde_json::from_value(arrival).unwrap()).await.unwrap();
            if let Some(old) = index.checked_sub(30) {
                pods.delete(&format!("arrival-{old}"), &DeleteParams::default().grace_period(0)).await.unwrap();
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        _ = futures::future::join_all(cycles) => {}
        () = arrivals => {}
    }
    assert_eq!(sandbox.instances().len(), 5);

    let (mut agent_boots, mut early, mut all) = (HashMap::new(), 0, 0);
    history
        .replay(&sandbox, |state, object| {
            let boot = || state.nodes[object.node()].boot_id().to_owned();
            if object.label("app") == "network"
                && state.pods.get(object.name()).is_some_and(|before| before.started() != object.started())
            {
                agent_boots.insert(object.node().to_owned(), boot());
            } else if object.label("app") == "arrival" && state.binds(object) {
                early += usize::from(agent_boots[object.node()] != boot());
                all += 1;
            }
        })
        .await;
    println!("onReboot {on_reboot}: {early} of {all} pods were bound ahead of the gate");
    (early, all)
}

#[tokio::test(flavor = "multi_thread")]
async fn no_pod_binds_ahead_of_the_gate_in_fifty_reboots() {
    let (early, all) = early_bindings(Nodes::Launched, "Hold").await;
    assert!(early == 0 && all >= 50, "{early} of {all}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retiring_node_stays_closed_through_a_restart() {
    let sandbox = Nodes::Launched.sandbox(&["--settle-time=1s"]).await;
    let node = one_node(&sandbox, Nodes::Launched).await;
    sandbox.apply(&[pod("bare", "100m")]);
    sandbox.running("bare", 1).await;
    sandbox.apply(&[pool_of(&[M]).set("spec.template.metadata.labels.version", "2")]);
    sandbox.node_where(&node, "waits for its bare pod", |node| node.hold() == "Retiring").await;

    let history = History::record(&sandbox).await;
    reboot_without_agent(&sandbox, &node, &["--not-ready", "--down=2s"]).await;
    sandbox.node_where(&node, "is held for its gate", |node| node.hold() == "Reboot").await;
    start_agent(&sandbox);
    sandbox.node_where(&node, "is only retiring again", |node| node.hold() == "Retiring").await;
    history.replay(&sandbox, |_, object| assert!(object.name() != node || object.is_cordoned(), "{object}")).await;
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn the_taint_returns_once_for_each_boot_and_never_outlasts_the_agent() {
        let mut sandbox = Nodes::Launched.sandbox(&[]).await;
        let history = History::record(&sandbox).await;
        let node = one_node(&sandbox, Nodes::Launched).await;
        for (name, is_watching) in [("third", true), ("fourth", false)] {
            sandbox.controller.take_if(|_| !is_watching);
            reboot_without_agent(&sandbox, &node, &[]).await;
            sandbox.apply(&[pod(name, "500m")]);
            if !is_watching {
                sandbox.start_controller(&[]);
            }
            sandbox.node_where(&node, "is tainted", |node| node.has_taint(TAINT)).await;
            let is_told =
                async || sandbox.events("NotBound").await.iter().any(|event| event["involvedObject"]["name"] == name);
            sandbox.wait("the pod has been planned for", is_told).await;
            // An agent may remove the taint before it is Ready.
            sandbox.kubectl(&format!("taint node {node} {TAINT}-"));
            sandbox.unschedulable(name, 1).await;
            start_agent(&sandbox);
            sandbox.running(name, 1).await;
            sandbox.guarded(&node).await;
        }

        // The agent is Ready again before Tenon has seen the reboot.
        sandbox.controller = None;
        let before = sandbox.pods("network").await.remove(0);
        sandbox.reboot(&node, &[]).await;
        sandbox
            .wait("the agent is back", async || sandbox.pods("network").await[0].started() != before.started())
            .await;
        sandbox.apply(&[pod("fifth", "500m")]);
        sandbox.start_controller(&[]);
        sandbox.running("fifth", 1).await;
        assert_eq!(sandbox.uids("network").await, [before.text("/metadata/uid")]);
        assert_eq!(sandbox.instances().len(), 1);

        let mut returns = Vec::new();
        history
            .replay(&sandbox, |state, object| {
                assert!(!object.is_deleting(), "{object}");
                if object.name() == node && object.has_taint(TAINT) && !state.nodes[&node].has_taint(TAINT) {
                    returns.push(object.boot_id().to_owned());
                }
            })
            .await;
        assert!(returns.len() == 2 && returns[0] != returns[1], "{returns:?}");
    }
}

mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn fifty_reboots_let_pods_in_when_ignored_and_few_without_the_boot_gate() {
        let (ignored, _) = early_bindings(Nodes::Launched, "Ignore").await;
        let (without_boot_gate, _) = early_bindings(Nodes::Foreign, "Hold").await;
        assert!(without_boot_gate < ignored);
    }
}
