//! Notices when a node's workload pods change. Pods that have gone leave no other trace.

use std::collections::HashMap;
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
        let (mut seen, mut changes) = (HashMap::new(), Vec::new());
        for node in snapshot.nodes.iter().filter(|node| node.claim.is_some()) {
            let staying = node.workload_pods().filter(|pod| pod.deleted_at.is_none());
            let digest = staying.map(|pod| self.hasher.hash_one(&pod.uid)).fold(0, u64::wrapping_add);
            if self.seen.get(&node.name).is_some_and(|before| *before != digest) {
                changes.push(&node.name);
            }
            seen.insert(node.name.clone(), digest);
        }
        let is_news = !changes.is_empty();
        context.cache.update(|cluster| {
            changes.into_iter().for_each(|name| _ = cluster.observations.note_pod_change(name, now()));
            is_news
        });
        self.seen = seen;
        is_news
    }
}
