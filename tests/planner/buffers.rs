//! CapacityBuffers.

use serde_json::{Value, json};
use tenon_planner::disruption::Step;
use tenon_planner::provision::buffers;

use crate::fixtures::*;
use crate::world::*;

fn spare(cpu: &str, replicas: u32) -> Vec<Value> {
    buffer_of(pod("spare", cpu), replicas).into()
}

/// How many pods it has, or the reason and the message of its condition.
fn resolved(spec: Value, others: &[Value]) -> Result<u32, String> {
    let cluster = featured_cluster(&[&[buffer("b", spec)], others].concat(), &[]);
    let outcome = cluster.resolve_buffer(cluster.buffers.get("default", "b").unwrap());
    outcome.map(|it| it.pods.count).map_err(|it| format!("{}: {}", it.reason, it.message))
}

#[test]
fn the_count_is_the_larger_of_replicas_and_percentage_within_the_limits() {
    let web = json!({"scalableRef": {"kind": "Deployment", "name": "web"}});
    let count = |fields: Value, scale: u32| {
        let spec = fields.set("scalableRef", web["scalableRef"].clone());
        resolved(spec, &[with_memory(deployment("web", scale, "500m"), "1Gi")]).unwrap()
    };
    let cases = [
        (json!({}), 10, 0),
        (json!({"percentage": 21}), 10, 3),
        (json!({"percentage": 20, "replicas": 5}), 10, 5),
        (json!({"percentage": 90, "replicas": 5}), 10, 9),
        (json!({"percentage": 50}), 0, 0),
        (json!({"replicas": 9, "limits": {"cpu": "2900m", "memory": "7Gi"}}), 1, 5),
        (json!({"limits": {"memory": "7Gi", "example.com/other": "1", "pods": "1"}}), 1, 7),
        (json!({"replicas": 9, "limits": {"cpu": "0"}}), 1, 0),
    ];
    for (fields, scale, expected) in cases {
        assert_eq!(count(fields.clone(), scale), expected, "{fields}");
    }
}

#[test]
fn a_buffer_that_cannot_be_resolved_names_the_cause_and_stops_no_other() {
    let template = spare("1", 1).remove(0);
    let cases = [
        (
            json!({"podTemplateRef": {"name": "no"}, "replicas": 1}),
            "PodTemplateNotFound: there is no PodTemplate default/no",
        ),
        (json!({"scalableRef": {"kind": "StatefulSet", "name": "no"}}), "ScalableRefNotFound: there is no StatefulSet"),
        (json!({"scalableRef": {"kind": "Rollout", "name": "no"}}), "ResolutionFailed: scalableRef must be"),
        (json!({"replicas": 1}), "ResolutionFailed: it has neither"),
        (json!({"podTemplateRef": {"name": "spare"}, "replicas": 2_000_000_000}), "over the limit of 100000"),
        (json!({"podTemplateRef": {"name": "spare"}, "limits": {"cpu": "lots"}}), "spec.limits.cpu"),
    ];
    for (spec, expected) in cases {
        let cause = resolved(spec.clone(), std::slice::from_ref(&template)).unwrap_err();
        assert!(cause.contains(expected), "{cause}");
        assert_eq!(forecast(&[spare("1", 1), vec![buffer("b", spec)]].concat()).types(), [S]);
    }
    assert_eq!(plan(&spare("1", 1)).types(), [""; 0], "the gate is off");
}

