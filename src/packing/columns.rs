//! Column generation, and the rounding of its fractional answer.

use std::collections::BTreeSet;
use std::time::Instant;

use crate::knapsack::Knapsack;
use crate::master::{self, Relaxation};
use crate::problem::{Packing, Partial, Pattern, Problem};
use crate::{bound, greedy};

/// Generation stops once the programme is within this share of its proven bound.
const CLOSE_ENOUGH: f64 = 5e-4;
/// Duals swing wildly between rounds. Pricing at a point this close to the best so far saves most rounds.
const SMOOTHING: f64 = 0.6;
/// Knapsacks get this many search nodes at first, and more each time that they find nothing.
const NODE_LIMIT: u32 = 150;
const MOST_NODES: u32 = 40_000;
/// Only a search of this many rounds is worth deeper knapsacks.
pub const THOROUGH_ROUNDS: usize = 400;
/// Each rounding step changes the programme only a little, so a few rounds restore it.
const ROUNDS_PER_STEP: usize = 4;

pub struct Generator<'a> {
    problem: &'a Problem,
    patterns: Vec<Pattern>,
    /// Each bin's dimension weights, kept between knapsacks.
    weights: Vec<Vec<f64>>,
    /// The values behind the best bound so far.
    pub values: Vec<f64>,
    /// The prices of the limits that go with them.
    pub limit_prices: Vec<f64>,
    /// Whether a bin that a limit has room for only in part may be used. A bound needs those, and an answer cannot.
    pub takes_fractions: bool,
    /// A lower bound on the price of what was last left to pack.
    pub bound: f64,
    node_limit: u32,
}

impl<'a> Generator<'a> {
    /// `start` must place every item, so that the first programme is feasible.
    pub fn new(problem: &'a Problem, start: impl Iterator<Item = Pattern>, values: Vec<f64>) -> Self {
        Self {
            problem,
            patterns: start.collect(),
            weights: vec![Vec::new(); problem.bins.len()],
            values,
            limit_prices: vec![0.0; problem.limits.len()],
            takes_fractions: false,
            bound: 0.0,
            node_limit: NODE_LIMIT,
        }
    }

    /// Solves the relaxation for what `partial` has left, as far as `rounds` and time allow.
    pub fn relax(&mut self, partial: &Partial, rounds: usize, deadline: Instant) -> Option<Relaxation> {
        let clipped = self.patterns.iter().map(|pattern| pattern.clipped(&partial.remaining));
        self.patterns =
            clipped.filter(|pattern| !pattern.items.is_empty()).collect::<BTreeSet<_>>().into_iter().collect();
        (self.bound, self.node_limit) = (0.0, NODE_LIMIT);
        let first = self.price(partial, self.values.clone(), self.limit_prices.clone(), 0.9, deadline);
        self.patterns.extend(first);
        let mut relaxation = master::relax(self.problem, partial, &self.patterns, deadline)?;
        for _ in 0..rounds {
            if self.bound >= relaxation.cost * (1.0 - CLOSE_ENOUGH) {
                break;
            }
            let added = self.improving_patterns(partial, &relaxation, deadline);
            if added.is_empty() {
                self.node_limit *= 4;
                if self.node_limit > MOST_NODES || rounds < THOROUGH_ROUNDS || Instant::now() >= deadline {
                    break;
                }
                continue;
            }
            self.prune(&mut relaxation);
            self.patterns.extend(added);
            match master::relax(self.problem, partial, &self.patterns, deadline) {
                Some(next) => relaxation = next,
                None => break,
            }
        }
        Some(relaxation)
    }

    fn improving_patterns(&mut self, partial: &Partial, relaxation: &Relaxation, deadline: Instant) -> Vec<Pattern> {
        for smoothing in [SMOOTHING, 0.0] {
            let blend = |best: &[f64], new: &[f64]| {
                best.iter().zip(new).map(|(best, new)| smoothing * best + (1.0 - smoothing) * new).collect()
            };
            let (values, limit_prices) =
                (blend(&self.values, &relaxation.values), blend(&self.limit_prices, &relaxation.limit_prices));
            let mut found = self.price(partial, values, limit_prices, 1.0, deadline);
            found.retain(|pattern| self.reduced_cost(pattern, relaxation) < -1e-6);
            if !found.is_empty() {
                found.sort_by(|a, b| self.reduced_cost(a, relaxation).total_cmp(&self.reduced_cost(b, relaxation)));
                found.truncate(self.problem.items.len().max(20));
                return found;
            }
        }
        Vec::new()
    }

