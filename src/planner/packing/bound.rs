//! Lower bounds on the price of any packing.
//!
//! Give each item any value. If no bin can hold more than `r` times its price in value, then no
//! packing costs less than the total value divided by `r`. The values only decide how tight that
//! is, so nothing here has to trust the solver.

use super::Problem;
use super::knapsack::{Knapsack, dot};

/// Covers rounding in the sums.
const SAFETY: f64 = 1.0 - 1e-9;

/// `ceilings` has, for each bin, the most value that it can hold.
pub fn from_ceilings(problem: &Problem, counts: &[u32], values: &[f64], ceilings: impl Iterator<Item = f64>) -> f64 {
    let total: f64 = counts.iter().zip(values).map(|(count, value)| f64::from(*count) * value.max(0.0)).sum();
    let ratio = ceilings.zip(&problem.bins).map(|(ceiling, bin)| ceiling / bin.price as f64).fold(0.0, f64::max);
    if ratio > 0.0 { total / ratio * SAFETY } else { 0.0 }
}

pub fn from_values(problem: &Problem, values: &[f64], node_limit: u32) -> f64 {
    let counts = problem.counts();
    let knapsack = Knapsack { problem, remaining: &counts, values };
    let mut weights = Vec::new();
    let ceilings = problem
        .bins
        .iter()
        .enumerate()
        .map(|(index, bin)| knapsack.solve(index, bin.price as f64, &mut weights, node_limit).ceiling);
    from_ceilings(problem, &counts, values, ceilings)
}

/// For values that are linear in size, no bin holds more than the value of its room.
pub fn from_unit_prices(problem: &Problem, unit_prices: &[f64]) -> f64 {
    let ceilings = problem.bins.iter().map(|bin| dot(unit_prices, &bin.room));
    from_ceilings(problem, &problem.counts(), &linear_values(problem, unit_prices), ceilings)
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
    let unlimited = vec![i64::MAX; problem.limits.len()];
    let by_item = (0..problem.items.len())
        .filter_map(|item| Some(problem.bins[problem.cheapest_bin(&[(item, 1)], &unlimited)?].price as f64));
    by_dimension.chain(by_item).fold(0.0, f64::max)
}
