//! Every wait has an end, and a move begins only if its drain can finish.

use serde_json::{Value, json};
use tenon_planner::disruption::{self, Policy, Reason, Step};

use crate::fixtures::*;
use crate::world::*;

const PROTECTION: &str = "metadata.annotations.karpenter~sh/do-not-disrupt";
const MARKED: &str = "status.conditions.3.lastTransitionTime";

fn steps(parts: &[Vec<Value>]) -> Vec<Step> {
    steps_of(&snapshot(&parts.concat()))
}

fn begins(parts: &[Vec<Value>]) -> bool {
    begun(&snapshot(&parts.concat())) == ["a"]
}

fn evicted(parts: &[Vec<Value>]) -> Vec<String> {
    disruption::decide(&snapshot(&parts.concat()), SETTINGS).wave.pods.iter().map(|pod| pod.name.clone()).collect()
}

fn moving(since: &str) -> Vec<Value> {
    edited(leaving(drifted_with("a", &["3"]), "Drifted"), 0, MARKED, since)
}

fn long_empty(name: &str) -> Vec<Value> {
    edited(loaded(name, M, &[]), 0, "metadata.annotations.tenon~sh/empty-since", LONG_AGO)
}

fn starting_replacement(created: &str) -> Value {
    claim("new", 4).set("metadata.annotations.tenon~sh/replaces", "m").set("metadata.creationTimestamp", created)
}

#[test]
fn a_move_is_called_off_when_its_replacement_fails_or_it_gets_nowhere() {
    let is_called_off = |parts: &[Vec<Value>]| matches!(steps(parts).as_slice(), [Step::Abandon(_)]);
    let (lately, earlier) = ("2026-01-05T11:51:00Z", "2026-01-05T11:50:00Z");
    assert!(!is_called_off(&[moving(lately), vec![starting_replacement(lately)]]));
    assert!(is_called_off(&[moving(earlier), vec![starting_replacement(earlier)]]));
    assert!(is_called_off(&[
        moving(lately),
        vec![starting_replacement(lately).set("metadata.deletionTimestamp", NOW)]
    ]));

    let stalled = |last_change: &str| {
        let mut objects = edited(moving(LONG_AGO), 0, "status.lastPodEventTime", last_change);
        objects[0] = with_condition(objects[0].take(), "Drained", "Draining", LONG_AGO);
        is_called_off(&[objects, loaded("b", L, &["1"]), vec![pdb_with("web", 2, 2, 3)]])
    };
    assert_eq!([stalled("2026-01-05T11:31:00Z"), stalled("2026-01-05T11:30:00Z")], [false, true]);
}

#[test]
fn a_slow_replacement_outlasts_its_move_and_serves_the_next() {
    assert!(matches!(steps(&[vec![starting_replacement("2026-01-05T11:59:00Z")]]).as_slice(), [Step::Delete(_)]));
    assert_eq!(steps(&[vec![starting_replacement("2026-01-05T11:50:00Z")]]), []);
    let kept =
        || edited(drifted_with("a", &["3"]), 0, "metadata.annotations.tenon~sh/kept-until", "2026-01-05T12:03:00Z");
    let ready = edited(loaded("b", M, &[]), 0, "metadata.annotations.tenon~sh/replaces", "a.1767613800");
    let held =
        edited(edited(ready, 1, "metadata.annotations.tenon~sh/hold", "Replacement"), 1, "spec.unschedulable", true);
    assert_eq!([begins(&[kept()]), begins(&[kept(), held])], [false, true]);
}

#[test]
fn dead_nodes_whose_pods_are_terminating_go_one_at_a_time() {
    let dead = |name: &str, owner: &str| {
        let pod = owned_by(replica(&format!("{name}-0"), "1", name), owner, "web");
        let objects = edited(long_empty(name), 1, "status.conditions.0.status", "Unknown");
        [objects, vec![pod.set("metadata.deletionTimestamp", LONG_AGO)]].concat()
    };
    assert!(begins(&[dead("a", "ReplicaSet"), dead("b", "ReplicaSet"), loaded("c", M, &["3"])]));
    assert!(!begins(&[dead("a", "StatefulSet")]));
    assert!(!begins(&[
        dead("a", "ReplicaSet"),
        vec![pool("default").set("spec.disruption.budgets", json!([{"nodes": "0"}]))]
    ]));
    assert_eq!(steps(&[leaving(dead("a", "ReplicaSet"), "Empty")]), [Step::Remove]);
}

