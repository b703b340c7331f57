//! Does to a pod template what the API server's defaulting and built-in admission do to its pods.

use k8s_openapi::api::core::v1::{Container, LimitRange, PodSpec, ResourceRequirements, Toleration};
use k8s_openapi::api::node::v1::RuntimeClass;
use tenon_model::pod::requests::pod_requests;
use tenon_provider::quantity::QuantityMap;

use crate::store::Cluster;

/// The spec that a pod made from `template` in `namespace` would be stored with.
pub fn admit(template: &PodSpec, namespace: &str, cluster: &Cluster) -> PodSpec {
    let mut spec = template.clone();
    default_requests(&mut spec);
    for limit_range in cluster.limit_ranges.in_namespace(namespace) {
        apply_limit_range(&mut spec, limit_range);
    }
    if let Some(class) = spec.runtime_class_name.as_ref().and_then(|name| cluster.runtime_classes.named(name)) {
        apply_runtime_class(&mut spec, class);
    }
    spec.priority = spec.priority.or_else(|| priority(spec.priority_class_name.as_deref(), cluster));
    tolerate_extended_resources(&mut spec);
    if spec.host_network == Some(true) {
        for port in containers(&mut spec).flat_map(|container| container.ports.iter_mut().flatten()) {
            port.host_port = port.host_port.filter(|number| *number > 0).or(Some(port.container_port));
        }
    }
    spec
}

/// The tolerations that the DaemonSet controller gives every daemon pod.
pub(crate) fn daemon_tolerations(template: &PodSpec) -> Vec<Toleration> {
    let mut taints = vec![
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    if template.host_network == Some(true) {
        taints.push(("network-unavailable", "NoSchedule"));
    }
    let added = taints.into_iter().map(|(name, effect)| tolerate(&format!("node.kubernetes.io/{name}"), effect));
    template.tolerations.iter().flatten().cloned().chain(added).collect()
}

fn tolerate(key: &str, effect: &str) -> Toleration {
    Toleration {
        key: Some(key.to_owned()),
        operator: Some("Exists".to_owned()),
        effect: Some(effect.to_owned()),
        ..Default::default()
    }
}

fn containers(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten())
}

fn fill_requests(resources: &mut Option<ResourceRequirements>, defaults: Option<&QuantityMap>) {
    for (name, amount) in defaults.into_iter().flatten() {
        let requests = resources.get_or_insert_default().requests.get_or_insert_default();
        requests.entry(name.clone()).or_insert_with(|| amount.clone());
    }
}

/// A limit without a request is also the request.
fn default_requests(spec: &mut PodSpec) {
    for container in containers(spec) {
        let limits = container.resources.as_ref().and_then(|resources| resources.limits.clone());
        fill_requests(&mut container.resources, limits.as_ref());
    }
    let Some(limits) = spec.resources.as_ref().and_then(|resources| resources.limits.clone()) else { return };
    // A pod-level request defaults to what the containers ask for, and only then to the limit.
    let without_overhead = PodSpec { overhead: None, ..spec.clone() };
    let mut asked = pod_requests(&without_overhead).unwrap_or_default().to_quantities();
    asked.retain(|name, _| name == tenon_provider::CPU || name == tenon_provider::MEMORY);
    if !limits.is_empty() {
        fill_requests(&mut spec.resources, Some(&asked));
        fill_requests(&mut spec.resources, Some(&limits));
    }
}

/// A LimitRange is itself defaulted: its default request from its default limit, that from its
/// maximum, and failing both from its minimum.
fn apply_limit_range(spec: &mut PodSpec, limit_range: &LimitRange) {
    for item in limit_range.spec.iter().flat_map(|spec| &spec.limits).filter(|item| item.type_ == "Container") {
        for container in containers(spec) {
            for defaults in [&item.default_request, &item.default, &item.max, &item.min] {
                fill_requests(&mut container.resources, defaults.as_ref());
            }
        }
    }
}

fn apply_runtime_class(spec: &mut PodSpec, class: &RuntimeClass) {
    if let Some(overhead) = class.overhead.as_ref().and_then(|overhead| overhead.pod_fixed.clone()) {
        spec.overhead = Some(overhead);
    }
    if let Some(scheduling) = class.scheduling.clone() {
        spec.node_selector.get_or_insert_default().extend(scheduling.node_selector.into_iter().flatten());
        spec.tolerations.get_or_insert_default().extend(scheduling.tolerations.into_iter().flatten());
    }
}

fn priority(class_name: Option<&str>, cluster: &Cluster) -> Option<i32> {
    match class_name {
        Some("system-cluster-critical") => Some(2_000_000_000),
        Some("system-node-critical") => Some(2_000_001_000),
        Some(name) if !name.is_empty() => cluster.priority_classes.named(name).map(|class| class.value),
        _ => cluster
            .priority_classes
            .values()
            .filter(|class| class.global_default == Some(true))
            .map(|class| class.value)
            .min(),
    }
}

/// The ExtendedResourceToleration plugin, which EKS turns on.
fn tolerate_extended_resources(spec: &mut PodSpec) {
    let requests = pod_requests(spec).unwrap_or_default();
    let extended = requests.extended().filter(|(name, _)| name.contains('/') && !name.contains("kubernetes.io/"));
    spec.tolerations.get_or_insert_default().extend(extended.map(|(name, _)| tolerate(name, "NoSchedule")));
}
