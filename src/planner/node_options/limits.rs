//! How much of a pool's limits is left, counting nodes in flight and nodes on their way out.

use tenon_model::{NODES, Pool, Snapshot};
use tenon_provider::Resources;

/// What one node of this capacity takes of the limit called `name`.
pub fn usage(name: &str, capacity: &Resources) -> i64 {
    if name == NODES { 1 } else { capacity.get(name) }
}

pub fn remaining<'a>(snapshot: &'a Snapshot, pool: &'a Pool) -> impl Iterator<Item = (&'a str, i64)> {
    pool.limits.iter().map(|(name, limit)| {
        let used = snapshot.nodes_of(pool).fold(0_i64, |used, node| used.saturating_add(usage(name, &node.capacity)));
        (name.as_str(), limit.saturating_sub(used).max(0))
    })
}
