use serde_json::{Value, json};
use tenon_ec2::Catalog;
use tenon_planner::Options;

use crate::fixtures::*;
use crate::world::*;

fn needing_types(least: u32) -> Value {
    pool("default").pod("requirements", json!([{"key": TYPE, "operator": "Exists", "minValues": least}])).requiring(
        "karpenter.sh/capacity-type",
        "In",
        &["on-demand"],
    )
}

#[test]
fn min_values_keeps_nodes_small_enough_to_have_stand_ins() {
    let planned = plan(&[needing_types(3), deployment("web", 8, "1")]);
    assert_eq!(planned.types(), [M, M]);
    assert!(planned.plan.nodes.iter().all(|node| *node.instance_types == [M, L, XL] && node.meets_min_values));
}

#[test]
fn stand_ins_for_min_values_are_charged_to_the_limits() {
    let planned = plan(&[needing_types(2).set("spec.limits.cpu", 8), deployment("web", 6, "1")]);
    assert_eq!(planned.unplaced(), [("web", 2)]);
}

#[test]
fn strict_min_values_leaves_a_pod_pending_and_best_effort_does_not() {
    let objects = [needing_types(3), pod("big", "7")];
    assert!(
        plan(&objects).reason().contains(
            "minValues asks for 3 values of node.kubernetes.io/instance-type, more than the 2 instance types"
        )
    );
    let relaxed = Planned::with(snapshot(&objects), Options { strict_min_values: false, ..UNHURRIED });
    assert_eq!((relaxed.types(), relaxed.plan.nodes[0].meets_min_values), (vec![L], false));
}

#[test]
fn spot_claims_have_several_types_unless_no_such_node_holds_the_pod() {
    let spot = pool("default").pod("requirements", json!([])).requiring("karpenter.sh/capacity-type", "In", &["spot"]);
    let few = spot.clone().requiring("karpenter.k8s.aws/instance-family", "In", &["m5", "m5a", "m6i", "m6a", "m7i"]);
    let planned = Planned::of(snapshot_with(
        &Catalog::built_in().unwrap(),
        &[few, with_memory(deployment("web", 180, "1"), "3Gi")],
    ));
    assert!(
        planned.unplaced().is_empty() && planned.plan.nodes.iter().all(|node| node.instance_types.len() >= 5),
        "{:?}",
        planned.plan
    );
    assert_eq!(plan(&[spot, pod("big", "16")]).types(), [XL]);
}

#[test]
fn a_cost_for_each_node_buys_fewer_larger_ones() {
    let objects = [deployment("web", 14, "1")];
    assert_eq!(plan(&objects).types(), [L, M, S]);
    let licensed = Planned::with(snapshot(&objects), Options { node_cost: 0.6.into(), ..UNHURRIED });
    assert_eq!((licensed.types(), licensed.price()), (vec![XL], 8.0));
    assert!(licensed.plan.lower_bound <= 7.0.into());
}
