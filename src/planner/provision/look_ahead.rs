//! Gives new nodes room for the growth that a pool's trend promises.
//!
//! A node for each trickle of pods pays for its daemons again and again. A large one stands partly idle until
//! growth has filled it. This takes the type that costs least for the work that it will do, counting both.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_model::{ATTACHMENTS, NodeLabels, Pool, Preference, Snapshot, Trend};
use tenon_provider::{CapacityType, InstanceType, Resources, labels};

use super::merging::Merger;
use super::pack::alternatives::MOST_TYPES;
use super::pack::variety::{MOST_PRICE_RATIO, SPOT_TYPES, Shortfall};
use super::trickle;
use crate::config::Config;
use crate::cost::{self, PriceList};
use crate::node_options::daemons::Daemons;
use crate::node_options::{self, NodeOption};
use crate::plan::{Growth, Plan, PlannedNode};

/// A trend is expected to bring this many times what its last few shifts have.
const TRENDS_AHEAD: f64 = 6.0;
/// One that has lost speed is near its peak, so it is expected to bring less, by this power of its momentum.
const SLOWING: f64 = 3.0;
/// Room is kept for this share of the time that growth would take to fill it, and no longer than this.
const KEPT_SHARE: f64 = 0.5;
const LONGEST_KEPT: Duration = Duration::from_secs(3600);
/// An alternative type must have this share of the room.
const STAND_IN_SHARE: f64 = 0.8;

/// What one zone of a pool is expected to gain.
struct Forecast {
    /// In the proportions of the pool's pods.
    requests: Resources,
    within: Duration,
}

/// Enlarges at most one node in each zone of each pool, and drops those whose pods then fit on it. A plan stays as it
/// is if no pool is growing.
pub fn enlarge(snapshot: &Snapshot, plan: &mut Plan, config: &Config) -> Vec<Growth> {
    let (daemons, mut trends, mut growths) = (Daemons::new(snapshot), HashMap::new(), Vec::<Growth>::new());
    let mut tried = BTreeSet::new();
    while config.look_ahead
        && let Some(index) = next_to_enlarge(plan, &tried)
    {
        let pool = plan.nodes[index].pool;
        tried.insert((pool, plan.nodes[index].offering.zone.clone()));
        let trend = trends.entry(pool).or_insert_with(|| {
            snapshot.pools[pool].demand.trend(snapshot.now).or_else(|| trickle::trend(snapshot, plan, pool))
        });
        let Some(trend) = trend.as_ref() else { continue };
        let with_room = |node: &PlannedNode| larger(snapshot, &daemons, node, trend, config);
        let may_go = |other: usize| {
            growths.iter().all(|growth| growth.node != other) && is_changeable(snapshot, &plan.nodes[other])
        };
        let Some(merger) = Merger::around(snapshot, plan, index, with_room, may_go) else { continue };
        growths.push(merger.growth);
        growths.iter_mut().for_each(|growth| growth.node = merger.position_of(growth.node));
        *plan = merger.plan;
    }
    growths
}

/// The cheapest node of a pool's zone that has not had its turn. One that is bound to its zone comes first, as it
/// may take the pods of one that is not.
fn next_to_enlarge(plan: &Plan, tried: &BTreeSet<(usize, String)>) -> Option<usize> {
    let mut cheapest: HashMap<(usize, &str), usize> = HashMap::new();
    for (index, node) in plan.nodes.iter().enumerate() {
        let best = cheapest.entry((node.pool, &node.offering.zone)).or_insert(index);
        *best = if node.price < plan.nodes[*best].price { index } else { *best };
    }
    let untried = cheapest.into_iter().filter(|((pool, zone), _)| !tried.contains(&(*pool, (*zone).to_owned())));
    untried.map(|(_, index)| index).min_by_key(|index| (plan.nodes[*index].zones.len(), *index))
}

/// Whether its type may be changed. A replacement has a saving to keep, and so has a node that is paid for already.
fn is_changeable(snapshot: &Snapshot, node: &PlannedNode) -> bool {
    let is_plain = |planned: NodeOption| {
        let known = planned.instance_type;
        !known.is_reserved() && !known.specialised && node.price == planned.offering.price
    };
    NodeOption::of(snapshot, node).is_some_and(is_plain)
        && node.pods.iter().all(|(workload, _)| snapshot.pending[*workload].leaving.is_none())
}

fn scaled(requests: &Resources, factor: f64) -> Resources {
    let [cpu, memory, pods] = [requests.cpu, requests.memory, requests.pods].map(|it| (it as f64 * factor) as i64);
    Resources::new(cpu, memory, pods, 0)
}

