//! The most valuable pattern for one bin, by branch and bound, with a proven ceiling on its value.
//!
//! The bound merges the dimensions into one by weighting them. Any weights give a true bound, and
//! a few rounds of raising the weights of overfilled dimensions give a tight one.

use super::load::Load;
use super::{Item, Pattern, Problem, greedy};

/// Patterns less than this much better than the best so far are not looked for.
const TOLERANCE: f64 = 1e-4;
const WEIGHT_ROUNDS: usize = 12;

pub struct Knapsack<'a> {
    pub problem: &'a Problem,
    pub remaining: &'a [u32],
    pub values: &'a [f64],
}

pub struct Outcome {
    /// The best pattern found that is worth more than the threshold.
    pub pattern: Option<Pattern>,
    /// No pattern is worth more than this.
    pub ceiling: f64,
}

struct Entry<'a> {
    index: usize,
    item: &'a Item,
    value: f64,
    most: u32,
    /// Its size under the merged dimension.
    weight: f64,
}

impl Knapsack<'_> {
    /// `weights` carries the bin's dimension weights from one call to the next.
    pub fn solve(&self, bin: usize, threshold: f64, weights: &mut Vec<f64>, node_limit: u32) -> Outcome {
        let room = &self.problem.bins[bin].room;
        let mut load = Load::new(room, self.problem.rules);
        let mut entries = self.entries(bin, &load);
        let relaxed = tighten(&mut entries, room, weights, threshold);
        if relaxed <= threshold * (1.0 + TOLERANCE) {
            return Outcome { pattern: None, ceiling: relaxed };
        }
        let candidates: Vec<usize> = entries.iter().map(|entry| entry.index).collect();
        let filled = greedy::fill(self.problem, bin, &candidates, self.remaining, self.values);
        let mut search = Search {
            entries: &entries,
            per_unit: weights.iter().zip(room).map(|(weight, room)| weight / (*room).max(1) as f64).collect(),
            best_value: filled.value(self.values).max(threshold),
            best: filled.items,
            path: Vec::new(),
            nodes_left: node_limit,
        };
        search.branch(0, 0.0, &mut load);
        let proven = if search.nodes_left > 0 { search.best_value * (1.0 + TOLERANCE) } else { f64::MAX };
        let pattern = Some(Pattern::from_counts(bin, search.best))
            .filter(|pattern| pattern.value(self.values) > threshold * (1.0 + TOLERANCE));
        Outcome { pattern, ceiling: relaxed.min(proven) }
    }

    fn entries(&self, bin: usize, empty: &Load) -> Vec<Entry<'_>> {
        let classes = &self.problem.bins[bin].classes;
        let useful = self
            .problem
            .items
            .iter()
            .enumerate()
            .filter(|(index, item)| self.values[*index] > 0.0 && classes.contains(item.class));
        useful
            .map(|(index, item)| Entry {
                index,
                item,
                value: self.values[index],
                most: empty.copies(item).min(self.remaining[index]),
                weight: 0.0,
            })
            .filter(|entry| entry.most > 0)
            .collect()
    }
}

/// Searches for the weights with the lowest bound, and leaves `entries` in their order of density.
fn tighten(entries: &mut [Entry], room: &[i64], weights: &mut Vec<f64>, good_enough: f64) -> f64 {
    weights.resize(room.len(), 1.0 / room.len() as f64);
    let (mut trial, mut lowest, mut step) = (weights.clone(), f64::MAX, 1.0);
    for _ in 0..WEIGHT_ROUNDS {
        let (bound, usage) = relax(entries, room, &trial);
        if bound < lowest {
            lowest = bound;
            weights.clone_from(&trial);
        } else {
            step *= 0.5;
        }
        if lowest <= good_enough {
            return lowest;
        }
        for (weight, used) in trial.iter_mut().zip(usage) {
            // The floor lets a dimension that once had no weight regain some.
            *weight = weight.max(1e-4) * (step * (used - 1.0).clamp(-1.0, 1.0)).exp();
        }
        let total: f64 = trial.iter().sum();
        trial.iter_mut().for_each(|weight| *weight /= total);
    }
    relax(entries, room, weights).0
}

/// The value of the best fractional filling, and the share of each dimension that it takes.
fn relax(entries: &mut [Entry], room: &[i64], weights: &[f64]) -> (f64, Vec<f64>) {
    let per_unit: Vec<f64> = weights.iter().zip(room).map(|(weight, room)| weight / (*room).max(1) as f64).collect();
    entries.iter_mut().for_each(|entry| entry.weight = dot(&per_unit, &entry.item.size));
    entries.sort_by(|a, b| (a.weight / a.value).total_cmp(&(b.weight / b.value)));
    let (mut left, mut value, mut usage) = (dot(&per_unit, room), 0.0, vec![0.0; room.len()]);
    for entry in entries.iter() {
        let copies = f64::from(entry.most).min(left / entry.weight);
        value += copies * entry.value;
        left -= copies * entry.weight;
        for ((used, amount), room) in usage.iter_mut().zip(&entry.item.size).zip(room) {
            *used += copies * *amount as f64 / (*room).max(1) as f64;
        }
        if copies < f64::from(entry.most) {
            break;
        }
    }
    (value, usage)
}

pub fn dot(per_unit: &[f64], amounts: &[i64]) -> f64 {
    per_unit.iter().zip(amounts).map(|(weight, amount)| weight * *amount as f64).sum()
}

struct Search<'a> {
    entries: &'a [Entry<'a>],
    per_unit: Vec<f64>,
    best_value: f64,
    best: Vec<(usize, u32)>,
    path: Vec<(usize, u32)>,
    nodes_left: u32,
}

impl Search<'_> {
    /// Tries every way of adding entries from `start` on.
    fn branch(&mut self, start: usize, value: f64, load: &mut Load) {
        if value > self.best_value {
            self.best_value = value;
            self.best.clone_from(&self.path);
        }
        let entries = self.entries;
        for (position, entry) in entries.iter().enumerate().skip(start) {
            let most = load.copies(entry.item).min(entry.most);
            if most > 0
                && self.nodes_left > 0
                && value + self.promise(position, load) <= self.best_value * (1.0 + TOLERANCE)
            {
                return;
            }
            for copies in (1..=most).rev() {
                if self.nodes_left == 0 {
                    return;
                }
                self.nodes_left -= 1;
                self.path.push((entry.index, copies));
                load.with(entry.item, copies, |load| {
                    self.branch(position + 1, value + entry.value * f64::from(copies), load)
                });
                self.path.pop();
            }
        }
    }

    /// The most that entries from `start` on could add.
    fn promise(&self, start: usize, load: &Load) -> f64 {
        let (mut left, mut value) = (dot(&self.per_unit, &load.free), 0.0);
        for entry in &self.entries[start..] {
            let most = f64::from(load.copies(entry.item).min(entry.most));
            if most * entry.weight > left {
                return value + left / entry.weight * entry.value;
            }
            value += most * entry.value;
            left -= most * entry.weight;
        }
        value
    }
}
