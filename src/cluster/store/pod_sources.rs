//! The objects that a CapacityBuffer takes the shape of its pods from.

use k8s_openapi::api::core::v1::{PodTemplate, PodTemplateSpec};
use kube::ResourceExt;
use tenon_api::CapacityBuffer;

pub const SCALABLE_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "ReplicaSet"];

/// The namespace, kind and name of a workload in the group `apps`.
pub type ScalableId = (String, String, String);

#[derive(Clone, Debug, PartialEq)]
pub struct PodSource {
    pub template: PodTemplateSpec,
    /// A workload's.
    pub replicas: Option<u32>,
    /// A PodTemplate's.
    pub generation: Option<i64>,
}

impl PodSource {
    pub(super) fn of(source: PodTemplate) -> Self {
        Self { template: source.template.unwrap_or_default(), replicas: None, generation: source.metadata.generation }
    }
}

/// What was read of a workload: `None` if there is none, or why it could not be read.
pub type Scalable = Result<Option<PodSource>, String>;

/// The workload that a buffer names, if it is of a kind that has a template.
pub fn scalable_of(buffer: &CapacityBuffer) -> Option<ScalableId> {
    let target = buffer.spec.scalable_ref.as_ref()?;
    (["", "apps"].contains(&target.api_group.as_str()) && SCALABLE_KINDS.contains(&target.kind.as_str()))
        .then(|| (buffer.namespace().unwrap_or_default(), target.kind.clone(), target.name.clone()))
}
