//! The packing problem and its answers.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use crate::item::Item;
use crate::load::Load;

#[derive(Clone, Debug)]
pub struct Bin {
    pub room: Vec<i64>,
    /// What the lower bound is a bound on.
    pub price: i64,
    /// What is minimised: the price, and any charge for having one more node.
    pub cost: i64,
    pub classes: FixedBitSet,
    /// How much of each limit one such bin takes.
    pub uses: Vec<i64>,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub items: Vec<Item>,
    /// Cheapest first.
    pub bins: Vec<Bin>,
    pub limits: Vec<i64>,
    pub rules: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern {
    pub bin: usize,
    /// Items and their counts, in item order.
    pub items: Vec<(usize, u32)>,
}

/// Patterns, each with how many nodes have it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packing(pub BTreeMap<Pattern, u32>);

/// Part of a problem, and the way back to the whole.
pub struct Subproblem {
    pub problem: Problem,
    pub items: Vec<usize>,
    pub bins: Vec<usize>,
}

impl Bin {
    fn dominates(&self, other: &Self) -> bool {
        self.cost <= other.cost
            && self.room.iter().zip(&other.room).all(|(ours, theirs)| ours >= theirs)
            && self.uses.iter().zip(&other.uses).all(|(ours, theirs)| ours <= theirs)
            && other.classes.is_subset(&self.classes)
    }

    /// How many more such bins the limits allow.
    pub fn allowed_by(&self, limits: &[i64]) -> u32 {
        let allowed =
            self.uses.iter().zip(limits).filter(|(used, _)| **used > 0).map(|(used, left)| (left / used).max(0));
        allowed.min().and_then(|allowed| allowed.try_into().ok()).unwrap_or(u32::MAX)
    }

    pub fn charge(&self, limits: &mut [i64], times: i64) {
        for (left, used) in limits.iter_mut().zip(&self.uses) {
            *left = left.saturating_sub(used.saturating_mul(times));
        }
    }
}

impl Problem {
    pub fn counts(&self) -> Vec<u32> {
        self.items.iter().map(|item| item.count).collect()
    }

    /// The summed size of `counts` of each item.
    pub fn volume(&self, counts: &[u32]) -> Vec<i64> {
        let mut total = vec![0_i64; self.items.first().map_or(0, |item| item.size.len())];
        for (item, count) in self.items.iter().zip(counts).filter(|(_, count)| **count > 0) {
            for (sum, amount) in total.iter_mut().zip(&item.size) {
                *sum = sum.saturating_add(amount.saturating_mul(i64::from(*count)));
            }
        }
        total
    }

    /// The problem of packing only `counts` within `limits`. Room beyond the total demand is of no
    /// use, and once it is cut off most bins are no better than a cheaper one, and are dropped.
    pub fn restrict(&self, counts: &[u32], limits: Vec<i64>) -> Subproblem {
        let kept: Vec<usize> = (0..counts.len()).filter(|index| counts[*index] > 0).collect();
        let items: Vec<Item> =
            kept.iter().map(|index| Item { count: counts[*index], ..self.items[*index].clone() }).collect();
        let present: FixedBitSet = items.iter().map(|item| item.class).collect();
        let volume = self.volume(counts);
        let (mut bins, mut origins): (Vec<Bin>, Vec<usize>) = (Vec::new(), Vec::new());
        for (index, bin) in self.bins.iter().enumerate() {
            let mut bin = bin.clone();
            bin.classes.intersect_with(&present);
            bin.room.iter_mut().zip(&volume).for_each(|(room, total)| *room = (*room).clamp(0, *total));
            if bin.classes.is_clear() || bins.iter().rev().any(|other| other.dominates(&bin)) {
                continue;
            }
            let equals_start = bins.partition_point(|other| other.cost < bin.cost);
            for position in (equals_start..bins.len()).rev() {
                if bin.dominates(&bins[position]) {
                    bins.remove(position);
                    origins.remove(position);
                }
            }
            bins.push(bin);
            origins.push(index);
        }
        Subproblem { problem: Self { items, bins, limits, rules: self.rules }, items: kept, bins: origins }
    }

    /// The cheapest bin within `limits` that holds these items together.
    pub fn cheapest_bin(&self, items: &[(usize, u32)], limits: &[i64]) -> Option<usize> {
        let first = self.items.get(items.first()?.0)?;
        let mut load = Load::new(&vec![i64::MAX; first.size.len()], self.rules);
        let mut classes = FixedBitSet::new();
        for (index, count) in items {
            let item = &self.items[*index];
            if load.copies(item) < *count {
                return None;
            }
            load.add(item, *count);
            classes.grow_and_insert(item.class);
        }
        let holds = |bin: &Bin| bin.room.iter().zip(&load.free).all(|(room, free)| *room >= i64::MAX - free);
        self.bins.iter().position(|bin| holds(bin) && classes.is_subset(&bin.classes) && bin.allowed_by(limits) > 0)
    }
}

impl Subproblem {
    pub fn lift(&self, packing: &Packing) -> Packing {
        Packing(packing.0.iter().map(|(pattern, nodes)| (self.lift_pattern(pattern), *nodes)).collect())
    }

