//! Splits what a fresh plan would save into what consolidation may reach, and what is blocked.

use std::collections::BTreeMap;

use tenon_model::{Node, Snapshot, Stage};
use tenon_provider::Price;

use super::budgets::Budgets;
use super::restraints::{Restraint, restraints};
use crate::config::Config;
use crate::options::Options;
use crate::provision::review::{Comparison, pool_of, price_of};

/// Keeping the nodes of some pods that have no place can leave others with none.
const MOST_PLANS: usize = 3;

/// What keeps each node as it is, by its name.
pub type Kept = BTreeMap<String, Vec<Restraint>>;

pub struct Savings {
    /// With only the nodes that nothing restrains planned afresh. It is never dearer than today.
    pub reachable: Comparison,
    pub kept: Kept,
    /// How much less it would be with no restraint.
    pub blocked: Price,
}

impl Savings {
    pub fn new(snapshot: &Snapshot, config: &Config) -> Self {
        let (reachable, kept) = reachable(snapshot, config);
        let is_stuck = |node: &&Node| {
            pool_of(snapshot, node).is_none_or(|pool| pool.blocker().is_some())
                || node.workload_pods().any(|pod| pod.shape.has_local_data())
        };
        let stuck = snapshot.nodes.iter().filter(|node| kept.contains_key(&node.name)).filter(is_stuck);
        let mut stuck: Kept = stuck.map(|node| (node.name.clone(), Vec::new())).collect();
        let unrestrained = (stuck.len() < kept.len()).then(|| whole_plan(snapshot, config.planner, &mut stuck));
        let blocked = unrestrained.map_or(0, |plan| (reachable.fresh_price().0 - plan.fresh_price().0).max(0));
        Self { reachable, kept, blocked: Price(blocked) }
    }
}

/// The first two fields of [`Savings`], for one plan less.
pub fn reachable(snapshot: &Snapshot, config: &Config) -> (Comparison, Kept) {
    let budgets = Budgets::new(snapshot);
    let priced = snapshot.nodes.iter().filter(|it| it.stage != Stage::Leaving && price_of(snapshot, it).is_some());
    let restrained = priced.map(|node| (node.name.clone(), restraints(snapshot, &budgets, node, &config.policy)));
    let mut kept: Kept = restrained.filter(|(_, found)| !found.is_empty()).collect();
    (whole_plan(snapshot, config.planner, &mut kept), kept)
}

/// A plan in which every pod has a place. The nodes of those that find none are added to `kept`.
fn whole_plan(snapshot: &Snapshot, options: Options, kept: &mut Kept) -> Comparison {
    for _ in 0..MOST_PLANS {
        let comparison = Comparison::keeping(snapshot, options, |node| kept.contains_key(&node.name));
        if comparison.plan.unplaced.is_empty() {
            if comparison.fresh_price() > comparison.price {
                break;
            }
            return comparison;
        }
        for pod in comparison.plan.unplaced.iter().filter_map(|it| comparison.emptied.pending[it.workload].pods.first())
        {
            let restraint = Restraint::of_pod(pod, format!("no other place for {}", pod.owner_id()));
            kept.entry(pod.node.clone().unwrap_or_default()).or_default().push(restraint);
        }
    }
    Comparison::keeping(snapshot, options, |_| true)
}
