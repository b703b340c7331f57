//! What a pod requests, by Kubernetes' own formula.

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use tenon_provider::Resources;
use tenon_provider::quantity::QuantityMap;

use crate::error::FieldError;

pub fn parse_map(map: Option<&QuantityMap>, path: &[&str]) -> Result<Resources, FieldError> {
    let parsed = map.map(Resources::parse).transpose();
    Ok(parsed.map_err(|(name, cause)| FieldError::new(&[&name], cause).under(path))?.unwrap_or_default())
}

pub(crate) fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

fn requests_of(resources: &Option<ResourceRequirements>) -> Option<&QuantityMap> {
    resources.as_ref()?.requests.as_ref()
}

/// The larger of what the pod needs while it runs and at any step of its start, plus its overhead
/// and one pod slot. Pod-level requests replace the containers' figure.
pub fn pod_requests(spec: &PodSpec) -> Result<Resources, FieldError> {
    let of = |list: &str, index: usize, container: &Container| {
        parse_map(requests_of(&container.resources), &["resources", "requests"])
            .map_err(|error| error.under(&[list, &index.to_string()]))
    };
    let (mut total, mut starting) = (Resources::default(), Resources::default());
    for (index, container) in spec.init_containers.iter().flatten().enumerate() {
        // An init container runs beside the sidecars that were started before it.
        let mut step = of("initContainers", index, container)?;
        step.add(&total);
        starting.raise_to(&step);
        if is_sidecar(container) {
            total = step;
        }
    }
    for (index, container) in spec.containers.iter().enumerate() {
        total.add(&of("containers", index, container)?);
    }
    total.raise_to(&starting);

    let pod_level = parse_map(requests_of(&spec.resources), &["resources", "requests"])?;
    for name in requests_of(&spec.resources).into_iter().flat_map(QuantityMap::keys) {
        total.set(name, pod_level.get(name));
    }
    total.add(&parse_map(spec.overhead.as_ref(), &["overhead"])?);
    total.pods = 1;
    Ok(total)
}
