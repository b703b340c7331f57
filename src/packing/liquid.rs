//! Makes the programme of total volume keep closer to what can be packed.
//!
//! That programme treats items as liquid. It would buy its CPU in bins that have no memory for any item, and in
//! fewer bins than a rule allows.

use std::cmp::Reverse;

use crate::item::Item;
use crate::load::Load;
use crate::problem::{Bin, Problem};

/// The few items that ask for the most bins leave enough for the rest.
const MOST_RULES: usize = 16;

/// The same items and bins, with the same packings. A rule that allows two of an item in a bin becomes a dimension
/// of which each bin has two, and each bin loses the room that no items could use.
pub fn tightened(problem: &Problem) -> Problem {
    let copies = |bin: &Bin, item: &Item| match bin.classes.contains(item.class) {
        true => Load::new(&bin.room, problem.rules).copies(item),
        false => 0,
    };
    let needed = |index: &usize| problem.items[*index].bins_needed(problem.items[*index].count);
    let mut spread: Vec<usize> = (0..problem.items.len()).filter(|index| needed(index) > 1).collect();
    spread.sort_by_key(|index| Reverse(needed(index)));
    spread.truncate(MOST_RULES);
    spread.retain(|index| problem.bins.iter().any(|bin| copies(bin, &problem.items[*index]) > 0));
    let mut tight = problem.clone();
    for (index, item) in tight.items.iter_mut().enumerate() {
        item.size.extend(spread.iter().map(|other| i64::from(*other == index)));
    }
    for (new, bin) in tight.bins.iter_mut().zip(&problem.bins) {
        new.room = usable_room(problem, bin);
        new.room.extend(spread.iter().map(|index| i64::from(copies(bin, &problem.items[*index]))));
    }
    tight
}

/// If items take at most so much of one dimension for each unit of another, the other's room limits both.
fn usable_room(problem: &Problem, bin: &Bin) -> Vec<i64> {
    let dimensions = bin.room.len();
    // By pair of dimensions, the most of the first that filling the second can take.
    let mut most = vec![0.0_f64; dimensions * dimensions];
    let fits = |item: &&Item| item.size.iter().zip(&bin.room).all(|(amount, room)| *amount == 0 || amount <= room);
    for item in problem.items.iter().filter(|item| bin.classes.contains(item.class)).filter(fits) {
        for (other, (amount, room)) in item.size.iter().zip(&bin.room).enumerate() {
            let copies = if *amount > 0 { *room as f64 / *amount as f64 } else { f64::INFINITY };
            for (own, amount) in item.size.iter().enumerate().filter(|(_, amount)| **amount > 0) {
                let known = &mut most[own * dimensions + other];
                *known = known.max(copies * *amount as f64);
            }
        }
    }
    let usable = |(own, room): (usize, &i64)| {
        let least = most[own * dimensions..][..dimensions].iter().fold(f64::INFINITY, |least, it| least.min(*it));
        (least.ceil() as i64).min(*room)
    };
    bin.room.iter().enumerate().map(usable).collect()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use fastrand::Rng;

    use super::*;
    use crate::item::RuleUse;
    use crate::{best_bound, greedy};

    fn bin(room: &[i64], price: i64) -> Bin {
        Bin { room: room.to_vec(), price, cost: price, classes: [0].into_iter().collect(), uses: Vec::new() }
    }

    fn item(size: Vec<i64>, count: u32) -> Item {
        Item { size, count, class: 0, priority: 0, rules: Vec::new() }
    }

    #[test]
    fn whatever_fitted_a_bin_still_does() {
        for seed in 0..2000 {
            let mut rng = Rng::with_seed(seed);
            let draw = |_| {
                let rules = vec![RuleUse { rule: rng.usize(..3), adds: rng.u32(..3), cap: rng.u32(1..9) }];
                Item { rules, ..item(vec![rng.i64(0..9), rng.i64(0..9), 1], 30) }
            };
            let items = (0..3).map(draw).collect();
            let bins = vec![bin(&[rng.i64(0..40), rng.i64(0..40), rng.i64(1..20)], 1)];
            let problem = Problem { items, bins, limits: Vec::new(), rules: 3 };
            let tight = tightened(&problem);
            let [mut load, mut tight_load] = [&problem, &tight].map(|it| Load::new(&it.bins[0].room, 3));
            for index in (0..40).map(|_| rng.usize(..3)) {
                let fits = load.copies(&problem.items[index]) > 0;
                assert_eq!(tight_load.copies(&tight.items[index]) > 0, fits, "seed {seed}");
                load.add(&problem.items[index], fits.into());
                tight_load.add(&tight.items[index], fits.into());
            }
        }
    }

    /// The bound on too many kinds of item for patterns, as a share of the first answer's price.
    fn bound_with(bins: Vec<Bin>, rules: Vec<RuleUse>) -> f64 {
        let mut items: Vec<Item> = (0..700).map(|index| item(vec![1000 + index, 2000 + 2 * index], 1)).collect();
        items.push(Item { rules, ..item(vec![1000, 2000], 200) });
        let problem = Problem { items, bins, limits: Vec::new(), rules: 1 };
        let price = greedy::first_packing(&problem).cost(&problem) as f64;
        best_bound(&problem, Instant::now() + Duration::from_secs(3600)) / price
    }

    #[test]
    fn a_large_problems_bound_counts_no_room_that_cannot_be_used() {
        let bins = vec![bin(&[64_000, 2_000], 50), bin(&[1_000, 128_000], 50), bin(&[64_000, 128_000], 1000)];
        let share = bound_with(bins, Vec::new());
        assert!((0.9..=1.0).contains(&share), "{share}");
    }

    #[test]
    fn a_large_problems_bound_counts_the_bins_that_a_rule_asks_for() {
        let share = bound_with(vec![bin(&[64_000, 128_000], 1000)], vec![RuleUse { rule: 0, adds: 1, cap: 1 }]);
        assert!((0.9..=1.0).contains(&share), "{share}");
    }
}
