//! A NodeProfile as the API server has it: with `spec.devices`, which the released struct cannot gain.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_provider::quantity::{self, QuantityMap};

use crate::node_profile::{NodeProfile, NodeProfileSpec, NodeProfileStatus};
use crate::requirement::Requirement;

/// What a group of nodes provides, and what must be in place before pods land on them.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenon.sh",
    version = "v1alpha1",
    kind = "NodeProfile",
    root = "ProfileWithDevices",
    category = "tenon",
    status = "NodeProfileStatus",
    doc = "Says what a group of nodes provides before pods land on them.",
    printcolumn(name = "NodePools", type_ = "string", json_path = ".spec.nodePools"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct SpecWithDevices {
    #[serde(flatten)]
    pub base: NodeProfileSpec,
    /// What a driver for dynamic resource allocation will publish on each new node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub devices: Vec<DeclaredDevices>,
}

/// Some devices that are alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeclaredDevices {
    #[schemars(length(min = 1, max = 63))]
    pub driver: String,
    #[schemars(range(min = 1, max = 128))]
    pub count: u8,
    /// Which instance types have them. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub requirements: Vec<Requirement>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, Attribute>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub capacity: QuantityMap,
    /// Whether several claims can share the capacity of one.
    #[serde(default)]
    pub allow_multiple_allocations: bool,
}

/// As in a ResourceSlice.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Attribute {
    String(String),
    Int(i64),
    Bool(bool),
    Version(String),
}

impl From<ProfileWithDevices> for NodeProfile {
    fn from(ProfileWithDevices { metadata, spec, status }: ProfileWithDevices) -> Self {
        Self { metadata, spec: spec.base, status }
    }
}
