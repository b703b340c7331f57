//! What the pods have been doing. Those that have gone leave no other trace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;
use tenon_model::snapshot::displaced;
use tenon_model::{Demand, Node, Pod, RecentEvictions, Snapshot};

const LONGEST_BURST: Duration = Duration::from_secs(600);
/// A large pool may always have a node that is leaving, and a busy one a queue.
const LONGEST_UNREAD: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub(super) struct Activity {
    /// By node name: its pods at the last look, and when one last arrived or left.
    pub nodes: BTreeMap<String, (Vec<Arc<Pod>>, Option<Timestamp>)>,
    pub demand: BTreeMap<String, Arc<Demand>>,
    /// The pools whose pods have been arriving or moving at every look, each with the first of those.
    unsettled: BTreeMap<String, Timestamp>,
    pub evictions: Arc<RecentEvictions>,
}

fn staying(pods: &[Arc<Pod>]) -> impl Iterator<Item = &Arc<Pod>> {
    pods.iter().filter(|pod| !pod.is_node_bound() && pod.deleted_at.is_none())
}

fn uids(pods: &[Arc<Pod>]) -> BTreeSet<&str> {
    staying(pods).map(|pod| pod.uid.as_str()).collect()
}

/// The pods of one burst are bound little by little, which would look like a trend.
fn is_in_burst(snapshot: &Snapshot) -> bool {
    let is_new =
        |pod: &&Arc<Pod>| pod.node.is_none() && !duration::has_passed(LONGEST_BURST, pod.created, snapshot.now);
    let waiting = snapshot.pending.iter().flat_map(|workload| &workload.pods).filter(is_new).count();
    waiting > 0
        && waiting as f64 > Demand::SHIFT * snapshot.nodes.iter().flat_map(|it| staying(&it.pods)).count() as f64
}

impl Activity {
    /// Returns whether it has news that the snapshot lacks.
    pub fn note(&mut self, snapshot: &Snapshot) -> bool {
        let mut is_news = false;
        for node in snapshot.nodes.iter().filter(|node| node.claim.is_some() && node.record.is_some()) {
            let (known, changed) = self.nodes.entry(node.name.clone()).or_insert_with(|| (node.pods.clone(), None));
            // Most nodes have the very same pods, which their addresses show.
            if known.iter().map(Arc::as_ptr).eq(node.pods.iter().map(Arc::as_ptr)) {
                continue;
            }
            if uids(known) != uids(&node.pods) {
                (*changed, is_news) = (Some(snapshot.now), true);
            }
            known.clone_from(&node.pods);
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
            let requests =
                snapshot.nodes_of(pool).flat_map(|it| staying(&it.pods)).map(|pod| &pod.shape.requests).sum();
            if let Some(shifted) = pool.demand.shifted_to(requests, snapshot.now) {
                self.demand.insert(pool.name.clone(), Arc::new(shifted));
                is_news = true;
            }
        }
        is_news
    }
}
