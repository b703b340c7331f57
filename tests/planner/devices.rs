//! Pods with resource claims.

use serde_json::{Value, json};
use tenon_api::keys;
use tenon_planner::Config;
use tenon_planner::lifecycle::startup::{Start, State};
use tenon_planner::lifecycle::{Step, claims, next_step};
use tenon_planner::readiness::gate::GateChecker;

use crate::fixtures::*;
use crate::world::*;

/// A template with one request, and a Deployment of the same name that uses it.
fn wanting(name: &str, replicas: u32, exactly: Value) -> Vec<Value> {
    vec![device_class(FPGA), claim_template(name, FPGA, exactly), claiming(deployment(name, replicas, "0"), name)]
}

fn device(name: &str, model: &str, bus: u8) -> Value {
    let attributes =
        json!({"model": {"string": model}, "example.com/bus": {"int": bus}, "firmware": {"version": "1.10.0"}});
    json!({"name": name, "attributes": attributes, "capacity": {"memory": {"value": "16Gi"}}})
}

/// A node with two large devices on one bus, and a small one on each of two others.
fn equipped(name: &str) -> Vec<Value> {
    let devices =
        json!([device("d0", "large", 0), device("d1", "large", 0), device("d2", "small", 1), device("d3", "small", 2)]);
    [loaded(name, M, &[]), vec![resource_slice(name, FPGA, devices)]].concat()
}

fn model(name: &str) -> Value {
    json!({"selectors": cel(&format!("device.attributes['{FPGA}'].model == '{name}'"))})
}

fn seated(objects: &[Vec<Value>]) -> u32 {
    forecast(&objects.concat()).plan.seats.iter().map(|seat| seat.count).sum()
}

fn allocated(name: &str, node: &str, device: &str, user: &str) -> Value {
    let results = json!([{"request": "device", "driver": FPGA, "pool": node, "device": device}]);
    let reach =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});
    let status =
        json!({"allocation": {"devices": {"results": results}, "nodeSelector": reach}, "reservedFor": [{"uid": user}]});
    let spec = claim_template(name, FPGA, json!({}))["spec"]["spec"].take();
    object("resource.k8s.io/v1", "ResourceClaim", name).set("spec", spec).set("status", status)
}

fn declaring(count: u8, instance_type: &str) -> Value {
    let requirements = json!([{"key": TYPE, "operator": "In", "values": [instance_type]}]);
    let devices = json!({"driver": FPGA, "count": count, "requirements": requirements, "attributes": {"model": {"string": "large"}}});
    profile_with(json!({"nodePools": ["default"], "devices": [devices]}))
}

#[test]
fn claims_use_the_free_devices_that_their_selectors_match() {
    let with = |exactly: Value| seated(&[equipped("a"), wanting("job", 9, exactly)]);
    let selecting =
        |expression: &str| with(json!({"selectors": cel(&expression.replace("ITS", &format!("['{FPGA}']")))}));
    assert_eq!(
        [with(json!({})), with(json!({"count": 3})), with(model("large")), with(json!({"allocationMode": "All"}))],
        [4, 1, 2, 1]
    );
    let selectors = [
        ("device.capacityITS.memory.compareTo(quantity('16Gi')) >= 0", 4),
        ("device.capacityITS.memory.isGreaterThan(quantity('17G'))", 4),
        ("device.capacityITS.memory == quantity('16384Mi') && device.attributes['example.com'].bus > 0", 2),
        ("device.attributesITS.firmware.isLessThan(semver('1.9.0'))", 0),
        ("device.attributesITS.firmware.minor() == 10 && !('x' in device.attributes['other.com'])", 4),
        ("cel.bind(it, device.attributesITS, it.model.upperAscii().matches('^SM'))", 2),
        ("device.attributesITS.?absent.orValue(true)", 4),
    ];
    for (expression, expected) in selectors {
        assert_eq!(selecting(expression), expected, "{expression}");
    }
    assert_eq!(seated(&[equipped("a"), wanting("job", 9, json!({})), vec![allocated("other", "a", "d0", "x")]]), 3);
    assert_eq!(
        plan(&[equipped("a"), wanting("job", 1, json!({}))].concat()).unplaced(),
        [("job", 1)],
        "they are ignored by default"
    );
}

#[test]
fn claims_of_different_kinds_never_count_one_device_twice() {
    let beside_any = |count: u32, exactly: Value| {
        seated(&[equipped("a"), wanting("any", count, json!({})), wanting("other", 9, exactly)])
    };
    assert_eq!(
        [beside_any(9, model("large")), beside_any(1, model("large")), beside_any(9, json!({"adminAccess": true}))],
        [4, 3, 13]
    );
    let (large, small) = (wanting("large", 9, model("large")), wanting("small", 9, model("small")));
    assert_eq!(seated(&[equipped("a"), large, small]), 4);
    assert_eq!(
        seated(&[equipped("a"), wanting("any", 1, json!({})), wanting("all", 1, json!({"allocationMode": "All"}))]),
        1
    );
}

