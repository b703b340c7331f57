//! Answers one admission review: a pod with unsafe sysctls gets a node selector for each.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::{Value, json};
use tenon_model::sysctls;
use tenon_provider::Labels;

use super::check;
use crate::shared::own_pods;

/// Every pod is allowed, whatever it holds. `steer` gives its new node selector, if it needs one.
pub fn answer(mut review: Value, steer: impl FnOnce(&Pod) -> Option<Labels>) -> Result<AdmissionReview<DynamicObject>> {
    // Read apart, so that a pod which cannot be parsed does not take the review with it.
    let pod = review.pointer_mut("/request/object").and_then(|pod| own_pods::typed(&pod.take()).ok());
    let request: AdmissionRequest<DynamicObject> = serde_json::from_value::<AdmissionReview<_>>(review)?.try_into()?;
    let mut response = AdmissionResponse::from(&request);
    if let Some(selector) = pod.as_ref().and_then(steer) {
        let patch = json!([{"op": "add", "path": "/spec/nodeSelector", "value": selector}]);
        response = response.with_patch(serde_json::from_value(patch)?)?;
    }
    Ok(response.into_review())
}

/// `minor` is the oldest kubelet's version.
pub fn steered(pod: &Pod, minor: Option<u32>) -> Option<Labels> {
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

    fn respond_to(pod: Value, minor: Option<u32>) -> AdmissionResponse {
        let request = json!({
            "uid": "a", "kind": {"group": "", "version": "v1", "kind": "Pod"}, "operation": "CREATE", "userInfo": {},
            "resource": {"group": "", "version": "v1", "resource": "pods"}, "object": pod, "dryRun": false,
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let response = answer(review, |pod| steered(pod, minor)).unwrap().response.unwrap();
        assert_eq!((response.uid.as_str(), response.allowed), ("a", true));
        response
    }

    fn selector(mut spec: Value, sysctl: &str, minor: u32) -> Value {
        spec["containers"] = json!([]);
        spec["securityContext"] = json!({"sysctls": [{"name": sysctl, "value": "1"}]});
        let patch = respond_to(json!({"spec": spec}), Some(minor)).patch.unwrap_or_default();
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
        assert_eq!(respond_to(json!(5), None).patch, None);
    }
}
