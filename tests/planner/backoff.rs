//! Launches that fail or do not help are not repeated at once, and hold up no other workload.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_api::NodeClaim;
use tenon_cluster::Cluster;
use tenon_model::LaunchHistory;
use tenon_planner::Config;
use tenon_planner::lifecycle::{Cause, FreshRead, backoff, interruption, useless};
use tenon_provider::{InstanceState, NoticeKind};

use crate::fixtures::*;
use crate::world::*;

const LATELY: &str = "2026-01-05T11:59:00Z";

fn for_web(name: &str) -> Value {
    claim(name, 2).set("metadata.annotations.tenon~sh/planned-pods", r#"{"default/web":1}"#)
}

fn typed(claim: Value) -> NodeClaim {
    serde_json::from_value(claim).unwrap()
}

fn waiting(name: &str) -> Value {
    owned_by(pod(name, "1500m"), "ReplicaSet", name).set("metadata.creationTimestamp", LONG_AGO)
}

/// A node that was launched for `web` at `created` stops at `time`.
fn fail(history: &mut LaunchHistory, name: &str, created: Timestamp, time: Timestamp) {
    let claim = typed(for_web(name).set("metadata.creationTimestamp", created.to_string()));
    let deletion = interruption::react(&claim, NoticeKind::Stopping, time).deletion.unwrap();
    backoff::after_deletion(history, &cluster(&[], &[]).snapshot(time), &claim, &deletion, &Config::new(UNHURRIED));
}

fn failed_twice() -> LaunchHistory {
    let (mut history, lately) = (LaunchHistory::default(), LATELY.parse().unwrap());
    fail(&mut history, "a", lately, lately);
    fail(&mut history, "b", lately, lately);
    history
}

fn remembering(history: &LaunchHistory, mut cluster: Cluster) -> Planned {
    cluster.observations.edit_launches(|kept| kept.clone_from(history));
    Planned::of(cluster.snapshot(now()))
}

#[test]
fn any_early_end_counts_but_for_capacity_spot_and_choice() {
    let dead = FreshRead { instance: Some(InstanceState::Terminated), ..FreshRead::default() };
    let registered = || with_condition(for_web("a"), "Registered", "Registered", LONG_AGO);
    let counts = |cause: Cause, claim: Value, fresh: &FreshRead| {
        let (claim, mut history) = (typed(claim), LaunchHistory::default());
        let deletion = cause.confirm(&claim, fresh, now()).unwrap();
        backoff::after_deletion(&mut history, &snapshot(&[]), &claim, &deletion, &Config::new(UNHURRIED));
        history != LaunchHistory::default()
    };
    let failures = [
        Cause::InstanceGone,
        Cause::NodeGone,
        Cause::NodeDeleted,
        Cause::NotLaunched(Duration::ZERO),
        Cause::Notice(NoticeKind::Stopping),
    ];
    for cause in failures {
        assert!(counts(cause.clone(), registered(), &dead), "{cause}");
        assert!(!counts(cause, with_condition(registered(), "Initialized", "Initialized", NOW), &dead));
    }
    for cause in [Cause::NoCapacity(String::new()), Cause::Notice(NoticeKind::SpotInterruption), Cause::NodeDeleted] {
        assert!(!counts(cause.clone(), registered(), &fresh(&[])), "{cause}");
    }
}

#[test]
fn the_gap_grows_once_for_each_round() {
    let (mut history, mut gaps, mut time) = (LaunchHistory::default(), Vec::new(), now());
    for round in 0..6 {
        let created = time;
        time += Duration::from_secs(1);
        fail(&mut history, &round.to_string(), created, time);
        let counted = history.clone();
        fail(&mut history, "sibling", created, time);
        assert_eq!(history, counted, "a sibling counted again");
        gaps.push(history.pools["default"].setbacks["default/web"].backoff.until.duration_since(time).as_secs());
    }
    assert_eq!(gaps, [0, 225, 675, 1575, 1800, 1800]);
}

#[test]
fn only_the_workload_whose_nodes_failed_waits_and_it_is_told_why() {
    let planned = remembering(&failed_twice(), cluster(&[], &[waiting("web"), waiting("other")]));
    assert_eq!((planned.unplaced(), planned.homes("other").len()), (vec![("web", 1)], 1));
    assert!(planned.reason().contains("stop"), "{}", planned.reason());
}

#[test]
fn an_edit_of_the_pool_or_a_node_that_runs_the_workload_ends_the_wait() {
    for (path, value) in [("metadata.generation", json!(2)), ("metadata.uid", json!("another"))] {
        let edited = cluster(&[pool("default").set(path, value)], &[waiting("web")]);
        assert_eq!(remembering(&failed_twice(), edited).unplaced(), []);
    }
    for (opened, owner, remains) in [(LONG_AGO, "web", true), (NOW, "other", true), (NOW, "web", false)] {
        let claim = with_condition(claim("c", 2), "Initialized", "Initialized", opened);
        let pod = owned_by(replica("pod", "1", "c"), "ReplicaSet", owner);
        let mut history = failed_twice();
        backoff::review(&mut history, &snapshot(&[claim, node("c", 2), pod]));
        assert_eq!(history.pools["default"].setbacks.contains_key("default/web"), remains, "{opened} {owner}");
    }
}

#[test]
fn a_new_node_that_cannot_take_its_pod_is_noticed_with_the_cause() {
    let settled = "2026-01-05T11:54:00Z";
    let claim = with_condition(for_web("a"), "Registered", "Registered", settled);
    let claim = with_condition(claim, "Initialized", "Initialized", settled).set("metadata.creationTimestamp", settled);
    let causes = |node: Value, more: &[Value]| {
        let objects = [&[claim.clone(), node], more].concat();
        let Planned { snapshot, plan } = Planned::of(cluster(&objects, &[waiting("web")]).snapshot(now()));
        let found = useless::find(&snapshot, &plan, &Config::new(UNHURRIED));
        found.into_iter().map(|useless| useless.cause.unwrap()).collect::<Vec<_>>()
    };
    let tainted = node("a", 2).set("spec.taints", json!([{"key": "surprise", "effect": "NoSchedule"}]));
    assert_eq!(causes(tainted, &[]), ["a has the taint surprise:NoSchedule"]);
    let small = causes(node("a", 2).set("status.allocatable.cpu", "1"), &[]);
    assert_eq!(small, ["the pod requests cpu 1500m, and a has 1 beside its daemons and static pods"]);
    let rival = owned_by(replica("rival", "1", "a"), "ReplicaSet", "rival");
    assert_eq!([causes(node("a", 2), &[]), causes(node("a", 2), &[rival])], [[""; 0]; 2]);
}
