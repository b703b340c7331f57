//! The most valuable pattern for one bin, by branch and bound, with a proven ceiling on its value.
//!
//! The bound merges the dimensions into one by weighting them. Any weights give a true bound.

use crate::fractional::{self, Column};
use crate::greedy;
use crate::item::Item;
use crate::load::Load;
use crate::problem::{Pattern, Problem};

/// Patterns less than this much better than the best so far are not looked for.
const TOLERANCE: f64 = 1e-4;
const NEAR_SEARCHES: u32 = 3;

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
    /// How many the relaxation takes.
    fractional: f64,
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
            per_unit: per_unit(weights, room),
            best_value: filled.value(self.values).max(threshold),
            best: filled.items,
            path: Vec::new(),
            taken: vec![0; entries.len()],
            nodes_left: node_limit,
        };
        // The best patterns lie near the relaxation, which a search from the top would take too long to reach.
        for slack in 0..NEAR_SEARCHES {
            search.branch_near_relaxation(slack, load.clone(), node_limit / NEAR_SEARCHES);
        }
        search.nodes_left = node_limit;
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
                fractional: 0.0,
            })
            .filter(|entry| entry.most > 0)
            .collect()
    }
}

/// The lowest bound, unless the last weights already give one that is good enough. Leaves `entries`
/// in their order of density.
fn tighten(entries: &mut [Entry], room: &[i64], weights: &mut Vec<f64>, good_enough: f64) -> f64 {
    if let Some(bound) =
        (!weights.is_empty()).then(|| relax(entries, room, weights)).filter(|bound| *bound <= good_enough)
    {
        return bound;
    }
    let shares =
        |item: &Item| item.size.iter().zip(room).map(|(amount, room)| *amount as f64 / (*room).max(1) as f64).collect();
    let columns: Vec<Column> = entries
        .iter()
        .map(|entry| Column { value: entry.value, shares: shares(entry.item), most: entry.most.into() })
        .collect();
    let relaxed = fractional::solve(&columns, room.len());
    entries.iter_mut().zip(relaxed.copies).for_each(|(entry, copies)| entry.fractional = copies);
    // The floor keeps every item's merged size above zero.
    *weights = relaxed.duals.into_iter().map(|dual| dual + 1e-7).collect();
    relax(entries, room, weights)
}

/// The value of the best fractional filling of the merged dimension.
fn relax(entries: &mut [Entry], room: &[i64], weights: &[f64]) -> f64 {
    let per_unit = per_unit(weights, room);
    entries.iter_mut().for_each(|entry| entry.weight = dot(&per_unit, &entry.item.size));
    entries.sort_by(|a, b| (a.weight / a.value).total_cmp(&(b.weight / b.value)));
    fill_fractionally(entries, dot(&per_unit, room), |entry| entry.most)
}

fn fill_fractionally(entries: &[Entry], mut left: f64, most: impl Fn(&Entry) -> u32) -> f64 {
    let mut value = 0.0;
    for entry in entries {
        let most = f64::from(most(entry));
        if most * entry.weight > left {
            return value + left / entry.weight * entry.value;
        }
        value += most * entry.value;
        left -= most * entry.weight;
    }
    value
}

fn per_unit(weights: &[f64], room: &[i64]) -> Vec<f64> {
    weights.iter().zip(room).map(|(weight, room)| weight / (*room).max(1) as f64).collect()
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
    /// How many of each entry the search started with.
    taken: Vec<u32>,
    nodes_left: u32,
}

impl Search<'_> {
    /// Starts from the relaxation rounded down, less `slack` of each item.
    fn branch_near_relaxation(&mut self, slack: u32, mut load: Load, node_limit: u32) {
        let mut value = 0.0;
        for (entry, taken) in self.entries.iter().zip(&mut self.taken) {
            *taken =
                ((entry.fractional + 1e-6) as u32).min(entry.most).saturating_sub(slack).min(load.copies(entry.item));
            load.add(entry.item, *taken);
            value += entry.value * f64::from(*taken);
            self.path.push((entry.index, *taken));
        }
        self.nodes_left = node_limit;
        self.branch(0, value, &mut load);
        self.path.clear();
        self.taken.fill(0);
    }

    /// Tries every way of adding entries from `start` on.
    fn branch(&mut self, start: usize, value: f64, load: &mut Load) {
        if value > self.best_value {
            self.best_value = value;
            self.best.clone_from(&self.path);
        }
        let entries = self.entries;
        for (position, entry) in entries.iter().enumerate().skip(start) {
            let most = load.copies(entry.item).min(entry.most - self.taken[position]);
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
        fill_fractionally(&self.entries[start..], dot(&self.per_unit, &load.free), |entry| {
            load.copies(entry.item).min(entry.most)
        })
    }
}
