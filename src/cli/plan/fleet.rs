//! The part of a plan's report that is about the nodes which exist already.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::{Snapshot, Stage};
use tenon_planner::disruption::savings::{self, Kept};
use tenon_planner::provision::review::{self, Comparison, Crowding, Repair};
use tenon_planner::{Config, Options, commitments, disruption};
use tenon_provider::Price;
use tenon_provider::quantity::QuantityMap;

use super::named::{NewNode, Unplaced};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub priced_nodes: usize,
    pub price_per_hour: Price,
    /// In no pool, or of a type that the catalog lacks.
    pub unpriced_nodes: Vec<String>,
    pub fresh: Fresh,
    pub reachable: Reachable,
    pub drift: Vec<Drifted>,
    pub stuck_daemons: Vec<StuckDaemon>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Replacement>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fresh {
    pub nodes: Vec<NewNode>,
    pub fixed_nodes: usize,
    pub kept_nodes: Vec<KeptNode>,
    pub unplaced: Vec<Unplaced>,
    pub price_per_hour: Price,
    pub lower_bound_per_hour: Price,
}

/// The fresh plan, with every node that consolidation may not take left as it is.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reachable {
    pub price_per_hour: Price,
    pub kept_nodes: Vec<KeptNode>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptNode {
    pub name: String,
    pub price_per_hour: Price,
    pub causes: Vec<String>,
}

impl KeptNode {
    fn all(comparison: &Comparison, kept: &Kept) -> Vec<Self> {
        let snapshot = &comparison.emptied;
        let nodes = || snapshot.nodes.iter().filter(|node| review::price_of(snapshot, node).is_some());
        let priced = nodes().zip(commitments::shares(snapshot, nodes()));
        let each = priced.map(|(node, price_per_hour)| Self {
            name: node.name.clone(),
            price_per_hour,
            causes: kept.get(&node.name).into_iter().flatten().map(|restraint| restraint.name.clone()).collect(),
        });
        each.collect()
    }
}

#[derive(Serialize)]
pub struct Drifted {
    pub reason: &'static str,
    pub message: String,
    pub nodes: Vec<String>,
}

impl Drifted {
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        let mut causes: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (index, drift) in disruption::drifted(snapshot) {
            causes.entry((drift.reason, drift.message)).or_default().push(snapshot.nodes[index].name.clone());
        }
        causes.into_iter().map(|((reason, message), nodes)| Self { reason, message, nodes }).collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StuckDaemon {
    pub daemon_set: String,
    pub requests: QuantityMap,
    /// Where it has no room.
    pub nodes: Vec<String>,
    /// Those of them on which the scheduler would preempt for it.
    pub preempts_on: Vec<String>,
    pub reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    pub replaced_nodes: Vec<String>,
    pub nodes: Vec<NewNode>,
    pub unplaced: Vec<Unplaced>,
    /// Of all priced nodes afterwards.
    pub price_per_hour: Price,
}

impl Fleet {
    /// `None` when there are no nodes.
    pub fn new(snapshot: &Snapshot, config: &Config) -> Option<Self> {
        let options = config.planner;
        let comparison = (!snapshot.nodes.is_empty()).then(|| Comparison::new(snapshot, options))?;
        let (reachable, kept) = savings::reachable(snapshot, config);
        let crowded = review::crowded_daemons(snapshot);
        let staying = snapshot.nodes.iter().filter(|node| node.stage != Stage::Leaving);
        let unpriced = staying.filter(|node| review::price_of(snapshot, node).is_none());
        Some(Self {
            priced_nodes: comparison.nodes,
            price_per_hour: comparison.price,
            unpriced_nodes: unpriced.map(|node| node.name.clone()).collect(),
            fresh: Fresh {
                nodes: NewNode::all(&comparison.emptied, &comparison.plan),
                fixed_nodes: comparison.fixed_nodes,
                kept_nodes: KeptNode::all(&comparison, &kept),
                unplaced: Unplaced::all(&comparison.emptied, &comparison.plan, options),
                price_per_hour: comparison.fresh_price(),
                lower_bound_per_hour: comparison.lower_bound(),
            },
            reachable: Reachable {
                price_per_hour: reachable.fresh_price(),
                kept_nodes: KeptNode::all(&reachable, &kept),
            },
            drift: Drifted::all(snapshot),
            stuck_daemons: (0..snapshot.daemons.len())
                .filter_map(|index| StuckDaemon::new(snapshot, index, &crowded))
                .collect(),
            repair: Repair::new(snapshot, &crowded, options).map(|repair| Replacement::new(snapshot, &repair, options)),
        })
    }
}

impl StuckDaemon {
    pub fn new(snapshot: &Snapshot, index: usize, crowded: &[Crowding]) -> Option<Self> {
        let daemon = &snapshot.daemons[index];
        let crowded: Vec<&Crowding> = crowded.iter().filter(|crowding| crowding.daemon == index).collect();
        let name = |crowding: &&Crowding| snapshot.nodes[crowding.node].name.clone();
        Some(Self {
            daemon_set: daemon.id(),
            requests: daemon.shape.requests.to_quantities(),
            nodes: crowded.iter().map(name).collect(),
            preempts_on: crowded.iter().filter(|crowding| crowding.preempts).map(name).collect(),
            reason: crowded.first()?.describe(snapshot),
        })
    }
}

impl Replacement {
    fn new(snapshot: &Snapshot, Repair { replaced, after, plan }: &Repair, options: Options) -> Self {
        let staying = after.nodes.iter().filter(|node| node.stage != Stage::Leaving);
        Self {
            replaced_nodes: replaced.iter().map(|index| snapshot.nodes[*index].name.clone()).collect(),
            nodes: NewNode::all(after, plan),
            unplaced: Unplaced::all(after, plan, options),
            price_per_hour: [commitments::bill(after, staying), plan.price()].into_iter().sum(),
        }
    }
}
