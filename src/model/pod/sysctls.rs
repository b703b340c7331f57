//! A pod's unsafe sysctls as requirements on its node, and the labels that let the scheduler see them.

use k8s_openapi::api::core::v1::PodSpec;
use sha2::{Digest, Sha256};
use tenon_provider::{labels, sysctl};

pub const LABEL_PREFIX: &str = "sysctl.tenon.sh/";
pub const ALLOWED: &str = "allowed";
/// The kubelet refused it. A profile that allows it on the node overrides this.
pub const REFUSED: &str = "refused";
/// The kubelet refused it although it was meant to allow it.
pub const MISCONFIGURED: &str = "misconfigured";

/// Starts a requirement's key. The space keeps it apart from every label.
pub const KEY_PREFIX: &str = "sysctl ";

/// The sysctls of a pod that a kubelet of this version, or the newest, must be told to allow.
pub fn unsafe_in(spec: &PodSpec, minor: Option<u32>) -> impl Iterator<Item = String> {
    let sysctls = spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
    sysctls.map(|sysctl| sysctl::normalise(&sysctl.name)).filter(move |name| !sysctl::is_safe(name, minor))
}

/// The node label for one sysctl. A name that cannot be a label's is replaced by its digest.
pub fn label(name: &str) -> String {
    match labels::is_valid_value(name) {
        true => format!("{LABEL_PREFIX}{name}"),
        false => format!("{LABEL_PREFIX}{}", digest(name)),
    }
}

/// Twenty hexadecimal digits.
pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(10).map(|byte| format!("{byte:02x}")).collect()
}

/// What a kubelet is known to allow.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllowedSysctls {
    pub patterns: Vec<String>,
    /// Its minor version, which decides the safe list. `None` is the newest.
    pub minor: Option<u32>,
}

impl AllowedSysctls {
    pub fn allows(&self, name: &str) -> bool {
        sysctl::is_safe(name, self.minor) || sysctl::matches(&self.patterns, name)
    }
}
