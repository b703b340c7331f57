//! The pods of a CapacityBuffer. They are pending in every snapshot, and exist nowhere else.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PodSpec, Toleration};
use tenon_provider::{Effect, Labels, Taint};

use crate::error::FieldError;
use crate::pod::shape::PodShape;
use crate::snapshot::Workload;

/// No real pod can have a label, nor a node a taint, with such a key.
const MARK: &str = "(buffer)";

impl Workload {
    /// `spec` must have been through admission. The pods have the lowest priority, and so come after all others.
    pub fn of_buffer(namespace: &str, name: &str, mut labels: Labels, mut spec: PodSpec) -> Result<Self, FieldError> {
        let toleration = Toleration { key: Some(MARK.to_owned()), ..Toleration::default() };
        spec.tolerations.get_or_insert_default().push(toleration);
        (spec.priority, spec.scheduling_gates) = (Some(i32::MIN), None);
        let shape = Arc::new(PodShape::parse(&spec, &labels)?);
        labels.insert(MARK.to_owned(), String::new());
        let (namespace, name, labels) = (namespace.to_owned(), name.to_owned(), Arc::new(labels));
        Ok(Self { namespace, name, labels, shape, count: 0, pods: Vec::new(), nominated: None, leaving: None })
    }

    pub fn is_buffer(&self) -> bool {
        self.shape.priority == i32::MIN && self.labels.contains_key(MARK)
    }
}

/// For a what-if: keeps a node's room for buffers alone.
pub fn only_buffers() -> Taint {
    Taint::new(MARK, Effect::NoSchedule)
}
