//! How much of a pool's limits is left, once the nodes in flight have come and those that are leaving have gone.

use tenon_model::{NODES, Pool, Snapshot};
use tenon_provider::Resources;

/// What one node of this capacity takes of the limit called `name`.
pub fn usage(name: &str, capacity: &Resources) -> i64 {
    if name == NODES { 1 } else { capacity.get(name) }
}

/// What the pool's nodes take of it, with those that are leaving.
pub fn in_use(snapshot: &Snapshot, pool: &Pool, name: &str) -> i64 {
    snapshot.nodes_of(pool).map(|node| usage(name, &node.capacity)).fold(0, i64::saturating_add)
}

pub fn remaining<'a>(snapshot: &'a Snapshot, pool: &'a Pool) -> impl Iterator<Item = (&'a str, i64)> {
    pool.limits.iter().map(|(name, limit)| {
        let staying = snapshot.staying_in(pool);
        let used = staying.fold(0_i64, |used, node| used.saturating_add(usage(name, &node.capacity)));
        (name.as_str(), limit.saturating_sub(used).max(0))
    })
}
