//! What becomes of a pod's work when the pod goes.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use tenon_api::keys;

use super::shape::PodShape;

const MIRROR: &str = "kubernetes.io/config.mirror";
const BUILT_IN: [&str; 6] = ["DaemonSet", "Job", "StatefulSet", "ReplicaSet", "ReplicationController", "Node"];

/// The controller of a pod, with its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    None,
    DaemonSet(String),
    Job(String),
    StatefulSet(String),
    /// The pod mirrors a static pod, helps the others on its node, or is one of Tenon's own.
    Node,
    /// A ReplicaSet, or some other owner that is expected to replace an evicted pod or not to miss it.
    Other(String),
}

fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

impl Owner {
    pub(super) fn of(metadata: &ObjectMeta, spec: &PodSpec) -> Self {
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(key);
        let is_safe_to_evict = annotation(keys::SAFE_TO_EVICT).is_some_and(|value| value == "true");
        if let Some(owner) = controller(metadata) {
            let name = owner.name.clone();
            return match owner.kind.as_str() {
                "DaemonSet" => Self::DaemonSet(name),
                "Job" if !is_safe_to_evict => Self::Job(name),
                "StatefulSet" => Self::StatefulSet(name),
                "Node" => Self::Node,
                _ => Self::Other(name),
            };
        }
        // An operator that does not call itself the controller still keeps a service running.
        let is_service = spec.restart_policy.as_deref().is_none_or(|policy| policy == "Always");
        match metadata.owner_references.iter().flatten().next() {
            _ if annotation(MIRROR).is_some() => Self::Node,
            Some(owner) if is_service || is_safe_to_evict => Self::Other(owner.name.clone()),
            None if is_safe_to_evict => Self::Other(metadata.name.clone().unwrap_or_default()),
            _ => Self::None,
        }
    }
}

/// Whether it is pinned to one node and means to stay to the end, as a storage driver's mount pod does.
pub(super) fn is_helper(metadata: &ObjectMeta, shape: &PodShape) -> bool {
    controller(metadata).is_none_or(|owner| !BUILT_IN.contains(&owner.kind.as_str()))
        && shape.selector.only_node().is_some()
        && shape.tolerates_disruption()
}
