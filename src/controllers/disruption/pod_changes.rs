//! Notices when a node's workload pods change. Pods that have gone leave no other trace.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use tenon_model::Snapshot;

use crate::clock::now;
use crate::shared::context::Context;

#[derive(Default)]
pub struct PodChanges {
    hasher: RandomState,
    /// By node name, a digest of its pods.
    seen: HashMap<String, u64>,
}

impl PodChanges {
    /// Returns whether it has news that the snapshot lacks.
    pub fn observe(&mut self, context: &Context, snapshot: &Snapshot) -> bool {
        let (mut seen, mut changes) = (HashMap::new(), BTreeMap::new());
        for node in snapshot.nodes.iter().filter(|node| node.claim.is_some()) {
            let staying = node.workload_pods().filter(|pod| pod.deleted_at.is_none());
            let digest = staying.map(|pod| self.hasher.hash_one(&pod.uid)).fold(0, u64::wrapping_add);
            if self.seen.get(&node.name).is_some_and(|before| *before != digest) {
                changes.insert(node.name.clone(), now());
            }
            seen.insert(node.name.clone(), digest);
        }
        let is_news = !changes.is_empty();
        context.cache.update(|cluster| {
            cluster.pod_changes.retain(|name, _| seen.contains_key(name));
            cluster.pod_changes.extend(changes);
            is_news
        });
        self.seen = seen;
        is_news
    }
}
