//! A catalog as it stands, with a record of what in it came from AWS.

use std::collections::{HashMap, HashSet};

use aws_sdk_ec2::types::PlacementStrategy;
use tenon_ec2::catalog::Prices;
use tenon_ec2::node_class::EC2NodeClassSpec;
use tenon_ec2::{Catalog, Shape};
use tenon_provider::{CapacityType, Guesses, InstanceType, OfferingId};

use super::shapes::Abilities;

pub struct Priced {
    pub catalog: Catalog,
    /// `None` for a user's own catalog, which is taken at its word.
    gaps: Option<Gaps>,
    /// Empty unless EC2 has listed the types.
    pub abilities: HashMap<String, Abilities>,
}

struct Gaps {
    has_built_in_types: bool,
    /// The types whose on-demand price is a guess.
    on_demand: HashSet<String>,
}

impl Priced {
    pub fn fixed(catalog: Catalog) -> Self {
        Self { catalog, gaps: None, abilities: HashMap::new() }
    }

    /// `shapes` is `None` if they may not be listed. With no price list to ask, the built-in prices count as real.
    pub fn live(shapes: Option<&[Shape]>, prices: &Prices, has_price_list: bool, built_in: &Catalog) -> Self {
        let catalog = prices.apply(shapes.unwrap_or(&built_in.shapes), built_in);
        let is_guess =
            |name: &String| !prices.on_demand.contains_key(name) && (has_price_list || built_in.shape(name).is_none());
        let on_demand = catalog.shapes.iter().map(|shape| shape.name.clone()).filter(is_guess).collect();
        Self {
            catalog,
            gaps: Some(Gaps { has_built_in_types: shapes.is_none(), on_demand }),
            abilities: HashMap::new(),
        }
    }

    pub fn suits(&self, name: &str, class: &EC2NodeClassSpec, strategy: Option<&PlacementStrategy>) -> bool {
        self.abilities.get(name).is_none_or(|it| {
            (it.has_ena || class.network_interfaces.is_empty())
                && strategy.is_none_or(|wanted| it.placement_strategies.iter().any(|known| known == wanted.as_str()))
        })
    }

    pub fn guesses(&self, types: &[InstanceType]) -> Guesses {
        let mut guesses = Guesses::default();
        let Some(gaps) = &self.gaps else { return guesses };
        guesses.may_lack_types = gaps.has_built_in_types;
        for known in types {
            let spot_prices = self.catalog.shape(&known.name).map(|shape| &shape.spot_by_zone);
            let is_guess = |id: &OfferingId| match id.capacity_type {
                CapacityType::Spot => spot_prices.is_none_or(|zones| !zones.contains_key(&id.zone)),
                CapacityType::OnDemand => gaps.on_demand.contains(&known.name),
            };
            guesses.prices.extend(known.offerings.iter().map(|offering| known.offering_id(offering)).filter(is_guess));
        }
        guesses
    }
}

#[cfg(test)]
mod tests {
    use tenon_ec2::Zone;

    use super::*;

    #[test]
    fn only_what_aws_has_said_is_known() {
        let built_in = Catalog::built_in().unwrap();
        let shape = |name: &str| Shape { name: name.into(), ..built_in.shape("m5.large").unwrap().clone() };
        let shapes = ["m5.large", "c5.large", "zz9.large"].map(shape);
        let prices = Prices {
            on_demand: [("m5.large".into(), 0.1.into())].into(),
            spot_by_zone: [("c5.large".into(), [("us-east-1a".into(), 0.03.into())].into())].into(),
        };
        let guesses = |priced: Priced| {
            let zones = [Zone { name: "us-east-1a".into(), id: None }];
            let types = tenon_ec2::instance_types(&shapes, &Default::default(), &zones, Default::default()).unwrap();
            let guesses = priced.guesses(&types);
            let of = |capacity_type| {
                let ids = guesses.prices.iter().filter(|id| id.capacity_type == capacity_type);
                ids.map(|id| id.instance_type.as_str()).collect::<Vec<_>>().join(" ")
            };
            (guesses.may_lack_types, of(CapacityType::OnDemand), of(CapacityType::Spot))
        };
        assert_eq!(
            guesses(Priced::live(Some(&shapes), &prices, true, &built_in)),
            (false, "c5.large zz9.large".into(), "m5.large zz9.large".into())
        );
        assert_eq!(guesses(Priced::live(Some(&shapes), &Prices::default(), false, &built_in)).1, "zz9.large");
        assert!(guesses(Priced::live(None, &prices, true, &built_in)).0);
        assert_eq!(guesses(Priced::fixed(built_in.clone())), Default::default());
    }
}
