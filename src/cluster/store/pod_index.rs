//! The stored pods, sorted as they arrive, so that a snapshot need not look at each.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_model::{Owner, Pod};

use super::table::Index;

type ByAge = BTreeMap<(Timestamp, String), Arc<Pod>>;

#[derive(Clone, Default)]
pub struct PodIndex {
    /// By node, in name order: the pods that only take room there. Nearly all pods are such.
    residents: HashMap<String, Vec<Arc<Pod>>>,
    others: BTreeMap<(String, String), Arc<Pod>>,
    /// The unfinished pods of each DaemonSet, by its namespace and name.
    daemons: HashMap<(String, String), ByAge>,
}

fn residence(pod: &Pod) -> Option<&String> {
    pod.node.as_ref().filter(|_| !pod.finished && pod.role.is_none() && pod.volumes.is_empty())
}

fn daemon_set(pod: &Pod) -> Option<(String, String)> {
    match &pod.owner {
        Owner::DaemonSet(name) if !pod.finished => Some((pod.namespace.clone(), name.clone())),
        _ => None,
    }
}

fn position(pods: &[Arc<Pod>], pod: &Pod) -> Result<usize, usize> {
    pods.binary_search_by_key(&(&pod.namespace, &pod.name), |other| (&other.namespace, &other.name))
}

impl PodIndex {
    pub fn residents(&self, node: &str) -> &[Arc<Pod>] {
        self.residents.get(node).map_or(&[], Vec::as_slice)
    }

    /// The pods that are unbound, were rejected, have volumes or are Tenon's own.
    pub fn others(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.others.values()
    }

    pub fn newest_of_daemon_set(&self, namespace: String, name: String) -> Option<&Arc<Pod>> {
        self.daemons.get(&(namespace, name))?.values().next_back()
    }
}

impl Index<Pod> for PodIndex {
    fn add(&mut self, pod: &Arc<Pod>) {
        if let Some(set) = daemon_set(pod) {
            self.daemons.entry(set).or_default().insert((pod.created, pod.name.clone()), pod.clone());
        }
        if let Some(node) = residence(pod) {
            let pods = self.residents.entry(node.clone()).or_default();
            let (Ok(at) | Err(at)) = position(pods, pod);
            pods.insert(at, pod.clone());
        } else if !pod.finished || pod.role.is_some() || pod.rejection.is_some() {
            self.others.insert((pod.namespace.clone(), pod.name.clone()), pod.clone());
        }
    }

    fn remove(&mut self, pod: &Pod) {
        if let Some(set) = daemon_set(pod)
            && let Some(pods) = self.daemons.get_mut(&set)
        {
            pods.remove(&(pod.created, pod.name.clone()));
            if pods.is_empty() {
                self.daemons.remove(&set);
            }
        }
        let Some(node) = residence(pod) else {
            self.others.remove(&(pod.namespace.clone(), pod.name.clone()));
            return;
        };
        if let Some(pods) = self.residents.get_mut(node)
            && let Ok(at) = position(pods, pod)
        {
            pods.remove(at);
            if pods.is_empty() {
                self.residents.remove(node);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use k8s_openapi::api::core::v1 as core;
    use serde_json::json;

    use super::*;
    use crate::store::Cluster;

    fn random_pod(rng: &mut Rng, version: usize) -> core::Pod {
        let kind = ["DaemonSet", "ReplicaSet"][rng.usize(..2)];
        let (node, phase) = ([None, Some("a"), Some("b")][rng.usize(..3)], ["Running", "Failed"][rng.usize(..2)]);
        let pod = json!({
            "metadata": {
                "name": format!("pod-{}", rng.u8(..8)), "namespace": "default", "resourceVersion": version.to_string(),
                "creationTimestamp": Timestamp::from_second(rng.i64(0..4)).unwrap(),
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "set", "uid": "", "controller": true}],
            },
            "spec": {"nodeName": node, "containers": []},
            "status": {"phase": phase, "reason": rng.bool().then_some("OutOfcpu")},
        });
        serde_json::from_str(&pod.to_string()).unwrap()
    }

    #[test]
    fn it_follows_every_change_to_the_table() {
        let (mut rng, mut cluster) = (Rng::with_seed(1), Cluster::default());
        for version in 1..2000 {
            let pod = random_pod(&mut rng, version);
            match rng.u8(..20) {
                0 => cluster.pods.begin_listing(),
                1 => _ = cluster.pods.finish_listing(),
                2..4 => _ = cluster.pods.forget("default", pod.metadata.name.as_deref().unwrap()),
                4..7 => _ = cluster.observe_deletion(&pod),
                _ => _ = cluster.observe(pod).unwrap(),
            }
            let mut fresh = PodIndex::default();
            cluster.pods.values().for_each(|pod| fresh.add(pod));
            let kept = cluster.pods.index();
            assert_eq!(
                (&kept.residents, &kept.others, &kept.daemons),
                (&fresh.residents, &fresh.others, &fresh.daemons)
            );
        }
    }
}
