//! The part of a plan's report that is about the nodes which exist already.

use serde::Serialize;
use tenon_model::{Snapshot, Stage};
use tenon_planner::Options;
use tenon_planner::provision::review::{self, Comparison, Crowding, Repair};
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
    pub stuck_daemons: Vec<StuckDaemon>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Replacement>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fresh {
    pub nodes: Vec<NewNode>,
    pub fixed_nodes: usize,
    pub unplaced: Vec<Unplaced>,
    pub price_per_hour: Price,
    pub lower_bound_per_hour: Price,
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
    pub fn new(snapshot: &Snapshot, options: Options) -> Option<Self> {
        let comparison = (!snapshot.nodes.is_empty()).then(|| Comparison::new(snapshot, options))?;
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
                unplaced: Unplaced::all(&comparison.emptied, &comparison.plan),
                price_per_hour: comparison.fresh_price(),
                lower_bound_per_hour: comparison.lower_bound(),
            },
            stuck_daemons: (0..snapshot.daemons.len())
                .filter_map(|index| StuckDaemon::new(snapshot, index, &crowded))
                .collect(),
            repair: Repair::new(snapshot, &crowded, options).map(|repair| Replacement::new(snapshot, &repair)),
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
    fn new(snapshot: &Snapshot, Repair { replaced, after, plan }: &Repair) -> Self {
        let staying = after.nodes.iter().filter(|node| node.stage != Stage::Leaving);
        Self {
            replaced_nodes: replaced.iter().map(|index| snapshot.nodes[*index].name.clone()).collect(),
            nodes: NewNode::all(after, plan),
            unplaced: Unplaced::all(after, plan),
            price_per_hour: [tenon_planner::commitments::bill(after, staying), plan.price()].into_iter().sum(),
        }
    }
}
