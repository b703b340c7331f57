//! Packs one pattern at a time, always the one that holds the most value for its cost.

use std::collections::BinaryHeap;

use crate::load::Load;
use crate::problem::{Packing, Partial, Pattern, Problem};

/// When limits bite, how much more an item of the highest waiting priority is worth.
const URGENCY: f64 = 1e6;
/// Each step of a filling compares this many items, divided by how many the problem has, or time would grow
/// with their square. Up to a thousand, that is all of them.
const COMPARISONS: usize = 1_000_000;
const LEAST_COMPARED: usize = 64;

/// The first answer. It needs no solver, and leaves items out only when limits force it to.
pub fn first_packing(problem: &Problem) -> Packing {
    let values = standalone_values(problem);
    let mut cheap = Partial::new(problem);
    complete(problem, &mut cheap, &values);
    if cheap.is_complete() {
        return cheap.packing.downsized(problem);
    }
    ration(problem, &values).downsized(problem)
}

/// What each item would cost in the best bin filled with nothing else. A bin that can run out counts only for an
/// item that no other holds.
pub fn standalone_values(problem: &Problem) -> Vec<f64> {
    let value = |item: &crate::item::Item| {
        let fitting = problem.bins.iter().filter(|bin| bin.classes.contains(item.class));
        let costs = fitting.filter_map(|bin| {
            let share = item
                .size
                .iter()
                .zip(&bin.room)
                .filter(|(amount, _)| **amount > 0)
                .map(|(amount, room)| *amount as f64 / *room as f64);
            let share = share.fold(0.0, f64::max);
            (share <= 1.0).then_some((bin.uses.iter().any(|used| *used > 0), bin.cost as f64 * share))
        });
        costs.reduce(|best, next| if next < best { next } else { best }).map_or(0.0, |(_, cost)| cost)
    };
    problem.items.iter().map(value).collect()
}

/// Packs what `partial` has left, as far as the limits allow.
pub fn complete(problem: &Problem, partial: &mut Partial, values: &[f64]) {
    let mut picker = Picker::new(problem.bins.iter().map(|bin| bin.cost as f64).collect());
    // The best pattern often strands a few pods. So at each step, note what it would cost to put
    // all that is left in one bin.
    let mut early_finish: Option<Partial> = None;
    let cost = |partial: &Partial| partial.packing.cost(problem);
    loop {
        if let Some(finished) = finish_in_one_bin(problem, partial) {
            early_finish = early_finish.into_iter().chain([finished]).min_by_key(cost);
        }
        let Some(pattern) = picker.next(problem, partial, values) else { break };
        // The last copy waits for the next step, so that finishing early is tried just before it.
        let repeats = pattern.items.iter().map(|(item, count)| partial.remaining[*item] / count).min().unwrap_or(1);
        partial.take(problem, pattern, (repeats - 1).max(1));
    }
    if let Some(finished) = early_finish.filter(|finished| !partial.is_complete() || cost(finished) <= cost(partial)) {
        *partial = finished;
    }
}

fn finish_in_one_bin(problem: &Problem, partial: &Partial) -> Option<Partial> {
    let volume = problem.volume(&partial.remaining);
    problem.bins.iter().find(|bin| bin.room.iter().zip(&volume).all(|(room, needed)| room >= needed))?;
    let rest = Pattern::from_counts(0, partial.remaining.iter().copied().enumerate());
    let bin = problem.cheapest_bin(&rest.items, &partial.limits)?;
    let mut finished = partial.clone();
    finished.take(problem, Pattern { bin, ..rest }, 1);
    Some(finished)
}

/// Spends scarce limits rather than money, on the highest priority first.
fn ration(problem: &Problem, values: &[f64]) -> Packing {
    let dearest = problem.bins.last().map_or(1.0, |bin| bin.cost as f64);
    let scarcity = |bin: &crate::problem::Bin| {
        let shares = bin.uses.iter().zip(&problem.limits).map(|(used, limit)| *used as f64 / (*limit).max(1) as f64);
        shares.fold(0.0, f64::max) + 1e-4 * bin.cost as f64 / dearest
    };
    let mut priorities: Vec<i32> = problem.items.iter().map(|item| item.priority).collect();
    priorities.sort_unstable();
    priorities.dedup();
    let mut partial = Partial::new(problem);
    for priority in priorities.into_iter().rev() {
        let is_urgent = |item: usize| problem.items[item].priority >= priority;
        let values: Vec<f64> = values
            .iter()
            .enumerate()
            .map(|(item, value)| if is_urgent(item) { value * URGENCY } else { *value })
            .collect();
        let mut picker = Picker::new(problem.bins.iter().map(scarcity).collect());
        while let Some(pattern) = picker
            .next(problem, &partial, &values)
            .filter(|pattern| pattern.items.iter().any(|(item, _)| is_urgent(*item)))
        {
            partial.take(problem, pattern, u32::MAX);
        }
    }
    partial.packing
}

