//! On what terms a class can launch at the moment, beyond its types and their prices.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{InstanceType, Offering, OfferingId, Price};

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Terms {
    pub placement: Placement,
    /// Reservations that the cluster has instances in, and that the class does not select.
    pub unselected_reservations: BTreeSet<String>,
    /// On-demand, by machine. Empty means unknown.
    pub dedicated_prices: Arc<HashMap<String, Price>>,
    /// What the cloud keeps refusing to this class, each with the cause.
    pub refused: BTreeMap<OfferingId, String>,
    /// Where this class cannot launch, each with the cause.
    pub closed_zones: BTreeMap<String, String>,
    /// Zones that the cluster has been shifted away from. Their instances are left as they are.
    pub shifted_zones: BTreeSet<String>,
    /// A digest of each certificate authority that new nodes trust.
    pub authorities: BTreeSet<String>,
}

/// The part that is stored on the class, for plans that cannot ask the cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// By ID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reservations: BTreeMap<String, Places>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
}

impl Placement {
    pub const ANNOTATION: &str = "tenon.sh/placement";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Places {
    /// Those that are free, and those that the cluster's own instances have. So no launch makes it stale.
    pub count: u32,
    pub dedicated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub id: String,
    /// 0 unless it is a partition group.
    pub partitions: u8,
}

impl Terms {
    /// Why the offering cannot be launched for now, if so.
    pub fn closure(&self, instance_type: &InstanceType, offering: &Offering) -> Option<&str> {
        if self.shifted_zones.contains(&offering.zone) {
            return Some("a zonal shift has moved the cluster away from its zone");
        }
        let refusal = || self.refused.get(&(!self.refused.is_empty()).then(|| instance_type.offering_id(offering))?);
        self.closed_zones.get(&offering.zone).or_else(refusal).map(String::as_str)
    }
}
