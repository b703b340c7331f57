//! Windows prices, which include the licence. They are read only once a class needs them.

use tenon_ec2::catalog::Prices;
use tenon_provider::{CapacityType, Guesses, InstanceType};

/// An offering that AWS has not priced keeps the price of Linux with a usual licence, as a guess.
pub fn apply(prices: &Prices, types: &mut [InstanceType], guesses: &mut Guesses) {
    for known in types {
        for at in 0..known.offerings.len() {
            let id = known.offering_id(&known.offerings[at]);
            let real = match id.capacity_type {
                CapacityType::OnDemand => prices.on_demand.get(&known.name),
                CapacityType::Spot => prices.spot_by_zone.get(&known.name).and_then(|zones| zones.get(&id.zone)),
            };
            match real {
                Some(price) => {
                    known.offerings[at].price = *price;
                    guesses.prices.remove(&id)
                }
                None => guesses.prices.insert(id),
            };
        }
    }
}
