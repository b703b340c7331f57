//! Node taints, in the form that NodePools, NodeClaims and kubelet settings share.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "NoSchedule" => Some(Self::NoSchedule),
            "PreferNoSchedule" => Some(Self::PreferNoSchedule),
            "NoExecute" => Some(Self::NoExecute),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    #[schemars(length(min = 1), pattern(crate::labels::KEY_PATTERN))]
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(pattern(crate::labels::VALUE_PATTERN))]
    pub value: String,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

impl Taint {
    /// A kubelet joins with this taint, and Tenon lifts it once the node is held.
    pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
    /// Marks a node that is on its way out.
    pub const DISRUPTED: &str = "karpenter.sh/disrupted";
    /// Kubernetes mirrors a cordon in this taint.
    pub const CORDON: &str = "node.kubernetes.io/unschedulable";

    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.to_owned(), value: String::new(), effect, time_added: None }
    }

    /// A node holds one taint for each key and effect.
    pub fn same_slot(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    /// Whether every node carries this taint for a while as it starts.
    pub fn is_transient(&self) -> bool {
        const KEYS: [&str; 4] = [
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable",
            "node.cloudprovider.kubernetes.io/uninitialized",
            Taint::UNREGISTERED,
        ];
        KEYS.contains(&self.key.as_str()) || self.key.starts_with("readiness.k8s.io/")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{separator}{}:{:?}", self.key, self.value, self.effect)
    }
}
