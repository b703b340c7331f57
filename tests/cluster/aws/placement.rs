//! Where an instance is put, and with which interfaces: groups, tenancy, cards and zonal shifts.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rig::{ALERT, Rig, case, instance_id, with_class, with_pool};
use crate::fixtures::*;
use crate::objects::Object;

fn counts(instances: &[Value], field: &str) -> Vec<usize> {
    let mut counts = BTreeMap::<String, usize>::new();
    instances.iter().for_each(|instance| *counts.entry(instance["Placement"][field].to_string()).or_default() += 1);
    counts.into_values().collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_group_and_tenancy_is_kept_to() {
    let rig = Rig::start(&ALERT).await;
    let mut objects = Vec::new();
    for (strategy, pods) in [("cluster", 3), ("partition", 3), ("spread", 8)] {
        rig.front.ask(
            "add_group",
            json!({"name": strategy, "Strategy": strategy, "PartitionCount": 3 * u8::from(strategy == "partition")}),
        );
        let selector = if strategy == "cluster" { json!({"id": "pg-cluster"}) } else { json!({"name": strategy}) };
        let mut own = with_class(strategy, "m5.large", json!({"placementGroupSelector": selector}));
        own[2] = own[2].take().set("spec.replicas", pods);
        objects.extend(own);
    }
    objects[7] = objects[7].take().requiring(ZONE, "In", &["us-east-1a"]);
    objects
        .extend(with_pool(case("dedicated", &["m5.large"], 1), |pool| pool.requiring(TENANCY, "In", &["dedicated"])));
    rig.apply(&objects);

    assert_eq!(counts(&rig.outcome("cluster", 3).await, "AvailabilityZone"), [3]);
    assert_eq!(counts(&rig.outcome("partition", 3).await, "PartitionNumber"), [1, 1, 1]);
    for claim in rig.claims_of("partition").await {
        let (node, instance) =
            (rig.node(claim.text("/status/nodeName")).await, rig.front.instance(instance_id(&claim)));
        assert_eq!(
            [node.label(GROUP), node.label(PARTITION)],
            ["pg-partition", &instance["Placement"]["PartitionNumber"].to_string()]
        );
    }
    assert_eq!(rig.outcome("dedicated", 1).await[0]["Placement"]["Tenancy"], "dedicated");

    // A full zone is closed to the group, and to nothing else.
    rig.event("NoNodeFits", "spread placement group is full in us-east-1a").await;
    rig.apply(&with_pool(case("beside", &["m5.large"], 1), |pool| pool.requiring(ZONE, "In", &["us-east-1a"])));
    rig.outcome("beside", 1).await;
    rig.patch("nodepool/spread", &[], json!({"spec": {"template": {"spec": {"requirements": [{"key": TYPE, "operator": "In", "values": ["m5.large"]}]}}}}));
    assert_eq!(counts(&rig.outcome("spread", 8).await, "AvailabilityZone"), [7, 1]);
    assert!(rig.list("NodeClaim").await.iter().all(|claim| !claim.has("Drifted")));

    rig.patch("ec2nodeclass/cluster", &[], json!({"spec": {"placementGroupSelector": null}}));
    let has_drifted =
        |claim: &Value| claim.condition("Drifted").is_some_and(|it| it["reason"] == "PlacementGroupDrift");
    rig.wait("its nodes drift", async || rig.claims_of("cluster").await.iter().any(has_drifted)).await;
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn interfaces_follow_the_class_or_else_the_types_cards() {
    let mut rig = Rig::offering(r"m5\.large|c5n\.9xlarge|p6-b300\.48xlarge", &[]).await;
    rig.restart(&[]);
    let interfaces = json!([
        {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"},
        {"networkCardIndex": 0, "deviceIndex": 1, "interfaceType": "efa-only"},
    ]);
    let fields = json!({"networkInterfaces": interfaces, "associatePublicIPAddress": true, "ipPrefixCount": 1});
    let mut listed = with_class("listed", "m5.large", fields);
    listed[1] = listed[1].take().pod("requirements.1.values", json!(["m5.large", "c5n.9xlarge"]));
    rig.apply(&listed);
    let instance = rig.outcome("listed", 1).await.remove(0);
    let kinds = |instance: &Value| -> Vec<String> {
        instance.items("/Template/NetworkInterfaces").iter().map(|it| it.text("/InterfaceType").to_owned()).collect()
    };
    assert!(instance["InstanceType"] == "c5n.9xlarge" && kinds(&instance) == ["interface", "efa-only"], "{instance}");
    assert_eq!(rig.claims_of("listed").await[0]["status"]["capacity"]["vpc.amazonaws.com/efa"], "1");

    let mut large = with_class("large", "p6-b300.48xlarge", json!({}));
    large[2] = large[2].take().pod("containers.0.resources.limits", json!({"vpc.amazonaws.com/efa": 16}));
    rig.apply(&large);
    let launched = async || rig.front.list("instances").into_iter().find(|it| it["InstanceType"] == "p6-b300.48xlarge");
    assert_eq!(kinds(&rig.until("it is launched", launched).await), [&[""][..], &["efa"; 16]].concat());
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shifted_zone_is_left_as_it_is_until_the_shift_ends() {
    let flags = [&ALERT[..], &["--enable-zonal-shift"]].concat();
    let mut rig = Rig::without_controller(&[]).await;
    rig.restart(&flags);
    rig.wait("it has refused to start", async || rig.log().contains("has zonal shift turned on")).await;
    rig.front.ask("shift", json!({"away": ["us-east-1a"], "applied": "NOT_APPLIED"}));
    let in_a = |name| with_pool(case(name, &["m5.large"], 1), |pool| pool.requiring(ZONE, "In", &["us-east-1a"]));
    rig.apply(&[&[plain_class()][..], &in_a("old"), &in_a("doomed")].concat());
    rig.restart(&flags);
    let [old, doomed] = [rig.outcome("old", 1).await.remove(0), rig.outcome("doomed", 1).await.remove(0)];

    rig.front.ask("shift", json!({"away": ["us-east-1a"]}));
    rig.event("ZonalShiftActive", "us-east-1a").await;
    rig.inject(json!({"when": {"service": "arc-zonal-shift"}, "code": "InternalServerException", "status": 500}));
    rig.kubectl("delete deployment old doomed");
    rig.kubectl("delete nodeclaims -l karpenter.sh/nodepool=doomed --wait=false");
    rig.apply(&[in_a("pinned"), case("free", &["m5.large"], 3)].concat());
    assert!(rig.outcome("free", 3).await.iter().all(|it| it["Placement"]["AvailabilityZone"] != "us-east-1a"));
    rig.event("NoNodeFits", "zonal shift").await;
    let states = || [&old, &doomed].map(|instance| rig.front.state(instance.text("/InstanceId")));
    assert_eq!((states(), rig.claims_of("old").await.len()), (["running"; 2].map(str::to_owned), 1));

    rig.heal();
    rig.front.ask("shift", json!({"away": ["us-east-1a"], "seconds": -1}));
    rig.event("ZonalShiftCleared", "us-east-1a").await;
    rig.outcome("pinned", 1).await;
    rig.wait("the idle nodes have gone", async || states() == ["terminated"; 2]).await;
    rig.front.assert_well_behaved();
}
