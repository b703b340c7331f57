//! Finds the nodes that may be consolidated, what moving each must save, and how much each wastes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_api::node_pool::ConsolidationPolicy;
use tenon_api::{duration, keys};
use tenon_model::{Node, Pod, Pool, Snapshot};
use tenon_provider::CapacityType;

use super::digest;
use crate::census::Census;
use crate::config::Config;
use crate::cost::{self, Payback, PriceList};
use crate::disruption::blockers::blocker;
use crate::disruption::budgets::Budgets;
use crate::disruption::obstacle::Obstacle;
use crate::disruption::{Reason, Settings, disruptable, drifted, local_data, retry_delay, rounds};
use crate::provision::{assign, buffers};

pub const NOT_WORTH_IT: &str = "no move that was tried saves enough to be worth its evictions";
/// Under `Balanced`: the share of the pool's price that is saved, over the share of its disruption cost.
const LEAST_BALANCE: f64 = 0.5;

pub struct Candidate {
    pub node: usize,
    pub pool: usize,
    pub capacity_type: CapacityType,
    pub price: i64,
    pub is_price_guessed: bool,
    /// The most that its pods may cost elsewhere for the move to be worth it.
    pub allowance: i64,
    /// Equal for nodes that a trial could not tell apart.
    pub digest: u64,
    /// An estimate of what it could save, in multiples of what it must.
    promise: f64,
}

/// The node's pool, if that consolidates nodes which are in use. As for Karpenter, pods that cost nothing to
/// evict leave a node as good as empty.
pub fn pool_of<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<&'a Pool> {
    let consolidates = |pool: &&Pool| {
        let is_cautious = pool.source.spec.disruption.consolidation_policy == ConsolidationPolicy::WhenEmpty;
        pool.empty_after.is_some() && (!is_cautious || (!node.is_empty() && cost::disruption(node) <= 1.0))
    };
    disruptable(snapshot, node).filter(consolidates)
}

/// What keeps a node out of the search, budgets aside.
pub fn obstacle(snapshot: &Snapshot, node: &Node, pool: &Pool, settings: Settings) -> Option<Obstacle> {
    let wait = pool.empty_after.unwrap_or_default().max(settings.settle_time);
    if let Some(pause) = Obstacle::pause(snapshot, node) {
        Some(pause)
    } else if let Some(blocker) = blocker(snapshot, node) {
        Some(Obstacle::Blocked(blocker))
    } else if node.record.as_ref().is_some_and(|record| !record.ready || record.hold().is_some()) {
        Some(Obstacle::other("it is held or not Ready"))
    } else if let Some(why) = local_data(node).or_else(|| retry_delay(snapshot, node)) {
        Some(why)
    } else if !duration::has_passed(wait, node.quiet_since(), snapshot.now)
        || node.workload_pods().any(|pod| pod.is_stopping(snapshot.now))
    {
        Some(Obstacle::Other(format!("its pods have changed in the last {}s", wait.as_secs())))
    } else if let Some(pod) = moved_lately(snapshot, node, pool) {
        Some(Obstacle::Other(format!("{} has been moved in the last hour", pod.id())))
    } else if let Some(until) = growth_until(node).filter(|until| snapshot.now < *until) {
        Some(Obstacle::Other(format!("its room is kept for growth until {until}")))
    } else if snapshot.price_of(node).is_none() {
        Some(Obstacle::other("its price is not known"))
    } else {
        None
    }
}

/// Straight after a burst or a collapse, such a pod only costs more.
fn moved_lately<'a>(snapshot: &Snapshot, node: &'a Node, pool: &Pool) -> Option<&'a Arc<Pod>> {
    node.workload_pods().find(|pod| !pool.demand.is_new(snapshot.now) && pool.evictions.is_successor(pod, snapshot.now))
}

fn growth_until(node: &Node) -> Option<Timestamp> {
    node.claim.as_ref()?.time(keys::GROWTH_UNTIL)
}

/// The nodes whose room pending pods are counting on.
pub fn awaited(snapshot: &Snapshot) -> HashSet<&str> {
    let seats = assign::assign(snapshot).seats.into_iter().filter(|seat| !snapshot.pending[seat.workload].is_buffer());
    seats.map(|seat| snapshot.nodes[seat.node].name.as_str()).collect()
}

