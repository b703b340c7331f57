//! Pools with `spec.replicas`.

use serde_json::{Value, json};
use tenon_api::keys;
use tenon_planner::Config;
use tenon_planner::disruption::{self, Step};
use tenon_planner::lifecycle::claims;
use tenon_planner::node_options::static_nodes;

use crate::fixtures::*;
use crate::world::*;

fn with_pool(pool: Value, nodes: &[Vec<Value>]) -> Vec<Value> {
    [vec![pool], nodes.concat()].concat()
}

fn surplus(objects: &[Value]) -> Vec<String> {
    let snapshot = featured(objects);
    let judgement = disruption::judge(&snapshot, &Config::new(UNHURRIED));
    judgement.surplus.iter().map(|(node, _)| snapshot.nodes[*node].name.clone()).collect()
}

#[test]
fn the_cheapest_type_that_holds_the_daemons_is_spread_over_the_zones_and_pods_use_its_room() {
    let planned = forecast(&[static_pool(&[S, M, L], 3), daemon_set("agent", "2500m"), deployment("web", 5, "1")]);
    assert_eq!((planned.types(), planned.by_zone("web"), planned.unplaced()), (vec![M; 3], [1; 3], vec![("web", 2)]));
    assert_eq!(
        (planned.reason(), planned.plan.lower_bound),
        ("NodePool default: it is a static pool", planned.plan.price())
    );

    let snapshot = &planned.snapshot;
    let claim = claims::for_static(snapshot, &static_nodes::due(snapshot)[0]);
    assert_eq!(claim.spec.node, snapshot.pools[0].source.spec.template.spec);
    assert_eq!(json!(claim.spec.resources)["requests"]["cpu"], "2500m");
}

#[test]
fn without_the_gate_or_past_the_limit_nothing_is_launched() {
    assert!(static_nodes::due(&snapshot(&[static_pool(&[S], 3)])).is_empty());
    let limited = static_pool(&[S], 10).set("spec.limits.nodes", 3);
    let deleting = edited(loaded("a", S, &[]), 0, "metadata.deletionTimestamp", NOW);
    let planned = forecast(&with_pool(limited, &[deleting, vec![claim("b", 2)]]));
    assert_eq!(planned.types(), [S]);
    let why = static_nodes::shortfall(&planned.snapshot, &planned.snapshot.pools[0]).unwrap();
    assert_eq!(why, "it cannot have its 10 replicas: its limits.nodes is 3");
}

#[test]
fn nodes_that_a_file_gives_without_their_claims_count() {
    let bare = node("a", 2).set("metadata.labels.karpenter~sh/nodepool", "default");
    assert_eq!(forecast(&[static_pool(&[S], 3), bare]).types(), [S; 2]);
}

#[test]
fn the_surplus_goes_in_order_whatever_the_budget() {
    let protected = edited(loaded("kept", M, &["1"]), 2, "metadata.annotations.karpenter~sh/do-not-disrupt", "true");
    let old = edited(loaded("old", M, &["1", "1", "1"]), 0, "spec.expireAfter", "130m");
    let unlaunched = vec![claim("unlaunched", 4).set("status", json!({}))];
    let marked = leaving(loaded("marked", M, &["1"]), "Drifted");
    let nodes = [
        protected,
        loaded("full", M, &["1", "1"]),
        loaded("light", M, &["1"]),
        old,
        loaded("empty", M, &[]),
        unlaunched,
        marked,
    ];
    let pool = |replicas| static_pool(&[M], replicas).set("spec.disruption.budgets", json!([{"nodes": "0"}]));
    assert_eq!(surplus(&with_pool(pool(0), &nodes)), ["unlaunched", "empty", "old", "light", "full", "kept"]);
    assert_eq!(surplus(&with_pool(pool(5), &nodes)), ["unlaunched"]);
    assert_eq!(surplus(&with_pool(pool(6), &nodes)), [""; 0]);
}

#[test]
fn it_is_never_emptied_or_consolidated() {
    let pool = static_pool(&[M], 3).set("spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized");
    let snapshot = featured(&with_pool(pool, &[loaded("a", M, &[]), loaded("b", M, &["1"]), loaded("c", M, &["1"])]));
    assert_eq!((steps_of(&snapshot), moved(&snapshot)), (vec![], vec![]));
}

#[test]
fn drift_keeps_to_the_lesser_of_the_budget_and_the_room_under_the_limit() {
    let nodes = ["a", "b", "c", "d"].map(|name| drifted_with(name, &["3"]));
    let count = |replicas: u32, budget: &str, limit: u32| {
        let pool =
            static_pool(&[M], replicas).set("spec.limits.nodes", limit).set("spec.disruption.budgets.0.nodes", budget);
        begun(&featured(&with_pool(pool, &nodes))).len()
    };
    assert_eq!(
        [count(4, "3", 6), count(4, "1", 6), count(4, "3", 4), count(5, "3", 6), count(3, "3", 9)],
        [2, 1, 0, 1, 0]
    );
}

#[test]
fn even_an_empty_node_stays_until_its_replacement_has_started() {
    let (pool, old) = (static_pool(&[M], 1), leaving(drifted_with("a", &[]), "Drifted"));
    let snapshot = featured(&with_pool(pool.clone(), std::slice::from_ref(&old)));
    let claim = claims::for_static(&snapshot, &static_nodes::due(&snapshot)[0]);
    assert_eq!((steps_of(&snapshot), claim.annotation(keys::REPLACES)), (vec![], Some("m")));
    let after = |new: Vec<Value>| {
        let snapshot = featured(&with_pool(
            pool.clone(),
            &[old.clone(), edited(new, 0, "metadata.annotations.tenon~sh/replaces", "m")],
        ));
        assert!(static_nodes::due(&snapshot).is_empty());
        steps_of(&snapshot)
    };
    assert_eq!([after(vec![crate::world::claim("b", 4)]), after(loaded("b", M, &[]))], [vec![], vec![Step::Remove]]);
}

#[test]
fn a_replacement_holds_the_pods_of_its_node() {
    let objects = with_pool(static_pool(&[S, M, L], 1), &[leaving(drifted_with("a", &["1500m", "1500m"]), "Drifted")]);
    let planned = forecast(&objects);
    assert_eq!((planned.types(), planned.unplaced(), steps_of(&planned.snapshot)), (vec![M], vec![], vec![]));
    let too_small = with_pool(static_pool(&[S], 1), &[drifted_with("a", &["3"])]);
    assert!(matches!(&steps_of(&featured(&too_small))[..], [Step::Report(why)] if why.contains("default/web-3")));
}

#[test]
fn an_overdue_node_goes_although_the_limit_leaves_no_room() {
    let overdue = edited(loaded("a", M, &["1"]), 0, "spec.expireAfter", "1h");
    let objects = with_pool(static_pool(&[M], 1).set("spec.limits.nodes", 1), &[overdue]);
    assert_eq!(begun(&featured(&objects)), ["a"]);
    let marked = [&objects[..1], &leaving(objects[1..].to_vec(), "Expired")].concat();
    assert!(matches!(steps_of(&featured(&marked))[..], [Step::Delete(_)]));
}
