//! Decides which nodes get the labels that the webhook steers pods by.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tenon_api::duration;
use tenon_model::sysctls::{self, ALLOWED, KEY_PREFIX, MISCONFIGURED, REFUSED};
use tenon_model::{Node, NodeLabels, Pod, PodShape, Snapshot, Stage};

use crate::node_options;

/// An older rejection may be from before its kubelet was reconfigured.
const RECENT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Labelling {
    /// By node: the labels that it lacks.
    pub labels: BTreeMap<usize, BTreeMap<String, &'static str>>,
    /// Pods that no node or pool allows, each with the sysctl.
    pub homeless: Vec<(Arc<Pod>, String)>,
    /// The UIDs of rejected pods whose nodes have been labelled for it.
    pub heeded: BTreeSet<String>,
}

/// A node as it would be if it allowed every sysctl.
struct Permissive<'a>(&'a Node);

impl NodeLabels for Permissive<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        if key.starts_with(KEY_PREFIX) { Some(ALLOWED) } else { self.0.label(key) }
    }
}

/// `heeded` is the last answer's. Such a refusal may be from before a profile allowed the sysctl.
pub fn decide(snapshot: &Snapshot, heeded: &BTreeSet<String>) -> Labelling {
    let mut labelling = Labelling::default();
    let mut wanted: BTreeSet<&str> =
        snapshot.pending.iter().flat_map(|workload| workload.shape.needed_sysctls()).collect();
    let mut verdicts: BTreeMap<(usize, String), &'static str> = BTreeMap::new();
    for (index, node) in snapshot.nodes.iter().enumerate() {
        for pod in &node.pods {
            for name in pod.shape.needed_sysctls() {
                wanted.insert(name);
                // Only for what nothing else says, so that a label never outlives a refusal.
                if pod.started.is_some() && value(node, name).is_none() {
                    verdicts.insert((index, name.to_owned()), ALLOWED);
                }
            }
        }
    }
    for (index, node) in snapshot.nodes.iter().enumerate() {
        let named = node.sysctls.patterns.iter().map(String::as_str).filter(|pattern| !pattern.ends_with('*'));
        for name in wanted.iter().copied().chain(named).filter(|name| node.allows_sysctl(name)) {
            verdicts.insert((index, name.to_owned()), ALLOWED);
        }
    }
    for workload in snapshot.pending.iter().filter(|workload| workload.is_waiting()) {
        let (shape, names) = (&*workload.shape, workload.shape.needed_sysctls().collect::<Vec<_>>());
        if names.is_empty() || has_a_place(snapshot, shape) {
            continue;
        }
        // Rather than strand the pod, let it try the nodes whose kubelets nobody has described.
        let is_worth_trying = |node: &Node| {
            node.claim.is_none()
                && node.sysctls.patterns.is_empty()
                && names.iter().all(|name| value(node, name).is_none_or(|value| value == ALLOWED))
                && shape.is_admitted(&Permissive(node), &node.taints)
        };
        let trials: Vec<usize> =
            (0..snapshot.nodes.len()).filter(|index| is_worth_trying(&snapshot.nodes[*index])).collect();
        verdicts
            .extend(trials.iter().flat_map(|index| names.iter().map(|name| ((*index, (*name).to_owned()), ALLOWED))));
        let is_nowhere = |name: &&&str| {
            !snapshot.nodes.iter().any(|node| node.allows_sysctl(name))
                && !snapshot.pools.iter().any(|pool| pool.sysctls.allows(name))
        };
        if let Some(name) = names.iter().find(is_nowhere).filter(|_| trials.is_empty()) {
            labelling.homeless.extend(workload.pods.iter().map(|pod| (pod.clone(), (*name).to_owned())));
        }
    }
    for pod in snapshot.rejected.iter().filter(|pod| !duration::has_passed(RECENT, pod.created, snapshot.now)) {
        let Some(name) = pod.rejection.as_ref().and_then(|rejection| rejection.forbidden_sysctl()) else { continue };
        if let Some(index) = snapshot.nodes.iter().position(|node| pod.node.as_ref() == Some(&node.name)) {
            let verdict = if snapshot.nodes[index].sysctls.allows(&name) { MISCONFIGURED } else { REFUSED };
            if heeded.contains(&pod.uid) || value(&snapshot.nodes[index], &name).is_some_and(|value| value != ALLOWED) {
                labelling.heeded.insert(pod.uid.clone());
            } else {
                verdicts.insert((index, name), verdict);
            }
        }
    }
    for ((index, name), verdict) in verdicts {
        let node = &snapshot.nodes[index];
        if node.record.is_some() && value(node, &name) != Some(verdict) {
            labelling.labels.entry(index).or_default().insert(sysctls::label(&name), verdict);
        }
    }
    labelling
}

fn value<'a>(node: &'a Node, name: &str) -> Option<&'a str> {
    node.record.as_ref()?.labels.get(&sysctls::label(name)).map(String::as_str)
}

/// Whether a pool, or a node with room, is known to take such a pod.
fn has_a_place(snapshot: &Snapshot, shape: &PodShape) -> bool {
    let takes = |node: &Node| {
        node.stage != Stage::Leaving && shape.is_admitted(node, &node.taints) && shape.requests.fits_in(&node.free())
    };
    snapshot.nodes.iter().any(takes)
        || snapshot.pools.iter().filter(|pool| shape.needed_sysctls().all(|name| pool.sysctls.allows(name))).any(
            |pool| {
                let label_sets =
                    node_options::label_sets(pool, [(&shape.selector, &shape.volume_selector)].into_iter(), &[]);
                node_options::has_runtime(snapshot, pool, shape)
                    && node_options::allowed(pool, &label_sets).any(|node| shape.is_admitted(&node, pool.taints()))
            },
        )
}
