//! New nodes get room for the growth that a trend promises.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::keys;
use tenon_model::{Demand, Snapshot};
use tenon_planner::lifecycle::claims;
use tenon_planner::provision::look_ahead;
use tenon_planner::{Config, Growth, Plan, PlannedNode};
use tenon_provider::Resources;

use crate::fixtures::*;
use crate::world::*;

const CREATED: &str = "metadata.creationTimestamp";

/// Six full nodes, and a daemon that takes a quarter of the smallest type. The first object is a claim.
fn full_fleet(pool: Value) -> Vec<Value> {
    let nodes = (0..6).flat_map(|index| loaded(&format!("n{index}"), XL, &["4", "4", "4", "3500m"]));
    nodes.chain([pool, daemon_set("agent", "500m")]).collect()
}

fn trickle(pool: Value, pending: Value, levels: &[(u64, i64)]) -> Snapshot {
    with_demand(snapshot(&[full_fleet(pool), vec![pending]].concat()), levels)
}

fn enlarged(snapshot: &Snapshot, is_on: bool) -> (Plan, Vec<Growth>) {
    let (mut plan, mut config) = (tenon_planner::plan(snapshot, UNHURRIED), Config::new(UNHURRIED));
    config.look_ahead = is_on;
    let growths = look_ahead::enlarge(snapshot, &mut plan, &config);
    assert_eq!(tenon_planner::checker::check(snapshot, &plan), Ok(()));
    (plan, growths)
}

fn bought(pool: Value, pending: Value, levels: &[(u64, i64)]) -> String {
    enlarged(&trickle(pool, pending, levels), true).0.nodes[0].offering.instance_type.clone()
}

#[test]
fn only_rising_demand_buys_a_larger_node() {
    let types = [RISING, FALLING, &[(300, 100)], &[]].map(|levels| bought(eager(), pod("new", "1"), levels));
    assert_eq!(types, [L, S, S, S]);
    assert!(enlarged(&trickle(eager(), pod("new", "1"), RISING), false).1.is_empty());
}

/// What is bought for a pod that came at 11:59:30 to 93 CPUs of others, if demand has had `level` since 11:50.
/// One node's claim has these fields.
fn bought_after(claim: &[(&str, &str)], level: i64) -> String {
    let objects = claim.iter().fold(full_fleet(eager()), |objects, (path, value)| edited(objects, 0, path, *value));
    let mut snapshot = cluster(&objects, &[pod("new", "1").set(CREATED, "2026-01-05T11:59:30Z")]).snapshot(now());
    let level = Resources::new(level * 1000, snapshot.requests_in(&snapshot.pools[0]).memory, 0, 0);
    snapshot.pools[0].demand = Arc::new(Demand::default().shifted_to(level, now() - Duration::from_secs(600)).unwrap());
    enlarged(&snapshot, true).0.nodes[0].offering.instance_type.clone()
}

#[test]
fn a_second_trickle_soon_after_a_launch_buys_a_larger_node_before_demand_has_shifted() {
    let launched = |time: &str| bought_after(&[(CREATED, &format!("2026-01-05T{time}Z"))], 90);
    // The second was too long ago, and the pod is left over from the plan of the third.
    assert_eq!(["11:59:00", "11:54:00", "11:59:40"].map(launched), [L, S, S]);
    let lately = (CREATED, "2026-01-05T11:59:00Z");
    assert_eq!(bought_after(&[lately, ("metadata.annotations.tenon~sh/replaces", "m")], 90), S);
    // Demand that is no higher than it was, and a burst.
    assert_eq!([95, 60].map(|level| bought_after(&[lately], level)), [S, S]);
}

