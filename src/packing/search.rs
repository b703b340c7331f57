//! Improves a packing until it is provably good enough, stops improving, or runs out of time.

use std::time::Instant;

use fastrand::Rng;

use crate::coarse::Coarse;
use crate::columns::{Generator, THOROUGH_ROUNDS};
use crate::master::{self, Relaxation};
use crate::problem::{Packing, Partial, Pattern, Problem};
use crate::{bound, greedy, liquid};

/// Past this many kinds of item, too few rounds fit in the time to be of use.
const MOST_ITEMS_FOR_COLUMNS: usize = 600;
const MOST_ITEMS_FOR_REPACK_COLUMNS: usize = 40;
const REPACK_ROUNDS: usize = 12;
const GOOD_ENOUGH: f64 = 1e-4;
/// Fixed, so that a seed gives the same plan on every machine that meets the deadline.
const WORKERS: usize = 2;
const REPACKS_PER_ROUND: usize = 3;
const IDLE_ROUNDS: usize = 16;

pub struct Optimised {
    pub packing: Packing,
    pub bound: f64,
    /// Whether the deadline ended the search.
    pub timed_out: bool,
}

/// `start` must place every item of `problem`. So does the answer, at no higher cost.
pub fn optimise(problem: &Problem, start: Packing, seed: u64, ceiling: f64, deadline: Instant) -> Optimised {
    let coarse = Coarse::new(problem, &start);
    let mut search = Search { ceiling, ..Search::new(problem, start, deadline) };
    match coarse {
        Some(coarse) => search.use_coarse(&coarse),
        None if problem.items.len() > MOST_ITEMS_FOR_COLUMNS => search.use_tight_volume(),
        None => {
            search.use_volume(problem);
            search.use_columns();
        }
    }
    let mut rng = Rng::with_seed(seed);
    // A larger packing has more neighbourhoods to try before giving up.
    let patience = search.best.0.len().clamp(2, IDLE_ROUNDS) + search.best.0.len() / 2;
    let mut idle = 0;
    while idle < patience && !search.is_done() {
        idle = if search.repack_round(&mut rng) { 0 } else { idle + 1 };
    }
    Optimised { packing: search.best, bound: search.bound, timed_out: Instant::now() >= deadline }
}

/// Whether [`optimise`] would merge items. Its bound is then a poor one, and [`best_bound`] has a better.
pub fn is_merged(problem: &Problem, start: &Packing) -> bool {
    Coarse::new(problem, start).is_some()
}

/// The best lower bound that can be proven in time, for a problem that needs no answer.
pub fn best_bound(problem: &Problem, deadline: Instant) -> f64 {
    let known = greedy::first_packing(problem);
    match Coarse::new(problem, &known).map(|coarse| coarse.relaxed()) {
        Some(relaxed) => bound_of(&relaxed, greedy::first_packing(&relaxed), deadline),
        None => bound_of(problem, known, deadline),
    }
}

fn bound_of(problem: &Problem, known: Packing, deadline: Instant) -> f64 {
    let mut search = Search::new(problem, known, deadline);
    search.use_tight_volume();
    if let Some((generator, _)) = search.relax(0.9, true) {
        search.bound =
            search.bound.max(bound::from_values(problem, &generator.values, &generator.limit_prices, deadline));
    }
    search.bound
}

struct Search<'a> {
    problem: &'a Problem,
    best: Packing,
    bound: f64,
    /// An answer is of use only if its price is below this.
    ceiling: f64,
    values: Vec<f64>,
    limit_prices: Vec<f64>,
    deadline: Instant,
}

impl<'a> Search<'a> {
    fn new(problem: &'a Problem, best: Packing, deadline: Instant) -> Self {
        Self {
            problem,
            best,
            bound: bound::quick_bound(problem),
            ceiling: f64::MAX,
            values: greedy::standalone_values(problem),
            limit_prices: vec![0.0; problem.limits.len()],
            deadline,
        }
    }

    fn is_done(&self) -> bool {
        self.bound >= self.ceiling.min(self.best.cost(self.problem) as f64 * (1.0 - GOOD_ENOUGH))
            || Instant::now() >= self.deadline
    }

    fn offer(&mut self, packing: Option<Packing>) -> bool {
        let better = packing.filter(|packing| packing.cost(self.problem) < self.best.cost(self.problem));
        better.map(|packing| self.best = packing).is_some()
    }

    /// The instant by which this share of the remaining time has gone.
    fn after(&self, share: f64) -> Instant {
        let now = Instant::now();
        now + self.deadline.saturating_duration_since(now).mul_f64(share)
    }

    fn use_tight_volume(&mut self) {
        if !self.is_done() {
            self.use_volume(&liquid::tightened(self.problem));
        }
    }

    /// `liquid` is the problem, or its tightened form.
    fn use_volume(&mut self, liquid: &Problem) {
        let problem = self.problem;
        if self.is_done() {
            return;
        }
        let Some((unit_prices, limit_prices)) = master::unit_prices(liquid, self.deadline) else { return };
        let values = bound::linear_values(liquid, &unit_prices);
        self.bound = self.bound.max(bound::from_unit_prices(liquid, &unit_prices, &limit_prices));
        self.offer(guided(problem, &values));
        (self.values, self.limit_prices) = (values, limit_prices);
    }

