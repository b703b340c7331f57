//! Decides when pending pods have stopped arriving, or when something new may give them a place.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use tenon_model::{Snapshot, Stage};

use super::assign::{Assignments, assign};
use super::buffers;
use crate::config::Config;
use crate::node_options::static_nodes;

/// Pods that stay pending are planned for again this often.
const RETRY: Duration = Duration::from_secs(10);

pub struct Batch {
    hasher: RandomState,
    /// A digest of each UID.
    pods: HashSet<u64>,
    /// What else the last answer depended on. A change may give waiting pods a place.
    circumstances: Vec<String>,
    staying_nodes: usize,
    /// How many pods had no room when the scheduler last had nothing to bind.
    stranded: u64,
    /// When the first and the latest pod of the open batch arrived.
    window: Option<(Instant, Instant)>,
    last_plan: Instant,
}

impl Batch {
    pub fn new(now: Instant) -> Self {
        let (hasher, pods, circumstances) = Default::default();
        Self { hasher, pods, circumstances, staying_nodes: 0, stranded: 0, window: None, last_plan: now }
    }

    pub fn observe(&mut self, snapshot: &Snapshot, now: Instant) {
        let assignments = assign(snapshot);
        let real = snapshot.pending.iter().flat_map(|workload| &workload.pods);
        let mut pods: HashSet<u64> = real.map(|pod| self.hasher.hash_one(&pod.uid)).collect();
        // What a buffer or a static pool lacks counts as one pod, and as another once that changes.
        let of_pools = snapshot.pools.iter().filter(|pool| pool.replicas.is_some());
        let of_pools = of_pools
            .map(|it| (it.name.clone(), static_nodes::lacking(snapshot, it).min(static_nodes::room(snapshot, it))));
        let lacks = buffers::standing_in(snapshot, &assignments)
            .into_iter()
            .map(|(id, count)| (id, count as usize))
            .chain(of_pools);
        pods.extend(lacks.filter(|(_, count)| *count > 0).map(|lack| self.hasher.hash_one(lack)));
        let pools = snapshot.pools.iter().map(|pool| {
            let terms = &pool.terms;
            let closures = (&terms.placement, terms.refused.len(), terms.closed_zones.len(), &terms.shifted_zones);
            format!(
                "{:?}",
                (&pool.name, pool.source.metadata.generation, pool.fault(), &pool.profile, &pool.sysctls, closures)
            )
        });
        let daemons = snapshot.daemons.iter().map(|daemon| format!("{} {}", daemon.id(), daemon.shape.requests));
        // A pod that is leaving loses its room to any other that the scheduler puts there.
        let has_evictees = snapshot.pending.iter().any(|workload| workload.leaving.is_some());
        let standing = has_evictees.then(|| assignments.standing.iter().any(|count| *count > 0));
        let counts = format!("{} {}", snapshot.unavailable.len(), standing == Some(true));
        let circumstances: Vec<String> = pools.chain(daemons).chain([counts]).collect();
        let staying_nodes = snapshot.nodes.iter().filter(|node| node.stage != Stage::Leaving).count();
        let stranded = stranded(snapshot, &assignments).unwrap_or(self.stranded);
        let has_changed =
            circumstances != self.circumstances || staying_nodes < self.staying_nodes || stranded > self.stranded;
        if !pods.is_subset(&self.pods) || (has_changed && !pods.is_empty()) {
            self.window = Some((self.window.map_or(now, |(opened, _)| opened), now));
        }
        (self.pods, self.circumstances, self.staying_nodes, self.stranded) =
            (pods, circumstances, staying_nodes, stranded);
    }

    /// Called once its pods have been planned for.
    pub fn close(&mut self, now: Instant) {
        (self.window, self.last_plan) = (None, now);
    }

    pub fn is_open(&self) -> bool {
        self.window.is_some()
    }

    /// When to plan next.
    pub fn due(&self, config: &Config) -> Instant {
        let end = |(opened, latest): (Instant, Instant)| (latest + config.batch_idle).min(opened + config.batch_max);
        self.window.map_or(self.last_plan + RETRY, end)
    }
}

/// How many waiting pods have no room. `None` while the scheduler is still binding others, and so may strand more:
/// one node for them all costs less than one for each.
fn stranded(snapshot: &Snapshot, Assignments { seats, standing }: &Assignments) -> Option<u64> {
    let is_uncordoned = |node: usize| snapshot.nodes[node].record.as_ref().is_some_and(|record| !record.cordoned);
    let is_binding = seats.iter().any(|seat| snapshot.pending[seat.workload].is_waiting() && is_uncordoned(seat.node));
    let waiting = snapshot.pending.iter().zip(standing).filter(|(workload, _)| workload.is_waiting());
    (!is_binding).then(|| waiting.map(|(_, count)| u64::from(*count)).sum())
}
