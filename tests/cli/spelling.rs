use serde_json::{Value, json};

use crate::fixtures::*;
use crate::plan_text;

fn web() -> Value {
    deployment("web", 3, "1")
}

#[test]
fn a_slip_that_would_change_the_plan_is_an_error() {
    let cases = [
        (web().set("spec.replica", 9), "spec.replica: there is no such field: did you mean replicas?"),
        (web().pod("nodeselector.a", "b"), "nodeselector: there is no such field: did you mean nodeSelector?"),
        (web().pod("node_selector.a", "b"), "did you mean nodeSelector?"),
        (web().pod("containers.0.resources.request.cpu", "2"), "did you mean requests?"),
        (web().pod("containers.0.resources.requests.memroy", "1Gi"), "no such resource: did you mean memory?"),
        (web().pod("containers.0.resources.limits.gpu", 1), "no such resource"),
        (web().pod("containers.0.requests.cpu", "2"), "requests: this field does not belong here"),
        (web().pod("containers.0.resources.cpu", "2"), "cpu: this field does not belong here"),
        (
            web().set("spec.tolerations", json!([{"operator": "Exists"}])),
            "spec.tolerations: this field does not belong",
        ),
        (web().pod("tolerations", json!([{"operator": "exists"}])), "\"exists\" is not one of Equal, Exists"),
        (web().pod("affinity.podAntiAfinity.a", 1), "did you mean podAntiAffinity?"),
        (web().set("metadata.namspace", "a"), "did you mean namespace?"),
        (web().pod("nodeSelector.generation", 5), "expected a string: put it in quotes"),
        (daemon_set("cni", "1").pod("hostnetwork", true), "did you mean hostNetwork?"),
        (pool("p").set("spec.limit.cpu", 1), "did you mean limits?"),
        (pool("p").set("spec.limits.cpus", 1), "did you mean cpu?"),
        (pool("p").pod("requirements.0.minvalues", 2), "did you mean minValues?"),
        (pool("p").set("spec.taints", json!([{"key": "a", "effect": "NoSchedule"}])), "does not belong here"),
        (pool("p").set("kind", "Nodepool"), "has no kind \"Nodepool\": did you mean NodePool?"),
        (pool("p").set("apiVersion", "karpenter.k8s.aws/v1"), "NodePool is in the group karpenter.sh"),
        (class().set("spec.kubelet.maxpods", 5), "did you mean maxPods?"),
        (object("karpenter.sh/v1alpha5", "Provisioner", "p"), "have replaced it"),
        (object("v1", "LIST", "").set("items", json!([web()])), "did you mean List?"),
        (object("v1", "List ", "").set("items", json!([web()])), "stray characters"),
        (object("v1", "LimitRanges", "p"), "did you mean LimitRange?"),
    ];
    for (object, expected) in cases {
        let run = plan_text(&object.to_string());
        assert!(
            run.code == 1 && run.stderr.starts_with("error: in.yaml:1: ") && run.stderr.contains(expected),
            "{expected}: {}",
            run.stderr
        );
    }
}

#[test]
fn other_strays_are_noted_once_and_planned() {
    let newer = |name: &str| pod(name, "1").pod("hostnameOverride", "a").set("status.novelty", 1);
    let run = plan_text(&list(&[
        newer("a"),
        newer("b"),
        web().pod("containers.0.imagePulPolicy", "Always").set("spec.nodeSelector", json!({})),
        object("monitoring.coreos.com/v1", "Prometheus", "main").set("spec.replicas", 2),
        overlay("discount", M, json!({"price": "1"})),
        object("hypershift.openshift.io/v1beta1", "NodePool", "theirs"),
    ]));
    assert_eq!((run.code, run.placed().len()), (0, 3), "{}", run.stderr);
    for note in [
        "hostnameOverride",
        "did you mean imagePullPolicy?",
        "Prometheus main: Tenon does not know what pods",
        "NodeOverlay discount",
    ] {
        assert_eq!(run.stderr.matches(note).count(), 1, "{note}: {}", run.stderr);
    }
    assert!(!run.stderr.contains("novelty"));
}
