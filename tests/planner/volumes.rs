use serde_json::json;

use crate::fixtures::*;
use crate::world::*;

#[test]
fn a_bound_volume_or_a_storage_class_decides_the_zone() {
    assert_eq!(
        plan(&[bound_volume("data", Some("us-east-1c")).as_slice(), &[mounting(pod("db", "1"), "data")]].concat())
            .by_zone("db"),
        [0, 0, 1]
    );
    let topology =
        json!([{"matchLabelExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "values": ["us-east-1b"]}]}]);
    assert_eq!(
        plan(&[storage_class("zonal").set("allowedTopologies", topology), stateful_set("db", 2, "2", "zonal")])
            .by_zone("db"),
        [0, 2, 0]
    );
    let elsewhere =
        plan(&[bound_volume("data", Some("eu-west-1a")).as_slice(), &[mounting(pod("db", "1"), "data")]].concat());
    assert!(elsewhere.reason().contains("its volume's requirement topology.kubernetes.io/zone In [eu-west-1a]"));
}

#[test]
fn replicas_return_to_their_own_volumes_within_a_spread() {
    let mut objects = vec![
        pool_of(&[S]),
        stateful_set("db", 6, "1500m", "").pod("topologySpreadConstraints", json!([spread("db", ZONE, 1)])),
    ];
    for (ordinal, zone) in ["a", "a", "b", "b", "c", "c"].iter().enumerate() {
        objects.extend(bound_volume(&format!("data-db-{ordinal}"), Some(&format!("us-east-1{zone}"))));
    }
    assert_eq!(plan(&objects).by_zone("db"), [2, 2, 2]);
}

#[test]
fn attach_limits_apply_to_old_nodes_and_are_expected_of_new_ones() {
    let planned =
        plan(&[node("old", 16), csi_node("old", 5), storage_class("disk"), stateful_set("db", 16, "100m", "disk")]);
    assert_eq!((planned.plan.seats[0].count, planned.types()), (5, vec![S, S, S]));
}

#[test]
fn a_volume_shared_on_one_node_takes_one_slot() {
    let mut objects =
        vec![node("old", 16), csi_node("old", 2), storage_class("disk"), stateful_set("db", 2, "100m", "disk")];
    objects.extend(bound_volume("shared", None));
    objects.extend(["a", "b"].map(|name| mounting(replica(name, "0", "old"), "shared")));
    assert_eq!(plan(&objects).plan.seats[0].count, 1);
}

#[test]
fn a_claim_that_no_node_can_help_launches_nothing() {
    let manual = storage_class("manual").set("provisioner", "kubernetes.io/no-provisioner");
    let planned = plan(&[manual, volume_claim("data", "manual"), mounting(pod("db", "1"), "data")]);
    assert_eq!(planned.reason(), "PersistentVolumeClaim data is not bound, and StorageClass manual provisions nothing");
}
