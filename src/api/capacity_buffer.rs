//! `autoscaling.x-k8s.io/v1beta1` CapacityBuffer, field for field as Karpenter v1.14 has it.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_provider::condition::Conditions;
use tenon_provider::quantity::{self, QuantityMap};

/// Room that is kept free for pods that do not exist yet.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "autoscaling.x-k8s.io",
    version = "v1beta1",
    kind = "CapacityBuffer",
    namespaced,
    shortname = "cb",
    category = "autoscaling",
    status = "CapacityBufferStatus",
    derive = "PartialEq",
    doc = "Keeps room free for pods that do not exist yet.",
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(
        name = "Template",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"ReadyForProvisioning\")].reason"
    ),
    printcolumn(name = "Room", type_ = "string", json_path = ".status.conditions[?(@.type==\"Provisioning\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.podTemplateRef) && has(self.scalableRef))", "message": "podTemplateRef and scalableRef exclude each other"},
    {"rule": "has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)", "message": "podTemplateRef needs replicas or limits"},
]))]
pub struct CapacityBufferSpec {
    /// Copied to the status, and not checked.
    #[serde(default = "active_capacity")]
    pub provisioning_strategy: String,
    /// A PodTemplate in this namespace, which gives the shape of one pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_ref: Option<NameRef>,
    /// A Deployment, StatefulSet or ReplicaSet in this namespace, whose template does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scalable_ref: Option<ScalableRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// Of the workload's replicas, rounded up. The larger of this and `replicas` counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub percentage: Option<i32>,
    /// Caps on the summed requests. With no count, there are as many pods as these allow.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub limits: QuantityMap,
}

fn active_capacity() -> String {
    "buffer.x-k8s.io/active-capacity".to_owned()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalableRef {
    /// Empty means `apps`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_group: String,
    #[schemars(length(min = 1))]
    pub kind: String,
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityBufferStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_ref: Option<NameRef>,
    /// How many pods it keeps room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning_strategy: Option<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
