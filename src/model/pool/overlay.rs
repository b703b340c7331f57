//! A NodeOverlay, read and checked.

use std::collections::BTreeSet;

use kube::ResourceExt;
use tenon_api::{NodeOverlay, Operator, Requirement};
use tenon_provider::{CPU, MEMORY, PODS, Price, Resources, STORAGE, labels};

use super::spec::check_requirement;
use crate::error::FieldError;

/// In dollars an hour. Sums of larger prices would overflow.
const MOST_PRICE: f64 = 100_000.0;
/// A free offering keeps this share of its price, so that of two free ones the smaller is bought.
const LEAST_SHARE: f64 = 1e-7;
/// The catalog decides these.
const NOT_OVERLAID: [&str; 9] = [
    CPU,
    MEMORY,
    STORAGE,
    PODS,
    "vpc.amazonaws.com/pod-eni",
    "vpc.amazonaws.com/efa",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "habana.ai/gaudi",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    pub name: String,
    pub weight: i32,
    pub requirements: Vec<Requirement>,
    pub price: Option<PriceChange>,
    pub capacity: Vec<(String, i64)>,
}

/// The names of a pool's types that overlays have changed.
#[derive(Debug, Default)]
pub struct Overlaid {
    pub prices: BTreeSet<String>,
    pub capacities: BTreeSet<String>,
}

/// The new price is the old one times `factor`, plus `dollars`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PriceChange {
    factor: f64,
    dollars: f64,
}

impl PriceChange {
    fn parse(price: Option<&str>, adjustment: Option<&str>) -> Result<Option<Self>, FieldError> {
        let field = ["spec", if adjustment.is_some() { "priceAdjustment" } else { "price" }];
        let number = |text: &str| {
            let number = text.parse().ok().filter(|number: &f64| number.abs() <= MOST_PRICE);
            number.ok_or_else(|| FieldError::new(&field, format!("{text:?} is not a number of at most {MOST_PRICE}")))
        };
        let (factor, dollars) = match (price, adjustment) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(FieldError::new(&field, "cannot be set beside price")),
            (Some(price), None) if price.starts_with('-') => return Err(FieldError::new(&field, "cannot be negative")),
            (Some(price), None) => (0.0, number(price)?),
            (None, Some(text)) if !text.starts_with(['+', '-']) => {
                return Err(FieldError::new(&field, format!("{text:?} needs a sign, as in -10% or +0.5")));
            }
            (None, Some(text)) => match text.strip_suffix('%') {
                Some(percent) => (1.0 + number(percent)? / 100.0, 0.0),
                None => (1.0, number(text)?),
            },
        };
        if factor < 0.0 { Err(FieldError::new(&field, "is below -100%")) } else { Ok(Some(Self { factor, dollars })) }
    }

    pub fn apply(self, price: Price) -> Price {
        let old = f64::from(price);
        Price::from((old * self.factor + self.dollars).max(old * LEAST_SHARE)).max(Price(1))
    }
}

impl Overlay {
    pub fn parse(source: &NodeOverlay) -> Result<Self, FieldError> {
        let spec = &source.spec;
        for (index, requirement) in spec.requirements.iter().enumerate() {
            let checked = match requirement.operator {
                Operator::NotIn if requirement.values.is_empty() => Err("NotIn needs at least one value".to_owned()),
                Operator::Exists | Operator::DoesNotExist if !requirement.values.is_empty() => {
                    Err(format!("{:?} takes no values", requirement.operator))
                }
                _ => check_requirement(requirement),
            };
            checked.map_err(|cause| FieldError::new(&["spec", "requirements", &index.to_string()], cause))?;
        }
        let amount = |name: &str, text: &str| match Resources::parse_amount(name, text) {
            _ if NOT_OVERLAID.contains(&name) => Err("is not a resource that an overlay may set".to_owned()),
            _ if !labels::is_valid_key(name) => Err("is not a valid name for a resource".to_owned()),
            Ok(..0) => Err("cannot be negative".to_owned()),
            amount => amount.map_err(|error| error.to_string()),
        };
        let capacity = spec.capacity.iter().map(|(name, quantity)| {
            let amount = amount(name, &quantity.0).map_err(|cause| FieldError::new(&["spec", "capacity", name], cause));
            Ok((name.clone(), amount?))
        });
        Ok(Self {
            name: source.name_any(),
            weight: spec.weight.unwrap_or(0),
            requirements: spec.requirements.clone(),
            price: PriceChange::parse(spec.price.as_deref(), spec.price_adjustment.as_deref())?,
            capacity: capacity.collect::<Result<_, FieldError>>()?,
        })
    }
}
