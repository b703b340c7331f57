//! The one measure of cost: what a node costs, what its pods are worth, and what a move must save.

use std::time::Duration;

use kube::ResourceExt;
use tenon_api::keys;
use tenon_model::{ATTACHMENTS, Node, Owner, Pod, Pool, Snapshot};
use tenon_provider::{CapacityType, InstanceType, Price, Resources};

use crate::census::Census;
use crate::config::Config;
use crate::node_options;
use crate::options::Options;

/// A move must save this share of its nodes' price, beside paying for its evictions.
const LEAST_SAVING: f64 = 0.03;
/// No layout is counted on for longer.
const LONGEST_HORIZON: Duration = Duration::from_secs(8 * 3600);
/// A node that has been quiet for longer promises no more.
const LONGEST_QUIET: Duration = Duration::from_secs(600);
/// While demand rises, the room that a move gives up is soon needed again. While it falls, attrition soon undoes any
/// move but that of a spare node.
const HORIZON_IN_A_TREND: f64 = 0.3;
/// In ordinary evictions: that of a pod which is missed until it is back, and how much more if it has just moved.
const MISSED: f64 = 4.0;
const MOVED_LATELY: f64 = 30.0;
/// A replacement runs beside its node for about this many times as long as it takes to start.
const OVERLAP_IN_STARTS: f64 = 2.0;

/// An instance's price, with what is paid for each host.
pub fn of_node(instance: Price, options: Options) -> i64 {
    instance.0.saturating_add(options.node_cost.0)
}

/// A pool's types with their prices, less those of which another gives more of everything for a dollar.
pub struct PriceList<'a>(Vec<(&'a InstanceType, f64)>);

impl<'a> PriceList<'a> {
    pub fn new(pool: &'a Pool, capacity_type: CapacityType) -> Self {
        let label_sets = node_options::label_sets(pool, std::iter::empty(), &[]);
        let allowed = node_options::allowed(pool, &label_sets)
            .filter(|node| node.offering.capacity_type == capacity_type && !node.instance_type.is_reserved());
        let beats = |(ours, our_price): &(&InstanceType, f64), (theirs, their_price): &(&InstanceType, f64)| {
            let mut sold = theirs.allocatable.beside(&ours.allocatable);
            sold.all(|(theirs, ours)| ours as f64 * their_price >= theirs as f64 * our_price)
        };
        let mut best = Vec::new();
        for entry in allowed.map(|node| (node.instance_type, node.offering.price.0 as f64)) {
            if !best.iter().rev().any(|known| beats(known, &entry)) {
                best.retain(|known| !beats(&entry, known));
                best.push(entry);
            }
        }
        Self(best)
    }

    /// What these requests would cost if a machine could be bought in any fraction.
    pub fn worth(&self, requests: &Resources) -> f64 {
        let cost = |(instance_type, price): &(&InstanceType, f64)| price * share(requests, &instance_type.allocatable);
        self.0.iter().map(cost).fold(f64::INFINITY, f64::min)
    }
}

/// How much of this room the requests take, by the resource that runs out first.
pub fn share(requests: &Resources, room: &Resources) -> f64 {
    let sold = requests.iter().filter(|(name, _)| !name.starts_with(ATTACHMENTS));
    sold.map(|(name, amount)| amount as f64 / room.get(name).max(0) as f64).fold(0.0, f64::max)
}

/// As Karpenter counts it: 1 for the node, and for each pod about 1, by deletion cost and priority.
pub fn disruption(node: &Node) -> f64 {
    1.0 + node.workload_pods().map(|pod| disruption_of(pod)).sum::<f64>()
}

fn disruption_of(pod: &Pod) -> f64 {
    let cost =
        1.0 + f64::from(pod.deletion_cost) / f64::from(1 << 27) + f64::from(pod.shape.priority) / f64::from(1 << 25);
    cost.clamp(0.0, 10.0)
}

/// What it takes for emptying one node to pay back.
pub struct Payback {
    /// The least that must be saved an hour.
    pub saving: f64,
    /// The share of its life in which a replacement runs beside the node.
    pub overlap: f64,
}

impl Payback {
    pub fn new(snapshot: &Snapshot, node: &Node, pool: &Pool, census: &Census, config: &Config) -> Self {
        let weight = |pod: &Pod| {
            let is_stateful = matches!(pod.owner, Owner::StatefulSet(_));
            let kind = if is_stateful || (census.is_lone(pod) && !pod.wants_surge()) { MISSED } else { 1.0 };
            let repeat = if pool.evictions.is_successor(pod, snapshot.now) { MOVED_LATELY } else { 1.0 };
            disruption_of(pod) * kind * repeat
        };
        let evictions = node.workload_pods().map(|pod| weight(pod)).sum::<f64>();
        let hours = horizon(snapshot, node, pool, config).as_secs_f64() / 3600.0;
        let price = of_node(snapshot.price_of(node).unwrap_or_default(), config.planner) as f64;
        let started = node.claim.as_ref().and_then(|claim| {
            Some(claim.true_since(keys::INITIALIZED)?.duration_since(claim.creation_timestamp()?.0).as_secs_f64())
        });
        Self {
            saving: price * LEAST_SAVING + evictions * Price::from(config.eviction_price).0 as f64 / hours,
            overlap: (OVERLAP_IN_STARTS * started.unwrap_or(0.0).max(0.0) / 3600.0 / hours).min(1.0),
        }
    }
}

/// How long a new layout is likely to last. A node that has stood unchanged will go on so for a while, whatever
/// its pool does.
fn horizon(snapshot: &Snapshot, node: &Node, pool: &Pool, config: &Config) -> Duration {
    let Some(steady) = pool.demand.steady_for(snapshot.now) else { return LONGEST_HORIZON };
    let quiet: Duration = snapshot.now.duration_since(node.quiet_since()).try_into().unwrap_or_default();
    let trend = pool.demand.trend(snapshot.now);
    let is_soon_undone = trend.is_some_and(|trend| trend.growth.cpu > 0 || (config.attrition && !node.is_spare()));
    let factor = if is_soon_undone { HORIZON_IN_A_TREND } else { 1.0 };
    steady.max(quiet.min(LONGEST_QUIET)).mul_f64(factor).clamp(Duration::from_secs(1), LONGEST_HORIZON)
}

/// Whether new nodes at this cost still save what any move must.
pub fn still_saves(old: i64, new: i64) -> bool {
    (new as f64) < old as f64 * (1.0 - LEAST_SAVING)
}
