//! How far a node's gates are on its present boot.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_provider::Taint;

/// Stored as JSON in an annotation on the Node. Times that come from pods are on the node's own
/// clock, and are only compared with each other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Boot {
    pub id: String,
    /// When Tenon first saw this ID.
    pub seen: Timestamp,
    pub phase: Phase,
    /// A gate's container that started no later than this belongs to an earlier boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_start: Option<Timestamp>,
    /// The latest start of a gate's container that is known to belong to this boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_start: Option<Timestamp>,
    /// When the gates passed, which starts the wait for other daemons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<Timestamp>,
    /// Pods that started before this are still to be evicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_before: Option<Timestamp>,
    /// Whether startup taints have been put back, which happens once for each boot.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tainted: bool,
    /// The taints that Tenon put back, and has yet to remove.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// The node is new, and its gates have never passed.
    First,
    /// It has restarted, and they have not passed since.
    Rebooted,
    #[default]
    Cleared,
}
