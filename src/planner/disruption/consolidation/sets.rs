//! Lists the sets of nodes that are worth a trial, in the order to try them. Each is within budget.

use std::collections::HashSet;

use fastrand::Rng;
use tenon_provider::CapacityType;

use super::candidates::Candidate;
use super::digest;

const LARGEST: usize = 100;
/// Sets drawn by chance find nodes whose pods complement each other.
const MOST_DRAWS: usize = 200;
const LARGEST_DRAW: usize = 6;

pub struct Set<'c> {
    pub members: Vec<&'c Candidate>,
    pub digest: u64,
}

/// `budgets` has, for each pool, how many more nodes may go.
pub fn all<'c>(candidates: &'c [Candidate], budgets: &[usize], seed: u64) -> Vec<Set<'c>> {
    let mut rng = Rng::with_seed(seed);
    let (mut leaders, mut singles, mut others) = (Vec::new(), Vec::new(), Vec::new());
    // Spot nodes are subject to rules of their own, which a mixed set would escape.
    for capacity_type in [CapacityType::OnDemand, CapacityType::Spot] {
        let group: Vec<&Candidate> =
            candidates.iter().filter(|candidate| candidate.capacity_type == capacity_type).collect();
        let top = affordable(group.iter().copied(), budgets, LARGEST);
        let sizes = || {
            std::iter::successors(Some(top.len()), |size| Some(size.div_ceil(2).min(size.saturating_sub(1))))
                .take_while(|size| *size > 1)
        };
        // A few nodes that stay can take many pods, so three quarters may gain more than all.
        let most = Some(top.len() * 3 / 4).filter(|size| *size > 1);
        leaders.extend(most.into_iter().chain(sizes()).map(|size| top[..size].to_vec()));
        singles.extend(group.iter().map(|candidate| vec![*candidate]));
        for size in sizes() {
            others.extend(
                (size..group.len())
                    .step_by(size)
                    .map(|first| affordable(group[first..].iter().copied(), budgets, size)),
            );
        }
        for _ in 0..(4 * group.len()).min(MOST_DRAWS) * usize::from(top.len() > 1) {
            let size = rng.usize(2..=top.len().min(LARGEST_DRAW));
            // Squaring favours the wasteful.
            let mut drawn: Vec<usize> = (0..size).map(|_| (rng.f64().powi(2) * group.len() as f64) as usize).collect();
            drawn.sort_unstable();
            drawn.dedup();
            others.push(affordable(drawn.into_iter().filter_map(|index| group.get(index).copied()), budgets, size));
        }
    }
    let mut seen = HashSet::new();
    let sets = leaders.into_iter().chain(singles).chain(others).map(|members| {
        let mut digests: Vec<u64> = members.iter().map(|candidate| candidate.digest).collect();
        digests.sort_unstable();
        Set { digest: digest(digests), members }
    });
    sets.filter(|set| !set.members.is_empty() && seen.insert(set.digest)).collect()
}

/// For each pool that has more candidates than budget: one node too many, and twice that. Each comes with its pool.
pub fn over_budget<'c>(candidates: &'c [Candidate], budgets: &[usize]) -> Vec<(usize, Set<'c>)> {
    let mut sets = Vec::new();
    for (pool, left) in budgets.iter().enumerate().filter(|(_, left)| (1..LARGEST_DRAW).contains(*left)) {
        for capacity_type in [CapacityType::OnDemand, CapacityType::Spot] {
            let group: Vec<&Candidate> =
                candidates.iter().filter(|it| (it.pool, it.capacity_type) == (pool, capacity_type)).collect();
            let mut sizes = vec![left + 1, group.len().min(2 * left + 2)];
            sizes.dedup();
            let prefixes = sizes.into_iter().filter(|size| size > left).filter_map(|size| group.get(..size));
            sets.extend(prefixes.map(|members| (pool, Set { members: members.to_vec(), digest: 0 })));
        }
    }
    sets
}

fn affordable<'c>(
    candidates: impl Iterator<Item = &'c Candidate>,
    budgets: &[usize],
    most: usize,
) -> Vec<&'c Candidate> {
    let mut left = budgets.to_vec();
    let spend =
        |candidate: &&Candidate| left[candidate.pool].checked_sub(1).map(|rest| left[candidate.pool] = rest).is_some();
    candidates.filter(spend).take(most).collect()
}
