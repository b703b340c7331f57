//! Limits, domains and room are judged as they will be once a leaving node has gone.

use serde_json::{Value, json};
use tenon_planner::disruption::Step;

use crate::fixtures::*;
use crate::world::*;

const ZONE_LABEL: &str = "metadata.labels.topology~kubernetes~io/zone";

pub fn deleted(objects: Vec<Value>) -> Vec<Value> {
    edited(objects, 0, "metadata.deletionTimestamp", "2026-01-05T11:59:00Z")
}

pub fn protected(objects: Vec<Value>) -> Vec<Value> {
    edited(objects, 2, "metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}))
}

fn limited(cpus: u32) -> Vec<Value> {
    vec![pool("default").set("spec.limits.cpu", cpus)]
}

fn in_zone(objects: Vec<Value>, zone: char) -> Vec<Value> {
    let zone = format!("us-east-1{zone}");
    edited(edited(objects, 0, ZONE_LABEL, zone.as_str()), 1, ZONE_LABEL, zone)
}

fn spreading(mut objects: Vec<Value>, when_unsatisfiable: &str) -> Vec<Value> {
    let rule = json!([spread("web", ZONE, 1).set("whenUnsatisfiable", when_unsatisfiable)]);
    objects[2..].iter_mut().for_each(|pod| *pod = pod.take().pod("topologySpreadConstraints", rule.clone()));
    objects
}

#[test]
fn a_pool_at_its_limit_launches_for_a_node_that_is_leaving() {
    assert_eq!(plan(&[deleted(loaded("a", M, &["3"])), limited(4)].concat()).types(), [M]);
    assert_eq!(begun(&snapshot(&[drifted_with("a", &["3"]), limited(4)].concat())), ["a"]);
    let overdue = leaving(edited(loaded("a", M, &["3"]), 0, "spec.expireAfter", "1h"), "Expired");
    assert_eq!(steps_of(&snapshot(&[overdue, limited(4)].concat())), [], "it should wait for its replacement");
    assert!(
        consolidated(&[loaded("a", XL, &["3"]), vec![eager().set("spec.limits.cpu", 16)]].concat()).found.is_some()
    );
}

#[test]
fn pods_that_wait_for_the_limit_never_cost_another_workload_its_place() {
    let waiting = |owner: &str, cpu: &str| owned_by(pod("waiting", cpu), "ReplicaSet", owner);
    let steps = |objects: &[Vec<Value>], waiting: Value| {
        steps_of(&cluster(&[objects.concat(), limited(4)].concat(), &[waiting]).snapshot(now()))
    };
    let old = || drifted_with("a", &["2500m"]);
    for harmless in [waiting("web-2500m", "2500m"), waiting("filler", "2").pod("priority", -1)] {
        assert!(matches!(steps(&[old()], harmless.clone()).as_slice(), [Step::Begin(..)]));
        assert_eq!(steps(&[leaving(old(), "Drifted")], harmless), []);
    }
    for cpu in ["2", "3"] {
        let steps = steps(&[old()], waiting("other", cpu));
        assert!(matches!(steps.as_slice(), [Step::Report(why)] if why.contains("limit")), "{steps:?}");
    }
    // A sibling has taken the replacement, so the old node goes and the pool is back at its limit.
    let taken = edited(loaded("b", M, &["2500m"]), 0, "metadata.creationTimestamp", "2026-01-05T11:59:01Z");
    let goes = |old: Vec<Value>, created: &str| {
        let taken = edited(taken.clone(), 2, "metadata.creationTimestamp", created);
        matches!(steps(&[old, taken], waiting("web-2500m", "2500m")).as_slice(), [Step::Delete(_)])
    };
    let (moving, before, since) = (leaving(old(), "Drifted"), "2026-01-05T11:58:00Z", "2026-01-05T11:59:30Z");
    assert!(goes(moving.clone(), before) && goes(moving.clone(), since));
    // A pod that was made after the first eviction may be the move's own.
    let mut draining = moving;
    draining[0] = with_condition(draining[0].take(), "Drained", "Draining", "2026-01-05T11:59:20Z");
    assert!(goes(draining.clone(), before) && !goes(draining, since));
}

#[test]
fn no_node_is_bought_for_a_pod_that_cannot_be_evicted_until_its_end_is_near() {
    let launches = |objects: Vec<Value>| plan(&objects).plan.nodes.len();
    let old = || deleted(loaded("a", M, &["3"]));
    let with = |extra: Value| [old(), vec![extra]].concat();
    let closed = [
        pdb("web", 0),
        pdb("web", 0).set("spec.maxUnavailable", "0%"),
        pdb_with("web", 0, 0, 0).set("spec.minAvailable", "100%"),
        pdb_with("web", 1, 1, 1),
    ];
    assert_eq!(closed.map(|pdb| launches(with(pdb))), [0; 4]);
    assert_eq!([launches(old()), launches(with(pdb_with("web", 2, 2, 3))), launches(protected(old()))], [1, 1, 0]);

    let grace = |period: &str| launches(edited(protected(old()), 0, "spec.terminationGracePeriod", period));
    assert_eq!([grace("48h"), grace("5m")], [0, 1]);
    let warned = edited(protected(old()), 0, "metadata.annotations.tenon~sh/interrupted", NOW);
    assert_eq!(
        [launches(warned), launches(edited(protected(old()), 1, "status.conditions.0.status", "Unknown"))],
        [1, 1]
    );
    let moving =
        leaving(edited(protected(drifted_with("a", &["3"])), 0, "spec.terminationGracePeriod", "48h"), "Drifted");
    assert_eq!(launches(moving), 0);
}

#[test]
fn a_zone_goes_with_its_last_node_unless_a_pdb_would_keep_the_node_there() {
    let two_zones = pool("default").requiring(ZONE, "In", &["us-east-1a", "us-east-1b"]);
    let staying =
        ['a', 'b'].map(|zone| spreading(in_zone(loaded(&zone.to_string(), M, &["1", "1"]), zone), "DoNotSchedule"));
    let last = spreading(in_zone(drifted_with("c", &["1", "1"]), 'c'), "DoNotSchedule");
    let objects = [staying.concat(), last, vec![two_zones]].concat();
    assert_eq!(begun(&snapshot(&objects)), ["c"]);
    // The scheduler counts the zone until the node has gone, so both pods must be able to go at once.
    let with = |allowed: i32| begun(&snapshot(&[&objects[..], &[pdb_with("web", 6, 6 - allowed, 6)]].concat())).len();
    assert_eq!([with(1), with(2)], [0, 1]);
}

#[test]
fn a_move_keeps_the_preferences_that_a_launch_would() {
    let node = |zone: char| spreading(in_zone(loaded(&zone.to_string(), S, &["400m"]), zone), "ScheduleAnyway");
    let objects = [['a', 'b', 'c'].map(node).concat(), vec![eager()]].concat();
    assert!(consolidated(&objects).found.is_none());

    let moving = [node('a'), node('b'), leaving(node('c'), "Expired"), vec![eager()]].concat();
    assert_eq!(plan(&moving).by_zone("web-400m"), [0, 0, 1]);
    assert_eq!(steps_of(&snapshot(&moving)), [], "it should wait for the node in its zone");
    // The successor of a pod that is being drained takes free room at once.
    assert_eq!(plan(&[node('a'), node('b'), deleted(node('c'))].concat()).types(), [""; 0]);

    let wish = json!([{"weight": 1, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["us-east-1c"]}]}}]);
    let choosy =
        edited(in_zone(loaded("c", S, &["1"]), 'c'), 2, &format!("spec.affinity.nodeAffinity.{PREFERRED}"), wish);
    let merged = consolidated(&[choosy, loaded("a", M, &["1500m", "1500m"]), vec![eager()]].concat()).found.unwrap();
    let zones: Vec<&str> = merged.plan.nodes.iter().map(|node| node.offering.zone.as_str()).collect();
    assert_eq!(zones, ["us-east-1c"], "free room in another zone would have cost less");
}

