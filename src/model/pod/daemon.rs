//! A DaemonSet, as the pod that it would put on a node.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ObjectReference, PodSpec};
use serde::{Deserialize, Serialize};
use tenon_provider::quantity::QuantityMap;
use tenon_provider::{Labels, Taint};

use super::placement::Peer;
use super::selector::NodeLabels;
use super::shape::PodShape;
use super::{Owner, Pod};
use crate::error::FieldError;

#[derive(Clone, Debug)]
pub struct Daemon {
    pub namespace: String,
    pub name: String,
    pub reference: ObjectReference,
    pub labels: Labels,
    pub shape: PodShape,
    /// Identifies the present template. `None` for a DaemonSet that no API server has stored.
    pub revision: Option<String>,
    /// Whether its size comes from a pod that has been through the cluster's webhooks.
    pub is_measured: bool,
}

/// What a pod of one revision of a DaemonSet really requested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedSize {
    pub revision: String,
    pub requests: QuantityMap,
}

pub fn template(daemon_set: &DaemonSet) -> Result<&PodSpec, FieldError> {
    let spec = daemon_set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    spec.ok_or_else(|| FieldError::new(&["spec", "template", "spec"], "is missing"))
}

impl Daemon {
    pub fn as_peer(&self) -> Peer<'_> {
        Peer { namespace: &self.namespace, labels: &self.labels }
    }

    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        matches!(&pod.owner, Owner::DaemonSet(name) if *name == self.name) && pod.namespace == self.namespace
    }

    pub fn lands_on(&self, node: &impl NodeLabels, taints: &[Taint]) -> bool {
        self.shape.repelled_by(taints).is_none() && self.shape.selector.matches(node)
    }
}
