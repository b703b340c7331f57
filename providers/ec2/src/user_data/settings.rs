//! What a node will really be configured with, whichever form its user data has.

use std::collections::BTreeSet;

use base64::Engine;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tenon_provider::{Labels, Taint};

use super::{ClusterInfo, UserDataError, containerd};
use crate::node_class::Kubelet;

#[derive(Clone, Debug, Default)]
pub struct NodeSettings {
    pub cluster: ClusterInfo,
    pub kubelet: Kubelet,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allowed_unsafe_sysctls: Vec<String>,
    pub runtime_handlers: BTreeSet<String>,
    pub has_boot_gate: bool,
    /// Whether the machine asks EKS for the cluster's endpoint and certificate.
    pub looks_cluster_up: bool,
    /// What the kubelet and containerd are handed, as it stands in the user data.
    pub kubelet_file: Value,
    pub kubelet_flags: Vec<String>,
    pub containerd_fragments: Vec<String>,
}

impl NodeSettings {
    pub(super) fn read_containerd(&mut self, fragment: &str) -> Result<(), UserDataError> {
        self.runtime_handlers
            .extend(containerd::handlers_in(&fragment.parse().map_err(UserDataError::malformed)?).cloned());
        self.containerd_fragments.push(fragment.to_owned());
        Ok(())
    }

    pub(super) fn read_flag(&mut self, flag: &str) {
        let (name, list) = flag.split_once(['=', ' ']).unwrap_or((flag, ""));
        let entries = list.trim_matches(['"', '\'']).split(',').filter(|entry| !entry.is_empty());
        match name {
            "--node-labels" => self.labels.extend(entries.map(|entry| {
                let (key, value) = entry.split_once('=').unwrap_or((entry, ""));
                (key.to_owned(), value.to_owned())
            })),
            "--allowed-unsafe-sysctls" => self.allowed_unsafe_sysctls.extend(entries.map(str::to_owned)),
            _ => {}
        }
    }
}

impl ClusterInfo {
    /// A digest of each certificate in the bundle, whatever their order and their line breaks.
    pub fn authorities(&self) -> BTreeSet<String> {
        let bundle = base64::engine::general_purpose::STANDARD.decode(&self.certificate_authority).unwrap_or_default();
        let digest = |certificate: &str| {
            let body: String = certificate.split_once("-----BEGIN CERTIFICATE-----")?.1.split_whitespace().collect();
            Some(Sha256::digest(body)[..8].iter().map(|byte| format!("{byte:02x}")).collect())
        };
        String::from_utf8_lossy(&bundle).split("-----END CERTIFICATE-----").filter_map(digest).collect()
    }
}