/// The candidates, most promising first, and the names of the other nodes with why they are not.
pub fn survey(snapshot: &Snapshot, config: &Config, budgets: &Budgets) -> (Vec<Candidate>, Vec<(String, Obstacle)>) {
    let (settings, census) = (Settings::of(config), Census::new(snapshot));
    let (mut candidates, mut kept) = (Vec::new(), Vec::new());
    let mut price_lists = HashMap::new();
    let mut totals = HashMap::new();
    let (awaited, homes) = (awaited(snapshot), buffers::homes(snapshot));
    let mut outdated: HashSet<usize> = drifted(snapshot).into_iter().map(|(index, _)| index).collect();
    outdated.retain(|_| !config.policy.report_only.contains(&Reason::Drifted));
    let rolling = rounds::awaited(snapshot, budgets, &outdated);
    for (index, node) in snapshot.nodes.iter().enumerate() {
        let is_used = node.workload_pods().next().is_some() || homes.contains(&index);
        let Some(pool) = pool_of(snapshot, node).filter(|_| is_used) else { continue };
        let is_closed = budgets.allowance(pool, Reason::Underutilized) == Some(0);
        let closure = || budgets.check(node, pool, Reason::Underutilized).err().filter(|_| is_closed);
        let expectation =
            || awaited.contains(node.name.as_str()).then(|| Obstacle::other("pending pods are counting on its room"));
        let replacement = || {
            let is_next = outdated.contains(&index) && budgets.left(pool, Reason::Drifted) > 0;
            is_next.then(|| Obstacle::other("it has drifted, and its replacement comes first"))
        };
        let round = || {
            let is_rolling = rolling.contains(pool.name.as_str());
            is_rolling.then(|| Obstacle::other("other nodes of its pool are due to be replaced, and come first"))
        };
        let obstacle = closure().or_else(|| obstacle(snapshot, node, pool, settings));
        if let Some(why) = obstacle.or_else(expectation).or_else(replacement).or_else(round) {
            kept.push((node.name.clone(), why));
            continue;
        }
        let offering = node.claim.as_ref().and_then(|claim| claim.offering());
        let (Some(offering), Some(price), 1..) =
            (offering, snapshot.price_of(node), budgets.left(pool, Reason::Underutilized))
        else {
            continue;
        };
        let price = cost::of_node(price, settings.planner) as f64;
        let Payback { saving: mut required, overlap } = Payback::new(snapshot, node, pool, &census, config);
        if pool.source.spec.disruption.consolidation_policy == ConsolidationPolicy::Balanced {
            let (pool_price, pool_cost) = *totals.entry(&pool.name).or_insert_with(|| pool_totals(snapshot, pool));
            required = required.max(LEAST_BALANCE * pool_price * cost::disruption(node) / pool_cost);
        }
        let price_list = price_lists
            .entry((&pool.name, offering.capacity_type))
            .or_insert_with(|| PriceList::new(pool, offering.capacity_type));
        let worth = price_list.worth(&node.workload_pods().map(|pod| &pod.shape.requests).sum());
        let pods = node
            .workload_pods()
            .map(|pod| digest((&pod.namespace, pod.workload(), &pod.shape.requests)))
            .fold(0, u64::wrapping_add);
        let allowance = (price - required) / (1.0 + overlap);
        if allowance <= 0.0 {
            kept.push((node.name.clone(), Obstacle::other(NOT_WORTH_IT)));
            continue;
        }
        // What was ruled out is tried again once the price of its evictions has halved.
        let threshold = (price - allowance).log2() as i64;
        let contents = digest((&pool.name, &offering, pods));
        candidates.push(Candidate {
            node: index,
            pool: snapshot.pool_index(pool),
            capacity_type: offering.capacity_type,
            price: price as i64,
            is_price_guessed: pool.guesses().prices.contains(&offering),
            allowance: allowance as i64,
            digest: digest((contents, threshold)),
            promise: (price - worth.min(price)) / required,
        });
    }
    candidates.sort_by(|a, b| b.promise.total_cmp(&a.promise));
    (candidates, kept)
}

fn pool_totals(snapshot: &Snapshot, pool: &Pool) -> (f64, f64) {
    let price = snapshot.nodes_of(pool).filter_map(|node| snapshot.price_of(node)).map(|price| price.0 as f64).sum();
    (price, snapshot.nodes_of(pool).map(cost::disruption).sum())
}
