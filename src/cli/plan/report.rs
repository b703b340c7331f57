//! A plan with names in place of indices. This is the JSON that `tenon plan` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tenon_ec2::Catalog;
use tenon_model::{Commitment, Snapshot};
use tenon_planner::commitments::Ledger;
use tenon_planner::{Options, Plan, PlannedNode};
use tenon_provider::{CPU, CapacityType, Price};

use super::fleet::Fleet;
use super::named::{NewNode, Pods, Unplaced, named};
use crate::cli::prices;
use crate::cli::table::count;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub nodes: Vec<NewNode>,
    pub existing_nodes: Vec<ExistingNode>,
    pub unplaced: Vec<Unplaced>,
    pub price_per_hour: Price,
    pub lower_bound_per_hour: Price,
    pub greedy_price_per_hour: Price,
    pub timed_out: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Fleet>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commitments: Vec<CommitmentUse>,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Serialize)]
pub struct ExistingNode {
    pub name: String,
    pub pods: Vec<Pods>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitmentUse {
    pub name: String,
    /// `dollarsPerHour` or `instances`, for the three amounts.
    unit: &'static str,
    amount: f64,
    used: f64,
    used_with_plan: f64,
    #[serde(skip)]
    pub today: String,
    #[serde(skip)]
    pub planned: String,
}

impl CommitmentUse {
    fn all(snapshot: &Snapshot, plan: &Plan) -> Vec<Self> {
        let mut ledger = Ledger::new(snapshot);
        let today = ledger.uses(snapshot);
        ledger.charge_planned(snapshot, &plan.nodes);
        let both = today.into_iter().zip(ledger.uses(snapshot)).map(|((name, commitment, used), (.., planned))| {
            let (unit, number): (_, fn(i64) -> f64) = match commitment {
                Commitment::Instances(_) => ("instances", |count| count as f64),
                Commitment::Dollars(_) => ("dollarsPerHour", |amount| Price(amount).into()),
            };
            Self {
                name: name.to_owned(),
                unit,
                amount: number(commitment.amount()),
                used: number(used),
                used_with_plan: number(planned),
                today: commitment.describe_use(used),
                planned: commitment.describe_use(planned),
            }
        });
        both.collect()
    }
}

impl Report {
    pub fn new(
        snapshot: &Snapshot,
        plan: &Plan,
        cluster: Option<Fleet>,
        catalog: &Catalog,
        options: Options,
        mut warnings: Vec<String>,
        errors: Vec<String>,
    ) -> Self {
        warnings.extend(plan_warnings(snapshot, plan, catalog));
        if !errors.is_empty() {
            warnings.push("this plan leaves out the input that has errors".to_owned());
        }
        let mut seats: BTreeMap<&String, Vec<(usize, u32)>> = BTreeMap::new();
        for assignment in &plan.seats {
            seats
                .entry(&snapshot.nodes[assignment.node].name)
                .or_default()
                .push((assignment.workload, assignment.count));
        }
        Self {
            nodes: NewNode::all(snapshot, plan),
            existing_nodes: seats
                .into_iter()
                .map(|(name, pods)| ExistingNode { name: name.clone(), pods: named(snapshot, &pods) })
                .collect(),
            unplaced: Unplaced::all(snapshot, plan, options),
            price_per_hour: plan.price(),
            lower_bound_per_hour: plan.lower_bound,
            greedy_price_per_hour: plan.greedy_price,
            timed_out: plan.timed_out,
            cluster,
            commitments: CommitmentUse::all(snapshot, plan),
            warnings,
            errors,
        }
    }
}

fn plan_warnings(snapshot: &Snapshot, plan: &Plan, catalog: &Catalog) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    for oversized in &plan.oversized_daemons {
        warnings.insert(format!(
            "DaemonSet {} is left out: {}",
            snapshot.daemons[oversized.daemon].id(),
            oversized.reason
        ));
    }
    let is_unsized = |requests: &tenon_provider::Resources| requests.get(CPU) == 0 && requests.memory == 0;
    let planned = plan.nodes.iter().flat_map(|node| &node.pods);
    let unsized_pods = planned.filter(|(workload, _)| is_unsized(&snapshot.pending[*workload].shape.requests));
    if let pods @ 1.. = unsized_pods.map(|(_, count)| count).sum::<u32>() {
        warnings.insert(format!("no CPU or memory is requested by {}, and so none is planned", count(pods, "pod")));
    }
    let lacks_spot_price = |node: &PlannedNode| {
        node.offering.capacity_type == CapacityType::Spot
            && catalog.shape(&node.offering.instance_type).is_some_and(|shape| shape.spot.is_none())
    };
    if plan.nodes.iter().any(lacks_spot_price) || snapshot.nodes.iter().any(|it| prices::lacks_spot_price(it, catalog))
    {
        warnings.insert(prices::SPOT_AS_ON_DEMAND.to_owned());
    }
    warnings.extend(
        plan.rejected.iter().map(|violation| format!("the checker refused a plan, which is a bug: {violation}")),
    );
    warnings
}
