//! The room that is being made on a node for its daemons.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_api::{NodeClaim, keys};

/// Some of a node's pods leave so that daemons fit. Stored as JSON in an annotation on the claim.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DaemonRoom {
    pub since: Timestamp,
    /// Each DaemonSet that room has been made for, with its size.
    pub daemons: BTreeMap<String, String>,
    /// The UIDs of the pods. Empty once the room has been made.
    pub pods: Vec<String>,
}

impl DaemonRoom {
    pub fn of(claim: &NodeClaim) -> Option<Self> {
        serde_json::from_str(claim.annotation(keys::ROOM)?).ok()
    }
}
