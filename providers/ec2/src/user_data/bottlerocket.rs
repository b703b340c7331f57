//! Bottlerocket's form of user data, one TOML document: written over the class's own, and read back.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use tenon_provider::{Effect, Taint};
use toml::{Table, Value};

use super::{ClusterInfo, Joining, NodeSettings, UserDataError, containerd};
use crate::node_class::EC2NodeClassSpec;

/// Fields of the kubelet's file, each with the setting that takes the same value.
const SETTINGS: [(&str, &str); 9] = [
    ("allowedUnsafeSysctls", "allowed-unsafe-sysctls"),
    ("cpuCFSQuota", "cpu-cfs-quota-enforced"),
    ("evictionHard", "eviction-hard"),
    ("evictionMaxPodGracePeriod", "eviction-max-pod-grace-period"),
    ("evictionSoft", "eviction-soft"),
    ("evictionSoftGracePeriod", "eviction-soft-grace-period"),
    ("kubeReserved", "kube-reserved"),
    ("maxPods", "max-pods"),
    ("systemReserved", "system-reserved"),
];
/// From this release on, `ephemeral-storage bind` knows its own directories.
const BINDS_BY_DEFAULT: [u32; 2] = [1, 46];

pub fn document(cluster: &ClusterInfo, class: &EC2NodeClassSpec, joining: &Joining) -> Result<String, UserDataError> {
    if let Some(runtime) = containerd::configured(joining.setup).next() {
        return Err(UserDataError::Unsupported(format!(
            "Bottlerocket cannot be given the runtime {}",
            runtime.handler
        )));
    }
    let mut document = parse(class.user_data.as_deref().unwrap_or_default())?;
    let settings = table_in(&mut document, "settings")?;
    if class.instance_store_policy.is_some() {
        table_in(settings, "bootstrap-commands")?.insert("000-mount-instance-storage".to_owned(), mount(class)?);
    }
    let kubernetes = table_in(settings, "kubernetes")?;
    let mut file = joining.kubelet_file();
    let mut taints: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for taint in &joining.taints {
        taints.entry(&taint.key).or_default().push(format!("{}:{:?}", taint.value, taint.effect));
    }
    let kubelet = &joining.kubelet;
    let percent = |share: Option<i32>| json!(share.map(|share| share.to_string()));
    let others = [
        ("cluster-name", json!(cluster.name)),
        ("api-server", json!(cluster.api_server_endpoint)),
        ("cluster-certificate", json!(cluster.certificate_authority)),
        ("cluster-dns-ip", json!(kubelet.cluster_dns.first())),
        ("image-gc-high-threshold-percent", percent(kubelet.image_gc_high_threshold_percent)),
        ("image-gc-low-threshold-percent", percent(kubelet.image_gc_low_threshold_percent)),
        ("node-taints", json!(taints)),
    ];
    let same = SETTINGS.map(|(field, setting)| (setting, file[field].take()));
    for (setting, value) in same.into_iter().chain(others).filter(|(_, value)| !value.is_null()) {
        kubernetes.insert(setting.to_owned(), to_toml(value)?);
    }
    let labels = joining.labels.iter().map(|(key, value)| (key.clone(), Value::from(value.as_str())));
    table_in(kubernetes, "node-labels")?.extend(labels);
    toml::to_string(&document).map_err(UserDataError::malformed)
}

/// The commands that put the instance store under the kubelet and containerd.
fn mount(class: &EC2NodeClassSpec) -> Result<Value, UserDataError> {
    let release = class.ami_selector_terms.iter().find_map(|term| Some(term.alias.as_deref()?.split_once('@')?.1));
    let is_recent = release.is_some_and(|release| {
        let numbers = release.trim_start_matches('v').split('.').map(|number| number.parse().unwrap_or(0));
        release == "latest" || numbers.ge(BINDS_BY_DEFAULT)
    });
    let mut bind = vec!["apiclient", "ephemeral-storage", "bind"];
    if !is_recent {
        bind.extend(["--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]);
    }
    to_toml(
        json!({"commands": [["apiclient", "ephemeral-storage", "init"], bind], "mode": "always", "essential": true}),
    )
}

pub fn is_document(text: &str) -> bool {
    parse(text).is_ok_and(|document| document.contains_key("settings"))
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Kubernetes {
    cluster_name: String,
    api_server: String,
    cluster_certificate: String,
    node_labels: BTreeMap<String, String>,
    allowed_unsafe_sysctls: Vec<String>,
}

pub fn read(text: &str) -> Result<NodeSettings, UserDataError> {
    let mut document = parse(text)?;
    let kubernetes = json!(table_in(table_in(&mut document, "settings")?, "kubernetes")?);
    let known: Kubernetes = serde_path_to_error::deserialize(&kubernetes)
        .map_err(|error| UserDataError::malformed(format!("settings.kubernetes.{error}")))?;
    let mut file = json!({"clusterDNS": one_or_more(&kubernetes["cluster-dns-ip"])});
    for (field, setting) in SETTINGS.into_iter().filter(|(_, setting)| !kubernetes[setting].is_null()) {
        file[field] = kubernetes[setting].clone();
    }
    let taints = kubernetes["node-taints"].as_object().into_iter().flatten().flat_map(|(key, entries)| {
        one_or_more(entries).into_iter().filter_map(|entry| {
            let (value, effect) = entry.split_once(':')?;
            Some(Taint { value: value.to_owned(), ..Taint::new(key, Effect::parse(effect)?) })
        })
    });
    Ok(NodeSettings {
        cluster: ClusterInfo {
            name: known.cluster_name,
            api_server_endpoint: known.api_server,
            certificate_authority: known.cluster_certificate,
            cidr: String::new(),
        },
        kubelet: serde_path_to_error::deserialize(&file).map_err(UserDataError::malformed)?,
        labels: known.node_labels,
        taints: taints.collect(),
        allowed_unsafe_sysctls: known.allowed_unsafe_sysctls,
        kubelet_file: file,
        ..Default::default()
    })
}

fn one_or_more(value: &serde_json::Value) -> Vec<&str> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(serde_json::Value::as_str).collect()
}

fn parse(text: &str) -> Result<Table, UserDataError> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        UserDataError::malformed(format!("line {} is not TOML: {}", before.split('\n').count(), error.message()))
    })
}

/// Adds the table if it is missing.
fn table_in<'a>(parent: &'a mut Table, key: &str) -> Result<&'a mut Table, UserDataError> {
    let child = parent.entry(key).or_insert_with(|| Table::new().into());
    child.as_table_mut().ok_or_else(|| UserDataError::malformed(format!("{key} must be a table")))
}

fn to_toml(value: serde_json::Value) -> Result<Value, UserDataError> {
    Value::try_from(value).map_err(UserDataError::malformed)
}
