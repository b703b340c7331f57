//! The record of what Tenon has evicted and deleted: JSON lines, in a ring of ConfigMaps.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Every page has this label.
pub const LABEL: &str = "tenon.sh/history";
/// The chart's Role names each of them.
pub const PAGES: u64 = 16;
/// A page is written whole each time, so it is far below the limit of 1 MiB.
pub const PAGE_BYTES: usize = 128 << 10;
/// The keys of a page: its lines, and its number among all that were ever begun.
pub const ENTRIES: &str = "entries.jsonl";
pub const SERIAL: &str = "serial";

pub fn page_name(serial: u64) -> String {
    format!("tenon-history-{}", serial % PAGES)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum What {
    #[default]
    Evicted,
    /// A pod, at the deadline of a drain.
    Deleted,
    NodeDeleted,
    /// These two follow an entry with the same `uid`.
    SuccessorReady,
    NoSuccessor,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub time: Timestamp,
    pub what: What,
    /// The pod's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod: String,
    /// Such as `Deployment/web`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub owner: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node_pool: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub why: String,
    #[serde(default, rename = "move", skip_serializing_if = "String::is_empty")]
    pub move_id: String,
}
