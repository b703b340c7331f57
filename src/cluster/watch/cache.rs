//! The [`Cluster`] that the watches and the loops share, and its latest snapshot.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_model::Snapshot;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::store::Cluster;

/// A snapshot of an unchanged cluster is reused for this long. Its clock is stale by as much.
const SNAPSHOT_LIFETIME: Duration = Duration::from_millis(500);

const LONGEST_PAUSE_SECONDS: u64 = 8;
/// A look at a larger cluster costs more, so from this many nodes on, those at a still one are rarer yet.
const LARGE_CLUSTER: usize = 500;
const RARER_IF_LARGE: u64 = 4;

#[derive(Default)]
pub struct Cache {
    state: Mutex<State>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    cluster: Cluster,
    snapshot: Option<(Instant, Arc<Snapshot>)>,
    changed: Option<Instant>,
}

impl Cache {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, read: impl FnOnce(&Cluster) -> T) -> T {
        read(&self.state().cluster)
    }

    /// `update` returns whether it changed anything.
    pub fn update(&self, update: impl FnOnce(&mut Cluster) -> bool) {
        let mut state = self.state();
        if update(&mut state.cluster) {
            (state.snapshot, state.changed) = (None, Some(Instant::now()));
            self.changes.send_replace(());
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        let mut state = self.state();
        if let Some((_, snapshot)) = state.snapshot.as_ref().filter(|(taken, _)| taken.elapsed() < SNAPSHOT_LIFETIME) {
            return snapshot.clone();
        }
        let snapshot = Arc::new(state.cluster.snapshot(Timestamp::now()));
        state.snapshot = Some((Instant::now(), snapshot.clone()));
        snapshot
    }

    /// When to look again although nothing has changed, since timeouts have no event. Looks get rarer as
    /// the cluster stays still, and all loops take them together, so that they share a snapshot.
    pub fn next_look(&self) -> Instant {
        let state = self.state();
        let changed = state.changed.unwrap_or_else(Instant::now);
        let still = changed.elapsed().as_secs();
        let rarer = if state.cluster.nodes.values().nth(LARGE_CLUSTER - 1).is_some() { RARER_IF_LARGE } else { 1 };
        let period = (still / 16 * rarer + 1).next_power_of_two().min(LONGEST_PAUSE_SECONDS * rarer);
        changed + Duration::from_secs((still / period + 1) * period)
    }

    /// Wakes on any change. A wake-up carries no data: take a snapshot.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