#[test]
fn matching_attributes_counters_and_shared_capacity_limit_the_room() {
    let pairs = edited(
        wanting("job", 9, json!({"count": 2})),
        1,
        "spec.spec.devices.constraints",
        json!([{"matchAttribute": "example.com/bus"}]),
    );
    assert_eq!(seated(&[equipped("a"), pairs]), 1);

    let part = |name: &str, size: &str, memory: &str| {
        device(name, size, 0)
            .set("consumesCounters", json!([{"counterSet": "card", "counters": {"memory": {"value": memory}}}]))
    };
    let parts = json!([
        part("whole", "large", "16Gi"),
        part("p0", "small", "8Gi"),
        part("p1", "small", "8Gi"),
        part("p2", "small", "8Gi")
    ]);
    let counters = json!([{"name": "card", "counters": {"memory": {"value": "16Gi"}}}]);
    let card =
        [loaded("a", M, &[]), vec![resource_slice("a", FPGA, parts).set("spec.sharedCounters", counters)]].concat();
    assert_eq!(seated(&[card.clone(), wanting("small", 9, model("small"))]), 2);
    assert_eq!(seated(&[card.clone(), wanting("small", 1, model("small")), wanting("large", 1, model("large"))]), 1);
    assert_eq!(seated(&[card, wanting("large", 1, model("large")), vec![allocated("other", "a", "p0", "x")]]), 0);

    let policy = json!({"default": "8Gi", "validRange": {"min": "2Gi", "step": "2Gi"}});
    let shared =
        device("d0", "large", 0).set("allowMultipleAllocations", true).set("capacity.memory.requestPolicy", policy);
    let node = [loaded("a", M, &[]), vec![resource_slice("a", FPGA, json!([shared]))]].concat();
    let share = |name: &str, replicas: u32, memory: &str| {
        wanting(name, replicas, json!({"capacity": {"requests": {"memory": memory}}}))
    };
    assert_eq!(
        [share("job", 9, "3Gi"), wanting("job", 9, json!({}))].map(|pods| seated(&[node.clone(), pods])),
        [4, 2]
    );
    assert_eq!(seated(&[node, share("a", 1, "10Gi"), share("b", 1, "8Gi")]), 1);
}

#[test]
fn only_the_newest_whole_pool_counts_and_a_slice_with_no_node_asks_only_for_reach() {
    let partial = edited(equipped("a"), 2, "spec.pool.resourceSliceCount", 2);
    let stale = equipped("a")[2].clone().set("metadata.name", "stale").set("spec.pool.generation", 0);
    assert_eq!(
        [partial, [equipped("a"), vec![stale]].concat()].map(|node| seated(&[node, wanting("job", 9, json!({}))])),
        [0, 4]
    );
    let reach = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["us-east-1b"]}]}]});
    let remote = equipped("a")[2].clone().set("spec.nodeName", Value::Null).set("spec.nodeSelector", reach);
    let with = |replicas| forecast(&[wanting("job", replicas, json!({})), vec![remote.clone()]].concat());
    assert_eq!((with(4).by_zone("job"), with(5).types().len()), ([0, 4, 0], 0));
}

#[test]
fn a_node_is_launched_for_the_devices_that_a_profile_declares() {
    let planned = forecast(&[wanting("job", 5, model("large")), vec![declaring(2, M)]].concat());
    assert_eq!(planned.types(), [M; 3]);
    let claim = claims::for_node(&planned.snapshot, &planned.plan.nodes[0]);
    assert_eq!(claim.annotation(keys::REQUESTED_DRIVERS), Some(FPGA));
    assert_eq!(json!(claim.spec.resources)["requests"].as_object().unwrap().keys().collect::<Vec<_>>(), ["pods"]);
}

#[test]
fn a_gpu_node_is_launched_from_the_catalog() {
    let expression = "device.attributes['gpu.nvidia.com'].cudaComputeCapability.compareTo(semver('8.0.0')) >= 0 \
        && device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('40Gi'))";
    let template = claim_template("gpu", "gpu.nvidia.com", json!({"selectors": cel(expression)}));
    let text = list(&[
        plain_class(),
        pool("default"),
        device_class("gpu.nvidia.com"),
        template,
        claiming(pod("train", "1"), "gpu"),
    ]);
    let source = tenon_manifests::Source { name: "test".into(), text };
    let mut cluster =
        tenon_manifests::load(&[source], &tenon_ec2::Catalog::built_in().unwrap(), Default::default()).cluster;
    cluster.features.resource_claims = true;
    assert_eq!(Planned::of(cluster.snapshot(now())).types(), ["g6e.xlarge"]);
}

