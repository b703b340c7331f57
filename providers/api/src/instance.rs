//! What a cloud sells, and what it is running.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Labels, Price, Resources, Variant, labels, variant};

/// Ordered by preference at equal price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    Spot,
    OnDemand,
}

impl CapacityType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
        }
    }
}

/// An instance type as a node class would configure it.
#[derive(Clone, Debug, PartialEq)]
pub struct InstanceType {
    pub name: String,
    /// The labels that do not depend on the offering.
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Bare metal or accelerated: slow to boot or scarce, so never a fallback for an ordinary type.
    pub specialised: bool,
    /// Whether it can run virtual machines, on bare metal or nested.
    pub virtualises: bool,
    pub offerings: Vec<Offering>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Offering {
    pub zone: String,
    pub zone_id: Option<String>,
    pub capacity_type: CapacityType,
    pub price: Price,
}

impl InstanceType {
    pub fn variant(&self) -> Variant<'_> {
        Variant::of(&self.name)
    }

    pub fn is_reserved(&self) -> bool {
        self.name.contains('@') && self.variant().reservation.is_some()
    }

    /// The value that a node of this type and offering has for a label.
    pub fn label<'a>(&'a self, offering: &'a Offering, key: &str) -> Option<&'a str> {
        match key {
            labels::ZONE => Some(&offering.zone),
            labels::ZONE_ID => offering.zone_id.as_deref(),
            labels::CAPACITY_TYPE if self.is_reserved() => Some(labels::RESERVED),
            labels::CAPACITY_TYPE => Some(offering.capacity_type.as_str()),
            _ => self.labels.get(key).map(String::as_str),
        }
    }

    pub fn all_labels(&self, offering: &Offering) -> Labels {
        let of_offering = [labels::ZONE, labels::ZONE_ID, labels::CAPACITY_TYPE]
            .into_iter()
            .filter_map(|key| Some((key.to_owned(), self.label(offering, key)?.to_owned())));
        self.labels.clone().into_iter().chain(of_offering).collect()
    }

    pub fn offering_id(&self, offering: &Offering) -> OfferingId {
        OfferingId {
            instance_type: self.name.clone(),
            zone: offering.zone.clone(),
            capacity_type: offering.capacity_type,
        }
    }

    pub fn offering(&self, id: &OfferingId) -> Option<&Offering> {
        self.offerings.iter().find(|offering| {
            self.name == id.instance_type && offering.zone == id.zone && offering.capacity_type == id.capacity_type
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfferingId {
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
}

impl OfferingId {
    /// The one that a node with these labels is of.
    pub fn of_labels<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let is_spot = label(labels::CAPACITY_TYPE)? == CapacityType::Spot.as_str();
        Some(Self {
            instance_type: Variant::of_labels(&label).name(label(labels::INSTANCE_TYPE)?),
            zone: label(labels::ZONE)?.to_owned(),
            capacity_type: if is_spot { CapacityType::Spot } else { CapacityType::OnDemand },
        })
    }

    pub fn hardware(&self) -> &str {
        variant::hardware(&self.instance_type)
    }

    pub fn variant(&self) -> Variant<'_> {
        Variant::of(&self.instance_type)
    }

    /// As the label has it, which tells a reserved instance from one on demand.
    pub fn capacity_label(&self) -> &'static str {
        if self.variant().reservation.is_some() { labels::RESERVED } else { self.capacity_type.as_str() }
    }
}

impl fmt::Display for OfferingId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenancy = if self.variant().is_dedicated { "dedicated " } else { "" };
        write!(formatter, "{} {tenancy}{} in {}", self.capacity_label(), self.hardware(), self.zone)
    }
}

/// Spelt as EC2 spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InstanceState {
    Pending,
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

impl InstanceState {
    /// Whether the instance still needs to be terminated to stop costing money.
    pub fn is_live(self) -> bool {
        !matches!(self, Self::ShuttingDown | Self::Terminated)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// The value that its Node will have in `spec.providerID`.
    pub provider_id: String,
    pub offering: OfferingId,
    pub image_id: String,
    pub state: InstanceState,
    /// The UID of the NodeClaim that it was launched for. Empty unless Tenon launched it by itself.
    pub claim_uid: String,
    /// The ID of the [`Batch`](crate::Batch) that it was launched in, where the cloud records that.
    pub batch: Option<String>,
    /// Whether it has yet to be given its claim's name, which a merged launch cannot do.
    pub is_nameless: bool,
    pub subnet_id: Option<String>,
    pub security_group_ids: Vec<String>,
    pub launched_at: Timestamp,
}

impl Instance {
    /// False for one that Karpenter launched.
    pub fn is_tenons(&self) -> bool {
        self.batch.is_some() || !self.claim_uid.is_empty()
    }
}