#[test]
fn a_move_evicts_what_the_api_server_would_let_it() {
    let with = |phase: &str, pdb: Value| {
        let unready = edited(moving(NOW), 2, "status", json!({"phase": phase}));
        evicted(&[unready, loaded("b", L, &["1"]), vec![pdb]]).len()
    };
    assert_eq!(with("Running", pdb_with("web", 2, 2, 3)), 1);
    assert_eq!([with("Running", pdb_with("web", 1, 2, 3)), with("Pending", pdb_with("web", 1, 2, 3))], [0, 1]);
    assert_eq!(evicted(&[moving(NOW), loaded("b", L, &["1"]), vec![pdb_with("web", 2, 2, 3)]]), [""; 0]);
}

#[test]
fn pdbs_are_checked_for_exactly_the_pods_that_the_drain_evicts() {
    let daemon = |node: &str| {
        owned_by(replica(&format!("logs-{node}"), "0", node), "DaemonSet", "logs").set("metadata.labels.app", "logs")
    };
    assert!(!begins(&[drifted_with("a", &["3"]), vec![daemon("a"), pdb_with("logs", 1, 1, 1)]]));
    assert!(begins(&[drifted_with("a", &["3"]), vec![tolerant(daemon("a")), pdb_with("logs", 1, 1, 1)]]));
    assert!(begins(&[drifted_with("a", &[]), vec![tolerant(replica("web", "1", "a")), pdb("web", 0)]]));
    // A daemon's pod has no successor, so the second node's drain would never end.
    assert!(begins(&[
        long_empty("a"),
        long_empty("b"),
        vec![daemon("a"), daemon("b"), pdb_with("logs", 2, 1, 2), eager()]
    ]));
}

#[test]
fn a_claim_expires_whatever_its_pool() {
    let overdue = || [edited(loaded("a", M, &["3"]), 0, "spec.expireAfter", "1h"), vec![node("spare", 4)]].concat();
    let cases = [
        edited(overdue(), 0, "metadata.labels", json!({})),
        edited(overdue(), 0, "metadata.labels.karpenter~sh/capacity-type", "reserved"),
        [overdue(), vec![pool("default").set("spec.replicas", 1)]].concat(),
    ];
    for objects in cases {
        assert!(matches!(steps_of(&snapshot(&objects)).as_slice(), [Step::Begin(Reason::Expired, _)]), "{objects:?}");
        assert_eq!(evicted(&[leaving(objects, "Expired")]), ["a-0"]);
    }
}

#[test]
fn protection_that_a_template_gave_is_the_nodes_to_lift() {
    let by_template = || vec![pool("default").set(&format!("spec.template.{PROTECTION}"), "true")];
    let on_claim = || edited(long_empty("a"), 0, PROTECTION, "true");
    assert!(begins(&[on_claim(), by_template()]));
    assert!(!begins(&[edited(on_claim(), 1, PROTECTION, "true"), by_template()]));
    assert!(!begins(&[on_claim()]), "a user put it on the claim");

    // The template may have changed since.
    let both = snapshot(&edited(on_claim(), 1, PROTECTION, "true"));
    let judgement = disruption::judge(&both, &tenon_planner::Config::new(UNHURRIED));
    let (_, noted) = disruption::verdicts::updates(&both, &judgement, &mut Default::default()).remove(0);
    assert!(begins(&[vec![json!(noted), node("a", 4)]]));
}