impl Forecast {
    fn new(snapshot: &Snapshot, pool: &Pool, zone: &str, trend: &Trend) -> Option<Self> {
        let total = snapshot.requests_in(pool);
        // Room for a device is too dear to buy on a guess.
        if total.extended().any(|(name, _)| !name.starts_with(ATTACHMENTS)) {
            return None;
        }
        let rise = |grown: i64, total: i64| grown as f64 / total.max(1) as f64;
        let rise = rise(trend.growth.cpu, total.cpu).max(rise(trend.growth.memory, total.memory)).min(1.0);
        let zones: BTreeSet<&str> =
            snapshot.staying_in(pool).filter_map(|node| node.label(labels::ZONE)).chain([zone]).collect();
        let requests = scaled(&total, rise * TRENDS_AHEAD * trend.momentum.powf(SLOWING) / zones.len() as f64);
        (requests.pods > 0).then(|| Self { requests, within: trend.lasted.mul_f64(TRENDS_AHEAD) })
    }
}

fn larger(
    snapshot: &Snapshot,
    daemons: &Daemons,
    node: &PlannedNode,
    trend: &Trend,
    config: &Config,
) -> Option<(PlannedNode, Timestamp)> {
    let (pool, planned) = (&snapshot.pools[node.pool], NodeOption::of(snapshot, node)?);
    let workloads = || node.pods.iter().map(|(workload, _)| &snapshot.pending[*workload]);
    if !is_changeable(snapshot, node) {
        return None;
    }
    let forecast = Forecast::new(snapshot, pool, &node.offering.zone, trend)?;
    let prices = PriceList::new(pool, node.offering.capacity_type);
    let mut pods = node.requests.clone();
    pods.subtract(&daemons.overhead(pool, &node.daemons));
    let growth_worth = prices.worth(&forecast.requests);
    // The share of the forecast that a type has room for.
    let taken = |option: &NodeOption| {
        let mut left = option.instance_type.allocatable.clone();
        left.subtract(&node.requests);
        (1.0 / cost::share(&forecast.requests, &left)).min(1.0)
    };
    let cost_of_work = |option: &NodeOption| {
        let taken = taken(option);
        let mut work = pods.clone();
        work.add(&scaled(&forecast.requests, taken));
        // On average, half of the room waits for that share of the forecast's time.
        let idle = growth_worth * taken * taken / 2.0;
        (cost::of_node(option.offering.price, config.planner) as f64 + idle) / prices.worth(&work)
    };
    let suits = |option: &NodeOption| {
        !option.instance_type.specialised
            && node.requests.fits_in(&snapshot.allocatable_for(option.instance_type, &node.requests))
            && daemons.on_new(option).eq(node.daemons.iter().copied())
            && workloads().all(|workload| {
                let keeps = |preference: &Preference| match preference {
                    Preference::Node(term) => {
                        term.iter().all(|wish| option.satisfies(wish) || !planned.satisfies(wish))
                    }
                    Preference::Affinity(_) | Preference::AntiAffinity(_) | Preference::Spread(_) => true,
                };
                workload.shape.is_admitted(option, pool.taints())
                    && workload.shape.placement.preferences.iter().all(keeps)
            })
    };
    let is_here = |option: &NodeOption| {
        option.instance_type.variant() == node.offering.variant()
            && option.offering.zone == node.offering.zone
            && option.offering.capacity_type == node.offering.capacity_type
    };
    let label_sets = [node.labels.clone()];
    let mut options: Vec<NodeOption> = node_options::allowed(pool, &label_sets)
        .filter(|option| is_here(option) && node_options::is_available(snapshot, option) && suits(option))
        .collect();
    options.sort_by_key(|option| option.offering.price);
    let costs = options.iter().map(|option| (cost_of_work(option), option));
    let (_, best) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(_, best)| best.offering.price > node.price)?;

    // Whichever type is launched must have most of that room.
    let share = taken(best);
    let stands_in = |option: &&NodeOption| {
        taken(option) >= share * STAND_IN_SHARE
            && option.offering.price.0 <= best.offering.price.0 * MOST_PRICE_RATIO
            && option.instance_type.name != best.instance_type.name
    };
    let others = options.iter().filter(stands_in);
    let types: Vec<&InstanceType> =
        [best].into_iter().chain(others).take(MOST_TYPES).map(|it| it.instance_type).collect();
    let mut shortfall = Shortfall::of(pool);
    types.iter().for_each(|known| _ = shortfall.add(known));
    let until = snapshot.now.checked_add(forecast.within.mul_f64(KEPT_SHARE * share).min(LONGEST_KEPT)).ok()?;
    let larger = PlannedNode {
        offering: best.instance_type.offering_id(best.offering),
        price: best.offering.price,
        instance_types: types.iter().map(|known| known.name.clone()).collect(),
        zones: [node.offering.zone.clone()].into(),
        ..node.clone()
    };
    let is_varied = node.offering.capacity_type != CapacityType::Spot || types.len() >= SPOT_TYPES;
    (is_varied && shortfall.unmet().is_none()).then_some((larger, until))
}
