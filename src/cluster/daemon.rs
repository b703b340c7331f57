//! A DaemonSet, as the pod that it would put on a node.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ObjectReference, PodSpec};
use kube::{Resource, ResourceExt};
use tenon_provider::{Labels, Taint};

use super::{Cluster, FieldError, NodeLabels, NodeSelector, Owner, Pod, PodShape, admission};
use crate::api::Requirement;

#[derive(Clone, Debug)]
pub struct Daemon {
    pub namespace: String,
    pub name: String,
    pub reference: ObjectReference,
    pub labels: Labels,
    pub shape: PodShape,
}

pub(super) fn template(daemon_set: &DaemonSet) -> Result<&PodSpec, FieldError> {
    let spec = daemon_set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    spec.ok_or_else(|| FieldError::new(&["spec", "template", "spec"], "is missing"))
}

impl Daemon {
    /// `newest` is the DaemonSet's newest pod. If it comes from the current template it gives the
    /// size, since it has been through the cluster's webhooks too.
    pub(super) fn new(
        daemon_set: &DaemonSet,
        newest: Option<&Arc<Pod>>,
        cluster: &Cluster,
    ) -> Result<Self, FieldError> {
        let template = template(daemon_set)?;
        let namespace = daemon_set.namespace().unwrap_or_default();
        let mut spec = admission::admit(template, &namespace, cluster);
        // The DaemonSet controller picks nodes before admission, so tolerations added there come too late.
        spec.tolerations = Some(admission::daemon_tolerations(template));
        let mut shape = PodShape::parse(&spec)?;
        if let Some(node) = template.node_name.as_ref().filter(|name| !name.is_empty()) {
            shape.selector.require(Requirement::equals(NodeSelector::NODE_NAME, node));
        }
        let generation = daemon_set.annotations().get("deprecated.daemonset.template.generation");
        if let Some(pod) =
            newest.filter(|pod| generation.is_some() && pod.labels.get("pod-template-generation") == generation)
        {
            shape.requests = pod.shape.requests.clone();
        }
        let metadata = daemon_set.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
        Ok(Self {
            namespace,
            name: daemon_set.name_any(),
            reference: daemon_set.object_ref(&()),
            labels: metadata.and_then(|metadata| metadata.labels.clone()).unwrap_or_default(),
            shape,
        })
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
