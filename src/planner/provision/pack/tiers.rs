//! Packs units into the pools of each weight in turn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use tenon_packing::{self as packing, Packing, Problem, Subproblem, greedy};
use tenon_provider::Price;

use super::problem::{Model, ProblemBuilder};
use super::variety;
use crate::commitments::Usage;
use crate::provision::assign::candidates::Candidate;
use crate::provision::assign::units::PackingUnit;

const EDGE_STEPS: u32 = 16;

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
    let mut shared = builder.node_options.allowances.left.clone();
    for tier in builder.node_options.candidates.chunk_by(|a, b| a.option.pool.weight == b.option.pool.weight) {
        let candidates = start..start + tier.len();
        start = candidates.end;
        if units.iter().all(|unit| unit.count == 0) {
            break;
        }
        let model = builder.model(candidates.clone(), &units);
        let varied = variety::restrict(&model, builder.options.strict_min_values);
        let problem = varied.as_ref().unwrap_or(&model.problem);
        let reduced = problem.restrict(&problem.counts(), [&problem.limits[..model.own_limits], &shared].concat());
        let best = greedy::first_packing(&reduced.problem);
        shared = best.limits_left(&reduced.problem).split_off(model.own_limits);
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

/// What the tiers' nodes add to the bill.
pub fn price(builder: ProblemBuilder, tiers: &[Tier]) -> i64 {
    billed(builder, tiers.iter().flat_map(|tier| tier.usages(builder, &tier.best)).collect())
}

fn billed(builder: ProblemBuilder, usages: Vec<Usage>) -> i64 {
    builder.node_options.allowances.ledger.clone().charge(&usages).into_iter().sum::<Price>().0
}

/// Gives each tier its share of the time, and what the others leave of the allowances.
pub fn optimise(builder: ProblemBuilder, tiers: &mut [Tier], ceiling: Price, deadline: Instant) -> Outcome {
    let mut total = Outcome { bound: 0.0, timed_out: false };
    for index in 0..tiers.len() {
        let (mut shared, mut others) = (builder.node_options.allowances.left.clone(), Vec::new());
        for (_, other) in tiers.iter().enumerate().filter(|(at, _)| *at != index) {
            shared.iter_mut().zip(other.drawn(&other.best)).for_each(|(left, drawn)| *left = (*left - drawn).max(0));
            others.extend(other.usages(builder, &other.best));
        }
        let (now, is_alone) = (Instant::now(), tiers.len() == 1);
        let until = now + deadline.saturating_duration_since(now) / (tiers.len() - index) as u32;
        let tier = &mut tiers[index];
        // What its own packing draws is always allowed, although an earlier tier may have gone past an edge.
        shared.iter_mut().zip(tier.drawn(&tier.best)).for_each(|(left, drawn)| *left = drawn.max(*left));
        tier.reduced.problem.limits[tier.model.own_limits..].copy_from_slice(&shared);
        let has_edges = tier.model.candidates.iter().any(|candidate| candidate.is_covered);
        let outcome =
            tier.optimise(builder, ceiling, if has_edges { now + (until - now) / 2 } else { until }, is_alone);
        if has_edges {
            tier.cross_edges(builder, &others, until);
        }
        total.bound += outcome.bound.floor();
        total.timed_out |= outcome.timed_out;
    }
    total
}

impl Tier<'_, '_> {
    fn usages(&self, builder: ProblemBuilder, packing: &Packing) -> Vec<Usage> {
        let each = packing.0.iter().flat_map(|(pattern, nodes)| {
            let option = &self.model.candidates[self.reduced.bins[pattern.bin]].option;
            std::iter::repeat_n(Usage::new(builder.snapshot, option.instance_type, option.offering), *nodes as usize)
        });
        each.collect()
    }

    /// What a packing takes of each allowance.
    fn drawn(&self, packing: &Packing) -> Vec<i64> {
        let problem = &self.reduced.problem;
        let both = problem.limits.iter().zip(packing.limits_left(problem));
        both.skip(self.model.own_limits).map(|(all, left)| all - left).collect()
    }

    /// The solver covers a node whole or not at all, and a commitment in dollars covers its last one in part. So
    /// this also solves with up to a node more of each, in ever smaller steps, and keeps what is billed least.
    fn cross_edges(&mut self, builder: ProblemBuilder, others: &[Usage], deadline: Instant) {
        let whole = &self.reduced.problem;
        let cost = |packing: &Packing| {
            let hosts: i64 =
                packing.0.values().map(|nodes| i64::from(*nodes) * (builder.options.node_cost.0 + 1)).sum();
            billed(builder, [others, &self.usages(builder, packing)].concat()) + hosts
        };
        let mut best = self.best.clone();
        for commitment in 0..builder.node_options.allowances.ledger.left.len() {
            let limit = self.model.own_limits + commitment;
            let largest = whole.bins.iter().map(|bin| bin.uses[limit]).max().unwrap_or(0);
            let mut limits = whole.limits.clone();
            limits[limit] += largest - 1;
            for steps_left in (1..=EDGE_STEPS).rev() {
                let now = Instant::now();
                if limits[limit] <= whole.limits[limit] || now >= deadline {
                    break;
                }
                let placed = whole.restrict(&self.best.counts(whole), limits.clone());
                let Some(start) = placed.lower(whole, &self.best) else { break };
                let until = now + (deadline - now) / steps_left.min(4);
                let found = placed
                    .lift(&packing::optimise(&placed.problem, start, builder.options.seed, f64::MAX, until).packing);
                limits[limit] = self.drawn(&found)[commitment] - 1;
                if cost(&found) < cost(&best) {
                    best = found;
                }
            }
        }
        self.best = best;
    }

    /// The patterns in the model's terms, each with its nodes and what one takes of each limit.
    pub fn patterns(&self) -> impl Iterator<Item = (packing::Pattern, u32, &[i64])> {
        let patterns = self.best.0.iter().rev();
        patterns.map(|(pattern, nodes)| {
            (self.reduced.lift_pattern(pattern), *nodes, self.reduced.problem.bins[pattern.bin].uses.as_slice())
        })
    }

    /// The solver is given only the pods that found a place, and has to place them all.
    fn optimise(&mut self, builder: ProblemBuilder, ceiling: Price, deadline: Instant, is_alone: bool) -> Outcome {
        let whole = &self.reduced.problem;
        let has_time = Instant::now() < deadline;
        // Nor does the solver's own bound know of nodes that are covered in part, or of what other tiers could give up.
        let draws = |candidate: &Candidate| candidate.is_covered || (!is_alone && candidate.draws.is_some());
        let has_choices = self.is_varied
            || self.model.candidates.iter().any(draws)
            || self.units.iter().any(|unit| unit.count > 0 && unit.is_tied());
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
        problem.bins.iter_mut().for_each(|bin| drop(bin.uses.drain(..self.model.own_limits)));
        problem.restrict(&problem.counts(), builder.node_options.allowances.left.clone()).problem
    }
}
