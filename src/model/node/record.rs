//! A stored Node, reduced to what Tenon needs.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::keys;
use tenon_provider::{Effect, Labels, Resources, Taint, sysctl};

use super::boot::Boot;
use super::hold::Hold;
use crate::error::FieldError;
use crate::pod::requests::parse_map;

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
    pub created: Timestamp,
    /// Each condition's type, with its status and since when it has had it.
    pub conditions: BTreeMap<String, (String, Timestamp)>,
    /// As the kubelet last reported it.
    pub boot_id: String,
    /// As Tenon last recorded it.
    pub boot: Option<Boot>,
    pub kubelet_minor: Option<u32>,
    /// Each runtime handler, with whether it has user namespaces. Empty means unknown.
    pub handlers: BTreeMap<String, bool>,
}

impl NodeRecord {
    pub fn parse(node: &core::Node) -> Result<Self, FieldError> {
        let spec = node.spec.clone().unwrap_or_default();
        let status = node.status.as_ref();
        let conditions: BTreeMap<String, (String, Timestamp)> = status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten())
            .map(|condition| {
                let since = condition.last_transition_time.as_ref().map(|time| time.0).unwrap_or_default();
                (condition.type_.clone(), (condition.status.clone(), since))
            })
            .collect();
        let info = status.and_then(|status| status.node_info.as_ref());
        let handlers = status.iter().flat_map(|status| status.runtime_handlers.iter().flatten()).map(|handler| {
            let user_namespaces = handler.features.as_ref().and_then(|features| features.user_namespaces);
            (handler.name.clone().unwrap_or_default(), user_namespaces != Some(false))
        });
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
            ready: conditions.get("Ready").is_some_and(|(status, _)| status == "True"),
            conditions,
            created: node.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            boot_id: info.map(|info| info.boot_id.clone()).unwrap_or_default(),
            boot: node.annotations().get(keys::BOOT).and_then(|text| serde_json::from_str(text).ok()),
            kubelet_minor: info.and_then(|info| sysctl::minor_version(&info.kubelet_version)),
            handlers: handlers.collect(),
            capacity: parse_map(status.and_then(|status| status.capacity.as_ref()), &["status", "capacity"])?,
            allocatable: parse_map(status.and_then(|status| status.allocatable.as_ref()), &["status", "allocatable"])?,
        })
    }

    /// Why Tenon has cordoned it, if the cordon is Tenon's.
    pub fn hold(&self) -> Option<&str> {
        self.annotations.get(keys::HOLD).map(String::as_str)
    }

    pub fn shown_hold(&self) -> Option<Hold> {
        Hold::parse(self.hold()?)
    }

    /// Every reason that it is held for. Without one that is shown, the cordon is not Tenon's.
    pub fn holds(&self) -> impl Iterator<Item = Hold> {
        let lists = self
            .hold()
            .into_iter()
            .flat_map(|shown| [Some(shown), self.annotations.get(keys::OTHER_HOLDS).map(String::as_str)]);
        lists.flatten().flat_map(|list| list.split(',')).filter_map(Hold::parse)
    }

    pub fn is_held_for(&self, holds: &[Hold]) -> bool {
        self.holds().any(|hold| holds.contains(&hold))
    }

    /// Whether its cordon is someone else's to lift.
    pub fn has_foreign_cordon(&self) -> bool {
        self.cordoned && self.hold().is_none()
    }

    /// Until when the hold that it shows is expected to last.
    pub fn brief_until(&self) -> Option<Timestamp> {
        self.annotations.get(keys::BRIEF_UNTIL)?.parse().ok()
    }

    /// Whether Tenon holds it, and expects to release it soon.
    pub fn is_briefly_held(&self, now: Timestamp) -> bool {
        // The boot gate sets no time, and Tenon adds one at once.
        let is_untimed = || matches!(self.shown_hold(), Some(Hold::Reboot | Hold::Replacement));
        self.hold().is_some()
            && self.brief_until().map_or_else(is_untimed, |until| now < until)
            && !self.is_held_for(&Hold::FOR_DISRUPTION)
    }

    /// Whether its boot gate has run, and its kubelet has yet to report the new boot.
    pub fn is_between_boots(&self) -> bool {
        self.annotations.get(keys::ENDED_BOOT) == Some(&self.boot_id)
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
