//! What a pool's nodes are expected to offer to resource claims.

use std::collections::{BTreeMap, BTreeSet};

/// Claims are planned as resources with this prefix, which no object ever names.
pub const DEVICES: &str = "devices:";

#[derive(Debug, Default)]
pub struct PoolDevices {
    /// By instance type and resource, the drivers that a new node needs for it.
    pub drivers: BTreeMap<(String, String), BTreeSet<String>>,
    /// By node, a driver that its claim waits for and that has yet to publish a whole pool of devices.
    pub unpublished: BTreeMap<String, String>,
}
