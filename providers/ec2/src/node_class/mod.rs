//! `karpenter.k8s.aws/v1` EC2NodeClass, field for field as Karpenter v1.14 has it.
//!
//! No rule here may refuse a manifest that Karpenter accepts. That is why a selector list passes
//! the "stands alone" rules as soon as one of its terms does.

mod as_written;
mod expression;
mod kubelet;
pub mod kubelet_settings;
mod machine;
mod selectors;
pub(crate) mod setting_error;
mod status;
mod support;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use kubelet::Kubelet;
pub use machine::*;
pub use selectors::*;
pub use status::*;

/// How the EC2 instances of a NodePool are configured.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.k8s.aws",
    version = "v1",
    kind = "EC2NodeClass",
    plural = "ec2nodeclasses",
    shortname = "ec2nc",
    shortname = "ec2ncs",
    category = "karpenter",
    status = "EC2NodeClassStatus",
    derive = "PartialEq",
    doc = "Configures the EC2 instances of a NodePool.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Role", type_ = "string", json_path = ".spec.role", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.role) != has(self.instanceProfile)", "message": "set exactly one of role and instanceProfile"},
    {"rule": "has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))",
     "message": "amiFamily is required unless amiSelectorTerms has an alias"},
    {"rule": "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(t, !has(t.alias) || t.alias.startsWith(self.amiFamily.lowerAscii() + '@'))",
     "message": "amiFamily must be Custom or the alias's family"},
]))]
pub struct EC2NodeClassSpec {
    #[schemars(length(min = 1, max = 30), extend("x-kubernetes-validations" = [
        {"rule": "self.exists(t, !has(t.id) || !has(t.tags))", "message": "id stands alone in its term"},
    ]))]
    pub subnet_selector_terms: Vec<SubnetTerm>,
    #[schemars(length(min = 1, max = 30), extend("x-kubernetes-validations" = [
        {"rule": "self.exists(t, [has(t.id), has(t.name), has(t.tags)].exists_one(given, given))",
         "message": "a term takes one of id, name and tags"},
    ]))]
    pub security_group_selector_terms: Vec<SecurityGroupTerm>,
    #[schemars(length(min = 1, max = 30), extend("x-kubernetes-validations" = [
        {"rule": "self.size() == 1 || self.all(t, !has(t.alias))", "message": "an alias must be the only term"},
    ]))]
    pub ami_selector_terms: Vec<AmiTerm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ami_family: Option<AmiFamily>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = [
        {"rule": "self.size() == 0 || self.exists(t, !has(t.id) || !(has(t.tags) || has(t.ownerID) || has(t.instanceMatchCriteria)))",
         "message": "id stands alone in its term"},
    ]))]
    pub capacity_reservation_selector_terms: Vec<CapacityReservationTerm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group_selector: Option<PlacementGroupSelector>,
    /// The IAM role of the nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub role: Option<String>,
    /// The name of an instance profile that already exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub instance_profile: Option<String>,
    /// Runs before the generated user data, or in its place under the Custom family.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self.all(k, k != '')", "message": "a tag needs a key"},
        {"rule": "self.all(k, !k.startsWith('kubernetes.io/cluster'))", "message": "kubernetes.io/cluster tags are reserved"},
        {"rule": "['eks:eks-cluster-name', 'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim', 'karpenter.k8s.aws/ec2nodeclass'].all(k, !(k in self))",
         "message": "the cluster name, nodepool, nodeclaim and ec2nodeclass tags are reserved"},
    ]))]
    pub tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "as_written")]
    #[schemars(with = "Option<Kubelet>")]
    pub kubelet: Option<Kubelet>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50), extend("x-kubernetes-validations" = [
        {"rule": "self.filter(m, has(m.rootVolume) && m.rootVolume).size() <= 1", "message": "only one mapping may be the rootVolume"},
    ]))]
    pub block_device_mappings: Vec<BlockDeviceMapping>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_store_policy: Option<InstanceStorePolicy>,
    #[serde(default)]
    pub metadata_options: MetadataOptions,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 150), extend("x-kubernetes-validations" = [
        {"rule": "self.size() == 0 || self.exists(i, i.interfaceType == 'interface' && i.networkCardIndex == 0 && i.deviceIndex == 0)",
         "message": "card 0, device 0 must be of type interface"},
        {"rule": "self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex && a.deviceIndex == b.deviceIndex))",
         "message": "each pair of card and device may appear once"},
        {"rule": "self.all(a, a.interfaceType != 'efa-only' || self.exists_one(b, a.networkCardIndex == b.networkCardIndex && b.interfaceType == 'efa-only'))",
         "message": "a card may have one efa-only interface"},
    ]))]
    pub network_interfaces: Vec<NetworkInterface>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_tracking: Option<ConnectionTracking>,
    #[serde(rename = "associatePublicIPAddress", skip_serializing_if = "Option::is_none")]
    pub associate_public_ip_address: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detailed_monitoring: Option<bool>,
    /// Handed to CreateFleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_options: Option<CpuOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ip_prefix_count: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 16))]
pub enum AmiFamily {
    AL2,
    AL2023,
    Bottlerocket,
    Custom,
    Windows2019,
    Windows2022,
    Windows2025,
}

impl AmiFamily {
    pub fn is_windows(self) -> bool {
        matches!(self, Self::Windows2019 | Self::Windows2022 | Self::Windows2025)
    }
}

impl EC2NodeClassSpec {
    /// `amiFamily`, or else the family that the alias names.
    pub fn family(&self) -> AmiFamily {
        let alias = self.ami_selector_terms.iter().find_map(|term| term.alias.as_deref()?.split('@').next());
        self.ami_family.unwrap_or(match alias {
            Some("al2") => AmiFamily::AL2,
            Some("bottlerocket") => AmiFamily::Bottlerocket,
            Some("windows2019") => AmiFamily::Windows2019,
            Some("windows2022") => AmiFamily::Windows2022,
            Some("windows2025") => AmiFamily::Windows2025,
            _ => AmiFamily::AL2023,
        })
    }

    /// `blockDeviceMappings`, or else the family's usual volumes.
    pub fn volumes(&self) -> Vec<BlockDeviceMapping> {
        let volume = |device: &str, size: &str| {
            let (volume_size, volume_type) = (Some(size.to_owned()), Some("gp3".to_owned()));
            let ebs = Ebs { volume_size, volume_type, encrypted: Some(true), ..Default::default() };
            BlockDeviceMapping { device_name: Some(device.to_owned()), root_volume: None, ebs: Some(ebs) }
        };
        match self.family() {
            family if family == AmiFamily::Custom || !self.block_device_mappings.is_empty() => {
                self.block_device_mappings.clone()
            }
            AmiFamily::Bottlerocket => vec![volume("/dev/xvda", "4Gi"), volume("/dev/xvdb", "20Gi")],
            family if family.is_windows() => vec![volume("/dev/sda1", "50Gi")],
            _ => vec![volume("/dev/xvda", "20Gi")],
        }
    }
}
