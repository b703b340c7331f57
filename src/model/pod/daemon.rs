//! A DaemonSet or a static pod, as the pod that it would put on a node.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ObjectReference, PodSpec};
use serde::{Deserialize, Serialize};
use tenon_api::Requirement;
use tenon_provider::quantity::QuantityMap;
use tenon_provider::{Labels, Taint, labels};

use super::Pod;
use super::owner::Owner;
use super::placement::Peer;
use super::selector::NodeLabels;
use super::shape::{PodShape, Toleration};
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
    /// A static pod of one of the pool's nodes, as its next nodes will have it.
    pub fn of_static_pod(pod: &Pod, pool: &str) -> Self {
        let mut shape = PodShape { tolerations: vec![Toleration::EVERYTHING], ..(*pod.shape).clone() };
        shape.selector.clauses = vec![vec![vec![Requirement::equals(labels::NODE_POOL, pool)]]];
        let suffix = format!("-{}", pod.node.as_deref().unwrap_or_default());
        Self {
            namespace: pod.namespace.clone(),
            name: pod.name.strip_suffix(&suffix).unwrap_or(&pod.name).to_owned(),
            reference: pod.reference(),
            labels: (*pod.labels).clone(),
            shape,
            revision: None,
            is_measured: true,
        }
    }

    pub fn is_static(&self) -> bool {
        self.reference.kind.as_deref() == Some("Pod")
    }

    /// Its kind and its ID.
    pub fn describe(&self) -> String {
        format!("{} {}", if self.is_static() { "static pod" } else { "DaemonSet" }, self.id())
    }

    pub fn as_peer(&self) -> Peer<'_> {
        Peer { namespace: &self.namespace, labels: &self.labels }
    }

    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        let is_named = matches!(&pod.owner, Owner::DaemonSet(name) if *name == self.name);
        is_named && pod.namespace == self.namespace && !self.is_static()
    }

    /// Whether its own anti-affinity keeps this pod off its nodes.
    pub fn repels(&self, pod: Peer, namespaces: &BTreeMap<String, Labels>) -> bool {
        self.shape.placement.repels(&self.namespace, pod, namespaces)
    }

    pub fn lands_on(&self, node: &impl NodeLabels, taints: &[Taint]) -> bool {
        self.shape.repelled_by(taints).is_none() && self.shape.selector.matches(node)
    }
}
