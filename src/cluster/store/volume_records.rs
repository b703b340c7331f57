//! Stored volumes, claims, storage classes and attachments, reduced to what Tenon needs.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{StorageClass, VolumeAttachment};
use kube::ResourceExt;
use tenon_api::{Operator, Requirement};
use tenon_model::node::attach_limits::EBS;
use tenon_model::pod::requests::parse_map;
use tenon_model::{FieldError, NodeSelector};
use tenon_provider::labels;
use tenon_provider::quantity::QuantityMap;

fn bytes(amounts: Option<&QuantityMap>) -> i64 {
    parse_map(amounts, &[]).unwrap_or_default().get("storage")
}

#[derive(Debug, PartialEq)]
pub struct ClaimRecord {
    pub(crate) bytes: i64,
    pub(crate) volume: Option<String>,
    pub(crate) class: Option<String>,
    /// The node that the scheduler has already chosen to provision it for.
    pub(crate) selected_node: Option<String>,
    pub(crate) is_bound: bool,
    pub(crate) deleting: bool,
    pub(crate) single_pod: bool,
}

impl ClaimRecord {
    pub(crate) fn of(claim: PersistentVolumeClaim) -> Self {
        let selected_node = claim.annotations().get("volume.kubernetes.io/selected-node").cloned();
        let spec = claim.spec.unwrap_or_default();
        Self {
            bytes: bytes(spec.resources.as_ref().and_then(|resources| resources.requests.as_ref())),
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
    pub(crate) driver: Option<String>,
    pub(crate) reachable_from: NodeSelector,
    /// The hostname of the node whose own disk it is.
    pub(crate) host: Option<String>,
    pub(crate) class: Option<String>,
    pub(crate) bytes: i64,
    /// The namespace and name of its claim.
    pub(crate) claim: Option<(String, String)>,
}

impl VolumeRecord {
    pub(crate) fn parse(volume: &PersistentVolume) -> Result<Self, FieldError> {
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
        let is_local = spec.is_some_and(|spec| spec.local.is_some() || spec.host_path.is_some());
        let claim = spec.and_then(|spec| spec.claim_ref.clone());
        Ok(Self {
            driver: spec.and_then(|spec| Some(spec.csi.as_ref()?.driver.clone())).or(in_tree),
            host: reachable_from.only_node().filter(|_| is_local).map(str::to_owned),
            reachable_from,
            class: spec.and_then(|spec| spec.storage_class_name.clone()),
            bytes: bytes(spec.and_then(|spec| spec.capacity.as_ref())),
            claim: claim.map(|claim| (claim.namespace.unwrap_or_default(), claim.name.unwrap_or_default())),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct ClassRecord {
    pub(crate) name: String,
    pub(crate) volume: VolumeRecord,
    pub(crate) waits_for_pod: bool,
    pub(crate) is_default: bool,
}

impl ClassRecord {
    pub(crate) fn of(class: &StorageClass) -> Self {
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
            volume: VolumeRecord { driver, reachable_from, ..VolumeRecord::default() },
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
    pub(crate) node: String,
    pub(crate) driver: String,
    pub(crate) volume: Option<String>,
}

impl AttachmentRecord {
    pub(crate) fn of(attachment: VolumeAttachment) -> Self {
        let spec = attachment.spec;
        Self { node: spec.node_name, driver: spec.attacher, volume: spec.source.persistent_volume_name }
    }
}
