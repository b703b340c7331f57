//! A plan's nodes and pods, with names in place of indices.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use tenon_model::{Snapshot, Workload};
use tenon_planner::provision::explain;
use tenon_planner::{Options, Plan, PlannedNode};
use tenon_provider::quantity::QuantityMap;
use tenon_provider::{Price, labels};

use crate::cli::table::count;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewNode {
    pub node_pool: String,
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_reservation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenancy: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u8>,
    pub price_per_hour: Price,
    pub daemon_sets: Vec<String>,
    pub pods: Vec<Pods>,
    pub allocatable: QuantityMap,
    pub daemon_requests: QuantityMap,
    /// Of pods and daemons together.
    pub requests: QuantityMap,
}

#[derive(Serialize)]
pub struct Pods {
    pub namespace: String,
    pub name: String,
    pub count: u32,
}

#[derive(Serialize)]
pub struct Unplaced {
    #[serde(flatten)]
    pub pods: Pods,
    pub reason: String,
    /// Where the reason has a part for each of several pools, that of the one which comes nearest.
    #[serde(skip)]
    nearest: Option<String>,
}

impl Unplaced {
    /// One for each workload and reason.
    pub fn all(snapshot: &Snapshot, plan: &Plan, options: Options) -> Vec<Self> {
        let (mut all, mut positions) = (Vec::<Self>::new(), HashMap::new());
        for unplaced in &plan.unplaced {
            let (workload, reason) = (&snapshot.pending[unplaced.workload], unplaced.reason.clone());
            let position =
                *positions.entry((&workload.namespace, &workload.name, &unplaced.reason)).or_insert_with(|| {
                    let pods = Pods { namespace: workload.namespace.clone(), name: workload.name.clone(), count: 0 };
                    all.push(Self { pods, nearest: nearest(snapshot, workload, &reason, options), reason });
                    all.len() - 1
                });
            all[position].pods.count += unplaced.count;
        }
        all
    }

    pub fn line(&self) -> String {
        let (Pods { namespace, name, count: pods }, reason) =
            (&self.pods, self.nearest.as_ref().unwrap_or(&self.reason));
        format!("{namespace}/{name} ({}): {reason}", count(pods, "pod"))
    }
}

fn nearest(snapshot: &Snapshot, workload: &Workload, reason: &str, options: Options) -> Option<String> {
    let ranked = (snapshot.pools.len() > 1).then(|| explain::nearest_first(snapshot, workload, options))?;
    let (pool, obstacle) = ranked.first()?;
    let words = format!("NodePool {}: {}", snapshot.pools[*pool].name, obstacle.cause);
    reason.contains(&words).then(|| format!("the nearest is {words}"))
}

impl NewNode {
    pub fn all(snapshot: &Snapshot, plan: &Plan) -> Vec<Self> {
        plan.nodes.iter().map(|node| Self::new(snapshot, node)).collect()
    }

    fn new(snapshot: &Snapshot, node: &PlannedNode) -> Self {
        let (pool, variant) = (&snapshot.pools[node.pool], node.offering.variant());
        let daemons = || node.daemons.iter().map(|daemon| &snapshot.daemons[*daemon]);
        Self {
            node_pool: pool.name.clone(),
            instance_type: node.offering.hardware().to_owned(),
            zone: node.offering.zone.clone(),
            capacity_type: node.offering.capacity_label(),
            capacity_reservation: variant.reservation.map(str::to_owned),
            tenancy: variant.is_dedicated.then_some(labels::DEDICATED),
            partition: variant.partition,
            price_per_hour: node.price,
            daemon_sets: daemons().map(|daemon| daemon.id()).collect(),
            pods: named(snapshot, &node.pods),
            allocatable: pool
                .instance_type(&node.offering.instance_type)
                .map(|found| found.allocatable.to_quantities())
                .unwrap_or_default(),
            daemon_requests: daemons()
                .map(|daemon| &daemon.shape.requests)
                .sum::<tenon_provider::Resources>()
                .to_quantities(),
            requests: node.requests.to_quantities(),
        }
    }
}

pub fn named(snapshot: &Snapshot, pods: &[(usize, u32)]) -> Vec<Pods> {
    let mut counts: BTreeMap<(&String, &String), u32> = BTreeMap::new();
    for (workload, count) in pods {
        let workload = &snapshot.pending[*workload];
        *counts.entry((&workload.namespace, &workload.name)).or_default() += count;
    }
    counts
        .into_iter()
        .map(|((namespace, name), count)| Pods { namespace: namespace.clone(), name: name.clone(), count })
        .collect()
}