/// Finds the best next pattern without filling every bin each time. Items only run out, so a
/// bin's last efficiency is about the most that it can still reach.
struct Picker {
    costs: Vec<f64>,
    /// Efficiencies as bits, which order as the numbers do since none is negative.
    queue: BinaryHeap<(u64, std::cmp::Reverse<usize>)>,
}

impl Picker {
    fn new(costs: Vec<f64>) -> Self {
        Self { queue: (0..costs.len()).map(|bin| (u64::MAX, std::cmp::Reverse(bin))).collect(), costs }
    }

    fn next(&mut self, problem: &Problem, partial: &Partial, values: &[f64]) -> Option<Pattern> {
        let waiting: Vec<usize> = (0..values.len()).filter(|item| partial.remaining[*item] > 0).collect();
        while let Some((_, std::cmp::Reverse(bin))) = self.queue.pop() {
            if problem.bins[bin].allowed_by(&partial.limits) == 0 {
                continue;
            }
            let pattern = fill(problem, bin, &waiting, &partial.remaining, values);
            if pattern.items.is_empty() {
                continue;
            }
            let efficiency = (pattern.value(values) / self.costs[bin]).abs().to_bits();
            let is_best = self.queue.peek().is_none_or(|(rival, _)| efficiency >= *rival);
            self.queue.push((efficiency, std::cmp::Reverse(bin)));
            if is_best {
                return Some(pattern);
            }
        }
        None
    }
}

/// Fills one bin. Each step adds the item that would yield the most if it filled all that is
/// free, which favours items that match the shape of the free room. It adds only part of what
/// fits, so that the next step can correct the balance.
pub fn fill(problem: &Problem, bin: usize, items: &[usize], remaining: &[u32], values: &[f64]) -> Pattern {
    let classes = &problem.bins[bin].classes;
    let mut load = Load::new(&problem.bins[bin].room, problem.rules);
    let mut unseen = items.iter().filter(|item| classes.contains(problem.items[**item].class));
    let compared = (COMPARISONS / problem.items.len().max(1)).max(LEAST_COMPARED);
    let mut open: Vec<(usize, u32)> = unseen.by_ref().take(compared).map(|item| (*item, remaining[*item])).collect();
    let mut taken = Vec::new();
    let mut inverse = vec![0.0; load.free.len()];
    loop {
        inverse.iter_mut().zip(&load.free).for_each(|(inverse, free)| *inverse = 1.0 / (*free as f64).max(0.5));
        let (mut best, mut best_yield, mut position) = (None, -1.0, 0);
        loop {
            if position == open.len() && position < compared {
                open.extend(unseen.next().map(|item| (*item, remaining[*item])));
            }
            let Some((index, left)) = open.get(position) else { break };
            let item = &problem.items[*index];
            let share = item
                .size
                .iter()
                .zip(&inverse)
                .fold(0.0, |share: f64, (amount, inverse)| share.max(*amount as f64 * inverse));
            let is_better = values[*index] > best_yield * share;
            // Free room only shrinks, so an item that does not fit now never will.
            if *left == 0 || share > 1.0 + 1e-9 || (is_better && load.copies(item) == 0) {
                open.swap_remove(position);
                continue;
            }
            if is_better {
                (best, best_yield) = (Some(position), values[*index] / share);
            }
            position += 1;
        }
        let Some(best) = best else { return Pattern::from_counts(bin, taken) };
        let (index, left) = &mut open[best];
        let item = &problem.items[*index];
        let copies = load.copies(item).div_ceil(3).min(*left);
        load.add(item, copies);
        *left -= copies;
        taken.push((*index, copies));
    }
}
