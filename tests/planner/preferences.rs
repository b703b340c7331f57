use serde_json::{Value, json};
use tenon_planner::Options;

use crate::fixtures::*;
use crate::world::*;

fn preferring_types(weighted: &[(u32, &str)]) -> Value {
    let terms = weighted.iter().map(|(weight, name)| json!({"weight": weight, "preference": {"matchExpressions": [{"key": TYPE, "operator": "In", "values": [name]}]}}));
    pod("web", "3").pod(&format!("affinity.nodeAffinity.{PREFERRED}"), terms.collect::<Value>())
}

fn rather_apart(workload: Value, key: &str) -> Value {
    workload.pod(
        &format!("affinity.podAntiAffinity.{PREFERRED}"),
        json!([{"weight": 100, "podAffinityTerm": term("web", key)}]),
    )
}

#[test]
fn node_preferences_are_tried_heaviest_first_and_then_dropped() {
    assert_eq!(plan(&[preferring_types(&[(1, XL), (9, L)])]).types(), [L]);
    assert_eq!(plan(&[preferring_types(&[(1, XL), (9, S)])]).types(), [XL]);
    assert_eq!(plan(&[preferring_types(&[(9, S)])]).types(), [M]);
    assert_eq!(plan(&[pool("default").set("spec.limits.cpu", 4), preferring_types(&[(9, XL)])]).types(), [M]);
}

#[test]
fn preferences_can_be_ignored_and_never_pass_up_free_room() {
    let ignoring =
        Planned::with(snapshot(&[preferring_types(&[(9, XL)])]), Options { respect_preferences: false, ..UNHURRIED });
    assert_eq!(ignoring.types(), [M]);
    assert_eq!(plan(&[node("roomy", 8), preferring_types(&[(9, XL)])]).types(), [""; 0]);
}

#[test]
fn only_the_pods_that_cannot_have_a_preference_give_it_up() {
    let planned = plan(&[rather_apart(deployment("web", 5, "500m"), ZONE)]);
    assert!(planned.by_zone("web").iter().all(|count| *count > 0));
    assert_eq!((planned.types(), planned.unplaced()), (vec![S, S, S], vec![]));
}

#[test]
fn a_soft_hostname_preference_never_adds_a_node() {
    let soft_spread = json!([spread("web", HOSTNAME, 1).set("whenUnsatisfiable", "ScheduleAnyway")]);
    let web = rather_apart(deployment("web", 100, "250m"), HOSTNAME).pod("topologySpreadConstraints", soft_spread);
    assert_eq!(plan(&[pool_of(&[M]), web]).types(), [M; 7]);
}

#[test]
fn a_prefer_no_schedule_pool_is_the_last_resort() {
    let reluctant = pool("reluctant").pod("taints", json!([{"key": "spare", "effect": "PreferNoSchedule"}]));
    let planned = plan(&[reluctant, pool("plain").requiring(TYPE, "In", &[M]), pod("small", "1"), pod("big", "16")]);
    let pool_of = |name: &str| &planned.snapshot.pools[planned.homes(name)[0].0.pool].name;
    assert_eq!([pool_of("small"), pool_of("big")], ["plain", "reluctant"]);
}
