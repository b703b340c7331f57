//! Merges items of one size that differ only in their rules, so that the programme stays small.
//!
//! A rule that allows two of an item in a bin asks for half as many bins as there are of it. Only the few items
//! that ask for the most bins shape the answer, and those stay apart.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use crate::item::{Item, RuleUse};
use crate::load::Load;
use crate::problem::{Packing, Partial, Pattern, Problem};

/// A problem with fewer items is solved as it is.
const LEAST_ITEMS: usize = 200;
/// An item stays apart if it needs more than one in so many of the bins. At most so many of a class do.
const APART: usize = 16;

pub struct Coarse<'a> {
    whole: &'a Problem,
    /// For each merged item, those that it stands for.
    members: Vec<Vec<usize>>,
}

impl<'a> Coarse<'a> {
    /// `None` unless it is much smaller. `known` is any packing of the whole.
    pub fn new(whole: &'a Problem, known: &Packing) -> Option<Self> {
        let (items, bins) = (&whole.items, known.0.values().map(|nodes| *nodes as usize).sum::<usize>());
        let needed = |index: usize| items[index].bins_needed(items[index].count) as usize;
        let mut order: Vec<usize> = (0..items.len()).filter(|_| items.len() >= LEAST_ITEMS).collect();
        order.sort_by_key(|index| Reverse(needed(*index)));
        let (mut members, mut positions, mut ranks) = (Vec::new(), HashMap::new(), HashMap::<usize, usize>::new());
        for index in order {
            let (Item { class, size, .. }, rank) = (&items[index], ranks.entry(items[index].class).or_default());
            *rank += 1;
            let is_apart = *rank <= APART && needed(index) > 1 && needed(index) * APART > bins;
            let position = *positions.entry((class, size, is_apart.then_some(index))).or_insert(members.len());
            members.resize(members.len().max(position + 1), Vec::new());
            members[position].push(index);
        }
        (!members.is_empty() && members.len() * 3 <= items.len() * 2).then_some(Self { whole, members })
    }

    /// Each merged item has one rule, with the cap that `cap` gives for its members and their count.
    fn problem(&self, cap: impl Fn(&mut dyn Iterator<Item = &Item>, u32) -> u32) -> Problem {
        let merge = |(rule, members): (usize, &Vec<usize>)| {
            let items = || members.iter().map(|index| &self.whole.items[*index]);
            let count = items().fold(0_u32, |sum, item| sum.saturating_add(item.count));
            let rules = vec![RuleUse { rule, adds: 1, cap: cap(&mut items(), count) }];
            Item { count, rules, ..self.whole.items[members[0]].clone() }
        };
        let (bins, limits) = (self.whole.bins.clone(), self.whole.limits.clone());
        Problem { items: self.members.iter().enumerate().map(merge).collect(), bins, limits, rules: self.members.len() }
    }

    /// Every packing of the whole is one of this, so a bound on this is a bound on the whole.
    pub fn relaxed(&self) -> Problem {
        self.problem(|items, _| items.fold(0_u32, |sum, item| sum.saturating_add(item.most_together().min(item.count))))
    }

    /// Each merged item is spread over as many bins as any member needs, so that a packing can be shared out.
    pub fn strict(&self) -> Problem {
        self.problem(|items, count| count / items.map(|item| item.bins_needed(item.count)).fold(1, u32::max))
    }

    /// The value of each item of the whole.
    pub fn values(&self, merged: &[f64]) -> Vec<f64> {
        let mut values = vec![0.0; self.whole.items.len()];
        for (members, value) in self.members.iter().zip(merged) {
            members.iter().for_each(|index| values[*index] = *value);
        }
        values
    }

    /// Gives each place in a packing of the merged items to the member that needs the most bins yet.
    /// Rules between different items may leave some over.
    pub fn share_out(&self, merged: &Packing) -> Partial {
        let (items, mut partial) = (&self.whole.items, Partial::new(self.whole));
        let turn = |index: usize, left: u32| (items[index].bins_needed(left), left, index);
        let queue = |members: &Vec<usize>| members.iter().map(|index| turn(*index, items[*index].count)).collect();
        let mut queues: Vec<BinaryHeap<_>> = self.members.iter().map(queue).collect();
        for pattern in merged.0.iter().flat_map(|(pattern, nodes)| std::iter::repeat_n(pattern, *nodes as usize)) {
            let (mut load, mut taken) = (Load::new(&self.whole.bins[pattern.bin].room, self.whole.rules), Vec::new());
            for (kind, mut places) in pattern.items.iter().copied() {
                let (queue, mut refused) = (&mut queues[kind], Vec::new());
                while let Some((_, left, index)) = (places > 0).then(|| queue.pop()).flatten() {
                    if load.copies(&items[index]) == 0 {
                        refused.push(turn(index, left));
                        continue;
                    }
                    load.add(&items[index], 1);
                    taken.push((index, 1));
                    places -= 1;
                    queue.extend((left > 1).then(|| turn(index, left - 1)));
                }
                queue.extend(refused);
            }
            partial.take(self.whole, Pattern::from_counts(pattern.bin, taken), 1);
        }
        partial
    }
}
