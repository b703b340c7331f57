//! Tenon sees no room that the scheduler does not.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::world::*;

const GPU: &str = "example.com/gpu";

fn mirror(node: &str, cpu: &str) -> Value {
    owned_by(pod(&format!("proxy-{node}"), cpu), "Node", node).set("metadata.labels.app", "proxy").pod("nodeName", node)
}

fn seated(planned: &Planned) -> u32 {
    planned.plan.seats.iter().map(|seat| seat.count).sum()
}

#[test]
fn static_pods_are_expected_on_a_pools_new_nodes_with_their_ports() {
    let old = || [loaded("a", S, &["1"]), vec![mirror("a", "200m")]].concat();
    assert_eq!(plan(&[old(), vec![pod("app", "1850m")]].concat()).types(), [M]);
    assert_eq!(plan(&[old(), vec![claim("new", 2), pod("app", "1850m")]].concat()).types(), [M]);
    // A node that is in service has all that it will get.
    let older = edited(loaded("b", S, &[]), 0, "metadata.creationTimestamp", "2026-01-01T00:00:00Z");
    assert_eq!(seated(&plan(&[old(), older, vec![pod("app", "1850m")]].concat())), 1);
    let elsewhere = [node("foreign", 1), mirror("foreign", "200m"), pod("app", "1850m")];
    assert_eq!(plan(&elsewhere).types(), [S]);

    let port = |pod: Value| pod.pod("containers.0.ports", json!([{"containerPort": 80, "hostPort": 80}]));
    let clash = plan(&[loaded("a", S, &[]), vec![port(mirror("a", "0")), port(pod("app", "1"))]].concat());
    assert!(clash.reason().contains("static pod default/proxy"), "{}", clash.reason());
}

#[test]
fn a_daemons_own_anti_affinity_keeps_pods_off_the_nodes_that_it_will_be_on() {
    let shy = apart(daemon_set("agent", "0"), term("app", HOSTNAME));
    assert_eq!(plan(&[shy.clone().requiring(TYPE, "In", &[S]), pod("app", "1")]).types(), [M]);
    let planned = plan(&[shy, claim("new", 4).set("metadata.labels.kubernetes~io/hostname", "new"), pod("app", "1")]);
    assert!(planned.reason().contains("the anti-affinity of DaemonSet default/agent"), "{}", planned.reason());
}

#[test]
fn devices_that_a_device_class_supplies_are_room() {
    let resource = |kind: &str, name: &str| object("resource.k8s.io/v1", kind, name);
    let class = resource("DeviceClass", "gpu")
        .set("spec", json!({"extendedResourceName": GPU, "selectors": [{"cel": {"expression": "device.driver == 'gpu.example.com'"}}]}));
    let slice = |driver: &str| resource_slice("a", driver, json!([{"name": "d0"}, {"name": "d1"}, {"name": "d2"}]));
    let using = |workload: Value| workload.pod("containers.0.resources.requests.example~com/gpu", 1);
    let result = json!([{"request": "gpu", "driver": "gpu.example.com", "pool": "a", "device": "d0"}]);
    let taken =
        resource("ResourceClaim", "taken").set("spec", json!({})).set("status.allocation.devices.results", result);
    let with = |extra: &[Value]| {
        let common =
            [class.clone(), slice("gpu.example.com"), slice("nic.example.com"), using(deployment("infer", 9, "0"))];
        seated(&plan(&[&serving("a", 4)[..], &common, extra].concat()))
    };
    assert_eq!([with(&[]), with(&[using(replica("busy", "0", "a"))]), with(&[taken])], [3, 2, 2]);
}

#[test]
fn the_first_pod_of_a_group_goes_where_the_others_can_follow() {
    let stored = |name: &str, zone: char, pod: Value| {
        [bound_volume(name, Some(&format!("us-east-1{zone}"))).as_slice(), &[mounting(pod, name)]].concat()
    };
    let member = |name: &str, cpu: &str| pod(name, cpu).set("metadata.labels.app", "group");
    let near = |pod: Value| together(pod, term("group", ZONE));
    let far = |pod: Value| apart(pod, term("group", ZONE));
    let zones = |objects: Vec<Value>| {
        let planned = plan(&[objects, vec![pool_of(&[S])]].concat());
        assert_eq!(planned.unplaced(), []);
        planned.by_zone("first")
    };
    assert_eq!(
        zones([stored("c", 'c', near(member("second", "1"))), vec![near(member("first", "1500m"))]].concat()),
        [0, 0, 1]
    );
    assert_eq!(zones([stored("c", 'c', near(pod("second", "1"))), vec![member("first", "1500m")]].concat()), [0, 0, 1]);
    let leaders = deployment("first", 2, "1500m").set("spec.template.metadata.labels.app", "group");
    assert_eq!(
        zones([stored("b", 'b', near(pod("x", "1"))), stored("c", 'c', near(pod("y", "1"))), vec![leaders]].concat()),
        [0, 1, 1]
    );
    assert_eq!(
        zones([stored("a", 'a', far(member("second", "1"))), vec![far(member("first", "1500m"))]].concat())[0],
        0
    );
    assert_eq!(zones([stored("a", 'a', far(pod("second", "1"))), vec![member("first", "1500m")]].concat())[0], 0);
}
