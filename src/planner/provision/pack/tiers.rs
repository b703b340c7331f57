//! Packs units into the pools of each weight in turn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use tenon_packing::{self as packing, Packing, Problem, Subproblem, greedy};
use tenon_provider::Price;

use super::problem::{Model, ProblemBuilder};
use super::variety;
use crate::provision::assign::units::PackingUnit;

pub struct Tier<'a, 'm> {
    candidates: Range<usize>,
    units: Vec<PackingUnit>,
    pub model: Model<'a, 'm>,
    /// Whether `reduced` has bins that were cut down for variety.
    is_varied: bool,
    /// The model's problem without the bins that are of no use.
    reduced: Subproblem,
    best: Packing,
}

pub struct Outcome {
    pub bound: f64,
    pub timed_out: bool,
}

/// The tiers that got any pods, and how many of each unit none could take.
pub fn pack_greedily<'a, 'm>(builder: ProblemBuilder<'a, 'm>, units: &[PackingUnit]) -> (Vec<Tier<'a, 'm>>, Vec<u32>) {
    let mut units = units.to_vec();
    let (mut tiers, mut start) = (Vec::new(), 0);
    for tier in builder.node_options.candidates.chunk_by(|a, b| a.option.pool.weight == b.option.pool.weight) {
        let candidates = start..start + tier.len();
        start = candidates.end;
        if units.iter().all(|unit| unit.count == 0) {
            break;
        }
        let model = builder.model(candidates.clone(), &units);
        let varied = variety::restrict(&model, builder.options.strict_min_values);
        let problem = varied.as_ref().unwrap_or(&model.problem);
        let reduced = problem.restrict(&problem.counts(), problem.limits.clone());
        let best = greedy::first_packing(&reduced.problem);
        let mut taken = units.clone();
        for ((unit, taken), count) in units.iter_mut().zip(&mut taken).zip(reduced.lift(&best).counts(problem)) {
            (unit.count, taken.count) = (unit.count - count, count);
        }
        if !best.0.is_empty() {
            tiers.push(Tier { candidates, units: taken, model, is_varied: varied.is_some(), reduced, best });
        }
    }
    (tiers, units.iter().map(|unit| unit.count).collect())
}

impl Tier<'_, '_> {
    pub fn price(&self) -> i64 {
        self.best
            .0
            .iter()
            .map(|(pattern, nodes)| self.reduced.problem.bins[pattern.bin].price * i64::from(*nodes))
            .sum()
    }

    /// The patterns in the model's terms, each with its nodes and what one takes of each limit.
    pub fn patterns(&self) -> impl Iterator<Item = (packing::Pattern, u32, &[i64])> {
        let patterns = self.best.0.iter().rev();
        patterns.map(|(pattern, nodes)| {
            (self.reduced.lift_pattern(pattern), *nodes, self.reduced.problem.bins[pattern.bin].uses.as_slice())
        })
    }

    /// The solver is given only the pods that found a place, and has to place them all.
    pub fn optimise(&mut self, builder: ProblemBuilder, ceiling: Price, deadline: Instant) -> Outcome {
        let whole = &self.reduced.problem;
        let has_time = Instant::now() < deadline;
        let has_choices = self.is_varied || self.units.iter().any(|unit| unit.count > 0 && unit.is_tied());
        let freer =
            (has_choices || (has_time && packing::is_merged(whole, &self.best))).then(|| self.without_choices(builder));
        if !has_time {
            let placed = Problem {
                items: whole
                    .items
                    .iter()
                    .zip(self.best.counts(whole))
                    .map(|(item, count)| packing::Item { count, ..item.clone() })
                    .collect(),
                ..whole.clone()
            };
            return Outcome {
                bound: packing::quick_bound(freer.as_ref().unwrap_or(&placed)),
                timed_out: !builder.options.time_limit.is_zero(),
            };
        }
        let placed = whole.restrict(&self.best.counts(whole), whole.limits.clone());
        let Some(start) = placed.lower(whole, &self.best) else { return Outcome { bound: 0.0, timed_out: false } };
        let (freer_bound, optimised) = packing::both(
            || freer.map(|problem| packing::best_bound(&problem, deadline)),
            || packing::optimise(&placed.problem, start, builder.options.seed, ceiling.0 as f64, deadline),
        );
        self.best = placed.lift(&optimised.packing);
        Outcome { bound: freer_bound.unwrap_or(optimised.bound), timed_out: optimised.timed_out }
    }

    /// The same pods without the planner's own choices of domains, bundles and variety. A bound on
    /// this holds for every plan, whatever it chose.
    fn without_choices(&self, builder: ProblemBuilder) -> Problem {
        let mut counts: BTreeMap<usize, u32> = BTreeMap::new();
        let mut units: Vec<PackingUnit> = self.units.iter().filter(|unit| !unit.is_tied()).cloned().collect();
        for unit in self.units.iter().filter(|unit| unit.is_tied()) {
            unit.pods.iter().for_each(|(group, each)| *counts.entry(*group).or_default() += each * unit.count);
        }
        units.extend(
            counts
                .into_iter()
                .map(|(group, count)| PackingUnit::of(group, count, builder.node_options.accepting[group].clone())),
        );
        let mut problem = builder.model(self.candidates.clone(), &units).problem;
        problem.bins.iter_mut().for_each(|bin| bin.uses.clear());
        problem.restrict(&problem.counts(), Vec::new()).problem
    }
}
