//! What Tenon makes of a scheduler that is behind.

use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};
use tenon_cluster::Cluster;
use tenon_model::Snapshot;
use tenon_planner::readiness::queued_daemons;

use crate::fixtures::*;
use crate::world::*;

fn untried(name: &str, seconds_ago: u32) -> Value {
    pod(name, "1").set("metadata.creationTimestamp", format!("2026-01-05T11:59:{:02}Z", 60 - seconds_ago))
}

fn refused() -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    untried("refused", 30).set("status.conditions", json!([condition]))
}

fn burst(pods: usize) -> Vec<Value> {
    (0..pods).map(|index| refused().set("metadata.name", format!("web-{index}"))).collect()
}

/// Makes it a DaemonSet's pod for the node `a`.
fn daemon(pod: Value) -> Value {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let owner = pod["metadata"]["name"].as_str().unwrap().to_owned();
    owned_by(pod, "DaemonSet", &owner).pod("affinity", affinity)
}

fn observed(pods: &[Value]) -> Snapshot {
    let mut cluster = Cluster::default();
    cluster.observe(serde_json::from_str::<core::Node>(&node("a", 4).to_string()).unwrap()).unwrap();
    with_pods(cluster, pods)
}

fn with_pods(mut cluster: Cluster, pods: &[Value]) -> Snapshot {
    for pod in pods {
        let text = pod.clone().set("metadata.namespace", "default").to_string();
        cluster.observe(serde_json::from_str::<core::Pod>(&text).unwrap()).unwrap();
    }
    cluster.snapshot(NOW.parse().unwrap())
}

fn pending(pods: &[Value]) -> Vec<String> {
    observed(pods).pending.into_iter().map(|workload| workload.name).collect()
}

#[test]
fn a_scheduler_that_keeps_up_or_refuses_nothing_is_waited_for() {
    assert_eq!(pending(&[refused(), untried("new", 1)]), ["refused"]);
    assert_eq!(pending(&[untried("old", 10)]), [""; 0]);
}

#[test]
fn the_queue_behind_a_refusal_is_planned_with_it() {
    assert_eq!(pending(&[refused(), untried("new", 1), untried("old", 10)]), ["refused", "new", "old"]);
}

#[test]
fn a_pod_that_might_preempt_or_has_another_scheduler_is_left_out() {
    let (urgent, foreign) =
        (untried("urgent", 10).pod("priority", 9), untried("foreign", 10).pod("schedulerName", "other"));
    assert_eq!(pending(&[refused(), urgent, foreign]), ["refused"]);
}

#[test]
fn a_node_waits_for_its_daemons_turn_in_the_queue() {
    let timeout = |pods: &[Value]| {
        let snapshot = observed(pods);
        snapshot.daemon_timeout(&snapshot.nodes[0], Duration::from_secs(60)).as_secs()
    };
    assert_eq!((timeout(&[]), timeout(&burst(500)), timeout(&[daemon(refused())])), (60, 70, 60));
    assert_eq!(timeout(&[daemon(untried("agent", 59))]), u64::MAX);
    assert_eq!(timeout(&[daemon(untried("agent", 1).set("metadata.creationTimestamp", LONG_AGO))]), 60);
}

/// A node of four CPUs that has just joined, and two DaemonSets.
fn held() -> Vec<Value> {
    let node = node("a", 4).set("spec.unschedulable", true).set("metadata.annotations.tenon~sh/hold", "Startup");
    vec![claim("a", 4), node, daemon_set("logs", "1"), daemon_set("metrics", "1")]
}

/// The daemon pods that may go past a queue of so many others.
fn bound_past(queue: usize, objects: &[Value], pods: &[Value]) -> Vec<String> {
    let snapshot = with_pods(cluster(objects, &burst(queue)), pods);
    queued_daemons::to_bind(&snapshot).into_iter().map(|(pod, _)| pod.name.clone()).collect()
}

#[test]
fn daemons_go_past_a_long_queue_only_onto_a_new_node_that_has_room_for_them_all() {
    let pods = [daemon(untried("logs", 1)), daemon(untried("metrics", 1))];
    assert_eq!(bound_past(50, &held(), &pods), ["logs", "metrics"]);
    assert_eq!(bound_past(49, &held(), &pods), [""; 0]);
    assert_eq!(bound_past(50, &[&serving("a", 4)[..], &held()[2..]].concat(), &pods), [""; 0]);
    let beside = |other: Value| bound_past(50, &[held(), vec![other]].concat(), &pods).len();
    assert_eq!(["2", "2100m"].map(|cpu| beside(daemon_set("uncreated", cpu))), [2, 0]);
    assert_eq!(["2", "2100m"].map(|cpu| beside(replica("bound", cpu, "a"))), [2, 0]);
}

#[test]
fn a_daemon_that_the_scheduler_could_refuse_is_left_to_it() {
    let (logs, metrics) = (daemon(untried("logs", 1)), daemon(untried("metrics", 1)));
    let beside_logs = |other: Value| bound_past(50, &held(), &[logs.clone(), other]);
    assert_eq!(beside_logs(daemon(refused().set("metadata.name", "metrics"))), ["logs"]);
    assert_eq!(beside_logs(metrics.clone().pod("schedulerName", "other")), ["logs"]);
    assert_eq!(beside_logs(mounting(metrics.clone(), "data")), ["logs"]);
    assert_eq!(beside_logs(apart(metrics.clone(), term("web", HOSTNAME))), ["logs"]);
    assert_eq!(beside_logs(apart(replica("bound", "1", "a"), term("logs", ZONE))), [""; 0]);

    let elsewhere = edited(held(), 3, "spec.template.spec.nodeSelector.team", "other");
    assert_eq!(bound_past(50, &elsewhere, &[logs.clone(), metrics.clone()]), ["logs"]);

    let listening = |mut pod: Value| {
        pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        pod
    };
    assert_eq!(bound_past(50, &held(), &[listening(logs.clone()), listening(metrics.clone())]), [""; 0]);
    let tainted = edited(held(), 1, "spec.taints", json!([{"key": "starting", "effect": "NoSchedule"}]));
    let tolerant = metrics.pod("tolerations", json!([{"key": "starting", "operator": "Exists"}]));
    assert_eq!(bound_past(50, &tainted, &[logs, tolerant]), ["metrics"]);
}
