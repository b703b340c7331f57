//! The nodes that a budget holds back are replaced in rounds.

use std::time::Duration;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::world::*;

fn ago(seconds: u64) -> String {
    (now() - Duration::from_secs(seconds)).to_string()
}

fn allowing(nodes: &str) -> Vec<Value> {
    vec![eager().set("spec.disruption.budgets", json!([{"nodes": nodes}]))]
}

fn held_back(mut objects: Vec<Value>) -> Vec<Value> {
    objects[0] = with_condition(objects[0].take(), "DisruptionBlocked", "Blocked", LONG_AGO);
    edited(objects, 0, "metadata.annotations.tenon~sh/blocked-by", "Budget")
}

/// A node that was marked so many seconds ago, and perhaps has begun to evict since.
fn going(name: &str, reason: &str, marked: u64, evicting: Option<u64>) -> Vec<Value> {
    let mut objects = edited(drifted_with(name, &["3"]), 0, "metadata.annotations.tenon~sh/move", name);
    objects[0] = with_condition(objects[0].take(), "DisruptionReason", reason, &ago(marked));
    if let Some(seconds) = evicting {
        objects[0] = with_condition(objects[0].take(), "Drained", "Draining", &ago(seconds));
    }
    objects
}

fn begins_beside(others: &[Vec<Value>], node: Vec<Value>) -> bool {
    begun(&snapshot(&[allowing("3"), others.concat(), node].concat())) == ["next"]
}

fn joins(others: &[Vec<Value>]) -> bool {
    begins_beside(others, held_back(drifted_with("next", &["3"])))
}

#[test]
fn a_freed_place_waits_for_the_round_to_end_or_for_a_minute_from_its_last_stage() {
    assert!(joins(&[]));
    for reason in ["Drifted", "DaemonRepair"] {
        assert_eq!([2, 59, 60].map(|marked| joins(&[going("a", reason, marked, None)])), [false, false, true]);
        assert_eq!([59, 60].map(|evicting| joins(&[going("a", reason, 300, Some(evicting))])), [false, true]);
    }
}

#[test]
fn a_round_takes_more_nodes_until_its_marks_are_made_or_it_evicts() {
    assert!(joins(&[going("a", "Drifted", 5, None), going("b", "Drifted", 1, None)]));
    assert!(!joins(&[going("a", "Drifted", 1, Some(0))]));
    // One that has outlasted its round does not cut the next one short.
    assert!(joins(&[going("a", "Drifted", 300, Some(200)), going("b", "Drifted", 1, None)]));
}

#[test]
fn only_a_node_with_pods_that_was_held_back_waits_and_only_for_replacements() {
    let round = [going("a", "Drifted", 10, Some(5))];
    assert!(begins_beside(&round, drifted_with("next", &["3"])));
    let emptied = [round[0][..2].to_vec()];
    assert!(!joins(&emptied) && begins_beside(&emptied, held_back(drifted_with("next", &[]))));
    assert!(joins(&[going("a", "Underutilized", 10, Some(5))]));
}

#[test]
fn a_node_that_waits_says_so_and_is_still_held_back_in_the_next_pass() {
    let objects = [allowing("3"), going("a", "Drifted", 10, Some(5)), held_back(drifted_with("next", &["3"]))];
    let judgement =
        tenon_planner::disruption::judge(&snapshot(&objects.concat()), &tenon_planner::Config::new(UNHURRIED));
    let steps = format!("{:?}", judgement.decisions.steps);
    assert!(steps.contains("the budgets of NodePool default let nodes go in rounds"), "{steps}");
    assert_eq!(judgement.obstacle(1), Some(tenon_planner::disruption::ObstacleKind::Budget));
}

#[test]
fn consolidation_leaves_the_freed_places_to_the_next_round() {
    let moves =
        |pool: Vec<Value>, other: Vec<Value>| moved(&snapshot(&[pool, loaded("roomy", XL, &["3"]), other].concat()));
    let next = || held_back(drifted_with("next", &["3"]));
    assert_eq!(moves(allowing("1"), next()), [""; 0]);
    // A node that stays for another cause, or until a schedule opens, holds nothing up.
    assert_eq!(moves(allowing("1"), edited(next(), 0, "metadata.annotations.tenon~sh/blocked-by", "Pdb")), ["roomy"]);
    let frozen =
        eager().set("spec.disruption.budgets", json!([{"nodes": "1"}, {"nodes": "0", "reasons": ["Drifted"]}]));
    assert_eq!(moves(vec![frozen], next()), ["roomy"]);
}