#[test]
fn nodes_in_groups_and_reservations_are_disrupted_like_any_other() {
    let steps = |field: &str, value: Value, objects: Vec<Value>| {
        let all = [vec![class().set(field, value), pool("default")], objects].concat();
        let policy = Policy { node_repair: true, ..Policy::default() };
        disruption::decide_with(&snapshot_with(&fixture_catalog(), &all), SETTINGS, &policy).steps.len()
    };
    let in_group = |objects| steps("spec.placementGroupSelector", json!({"name": "near"}), objects);
    let ours = edited(drifted_with("a", &["3"]), 0, "metadata.annotations.tenon~sh/nodeclass-generation", "1");
    let down = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": LONG_AGO});
    let unhealthy = edited(loaded("a", M, &["3"]), 1, "status.conditions.0", down);
    assert_eq!([drifted_with("a", &["3"]), ours, long_empty("a"), unhealthy].map(in_group), [1; 4]);
    let reserving = |objects| steps("spec.capacityReservationSelectorTerms", json!([{"id": "cr-1"}]), objects);
    let reserved = |objects| edited(objects, 0, "metadata.labels.karpenter~sh/capacity-type", "reserved");
    assert_eq!(
        [drifted_with("a", &["3"]), reserved(drifted_with("a", &["3"])), reserved(long_empty("a"))].map(reserving),
        [1; 3]
    );
}

#[test]
fn a_mistake_in_a_pool_disables_only_what_depends_on_it() {
    let with = |pool: Value, objects: &[Value]| {
        let mut cluster = cluster(objects, &[]);
        let pool = serde_json::from_value(pool.set("metadata.resourceVersion", u64::MAX.to_string())).unwrap();
        cluster.observe::<tenon_api::NodePool>(pool).unwrap();
        cluster.snapshot(now())
    };
    for (path, value) in
        [("spec.disruption.consolidateAfter", json!("soon")), ("spec.disruption.budgets", json!([{"nodes": "some"}]))]
    {
        let snapshot = with(pool("default").set(path, value), &[pod("web", "1")]);
        assert!(snapshot.pools[0].ignored_fields()[0].contains(path));
        assert_eq!(Planned::of(snapshot).types(), [S]);
    }
    let cannot_launch =
        with(pool("default").requiring("karpenter.sh/capacity-type", "In", &["Spot"]), &long_empty("a"));
    assert!(cannot_launch.pools[0].invalid.is_some());
    assert_eq!(begun(&cannot_launch), ["a"]);
}

#[test]
fn a_pod_that_will_never_finish_is_not_waited_for_if_nothing_is_lost() {
    let beside = |pod: Value| vec![pod.pod("nodeName", "a")];
    let pin = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]);
    let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "catalog", "uid": "1", "controller": false}]);
    let safe = |pod: Value| pod.set("metadata.annotations.cluster-autoscaler~kubernetes~io/safe-to-evict", "true");
    let movable = [
        tolerant(pod("helper", "0")).pod(&format!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"), pin),
        tolerant(pod("helper", "0")).pod("nodeSelector", json!({HOSTNAME: "a"})),
        owned_by(tolerant(pod("helper", "0")).requiring(HOSTNAME, "In", &["a"]), "Engine", "a"),
        pod("catalog", "0").set("metadata.ownerReferences", owner.clone()),
        safe(pod("bare", "0")),
        safe(owned_by(pod("report", "0"), "Job", "report")),
    ];
    for pod in movable {
        assert!(begins(&[drifted_with("a", &["3"]), beside(pod.clone())]), "{pod}");
        assert!(
            consolidated(&[loaded("a", XL, &["3"]), beside(pod.clone()), vec![eager()]].concat()).found.is_some(),
            "{pod}"
        );
    }
    let task = pod("task", "0").pod("restartPolicy", "Never").set("metadata.ownerReferences", owner);
    for pod in [pod("bare", "0"), task, tolerant(owned_by(pod("report", "0"), "Job", "report"))] {
        assert!(!begins(&[drifted_with("a", &["3"]), beside(pod.clone())]), "{pod}");
    }
    // No drain evicts this one, which may have named its node. Only a saving is not worth its loss.
    let unpinned = || beside(tolerant(pod("debug", "0")));
    assert!(begins(&[drifted_with("a", &["3"]), unpinned()]));
    assert!(consolidated(&[loaded("a", XL, &["3"]), unpinned(), vec![eager()]].concat()).found.is_none());
}

