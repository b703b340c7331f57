//! Adds to a class's types the other ways in which they can be bought: reserved, dedicated, in a placement group.

use std::collections::HashMap;

use tenon_provider::terms::Placement;
use tenon_provider::{CapacityType, Guesses, InstanceType, Offering, Price, Variant, labels};

use crate::node_class::{CapacityReservation, ReservationType};

/// A reservation is paid for already. It keeps this share of its price, so that the smaller of two is taken.
const RESERVED_SHARE: f64 = 1e-7;
/// About what AWS asks for a dedicated instance, for a shared one's price.
const DEDICATED_MARKUP: f64 = 1.1;

pub struct Ways<'a> {
    pub placement: &'a Placement,
    pub reservations: &'a [CapacityReservation],
    /// `None` if nothing asks for dedicated instances. Empty if their prices are not known.
    pub dedicated_prices: Option<&'a HashMap<String, Price>>,
}

/// The types in every way that they can be launched, and what is only a guess about those.
pub fn all(types: &[InstanceType], guesses: &Guesses, ways: &Ways) -> (Vec<InstanceType>, Guesses) {
    let partitions: Vec<Option<u8>> = match ways.placement.group.as_ref().map_or(0, |group| group.partitions) {
        0 => vec![None],
        count => (1..=count).map(Some).collect(),
    };
    let (mut all, mut all_guesses) = (Vec::new(), guesses.clone());
    for base in types {
        let dedicated = ways.dedicated_prices.and_then(|prices| dedicated(base, prices));
        let reservations = ways.reservations.iter().filter_map(|reservation| reserved(base, reservation, ways));
        for way in [base.clone()].into_iter().chain(dedicated).chain(reservations) {
            let is_estimated = way.variant().is_dedicated && ways.dedicated_prices.is_some_and(HashMap::is_empty);
            for partition in &partitions {
                let placed = placed(&way, ways.placement, *partition);
                let is_guess = |offering: &&Offering| {
                    !way.is_reserved() && (is_estimated || guesses.prices.contains(&base.offering_id(offering)))
                };
                all_guesses.prices.extend(placed.offerings.iter().filter(is_guess).map(|it| placed.offering_id(it)));
                all.push(placed);
            }
        }
    }
    (all, all_guesses)
}

fn scaled(price: Price, factor: f64) -> Price {
    Price::from(f64::from(price) * factor).max(Price(1))
}

fn as_variant(base: &InstanceType, variant: Variant) -> InstanceType {
    let mut renamed = InstanceType { name: variant.name(&base.name), ..base.clone() };
    renamed.labels.extend(variant.is_dedicated.then(|| (labels::TENANCY.to_owned(), labels::DEDICATED.to_owned())));
    renamed
}

/// A type that the price list lacks is not sold so.
fn dedicated(base: &InstanceType, prices: &HashMap<String, Price>) -> Option<InstanceType> {
    let shared = base.offerings.iter().find(|offering| offering.capacity_type == CapacityType::OnDemand)?.price;
    let factor = match prices.is_empty() {
        true => DEDICATED_MARKUP,
        false => f64::from(*prices.get(&base.name)?) / f64::from(shared),
    };
    let mut dedicated = as_variant(base, Variant { is_dedicated: true, ..Variant::default() });
    dedicated.offerings.iter_mut().for_each(|offering| offering.price = scaled(offering.price, factor));
    Some(dedicated)
}

fn reserved(base: &InstanceType, reservation: &CapacityReservation, ways: &Ways) -> Option<InstanceType> {
    let places = ways.placement.reservations.get(&reservation.id).filter(|_| reservation.instance_type == base.name)?;
    let offering = base.offerings.iter().find(|offering| {
        offering.zone == reservation.availability_zone && offering.capacity_type == CapacityType::OnDemand
    })?;
    let variant = Variant { reservation: Some(&reservation.id), is_dedicated: places.dedicated, partition: None };
    let mut reserved = as_variant(base, variant);
    reserved.offerings = vec![Offering { price: scaled(offering.price, RESERVED_SHARE), ..offering.clone() }];
    let kind =
        if reservation.reservation_type == ReservationType::CapacityBlock { "capacity-block" } else { "default" };
    let own = [
        (labels::RESERVATION_ID, reservation.id.clone()),
        (labels::RESERVATION_TYPE, kind.to_owned()),
        (labels::RESERVATION_INTERRUPTIBLE, (reservation.interruptible == Some(true)).to_string()),
    ];
    reserved.labels.extend(own.map(|(key, value)| (key.to_owned(), value)));
    Some(reserved)
}

fn placed(way: &InstanceType, placement: &Placement, partition: Option<u8>) -> InstanceType {
    let name = Variant { partition, ..way.variant() }.name(tenon_provider::variant::hardware(&way.name));
    let mut placed = InstanceType { name, ..way.clone() };
    placed.labels.extend(placement.group.iter().map(|group| (labels::PLACEMENT_GROUP.to_owned(), group.id.clone())));
    placed.labels.extend(partition.map(|number| (labels::PARTITION.to_owned(), number.to_string())));
    placed
}
