//! What a kubelet refuses. Requests are added up here, apart from the planner's own arithmetic,
//! so that the sandbox can catch a mistake in it.

use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use tenon_provider::Resources;

/// The sysctls that Kubernetes 1.30 lets any pod set.
const SAFE_SYSCTLS: [&str; 10] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_syncookies",
];
const SAFE_SINCE_1_32: [&str; 2] = ["net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"];

pub struct Refusal {
    pub reason: String,
    pub message: String,
}

pub fn refusal(
    spec: &PodSpec,
    version: &str,
    allowed_sysctls: &[String],
    allocatable: &Resources,
    used: &Resources,
) -> Option<Refusal> {
    let sysctls = spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
    if let Some(sysctl) = sysctls.into_iter().find(|sysctl| !is_allowed(&sysctl.name, version, allowed_sysctls)) {
        let message = format!("forbidden sysctl: {:?} not allowlisted", sysctl.name);
        return Some(Refusal { reason: "SysctlForbidden".to_owned(), message });
    }
    let mut free = allocatable.clone();
    free.subtract(used);
    let mut wanted = requests(spec);
    // As a real kubelet, it passes over extended resources that it knows nothing of.
    for (name, _) in requests(spec).extended().filter(|(name, _)| name.contains('/') && allocatable.get(name) == 0) {
        wanted.set(name, 0);
    }
    let name = wanted.shortfall(&free)?;
    let message = format!(
        "Node didn't have enough resource: {name}, requested: {}, used: {}, capacity: {}",
        wanted.get(name),
        used.get(name),
        allocatable.get(name)
    );
    Some(Refusal { reason: format!("OutOf{name}"), message })
}

fn is_allowed(name: &str, version: &str, patterns: &[String]) -> bool {
    let name = tenon_provider::sysctl::normalise(name);
    SAFE_SYSCTLS.contains(&name.as_str())
        || (SAFE_SINCE_1_32.contains(&name.as_str()) && tenon_provider::sysctl::minor_version(version) >= Some(32))
        || patterns
            .iter()
            .any(|pattern| pattern.strip_suffix('*').map_or(*pattern == name, |prefix| name.starts_with(prefix)))
}

/// The most that the pod holds at any point in its life.
pub fn requests(spec: &PodSpec) -> Resources {
    let of = |resources: &Option<ResourceRequirements>| {
        let requests = resources.as_ref().and_then(|resources| resources.requests.as_ref());
        requests.and_then(|requests| Resources::parse(requests).ok()).unwrap_or_default()
    };
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for container in spec.init_containers.iter().flatten() {
        running.add(&of(&container.resources));
        peak.raise_to(&running);
        if container.restart_policy.as_deref() != Some("Always") {
            running.subtract(&of(&container.resources));
        }
    }
    for container in &spec.containers {
        running.add(&of(&container.resources));
    }
    peak.raise_to(&running);
    for (name, amount) in of(&spec.resources).iter() {
        peak.set(name, amount);
    }
    peak.add(&spec.overhead.as_ref().and_then(|overhead| Resources::parse(overhead).ok()).unwrap_or_default());
    peak.pods = 1;
    peak
}
