//! Puts a region's prices on its shapes, with an estimate wherever one is missing.

use std::collections::{BTreeMap, HashMap};

use tenon_provider::Price;

use super::{Catalog, Shape};

/// Beside real prices an estimate is marked up, so that no type is chosen for being unpriced.
const MARKUP: f64 = 1.25;

/// What AWS has said so far, by instance type.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    pub on_demand: HashMap<String, Price>,
    pub spot_by_zone: HashMap<String, BTreeMap<String, Price>>,
}

impl Prices {
    /// `None` for anything but a price that an instance could have. AWS lists some at zero.
    pub fn parse(text: &str) -> Option<Price> {
        text.parse::<f64>().ok().filter(|amount| (1e-6..=100_000.0).contains(amount)).map(Price::from)
    }

    pub fn apply(&self, shapes: &[Shape], built_in: &Catalog) -> Catalog {
        let estimates: HashMap<&str, f64> =
            built_in.shapes.iter().map(|shape| (shape.name.as_str(), shape.on_demand.into())).collect();
        let scale = self.regional_ratio(&estimates).map_or(1.0, |ratio| ratio * MARKUP);
        let priced = |shape: &Shape| {
            let estimate = || estimates.get(shape.name.as_str()).copied().unwrap_or_else(|| dear_guess(shape)) * scale;
            let mut priced = Shape {
                on_demand: self.on_demand.get(&shape.name).copied().unwrap_or_else(|| estimate().into()),
                spot_by_zone: self.spot_by_zone.get(&shape.name).cloned().unwrap_or_default(),
                ..shape.clone()
            };
            priced.details.on_demand_only |= priced.spot_by_zone.is_empty() && !self.spot_by_zone.is_empty();
            priced
        };
        Catalog { shapes: shapes.iter().map(priced).collect() }
    }

    /// How this region's prices, in its own currency, typically compare with the built-in ones.
    fn regional_ratio(&self, estimates: &HashMap<&str, f64>) -> Option<f64> {
        let ratio = |(name, price): (&String, &Price)| Some(f64::from(*price) / estimates.get(name.as_str())?);
        let mut ratios: Vec<f64> = self.on_demand.iter().filter_map(ratio).collect();
        ratios.sort_by(f64::total_cmp);
        ratios.get(ratios.len() / 2).copied()
    }
}

/// For a family that the built-in catalog lacks: well above the usual rates for its hardware.
fn dear_guess(shape: &Shape) -> f64 {
    let devices = shape.gpus + shape.details.accelerators;
    shape.vcpu as f64 * 0.1 + shape.memory_mib as f64 / 1024.0 * 0.02 + devices as f64 * 10.0
}
