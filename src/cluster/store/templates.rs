//! Checks a pod template before it is stored.

use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use tenon_model::FieldError;
use tenon_model::pod::requests::parse_map;

/// Checks every quantity in a template, before defaulting moves any of them.
pub fn validate(spec: &PodSpec) -> Result<(), FieldError> {
    let limits = |resources: &Option<ResourceRequirements>| {
        parse_map(resources.as_ref().and_then(|resources| resources.limits.as_ref()), &["resources", "limits"])
    };
    let init_containers = spec.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in [("containers", spec.containers.as_slice()), ("initContainers", init_containers)] {
        for (index, container) in containers.iter().enumerate() {
            limits(&container.resources).map_err(|error| error.under(&[list, &index.to_string()]))?;
        }
    }
    limits(&spec.resources)?;
    tenon_model::PodShape::parse(spec, &Default::default()).map(drop)
}
