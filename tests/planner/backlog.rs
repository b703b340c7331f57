//! What Tenon makes of a scheduler that is behind.

use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};
use tenon_cluster::Cluster;
use tenon_model::Snapshot;

use crate::fixtures::*;
use crate::world::*;

fn untried(name: &str, seconds_ago: u32) -> Value {
    pod(name, "1").set("metadata.creationTimestamp", format!("2026-01-05T11:59:{:02}Z", 60 - seconds_ago))
}

fn refused() -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    untried("refused", 30).set("status.conditions", json!([condition]))
}

fn observed(pods: &[Value]) -> Snapshot {
    let mut cluster = Cluster::default();
    cluster.observe(serde_json::from_str::<core::Node>(&node("a", 4).to_string()).unwrap()).unwrap();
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
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let daemon = |pod: Value| owned_by(pod, "DaemonSet", "agent").pod("affinity", affinity.clone());
    let burst: Vec<Value> = (0..500).map(|index| refused().set("metadata.name", format!("web-{index}"))).collect();
    assert_eq!((timeout(&[]), timeout(&burst), timeout(&[daemon(refused())])), (60, 70, 60));
    assert_eq!(timeout(&[daemon(untried("agent", 59))]), u64::MAX);
    assert_eq!(timeout(&[daemon(untried("agent", 1).set("metadata.creationTimestamp", LONG_AGO))]), 60);
}
