//! The offerings that one failure rules out.

use tenon_ec2::Shape;
use tenon_provider::OfferingId;

/// Each shape in each zone, bought as `like` is.
pub fn crossed<'a>(shapes: impl Iterator<Item = &'a Shape>, zones: &[&str], like: &OfferingId) -> Vec<OfferingId> {
    let id = |shape: &Shape, zone: &str| OfferingId {
        instance_type: like.variant().name(&shape.name),
        zone: zone.into(),
        capacity_type: like.capacity_type,
    };
    shapes.flat_map(|shape| zones.iter().map(move |zone| id(shape, zone))).collect()
}
