//! What a pod's volumes mean for its placement: where they can be reached, and a slot on the node
//! for each that has to be attached.

use std::collections::BTreeSet;

use tenon_api::{Operator, Requirement};
use tenon_model::node::attach_limits::slot;
use tenon_model::{AttachLimits, Node, NodeSelector, PodShape, VolumeUse};
use tenon_provider::{Taint, labels};

use super::local_disks::LocalDisks;
use crate::store::Cluster;
use crate::store::volume_records::{ClaimRecord, ClassRecord, VolumeRecord};

impl Cluster {
    /// The volumes that are attached to a node, other than those of the pods that are still on it.
    pub fn volumes_to_detach(&self, node: &Node) -> Vec<String> {
        let claims = node
            .pods
            .iter()
            .flat_map(|pod| pod.volumes.iter().filter_map(|used| self.volume_claims.get(&pod.namespace, &used.claim)));
        let in_use: BTreeSet<&String> = claims.filter_map(|claim| claim.volume.as_ref()).collect();
        let attached = self.attached.values().filter(|attachment| attachment.node == node.name);
        attached.filter_map(|attachment| attachment.volume.clone()).filter(|volume| !in_use.contains(volume)).collect()
    }

    /// The shape of a pod together with its volumes.
    pub fn with_volumes(
        &self,
        shape: &PodShape,
        namespace: &str,
        volumes: &[VolumeUse],
        limits: &AttachLimits,
    ) -> PodShape {
        let storage = Storage { cluster: self, limits, disks: &LocalDisks::new(self) };
        let needs: Vec<Need> = volumes.iter().map(|volume| storage.need(volume, namespace)).collect();
        Need::apply_all(&needs, shape)
    }
}

/// What one volume adds to a pod's shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    reachable_from: NodeSelector,
    pub slot: Option<String>,
    /// Whether that slot is a free disk, which a pod that has its volume does not take.
    pub is_disk: bool,
    pub blocker: Option<String>,
}

impl Need {
    fn or_disk(self, disk: Option<String>) -> Self {
        Self { is_disk: disk.is_some(), slot: disk.or(self.slot), ..self }
    }

    pub fn apply_all(needs: &[Self], shape: &PodShape) -> PodShape {
        let mut shape = shape.clone();
        for need in needs {
            shape.volume_selector.clauses.extend(need.reachable_from.clauses.clone());
            need.slot.iter().for_each(|slot| shape.requests.set(slot, shape.requests.get(slot) + 1));
            shape.blocker = shape.blocker.or(need.blocker.clone());
        }
        shape
    }
}

#[derive(Clone, Copy)]
pub(super) struct Storage<'a> {
    pub cluster: &'a Cluster,
    pub limits: &'a AttachLimits,
    pub disks: &'a LocalDisks<'a>,
}

impl<'a> Storage<'a> {
    /// Of a pod that has no node.
    pub fn need(self, volume: &VolumeUse, namespace: &str) -> Need {
        self.find(volume, namespace, |host| self.is_staying(host)).unwrap_or_else(|problem| blocked(volume, &problem))
    }

    /// Of the pod that would take a running one's place. An ephemeral volume is made anew for it.
    pub fn successors_need(self, volume: &VolumeUse, namespace: &str) -> Need {
        let class = volume.template.as_ref().and_then(|name| self.class(name));
        if let Some(class) =
            class.filter(|class| class.volume.driver.is_some() || self.disks.slot(&class.name).is_some())
        {
            return self.of_volume(&class.volume).or_disk(self.disks.slot(&class.name));
        }
        self.find(volume, namespace, |_| false).unwrap_or_else(|problem| blocked(volume, &problem))
    }

