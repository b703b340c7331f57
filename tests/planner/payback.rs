//! A move must pay for its evictions in the time that its layout is likely to last.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tenon_model::{RecentEvictions, Snapshot};
use tenon_planner::Config;
use tenon_planner::disruption::consolidation::Search;

use crate::fixtures::*;
use crate::world::*;

/// Replacing `a` saves $1 an hour, of which 6 cents are the least that any move must.
fn oversized(kind: &str, owners: [&str; 2]) -> Vec<Value> {
    let pod = |(index, owner)| owned_by(replica(&format!("pod-{index}"), "500m", "a"), kind, owner);
    [eager()].into_iter().chain(priced("a", M)).chain(owners.into_iter().enumerate().map(pod)).collect()
}

fn replicas() -> Snapshot {
    snapshot(&oversized("ReplicaSet", ["web", "web"]))
}

fn moves_at(snapshot: &Snapshot, eviction_price: f64) -> bool {
    let mut config = Config::new(UNHURRIED);
    config.eviction_price = eviction_price;
    Search::default().resume(snapshot, &config).found.is_some()
}

fn after_eviction(mut snapshot: Snapshot, seconds_ago: u64, born_after: u64) -> Snapshot {
    let (evicted, mut evictions) = (now() - Duration::from_secs(seconds_ago), RecentEvictions::default());
    let pod = Arc::make_mut(&mut snapshot.nodes[0].pods[0]);
    pod.created = evicted + Duration::from_secs(born_after);
    evictions.note(pod, evicted);
    snapshot.pools[0].evictions = Arc::new(evictions);
    snapshot
}

#[test]
fn the_saving_of_eight_steady_hours_must_cover_the_evictions() {
    assert_eq!([3.7, 3.8].map(|price| moves_at(&replicas(), price)), [true, false]);
}

#[test]
fn a_lone_replica_and_a_statefulsets_pod_cost_four_times_as_much() {
    for objects in [oversized("ReplicaSet", ["one", "other"]), oversized("StatefulSet", ["db", "db"])] {
        assert_eq!([0.93, 0.95].map(|price| moves_at(&snapshot(&objects), price)), [true, false]);
    }
}

#[test]
fn shifting_demand_leaves_little_time_to_pay_back_in() {
    let moves = |levels| [0.02, 0.06, 0.1].map(|price| moves_at(&with_demand(replicas(), levels), price));
    assert_eq!(moves(FALLING), [true, false, false]);
    assert_eq!(moves(RISING), [true, false, false]);
    assert_eq!(moves(&[(3600, 100)]), [true; 3]);
    // A day after its last shift, demand is trusted again.
    assert_eq!(moves(&[(90_000, 100), (86_400, 90)]), [true; 3]);
}

#[test]
fn in_a_fall_a_spare_node_has_more_time_as_has_each_with_attrition_off() {
    let taint = serde_json::json!([{"key": "tenon.sh/spare", "effect": "PreferNoSchedule"}]);
    let spare = snapshot(&edited(oversized("ReplicaSet", ["web", "web"]), 2, "spec.taints", taint));
    let moves = |levels| [0.02, 0.06, 0.1].map(|price| moves_at(&with_demand(spare.clone(), levels), price));
    assert_eq!([FALLING, RISING].map(moves), [[true, true, false], [true, false, false]]);
    let moves_unworn = |price: f64| {
        let mut config = Config::new(UNHURRIED);
        (config.eviction_price, config.attrition) = (price, false);
        Search::default().resume(&with_demand(replicas(), FALLING), &config).found.is_some()
    };
    assert_eq!([0.06, 0.1].map(moves_unworn), [true, false]);
}

#[test]
fn demand_that_has_just_been_seen_promises_five_minutes_from_the_first_second() {
    let now = replicas().now;
    let demand = tenon_model::Demand::default().shifted_to(Default::default(), now).unwrap();
    let steady = |seconds| demand.steady_for(now + std::time::Duration::from_secs(seconds)).unwrap().as_secs();
    assert_eq!([0, 1, 299, 900].map(steady), [300, 300, 300, 900]);
}

#[test]
fn a_trend_promises_the_time_of_its_last_two_shifts_and_at_most_five_minutes() {
    let slow = [(3000, 101), (2400, 95), (1800, 90), (1200, 85), (300, 80)];
    let steady = |levels| demand(levels).steady_for(now()).unwrap().as_secs();
    assert_eq!([FALLING, RISING, &slow].map(steady), [180, 180, 300]);
}

#[test]
fn a_pod_that_has_just_moved_costs_more_and_stays_unless_demand_is_new() {
    let moved = || after_eviction(replicas(), 600, 1);
    assert_eq!([0.2, 0.3].map(|price| moves_at(&moved(), price)), [true, false]);
    assert!(!moves_at(&with_demand(moved(), FALLING), 0.001));
    let at_rest_for = |seconds| moves_at(&with_demand(moved(), &[(seconds, 100)]), 0.001);
    assert_eq!([599, 600].map(at_rest_for), [true, false]);
    // An hour later it is free again, and a sibling from a later scale-up always was.
    assert!(moves_at(&with_demand(after_eviction(replicas(), 3600, 1), FALLING), 0.001));
    assert!(moves_at(&with_demand(after_eviction(replicas(), 600, 60), FALLING), 0.001));
}

#[test]
fn a_statefulsets_pod_is_known_by_its_name_however_long_it_took_to_stop() {
    let moved = after_eviction(snapshot(&oversized("StatefulSet", ["db", "db"])), 600, 300);
    assert!(!moves_at(&with_demand(moved, FALLING), 0.001));
}

#[test]
fn noise_a_single_ramp_and_an_upheaval_are_no_trend() {
    let has_trend = |levels| demand(levels).trend(now()).is_some();
    assert!(has_trend(RISING));
    assert!(!has_trend(&[(300, 100), (200, 104), (100, 97)]));
    assert!(!has_trend(&[(20, 70), (17, 80), (14, 90), (11, 100)]));
    assert!(!has_trend(&[(300, 80), (200, 90), (100, 100), (30, 33)]));
    assert!(!has_trend(&[(900, 80), (800, 90), (700, 100)]));
}

#[test]
fn a_node_whose_pods_have_just_changed_takes_moved_ones_only_while_demand_has_a_trend() {
    let patient = eager().set("spec.disruption.consolidateAfter", "1m");
    let mut busy = snapshot(&[vec![patient], loaded("a", S, &["1500m"]), loaded("b", M, &["1500m"])].concat());
    busy.nodes[1].pods_changed = Some(now());
    assert_eq!([moves_at(&busy, 0.001), moves_at(&with_demand(busy, FALLING), 0.001)], [false, true]);
}

#[test]
fn a_rise_loses_momentum_as_its_shifts_get_rarer() {
    let momentum = |levels| demand(levels).trend(now()).unwrap().momentum;
    assert_eq!(momentum(&[(300, 80), (285, 86), (200, 92), (100, 98)]), 1.0, "a quick first shift sets no speed");
    assert!(momentum(RISING) > 0.8 && momentum(SLOWING) < 0.3, "{} {}", momentum(RISING), momentum(SLOWING));
}
