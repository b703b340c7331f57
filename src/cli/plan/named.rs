//! A plan's nodes and pods, with names in place of indices.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::Snapshot;
use tenon_planner::{Plan, PlannedNode};
use tenon_provider::quantity::QuantityMap;
use tenon_provider::{Price, labels};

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
}

impl Unplaced {
    pub fn all(snapshot: &Snapshot, plan: &Plan) -> Vec<Self> {
        let each = plan.unplaced.iter().flat_map(|unplaced| {
            let pods = named(snapshot, &[(unplaced.workload, unplaced.count)]);
            pods.into_iter().map(|pods| Self { pods, reason: unplaced.reason.clone() })
        });
        each.collect()
    }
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
