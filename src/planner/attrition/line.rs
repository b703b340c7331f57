//! The order in which nodes should empty.

use std::collections::HashMap;

use tenon_api::keys;
use tenon_model::{DeletionCost, DeletionCosts, Node, Owner, Snapshot, Stage};
use tenon_provider::Resources;

use crate::config::Config;
use crate::cost::{self, PriceList, Replicas};
use crate::disruption::{self, Reason};

/// These are shares of a node's price. A pod that no scale-down will take makes its node this much more useful.
const LASTING_POD: f64 = 0.1;
/// A node that is spare already counts as this much less, so that two do not take turns.
const HEAD_START: f64 = 0.1;

/// Nothing is written until demand has been seen to change. A restart forgets that, and the marks tell of it.
fn has_begun(snapshot: &Snapshot, costs: &DeletionCosts) -> bool {
    snapshot.pools.iter().any(|pool| pool.demand.has_shifted())
        || costs.values().any(|cost| matches!(cost, DeletionCost::Tenons(_)))
        || snapshot.nodes.iter().flat_map(|node| &node.record).any(|record| record.has_taint(keys::SPARE))
}

/// The nodes that attrition may empty, the first to go first.
pub fn of(snapshot: &Snapshot, costs: &DeletionCosts, config: &Config) -> Vec<usize> {
    let only_reports = [Reason::Empty, Reason::Underutilized].iter().any(|it| config.policy.report_only.contains(it));
    if !config.attrition || only_reports || !has_begun(snapshot, costs) {
        return Vec::new();
    }
    let (replicas, mut price_lists) = (Replicas::new(snapshot), HashMap::new());
    // What its pods are worth, for each dollar that it costs.
    let mut usefulness = |node: &Node| {
        let pool = snapshot.pool_of(node).filter(|pool| pool.empty_after.is_some())?;
        if node.stage == Stage::Leaving {
            return Some(f64::NEG_INFINITY);
        }
        disruption::disruptable(snapshot, node)
            .filter(|_| node.is_open() && !disruption::is_protected(snapshot, node))?;
        let capacity_type = node.claim.as_ref()?.offering()?.capacity_type;
        let prices =
            price_lists.entry((&pool.name, capacity_type)).or_insert_with(|| PriceList::new(pool, capacity_type));
        // A Job's pod ends by itself, wherever its node stands.
        let staying =
            node.workload_pods().filter(|pod| pod.deleted_at.is_none() && !matches!(pod.owner, Owner::Job(_)));
        let requests: Resources = staying.clone().map(|pod| &pod.shape.requests).sum();
        let price = cost::of_node(snapshot.price_of(node)?, config.planner) as f64;
        let lasting = staying.filter(|pod| !matches!(pod.owner, Owner::Other(_)) || replicas.is_lone(pod)).count();
        let head_start = if node.record.as_ref()?.has_taint(keys::SPARE) { HEAD_START } else { 0.0 };
        Some(prices.worth(&requests) / price + lasting as f64 * LASTING_POD - head_start)
    };
    let mut line: Vec<(f64, usize)> =
        snapshot.nodes.iter().enumerate().filter_map(|(index, node)| Some((usefulness(node)?, index))).collect();
    line.sort_by(|a, b| a.0.total_cmp(&b.0));
    line.into_iter().map(|(_, index)| index).collect()
}