    /// Each bin's best pattern under `values`, if it is worth at least `share` of the bin's cost.
    /// Proves a bound on the way.
    fn price(
        &mut self,
        partial: &Partial,
        values: Vec<f64>,
        limit_prices: Vec<f64>,
        share: f64,
        deadline: Instant,
    ) -> Vec<Pattern> {
        let knapsack = Knapsack { problem: self.problem, remaining: &partial.remaining, values: &values };
        let (mut patterns, mut ceilings) = (Vec::new(), Vec::new());
        for bin in 0..self.weights.len() {
            let node_limit = if Instant::now() < deadline { self.node_limit } else { 0 };
            let threshold = share * self.charged_cost(bin, &limit_prices);
            let outcome = knapsack.solve(bin, threshold, &mut self.weights[bin], node_limit);
            let is_allowed = self.takes_fractions || self.problem.bins[bin].allowed_by(&partial.limits) > 0;
            patterns.extend(outcome.pattern.filter(|_| is_allowed));
            ceilings.push(outcome.ceiling);
        }
        let charges = bound::Charges { prices: &limit_prices, limits: &partial.limits };
        let bound = bound::from_ceilings(self.problem, &partial.remaining, &values, ceilings.into_iter(), charges);
        if bound > self.bound {
            (self.bound, self.values, self.limit_prices) = (bound, values, limit_prices);
        }
        patterns
    }

    fn charged_cost(&self, bin: usize, limit_prices: &[f64]) -> f64 {
        let bin = &self.problem.bins[bin];
        bin.cost as f64 + bin.uses.iter().zip(limit_prices).map(|(used, price)| *used as f64 * price).sum::<f64>()
    }

    /// As a share of the pattern's cost. Below zero, the pattern would lower the programme's cost.
    fn reduced_cost(&self, pattern: &Pattern, relaxation: &Relaxation) -> f64 {
        1.0 - pattern.value(&relaxation.values) / self.charged_cost(pattern.bin, &relaxation.limit_prices)
    }

    /// The solver starts afresh each round, so its time grows with the patterns kept.
    fn prune(&mut self, relaxation: &mut Relaxation) {
        let keep = 3 * self.problem.items.len() + 30;
        if self.patterns.len() > keep {
            let rank = |index: usize| match relaxation.amounts.get(index) {
                Some(amount) if *amount > 0.0 => f64::MIN,
                _ => self.reduced_cost(&self.patterns[index], relaxation),
            };
            let mut ranked: Vec<(f64, usize)> = (0..self.patterns.len()).map(|index| (rank(index), index)).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            ranked.truncate(keep);
            relaxation.amounts =
                ranked.iter().map(|(_, index)| relaxation.amounts.get(*index).copied().unwrap_or(0.0)).collect();
            self.patterns = ranked.iter().map(|(_, index)| self.patterns[*index].clone()).collect();
        }
    }

    /// Rounds down, solves again for what is left, and repeats. At each step a greedy pass
    /// finishes the packing, so there is an answer whenever time runs out. Returns the best that
    /// costs less than `to_beat`.
    pub fn round(&mut self, mut relaxation: Relaxation, mut to_beat: i64, deadline: Instant) -> Option<Packing> {
        let problem = self.problem;
        let mut partial = Partial::new(problem);
        let mut best = None;
        while self.fix(&mut partial, &relaxation) {
            let mut finished = partial.clone();
            greedy::complete(problem, &mut finished, &self.values);
            if finished.is_complete() {
                self.patterns
                    .extend(finished.packing.without(&partial.packing).into_iter().flat_map(|rest| rest.0.into_keys()));
                let packing = finished.packing.downsized(problem);
                if packing.cost(problem) < to_beat {
                    to_beat = packing.cost(problem);
                    best = Some(packing);
                }
            }
            if partial.is_complete() || Instant::now() >= deadline {
                break;
            }
            match self.relax(&partial, ROUNDS_PER_STEP, deadline) {
                Some(next) if partial.packing.cost(problem) as f64 + self.bound < to_beat as f64 => relaxation = next,
                _ => break,
            }
        }
        best
    }

    /// Takes every whole node in the relaxation, or failing that the most nearly whole one.
    fn fix(&self, partial: &mut Partial, relaxation: &Relaxation) -> bool {
        let mut used: Vec<(&Pattern, f64)> =
            self.patterns.iter().zip(relaxation.amounts.iter().copied()).filter(|(_, amount)| *amount > 1e-9).collect();
        used.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut take =
            |pattern: &Pattern, nodes: u32| partial.take(self.problem, pattern.clipped(&partial.remaining), nodes);
        let whole: u32 = used.iter().map(|(pattern, amount)| take(pattern, (amount + 1e-6) as u32)).sum();
        whole > 0 || used.iter().any(|(pattern, _)| take(pattern, 1) > 0)
    }
}
