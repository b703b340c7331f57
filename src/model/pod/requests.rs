//! What a pod requests, by Kubernetes' own formula.

use k8s_openapi::api::core::v1::{Container, PodSpec, PodStatus, ResourceRequirements};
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
    total(spec, wanted_by)
}

fn wanted_by(container: &Container) -> Result<Resources, FieldError> {
    parse_map(requests_of(&container.resources), &["resources", "requests"])
}

/// What the scheduler counts for a pod on a node. While a container is resized in place, that is the most
/// of what it wants, was allotted and runs with. A size that its node can never give is left out.
pub(crate) fn held_by(spec: &PodSpec, status: &PodStatus) -> Result<Resources, FieldError> {
    let mut conditions = status.conditions.iter().flatten();
    let is_infeasible =
        conditions.any(|found| found.type_ == "PodResizePending" && found.reason.as_deref() == Some("Infeasible"));
    total(spec, |container| {
        let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
        let Some(reported) = statuses.find(|reported| reported.name == container.name && reported.resources.is_some())
        else {
            return wanted_by(container);
        };
        let mut held = if is_infeasible { Resources::default() } else { wanted_by(container)? };
        held.raise_to(&parse_map(reported.allocated_resources.as_ref(), &["allocatedResources"])?);
        held.raise_to(&parse_map(requests_of(&reported.resources), &["resources", "requests"])?);
        Ok(held)
    })
}

fn total(spec: &PodSpec, size: impl Fn(&Container) -> Result<Resources, FieldError>) -> Result<Resources, FieldError> {
    let of = |list: &str, index: usize, container: &Container| {
        size(container).map_err(|error| error.under(&[list, &index.to_string()]))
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
