use serde_json::{Value, json};
use tenon_ec2::Catalog;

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
fn attach_limits_apply_to_old_nodes_and_are_expected_only_of_their_type() {
    let with = |old_type: &str| {
        let old = node("old", 16).set("metadata.labels.node~kubernetes~io/instance-type", old_type);
        plan(&[pool_of(&[S]), old, csi_node("old", 5), storage_class("disk"), stateful_set("db", 16, "100m", "disk")])
    };
    assert_eq!((with(S).plan.seats[0].count, with(S).types()), (5, vec![S, S, S]));
    assert_eq!((with(XL).plan.seats[0].count, with(XL).types()), (5, vec![S]));
}

#[test]
fn a_type_with_no_node_has_the_ebs_slots_that_aws_documents() {
    let nodes = |instance_type: &str, pods: u32| {
        let ebs = storage_class("gp3").set("provisioner", "ebs.csi.aws.com");
        let objects = [class(), pool_of(&[instance_type]), ebs, stateful_set("db", pods, "10m", "gp3")];
        Planned::of(snapshot_with(&Catalog::built_in().unwrap(), &objects)).plan.nodes.len()
    };
    assert_eq!([nodes("m5.4xlarge", 25), nodes("m5.4xlarge", 26), nodes("m7g.4xlarge", 26)], [1, 2, 2]);
    assert_eq!([nodes("m7i.4xlarge", 31), nodes("m7i.16xlarge", 47), nodes("m7i.16xlarge", 48)], [1, 1, 2]);
}

#[test]
fn an_attachment_that_has_outlived_its_pod_takes_a_slot() {
    let seated = |holder: &[Value]| {
        let spec = json!({"attacher": DRIVER, "nodeName": "old", "source": {"persistentVolumeName": "last"}});
        let attachment = object("storage.k8s.io/v1", "VolumeAttachment", "last").set("spec", spec);
        let objects = [
            node("old", 16),
            csi_node("old", 3),
            storage_class("disk"),
            stateful_set("db", 3, "0", "disk"),
            attachment,
        ];
        plan(&[&objects[..], &bound_volume("last", None), holder].concat()).plan.seats[0].count
    };
    assert_eq!([seated(&[]), seated(&[mounting(replica("a", "0", "old"), "last")])], [2, 2]);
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
    let manual = local_class().set("volumeBindingMode", "Immediate");
    let planned = plan(&[manual, volume_claim("data", "local"), mounting(pod("db", "1"), "data")]);
    assert_eq!(planned.reason(), "PersistentVolumeClaim data is not bound, and StorageClass local provisions nothing");
}

#[test]
fn an_unbound_local_claim_goes_to_a_free_disk_or_a_new_node() {
    let with = |disks: &[Value]| {
        let planned = plan(
            &[&priced("a", S)[..], &[pool_of(&[S]), local_class(), stateful_set("db", 4, "0", "local")], disks]
                .concat(),
        );
        (planned.plan.seats.iter().map(|seat| seat.count).sum::<u32>(), planned.plan.nodes.len())
    };
    assert_eq!(with(&[]), (0, 1));
    // A new node of the same type is expected to have as many.
    assert_eq!(with(&[local_volume("one", "a")]), (1, 3));
    let taken = local_volume("two", "a").set("spec.claimRef", json!({"namespace": "default", "name": "other"}));
    assert_eq!(with(&[local_volume("one", "a"), taken]), (1, 2));
    for (size, seats) in [("1Gi", 1), ("1Mi", 0)] {
        let disk = local_volume("one", "a").set("spec.capacity.storage", size);
        let user = [local_class(), disk, volume_claim("data", "local"), mounting(pod("db", "0"), "data")];
        assert_eq!(plan(&[&priced("a", S)[..], &user].concat()).plan.seats.len(), seats);
    }
}

fn on_local_disk(claim: &str, host: &str) -> Vec<Value> {
    let volume = local_volume("disk", host).set("spec.claimRef", json!({"namespace": "default", "name": claim}));
    vec![local_class(), volume, volume_claim(claim, "local").set("spec.volumeName", "disk")]
}

#[test]
fn a_local_volume_pins_its_pod_only_while_its_node_stays() {
    let waiting = |host: &str| {
        plan(
            &[loaded("a", S, &["1500m"]), on_local_disk("data", host), vec![mounting(pod("db", "1"), "data")]].concat(),
        )
    };
    assert_eq!((waiting("a").unplaced(), waiting("gone").types()), (vec![("db", 1)], vec![S]));

    let holding = |node: Vec<Value>| {
        [node, on_local_disk("data", "a"), vec![mounting(replica("db", "1", "a"), "data"), eager()]].concat()
    };
    assert_eq!(begun(&snapshot(&holding(drifted_with("a", &[])))), ["a"]);
    let outcome = consolidated(&holding(loaded("a", XL, &[])));
    assert!(outcome.found.is_none() && outcome.kept[0].1.contains("local volume"), "{:?}", outcome.kept);
}

#[test]
fn the_successor_of_an_ephemeral_volume_is_planned_from_its_template() {
    let scratch = |class: &str| {
        let template = json!({"volumeClaimTemplate": {"spec": volume_claim("", class)["spec"]}});
        replica("cache", "1", "a").pod("volumes", json!([{"name": "scratch", "ephemeral": template}]))
    };
    let local = [loaded("a", XL, &[]), on_local_disk("cache-scratch", "a"), vec![scratch("local"), eager()]].concat();
    assert!(consolidated(&local).found.is_some());
    let elsewhere = pool("default").requiring(ZONE, "In", &["us-east-1b"]);
    let zonal =
        [&bound_volume("cache-scratch", Some("us-east-1a"))[..], &[storage_class("disk"), scratch("disk"), elsewhere]]
            .concat();
    assert_eq!(plan(&[leaving(loaded("a", M, &[]), "Drifted"), zonal].concat()).by_zone("web"), [0, 1, 0]);
}
