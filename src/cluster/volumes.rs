//! What a pod's volumes mean for its placement: where they can be reached, and a slot on the node
//! for each that has to be attached.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PodSpec};
use k8s_openapi::api::storage::v1::{StorageClass, VolumeAttachment};
use kube::ResourceExt;
use tenon_provider::labels;

use super::attach_limits::{AttachLimits, EBS, slot};
use super::{Cluster, FieldError, Node, NodeSelector, PodShape};
use crate::api::{Operator, Requirement};

/// A volume that a pod needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VolumeUse {
    pub claim: String,
    /// Set when the claim is made from a template: its storage class, or `None` for the default.
    pub template: Option<Option<String>>,
}

impl VolumeUse {
    pub(super) fn all_of(spec: &PodSpec, pod_name: &str) -> Vec<Self> {
        let volumes = spec.volumes.iter().flatten().filter_map(|volume| {
            match (&volume.persistent_volume_claim, &volume.ephemeral) {
                (Some(source), _) => Some(Self { claim: source.claim_name.clone(), template: None }),
                (_, Some(source)) => Some(Self {
                    claim: format!("{pod_name}-{}", volume.name),
                    template: Some(source.volume_claim_template.as_ref()?.spec.storage_class_name.clone()),
                }),
                _ => None,
            }
        });
        volumes.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

#[derive(Debug, PartialEq)]
pub struct ClaimRecord {
    volume: Option<String>,
    class: Option<String>,
    /// The node that the scheduler has already chosen to provision it for.
    selected_node: Option<String>,
    is_bound: bool,
    deleting: bool,
    pub(super) single_pod: bool,
}

impl ClaimRecord {
    pub(super) fn of(claim: PersistentVolumeClaim) -> Self {
        let selected_node = claim.annotations().get("volume.kubernetes.io/selected-node").cloned();
        let spec = claim.spec.unwrap_or_default();
        Self {
            volume: spec.volume_name.filter(|name| !name.is_empty()),
            class: spec.storage_class_name,
            selected_node,
            is_bound: claim.status.is_some_and(|status| status.phase.as_deref() == Some("Bound")),
            deleting: claim.metadata.deletion_timestamp.is_some(),
            single_pod: spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteOncePod"),
        }
    }
}

/// A PersistentVolume, or what a StorageClass would provision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeRecord {
    driver: Option<String>,
    reachable_from: NodeSelector,
}

impl VolumeRecord {
    pub(super) fn parse(volume: &PersistentVolume) -> Result<Self, FieldError> {
        let spec = volume.spec.as_ref();
        let mut reachable_from = NodeSelector::default();
        if let Some(required) = spec.and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref()) {
            reachable_from.require_any(required).map_err(|error| error.under(&["spec", "nodeAffinity", "required"]))?;
        }
        for (key, value) in volume.labels() {
            let key = labels::normalise(key);
            if key == labels::ZONE || key == labels::REGION {
                reachable_from.require(Requirement::new(key, Operator::In, value.split("__")));
            }
        }
        let in_tree = spec.and_then(|spec| spec.aws_elastic_block_store.as_ref()).map(|_| EBS.to_owned());
        Ok(Self { driver: spec.and_then(|spec| Some(spec.csi.as_ref()?.driver.clone())).or(in_tree), reachable_from })
    }
}

#[derive(Debug, PartialEq)]
pub struct ClassRecord {
    name: String,
    volume: VolumeRecord,
    waits_for_pod: bool,
    is_default: bool,
}

impl ClassRecord {
    pub(super) fn of(class: &StorageClass) -> Self {
        let mut reachable_from = NodeSelector::default();
        let terms = class.allowed_topologies.iter().flatten().map(|term| {
            let expressions = term.match_label_expressions.iter().flatten();
            expressions.map(|expression| Requirement::new(&expression.key, Operator::In, &expression.values)).collect()
        });
        reachable_from.clauses.extend(Some(terms.collect::<Vec<_>>()).filter(|terms| !terms.is_empty()));
        let driver = match class.provisioner.as_str() {
            "kubernetes.io/no-provisioner" => None,
            "kubernetes.io/aws-ebs" => Some(EBS.to_owned()),
            other => Some(other.to_owned()),
        };
        Self {
            name: class.name_any(),
            volume: VolumeRecord { driver, reachable_from },
            waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            is_default: class
                .annotations()
                .get("storageclass.kubernetes.io/is-default-class")
                .is_some_and(|value| value == "true"),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct AttachmentRecord {
    node: String,
    volume: Option<String>,
}

impl AttachmentRecord {
    pub(super) fn of(attachment: VolumeAttachment) -> Self {
        Self { node: attachment.spec.node_name, volume: attachment.spec.source.persistent_volume_name }
    }
}

impl Cluster {
    /// The volumes that are attached to a node, other than those of the pods that are still on it.
    pub(crate) fn volumes_to_detach(&self, node: &Node) -> Vec<String> {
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
pub(super) struct Need {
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
    pub(super) fn with_volumes(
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
