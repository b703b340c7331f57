//! The offerings that one failure rules out.

use tenon_ec2::{Catalog, Shape};
use tenon_provider::{CapacityType, OfferingId};

pub fn all_in_zones(catalog: &Catalog, zones: &[&str]) -> impl Iterator<Item = OfferingId> {
    let both = [CapacityType::Spot, CapacityType::OnDemand];
    both.into_iter().flat_map(move |capacity_type| crossed(catalog.shapes.iter(), zones, capacity_type))
}

pub fn crossed<'a>(
    shapes: impl Iterator<Item = &'a Shape>,
    zones: &[&str],
    capacity_type: CapacityType,
) -> Vec<OfferingId> {
    let id =
        |shape: &Shape, zone: &str| OfferingId { instance_type: shape.name.clone(), zone: zone.into(), capacity_type };
    shapes.flat_map(|shape| zones.iter().map(move |zone| id(shape, zone))).collect()
}
