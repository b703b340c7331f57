//! A node as the planner sees it: its Node, its NodeClaim, or both, with the pods bound to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use tenon_provider::{Effect, Labels, Resources, Taint, labels};

use super::requests::parse_map;
use super::{FieldError, NodeLabels, NodeSelector, Pod, Pool};
use crate::api::{NodeClaim, Operator, duration, keys};

/// For this long after its release, and until it has a workload, taints that a node's claim does not
/// list are taken to be temporary. Otherwise an agent that taints every new node would cause launch
/// after launch.
const SETTLING: Duration = Duration::from_secs(5 * 60);

/// A stored Node, reduced to what Tenon needs.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeRecord {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub provider_id: Option<String>,
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owners: Vec<OwnerReference>,
    pub deleting: bool,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub ready: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
}

impl NodeRecord {
    pub(super) fn parse(node: &core::Node) -> Result<Self, FieldError> {
        let spec = node.spec.clone().unwrap_or_default();
        let status = node.status.as_ref();
        let mut conditions = status.iter().flat_map(|status| status.conditions.iter().flatten());
        let taints = spec.taints.into_iter().flatten().filter_map(|taint| {
            let effect = Effect::parse(&taint.effect)?;
            Some(Taint { key: taint.key, value: taint.value.unwrap_or_default(), effect, time_added: taint.time_added })
        });
        Ok(Self {
            name: node.name_any(),
            uid: node.uid().unwrap_or_default(),
            version: node.resource_version().unwrap_or_default(),
            provider_id: spec.provider_id.filter(|id| !id.is_empty()),
            labels: node.labels().clone(),
            annotations: node.annotations().clone(),
            finalizers: node.finalizers().to_vec(),
            owners: node.owner_references().to_vec(),
            deleting: node.metadata.deletion_timestamp.is_some(),
            taints: taints.collect(),
            cordoned: spec.unschedulable == Some(true),
            ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
            capacity: parse_map(status.and_then(|status| status.capacity.as_ref()), &["status", "capacity"])?,
            allocatable: parse_map(status.and_then(|status| status.allocatable.as_ref()), &["status", "allocatable"])?,
        })
    }

    /// Why Tenon has cordoned it, if the cordon is Tenon's.
    pub fn hold(&self) -> Option<&str> {
        self.annotations.get(keys::HOLD).map(String::as_str)
    }

    pub fn is_annotated(&self, key: &str) -> bool {
        self.annotations.get(key).is_some_and(|value| value == "true")
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Node".to_owned()),
            name: Some(self.name.clone()),
            uid: Some(self.uid.clone()),
            ..Default::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Open to pods, as far as Tenon is concerned.
    Serving,
    /// Claimed, launched or held: capacity in flight.
    Starting,
    /// Chosen for disruption, or being deleted.
    Leaving,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// The Node's name, or until there is one the claim's.
    pub name: String,
    pub record: Option<Arc<NodeRecord>>,
    /// Present for Tenon's own nodes.
    pub claim: Option<Arc<NodeClaim>>,
    pub stage: Stage,
    /// The taints that will last, with a cordon among them unless it is only the startup hold.
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Pods that are bound here and have not finished.
    pub pods: Vec<Arc<Pod>>,
    /// Daemon pods that are for this node and are not bound.
    pub waiting_daemons: Vec<Arc<Pod>>,
}

impl Node {
    pub(super) fn new(record: Option<Arc<NodeRecord>>, claim: Option<Arc<NodeClaim>>, pool: Option<&Pool>) -> Self {
        let leaving = record.as_ref().is_some_and(|record| record.deleting)
            || claim.as_ref().is_some_and(|claim| claim.is_deleting() || claim.is(keys::DISRUPTION_REASON));
        let starting = claim.as_ref().is_some_and(|claim| !claim.is(keys::INITIALIZED));
        let (mut capacity, mut allocatable) = claim.as_deref().map(|claim| estimates(claim, pool)).unwrap_or_default();
        if let Some(record) = &record {
            for (known, reported) in [(&mut capacity, &record.capacity), (&mut allocatable, &record.allocatable)] {
                if !starting {
                    *known = Resources::default();
                }
                // A starting node keeps the estimate for devices whose plugins have yet to report.
                reported.iter().for_each(|(name, amount)| known.set(name, amount));
            }
        }
        Self {
            name: record
                .as_ref()
                .map(|record| record.name.clone())
                .or_else(|| Some(claim.as_ref()?.name_any()))
                .unwrap_or_default(),
            taints: Vec::new(),
            record,
            claim,
            stage: match (leaving, starting) {
                (true, _) => Stage::Leaving,
                (false, true) => Stage::Starting,
                (false, false) => Stage::Serving,
            },
            capacity,
            allocatable,
            pods: Vec::new(),
            waiting_daemons: Vec::new(),
        }
    }

