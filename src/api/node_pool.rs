//! `karpenter.sh/v1` NodePool, field for field as Karpenter v1.14 has it.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use tenon_provider::condition::Conditions;
use tenon_provider::quantity::{self, QuantityMap};
use tenon_provider::{Labels, labels};

use crate::duration;
use crate::node_claim::NodeTemplate;
use crate::requirement::{RESTRICTED, unrestricted_rule};

/// Which nodes may be launched, and when they may be removed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1",
    kind = "NodePool",
    category = "karpenter",
    status = "NodePoolStatus",
    derive = "PartialEq",
    doc = "Says which nodes may be launched, and when they may be removed.",
    scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.nodes"),
    printcolumn(name = "NodeClass", type_ = "string", json_path = ".spec.template.spec.nodeClassRef.name"),
    printcolumn(name = "Nodes", type_ = "string", json_path = ".status.nodes"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = 1),
    printcolumn(name = "CPU", type_ = "string", json_path = ".status.resources.cpu", priority = 1),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.resources.memory", priority = 1)
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(oldSelf.replicas) == has(self.replicas)", "message": "replicas cannot be added or removed"},
    {"rule": "!(has(self.replicas) && has(self.weight))", "message": "a pool with replicas cannot have a weight"},
    {"rule": "!(has(self.replicas) && has(self.limits)) || self.limits.size() == ('nodes' in self.limits ? 1 : 0)",
     "message": "a pool with replicas can limit only nodes"},
    {"rule": "self.template.spec.requirements.all(r, r.key != 'karpenter.sh/nodepool')",
     "message": "karpenter.sh/nodepool cannot be required"},
    {"rule": "self.template.spec.nodeClassRef.group == oldSelf.template.spec.nodeClassRef.group && self.template.spec.nodeClassRef.kind == oldSelf.template.spec.nodeClassRef.kind",
     "message": "the group and kind of nodeClassRef cannot change"},
]))]
pub struct NodePoolSpec {
    pub template: Template,
    #[serde(default)]
    pub disruption: Disruption,
    /// Caps on the summed capacity of the pool's nodes. The key `nodes` caps their number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub limits: QuantityMap,
    /// A pod goes to the heaviest pool that can hold it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<i32>,
    /// Makes this a static pool, of a fixed size.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    pub spec: NodeTemplate,
}

/// Copied to each claim, and then to its Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "labels_schema")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

fn labels_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 100,
        "additionalProperties": {"type": "string", "maxLength": 63, "pattern": labels::VALUE_PATTERN},
        "x-kubernetes-validations": [
            {"rule": format!("self.all(k, {})", unrestricted_rule("k")), "message": RESTRICTED},
            {"rule": "!('karpenter.sh/nodepool' in self || 'kubernetes.io/hostname' in self)",
             "message": "karpenter.sh/nodepool and kubernetes.io/hostname cannot be set"},
        ],
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// How long a node must be quiet before it may be consolidated, or `Never`.
    #[serde(default = "zero_seconds")]
    #[schemars(pattern(duration::PATTERN_OR_NEVER))]
    pub consolidate_after: String,
    #[serde(default)]
    pub consolidation_policy: ConsolidationPolicy,
    /// The smallest active budget for a reason applies.
    #[serde(default = "default_budgets")]
    #[schemars(length(max = 50))]
    pub budgets: Vec<Budget>,
}

impl Default for Disruption {
    fn default() -> Self {
        Self { consolidate_after: zero_seconds(), consolidation_policy: Default::default(), budgets: default_budgets() }
    }
}

fn zero_seconds() -> String {
    "0s".to_owned()
}

fn ten_percent() -> String {
    "10%".to_owned()
}

fn default_budgets() -> Vec<Budget> {
    vec![Budget { nodes: ten_percent(), reasons: Vec::new(), schedule: None, duration: None }]
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.duration) == has(self.schedule)", "message": "schedule and duration come together"},
]))]
pub struct Budget {
    /// How many of the pool's nodes may be disrupted at once: a count or a percentage.
    #[serde(default = "ten_percent")]
    #[schemars(pattern("^([0-9]+|[0-9]{1,2}%|100%)$"))]
    pub nodes: String,
    /// Empty means every reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50), extend("x-kubernetes-list-type" = "set"))]
    pub reasons: Vec<BudgetReason>,
    /// When the budget becomes active, in cron syntax and UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^@(yearly|annually|monthly|weekly|daily|midnight|hourly)$|(\S+\s+){4}\S+"))]
    pub schedule: Option<String>,
    /// How long it stays active, in hours and minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$"))]
    pub duration: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BudgetReason {
    Underutilized,
    Empty,
    Drifted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The summed capacity of the pool's nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub resources: QuantityMap,
    #[serde(default)]
    pub nodes: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_class_observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl NodePoolSpec {
    /// For callers. Every field is honoured, given its feature gate.
    pub fn ignored_fields(&self) -> Vec<String> {
        Vec::new()
    }
}
