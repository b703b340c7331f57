//! `tenon.sh/v1alpha1` Pause and ZoneAvoidance: what an operator asks for in an incident, until a set time.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_provider::condition::Conditions;

/// The condition by which the controller shows that it has seen an order, and obeys it.
pub const IN_FORCE: &str = "InForce";

/// Stops Tenon from disrupting nodes. Launches and interruptions go on.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenon.sh",
    version = "v1alpha1",
    kind = "Pause",
    category = "karpenter",
    status = "OrderStatus",
    derive = "PartialEq",
    doc = "Stops every disruption that Tenon would choose, expiry included, until a set time.",
    printcolumn(name = "In force", type_ = "string", json_path = ".status.conditions[?(@.type==\"InForce\")].status"),
    printcolumn(name = "Until", type_ = "string", json_path = ".spec.until"),
    printcolumn(name = "Pools", type_ = "string", json_path = ".spec.nodePools"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".spec.reason")
)]
#[serde(rename_all = "camelCase")]
pub struct PauseSpec {
    /// From then on, it has no effect.
    pub until: Time,
    /// None means every pool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub node_pools: Vec<String>,
    /// For people, such as an incident's number.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 200))]
    pub reason: String,
}

/// Keeps new nodes out of a zone.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenon.sh",
    version = "v1alpha1",
    kind = "ZoneAvoidance",
    category = "karpenter",
    status = "OrderStatus",
    derive = "PartialEq",
    doc = "Stops launches in one zone until a set time, and may move the nodes that are there.",
    printcolumn(name = "In force", type_ = "string", json_path = ".status.conditions[?(@.type==\"InForce\")].status"),
    printcolumn(name = "Until", type_ = "string", json_path = ".spec.until"),
    printcolumn(name = "Zone", type_ = "string", json_path = ".spec.zone"),
    printcolumn(name = "Drain", type_ = "boolean", json_path = ".spec.drain"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".spec.reason")
)]
#[serde(rename_all = "camelCase")]
pub struct ZoneAvoidanceSpec {
    /// As in the label topology.kubernetes.io/zone.
    #[schemars(length(min = 1, max = 63))]
    pub zone: String,
    /// From then on, it has no effect.
    pub until: Time,
    /// Whether the zone's nodes count as drifted, and so are replaced within budgets and PDBs.
    #[serde(default)]
    pub drain: bool,
    /// For people, such as an incident's number.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 200))]
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OrderStatus {
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl Pause {
    pub fn covers(&self, pool: Option<&str>) -> bool {
        self.spec.node_pools.is_empty() || self.spec.node_pools.iter().any(|name| Some(name.as_str()) == pool)
    }
}
