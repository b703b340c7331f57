//! Status conditions in the standard Kubernetes shape.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: Truth,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub message: String,
    pub last_transition_time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// When the condition took on `status`, if it has it now.
    pub fn since(&self, kind: &str, status: Truth) -> Option<Timestamp> {
        self.get(kind).filter(|found| found.status == status).map(|found| found.last_transition_time.0)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.since(kind, Truth::True).is_some()
    }

    /// Keeps the transition time unless the status changes, so that setting twice changes nothing.
    pub fn set(&mut self, kind: &str, status: Truth, reason: &str, message: &str, now: Timestamp) {
        let condition = Condition {
            kind: kind.to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: Time(self.since(kind, status).unwrap_or(now)),
            observed_generation: None,
        };
        match self.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    pub fn set_true(&mut self, kind: &str, now: Timestamp) {
        self.set(kind, Truth::True, kind, "", now);
    }

    /// True when there is no problem; otherwise False, with the problem as its message.
    pub fn set_unless(&mut self, kind: &str, reason: &str, problem: Option<&str>, now: Timestamp) {
        match problem {
            Some(message) => self.set(kind, Truth::False, reason, message, now),
            None => self.set_true(kind, now),
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }

    /// Sets `Ready` from the first of `parts` that is not True.
    pub fn derive_ready(&mut self, parts: &[&str], now: Timestamp) {
        match parts.iter().find(|kind| !self.is_true(kind)).map(|kind| self.get(kind).cloned()) {
            None => self.set_true("Ready", now),
            Some(Some(part)) => self.set("Ready", part.status, &part.reason, &part.message, now),
            Some(None) => self.set("Ready", Truth::Unknown, "AwaitingReconciliation", "", now),
        }
    }

    pub fn observe(&mut self, generation: Option<i64>) {
        for condition in &mut self.0 {
            condition.observed_generation = generation;
        }
    }
}