#[test]
fn real_pods_come_first_for_free_room_and_for_a_limit() {
    let planned_for_it =
        edited(loaded("a", S, &[]), 0, "metadata.annotations.tenon~sh/planned-pods", r#"{"default/spare (buffer)":1}"#);
    let planned = forecast(&[planned_for_it, spare("2", 1), vec![pod("web", "1")]].concat());
    assert_eq!((planned.homes("web").len(), planned.homes("spare").len()), (0, 1));
    let planned =
        forecast(&[spare("2", 5), vec![pool_of(&[S]).set("spec.limits.cpu", 4), pod("web", "1500m")]].concat());
    assert_eq!(planned.unplaced(), [("spare", 4)]);
}

#[test]
fn its_rules_hold_among_its_pods_and_with_real_ones() {
    let lonely = apart(pod("spare", "100m").set("metadata.labels.app", "web"), term("web", HOSTNAME));
    let planned = forecast(&[loaded("a", M, &["1"]), buffer_of(lonely, 2).into()].concat());
    assert_eq!((planned.types(), planned.plan.seats.len()), (vec![S; 2], 0));
}

#[test]
fn a_node_that_seats_it_is_not_empty_and_a_used_node_is_preferred() {
    let emptied = |objects: &[Vec<Value>]| {
        let snapshot = featured(&objects.concat());
        let steps = tenon_planner::disruption::decide(&snapshot, SETTINGS).steps.into_iter();
        steps
            .filter(|(_, step)| *step == Step::SetEmpty(true))
            .map(|(at, _)| snapshot.nodes[at].name.clone())
            .collect::<Vec<_>>()
    };
    let (a, b) = (loaded("a", M, &[]), loaded("b", M, &[]));
    assert_eq!(emptied(&[a.clone(), b.clone(), spare("1", 4)]), ["b"]);
    assert_eq!(emptied(&[a.clone(), b, spare("1", 0)]), ["a", "b"]);
    assert_eq!(emptied(&[a, loaded("b", M, &["1"]), spare("1", 3)]), ["a"]);
}

#[test]
fn consolidation_keeps_its_room_and_shrinks_a_node_that_has_nothing_else() {
    let two = [vec![eager().requiring(TYPE, "In", &[M])], loaded("a", M, &["1"]), loaded("b", M, &["1"])].concat();
    assert_eq!(moved(&featured(&[two.clone(), spare("1", 2)].concat())).len(), 1);
    assert_eq!(moved(&featured(&[two, spare("1", 3)].concat())).len(), 0);
    assert_eq!(moved(&featured(&[vec![eager()], loaded("a", XL, &[]), spare("1", 2)].concat())), ["a"]);
    let lonely = buffer_of(apart(pod("spare", "100m"), term("spare", HOSTNAME)), 2).into();
    assert_eq!(moved(&featured(&[vec![eager()], loaded("a", S, &[]), loaded("b", S, &[]), lonely].concat())).len(), 0);
}

#[test]
fn no_pod_is_moved_whose_successor_would_take_its_room_and_so_the_saving() {
    let outcome = |own_type: &str, home_type: &str| {
        let keep = |node| edited(node, 1, "metadata.annotations.karpenter~sh/do-not-disrupt", "true");
        // The pod fits on b, and the scheduler prefers the empty node.
        let others = [keep(loaded("b", M, &["3"])), keep(loaded("home", home_type, &[]))].concat();
        moved(&featured(&[vec![eager()], loaded("a", own_type, &["500m"]), others, spare("1700m", 1)].concat()))
    };
    assert_eq!(outcome(S, S), [""; 0]);
    // The buffer still fits, or the move pays for its new node too.
    assert_eq!([outcome(S, M), outcome(XL, S)], [["a"], ["a"]]);
}

#[test]
fn its_node_drifts_and_waits_for_the_new_room() {
    let limited = vec![pool_of(&[M]).set("spec.limits.cpu", 4)];
    assert_eq!(begun(&featured(&[limited, drifted_with("a", &["1"]), spare("1", 9)].concat())), ["a"]);
    let steps = |new: Vec<Value>| {
        steps_of(&featured(&[leaving(drifted_with("a", &[]), "Drifted"), new, spare("1", 4)].concat()))
    };
    assert_eq!([steps(vec![claim("b", 4)]), steps(loaded("b", M, &[]))], [vec![], vec![Step::Remove]]);
}

#[test]
fn it_says_how_many_have_no_room_and_does_not_pass_for_a_workload_of_its_name() {
    let snapshot = featured(&[loaded("a", M, &[]), spare("1", 5), vec![deployment("spare", 1, "1")]].concat());
    assert_eq!(buffers::standing(&snapshot), [("default/spare (buffer)".to_owned(), 2)].into());
    assert_eq!(featured(&spare("1", 10_000)).queue_time().as_secs(), 0);
}
