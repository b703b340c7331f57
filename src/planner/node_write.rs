//! A change to a Node, as a JSON merge patch.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_api::keys;
use tenon_model::NodeRecord;
use tenon_provider::{Effect, Taint};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeWrite {
    /// What must be stored whole or not at all.
    pub patch: Value,
    /// What a platform may refuse, as some do labels and taints. The patch must not fail with these.
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Label(String, String),
    RemoveLabel(String),
    AddTaint(Taint),
    RemoveTaint(Taint),
}

impl Default for NodeWrite {
    fn default() -> Self {
        Self::of_edits(Vec::new())
    }
}

impl NodeWrite {
    pub fn of_edits(edits: Vec<Edit>) -> Self {
        Self { patch: json!({}), edits }
    }

    /// Adds or removes the taint of a node that is leaving.
    pub(crate) fn of_disruption(node: &NodeRecord, is_leaving: bool, now: Timestamp) -> Self {
        let present: Vec<&Taint> = node.taints.iter().filter(|taint| taint.key == Taint::DISRUPTED).collect();
        Self::of_edits(match is_leaving {
            true if present.is_empty() => vec![Edit::AddTaint(Taint {
                time_added: Some(Time(now)),
                ..Taint::new(Taint::DISRUPTED, Effect::NoSchedule)
            })],
            true => Vec::new(),
            false => present.into_iter().cloned().map(Edit::RemoveTaint).collect(),
        })
    }

    /// Comes before a node's first eviction. Empty if it is out of its load balancers already.
    pub fn leaving_load_balancers(node: &NodeRecord) -> Self {
        let label = Edit::Label(keys::EXCLUDE_FROM_LOAD_BALANCERS.to_owned(), keys::EXCLUDED_BY_DRAIN.to_owned());
        Self::of_edits(Vec::from_iter((!node.labels.contains_key(keys::EXCLUDE_FROM_LOAD_BALANCERS)).then_some(label)))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `None` removes the annotation.
    pub(crate) fn annotate(&mut self, key: &str, value: Option<String>) {
        self.patch["metadata"]["annotations"][key] = json!(value);
    }

    /// The patch with the edits in it. It holds only for this version of the Node, as taints are a list.
    pub fn merged(&self, node: &NodeRecord) -> Value {
        let (mut patch, mut taints) = (self.patch.clone(), node.taints.clone());
        for edit in &self.edits {
            match edit {
                Edit::Label(key, value) => patch["metadata"]["labels"][key] = json!(value),
                Edit::RemoveLabel(key) => patch["metadata"]["labels"][key] = Value::Null,
                Edit::AddTaint(taint) if taints.iter().any(|present| present.same_slot(taint)) => {}
                Edit::AddTaint(taint) => taints.push(taint.clone()),
                Edit::RemoveTaint(taint) => taints.retain(|present| !present.same_slot(taint)),
            }
        }
        if taints != node.taints {
            patch["spec"]["taints"] = json!(taints);
        }
        patch
    }
}
