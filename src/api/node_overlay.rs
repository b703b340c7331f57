//! `karpenter.sh/v1alpha1` NodeOverlay, field for field as Karpenter v1.14 has it.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_provider::condition::Conditions;
use tenon_provider::quantity::{self, QuantityMap};

use crate::requirement::Requirement;

/// Changes what the planner believes of some instance types. It never changes a Node.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1alpha1",
    kind = "NodeOverlay",
    shortname = "overlays",
    category = "karpenter",
    status = "NodeOverlayStatus",
    derive = "PartialEq",
    doc = "Changes the prices or the extended resources that some instance types are planned with.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.price) && has(self.priceAdjustment))", "message": "price and priceAdjustment exclude each other"},
    {"rule": "self.requirements.all(r, r.operator != 'NotIn' || (has(r.values) && r.values.size() > 0))",
     "message": "NotIn needs at least one value"},
    {"rule": "!has(self.capacity) || !['cpu', 'memory', 'ephemeral-storage', 'pods'].exists(name, name in self.capacity)",
     "message": "capacity is for extended resources only"},
]))]
pub struct NodeOverlaySpec {
    /// On the labels of the type, the offering and the pool's template, and on the pool's name.
    #[schemars(length(max = 100))]
    pub requirements: Vec<Requirement>,
    /// Dollars an hour, in place of the cloud's price.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^\d+(\.\d+)?$"))]
    pub price: Option<String>,
    /// A signed amount or percentage, such as -0.5 or +10%.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^([+-]\d*\.?\d+|\+\d*\.?\d+%|-(100|\d{1,2}(\.\d+)?)%)$"))]
    pub price_adjustment: Option<String>,
    /// Extended resources that the nodes will advertise.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub capacity: QuantityMap,
    /// Of several overlays that set one price or resource, the heaviest counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub weight: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeOverlayStatus {
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
