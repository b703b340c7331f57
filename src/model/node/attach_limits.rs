//! How many volumes of each driver a node can attach.

use std::collections::BTreeMap;

use k8s_openapi::api::storage::v1::CSINode;
use kube::ResourceExt;
use tenon_provider::Resources;

/// Attachment slots are planned as a resource with this prefix and the driver's name.
pub const ATTACHMENTS: &str = "attachable-volumes-csi-";
pub const EBS: &str = "ebs.csi.aws.com";
/// Until a node says otherwise. Most types allow 25 or more, less what extra network interfaces take.
const ASSUMED_EBS_LIMIT: i64 = 24;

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

/// The slots to expect on a new node: the fewest that nodes of its type report, or else that any do.
#[derive(Clone, Debug, Default)]
pub struct AttachLimits(BTreeMap<String, (i64, BTreeMap<String, i64>)>);

impl AttachLimits {
    /// Each node's slots come with its instance type.
    pub fn learn<'a>(reported: impl Iterator<Item = (&'a NodeSlots, Option<&'a String>)>) -> Self {
        let mut limits: BTreeMap<String, (i64, BTreeMap<String, i64>)> = BTreeMap::new();
        for (slots, instance_type) in reported {
            for (resource, count) in
                slots.by_resource.iter().filter_map(|(resource, count)| Some((resource, (*count)?)))
            {
                let (fewest, by_type) = limits.entry(resource.clone()).or_insert((count, BTreeMap::new()));
                let of_type = by_type.entry(instance_type.cloned().unwrap_or_default()).or_insert(count);
                (*fewest, *of_type) = (count.min(*fewest), count.min(*of_type));
            }
        }
        limits.entry(slot(EBS)).or_insert((ASSUMED_EBS_LIMIT, BTreeMap::new()));
        Self(limits)
    }

    pub fn covers(&self, resource: &str) -> bool {
        self.0.contains_key(resource)
    }

    pub fn expected(&self, resource: &str, instance_type: &str) -> Option<i64> {
        self.0.get(resource).map(|(fewest, by_type)| by_type.get(instance_type).copied().unwrap_or(*fewest))
    }

    /// Sets the slots of a node that exists or is on its way. The scheduler sets no limit where no
    /// driver reports one, but on Tenon's own nodes a driver is expected to.
    pub fn grant(&self, allocatable: &mut Resources, reported: Option<&NodeSlots>, own_type: Option<&str>) {
        for resource in self.0.keys() {
            let limit = match reported.and_then(|slots| slots.by_resource.get(resource)) {
                Some(reported) => *reported,
                None => own_type.and_then(|instance_type| self.expected(resource, instance_type)),
            };
            allocatable.set(resource, limit.unwrap_or(i64::from(i32::MAX)));
        }
    }
}
