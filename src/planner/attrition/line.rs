//! The order in which nodes should empty.

use ahash::{HashMap, HashMapExt};
use tenon_api::keys;
use tenon_model::{DeletionCosts, Node, Owner, Pool, Snapshot, Stage};
use tenon_provider::Resources;

use super::has_own;
use crate::census::{Census, Member};
use crate::commitments::{Ledger, Usage};
use crate::config::Config;
use crate::cost::{self, PriceList};
use crate::disruption::{self, Reason};

/// A pod that no scale-down will take is worth this share of the price of its pool's average node, on top.
const LASTING_POD: f64 = 0.15;
/// These are shares of a node's own price. It counts as less for each of its first two taints, so that two do not take turns.
const HEAD_START: f64 = 0.1;
/// One that has a pod which has just moved counts as more, as no move will finish it off.
const HAS_MOVED_POD: f64 = 0.5;
/// And so much more if it has all of a workload.
const FALL_NEEDED: f64 = 0.3;

/// From 0 to 1. The fewer replicas a workload has, the further demand must fall to take one.
fn endurance(Member { pod, workload }: &Member, census: &Census) -> f64 {
    if matches!(pod.owner, Owner::Other(_)) { census.replicas(*workload).sqrt().recip() } else { 1.0 }
}

/// The share by which every workload would have to shrink for all of these pods to go.
fn fall_needed<'a>(members: impl Iterator<Item = &'a Member<'a>>, census: &Census) -> f64 {
    let mut workloads: Vec<usize> = members.map(|member| member.workload).collect();
    workloads.sort_unstable();
    let share = |pods: &[usize]| pods.iter().map(|workload| census.replicas(*workload).recip()).sum();
    workloads.chunk_by(usize::eq).map(share).fold(0.0, f64::max)
}

fn mean_price(snapshot: &Snapshot, pool: &Pool) -> f64 {
    let prices: Vec<f64> = snapshot.nodes_of(pool).filter_map(|node| Some(snapshot.price_of(node)?.0 as f64)).collect();
    prices.iter().sum::<f64>() / prices.len() as f64
}

/// Nothing is written until demand has been seen to change. A restart forgets that, and the marks tell of it.
pub fn is_wanted(snapshot: &Snapshot, costs: &DeletionCosts, config: &Config) -> bool {
    let only_reports = [Reason::Empty, Reason::Underutilized].iter().any(|it| config.policy.report_only.contains(it));
    let has_shifted = snapshot.pools.iter().any(|pool| pool.demand.has_shifted());
    config.attrition && !only_reports && (has_shifted || has_own(costs) || snapshot.nodes.iter().any(Node::is_spare))
}

/// The nodes that attrition may empty, the first to go first.
pub fn of(snapshot: &Snapshot, census: &Census, config: &Config) -> Vec<usize> {
    let (ledger, mut price_lists) = (Ledger::new(snapshot), HashMap::new());
    // What its pods are worth for each dollar that it costs, and how hard they are to be rid of.
    let mut usefulness = |node: &Node, members: &[Member]| {
        let pool =
            snapshot.pool_of(node).filter(|pool| pool.empty_after.is_some() && snapshot.pause_of(node).is_none())?;
        if node.stage == Stage::Leaving {
            return Some(f64::NEG_INFINITY);
        }
        disruption::disruptable(snapshot, node)
            .filter(|_| node.is_open() && !disruption::is_protected(snapshot, node))?;
        let bought = node.claim.as_ref()?.offering()?;
        let capacity_type = bought.capacity_type;
        let (prices, mean) = (price_lists.entry((&pool.name, capacity_type)))
            .or_insert_with(|| (PriceList::new(pool, capacity_type), mean_price(snapshot, pool)));
        // A Job's pod ends by itself, wherever its node stands.
        let staying = members.iter().filter(|member| !matches!(member.pod.owner, Owner::Job(_)));
        let requests: Resources = staying.clone().map(|member| &member.pod.shape.requests).sum();
        // While a commitment has some left, nothing is saved by a node of its that goes.
        let (known, offering) = pool.nearest_offering(&bought)?;
        let paid = ledger.clone().charge(&[Usage::new(snapshot, known, offering)]).into_iter().sum();
        let price = cost::of_node(paid, config.planner) as f64;
        let lasting = staying.clone().map(|member| endurance(member, census)).sum::<f64>() * LASTING_POD * *mean;
        let has_moved = staying.clone().any(|member| pool.evictions.is_successor(member.pod, snapshot.now));
        let record = node.record.as_ref()?;
        let head_start =
            [keys::NEXT_TO_EMPTY, keys::SPARE].iter().filter(|key| record.has_taint(key)).count() as f64 * HEAD_START;
        let stubbornness = fall_needed(staying, census) * FALL_NEEDED + f64::from(has_moved) * HAS_MOVED_POD;
        Some((prices.worth(&requests) + lasting) / price + stubbornness - head_start)
    };
    let mut line: Vec<(f64, usize)> = snapshot
        .nodes
        .iter()
        .enumerate()
        .filter_map(|(index, node)| Some((usefulness(node, &census.by_node[index])?, index)))
        .collect();
    line.sort_by(|a, b| a.0.total_cmp(&b.0));
    line.into_iter().map(|(_, index)| index).collect()
}
