//! Sees a rise begin before demand has shifted.
//!
//! The small nodes that are bought until then stay for as long as the rise and its fall take.

use std::time::Duration;

use kube::ResourceExt;
use tenon_api::duration;
use tenon_model::{Demand, Snapshot, Trend};

use crate::plan::Plan;

/// Two launches that are further apart have nothing to do with each other.
const RECENT: Duration = Duration::from_secs(300);
/// A rise by more than this share is a burst, which promises no other.
const LARGEST: f64 = 4.0 * Demand::SHIFT;

/// A trend, if the pool has just had a new node, and this plan launches for pods that have come since.
pub fn trend(snapshot: &Snapshot, plan: &Plan, pool: usize) -> Option<Trend> {
    let is_real = |(workload, _): &(usize, u32)| {
        !snapshot.pending[*workload].is_buffer() && snapshot.pending[*workload].leaving.is_none()
    };
    let launched_for = plan.nodes.iter().filter(|node| node.pool == pool).flat_map(|node| node.pods.iter().copied());
    let (launched_for, pool) = (launched_for.filter(is_real), &snapshot.pools[pool]);
    let arrived = launched_for.clone().flat_map(|(workload, _)| &snapshot.pending[workload].pods).map(|it| it.created);
    let (arrived, (shifted, level)) = (arrived.max()?, pool.demand.level()?);
    let added = snapshot.staying_in(pool).filter(|node| node.replaces().next().is_none());
    let launches = added.filter_map(|node| Some(node.claim.as_ref()?.creation_timestamp()?.0));
    let began = launches
        .filter(|time| shifted < time && *time < arrived && !duration::has_passed(RECENT, *time, snapshot.now))
        .min()?;

    let mut wanted = snapshot.requests_in(pool);
    let seats = plan.seats.iter().filter(|seat| snapshot.nodes[seat.node].pool_name() == Some(&pool.name));
    for (workload, count) in seats.map(|seat| (seat.workload, seat.count)).filter(is_real).chain(launched_for) {
        wanted.add_times(&snapshot.pending[workload].shape.requests, count.into());
    }
    let is_small = |wanted: i64, level: i64| wanted as f64 <= level as f64 * (1.0 + LARGEST);
    let lasted = snapshot.now.duration_since(began).unsigned_abs();
    (is_small(wanted.cpu, level.cpu) && is_small(wanted.memory, level.memory))
        .then(|| Trend::of_shifts(level, &wanted, 1, lasted))
}
