//! What a pod's volumes mean for its placement: where they can be reached, and a slot on the node
//! for each that has to be attached.

use std::collections::BTreeSet;

use tenon_api::Requirement;
use tenon_model::node::attach_limits::slot;
use tenon_model::{AttachLimits, Node, NodeSelector, PodShape, VolumeUse};

use crate::store::Cluster;
use crate::store::volume_records::VolumeRecord;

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
}

/// What one volume adds to a pod's shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    reachable_from: NodeSelector,
    pub slot: Option<String>,
    pub blocker: Option<String>,
}

impl Need {
    pub fn of(volume: &VolumeUse, namespace: &str, limits: &AttachLimits, cluster: &Cluster) -> Self {
        match find(volume, namespace, cluster) {
            Ok(found) => {
                let slot = found.driver.map(|driver| slot(&driver)).filter(|slot| limits.covers(slot));
                Self { reachable_from: found.reachable_from, slot, blocker: None }
            }
            Err(problem) => {
                Self { blocker: Some(format!("PersistentVolumeClaim {} {problem}", volume.claim)), ..Self::default() }
            }
        }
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

/// Files rarely hold a cluster's storage, so for them whatever is missing is taken to be no obstacle.
fn find(volume: &VolumeUse, namespace: &str, cluster: &Cluster) -> Result<VolumeRecord, String> {
    let missing = |problem: String| if cluster.is_from_files { Ok(VolumeRecord::default()) } else { Err(problem) };
    let claim = cluster.volume_claims.get(namespace, &volume.claim);
    let class_name = match (claim, &volume.template) {
        (Some(claim), _) if claim.deleting => return Err("is being deleted".to_owned()),
        (Some(claim), _) => match &claim.volume {
            Some(name) if !claim.is_bound && !cluster.is_from_files => return Err(format!("is not bound to {name}")),
            Some(name) => {
                return cluster.volumes.named(name).map_or_else(
                    || missing(format!("is bound to {name}, which does not exist")),
                    |found| Ok((**found).clone()),
                );
            }
            None => &claim.class,
        },
        (None, Some(class_name)) => class_name,
        (None, None) => return missing("does not exist".to_owned()),
    };
    let class = match class_name {
        Some(name) => cluster.storage_classes.named(name),
        None => cluster.storage_classes.values().find(|class| class.is_default),
    };
    let Some(class) = class else { return missing("is not bound, and has no StorageClass".to_owned()) };
    if class.volume.driver.is_none() {
        return Err(format!("is not bound, and StorageClass {} provisions nothing", class.name));
    }
    if !class.waits_for_pod && !cluster.is_from_files {
        return Err("is waiting to be bound".to_owned());
    }
    let mut provisioned = class.volume.clone();
    if let Some(node) = claim.and_then(|claim| claim.selected_node.as_ref()) {
        provisioned.reachable_from.require(Requirement::equals(NodeSelector::NODE_NAME, node));
    }
    Ok(provisioned)
}

impl Cluster {
    /// The shape of a pod together with its volumes.
    pub fn with_volumes(
        &self,
        shape: &PodShape,
        namespace: &str,
        volumes: &[VolumeUse],
        limits: &AttachLimits,
    ) -> PodShape {
        let needs: Vec<Need> = volumes.iter().map(|volume| Need::of(volume, namespace, limits, self)).collect();
        Need::apply_all(&needs, shape)
    }
}
