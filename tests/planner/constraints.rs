use serde_json::json;

use crate::fixtures::*;
use crate::world::*;

#[test]
fn selectors_and_required_affinity_choose_type_and_zone() {
    let planned =
        plan(&[pod("web", "1").pod("nodeSelector", json!({ZONE: "us-east-1b"})).requiring(TYPE, "NotIn", &[S, M])]);
    assert_eq!((planned.types(), &*planned.plan.nodes[0].zones), (vec![L], &["us-east-1b".to_owned()][..]));
}

#[test]
fn the_cheapest_affinity_term_is_taken() {
    let term = |name: &str| json!({"matchExpressions": [{"key": TYPE, "operator": "In", "values": [name]}]});
    let path = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
    assert_eq!(plan(&[pod("web", "1").pod(path, json!([term(XL), {}, term(M)]))]).types(), [M]);
}

#[test]
fn every_operator_works_in_a_pool() {
    let cases: [(&str, &[&str], &str); 8] = [
        ("In", &["8", "16"], L),
        ("NotIn", &["2"], M),
        ("Exists", &[], S),
        ("Gt", &["4"], L),
        ("Gte", &["4"], M),
        ("Lt", &["4"], S),
        ("Lte", &["2"], S),
        ("DoesNotExist", &[], ""),
    ];
    for (operator, values, expected) in cases {
        let pool = pool("default").requiring("karpenter.k8s.aws/instance-cpu", operator, values);
        assert_eq!(plan(&[pool, pod("web", "1")]).types().concat(), expected, "{operator}");
    }
}

#[test]
fn a_custom_label_takes_the_value_that_each_pod_wants() {
    let wanting = |name: &str| pod(name, "100m").pod("nodeSelector.team", name);
    let planned = plan(&[
        pool("default").requiring("team", "In", &["a", "b"]),
        wanting("a"),
        wanting("b"),
        wanting("c"),
        pod("any", "100m"),
    ]);
    assert_eq!(planned.types(), [S, S]);
    assert!(["a", "b"].iter().all(|team| planned.homes(team)[0].0.labels["team"] == *team));
    assert_eq!(planned.unplaced(), [("c", 1)]);
}

#[test]
fn pods_that_want_different_open_labels_share_a_node() {
    let pool = pool("default").requiring("team", "Exists", &[]).requiring("rank", "Gt", &["3"]);
    let planned = plan(&[
        pool,
        pod("a", "100m").pod("nodeSelector.team", "red"),
        pod("b", "100m").requiring("rank", "Gt", &["7"]),
    ]);
    let labels = &planned.plan.nodes[0].labels;
    assert_eq!((planned.types(), labels["team"].as_str(), labels["rank"].as_str()), (vec![S], "red", "8"));
}

#[test]
fn pods_with_one_host_port_get_a_node_each() {
    let on_port = |workload: serde_json::Value, port: u32| {
        workload.pod("containers.0.ports", json!([{"containerPort": 80, "hostPort": port}]))
    };
    assert_eq!(
        plan(&[on_port(deployment("a", 2, "100m"), 80), on_port(pod("b", "100m"), 80), on_port(pod("c", "100m"), 81)])
            .types(),
        [S, S, S]
    );
    let host_network =
        daemon_set("agent", "100m").pod("hostNetwork", true).pod("containers.0.ports", json!([{"containerPort": 80}]));
    assert_eq!(
        plan(&[host_network, on_port(pod("web", "100m"), 80)]).reason(),
        "NodePool default: DaemonSet default/agent takes the host port 80/TCP, which the pod needs"
    );
}

#[test]
fn a_runtime_pod_goes_to_the_pool_whose_profile_has_the_runtime() {
    let build = pod("build", "1").pod("runtimeClassName", "sysbox-runc");
    let pools = [pool("plain"), pool("ci").requiring(TYPE, "In", &[M]), build];
    for class in [sysbox(), sysbox().set("scheduling", json!({}))] {
        let planned = plan(&[pools.as_slice(), &[class, profile("ci", "sysbox-runc")]].concat());
        assert_eq!((planned.pools(), planned.types()), (vec!["ci"], vec![M]));
    }
    assert!(plan(&[pools.as_slice(), &[sysbox()]].concat()).reason().contains("sysbox-runtime In [running] rules out"));
}

#[test]
fn a_pod_that_nothing_can_hold_is_explained_and_holds_up_no_other() {
    let tainted = pool("default").pod("taints", json!([{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]));
    assert_eq!(
        plan(&[tainted, pod("web", "1")]).reason(),
        "NodePool default: the pod does not tolerate its taint gpu=yes:NoSchedule"
    );
    let cases = [
        (
            pod("odd", "1").pod("nodeSelector", json!({"kubernetes.io/arch": "arm64"})),
            "the pod's requirement kubernetes.io/arch In [arm64] rules out the 4 instance types left (on offer: amd64)",
        ),
        (
            pod("odd", "1").pod("nodeSelector.team", "a"),
            "the pod's requirement team In [a] rules out the 4 instance types left (the pool does not set that label)",
        ),
        (
            pod("odd", "17"),
            "the pod is too big for the 4 instance types allowed: it requests cpu 17, and the most that any has left after daemons is 16",
        ),
        (
            pod("odd", "1").pod("containers.0.resources.limits", json!({"nvidia.com/gpu": 1})),
            "the pod requests nvidia.com/gpu, which none of the 4 instance types allowed has",
        ),
    ];
    for (odd, reason) in cases {
        let planned = plan(&[odd, pod("web", "1")]);
        assert_eq!((planned.types(), planned.reason()), (vec![S], &*format!("NodePool default: {reason}")));
    }
}

#[test]
fn absurd_requests_do_not_overflow() {
    let planned = plan(&[
        with_memory(deployment("absurd", 1_000_000, "1e30"), "7Ei"),
        daemon_set("agent", "9e18"),
        pod("web", "1"),
    ]);
    assert_eq!((planned.types(), planned.unplaced()), (vec![S], vec![("absurd", 1_000_000)]));
}

#[test]
fn tolerations_compare_whole_numbers() {
    let is_tolerated = |taint: &str, operator: &str, bound: &str| {
        let tainted = pool("default").pod("taints", json!([{"key": "sla", "value": taint, "effect": "NoSchedule"}]));
        let tolerant =
            pod("web", "1").pod("tolerations", json!([{"key": "sla", "operator": operator, "value": bound}]));
        plan(&[tainted, tolerant]).unplaced().is_empty()
    };
    assert!(is_tolerated("1000", "Gt", "950") && is_tolerated("800", "Lt", "950") && is_tolerated("0", "Gt", "-1"));
    for (taint, operator) in [("950", "Gt"), ("950", "Lt"), ("800", "Gt"), ("high", "Gt"), ("0990", "Gt"), ("", "Lt")] {
        assert!(!is_tolerated(taint, operator, "950"), "{taint} {operator}");
    }
}
