//! Answers one admission review: a pod with unsafe sysctls gets a node selector for each.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use tenon_model::sysctls;

use super::check;
use crate::shared::own_pods;

/// Lets the pod through as it is.
pub fn allow(review: &Value) -> Value {
    let response = json!({"uid": review["request"]["uid"], "allowed": true});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// `minor` is the oldest kubelet's version. Every pod is allowed, whatever it holds.
pub fn answer(review: &Value, minor: Option<u32>) -> Value {
    let mut answer = allow(review);
    if let Some(selector) = own_pods::typed(&review["request"]["object"]).ok().and_then(|pod| steered(&pod, minor)) {
        let patch = json!([{"op": "add", "path": "/spec/nodeSelector", "value": selector}]);
        answer["response"]["patchType"] = json!("JSONPatch");
        answer["response"]["patch"] = json!(STANDARD.encode(patch.to_string()));
    }
    answer
}

fn steered(pod: &Pod, minor: Option<u32>) -> Option<tenon_provider::Labels> {
    let spec = pod.spec.as_ref()?;
    // These have their node already, or a scheduler that may not know about labels.
    let is_placed = spec.node_name.as_ref().is_some_and(|name| !name.is_empty())
        || pod.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "DaemonSet")
        || spec.scheduler_name.as_ref().is_some_and(|name| name != "default-scheduler");
    let before = spec.node_selector.clone().unwrap_or_default();
    let mut selector = before.clone();
    selector.extend(sysctls::unsafe_in(spec, minor).map(|name| (sysctls::label(&name), sysctls::ALLOWED.to_owned())));
    if let Some(value) = selector.get_mut(check::LABEL) {
        check::REACHED.clone_into(value);
    }
    (!is_placed && selector != before).then_some(selector)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(mut spec: Value, sysctl: &str, minor: u32) -> Value {
        spec["containers"] = json!([]);
        spec["securityContext"] = json!({"sysctls": [{"name": sysctl, "value": "1"}]});
        let response = &answer(&json!({"request": {"uid": "a", "object": {"spec": spec}}}), Some(minor))["response"];
        assert_eq!((&response["uid"], &response["allowed"]), (&json!("a"), &json!(true)));
        let patch = STANDARD.decode(response["patch"].as_str().unwrap_or_default()).unwrap();
        serde_json::from_slice::<Value>(&patch).unwrap_or_default()[0]["value"].clone()
    }

    #[test]
    fn only_sysctls_that_some_kubelet_finds_unsafe_are_steered() {
        let own = json!({"nodeSelector": {"team": "a"}});
        let expected = json!({"team": "a", "sysctl.tenon.sh/net.ipv4.tcp_rmem": "allowed"});
        assert_eq!(selector(own.clone(), "net/ipv4/tcp_rmem", 31), expected);
        assert_eq!(selector(own, "net.ipv4.tcp_rmem", 32), Value::Null);
        assert_eq!(selector(json!({"nodeName": "a"}), "net.core.somaxconn", 32), Value::Null);
    }

    #[test]
    fn any_name_makes_a_valid_label_and_nonsense_is_let_through() {
        let added = selector(json!({}), "net/ipv4/conf/eth0.100/rp_filter", 34);
        assert!(added.as_object().unwrap().keys().all(|key| tenon_provider::labels::is_valid_key(key)));
        assert_eq!(answer(&json!({"request": {"object": 5}}), None)["response"]["allowed"], true);
    }
}