#[test]
fn overdue_nodes_go_oldest_first_within_the_budget_and_never_fewer_than_one() {
    let overdue = |name: &str, lifetime: &str| edited(loaded(name, M, &["3"]), 0, "spec.expireAfter", lifetime);
    let with = |budget: &str, first: Vec<Value>| {
        let pool = pool("default").set("spec.disruption.budgets", json!([{"nodes": budget}]));
        snapshot(&[first, overdue("b", "30m"), overdue("c", "10m"), overdue("d", "1h"), vec![pool]].concat())
    };
    assert_eq!(begun(&with("2", Vec::new())), ["c", "b"]);
    assert_eq!(begun(&with("0", Vec::new())), ["c"]);
    assert_eq!(begun(&with("1", deleted(protected(loaded("a", M, &["3"]))))), ["c"]);
    let behind_one = steps_of(&with("1", leaving(overdue("a", "1h"), "Expired")));
    assert!(behind_one.iter().all(|step| matches!(step, Step::Report(_))), "{behind_one:?}");
}

#[test]
fn expiry_does_not_empty_a_pool_that_cannot_launch() {
    let overdue = || edited(loaded("a", M, &["3"]), 0, "spec.expireAfter", "1h");
    let mut broken = snapshot(&overdue());
    broken.pools[0].class_problem = Some("its image is gone".into());
    assert_eq!(begun(&broken), [""; 0]);
    let stranded =
        |waiting: &[Value]| begun(&cluster(&[overdue(), limited(0)].concat(), waiting).snapshot(now())).len();
    assert_eq!([stranded(&[]), stranded(&[pod("earlier", "3")])], [1, 0]);
}

#[test]
fn moves_that_need_their_share_of_a_limit_go_one_at_a_time() {
    let begun_under = |limit: u32| {
        let nodes = ["a", "b", "c"].map(|name| drifted_with(name, &["3"])).concat();
        begun(&snapshot(&[nodes, vec![eager().set("spec.limits.cpu", limit)]].concat())).len()
    };
    assert_eq!([12, 20, 24].map(begun_under), [1, 2, 3]);
}

#[test]
fn a_replacement_that_only_tolerant_pods_have_used_opens_when_its_move_has_ended() {
    let held = edited(
        edited(loaded("new", M, &["3"]), 1, "spec.unschedulable", true),
        1,
        "metadata.annotations.tenon~sh/hold",
        "Replacement",
    );
    let held = edited(held, 0, "metadata.annotations.tenon~sh/replaces", "m");
    assert_eq!(steps_of(&snapshot(&held)), [tenon_planner::disruption::Step::Open]);
}
