//! The order in which nodes should empty.

use std::sync::Arc;

use ahash::{HashMap, HashMapExt};
use tenon_api::keys;
use tenon_model::{DeletionCost, DeletionCosts, Node, Owner, Pod, Pool, Snapshot, Stage};
use tenon_provider::Resources;

use crate::commitments::{Ledger, Usage};
use crate::config::Config;
use crate::cost::{self, PriceList, Replicas};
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
fn endurance(pod: &Pod, replicas: &Replicas) -> f64 {
    if matches!(pod.owner, Owner::Other(_)) { f64::from(replicas.of(pod)).sqrt().recip() } else { 1.0 }
}

/// The share by which every workload would have to shrink for all of these pods to go.
fn fall_needed<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>, replicas: &Replicas) -> f64 {
    let mut shares = HashMap::<(&str, &str), f64>::new();
    pods.for_each(|pod| {
        *shares.entry((&pod.namespace, pod.workload())).or_default() += f64::from(replicas.of(pod)).recip()
    });
    shares.into_values().fold(0.0, f64::max)
}

fn mean_price(snapshot: &Snapshot, pool: &Pool) -> f64 {
    let prices: Vec<f64> = snapshot.nodes_of(pool).filter_map(|node| Some(snapshot.price_of(node)?.0 as f64)).collect();
    prices.iter().sum::<f64>() / prices.len() as f64
}

/// Nothing is written until demand has been seen to change. A restart forgets that, and the marks tell of it.
fn has_begun(snapshot: &Snapshot, costs: &DeletionCosts) -> bool {
    snapshot.pools.iter().any(|pool| pool.demand.has_shifted())
        || costs.values().any(|cost| matches!(cost, DeletionCost::Tenons(_)))
        || snapshot.nodes.iter().any(Node::is_spare)
}

/// The nodes that attrition may empty, the first to go first.
pub fn of(snapshot: &Snapshot, costs: &DeletionCosts, config: &Config) -> Vec<usize> {
    let only_reports = [Reason::Empty, Reason::Underutilized].iter().any(|it| config.policy.report_only.contains(it));
    if !config.attrition || only_reports || !has_begun(snapshot, costs) {
        return Vec::new();
    }
    let (replicas, ledger, mut price_lists) = (Replicas::new(snapshot), Ledger::new(snapshot), HashMap::new());
    // What its pods are worth for each dollar that it costs, and how hard they are to be rid of.
    let mut usefulness = |node: &Node| {
        let pool =
            snapshot.pool_of(node).filter(|pool| pool.empty_after.is_some() && snapshot.pause_of(node).is_none())?;
        if node.stage == Stage::Leaving {
            return Some(f64::NEG_INFINITY);
        }
        disruption::disruptable(snapshot, node)
            .filter(|_| node.is_open() && !disruption::is_protected(snapshot, node))?;
        let capacity_type = node.claim.as_ref()?.offering()?.capacity_type;
        let (prices, mean) = (price_lists.entry((&pool.name, capacity_type)))
            .or_insert_with(|| (PriceList::new(pool, capacity_type), mean_price(snapshot, pool)));
        // A Job's pod ends by itself, wherever its node stands.
        let staying =
            node.workload_pods().filter(|pod| pod.deleted_at.is_none() && !matches!(pod.owner, Owner::Job(_)));
        let requests: Resources = staying.clone().map(|pod| &pod.shape.requests).sum();
        // While a commitment has some left, nothing is saved by a node of its that goes.
        let (known, offering) = pool.nearest_offering(&node.claim.as_ref()?.offering()?)?;
        let paid = ledger.clone().charge(&[Usage::new(snapshot, known, offering)]).into_iter().sum();
        let price = cost::of_node(paid, config.planner) as f64;
        let lasting = staying.clone().map(|pod| endurance(pod, &replicas)).sum::<f64>() * LASTING_POD * *mean;
        let has_moved = staying.clone().any(|pod| pool.evictions.is_successor(pod, snapshot.now));
        let record = node.record.as_ref()?;
        let head_start =
            [keys::NEXT_TO_EMPTY, keys::SPARE].iter().filter(|key| record.has_taint(key)).count() as f64 * HEAD_START;
        let stubbornness = fall_needed(staying, &replicas) * FALL_NEEDED + f64::from(has_moved) * HAS_MOVED_POD;
        Some((prices.worth(&requests) + lasting) / price + stubbornness - head_start)
    };
    let mut line: Vec<(f64, usize)> =
        snapshot.nodes.iter().enumerate().filter_map(|(index, node)| Some((usefulness(node)?, index))).collect();
    line.sort_by(|a, b| a.0.total_cmp(&b.0));
    line.into_iter().map(|(_, index)| index).collect()
}
