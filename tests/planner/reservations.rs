use std::sync::Arc;

use serde_json::{Value, json};
use tenon_planner::disruption;
use tenon_planner::lifecycle::{claims, reservations};
use tenon_planner::provision::review::Comparison;

use crate::fixtures::*;
use crate::world::*;

fn flexible(pool: Value) -> Value {
    buying(pool, &["reserved", "on-demand"])
}

fn in_reservation(mut objects: Vec<Value>) -> Vec<Value> {
    for object in &mut objects[..2] {
        object["metadata"]["labels"][CAPACITY_TYPE] = json!("reserved");
        object["metadata"]["labels"][RESERVATION] = json!("cr-1");
    }
    objects
}

fn two_places() -> Value {
    reserving(class(), &[("cr-1", M, 2)])
}

#[test]
fn a_reservation_is_filled_first_and_no_further() {
    let planned = plan(&[two_places(), flexible(pool("default")), deployment("web", 12, "1")]);
    assert_eq!(planned.types(), [M, "f1.m@cr-1", "f1.m@cr-1"]);
    assert!(f64::from(planned.plan.lower_bound) > 1.99 && planned.price() < 2.001, "{:?}", planned.plan);
    assert_eq!(plan(&[two_places(), deployment("web", 4, "1")]).types(), [M]);

    let reserved = planned.plan.nodes.iter().find(|node| node.offering.variant().reservation.is_some()).unwrap();
    let claim = json!(claims::for_node(&planned.snapshot, reserved));
    let labels = &claim["metadata"]["labels"];
    assert_eq!([TYPE, CAPACITY_TYPE, RESERVATION, ZONE].map(|key| &labels[key]), [M, "reserved", "cr-1", "us-east-1a"]);
    assert!(!claim["spec"].to_string().contains('@'), "{claim}");
}

#[test]
fn its_places_are_shared_by_pools_of_every_weight_and_by_the_nodes_there_are() {
    let heavy = flexible(pool("heavy")).set("spec.weight", 9).set("spec.template.metadata.labels.team", "a");
    let on = |name: &str| deployment(name, 2, "4").pod("nodeSelector", json!({"karpenter.sh/nodepool": name}));
    let objects = [two_places(), heavy, flexible(pool("default")), on("heavy"), on("default")];
    let reserved = |objects: &[Value]| plan(objects).types().iter().filter(|name| name.contains('@')).count();
    assert_eq!(reserved(&objects), 2);
    let full = in_reservation(loaded("a", M, &["4"]));
    assert_eq!(reserved(&[&objects[..], &full].concat()), 1);
    assert_eq!(reserved(&[&objects[..], &edited(full, 0, "metadata.deletionTimestamp", NOW)[..2]].concat()), 1);
}

#[test]
fn a_pod_that_a_full_reservation_leaves_out_is_told_so() {
    let only = buying(pool("default"), &["reserved"]);
    let planned = plan(&[two_places(), only.clone(), deployment("web", 3, "4")]);
    assert!(planned.unplaced() == [("web", 1)] && planned.reason().contains("reservations are full"));
    let planned = plan(&[reserving(class(), &[("cr-1", M, 0)]), only, deployment("web", 1, "4")]);
    assert!(planned.reason().contains("its capacity reservation is full"), "{}", planned.reason());
}

#[test]
fn min_values_and_a_static_pool_take_what_is_reserved() {
    let varied = json!({"key": TYPE, "operator": "Exists", "minValues": 3});
    let mut choosy = flexible(pool("default"));
    choosy["spec"]["template"]["spec"]["requirements"].as_array_mut().unwrap().push(varied);
    assert_eq!(plan(&[two_places(), choosy, deployment("web", 1, "4")]).types(), ["f1.m@cr-1"]);
    assert_eq!(forecast(&[two_places(), flexible(static_pool(&[M], 3))]).types(), [M, "f1.m@cr-1", "f1.m@cr-1"]);
}

#[test]
fn consolidation_moves_pods_into_a_reservation_and_never_out() {
    let objects = [two_places(), flexible(eager())];
    let found = consolidated(&[&objects[..], &loaded("a", M, &["4"])].concat()).found.unwrap();
    assert_eq!(found.plan.nodes[0].offering.instance_type, "f1.m@cr-1");
    let settled = [&objects[..], &in_reservation(loaded("a", M, &["1"]))].concat();
    assert!(consolidated(&settled).found.is_none());
    let full =
        [&objects[..], &in_reservation(loaded("a", M, &["4"])), &in_reservation(loaded("b", M, &["4"]))].concat();
    assert!(f64::from(Comparison::new(&snapshot(&full), UNHURRIED).fresh_price()) < 0.001);
    assert_eq!(begun(&snapshot(&[&objects[..], &in_reservation(loaded("a", M, &[]))].concat())).len(), 0);
}

#[test]
fn a_node_drifts_when_its_reservation_is_deselected_and_not_when_that_ends() {
    let mut snapshot = snapshot(&[&[flexible(eager())][..], &in_reservation(loaded("a", M, &["1"]))].concat());
    let drift = |snapshot: &_| disruption::decide(snapshot, SETTINGS).drift[0].1.clone().map(|drift| drift.reason);
    assert_eq!((drift(&snapshot), snapshot.price_of(&snapshot.nodes[0])), (None, Some(2.0.into())));
    Arc::make_mut(&mut snapshot.pools[0].terms).unselected_reservations.insert("cr-1".into());
    assert_eq!(drift(&snapshot), Some("CapacityReservationDrift"));
}

#[test]
fn the_nodes_of_a_block_go_once_it_is_expiring() {
    let ends = |class: Value| {
        let snapshot =
            snapshot(&[&[class, flexible(pool("default"))][..], &in_reservation(loaded("a", M, &["1"]))].concat());
        reservations::expiry(&snapshot, &snapshot.nodes[0]).is_some()
    };
    assert!(!ends(two_places()) && ends(two_places().set("status.capacityReservations.0.state", "expiring")));
}
