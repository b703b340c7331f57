//! What Tenon makes of a scheduler that is behind.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};
use tenon_cluster::Cluster;
use tenon_model::Snapshot;
use tenon_planner::lifecycle::startup;
use tenon_planner::provision::batch::Batch;
use tenon_planner::readiness::gate::GateChecker;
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

/// Whether the node may open ahead of its daemon pods, behind a queue of so many others.
fn opens_ahead(queue: usize, objects: &[Value], pods: &[Value]) -> bool {
    let snapshot = with_pods(cluster(objects, &burst(queue)), pods);
    startup::to_open_ahead(&GateChecker::new(&snapshot, Duration::from_secs(120))).contains("a")
}

fn waiting_daemons() -> [Value; 2] {
    ["logs", "metrics"].map(|name| daemon(untried(name, 2)))
}

#[test]
fn a_node_opens_ahead_of_its_daemons_only_if_each_has_a_pod_that_is_stuck_in_a_long_queue() {
    let [logs, metrics] = waiting_daemons();
    assert_eq!([249, 250].map(|queue| opens_ahead(queue, &held(), &waiting_daemons())), [false, true]);
    let beside_logs = |other: Value| opens_ahead(250, &held(), &[logs.clone(), other]);
    assert!(beside_logs(metrics.clone().pod("nodeName", "a")));
    assert!(!beside_logs(replica("other", "1", "a")));
    assert!(!beside_logs(daemon(untried("metrics", 1))));
    assert!(!beside_logs(daemon(refused().set("metadata.name", "metrics"))));
    assert!(!beside_logs(mounting(metrics.clone(), "data")));

    let nominated = metrics.set("status.nominatedNodeName", "a");
    assert!(beside_logs(nominated.clone().set("metadata.annotations", json!({tenon_api::keys::NOMINATED: "a"}))));
    assert!(!beside_logs(nominated));
}

#[test]
fn a_node_stays_held_beside_pods_that_would_ignore_a_daemons_nomination() {
    let objects = [held(), serving("elsewhere", 4).to_vec()].concat();
    let beside = |other: Value| opens_ahead(250, &objects, &[&waiting_daemons()[..], &[other]].concat());
    for other in [refused(), replica("running", "1", "elsewhere")] {
        assert_eq!([-1, 0, 1].map(|priority| beside(other.clone().pod("priority", priority))), [true, true, false]);
        assert!(!beside(other.pod("schedulerName", "other")));
    }
    let critical = |pod: Value| pod.pod("priority", 2_000_000_000).pod("priorityClassName", "system-cluster-critical");
    assert!(beside(critical(replica("dns", "1", "elsewhere"))));
    assert!(!beside(critical(refused())));
}

#[test]
fn a_node_that_waits_for_more_than_its_daemons_stays_held() {
    let opens = |objects: Vec<Value>| opens_ahead(250, &objects, &waiting_daemons());
    let with_profile = |spec: Value| [held(), vec![profile_with(spec.set("nodePools", json!(["default"])))]].concat();
    assert!(opens(with_profile(json!({}))));
    assert!(!opens(with_profile(json!({"gates": [{"daemonSet": "default/logs"}], "onReboot": "Ignore"}))));
    assert!(!opens(with_profile(json!({"onReboot": "Replace"}))));
    assert!(!opens(with_profile(json!({"daemonHeadroom": {"cpu": "100m"}}))));
    assert!(!opens(edited(held(), 1, "status.conditions", json!([{"type": "Ready", "status": "False"}]))));
    assert!(!opens(edited(held(), 0, "spec.resources.requests", json!({"nvidia.com/gpu": "1"}))));
    assert!(!opens(edited(held(), 0, "metadata.annotations.tenon~sh/replaces", "a-move")));
    assert!(!opens([held(), vec![replica("bound", "2100m", "a")]].concat()));
}

#[test]
fn pods_that_lose_their_room_are_planned_for_once_the_scheduler_has_bound_the_others() {
    let mut batch = Batch::new(Instant::now());
    let mut opens_a_batch = |waiting: usize, taken: &str| {
        let objects = [serving("a", 4).to_vec(), vec![replica("stranger", taken, "a")]].concat();
        batch.observe(&cluster(&objects, &burst(waiting)).snapshot(now()), Instant::now());
        let is_open = batch.is_open();
        batch.close(Instant::now());
        is_open
    };
    assert!(opens_a_batch(3, "1"));
    assert!(!opens_a_batch(3, "3"));
    assert!(opens_a_batch(2, "4"));
    assert!(!opens_a_batch(2, "4"));
}
