//! Capacity reservations and blocks, from their first instance to their end.

use serde_json::{Value, json};

use super::rig::{ALERT, Rig, case, instance_id, with_class};
use crate::fixtures::*;
use crate::harness::succeeded;
use crate::objects::Object;

fn selecting(name: &str, term: Value, capacity_types: &[&str], pods: u32) -> Vec<Value> {
    let mut objects = with_class(name, "m5.large", json!({"capacityReservationSelectorTerms": [term]}));
    objects[1] = buying(objects[1].take(), capacity_types);
    objects[2] = objects[2].take().set("spec.replicas", pods);
    objects
}

async fn capacity_types(rig: &Rig, pool: &str) -> Vec<String> {
    let mut all: Vec<String> = rig.claims_of(pool).await.iter().map(|it| it.label(CAPACITY_TYPE).to_owned()).collect();
    all.sort();
    all
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reservation_fills_ends_and_is_deselected() {
    let mut rig = Rig::start(&ALERT).await;
    rig.front.reserve("cr-1", 2, json!({"Tags": [{"Key": "team", "Value": "a"}]}));
    rig.front.reserve("cr-2", 9, json!({"Tags": [{"Key": "team", "Value": "a"}], "OwnerId": "999999999999"}));
    rig.front.reserve("cr-3", 9, json!({"Tags": [{"Key": "team", "Value": "a"}], "ends_in": -1}));
    let term = json!({"tags": {"team": "a"}, "ownerID": "123456789012"});
    rig.apply(&selecting("web", term, &["reserved", "on-demand"], 3));
    let instances = rig.outcome("web", 3).await;
    assert_eq!(capacity_types(&rig, "web").await, ["on-demand", "reserved", "reserved"]);
    let plain = instances.iter().find(|instance| instance["CapacityReservationId"].is_null()).unwrap();
    assert_eq!(plain["CapacityReservationSpecification"]["CapacityReservationPreference"], "none");
    assert_eq!(rig.events("InsufficientCapacity").await.len(), 0);
    let class = rig.class_where("web", |class| class.has("CapacityReservationsReady")).await;
    assert_eq!(class.items("/status/capacityReservations").iter().map(|it| &it["id"]).collect::<Vec<_>>(), ["cr-1"]);
    let plan: Value = serde_json::from_str(&succeeded(rig.tenon(&["plan", "-o=json"]))).unwrap();
    let fresh = plan.items("/cluster/fresh/nodes").iter().filter(|node| node["capacityReservation"] == "cr-1");
    assert_eq!(fresh.count(), 2, "{plan}");

    // Its instances outlast it, and so do their nodes.
    rig.front.ask("reserve", json!({"name": "cr-1", "State": "cancelled"}));
    rig.wait("all are on demand", async || capacity_types(&rig, "web").await == ["on-demand"; 3]).await;
    rig.after_calls("DescribeCapacityReservations", 2).await;
    assert_eq!(rig.kubectl(&format!("get nodes -l {RESERVATION} -o name")), "");
    assert_eq!(rig.outcome("web", 3).await.len(), 3);

    // Another account takes the place between two looks.
    rig.front.reserve("cr-4", 1, json!({}));
    rig.inject(json!({"when": {"fleet": true, "type": "m5.large"}, "code": "ReservationCapacityExceeded", "times": 1}));
    rig.apply(&selecting("late", json!({"id": "cr-4"}), &["reserved", "on-demand"], 1));
    assert!(rig.outcome("late", 1).await[0]["CapacityReservationId"].is_null());

    rig.front.reserve("cr-5", 1, json!({"Tenancy": "dedicated"}));
    rig.apply(&selecting("only", json!({"id": "cr-5"}), &["reserved"], 2));
    rig.event("NoNodeFits", "reservation").await;
    rig.wait("one runs", async || rig.pods("only").await.iter().any(Object::is_running)).await;
    let claim = rig.claims_of("only").await.remove(0);
    assert_eq!([claim.label(RESERVATION), claim.label(TENANCY)], ["cr-5", "dedicated"]);
    rig.patch("ec2nodeclass/only", &[], json!({"spec": {"capacityReservationSelectorTerms": [{"id": "cr-404"}]}}));
    rig.saying(&format!("nodeclaim/{}", claim.name()), "Drifted", "no longer selects the reservation cr-5").await;

    rig.restart(&["--feature-gates=ReservedCapacity=false"]);
    rig.apply(&case("open", &["m5.large"], 1));
    assert!(rig.outcome("open", 1).await[0]["CapacityReservationSpecification"].is_null());
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn blocks_and_interruptible_reservations_are_launched_as_such_and_left_in_time() {
    let rig = Rig::start(&[&ALERT[..], &["--interruption-queue=interruptions"]].concat()).await;
    rig.front.reserve("cr-b", 1, json!({"ReservationType": "capacity-block", "ends_in": 7200}));
    rig.front.reserve("cr-i", 1, json!({"Interruptible": true}));
    for (name, id) in [("block", "cr-b"), ("lent", "cr-i")] {
        let mut objects = selecting(name, json!({"id": id}), &["reserved", "on-demand"], 1);
        objects[1] = objects[1].take().set("spec.disruption.budgets", json!([{"nodes": "0"}]));
        rig.apply(&objects);
    }
    assert_eq!(rig.outcome("block", 1).await[0]["InstanceLifecycle"], "capacity-block");
    assert_eq!(rig.outcome("lent", 1).await[0]["InstanceLifecycle"], "interruptible-capacity-reservation");
    let [block, lent] = [rig.claims_of("block").await.remove(0), rig.claims_of("lent").await.remove(0)];
    assert_eq!(block.label("karpenter.k8s.aws/capacity-reservation-type"), "capacity-block");
    assert_eq!(lent.label("karpenter.k8s.aws/capacity-reservation-interruptible"), "true");

    rig.front.ask("reserve", json!({"name": "cr-b", "ends_in": 39 * 60}));
    let warning = json!({
        "source": "aws.ec2", "detail-type": "EC2 Capacity Reservation Instance Interruption Warning",
        "detail": {"instance-id": instance_id(&lent)},
    });
    rig.front.ask("send", json!({"body": warning.to_string()}));
    for (name, old) in [("block", block), ("lent", lent)] {
        rig.wait("its instance has ended", async || rig.front.state(instance_id(&old)) == "terminated").await;
        rig.running(name, 1).await;
        assert_eq!(capacity_types(&rig, name).await, ["on-demand"], "{name}");
    }
    rig.front.assert_well_behaved();

    // The policy of a release that had no reservations.
    rig.front.ask("deny", json!({"action": "ec2:DescribeCapacityReservations"}));
    rig.apply(&selecting("denied", json!({"id": "cr-i"}), &["reserved", "on-demand"], 1));
    rig.outcome("denied", 1).await;
    assert!(rig.log().contains("launched outside their capacity reservations"));
}