    /// Solves the relaxation, in at most this share of the remaining time.
    fn relax(&mut self, share: f64, takes_fractions: bool) -> Option<(Generator<'a>, Relaxation)> {
        if self.is_done() || self.problem.items.len() > MOST_ITEMS_FOR_COLUMNS {
            return None;
        }
        let mut generator = Generator::new(self.problem, self.best.0.keys().cloned(), self.values.clone());
        (generator.limit_prices, generator.takes_fractions) = (self.limit_prices.clone(), takes_fractions);
        let relaxation = generator.relax(&Partial::new(self.problem), THOROUGH_ROUNDS, self.after(share))?;
        self.bound = self.bound.max(generator.bound);
        self.values.clone_from(&generator.values);
        self.limit_prices.clone_from(&generator.limit_prices);
        Some((generator, relaxation))
    }

    fn use_columns(&mut self) {
        let problem = self.problem;
        let Some((mut generator, relaxation)) = self.relax(0.55, false).filter(|_| self.bound < self.ceiling) else {
            return;
        };
        let (to_beat, until) = (self.best.cost(problem), self.after(0.6));
        let (bound, packing) = both(
            || bound::from_values(problem, &self.values, &self.limit_prices, until),
            || generator.round(relaxation, to_beat, until),
        );
        self.bound = self.bound.max(bound);
        self.offer(packing);
    }

    fn use_coarse(&mut self, coarse: &Coarse) {
        if self.is_done() {
            return;
        }
        let (problem, strict) = (self.problem, coarse.strict());
        let mut search = Search::new(&strict, greedy::first_packing(&strict), self.deadline);
        if search.best.counts(&strict) != strict.counts() {
            return;
        }
        search.use_volume(&strict);
        search.use_columns();
        self.values = coarse.values(&search.values);
        let mut partial = coarse.share_out(&search.best);
        greedy::complete(problem, &mut partial, &self.values);
        self.offer(partial.is_complete().then(|| partial.packing.downsized(problem)));
    }

    /// Repacks a few small sets of nodes, and keeps each result that is still a gain.
    fn repack_round(&mut self, rng: &mut Rng) -> bool {
        let [mut first, mut second]: [Rng; WORKERS] = std::array::from_fn(|_| rng.fork());
        let work = |rng: &mut Rng| (0..REPACKS_PER_ROUND).filter_map(|_| self.repack(rng)).collect::<Vec<_>>();
        let (mut changes, more) = both(|| work(&mut first), || work(&mut second));
        changes.extend(more);
        changes.sort_by_key(|(removed, added)| added.cost(self.problem) - removed.cost(self.problem));
        let mut improved = false;
        for (removed, added) in changes {
            let Some(mut changed) = self.best.without(&removed) else { continue };
            changed.extend(&added);
            let is_within_limits = changed.limits_left(self.problem).iter().all(|left| *left >= 0);
            improved |= self.offer(is_within_limits.then_some(changed));
        }
        improved
    }

    /// Some nodes of the best packing, and a cheaper way to hold their items.
    fn repack(&self, rng: &mut Rng) -> Option<(Packing, Packing)> {
        if Instant::now() >= self.deadline {
            return None;
        }
        let removed = self.choose_nodes(rng);
        let limits = self.best.without(&removed)?.limits_left(self.problem);
        let part = self.problem.restrict(&removed.counts(self.problem), limits);
        let problem = &part.problem;
        let noise = rng.f64() * 0.2;
        let values: Vec<f64> =
            part.items.iter().map(|item| self.values[*item] * (1.0 + noise * (rng.f64() - 0.5))).collect();
        let mut best = guided(problem, &values)?;
        if problem.items.len() <= MOST_ITEMS_FOR_REPACK_COLUMNS && rng.bool() {
            let to_beat = best.cost(problem).min(removed.cost(self.problem));
            let mut generator = Generator::new(problem, best.0.keys().cloned(), values);
            let relaxation = generator
                .relax(&Partial::new(problem), REPACK_ROUNDS, self.deadline)
                .filter(|_| generator.bound < to_beat as f64);
            best =
                relaxation.and_then(|relaxation| generator.round(relaxation, to_beat, self.deadline)).unwrap_or(best);
        }
        (best.cost(problem) < removed.cost(self.problem)).then(|| (removed, part.lift(&best)))
    }

    /// Half are chosen for the money that they waste, and half by chance, to trade items with.
    fn choose_nodes(&self, rng: &mut Rng) -> Packing {
        let waste =
            |pattern: &Pattern| (self.problem.bins[pattern.bin].cost as f64 - pattern.value(&self.values)).max(1.0);
        let mut pool: Vec<(&Pattern, u32, f64)> =
            self.best.0.iter().map(|(pattern, nodes)| (pattern, *nodes, waste(pattern))).collect();
        let mut chosen = Packing::default();
        for turn in 0..rng.usize(2..=8) {
            pool.retain(|(_, nodes, _)| *nodes > 0);
            let weight = |waste: f64| if turn % 2 == 0 { waste } else { 1.0 };
            let mut point = rng.f64() * pool.iter().map(|(_, _, waste)| weight(*waste)).sum::<f64>();
            let drawn = pool.iter_mut().find(|(_, _, waste)| {
                point -= weight(*waste);
                point <= 0.0
            });
            if let Some((pattern, nodes, _)) = drawn {
                chosen.add((*pattern).clone(), 1);
                *nodes -= 1;
            }
        }
        chosen
    }
}

/// A greedy packing of everything, steered by `values`.
fn guided(problem: &Problem, values: &[f64]) -> Option<Packing> {
    let mut partial = Partial::new(problem);
    greedy::complete(problem, &mut partial, values);
    partial.is_complete().then(|| partial.packing.downsized(problem))
}

/// Runs two jobs side by side.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}