    fn class(self, name: &Option<String>) -> Option<&'a ClassRecord> {
        let classes = &self.cluster.storage_classes;
        name.as_ref()
            .map_or_else(|| classes.values().find(|class| class.is_default), |name| classes.named(name))
            .map(|class| &**class)
    }

    fn is_staying(self, host: &str) -> bool {
        let nodes = &self.cluster.nodes;
        let by_label =
            || nodes.values().find(|node| node.labels.get(labels::HOSTNAME).is_some_and(|name| name == host));
        nodes.named(host).or_else(by_label).is_some_and(|node| !node.deleting && !node.has_taint(Taint::DISRUPTED))
    }

    /// Files rarely hold a cluster's storage, so for them whatever is missing is taken to be no obstacle.
    fn missing(self, problem: String) -> Result<Need, String> {
        if self.cluster.is_from_files { Ok(Need::default()) } else { Err(problem) }
    }

    fn find(self, volume: &VolumeUse, namespace: &str, keeps_pin: impl Fn(&str) -> bool) -> Result<Need, String> {
        let cluster = self.cluster;
        let claim = cluster.volume_claims.get(namespace, &volume.claim).map(|claim| &**claim);
        let class_name = match (claim, &volume.template) {
            (Some(claim), _) if claim.deleting => return Err("is being deleted".to_owned()),
            (Some(claim), _) => match &claim.volume {
                Some(name) if !claim.is_bound && !cluster.is_from_files => {
                    return Err(format!("is not bound to {name}"));
                }
                Some(name) => {
                    return match cluster.volumes.named(name) {
                        Some(found) if found.host.as_deref().is_none_or(keeps_pin) => Ok(self.of_volume(found)),
                        Some(found) => Ok(self.without_host(found)),
                        None => self.missing(format!("is bound to {name}, which does not exist")),
                    };
                }
                None => &claim.class,
            },
            (None, Some(class_name)) => class_name,
            (None, None) => return self.missing("does not exist".to_owned()),
        };
        let Some(class) = self.class(class_name) else {
            return self.missing("is not bound, and has no StorageClass".to_owned());
        };
        if class.volume.driver.is_none() {
            let need = self.of_unprovisioned(class, namespace, &volume.claim, claim);
            return need.ok_or_else(|| format!("is not bound, and StorageClass {} provisions nothing", class.name));
        }
        if !class.waits_for_pod && !cluster.is_from_files {
            return Err("is waiting to be bound".to_owned());
        }
        let mut need = self.of_volume(&class.volume);
        if let Some(node) = claim.and_then(|claim| claim.selected_node.as_ref()) {
            need.reachable_from.require(Requirement::equals(NodeSelector::NODE_NAME, node));
        }
        Ok(need)
    }

    fn of_volume(self, volume: &VolumeRecord) -> Need {
        let slot = volume.driver.as_deref().map(slot).filter(|slot| self.limits.covers(slot));
        Need { reachable_from: volume.reachable_from.clone(), slot, ..Need::default() }
    }

    /// A disk goes with its node. The pod can run elsewhere once something has deleted its claim.
    fn without_host(self, volume: &VolumeRecord) -> Need {
        let mut need = self.of_volume(volume).or_disk(volume.class.as_ref().and_then(|class| self.disks.slot(class)));
        let requirements = need.reachable_from.clauses.iter_mut().flatten().flatten();
        for pin in requirements.filter(|pin| pin.key == labels::HOSTNAME || pin.key == NodeSelector::NODE_NAME) {
            *pin = Requirement::new(NodeSelector::LOCAL_DATA, Operator::DoesNotExist, [""; 0]);
        }
        need
    }

    fn of_unprovisioned(
        self,
        class: &ClassRecord,
        namespace: &str,
        name: &str,
        claim: Option<&ClaimRecord>,
    ) -> Option<Need> {
        let bytes = claim.map_or(0, |claim| claim.bytes);
        if let Some(chosen) = self.disks.chosen_for(&class.name, namespace, name) {
            return Some(self.of_volume(chosen));
        }
        if let Some(reachable_from) = self.disks.shared(&class.name, bytes) {
            return Some(Need { reachable_from, ..Need::default() });
        }
        let mut need = self.of_volume(&class.volume).or_disk(Some(self.disks.slot(&class.name)?));
        self.disks.large_enough(&class.name, bytes).into_iter().for_each(|hosts| need.reachable_from.require(hosts));
        Some(need)
    }
}

fn blocked(volume: &VolumeUse, problem: &str) -> Need {
    Need { blocker: Some(format!("PersistentVolumeClaim {} {problem}", volume.claim)), ..Need::default() }
}
