//! Finds the nodes that may be consolidated, what moving each must save, and how much each wastes.

use std::collections::{HashMap, HashSet};

use tenon_api::duration;
use tenon_api::node_pool::ConsolidationPolicy;
use tenon_model::{Node, Pod, Pool, Snapshot};
use tenon_provider::{CapacityType, InstanceType, Resources};

use super::digest;
use crate::disruption::blockers::blocker;
use crate::disruption::budgets::Budgets;
use crate::disruption::obstacle::Obstacle;
use crate::disruption::{Reason, Settings, disruptable, local_data, retry_delay};
use crate::node_options;
use crate::provision::assign;

/// A move must save this share of its nodes' price, and this much an hour for each eviction.
const LEAST_SAVING: f64 = 0.03;
const PRICE_OF_AN_EVICTION: f64 = 0.0004;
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

/// The node's pool, if that consolidates nodes which are in use.
pub fn pool_of<'a>(snapshot: &'a Snapshot, node: &Node) -> Option<&'a Pool> {
    let consolidates = |pool: &&Pool| {
        pool.empty_after.is_some() && pool.source.spec.disruption.consolidation_policy != ConsolidationPolicy::WhenEmpty
    };
    disruptable(snapshot, node).filter(consolidates).filter(|_| node.workload_pods().next().is_some())
}

/// What keeps a node out of the search, budgets aside.
pub fn obstacle(snapshot: &Snapshot, node: &Node, pool: &Pool, settings: Settings) -> Option<Obstacle> {
    let wait = pool.empty_after.unwrap_or_default().max(settings.settle_time);
    if let Some(blocker) = blocker(snapshot, node) {
        Some(Obstacle::Blocked(blocker))
    } else if node.record.as_ref().is_some_and(|record| !record.ready || record.hold().is_some()) {
        Some(Obstacle::other("it is held or not Ready"))
    } else if let Some(why) = local_data(node).or_else(|| retry_delay(snapshot, node)) {
        Some(why)
    } else if !duration::has_passed(wait, node.quiet_since(), snapshot.now)
        || node.workload_pods().any(|pod| pod.is_stopping(snapshot.now))
    {
        Some(Obstacle::Other(format!("its pods have changed in the last {}s", wait.as_secs())))
    } else if snapshot.price_of(node).is_none() {
        Some(Obstacle::other("its price is not known"))
    } else {
        None
    }
}

/// The nodes whose room pending pods are counting on.
pub fn awaited(snapshot: &Snapshot) -> HashSet<&str> {
    assign::assign(snapshot).seats.iter().map(|assignment| snapshot.nodes[assignment.node].name.as_str()).collect()
}

/// The candidates, most promising first, and the names of the other nodes with why they are not.
pub fn survey(snapshot: &Snapshot, settings: Settings, budgets: &Budgets) -> (Vec<Candidate>, Vec<(String, Obstacle)>) {
    let (mut candidates, mut kept) = (Vec::new(), Vec::new());
    let mut price_lists = HashMap::new();
    let mut totals = HashMap::new();
    let awaited = awaited(snapshot);
    for (index, node) in snapshot.nodes.iter().enumerate() {
        let Some(pool) = pool_of(snapshot, node) else { continue };
        let is_closed = budgets.allowance(pool, Reason::Underutilized) == Some(0);
        let closure = || budgets.check(node, pool, Reason::Underutilized).err().filter(|_| is_closed);
        let expectation =
            || awaited.contains(node.name.as_str()).then(|| Obstacle::other("pending pods are counting on its room"));
        if let Some(why) = closure().or_else(|| obstacle(snapshot, node, pool, settings)).or_else(expectation) {
            kept.push((node.name.clone(), why));
            continue;
        }
        let offering = node.claim.as_ref().and_then(|claim| claim.offering());
        let (Some(offering), Some(price), 1..) =
            (offering, snapshot.price_of(node), budgets.left(pool, Reason::Underutilized))
        else {
            continue;
        };
        let (price, cost) = ((price.0 + settings.planner.node_cost.0) as f64, disruption_cost(node));
        let mut required = price * LEAST_SAVING + cost * PRICE_OF_AN_EVICTION * 1e9;
        if pool.source.spec.disruption.consolidation_policy == ConsolidationPolicy::Balanced {
            let (pool_price, pool_cost) = *totals.entry(&pool.name).or_insert_with(|| pool_totals(snapshot, pool));
            required = required.max(LEAST_BALANCE * pool_price * cost / pool_cost);
        }
        let price_list = price_lists
            .entry((&pool.name, offering.capacity_type))
            .or_insert_with(|| prices(pool, offering.capacity_type));
        let worth = worth(&node.workload_pods().map(|pod| &pod.shape.requests).sum(), price_list);
        let pods = node
            .workload_pods()
            .map(|pod| digest((&pod.namespace, pod.workload(), &pod.shape.requests)))
            .fold(0, u64::wrapping_add);
        candidates.push(Candidate {
            node: index,
            pool: snapshot.pool_index(pool),
            capacity_type: offering.capacity_type,
            price: price as i64,
            is_price_guessed: pool.guesses().prices.contains(&offering),
            allowance: (price - required) as i64,
            digest: digest((&pool.name, &offering, pods)),
            promise: (price - worth.min(price)) / required,
        });
    }
    candidates.sort_by(|a, b| b.promise.total_cmp(&a.promise));
    (candidates, kept)
}

/// As Karpenter counts it: 1 for the node, and for each pod about 1, by deletion cost and priority.
fn disruption_cost(node: &Node) -> f64 {
    let of_pod = |pod: &Pod| {
        1.0 + f64::from(pod.deletion_cost) / f64::from(1 << 27) + f64::from(pod.shape.priority) / f64::from(1 << 25)
    };
    1.0 + node.workload_pods().map(|pod| of_pod(pod).clamp(0.0, 10.0)).sum::<f64>()
}

fn pool_totals(snapshot: &Snapshot, pool: &Pool) -> (f64, f64) {
    let price = snapshot.nodes_of(pool).filter_map(|node| snapshot.price_of(node)).map(|price| price.0 as f64).sum();
    (price, snapshot.nodes_of(pool).map(disruption_cost).sum())
}

/// The pool's types, each with its lowest price.
fn prices(pool: &Pool, capacity_type: CapacityType) -> Vec<(&InstanceType, f64)> {
    let label_sets = node_options::label_sets(pool, std::iter::empty(), &[]);
    let allowed = node_options::allowed(pool, &label_sets).filter(|node| node.offering.capacity_type == capacity_type);
    let mut prices: Vec<_> = allowed.map(|node| (node.instance_type, node.offering.price.0 as f64)).collect();
    prices.sort_by(|a, b| a.0.name.cmp(&b.0.name).then(a.1.total_cmp(&b.1)));
    prices.dedup_by_key(|(instance_type, _)| &instance_type.name);
    prices
}

/// What these requests would cost if a machine could be bought in any fraction.
fn worth(requests: &Resources, prices: &[(&InstanceType, f64)]) -> f64 {
    let share = |instance_type: &InstanceType| {
        let sold = requests.iter().filter(|(name, _)| !name.starts_with(tenon_model::ATTACHMENTS));
        sold.map(|(name, amount)| amount as f64 / instance_type.allocatable.get(name) as f64).fold(0.0, f64::max)
    };
    prices.iter().map(|(instance_type, price)| price * share(instance_type)).fold(f64::INFINITY, f64::min)
}
