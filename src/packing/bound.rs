//! Lower bounds on the price of any packing.
//!
//! Give each item any value. If no bin can hold more than `r` times its price in value, then no
//! packing costs less than the total value divided by `r`. The values only decide how tight that
//! is, so nothing here has to trust the solver.

use std::time::Instant;

use crate::knapsack::{Knapsack, dot};
use crate::problem::{Bin, Problem};

/// Covers rounding in the sums.
const SAFETY: f64 = 1.0 - 1e-9;
const CLOSE_ENOUGH: f64 = 1e-3;
const STEP: f64 = 0.01;
const FIRST_NODE_LIMIT: u32 = 2_000;
/// About ten milliseconds, which is as far as one search can overrun the deadline.
const LAST_NODE_LIMIT: u32 = 128_000;

/// What a unit of each limit is taken to cost. A packing within the limits pays at most their whole worth on top of
/// its price, so a bound on the sum, less that worth, is a bound on the price.
#[derive(Clone, Copy, Default)]
pub struct Charges<'a> {
    pub prices: &'a [f64],
    pub limits: &'a [i64],
}

impl Charges<'_> {
    pub fn on(self, bin: &Bin) -> f64 {
        dot(self.prices, &bin.uses)
    }

    fn worth(self) -> f64 {
        self.prices.iter().zip(self.limits).map(|(price, limit)| price * (*limit).max(0) as f64).sum()
    }
}

/// `ceilings` has, for each bin, the most value that it can hold.
pub fn from_ceilings(
    problem: &Problem,
    counts: &[u32],
    values: &[f64],
    ceilings: impl Iterator<Item = f64>,
    charges: Charges,
) -> f64 {
    let total: f64 = counts.iter().zip(values).map(|(count, value)| f64::from(*count) * value.max(0.0)).sum();
    let ratios = ceilings.zip(&problem.bins).map(|(ceiling, bin)| ceiling / (bin.price as f64 + charges.on(bin)));
    let ratio = ratios.fold(0.0, f64::max);
    if ratio > 0.0 { (total / ratio * SAFETY - charges.worth()).max(0.0) } else { 0.0 }
}

/// Only the bin with the highest ratio matters, so the search always goes deeper into that one.
pub fn from_values(problem: &Problem, values: &[f64], limit_prices: &[f64], deadline: Instant) -> f64 {
    let charges = Charges { prices: limit_prices, limits: &problem.limits };
    let counts = problem.counts();
    let knapsack = Knapsack { problem, remaining: &counts, values };
    let price = |bin: usize| problem.bins[bin].price as f64 + charges.on(&problem.bins[bin]);
    let mut ceilings: Vec<f64> =
        (0..problem.bins.len()).map(|bin| knapsack.solve(bin, price(bin), &mut Vec::new(), 0).ceiling).collect();
    let mut node_limits = vec![FIRST_NODE_LIMIT; ceilings.len()];
    // A ratio that some pattern really has. Nothing below it is worth proving.
    let mut reached = 1.0_f64;
    while let Some(bin) =
        (0..ceilings.len()).max_by(|a, b| (ceilings[*a] / price(*a)).total_cmp(&(ceilings[*b] / price(*b))))
    {
        let ratio = ceilings[bin] / price(bin);
        if ratio <= reached * (1.0 + CLOSE_ENOUGH) || node_limits[bin] > LAST_NODE_LIMIT || Instant::now() >= deadline {
            break;
        }
        // Proving a little less at a time prunes far more than going for the best.
        let aim = reached.max(ratio * (1.0 - STEP));
        let outcome = knapsack.solve(bin, price(bin) * aim, &mut Vec::new(), node_limits[bin]);
        reached = outcome.pattern.map_or(reached, |pattern| reached.max(pattern.value(values) / price(bin)));
        if outcome.ceiling < ceilings[bin] * (1.0 - CLOSE_ENOUGH / 2.0) {
            ceilings[bin] = outcome.ceiling
        } else {
            node_limits[bin] *= 4
        }
    }
    from_ceilings(problem, &counts, values, ceilings.into_iter(), charges)
}

/// For values that are linear in size, no bin holds more than the value of its room.
pub fn from_unit_prices(problem: &Problem, unit_prices: &[f64], limit_prices: &[f64]) -> f64 {
    let charges = Charges { prices: limit_prices, limits: &problem.limits };
    let ceilings = problem.bins.iter().map(|bin| dot(unit_prices, &bin.room));
    from_ceilings(problem, &problem.counts(), &linear_values(problem, unit_prices), ceilings, charges)
}

pub fn linear_values(problem: &Problem, unit_prices: &[f64]) -> Vec<f64> {
    problem.items.iter().map(|item| dot(unit_prices, &item.size)).collect()
}

/// Needs no solver: the scarcest dimension at its best unit price, or the dearest single item.
pub fn quick_bound(problem: &Problem) -> f64 {
    let by_dimension = problem.volume(&problem.counts()).into_iter().enumerate().filter_map(|(dimension, needed)| {
        let offering = problem.bins.iter().filter(|bin| bin.room[dimension] > 0);
        let unit_price = offering.map(|bin| bin.price as f64 / bin.room[dimension] as f64).reduce(f64::min)?;
        Some(unit_price * needed as f64 * SAFETY)
    });
    let by_item = problem.items.iter().filter(|item| item.count > 0).filter_map(|item| {
        let holds = |bin: &&Bin| item.size.iter().zip(&bin.room).all(|(amount, room)| amount <= room);
        Some(problem.bins.iter().filter(holds).find(|bin| bin.classes.contains(item.class))?.price as f64)
    });
    by_dimension.chain(by_item).fold(0.0, f64::max)
}
