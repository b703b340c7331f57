//! A node opens only when no reason to hold it is left.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tenon_model::{Hold, NodeRecord};
use tenon_planner::NodeWrite;
use tenon_planner::readiness::guard::{self, RebootGuard};
use tenon_planner::readiness::{guard_writes, holds};

use crate::fixtures::*;
use crate::world::*;

fn record(node: &Value) -> NodeRecord {
    NodeRecord::parse(&serde_json::from_value(node.clone()).unwrap()).unwrap()
}

fn write(node: &mut Value, decide: impl Fn(&NodeRecord) -> NodeWrite) {
    let patch = decide(&record(node)).merged(&record(node));
    json_patch::merge(node, &patch);
}

fn bare() -> Value {
    node("a", 2).set("status.capacity", json!({})).set("status.allocatable", json!({}))
}

#[test]
fn in_any_order_of_adding_and_lifting_it_shows_the_first_reason_that_is_left() {
    let (mut rng, mut node, mut wanted) = (Rng::with_seed(1), bare(), Vec::new());
    for _ in 0..500 {
        let (hold, adds) = (Hold::ALL[rng.usize(..8)], rng.usize(..4) == 0);
        let decide = |record: &NodeRecord| if adds { holds::add(record, hold) } else { holds::lift(record, &[hold]) };
        write(&mut node, decide);
        wanted.retain(|other| *other != hold);
        wanted.extend(adds.then_some(hold));
        let stored = record(&node);
        assert_eq!((stored.shown_hold(), stored.cordoned), (wanted.iter().min().copied(), !wanted.is_empty()));
        assert!(decide(&stored).is_empty(), "it would be written for ever");
    }
}

#[test]
fn a_cordon_that_is_not_tenons_is_neither_taken_over_nor_lifted() {
    let theirs = record(&bare().set("spec.unschedulable", true));
    assert!(holds::add(&theirs, Hold::Startup).is_empty() && holds::open(&theirs).is_empty());
    let mut kept = bare().set("metadata.annotations.tenon~sh/keep-cordoned", "true");
    write(&mut kept, |record| holds::add(record, Hold::Startup));
    write(&mut kept, holds::open);
    assert!(record(&kept).has_foreign_cordon());
}

#[test]
fn a_spell_of_not_being_ready_leaves_the_other_holds_as_they_were() {
    let brief_hold = Duration::from_secs(120);
    for hold in [Hold::Replacement, Hold::Retiring, Hold::DaemonRepair] {
        let (claim, mut node) = (serving("a", 2)[0].clone(), bare());
        write(&mut node, |record| holds::add(record, hold));
        for (ready, shown) in [("False", Hold::NotReady), ("True", hold)] {
            node = node.set("status.conditions.0.status", ready);
            let snapshot = snapshot(&[
                claim.clone(),
                node.clone(),
                profile_with(json!({"nodePools": ["default"], "onReboot": "Replace"})),
            ]);
            let seen = &snapshot.nodes[0];
            let verdict =
                RebootGuard::new(&snapshot, guard::Settings { daemon_timeout: brief_hold, brief_hold }).judge(seen);
            write(&mut node, |record| guard_writes::state(seen, record, &verdict, brief_hold, now()));
            let stored = record(&node);
            assert_eq!((stored.shown_hold(), stored.cordoned), (Some(shown), true));
            assert_eq!(stored.is_briefly_held(now()), hold == Hold::Replacement);
        }
    }
}

#[test]
fn a_node_that_is_not_ready_is_not_held_against_the_pod_that_would_make_it_so() {
    let taint = "node.kubernetes.io/not-ready";
    let down = node("a", 2)
        .set("spec.taints", json!([{"key": taint, "effect": "NoSchedule"}]))
        .set("metadata.annotations.tenon~sh/guarded", "true")
        .set(
            "status.conditions.0",
            json!({"type": "Ready", "status": "False", "lastTransitionTime": "2026-01-05T11:59:30Z"}),
        );
    let profile = profile_with(json!({"nodePools": ["default"], "onReboot": "Replace"}));
    let is_held = |waiting: Value| {
        let snapshot =
            cluster(&[serving("a", 2)[0].clone(), down.clone(), profile.clone()], &[waiting]).snapshot(now());
        let brief_hold = Duration::from_secs(120);
        let mut guard = RebootGuard::new(&snapshot, guard::Settings { daemon_timeout: brief_hold, brief_hold });
        guard.judge(&snapshot.nodes[0]).hold.is_some()
    };
    assert!(is_held(pod("web", "1")));
    assert!(!is_held(pod("operator", "1").pod("tolerations", json!([{"key": taint, "operator": "Exists"}]))));
}
