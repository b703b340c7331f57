//! `tenon.sh/v1alpha1` NodeProfile: all that Tenon adds to Karpenter's resources.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_provider::condition::Conditions;
use tenon_provider::quantity::{self, QuantityMap};
use tenon_provider::setup::{HandlerConfig, Install, RuntimeKind};
use tenon_provider::{Labels, Taint};

pub use tenon_provider::setup::RuntimeSource;

/// What a group of nodes provides, and what must be in place before pods land on them.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenon.sh",
    version = "v1alpha1",
    kind = "NodeProfile",
    category = "tenon",
    status = "NodeProfileStatus",
    derive = "PartialEq",
    doc = "Says what a group of nodes provides before pods land on them.",
    printcolumn(name = "NodePools", type_ = "string", json_path = ".spec.nodePools"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.nodePools) || has(self.nodeSelector)", "message": "set nodePools or nodeSelector"},
]))]
pub struct NodeProfileSpec {
    /// The NodePools that this profile applies to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1000))]
    pub node_pools: Vec<String>,
    /// Labels of nodes that Tenon did not launch, and that this profile applies to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Labels>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub runtimes: Vec<Runtime>,
    /// Labels that something else sets later: planned for, never written.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expected_labels: Labels,
    /// Unsafe sysctls that the kubelet allows. A trailing `*` matches any ending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsafe_sysctls: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<Gate>,
    #[serde(default)]
    pub on_reboot: OnReboot,
    /// Room kept free for DaemonSets that do not exist yet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub daemon_headroom: QuantityMap,
    /// Whether to replace a node on which a DaemonSet's pod cannot fit, or only report it.
    #[serde(default)]
    pub daemon_repair: DaemonRepair,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    /// The RuntimeClass that gives the handler, node selector, tolerations and overhead.
    #[schemars(length(min = 1, max = 253))]
    pub runtime_class: String,
    #[serde(default)]
    pub source: RuntimeSource,
    /// Which runtime this is, where the handler's name does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<RuntimeKind>,
    /// The handler's containerd configuration, in place of the built-in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub containerd: Option<HandlerConfig>,
    /// Whether it needs an instance type that can run virtual machines. Kata does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_virtualization: Option<bool>,
    /// For the source Boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<Install>,
    /// For the source DaemonSet: its `namespace/name`, so that new nodes get the labels that it selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(NAMESPACED_NAME))]
    pub installer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
}

const NAMESPACED_NAME: &str = "^[a-z0-9-]+/[a-z0-9.-]+$";

/// The pod that must succeed under a runtime before a node opens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// The default is `/pause -v` in a pause image, and `true` in any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    /// `namespace/name` of a DaemonSet whose pod must be Ready.
    #[schemars(pattern(NAMESPACED_NAME))]
    pub daemon_set: String,
    /// Put back after a reboot, and removed when the gate passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_taint: Option<Taint>,
    /// Namespaces whose pods the daemon needs, beside system-critical pods. Holds never leave them nowhere to run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
}

/// In order of strictness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum OnReboot {
    Ignore,
    #[default]
    Hold,
    Restart,
    Replace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DaemonRepair {
    #[default]
    Enabled,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeProfileStatus {
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