    pub fn lift_pattern(&self, pattern: &Pattern) -> Pattern {
        Pattern {
            bin: self.bins[pattern.bin],
            items: pattern.items.iter().map(|(item, count)| (self.items[*item], *count)).collect(),
        }
    }

    /// The reverse of [`Self::lift`], for a packing of this part's items. Each node gets the
    /// cheapest bin that is left, which needs no more of any limit than the one it had.
    pub fn lower(&self, whole: &Problem, packing: &Packing) -> Option<Packing> {
        let mut lowered = Packing::default();
        for (pattern, nodes) in &packing.0 {
            let items = pattern.items.iter().map(|(item, count)| Some((self.items.binary_search(item).ok()?, *count)));
            let items: Vec<(usize, u32)> = items.collect::<Option<_>>()?;
            let bin = self.problem.cheapest_bin(&items, &whole.bins[pattern.bin].uses)?;
            lowered.add(Pattern { bin, items }, *nodes);
        }
        Some(lowered)
    }
}

impl Pattern {
    pub fn from_counts(bin: usize, counts: impl IntoIterator<Item = (usize, u32)>) -> Self {
        let mut merged: BTreeMap<usize, u32> = BTreeMap::new();
        for (item, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            *merged.entry(item).or_default() += count;
        }
        Self { bin, items: merged.into_iter().collect() }
    }

    pub fn value(&self, values: &[f64]) -> f64 {
        self.items.iter().map(|(item, count)| values[*item] * f64::from(*count)).sum()
    }

    /// The pattern with no more of any item than `remaining` has.
    pub fn clipped(&self, remaining: &[u32]) -> Self {
        let items = self.items.iter().map(|(item, count)| (*item, (*count).min(remaining[*item])));
        Self { bin: self.bin, items: items.filter(|(_, count)| *count > 0).collect() }
    }
}

impl Packing {
    pub fn add(&mut self, pattern: Pattern, nodes: u32) {
        if nodes > 0 && !pattern.items.is_empty() {
            *self.0.entry(pattern).or_default() += nodes;
        }
    }

    pub fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|(pattern, nodes)| self.add(pattern.clone(), *nodes));
    }

    /// This packing without the nodes of `other`, if it has them all.
    pub fn without(&self, other: &Self) -> Option<Self> {
        let mut rest = self.clone();
        for (pattern, nodes) in &other.0 {
            let left = rest.0.remove(pattern)?.checked_sub(*nodes)?;
            rest.add(pattern.clone(), left);
        }
        Some(rest)
    }

    pub fn cost(&self, problem: &Problem) -> i64 {
        let costs =
            self.0.iter().map(|(pattern, nodes)| problem.bins[pattern.bin].cost.saturating_mul(i64::from(*nodes)));
        costs.fold(0, i64::saturating_add)
    }

    /// How many of each item it holds.
    pub fn counts(&self, problem: &Problem) -> Vec<u32> {
        let mut counts = vec![0; problem.items.len()];
        for (pattern, nodes) in &self.0 {
            pattern.items.iter().for_each(|(item, count)| counts[*item] += count * nodes);
        }
        counts
    }

    pub fn limits_left(&self, problem: &Problem) -> Vec<i64> {
        let mut limits = problem.limits.clone();
        self.0.iter().for_each(|(pattern, nodes)| problem.bins[pattern.bin].charge(&mut limits, i64::from(*nodes)));
        limits
    }

    /// Gives each node the cheapest bin that holds its items.
    pub fn downsized(self, problem: &Problem) -> Self {
        let mut limits = self.limits_left(problem);
        let mut downsized = Self::default();
        for (mut pattern, nodes) in self.0 {
            problem.bins[pattern.bin].charge(&mut limits, -i64::from(nodes));
            let cheapest = problem.cheapest_bin(&pattern.items, &limits);
            pattern.bin = cheapest.filter(|bin| problem.bins[*bin].allowed_by(&limits) >= nodes).unwrap_or(pattern.bin);
            problem.bins[pattern.bin].charge(&mut limits, i64::from(nodes));
            downsized.add(pattern, nodes);
        }
        downsized
    }
}

/// A packing under construction, with what it has yet to place.
#[derive(Clone)]
pub struct Partial {
    pub packing: Packing,
    pub remaining: Vec<u32>,
    pub limits: Vec<i64>,
}

impl Partial {
    pub fn new(problem: &Problem) -> Self {
        Self { packing: Packing::default(), remaining: problem.counts(), limits: problem.limits.clone() }
    }

    pub fn is_complete(&self) -> bool {
        self.remaining.iter().all(|count| *count == 0)
    }

    /// Adds up to `most` nodes of a pattern, as far as items and limits last. Returns how many.
    pub fn take(&mut self, problem: &Problem, pattern: Pattern, most: u32) -> u32 {
        let bin = &problem.bins[pattern.bin];
        let supplied = pattern.items.iter().map(|(item, count)| self.remaining[*item] / count).min().unwrap_or(0);
        let nodes = most.min(supplied).min(bin.allowed_by(&self.limits));
        pattern.items.iter().for_each(|(item, count)| self.remaining[*item] -= count * nodes);
        bin.charge(&mut self.limits, i64::from(nodes));
        self.packing.add(pattern, nodes);
        nodes
    }
}
