//! What the pods have been doing. Those that have gone leave no other trace.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;
use tenon_model::snapshot::displaced;
use tenon_model::{Demand, Node, Pod, RecentEvictions, Snapshot};

const LONGEST_BURST: Duration = Duration::from_secs(600);
/// A large pool may always have a node that is leaving, and a busy one a queue.
const LONGEST_UNREAD: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub(super) struct Activity {
    hasher: RandomState,
    /// By node name: a digest of its pods, and when that last changed.
    pub nodes: BTreeMap<String, (u64, Option<Timestamp>)>,
    pub demand: BTreeMap<String, Arc<Demand>>,
    /// The pools whose pods have been arriving or moving at every look, each with the first of those.
    unsettled: BTreeMap<String, Timestamp>,
    pub evictions: Arc<RecentEvictions>,
}

fn staying(node: &Node) -> impl Iterator<Item = &Arc<Pod>> {
    node.workload_pods().filter(|pod| pod.deleted_at.is_none())
}

/// The pods of one burst are bound little by little, which would look like a trend.
fn is_in_burst(snapshot: &Snapshot) -> bool {
    let is_new =
        |pod: &&Arc<Pod>| pod.node.is_none() && !duration::has_passed(LONGEST_BURST, pod.created, snapshot.now);
    let waiting = snapshot.pending.iter().flat_map(|workload| &workload.pods).filter(is_new).count();
    waiting as f64 > Demand::SHIFT * snapshot.nodes.iter().flat_map(staying).count() as f64
}

impl Activity {
    /// Returns whether it has news that the snapshot lacks.
    pub fn note(&mut self, snapshot: &Snapshot) -> bool {
        let mut is_news = false;
        for node in snapshot.nodes.iter().filter(|node| node.claim.is_some() && node.record.is_some()) {
            let digest = staying(node).map(|pod| self.hasher.hash_one(&pod.uid)).fold(0, u64::wrapping_add);
            let (known, changed) = self.nodes.entry(node.name.clone()).or_insert((digest, None));
            if std::mem::replace(known, digest) != digest {
                (*changed, is_news) = (Some(snapshot.now), true);
            }
        }
        // Pods that are between two nodes would look like a fall, and then like a rise.
        let is_moving = |node: &Node| snapshot.is_going(node) && displaced(node).next().is_some();
        let (is_in_burst, before) = (is_in_burst(snapshot), std::mem::take(&mut self.unsettled));
        for pool in &snapshot.pools {
            if is_in_burst || snapshot.nodes_of(pool).any(is_moving) {
                let since = before.get(&pool.name).copied().unwrap_or(snapshot.now);
                self.unsettled.insert(pool.name.clone(), since);
                if !duration::has_passed(LONGEST_UNREAD, since, snapshot.now) {
                    continue;
                }
            }
            let requests = snapshot.nodes_of(pool).flat_map(staying).map(|pod| &pod.shape.requests).sum();
            if let Some(shifted) = pool.demand.shifted_to(requests, snapshot.now) {
                self.demand.insert(pool.name.clone(), Arc::new(shifted));
                is_news = true;
            }
        }
        is_news
    }
}
