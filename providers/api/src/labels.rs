//! Node labels that Kubernetes and Karpenter give a meaning to, and their syntax.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

pub const ARCH: &str = "kubernetes.io/arch";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const OS: &str = "kubernetes.io/os";
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";
pub const PLACEMENT_GROUP: &str = "karpenter.k8s.aws/placement-group-id";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";

/// Values of the capacity type and of the tenancy.
pub const RESERVED: &str = "reserved";
pub const DEDICATED: &str = "dedicated";

pub const KEY_PATTERN: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$";
pub const VALUE_PATTERN: &str = r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

/// Older and driver-specific keys, each with the key that holds the same value.
pub const ALIASES: [(&str, &str); 6] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("beta.kubernetes.io/os", OS),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("topology.ebs.csi.aws.com/zone", ZONE),
];

pub fn normalise(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, current)| current)
}

/// Whether the machine decides this label's value, so that a pool can only select by it.
pub fn is_well_known(key: &str) -> bool {
    [ARCH, HOSTNAME, INSTANCE_TYPE, OS, REGION, WINDOWS_BUILD, ZONE, ZONE_ID].contains(&normalise(key))
        || in_domain(key, "karpenter.sh")
        || in_domain(key, "karpenter.k8s.aws")
}

/// Whether the label's value follows from the offering, and so may change at launch.
pub fn is_of_machine(key: &str) -> bool {
    is_well_known(key) && key != NODE_POOL && key != NODE_CLASS
}

/// Whether a kubelet may put this label on its own Node. It refuses to start with any other.
pub fn kubelet_may_set(key: &str) -> bool {
    let reserved = in_domain(key, "kubernetes.io") || in_domain(key, "k8s.io");
    !reserved
        || in_domain(key, "kubelet.kubernetes.io")
        || in_domain(key, "node.kubernetes.io")
        || [ARCH, HOSTNAME, INSTANCE_TYPE, OS, REGION, ZONE].contains(&normalise(key))
}

fn in_domain(key: &str, domain: &str) -> bool {
    key.split_once('/')
        .and_then(|(prefix, _)| prefix.strip_suffix(domain))
        .is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

pub fn is_valid_value(value: &str) -> bool {
    value.len() <= 63
        && value.bytes().all(|c| c.is_ascii_alphanumeric() || matches!(c, b'-' | b'_' | b'.'))
        && value.trim_matches(['-', '_', '.']) == value
}

pub fn is_valid_key(key: &str) -> bool {
    let is_dns_label = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    let (prefix_is_valid, name) = match key.split_once('/') {
        Some((prefix, name)) => (prefix.len() <= 253 && prefix.split('.').all(is_dns_label), name),
        None => (true, key),
    };
    prefix_is_valid && !name.is_empty() && is_valid_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubelets_keep_out_of_kubernetes_domains() {
        for key in ["team", "karpenter.sh/nodepool", "node.kubernetes.io/x", ZONE, "notk8s.io/x"] {
            assert!(kubelet_may_set(key), "{key}");
        }
        for key in ["node-role.kubernetes.io/ci", "node-restriction.kubernetes.io/x", "k8s.io/x"] {
            assert!(!kubelet_may_set(key), "{key}");
        }
    }

    #[test]
    fn syntax_follows_kubernetes() {
        assert!(is_valid_key("example.com/a_b.c") && is_valid_value("") && is_valid_value("a-1"));
        for key in ["", "a,b", "a/b/c", "/a", "A.com/a", "a=b", "a b"] {
            assert!(!is_valid_key(key), "{key}");
        }
        assert!(!is_valid_value("-a") && !is_valid_value("$(x)") && !is_valid_value(&"a".repeat(64)));
    }
}
