use std::collections::BTreeSet;

use serde_json::json;

use crate::fixtures::*;
use crate::world::*;

#[test]
fn free_room_on_nodes_and_claims_comes_first() {
    let planned =
        plan(&[node("theirs", 4), replica("old", "3", "theirs"), claim("coming", 2), deployment("new", 5, "1")]);
    assert_eq!(
        (planned.plan.seats.iter().map(|assignment| assignment.count).sum::<u32>(), planned.types()),
        (3, vec![S])
    );
}

#[test]
fn a_node_in_flight_keeps_room_for_its_daemons() {
    assert_eq!(plan(&[claim("coming", 2), daemon_set("agent", "600m"), pod("web", "1500m")]).types(), [M]);
}

#[test]
fn a_tight_plan_is_found_again_from_the_claims() {
    // First fit, largest first, would put 5 and 4 together and strand a 3.
    let planned_for = |name: &str, pods: serde_json::Value| {
        claim(name, 10).set("metadata.annotations", json!({"tenon.sh/planned-pods": pods.to_string()}))
    };
    let workloads = [pod("five", "5"), pod("four", "4"), deployment("three", 3, "3"), pod("two", "2")];
    let claims = [
        planned_for("a", json!({"default/five": 1, "default/three": 1, "default/two": 1})),
        planned_for("b", json!({"default/four": 1, "default/three": 2})),
    ];
    let Planned { snapshot, plan } = plan(&[workloads.as_slice(), &claims].concat());
    let seats = plan.seats.iter().map(|assignment| {
        format!(
            "{} {} {}",
            snapshot.nodes[assignment.node].name, snapshot.pending[assignment.workload].name, assignment.count
        )
    });
    assert_eq!(
        seats.collect::<BTreeSet<_>>(),
        ["a five 1", "a three 1", "a two 1", "b four 1", "b three 2"].map(String::from).into()
    );
}

#[test]
fn a_startup_hold_is_overlooked_and_any_other_cordon_is_not() {
    let cordoned = node("a", 4).set("spec.unschedulable", true);
    let held = cordoned.clone().set("metadata.annotations", json!({"tenon.sh/hold": "Startup"}));
    assert_eq!(plan(&[claim("a", 4), held, pod("web", "1")]).types(), [""; 0]);
    assert_eq!(plan(&[claim("a", 4), cordoned, pod("web", "1")]).types(), [S]);
}

#[test]
fn an_undeclared_taint_causes_no_launch_while_the_node_is_new() {
    let launches = |released: &str| {
        let tainted = node("a", 4).set("spec.taints", json!([{"key": "agent-not-ready", "effect": "NoSchedule"}]));
        plan(&[with_condition(claim("a", 4), "Initialized", "Initialized", released), tainted, pod("web", "1")])
            .plan
            .nodes
            .len()
    };
    assert_eq!((launches("2026-01-05T11:59:00Z"), launches(LONG_AGO)), (0, 1));
}

#[test]
fn the_pods_of_a_leaving_node_need_room_elsewhere() {
    let [claim, node] = serving("old", 4);
    let leaving = with_condition(claim, "DisruptionReason", "DaemonRepair", LONG_AGO);
    assert_eq!(plan(&[leaving, node, replica("a", "1", "old"), replica("b", "2", "old")]).types(), [M]);
}

#[test]
fn a_large_pod_whose_room_was_taken_displaces_small_ones_into_the_pieces() {
    // Each node was planned with four small pods, and one of each has gone elsewhere.
    let planned = |name: &str| {
        claim(name, 4).set("metadata.annotations", json!({"tenon.sh/planned-pods": r#"{"default/small":3}"#}))
    };
    assert_eq!(plan(&[planned("a"), planned("b"), deployment("small", 6, "1"), pod("large", "2")]).types(), [""; 0]);
}

#[test]
fn a_taint_on_a_new_node_that_already_has_a_workload_is_taken_at_its_word() {
    let tainted = node("a", 4).set("spec.taints", json!([{"key": "broken", "effect": "NoSchedule"}]));
    let released = with_condition(claim("a", 4), "Initialized", "Initialized", "2026-01-05T11:59:00Z");
    assert_eq!(plan(&[released, tainted, replica("old", "1", "a"), pod("new", "1")]).types(), [S]);
}

#[test]
fn a_pod_that_is_being_resized_holds_the_most_that_it_has_been_given() {
    let held = |wanted: &str, allocated: &str, applied: &str, reason: &str| {
        let status = |name: &str| {
            json!([{
                "name": name, "image": "pause", "imageID": "", "ready": true, "restartCount": 0,
                "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": applied}},
            }])
        };
        let resized = replica("old", "0", "a")
            .pod("containers", json!([container("main", wanted)]))
            .pod("initContainers", json!([container("sidecar", wanted).set("restartPolicy", "Always")]))
            .set("status.containerStatuses", status("main"))
            .set("status.initContainerStatuses", status("sidecar"))
            .set("status.conditions", json!([{"type": "PodResizePending", "status": "True", "reason": reason}]));
        16 - snapshot(&[node("a", 16), resized]).nodes[0].free().cpu / 1000
    };
    assert_eq!([held("1", "1", "3", ""), held("1", "3", "1", ""), held("5", "1", "1", "Deferred")], [6, 6, 10]);
    assert_eq!(held("64", "1", "1", "Infeasible"), 2);
}
