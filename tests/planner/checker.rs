use serde_json::json;
use tenon_planner::{Assignment, Plan, checker};

use crate::fixtures::*;
use crate::world::*;

#[test]
fn each_kind_of_wrong_plan_is_refused() {
    let Planned { snapshot, plan } = plan(&[
        pool("default").set("spec.limits.cpu", 7).requiring(TYPE, "NotIn", &[XL]),
        daemon_set("agent", "500m"),
        node("tiny", 1).set("metadata.labels", json!({ZONE: "us-east-1b"})),
        deployment("web", 3, "1").pod("nodeSelector", json!({ZONE: "us-east-1b"})),
    ]);
    assert_eq!(checker::check(&snapshot, &plan), Ok(()));
    fn retype(plan: &mut Plan, name: &str, price: f64) {
        let node = &mut plan.nodes[0];
        (node.offering.instance_type, node.instance_types, node.price) =
            (name.into(), [name.into()].into(), price.into());
    }
    type Damage = fn(&mut Plan);
    let cases: [(Damage, &str); 10] = [
        (|plan| plan.nodes[0].pods[0].1 = 2, "the plan accounts for 2"),
        (|plan| plan.nodes.push(plan.nodes[0].clone()), "the plan accounts for 6"),
        (|plan| retype(plan, S, 1.0), "its pods need cpu 3500 of 2000"),
        (|plan| retype(plan, L, 4.0), "would exceed its limit on cpu"),
        (|plan| retype(plan, XL, 8.0), "its pool requires"),
        (|plan| plan.nodes[0].price = 1.5.into(), "its price is $2.0000"),
        (|plan| plan.nodes[0].daemons = [].into(), "the wrong daemons"),
        (|plan| plan.nodes[0].zones = ["us-east-1b".into(), "us-east-1c".into()].into(), "does not select it"),
        (|plan| plan.lower_bound = 3.0.into(), "the lower bound is above the price"),
        (
            |plan| (plan.nodes, plan.seats) = (vec![], vec![Assignment { node: 0, workload: 0, count: 3 }]),
            "tiny: its pods need cpu 3000 of 1000",
        ),
    ];
    for (damage, expected) in cases {
        let mut damaged = plan.clone();
        damage(&mut damaged);
        let violation = checker::check(&snapshot, &damaged).unwrap_err();
        assert!(violation.contains(expected), "{violation:?} lacks {expected:?}");
    }
}
