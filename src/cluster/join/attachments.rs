//! Adds their volumes to the pods of one snapshot.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tenon_model::{AttachLimits, Node, Pod, PodShape};

use super::volumes::Need;
use crate::store::Cluster;

pub(crate) struct Attachments<'a> {
    cluster: &'a Cluster,
    limits: &'a AttachLimits,
    /// Pods of one shape whose volumes are alike still share a shape.
    shapes: HashMap<(*const PodShape, Vec<Need>), Arc<PodShape>>,
    /// Namespace and claim, with each node that has it attached.
    attached: HashMap<(&'a str, &'a str), HashSet<&'a str>>,
}

impl<'a> Attachments<'a> {
    pub fn new(cluster: &'a Cluster, limits: &'a AttachLimits) -> Self {
        Self { cluster, limits, shapes: HashMap::new(), attached: HashMap::new() }
    }

    pub fn bind(&mut self, pod: &'a Arc<Pod>, node: &mut Node) {
        let needs = self.needs(pod);
        for (volume, need) in pod.volumes.iter().zip(&needs) {
            let nodes = self.attached.entry((&pod.namespace, &volume.claim)).or_default();
            // A volume takes one slot however many of the node's pods use it.
            if let (false, Some(slot)) = (nodes.insert(pod.node.as_deref().unwrap_or_default()), &need.slot) {
                node.allocatable.set(slot, node.allocatable.get(slot) + 1);
            }
        }
        node.pods.push(self.reshaped(pod, needs));
    }

    /// Call once every bound pod has been seen.
    pub fn pending(&mut self, pod: &'a Arc<Pod>) -> Arc<Pod> {
        let mut needs = self.needs(pod);
        for (volume, need) in pod.volumes.iter().zip(&mut needs) {
            let is_exclusive =
                self.cluster.volume_claims.get(&pod.namespace, &volume.claim).is_some_and(|claim| claim.single_pod);
            if is_exclusive && self.attached.contains_key(&(pod.namespace.as_str(), volume.claim.as_str())) {
                need.blocker = Some(format!("PersistentVolumeClaim {} is ReadWriteOncePod, and in use", volume.claim));
            }
        }
        self.reshaped(pod, needs)
    }

    fn needs(&self, pod: &Pod) -> Vec<Need> {
        pod.volumes.iter().map(|volume| Need::of(volume, &pod.namespace, self.limits, self.cluster)).collect()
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