#[test]
fn a_new_node_counts_as_room_and_is_not_initialized_until_its_driver_has_published() {
    let mut new = edited(
        priced("a", M).into(),
        0,
        "status.conditions",
        json!([condition("Launched", "Launched", NOW), condition("Registered", "Registered", NOW)]),
    );
    new[0] = new[0]
        .take()
        .set("metadata.finalizers", json!([keys::FINALIZER]))
        .set("metadata.annotations", json!({keys::REQUESTED_DRIVERS: FPGA}));
    let objects = [new, wanting("job", 2, json!({})), vec![declaring(2, M)]].concat();
    assert_eq!(forecast(&objects).types(), [""; 0]);
    let state = |objects: &[Value]| {
        let (snapshot, config) = (featured(objects), Config::new(UNHURRIED));
        match next_step(&GateChecker::new(&snapshot, config.brief_hold), &snapshot.nodes[0], &config) {
            Some(Step::Start(Start { state: State::Waiting { reason, .. }, .. })) => reason,
            Some(Step::Start(_)) => "Passed",
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(
        [state(&objects), state(&[&objects[..], &equipped("a")[2..]].concat())],
        ["DRADriverPoolsNotPublished", "Passed"]
    );
}

#[test]
fn a_running_pod_moves_only_to_where_its_devices_are_to_be_had() {
    let running = |node: Vec<Value>| {
        let pod = claiming(replica("job-0", "1", "a"), "job").set("metadata.uid", "job-0");
        let claim = owned_by(allocated("job-0-device", "a", "d0", "job-0"), "Pod", "job-0");
        [node, equipped("a")[2..].to_vec(), wanting("job", 0, json!({})), vec![pod, claim, eager()]].concat()
    };
    let beside = |other: Vec<Value>| moved(&featured(&[running(loaded("a", M, &[])), other].concat()));
    let busy = [
        equipped("b"),
        vec![replica("kept", "1", "b").set("metadata.annotations.karpenter~sh/do-not-disrupt", "true")],
    ]
    .concat();
    assert_eq!([beside(busy.clone()), beside([&busy[..2], &busy[3..]].concat())], [vec!["a"], vec![]]);
    let drifted = running(drifted_with("a", &[]));
    assert_eq!(begun(&featured(&drifted)), [""; 0]);
    assert_eq!(begun(&featured(&[drifted, vec![declaring(1, L)]].concat())), ["a"]);
}

#[test]
fn pods_that_share_a_claim_follow_it() {
    let sharing =
        deployment("job", 3, "0").pod("resourceClaims", json!([{"name": "device", "resourceClaimName": "shared"}]));
    let objects =
        |claim: Value| [equipped("a"), equipped("b"), vec![device_class(FPGA), sharing.clone(), claim]].concat();
    let planned = forecast(&objects(allocated("shared", "b", "d0", "x")));
    assert!(planned.plan.seats.iter().all(|seat| seat.node == 1) && planned.unplaced().is_empty());
    let planned = forecast(&objects(allocated("shared", "b", "d0", "x").set("status", json!({}))));
    assert!(planned.unplaced() == [("job", 2)] && planned.reason().contains("it shares ResourceClaim default/shared"));
}

#[test]
fn a_claim_that_cannot_be_planned_names_the_field_and_stops_no_other_pod() {
    let nested = format!("{}true{}", "(".repeat(3000), ")".repeat(3000));
    let deepest = format!("{}false{}", "bool(".repeat(60), ")".repeat(60));
    let cases = [
        (
            "requests.0",
            json!({"name": "x", "firstAvailable": [{"name": "y"}]}),
            "requests[0].firstAvailable is not supported",
        ),
        (
            "constraints",
            json!([{"distinctAttribute": "example.com/bus"}]),
            "constraints[0].distinctAttribute is not supported",
        ),
        ("constraints", json!([{"matchAttribute": "example.com/absent"}]), "devices.constraints: no node has"),
        ("requests.0.exactly.count", json!(33), "exactly.count is 33, and must be from 1 to 32"),
        ("requests.0.exactly.count", json!(5), "exactly.count: no node has more than 4"),
        ("requests.0.exactly.deviceClassName", json!("other"), "deviceClassName: there is no DeviceClass other"),
        ("requests.0.exactly.capacity.requests.memory", json!("17Gi"), "exactly.capacity: no device"),
        ("requests.0.exactly.selectors", cel("false"), "selectors[0] matches no device"),
        ("requests.0.exactly.selectors", cel("device.absent"), "selectors[0] cannot be evaluated"),
        ("requests.0.exactly.selectors", cel("1 +"), "selectors[0] cannot be evaluated"),
        ("requests.0.exactly.selectors", cel(&deepest), "selectors[0] matches no device"),
        ("requests.0.exactly.selectors", cel(&nested), "selectors[0] cannot be evaluated"),
        ("requests.0.exactly.selectors", cel(&format!("{}1 == 0", "1+".repeat(4000))), "selectors[0]"),
        ("requests.0.exactly.selectors", cel(&format!("device{}", ".a".repeat(4000))), "selectors[0]"),
    ];
    for (path, value, expected) in cases {
        let job = edited(wanting("job", 1, json!({})), 1, &format!("spec.spec.devices.{path}"), value);
        let planned = forecast(&[equipped("a"), job, vec![pod("web", "8")]].concat());
        assert!(
            planned.reason().starts_with("ResourceClaimTemplate default/job: ") && planned.reason().contains(expected),
            "{}",
            planned.reason()
        );
        assert_eq!(planned.types(), [L]);
    }
    assert_eq!(
        forecast(&[claiming(pod("job", "1"), "absent")]).reason(),
        "there is no ResourceClaimTemplate default/absent"
    );
}
