//! How many volumes of each driver a node can attach.

use std::collections::BTreeMap;

use k8s_openapi::api::storage::v1::CSINode;
use kube::ResourceExt;
use tenon_provider::Resources;

/// Attachment slots are planned as a resource with this prefix and the driver's name.
pub const ATTACHMENTS: &str = "attachable-volumes-csi-";
pub const EBS: &str = "ebs.csi.aws.com";
const NO_LIMIT: i64 = i32::MAX as i64;

/// The slots that a node's drivers report.
#[derive(Debug, PartialEq)]
pub struct NodeSlots {
    pub node: String,
    /// `None` is no limit.
    by_resource: BTreeMap<String, Option<i64>>,
}

impl NodeSlots {
    pub fn of(node: &CSINode) -> Self {
        let drivers = node.spec.drivers.iter();
        let limits = drivers.map(|driver| {
            (slot(&driver.name), driver.allocatable.as_ref().and_then(|slots| slots.count).map(i64::from))
        });
        Self { node: node.name_any(), by_resource: limits.collect() }
    }
}

pub fn slot(driver: &str) -> String {
    format!("{ATTACHMENTS}{driver}")
}

/// The slots to expect on a new node, by resource and instance type. One type says nothing of another.
#[derive(Clone, Debug, Default)]
pub struct AttachLimits {
    learned: BTreeMap<String, BTreeMap<String, i64>>,
    /// For a type that has no node. Other drivers are taken to have no limit until one shows it.
    estimate_ebs: Option<fn(&str) -> i64>,
}

impl AttachLimits {
    /// Each node's slots come with its instance type. The fewest that a type's nodes report count.
    pub fn learn<'a>(
        reported: impl Iterator<Item = (&'a NodeSlots, Option<&'a String>)>,
        estimate_ebs: fn(&str) -> i64,
    ) -> Self {
        let mut learned: BTreeMap<String, BTreeMap<String, i64>> = [(slot(EBS), BTreeMap::new())].into();
        for (slots, instance_type) in reported {
            for (resource, count) in
                slots.by_resource.iter().filter_map(|(resource, count)| Some((resource, (*count)?)))
            {
                let by_type = learned.entry(resource.clone()).or_default();
                let fewest = by_type.entry(instance_type.cloned().unwrap_or_default()).or_insert(count);
                *fewest = count.min(*fewest);
            }
        }
        Self { learned, estimate_ebs: Some(estimate_ebs) }
    }

    pub fn expect(&mut self, resource: String, by_type: BTreeMap<String, i64>) {
        self.learned.insert(resource, by_type);
    }

    pub fn covers(&self, resource: &str) -> bool {
        self.learned.contains_key(resource)
    }

    pub fn expected(&self, resource: &str, instance_type: &str) -> Option<i64> {
        let instance_type = tenon_provider::variant::hardware(instance_type);
        let estimate = self.estimate_ebs.filter(|_| resource.strip_prefix(ATTACHMENTS) == Some(EBS));
        let reported = self.learned.get(resource)?.get(instance_type).copied();
        Some(reported.or(estimate.map(|estimate| estimate(instance_type))).unwrap_or(NO_LIMIT))
    }

    /// Sets the slots of a node that exists or is on its way. The scheduler sets no limit where no
    /// driver reports one, but on Tenon's own nodes a driver is expected to.
    pub fn grant(&self, allocatable: &mut Resources, reported: Option<&NodeSlots>, own_type: Option<&str>) {
        for resource in self.learned.keys() {
            let limit = match reported.and_then(|slots| slots.by_resource.get(resource)) {
                Some(reported) => *reported,
                None => own_type.and_then(|instance_type| self.expected(resource, instance_type)),
            };
            allocatable.set(resource, limit.unwrap_or(NO_LIMIT));
        }
    }
}
