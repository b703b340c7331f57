//! `karpenter.sh/v1` NodeClaim, field for field as Karpenter v1.14 has it.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_provider::condition::{Condition, Conditions, Truth};
use tenon_provider::quantity::{self, QuantityMap};
use tenon_provider::setup::{NodeSetup, RuntimeSetup};
use tenon_provider::{Labels, OfferingId, Taint, labels};

use crate::requirement::Requirement;
use crate::{duration, keys};

/// A request for one node, and then the record of its instance.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1",
    kind = "NodeClaim",
    category = "karpenter",
    status = "NodeClaimStatus",
    derive = "PartialEq",
    doc = "A request for one node, and then the record of its instance.",
    printcolumn(name = "Type", type_ = "string", json_path = r".metadata.labels.node\.kubernetes\.io/instance-type"),
    printcolumn(name = "Capacity", type_ = "string", json_path = r".metadata.labels.karpenter\.sh/capacity-type"),
    printcolumn(name = "Zone", type_ = "string", json_path = r".metadata.labels.topology\.kubernetes\.io/zone"),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "ImageID", type_ = "string", json_path = ".status.imageID", priority = 1),
    printcolumn(name = "ID", type_ = "string", json_path = ".status.providerID", priority = 1),
    printcolumn(
        name = "NodePool",
        type_ = "string",
        json_path = r".metadata.labels.karpenter\.sh/nodepool",
        priority = 1
    ),
    printcolumn(name = "NodeClass", type_ = "string", json_path = ".spec.nodeClassRef.name", priority = 1),
    printcolumn(
        name = "Drifted",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Drifted\")].status",
        priority = 1
    )
)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "a claim's spec cannot change"}]))]
pub struct NodeClaimSpec {
    #[serde(flatten)]
    pub node: NodeTemplate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ClaimResources>,
}

/// The fields that a pool's template and a claim share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeTemplate {
    #[schemars(length(max = 100))]
    pub requirements: Vec<Requirement>,
    pub node_class_ref: NodeClassRef,
    /// Taints that pods must tolerate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// Taints that something else removes as the node starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<Taint>,
    /// A node's lifetime, or `Never`.
    #[serde(default = "thirty_days")]
    #[schemars(pattern(duration::PATTERN_OR_NEVER))]
    pub expire_after: String,
    /// The longest that a drain may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(duration::PATTERN))]
    pub termination_grace_period: Option<String>,
}

fn thirty_days() -> String {
    "720h".to_owned()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeClassRef {
    #[schemars(length(min = 1), pattern("^[^/]*$"))]
    pub group: String,
    #[schemars(length(min = 1))]
    pub kind: String,
    #[schemars(length(min = 1))]
    pub name: String,
}

impl NodeClassRef {
    pub fn is_ec2(&self) -> bool {
        self.group == "karpenter.k8s.aws" && self.kind == "EC2NodeClass"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimResources {
    /// What the planned pods and daemons ask for together.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub requests: QuantityMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaimStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    #[serde(rename = "imageID", skip_serializing_if = "Option::is_none")]
    pub image_id: Option<String>,
    /// Estimated at launch.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub capacity: QuantityMap,
    /// Estimated at launch.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "quantity::map_schema")]
    pub allocatable: QuantityMap,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_pod_event_time: Option<Time>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

impl NodeClaim {
    pub fn provider_id(&self) -> Option<&str> {
        self.status.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    pub fn pool_name(&self) -> Option<&str> {
        self.labels().get(labels::NODE_POOL).map(String::as_str)
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.get(kind)
    }

    /// When the condition became True, if it is.
    pub fn true_since(&self, kind: &str) -> Option<Timestamp> {
        self.status.as_ref()?.conditions.since(kind, Truth::True)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.true_since(kind).is_some()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether its node never became `Initialized`, and is taken as it is.
    pub fn is_stalled(&self) -> bool {
        self.condition(keys::INITIALIZED)
            .is_some_and(|shown| shown.status != Truth::True && shown.reason == keys::STARTUP_STALLED)
    }

    /// Whether its node is no longer capacity in flight.
    pub fn has_started(&self) -> bool {
        self.is(keys::INITIALIZED) || self.is_stalled()
    }

    /// The labels that something else will give its Node.
    pub fn expected_labels(&self) -> Labels {
        self.annotation(keys::EXPECTED_LABELS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// How many pods of each `namespace/workload` it was launched for.
    pub fn planned_pods(&self) -> BTreeMap<String, u32> {
        self.annotation(keys::PLANNED_PODS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    pub fn time(&self, annotation: &str) -> Option<Timestamp> {
        self.annotation(annotation)?.parse().ok()
    }

    pub fn lifetime(&self) -> Option<Duration> {
        duration::parse_or_never(&self.spec.node.expire_after).ok().flatten()
    }

    pub fn expires(&self) -> Option<Timestamp> {
        self.creation_timestamp()?.0.checked_add(self.lifetime()?).ok()
    }

    pub fn grace_period(&self) -> Option<Duration> {
        duration::parse(self.spec.node.termination_grace_period.as_deref()?).ok()
    }

    /// When its drain ends, whatever is left.
    pub fn deadline(&self) -> Option<Timestamp> {
        let of_grace_period = || self.metadata.deletion_timestamp.as_ref()?.0.checked_add(self.grace_period()?).ok();
        self.time(keys::DEADLINE).or_else(of_grace_period)
    }

    /// What it was launched with under a NodeProfile, if it was.
    pub fn setup(&self) -> Option<NodeSetup> {
        let of_handlers = |list: &str| NodeSetup {
            runtimes: list.split(',').map(RuntimeSetup::in_image).collect(),
            ..Default::default()
        };
        let stored = self.annotation(keys::SETUP).and_then(|text| serde_json::from_str(text).ok());
        stored.or_else(|| self.annotation(keys::RUNTIME_HANDLERS).map(of_handlers))
    }

    /// The offering that its labels name: the planned one, and from launch on the real one.
    pub fn offering(&self) -> Option<OfferingId> {
        OfferingId::of_labels(|key| self.labels().get(key).map(String::as_str))
    }
}
