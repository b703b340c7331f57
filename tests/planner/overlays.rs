//! NodeOverlays.

use fastrand::Rng;
use serde_json::{Value, json};
use tenon_api::{NodeOverlay, keys};
use tenon_model::Overlay;
use tenon_planner::lifecycle::claims;

use crate::fixtures::*;
use crate::world::*;

fn price_of_m(overlays: &[Value]) -> f64 {
    forecast(&[&[pool_of(&[M]), pod("web", "1")], overlays].concat()).price()
}

fn adjusting(name: &str, by: &str) -> Value {
    overlay(name, M, json!({"priceAdjustment": by}))
}

#[test]
fn prices_are_set_or_adjusted_and_the_heaviest_overlay_alone_counts() {
    let prices = ["-0.5", "+.25", "+10%", "-90%"].map(|by| price_of_m(&[adjusting("a", by)]));
    assert_eq!(prices, [1.5, 2.25, 2.2, 0.2]);
    assert_eq!(price_of_m(&[overlay("a", M, json!({"price": "7"}))]), 7.0);
    assert_eq!(
        price_of_m(&[
            adjusting("a", "-1").set("spec.weight", 2),
            adjusting("b", "-50%"),
            adjusting("c", "+9").set("spec.weight", 1)
        ]),
        1.0
    );
    assert_eq!(plan(&[pool_of(&[M]), pod("web", "1"), adjusting("a", "-1")]).price(), 2.0, "the gate is off");
}

#[test]
fn of_free_types_the_smallest_is_bought() {
    let free = adjusting("a", "-100%").set("spec.requirements", json!([]));
    let planned = forecast(&[free, pod("web", "3")]);
    assert!(planned.types() == [M] && planned.price() < 1e-6 && planned.plan.lower_bound <= planned.plan.price());
    assert!(price_of_m(&[adjusting("a", "-5")]) < 1e-6);
}

#[test]
fn requirements_match_the_offering_and_the_pool() {
    let on = |key: &str, value: &str| {
        adjusting("a", "-1").set("spec.requirements", json!([{"key": key, "operator": "In", "values": [value]}]))
    };
    let planned = forecast(&[pool_of(&[M]), pod("web", "1"), on(ZONE, "us-east-1c")]);
    assert_eq!((planned.price(), planned.by_zone("web")), (1.0, [0, 0, 1]));
    let of_team = pool_of(&[M]).set("metadata.name", "a-team").set("spec.template.metadata.labels.team", "ml");
    for overlay in [on("team", "ml"), on("karpenter.sh/nodepool", "a-team")] {
        let planned = forecast(&[pool_of(&[M]), of_team.clone(), pod("web", "1"), overlay]);
        assert_eq!((planned.price(), planned.pools()), (1.0, vec!["a-team"]));
    }
}

#[test]
fn capacity_is_added_and_huge_pages_come_off_the_memory() {
    let (fuse, pages) = (json!({"capacity": {"example.com/fuse": 2}}), json!({"capacity": {"hugepages-2Mi": "8Gi"}}));
    let builds = deployment("build", 3, "1").pod("containers.0.resources.requests.example~com/fuse", 1);
    let planned = forecast(&[builds, overlay("a", M, fuse), overlay("b", M, pages), adjusting("c", "+1%")]);
    let claim = claims::for_node(&planned.snapshot, &planned.plan.nodes[0]);
    assert_eq!(planned.types(), [M; 2]);
    assert_eq!([keys::CAPACITY_OVERLAID, keys::PRICE_OVERLAID].map(|key| claim.annotation(key)), [Some("true"); 2]);
    assert_eq!(planned.snapshot.pools[0].instance_type(M).unwrap().allocatable.memory >> 30, 8);
}

#[test]
fn the_second_of_equal_weight_is_left_out_whole_and_in_every_pool() {
    let other = pool("other").set("spec.template.metadata.labels.team", "ml");
    let narrow = adjusting("b", "-1").set("spec.requirements", json!([{"key": "team", "operator": "Exists"}]));
    let wide = adjusting("a", "+1").set("spec.capacity", json!({"example.com/fuse": 1}));
    let apart = overlay("0", S, json!({"capacity": {"example.com/fuse": 1}}));
    let cluster = featured_cluster(&[pool("default"), other, narrow, wide, apart], &[]);
    let refused = Vec::from_iter(cluster.refused_overlays());
    assert!(
        matches!(&refused[..], [(name, ("Conflict", why))] if name == "a" && why.contains("NodeOverlay b")),
        "{refused:?}"
    );
    let known = cluster.snapshot(now()).pools[0].instance_type(M).unwrap().clone();
    assert_eq!((f64::from(known.offerings[0].price), known.capacity.get("example.com/fuse")), (2.0, 0));
}

#[test]
fn mistakes_are_named() {
    let cases = [
        (json!({"price": "1", "priceAdjustment": "-1"}), "spec.priceAdjustment: cannot be set beside price"),
        (json!({"priceAdjustment": "10%"}), "needs a sign"),
        (json!({"priceAdjustment": "-101%"}), "below -100%"),
        (json!({"price": "NaN"}), "not a number"),
        (json!({"price": "99999999999999999999"}), "at most"),
        (json!({"capacity": {"memory": "1Gi"}}), "spec.capacity.memory"),
        (json!({"capacity": {"vpc.amazonaws.com/efa": "1"}}), "not a resource that an overlay may set"),
    ];
    for (change, expected) in cases {
        let source: NodeOverlay = serde_json::from_value(overlay("a", M, change)).unwrap();
        let cause = Overlay::parse(&source).unwrap_err().to_string();
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn an_overlay_drifts_no_node_and_consolidation_goes_by_its_prices() {
    let settled = [vec![eager()], loaded("a", S, &["1"])].concat();
    assert_eq!(moved(&featured(&settled)), [""; 0]);
    let snapshot = featured(&[settled, vec![adjusting("cheap", "-90%")]].concat());
    assert_eq!((moved(&snapshot), begun(&snapshot)), (vec!["a".to_owned()], vec![]));
}

#[test]
fn the_bound_is_below_the_cheapest_fleet_at_overlaid_prices() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..25 {
        let (prices, pods) = ([S, M, L, XL].map(|_| f64::from(rng.u8(..40)) / 4.0), rng.usize(1..40));
        let overlays = [S, M, L, XL]
            .into_iter()
            .zip(prices)
            .map(|(name, it)| overlay(name, name, json!({"price": it.to_string()})));
        let planned = forecast(&overlays.chain([deployment("web", pods as u32, "1")]).collect::<Vec<_>>());
        let mut cheapest = vec![0.0; pods + 1];
        for count in 1..=pods {
            let with = |at: usize| prices[at] + cheapest[count.saturating_sub(2 << at)];
            cheapest[count] = (0..4).map(with).fold(f64::INFINITY, f64::min);
        }
        let (bound, best) = (f64::from(planned.plan.lower_bound), cheapest[pods]);
        assert!(
            bound <= best + 1e-4 && planned.price() <= best * 1.01 + 1e-4,
            "{prices:?} {pods}: {bound} {}",
            planned.price()
        );
    }
}