#[test]
fn the_room_is_priced_apart_kept_for_a_time_and_on_every_alternative_type() {
    let snapshot = trickle(eager(), pod("new", "1"), RISING);
    let (plan, growths) = enlarged(&snapshot, true);
    assert_eq!((f64::from(growths[0].price), f64::from(plan.price())), (3.0, 4.0));
    assert!(f64::from(plan.lower_bound) <= 1.0);
    assert_eq!(*plan.nodes[0].instance_types, [L, XL]);
    let until = claims::for_plan(&snapshot, &plan, &growths)[0].time(keys::GROWTH_UNTIL).unwrap();
    assert!((1..=3600).contains(&until.duration_since(now()).as_secs()));
}

#[test]
fn consolidation_spares_the_room_until_its_time_is_up() {
    let moves = |until: &str| {
        let node = edited(loaded("a", XL, &["3"]), 0, "metadata.annotations.tenon~sh/growth-until", until);
        consolidated(&[vec![eager()], node].concat()).found.is_some()
    };
    assert_eq!(["2026-01-05T12:01:00Z", "2026-01-05T11:59:00Z"].map(moves), [false, true]);
}

#[test]
fn limits_selectors_and_preferences_hold() {
    assert_eq!(bought(eager().set("spec.limits.cpu", 100), pod("new", "1"), RISING), S);
    assert_eq!(bought(eager(), pod("new", "1").requiring(TYPE, "In", &[S, M]), RISING), M);
    let wish =
        json!([{"weight": 1, "preference": {"matchExpressions": [{"key": TYPE, "operator": "In", "values": [S]}]}}]);
    let choosy = pod("new", "1").pod("affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution", wish);
    assert_eq!(bought(eager(), choosy, RISING), S);
}

/// The plan for these pods in a rise: how many nodes it had, and then each node's zone and number of pods.
fn merged(pending: Vec<Value>) -> (usize, Vec<(char, u32)>) {
    let snapshot = with_demand(snapshot(&[full_fleet(eager()), pending].concat()), RISING);
    let ((before, _), (plan, growths)) = (enlarged(&snapshot, false), enlarged(&snapshot, true));
    assert_eq!(growths.iter().map(|growth| growth.price.0).sum::<i64>(), plan.price().0 - before.price().0);
    assert!(growths.iter().all(|growth| plan.nodes[growth.node].offering.instance_type == L));
    let describe = |node: &PlannedNode| {
        (node.offering.zone.chars().last().unwrap(), node.pods.iter().map(|(_, count)| count).sum())
    };
    let mut nodes: Vec<_> = plan.nodes.iter().map(describe).collect();
    nodes.sort_unstable();
    (before.nodes.len(), nodes)
}

fn in_zone(workload: Value, letter: char) -> Value {
    workload.requiring(ZONE, "In", &[&format!("us-east-1{letter}")])
}

#[test]
fn a_node_is_dropped_if_its_pods_fit_on_one_that_was_enlarged() {
    let (free, tied) = (deployment("free", 2, "1500m"), pod("tied", "1500m"));
    assert_eq!(merged(vec![free.clone(), in_zone(tied.clone(), 'c')]), (2, vec![('c', 3)]));
    assert_eq!(merged(vec![in_zone(free, 'b'), in_zone(tied, 'c')]), (2, vec![('b', 2), ('c', 1)]));
}

#[test]
fn pods_that_must_or_would_rather_be_apart_keep_their_nodes() {
    let api = || deployment("api", 2, "1");
    let rather = json!([{"weight": 1, "podAffinityTerm": term("api", ZONE)}]);
    let over_zones = |otherwise: &str| json!([spread("api", ZONE, 1).set("whenUnsatisfiable", otherwise)]);
    for workload in [
        apart(api(), term("api", HOSTNAME)),
        api().pod(&format!("affinity.podAntiAffinity.{PREFERRED}"), rather),
        api().pod("topologySpreadConstraints", over_zones("DoNotSchedule")),
        api().pod("topologySpreadConstraints", over_zones("ScheduleAnyway")),
    ] {
        let (planned, nodes) = merged(vec![workload.clone()]);
        assert_eq!((planned, nodes.len()), (2, 2), "{workload}");
    }
}
