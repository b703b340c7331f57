//! Writes AL2023's NodeConfig, and reads user data back to learn what a node will really be configured with.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_provider::Taint;

use super::mime::{Part, first_document};
use super::settings::NodeSettings;
use super::{ClusterInfo, Joining, UserDataError, bootstrap, bottlerocket, containerd, host, mime, shell, windows};
use crate::node_class::{EC2NodeClassSpec, Kubelet};

pub(super) fn part(cluster: &ClusterInfo, class: &EC2NodeClassSpec, joining: &Joining, earlier: &[Part]) -> Part {
    let mut flags = vec![format!("--node-labels={}", joining.label_list())];
    // A flag in the class's own part would override the file.
    if !joining.sysctls.is_empty() && earlier.iter().any(|part| part.text.contains("--allowed-unsafe-sysctls")) {
        flags.push(format!("--allowed-unsafe-sysctls={}", joining.sysctls.join(",")));
    }
    let mut spec = json!({"cluster": cluster, "kubelet": {"config": joining.kubelet_file(), "flags": flags}});
    if let Some(config) = containerd::handlers_toml(containerd::configured(joining.setup), earlier) {
        spec["containerd"] = json!({"config": config});
    }
    if let Some(policy) = class.instance_store_policy {
        spec["instance"] = json!({"localStorage": {"strategy": policy}});
    }
    // JSON is YAML, and unlike a template it cannot let a value become structure.
    let config = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
    Part::new(mime::NODE_CONFIG, format!("{config:#}\n"))
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct KubeletFile {
    #[serde(flatten)]
    settings: Kubelet,
    register_with_taints: Vec<Taint>,
    allowed_unsafe_sysctls: Vec<String>,
}

impl NodeSettings {
    /// Merges the NodeConfig parts in order: maps deeply, kubelet flags by appending, all else by
    /// replacing. Also reads the other families' forms.
    pub fn read(user_data: &str) -> Result<Self, UserDataError> {
        if bottlerocket::is_document(user_data) {
            return bottlerocket::read(user_data);
        }
        if let Some(settings) = windows::read(user_data) {
            return settings;
        }
        let mut settings = Self::default();
        let mut spec = Value::Null;
        let parts = mime::split(user_data)?;
        for part in parts.iter().filter(|part| part.content_type == mime::NODE_CONFIG) {
            let document = first_document(&part.text)?;
            let added = &document["spec"];
            for (name, value) in [("spec", added), ("spec.kubelet", &added["kubelet"])] {
                if !value.is_object() && !value.is_null() {
                    return Err(UserDataError::malformed(format!("{name} of a NodeConfig must be a map")));
                }
            }
            for flag in added["kubelet"]["flags"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                settings.read_flag(flag);
                settings.kubelet_flags.push(flag.to_owned());
            }
            if let Some(config) = added["containerd"]["config"].as_str() {
                settings.read_containerd(config)?;
            }
            merge(&mut spec, added);
        }
        let file = Option::<KubeletFile>::deserialize(&spec["kubelet"]["config"])
            .map_err(UserDataError::malformed)?
            .unwrap_or_default();
        settings.cluster = Option::deserialize(&spec["cluster"]).map_err(UserDataError::malformed)?.unwrap_or_default();
        settings.kubelet = file.settings;
        settings.taints = file.register_with_taints;
        // A flag overrides the file.
        if settings.allowed_unsafe_sysctls.is_empty() {
            settings.allowed_unsafe_sysctls = file.allowed_unsafe_sysctls;
        }
        settings.kubelet_file = spec["kubelet"]["config"].clone();
        let has_node_config = !settings.cluster.name.is_empty();
        for script in parts.iter().filter(|part| part.content_type == shell::SCRIPT) {
            settings.has_boot_gate |= script.text.contains(host::BOOT_GATE_UNIT);
            if !has_node_config {
                bootstrap::read(&script.text, &mut settings)?;
            }
        }
        Ok(settings)
    }
}

/// A null sets nothing, at any depth.
fn merge(base: &mut Value, added: &Value) {
    match (base, added) {
        (_, Value::Null) => {}
        (base, Value::Object(added)) => {
            if !base.is_object() {
                *base = json!({});
            }
            added.iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| merge(&mut base[key], value));
        }
        (base, added) => *base = added.clone(),
    }
}
