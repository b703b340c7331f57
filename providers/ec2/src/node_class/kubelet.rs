//! The kubelet settings that an EC2NodeClass may override.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tenon_provider::quantity;

/// Field names are those of the kubelet's own configuration file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "x-kubernetes-validations" = [
    {"rule": "!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCLowThresholdPercent < self.imageGCHighThresholdPercent",
     "message": "imageGCHighThresholdPercent must be above imageGCLowThresholdPercent"},
    {"rule": "!has(self.evictionSoft) || self.evictionSoft.all(k, has(self.evictionSoftGracePeriod) && k in self.evictionSoftGracePeriod)",
     "message": "each evictionSoft signal needs an evictionSoftGracePeriod"},
    {"rule": "!has(self.evictionSoftGracePeriod) || self.evictionSoftGracePeriod.all(k, has(self.evictionSoft) && k in self.evictionSoft)",
     "message": "each evictionSoftGracePeriod needs an evictionSoft signal"},
]))]
pub struct Kubelet {
    #[serde(rename = "clusterDNS", default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_dns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "count_or_expression")]
    #[serde(default)]
    pub max_pods: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub pods_per_core: Option<i32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "reserves")]
    pub kube_reserved: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "reserves")]
    pub system_reserved: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "thresholds")]
    pub eviction_hard: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "thresholds")]
    pub eviction_soft: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "grace_periods")]
    pub eviction_soft_grace_period: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction_max_pod_grace_period: Option<i32>,
    #[serde(rename = "imageGCHighThresholdPercent", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub image_gc_high_threshold_percent: Option<i32>,
    #[serde(rename = "imageGCLowThresholdPercent", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub image_gc_low_threshold_percent: Option<i32>,
    #[serde(rename = "cpuCFSQuota", skip_serializing_if = "Option::is_none")]
    pub cpu_cfs_quota: Option<bool>,
}

/// Callers build [`Kubelet`] with a literal, so it can gain no field. Settings that have none are kept as JSON
/// under this key of `eviction_soft_grace_period`, which no signal has, and are stored as they were written.
const OTHERS: &str = "";

impl Kubelet {
    pub(super) fn from_written(written: Map<String, Value>) -> Self {
        let has_field = |(key, value): &(String, Value)| {
            Self::FIELDS.contains(&key.as_str()) && Self::deserialize(json!({key: value})).is_ok()
        };
        let (typed, others): (Map<_, _>, Map<_, _>) =
            written.into_iter().filter(|(_, value)| !value.is_null()).partition(has_field);
        let mut kubelet = Self::deserialize(Value::Object(typed)).unwrap_or_default();
        kubelet.set_others(others);
        kubelet
    }

    /// As the kubelet's file takes it.
    pub fn written(&self) -> Value {
        let mut typed = self.clone();
        typed.set_others(Map::new());
        let mut all = json!(typed);
        self.others().into_iter().for_each(|(key, value)| all[key] = value);
        all
    }

    /// The settings that have no field, or a value that their field cannot hold.
    pub fn others(&self) -> Map<String, Value> {
        let kept = self.eviction_soft_grace_period.get(OTHERS);
        kept.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(super) fn set_others(&mut self, others: Map<String, Value>) {
        match others.is_empty() {
            true => self.eviction_soft_grace_period.remove(OTHERS),
            false => self.eviction_soft_grace_period.insert(OTHERS.to_owned(), Value::Object(others).to_string()),
        };
    }

    pub(super) const FIELDS: [&str; 12] = [
        "clusterDNS",
        "cpuCFSQuota",
        "evictionHard",
        "evictionMaxPodGracePeriod",
        "evictionSoft",
        "evictionSoftGracePeriod",
        "imageGCHighThresholdPercent",
        "imageGCLowThresholdPercent",
        "kubeReserved",
        "maxPods",
        "podsPerCore",
        "systemReserved",
    ];
}

const SIGNALS: [&str; 6] = [
    "memory.available",
    "pid.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
];

fn count_or_expression(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0})
}

/// A value that is no quantity is an expression.
fn reserves(_: &mut SchemaGenerator) -> Schema {
    keyed_map(&["cpu", "memory", "ephemeral-storage", "pid"], "^[^-]")
}

fn thresholds(_: &mut SchemaGenerator) -> Schema {
    keyed_map(&SIGNALS, &format!(r"^(100|[0-9]{{1,2}})(\.[0-9]{{1,2}})?%$|{}", quantity::PATTERN))
}

fn grace_periods(_: &mut SchemaGenerator) -> Schema {
    keyed_map(&SIGNALS, ".*")
}

fn keyed_map(keys: &[&str], value_pattern: &str) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {"type": "string", "pattern": value_pattern},
        "maxProperties": keys.len(),
        "x-kubernetes-validations": [
            {"rule": format!("self.all(k, k in {keys:?})"), "message": format!("the keys are {}", keys.join(", "))},
        ],
    })
}
