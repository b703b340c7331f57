use serde_json::json;
use tenon_api::node_pool::BudgetReason;

use crate::fixtures::*;
use crate::world::*;

#[test]
fn the_heaviest_pool_wins_even_when_it_is_dearer() {
    let heavy = pool("heavy").set("spec.weight", 10).requiring(TYPE, "In", &[L]);
    let planned = plan(&[heavy, pool("light"), pod("web", "1"), pod("big", "12")]);
    assert_eq!((planned.pools(), planned.types()), (vec!["heavy", "light"], vec![L, XL]));
}

#[test]
fn among_equal_weights_the_cheapest_pool_wins() {
    let planned =
        plan(&[pool("a").requiring(TYPE, "In", &[S]), pool("z").requiring(TYPE, "In", &[L]), pod("web", "1")]);
    assert_eq!(planned.pools(), ["a"]);
}

#[test]
fn pods_spill_to_a_lighter_pool_at_the_limit() {
    let heavy = pool("heavy").set("spec.weight", 10).set("spec.limits.cpu", 4);
    let planned = plan(&[heavy, pool("light"), deployment("web", 6, "1")]);
    assert_eq!((planned.pools(), planned.types()), (vec!["heavy", "light"], vec![M, S]));
}

#[test]
fn limits_count_nodes_in_flight() {
    let planned = plan(&[pool("default").set("spec.limits.cpu", 6), claim("coming", 4), deployment("web", 10, "1")]);
    assert_eq!((planned.types(), planned.unplaced()), (vec![S], vec![("web", 4)]));
    assert_eq!(
        planned.reason(),
        "NodePool default: another node would exceed its limits (cpu 6, of which 2 was free before this plan)"
    );
    assert_eq!(*planned.plan.nodes[0].instance_types, [S]);
}

#[test]
fn a_limit_on_nodes_is_spent_on_large_ones() {
    let catalog = CATALOG_TEXT.replace("15,8\n", "15,30\n");
    let objects = [class(), pool("default").set("spec.limits.nodes", 2), deployment("web", 24, "1")];
    let planned = Planned::of(snapshot_with(&tenon_ec2::Catalog::parse(&catalog).unwrap(), &objects));
    assert_eq!((planned.types(), planned.unplaced()), (vec![L, XL], vec![]));
}

#[test]
fn higher_priority_goes_first_when_limits_bite() {
    let urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent").set("value", 100);
    let objects = [
        pool("default").set("spec.limits.cpu", 8),
        urgent,
        deployment("bulk", 8, "1"),
        deployment("web", 2, "3").pod("priorityClassName", "urgent"),
    ];
    assert_eq!(plan(&objects).unplaced(), [("bulk", 6)]);
}

#[test]
fn nodes_rotate_through_zones_of_equal_price() {
    let planned = plan(&[pool_of(&[S]), deployment("web", 6, "2")]);
    for zone in ["us-east-1a", "us-east-1b", "us-east-1c"] {
        assert_eq!(planned.plan.nodes.iter().filter(|node| node.offering.zone == zone).count(), 2);
    }
}

#[test]
fn an_offering_without_capacity_is_avoided() {
    let mut snapshot = snapshot(&[pool("default").requiring(ZONE, "In", &["us-east-1a"]), pod("web", "1")]);
    snapshot.unavailable.insert(Planned::of(snapshot.clone()).plan.nodes[0].offering.clone());
    assert_eq!(Planned::of(snapshot).types(), [M]);
}

#[test]
fn stand_ins_leave_out_types_whose_own_daemons_would_crowd_the_pods() {
    let heavy_on_m = daemon_set("agent", "3").pod("nodeSelector", json!({TYPE: M}));
    assert_eq!(*plan(&[pod("web", "2")]).plan.nodes[0].instance_types, [S, M]);
    assert_eq!(*plan(&[heavy_on_m, pod("web", "2")]).plan.nodes[0].instance_types, [S]);
}

#[test]
fn a_static_pool_is_never_grown() {
    assert_eq!(
        plan(&[pool("default").set("spec.replicas", 1), pod("web", "1")]).reason(),
        "NodePool default: it is a static pool"
    );
}

#[test]
fn a_claim_that_is_not_launched_yet_is_charged_for_its_largest_type() {
    let mut unlaunched = claim("coming", 2)
        .set("status", json!({}))
        .set("metadata.labels", json!({"karpenter.sh/nodepool": "default", TYPE: S}));
    unlaunched["spec"] = pool_of(&[S, M])["spec"]["template"]["spec"].clone();
    assert_eq!(
        plan(&[pool("default").set("spec.limits.cpu", 6), unlaunched, deployment("web", 6, "1")]).unplaced(),
        [("web", 2)]
    );
}

fn with_schedule(schedule: &str) -> serde_json::Value {
    pool("default").set("spec.disruption.budgets", json!([{"nodes": "1", "schedule": schedule, "duration": "30m"}]))
}

#[test]
fn a_step_in_a_schedule_runs_from_its_number_to_the_end_of_the_field() {
    let is_active = |schedule: &str, time: &str| {
        let budget = &snapshot(&[with_schedule(schedule)]).pools[0].budgets[0];
        budget.allows(BudgetReason::Drifted, 9, format!("2026-01-{time}:00Z").parse().unwrap()).is_some()
    };
    assert_eq!(["05T00:10", "05T03:10", "05T18:10"].map(|time| is_active("0 0/6 * * *", time)), [true, false, true]);
    assert_eq!(["05T01:10", "05T02:10", "05T20:10"].map(|time| is_active("0 1,10/5 * * *", time)), [true, false, true]);
    // The 4th is a Sunday, and the week ends on Saturday.
    for schedule in ["0 0 * * 1/2", "0 0 * * mon/2"] {
        assert_eq!(["04T00:10", "05T00:10", "09T00:10"].map(|time| is_active(schedule, time)), [false, true, true]);
    }
}

#[test]
fn a_schedule_that_cannot_be_read_stops_disruption_and_no_launch() {
    for schedule in ["0 25 * * *", "CRON_TZ=Europe/Berlin 0 9 * * *", "a b c d e"] {
        let planned = plan(&[with_schedule(schedule), pod("web", "1")]);
        let budgets = &planned.snapshot.pools[0].budgets;
        let allowed: Vec<_> = budgets.iter().map(|budget| budget.allows(BudgetReason::Empty, 9, now())).collect();
        assert_eq!((planned.types(), allowed), (vec![S], vec![Some(0)]));
    }
}
