//! Caps on new nodes for pods that topology rules tie together.

use std::collections::HashMap;

use super::topology::AssumedLaunches;

/// When limits leave some such pods out, the
/// rest must be allocated again without counting on them.
#[derive(Default)]
pub struct Quotas {
    pub by_group: HashMap<usize, u32>,
    pub by_cell: HashMap<(usize, usize), u32>,
    /// No such pod gets a new node.
    pub is_closed: bool,
    pub assumed_launches: AssumedLaunches,
}

impl Quotas {
    pub fn of_group(&self, group: usize) -> u32 {
        self.by_group.get(&group).copied().unwrap_or(if self.is_closed { 0 } else { u32::MAX })
    }
}
