//! Has a lone replica's successor Ready before the replica is evicted, for pods that ask for it.
//!
//! The pod is *set aside*: it loses the label that its ReplicaSet selects by, and keeps those of its Services.
//! The ReplicaSet makes another. No Deployment is edited, so an HPA or a GitOps tool has nothing to undo.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_api::{duration, keys};
use tenon_model::{Node, Pod, Snapshot};

use super::blockers::eviction_blocker;

/// A ReplicaSet that has made no pod in this time is making none, as after a scale-down or at a quota.
const OWNERS_TIME: Duration = Duration::from_secs(60);
const LONGEST_START: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Default)]
pub struct Surge {
    /// Part of this pass's wave, in place of their evictions.
    pub set_aside: Vec<Arc<Pod>>,
    /// Their moves were called off. A ReplicaSet that gets one back removes a successor that is not Ready.
    pub restore: Vec<Arc<Pod>>,
}

/// The labels that set a pod aside, as a merge patch.
pub fn aside_labels(pod: &Pod, now: Timestamp) -> Value {
    let (hash, seconds) = (pod.labels.get(keys::TEMPLATE_HASH), now.as_second().to_string());
    json!({keys::TEMPLATE_HASH: null, keys::SET_ASIDE: hash, keys::SET_ASIDE_AT: seconds})
}

/// The labels that give it back, for the value of its `tenon.sh/set-aside`.
pub fn restored_labels(hash: &str) -> Value {
    json!({keys::TEMPLATE_HASH: hash, keys::SET_ASIDE: null, keys::SET_ASIDE_AT: null})
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Successor {
    Missing,
    Starting,
    Ready,
}

/// The pods that are aside, and how far their successors are.
pub(super) struct Successors<'a> {
    snapshot: &'a Snapshot,
    aside: Vec<(&'a Node, &'a Arc<Pod>)>,
    by_workload: HashMap<(&'a str, &'a str), Successor>,
}

impl<'a> Successors<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let is_live = |pod: &&Arc<Pod>| pod.deleted_at.is_none();
        let bound = || snapshot.nodes.iter().flat_map(|node| node.workload_pods().map(move |pod| (node, pod)));
        let aside: Vec<_> = bound().filter(|(_, pod)| is_live(pod) && pod.is_set_aside()).collect();
        let mut by_workload: HashMap<_, _> =
            aside.iter().map(|(_, pod)| ((pod.namespace.as_str(), pod.workload()), Successor::Missing)).collect();
        if !aside.is_empty() {
            let pods = bound().map(|(_, pod)| pod).chain(snapshot.pending.iter().flat_map(|workload| &workload.pods));
            for pod in pods.filter(is_live).filter(|pod| !pod.is_set_aside()) {
                if let Some(best) = by_workload.get_mut(&(pod.namespace.as_str(), pod.workload())) {
                    *best = (*best).max(if pod.ready { Successor::Ready } else { Successor::Starting });
                }
            }
        }
        Self { snapshot, aside, by_workload }
    }

    fn of(&self, pod: &Pod) -> Successor {
        self.by_workload.get(&(pod.namespace.as_str(), pod.workload())).copied().unwrap_or(Successor::Missing)
    }

    fn on(&self, node: &Node) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.aside.iter().filter(move |(home, _)| home.name == node.name).map(|(_, pod)| *pod)
    }

    /// What a node's move is waiting for.
    pub fn awaited(&self, node: &Node) -> Option<String> {
        let pod = self.on(node).find(|pod| self.of(pod) != Successor::Ready)?;
        Some(format!("the successor of {} is not Ready", pod.id()))
    }

    /// Why a node's move should be called off.
    pub fn failure(&self, node: &Node) -> Option<String> {
        self.on(node).find_map(|pod| {
            let (limit, what) = match self.of(pod) {
                Successor::Missing => (OWNERS_TIME, "got no successor"),
                Successor::Starting => (LONGEST_START, "had no Ready successor"),
                Successor::Ready => return None,
            };
            duration::has_passed(limit, pod.set_aside_at(), self.snapshot.now)
                .then(|| format!("{} has {what} in {}s", pod.id(), limit.as_secs()))
        })
    }

    /// The pods of a node whose successors are Ready, and that can be evicted now.
    pub fn relieved(&self, node: &Node) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.on(node).filter(|pod| {
            self.of(pod) == Successor::Ready
                && !pod.is_protected(self.snapshot.now)
                && eviction_blocker(self.snapshot, pod).is_none()
        })
    }

    /// The pods that no move or drain is going to evict.
    pub fn stranded(&self) -> Vec<Arc<Pod>> {
        self.aside.iter().filter(|(node, pod)| !node.displaces(pod)).map(|(_, pod)| (*pod).clone()).collect()
    }
}
