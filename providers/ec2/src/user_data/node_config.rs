//! Reads user data back as nodeadm would, to learn what a node will really be configured with.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use tenon_provider::{Labels, Taint};

use super::{ClusterInfo, UserDataError, containerd, mime};
use crate::node_class::Kubelet;

#[derive(Clone, Debug, Default)]
pub struct NodeSettings {
    pub cluster: ClusterInfo,
    pub kubelet: Kubelet,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allowed_unsafe_sysctls: Vec<String>,
    pub runtime_handlers: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct KubeletFile {
    #[serde(flatten)]
    settings: Kubelet,
    register_with_taints: Vec<Taint>,
    allowed_unsafe_sysctls: Vec<String>,
}

fn malformed(error: impl ToString) -> UserDataError {
    UserDataError::Malformed(error.to_string())
}

impl NodeSettings {
    /// Merges the NodeConfig parts in order: maps deeply, kubelet flags by appending, all else by
    /// replacing.
    pub fn read(user_data: &str) -> Result<Self, UserDataError> {
        let mut settings = Self::default();
        let mut spec = Value::Null;
        for part in mime::split(user_data)?.iter().filter(|part| part.content_type == mime::NODE_CONFIG) {
            let document: Value =
                serde_saphyr::from_str(&part.text).map_err(|error| malformed(error.without_snippet()))?;
            let added = &document["spec"];
            for flag in added["kubelet"]["flags"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                settings.read_flag(flag);
            }
            if let Some(config) = added["containerd"]["config"].as_str() {
                settings.runtime_handlers.extend(containerd::handlers_in(&config.parse().map_err(malformed)?).cloned());
            }
            merge(&mut spec, added);
        }
        let file =
            Option::<KubeletFile>::deserialize(&spec["kubelet"]["config"]).map_err(malformed)?.unwrap_or_default();
        settings.cluster = Option::deserialize(&spec["cluster"]).map_err(malformed)?.unwrap_or_default();
        settings.kubelet = file.settings;
        settings.taints = file.register_with_taints;
        // A flag overrides the file.
        if settings.allowed_unsafe_sysctls.is_empty() {
            settings.allowed_unsafe_sysctls = file.allowed_unsafe_sysctls;
        }
        Ok(settings)
    }

    fn read_flag(&mut self, flag: &str) {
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

fn merge(base: &mut Value, added: &Value) {
    match (base, added) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(added)) => {
            for (key, value) in added {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, added) => *base = added.clone(),
    }
}