#[test]
fn pods_that_tolerate_everything_end_with_their_node_within_their_pdb() {
    let operator =
        |name: &str| edited(loaded(name, XL, &["100m"]), 2, "spec.tolerations", json!([{"operator": "Exists"}]));
    let moved = |extra: &[Value]| {
        let outcome = consolidated(&[operator("a"), operator("b"), vec![eager()], extra.to_vec()].concat());
        outcome.found.map_or(0, |found| found.nodes.len())
    };
    assert_eq!([moved(&[]), moved(&[pdb_with("web", 2, 1, 2)]), moved(&[pdb_with("web", 2, 2, 2)])], [2, 1, 0]);
    let ends = |pdb: Value| steps(&[leaving(operator("a"), "Underutilized"), loaded("b", S, &["1"]), vec![pdb]]);
    assert!(matches!(ends(pdb_with("web", 2, 1, 2)).as_slice(), [Step::Delete(_)]));
    assert_eq!(ends(pdb_with("web", 2, 2, 2)), []);
}

#[test]
fn a_node_that_cannot_be_closed_holds_up_no_other_move() {
    let job = owned_by(pod("report", "0"), "Job", "report").pod("nodeName", "b");
    let mut retiring = [drifted_with("b", &[]), vec![job]].concat();
    retiring[0] = with_condition(retiring[0].take(), "DisruptionBlocked", "Blocked", LONG_AGO);
    let wave = |others: Vec<Value>, refused: &str| {
        let mut snapshot = cluster(&[moving(NOW), retiring.clone(), others, vec![eager()]].concat(), &[]);
        snapshot.observations.set_refusal(refused, tenon_cluster::NodeChange::Cordon, Some("a policy".into()));
        let snapshot = snapshot.snapshot(now());
        (disruption::decide(&snapshot, SETTINGS).wave.pods.len(), Planned::of(snapshot).plan.nodes.len())
    };
    assert_eq!(wave(loaded("c", L, &["1"]), "b"), (1, 0));
    assert_eq!(wave(Vec::new(), "b"), (0, 1), "the room of a node that is due a hold was counted on");
    assert_eq!(wave(loaded("c", L, &["1"]), "a").0, 0);
}

#[test]
fn a_pod_that_never_finishes_terminating_keeps_no_node_from_being_consolidated() {
    let with = |end: &str| {
        let objects = edited(loaded("a", XL, &["1", "1"]), 3, "metadata.deletionTimestamp", end);
        consolidated(&[objects, vec![eager().requiring("karpenter.sh/capacity-type", "In", &["on-demand"])]].concat())
    };
    assert!(with(NOW).found.is_none() && with(LONG_AGO).found.is_some());
}

#[test]
fn a_pod_that_moves_last_is_not_planned_into_room_that_smaller_ones_would_take() {
    let removes_a = |tolerations: Value| {
        let protected = |name: &str, pods: &[&str]| {
            edited(loaded(name, M, pods), 1, "metadata.annotations.karpenter~sh/do-not-disrupt", "true")
        };
        let moving = edited(loaded("a", M, &["3", "1"]), 2, "spec.tolerations", tolerations);
        let pool = eager().requiring("karpenter.sh/capacity-type", "In", &["on-demand"]);
        consolidated(&[moving, protected("b", &["500m"]), protected("c", &["3"]), vec![pool]].concat()).found.is_some()
    };
    assert!(removes_a(json!([])) && !removes_a(json!([{"operator": "Exists"}])));
}

#[test]
fn a_node_with_only_tolerant_pods_ends_no_sooner_than_the_rest_of_its_move_begins() {
    let tolerant = leaving(
        edited(loaded("a", S, &["1"]), 2, "spec.tolerations", json!([{"operator": "Exists"}])),
        "Underutilized",
    );
    let objects =
        [tolerant, leaving(loaded("b", S, &["1"]), "Underutilized"), loaded("c", M, &["1"]), vec![eager()]].concat();
    assert_eq!(steps_of(&snapshot(&objects)), [Step::Evict, Step::Evict]);
    let begun = with_condition(objects[0].clone(), "Drained", "Draining", NOW);
    let steps = steps_of(&snapshot(&[&[begun], &objects[1..]].concat()));
    assert!(matches!(steps.as_slice(), [Step::Delete(_), Step::Evict]), "{steps:?}");
}
