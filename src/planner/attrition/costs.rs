//! Gives pods the deletion costs that make a ReplicaSet scale down along the line.

use std::cmp::Reverse;
use std::sync::Arc;

use ahash::{HashMap, HashMapExt, HashSet};
use tenon_model::{DeletionCost, DeletionCosts, Node, NodeLabels, Owner, Pod, Preference, Snapshot};
use tenon_provider::labels;

use crate::census::{Census, Member};

/// Only the next pods to go get a cost: one in so many.
const ONE_IN: usize = 3;
/// Left between new costs, so that a pod can come between two others with no write to either.
const GAP: i32 = 64;
/// Karpenter reads the same annotation, and weighs a pod less than 1% less for this.
const LOWEST: i32 = -1_000_000;

struct Replica<'a> {
    pod: &'a Arc<Pod>,
    node: usize,
    /// Its node's place in the line, or `usize::MAX`.
    place: usize,
    cost: Option<DeletionCost>,
    /// For each spread, how many pods its domain will have once it has gone.
    left_behind: Vec<usize>,
}

/// Each node's value for a label, as a number. A label is read when it is first asked for.
struct Domains<'a> {
    nodes: &'a [Node],
    by_key: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Domains<'a> {
    fn of(&mut self, key: &'a str) -> &[usize] {
        self.by_key.entry(key).or_insert_with(|| {
            let mut first = HashMap::new();
            self.nodes.iter().enumerate().map(|(index, node)| *first.entry(node.label(key)).or_insert(index)).collect()
        })
    }
}

/// Those of the pods that are next to go come first.
pub fn changes(
    snapshot: &Snapshot,
    census: &Census,
    line: &[usize],
    costs: &DeletionCosts,
) -> Vec<(Arc<Pod>, Option<i32>)> {
    let costs: HashMap<(&str, &str), DeletionCost> =
        costs.iter().map(|((namespace, name), cost)| ((namespace.as_str(), name.as_str()), *cost)).collect();
    let mut places = vec![usize::MAX; snapshot.nodes.len()];
    line.iter().enumerate().for_each(|(place, index)| places[*index] = place);
    let mut workloads: Vec<_> = census.workloads.iter().map(|(id, _)| (id, Vec::new())).collect();
    for (node, (members, place)) in census.by_node.iter().zip(places).enumerate() {
        for Member { pod, workload } in members.iter().filter(|it| matches!(it.pod.owner, Owner::Other(_))) {
            let cost = costs.get(&(pod.namespace.as_str(), pod.name.as_str())).copied();
            workloads[*workload].1.push(Replica { pod, node, place, cost, left_behind: Vec::new() });
        }
    }
    workloads.retain(|(_, replicas)| !replicas.is_empty());
    workloads.sort_unstable_by_key(|(id, _)| *id);
    let (mut changes, mut domains) = (Vec::new(), Domains { nodes: &snapshot.nodes, by_key: HashMap::new() });
    for (_, mut replicas) in workloads {
        let count = put_in_order(&mut replicas, &mut domains);
        let wanted = keeping_what_fits(&replicas[..count]);
        for (position, replica) in replicas.iter().enumerate() {
            let wanted = wanted.get(position).copied();
            if wanted != replica.own_cost() {
                changes.push((position, replica.pod.clone(), wanted));
            }
        }
    }
    changes.sort_by_key(|(position, ..)| *position);
    changes.into_iter().map(|(_, pod, cost)| (pod, cost)).collect()
}

impl Replica<'_> {
    fn own_cost(&self) -> Option<i32> {
        match self.cost? {
            DeletionCost::Tenons(cost) => Some(cost),
            DeletionCost::Users(_) => None,
        }
    }
}

/// The labels that these replicas are to stay spread over, the one with the most domains first.
fn spread_keys<'a>(replicas: &[Replica<'a>], domains: &mut Domains<'a>) -> Vec<&'a str> {
    let Some(placement) = replicas.first().map(|replica| &replica.pod.shape.placement) else { return Vec::new() };
    let preferred = placement.preferences.iter().filter_map(|preference| match preference {
        Preference::Spread(spread) => Some(&spread.key),
        Preference::AntiAffinity(term) => Some(&term.key),
        Preference::Affinity(_) | Preference::Node(_) => None,
    });
    let required = placement.spread.iter().map(|spread| &spread.key);
    let mut keys: Vec<&str> = required.chain(preferred).map(String::as_str).collect();
    keys.sort_by_cached_key(|key| {
        let domains = domains.of(key);
        Reverse(replicas.iter().map(|replica| domains[replica.node]).collect::<HashSet<_>>().len())
    });
    keys
}

/// Puts the replicas in the order in which they should go, and returns how many of them are to have a cost.
fn put_in_order<'a>(replicas: &mut [Replica<'a>], domains: &mut Domains<'a>) -> usize {
    // A user who has ranked one pod has ranked them all.
    if replicas.iter().any(|replica| matches!(replica.cost, Some(DeletionCost::Users(_)))) {
        return 0;
    }
    replicas.sort_by_key(|replica| (replica.place, replica.own_cost().unwrap_or(0)));
    // The fullest domain gives first. With no spread over zones, a workload still keeps its last pod in each.
    let keys = spread_keys(replicas, domains);
    let last_in_zone = (!keys.contains(&labels::ZONE)).then_some((labels::ZONE, 1));
    for (key, most) in last_in_zone.into_iter().chain(keys.into_iter().map(|key| (key, usize::MAX))) {
        let (domains, mut counts) = (domains.of(key), HashMap::<usize, usize>::new());
        for replica in replicas.iter_mut().rev() {
            let count = counts.entry(domains[replica.node]).or_default();
            replica.left_behind.push(most.min(*count));
            *count += 1;
        }
        replicas.sort_by_key(|replica| Reverse(replica.left_behind.last().copied()));
    }
    let next = &replicas[..replicas.len().div_ceil(ONE_IN).min(replicas.len() - 1)];
    next.iter().rposition(|replica| replica.place != usize::MAX).map_or(0, |last| last + 1)
}

/// Costs below zero that rise along the replicas, and differ from those of today as little as may be.
fn keeping_what_fits(replicas: &[Replica]) -> Vec<i32> {
    // Between replicas of one turn the order does not matter.
    let turns: Vec<(usize, &[usize])> = replicas.iter().map(|replica| (replica.place, &*replica.left_behind)).collect();
    let assign = |present: &dyn Fn(usize) -> Option<i32>| {
        let (mut costs, mut ceiling, mut lowest) = (vec![0; turns.len()], 0, 0);
        for position in (0..turns.len()).rev() {
            if turns.get(position + 1) != Some(&turns[position]) {
                ceiling = lowest;
            }
            let next = position.checked_sub(1).and_then(present).filter(|next| *next < ceiling - 1);
            let between = || next.map_or(ceiling.saturating_sub(GAP), |next| next.midpoint(ceiling).max(ceiling - GAP));
            costs[position] = present(position).filter(|cost| *cost < ceiling).unwrap_or_else(between);
            lowest = lowest.min(costs[position]);
        }
        (lowest, costs)
    };
    match assign(&|position| replicas[position].own_cost().filter(|cost| *cost >= LOWEST)) {
        (LOWEST.., costs) => costs,
        _ => assign(&|_| None).1,
    }
}