    /// Works out `taints`, once the node has its pods.
    pub(super) fn settle_taints(&mut self, now: Timestamp) {
        let is_unproven = |claim: &&Arc<NodeClaim>| {
            claim.true_since(keys::INITIALIZED).is_none_or(|since| {
                !duration::has_passed(SETTLING, since, now) && self.workload_pods().next().is_none()
            })
        };
        let mut taints = match self.claim.as_ref().filter(is_unproven) {
            Some(claim) => claim.spec.node.taints.clone(),
            None => self.record.iter().flat_map(|record| record.taints.clone()).collect(),
        };
        // Kubernetes adds and removes the cordon's taint a moment after the field changes.
        taints.retain(|taint| taint.key != Taint::CORDON && taint.key != Taint::DISRUPTED);
        if self.record.as_ref().is_some_and(|record| record.cordoned && record.hold() != Some(keys::HOLD_STARTUP)) {
            taints.push(Taint::new(Taint::CORDON, Effect::NoSchedule));
        }
        self.taints = taints;
    }

    pub fn pool_name(&self) -> Option<&str> {
        self.claim.as_ref()?.pool_name()
    }

    /// Allocatable, less what bound pods request.
    pub fn free(&self) -> Resources {
        let mut free = self.allocatable.clone();
        self.pods.iter().for_each(|pod| free.subtract(&pod.shape.requests));
        free
    }

    /// Pods that are here for their own sake, rather than the node's.
    pub fn workload_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| !pod.is_node_bound())
    }

    /// How many pods of each `namespace/workload` the node was launched for.
    pub fn planned_pods(&self) -> BTreeMap<String, u32> {
        let text = self.claim.as_ref().and_then(|claim| claim.annotation(keys::PLANNED_PODS));
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Whether the scheduler can bind ordinary pods here right now.
    pub fn is_open(&self) -> bool {
        self.stage == Stage::Serving
            && self.record.as_ref().is_some_and(|record| record.ready && !record.cordoned)
            && self.overlooked_taints().next().is_none()
    }

    /// Taints that keep pods off the Node now, and that the plan expects to go.
    pub fn overlooked_taints(&self) -> impl Iterator<Item = &Taint> {
        let actual = self.record.iter().flat_map(|record| &record.taints);
        actual.filter(|taint| {
            taint.effect != Effect::PreferNoSchedule
                && taint.key != Taint::CORDON
                && !self.taints.iter().any(|kept| kept.same_slot(taint))
        })
    }

    pub fn reference(&self) -> ObjectReference {
        let of_claim = || Some(self.claim.as_ref()?.object_ref(&()));
        self.record.as_ref().map(|record| record.reference()).or_else(of_claim).unwrap_or_default()
    }
}

impl NodeLabels for Node {
    fn label(&self, key: &str) -> Option<&str> {
        if key == NodeSelector::NODE_NAME {
            return Some(&self.name);
        }
        let actual = |key: &str| self.record.as_ref()?.labels.get(key).map(String::as_str);
        let Some(claim) = &self.claim else { return actual(key) };
        let key_now = labels::normalise(key);
        let expected = || match key {
            _ if claim.is(keys::INITIALIZED) => None,
            labels::REGISTERED | labels::INITIALIZED => Some("true"),
            labels::HOSTNAME => Some(self.name.as_str()),
            _ => claim.labels().get(key_now).map(String::as_str),
        };
        actual(key).or_else(|| actual(key_now)).or_else(expected)
    }
}

/// Capacity and allocatable as recorded at launch, or before that as the planned type has them.
/// Until then any of its types may be launched, so limits are charged for the largest.
fn estimates(claim: &NodeClaim, pool: Option<&Pool>) -> (Resources, Resources) {
    let recorded = claim.status.as_ref().filter(|status| !status.allocatable.is_empty());
    let recorded = recorded.and_then(|status| {
        Some((Resources::parse(&status.capacity).ok()?, Resources::parse(&status.allocatable).ok()?))
    });
    let planned = || {
        let instance_type = pool?.instance_type(claim.labels().get(labels::INSTANCE_TYPE)?)?;
        let mut capacity = instance_type.capacity.clone();
        let listed = claim
            .spec
            .node
            .requirements
            .iter()
            .filter(|requirement| requirement.key == labels::INSTANCE_TYPE && requirement.operator == Operator::In);
        for stand_in in listed.flat_map(|requirement| &requirement.values).filter_map(|name| pool?.instance_type(name))
        {
            capacity.raise_to(&stand_in.capacity);
        }
        Some((capacity, instance_type.allocatable.clone()))
    };
    let requested = || {
        let requests = Resources::parse(&claim.spec.resources.as_ref()?.requests).ok()?;
        Some((requests.clone(), requests))
    };
    recorded.or_else(planned).or_else(requested).unwrap_or_default()
}
