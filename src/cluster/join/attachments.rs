//! Adds their volumes to the pods of one snapshot.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tenon_model::node::attach_limits::slot;
use tenon_model::{Node, Pod, PodShape};

use super::volumes::{Need, Storage};

pub(super) struct Attachments<'a> {
    storage: Storage<'a>,
    /// Pods of one shape whose volumes are alike still share a shape.
    shapes: HashMap<(*const PodShape, Vec<Need>), Arc<PodShape>>,
    /// Namespace and claim, with each node that has it attached.
    attached: HashMap<(&'a str, &'a str), HashSet<&'a str>>,
}

impl<'a> Attachments<'a> {
    pub fn new(storage: Storage<'a>) -> Self {
        Self { storage, shapes: HashMap::new(), attached: HashMap::new() }
    }

    pub fn bind(&mut self, pod: &'a Arc<Pod>, node: &mut Node) {
        let needs: Vec<Need> =
            pod.volumes.iter().map(|volume| self.storage.successors_need(volume, &pod.namespace)).collect();
        for (volume, need) in pod.volumes.iter().zip(&needs) {
            let nodes = self.attached.entry((&pod.namespace, &volume.claim)).or_default();
            // A volume takes one slot however many of the node's pods use it.
            let is_first = nodes.insert(pod.node.as_deref().unwrap_or_default());
            if let Some(slot) = need.slot.as_ref().filter(|_| need.is_disk || !is_first) {
                node.allocatable.set(slot, node.allocatable.get(slot) + 1);
            }
        }
        node.pods.push(self.reshaped(pod, needs));
    }

    /// Each node and slot that an attachment takes with no pod to use it. Call once every bound pod has been seen.
    pub fn left_behind(&self) -> impl Iterator<Item = (&'a String, String)> {
        let Storage { cluster, limits, .. } = self.storage;
        cluster.attached.values().filter_map(move |attachment| {
            let claim = cluster.volumes.named(attachment.volume.as_ref()?)?.claim.as_ref();
            let users = claim.and_then(|(namespace, name)| self.attached.get(&(namespace.as_str(), name.as_str())));
            let is_unused = users.is_none_or(|nodes| !nodes.contains(attachment.node.as_str()));
            is_unused.then(|| (&attachment.node, slot(&attachment.driver))).filter(|(_, slot)| limits.covers(slot))
        })
    }

    /// Call once every bound pod has been seen.
    pub fn pending(&mut self, pod: &'a Arc<Pod>) -> Arc<Pod> {
        let mut needs: Vec<Need> = pod.volumes.iter().map(|volume| self.storage.need(volume, &pod.namespace)).collect();
        for (volume, need) in pod.volumes.iter().zip(&mut needs) {
            let is_exclusive = self
                .storage
                .cluster
                .volume_claims
                .get(&pod.namespace, &volume.claim)
                .is_some_and(|claim| claim.single_pod);
            if is_exclusive && self.attached.contains_key(&(pod.namespace.as_str(), volume.claim.as_str())) {
                need.blocker = Some(format!("PersistentVolumeClaim {} is ReadWriteOncePod, and in use", volume.claim));
            }
        }
        self.reshaped(pod, needs)
    }

    fn reshaped(&mut self, pod: &Arc<Pod>, needs: Vec<Need>) -> Arc<Pod> {
        if needs.is_empty() {
            return pod.clone();
        }
        let shape = self
            .shapes
            .entry((Arc::as_ptr(&pod.shape), needs))
            .or_insert_with_key(|(_, needs)| Arc::new(Need::apply_all(needs, &pod.shape)));
        Arc::new(Pod { shape: shape.clone(), ..(**pod).clone() })
    }
}
