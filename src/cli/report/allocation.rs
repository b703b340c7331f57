//! Shares each node's price out among its pods, its daemons and its idle room.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Serialize;
use tenon_model::{Node, NodeLabels, Peer, Snapshot, Stage};
use tenon_planner::Plan;
use tenon_planner::commitments;
use tenon_planner::provision::review::{pool_of, price_of};
use tenon_provider::{Price, Resources};

/// EC2 sells a core for about as much as 7.5 GiB, and an accelerator for about 30 cores.
const BYTES_PER_CORE: f64 = 7.5 * (1 << 30) as f64;
const CORES_PER_ACCELERATOR: f64 = 30.0;
const ACCELERATORS: [&str; 4] = ["nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/gaudi"];

#[derive(Clone, PartialEq)]
pub enum Grouping {
    Pool,
    Namespace,
    Label(String),
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (word, key) = text.split_once([':', '=']).unwrap_or((text, ""));
        match (word.to_lowercase().trim_end_matches('s'), key) {
            ("pool" | "nodepool", "") => Ok(Self::Pool),
            ("namespace" | "n", "") => Ok(Self::Namespace),
            ("label", key) if !key.is_empty() => Ok(Self::Label(key.to_owned())),
            _ => Err("write pool, namespace, or label:KEY"),
        }
    }
}

impl Grouping {
    pub fn name(&self) -> &str {
        match self {
            Self::Pool => "pool",
            Self::Namespace => "namespace",
            Self::Label(key) => key,
        }
    }

    /// The row of a pod, on a node of this pool.
    pub fn row(&self, snapshot: &Snapshot, pod: Peer, pool: &str, of_node: Option<&str>) -> Row {
        let name = match self {
            Self::Pool => Some(pool),
            Self::Namespace => Some(pod.namespace),
            Self::Label(key) => {
                let of_namespace = || snapshot.namespaces.get(pod.namespace)?.get(key);
                pod.labels.get(key).or_else(of_namespace).map(String::as_str).or(of_node)
            }
        };
        name.map_or(Row::of(Kind::Unlabelled), |name| Row { kind: Kind::Workloads, name: name.to_owned() })
    }

    /// By pool, daemons and idle room are their pool's.
    pub fn overhead(&self, kind: Kind, pool: &str) -> Row {
        if *self == Self::Pool { Row { kind: Kind::Workloads, name: pool.to_owned() } } else { Row::of(kind) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Workloads,
    Unlabelled,
    Daemons,
    Idle,
    Unmanaged,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub kind: Kind,
    pub name: String,
}

impl Row {
    pub fn of(kind: Kind) -> Self {
        let name = match kind {
            Kind::Workloads | Kind::Unlabelled => "(no label)",
            Kind::Daemons => "(daemons)",
            Kind::Idle => "(idle room)",
            Kind::Unmanaged => "(nodes in no pool)",
        };
        Self { kind, name: name.to_owned() }
    }
}

/// In dollars a month.
#[derive(Default)]
pub struct Bill {
    pub rows: BTreeMap<Row, f64>,
    /// The same total, by what the room is used for.
    pub uses: BTreeMap<Kind, f64>,
    /// The idle part of each node that exists.
    pub idle: BTreeMap<String, f64>,
}

fn worth(resources: &Resources) -> f64 {
    let accelerators: f64 = ACCELERATORS.iter().map(|name| resources.get(name) as f64).sum();
    resources.cpu as f64 / 1000.0 + resources.memory as f64 / BYTES_PER_CORE + accelerators * CORES_PER_ACCELERATOR
}

impl Bill {
    /// Of the pools' nodes that stay, with the pods that the plan puts on them, and of the plan's own.
    pub fn new(snapshot: &Snapshot, plan: &Plan, by: &Grouping) -> Self {
        let (mut bill, mut seats) = (Self::default(), BTreeMap::<usize, Vec<(usize, u32)>>::new());
        plan.seats.iter().for_each(|seat| seats.entry(seat.node).or_default().push((seat.workload, seat.count)));
        let planned = |pods: &[(usize, u32)], pool: &str, label: Option<&str>| -> Vec<(Kind, Row, f64)> {
            let real =
                pods.iter().map(|(at, count)| (&snapshot.pending[*at], *count)).filter(|(it, _)| !it.is_buffer());
            let each = real.map(|(it, count)| {
                (by.row(snapshot, it.as_peer(), pool, label), worth(&it.shape.requests) * f64::from(count))
            });
            each.map(|(row, worth)| (Kind::Workloads, row, worth)).collect()
        };
        let is_priced = |(_, node): &(usize, &Node)| node.stage != Stage::Leaving && price_of(snapshot, node).is_some();
        let nodes = || snapshot.nodes.iter().enumerate().filter(is_priced);
        for ((index, node), price) in nodes().zip(commitments::shares(snapshot, nodes().map(|(_, node)| node))) {
            let (pool, label) = (pool_of(snapshot, node).map_or("", |pool| &pool.name), node.label(by.name()));
            let mut users = planned(seats.get(&index).map_or(&[], Vec::as_slice), pool, label);
            users.extend(node.pods.iter().map(|pod| match pod.is_node_bound() {
                true => (Kind::Daemons, by.overhead(Kind::Daemons, pool), worth(&pod.shape.requests)),
                false => (Kind::Workloads, by.row(snapshot, pod.as_peer(), pool, label), worth(&pod.shape.requests)),
            }));
            let idle = bill.share(price, &node.allocatable, users, by.overhead(Kind::Idle, pool));
            bill.idle.insert(node.name.clone(), idle);
        }
        for node in &plan.nodes {
            let pool = &snapshot.pools[node.pool];
            let Some((known, offering)) = pool.nearest_offering(&node.offering) else { continue };
            let label = node.labels.get(by.name()).map(String::as_str).or(known.label(offering, by.name()));
            let mut users = planned(&node.pods, &pool.name, label);
            let daemons = node.daemons.iter().map(|daemon| worth(&snapshot.daemons[*daemon].shape.requests)).sum();
            users.push((Kind::Daemons, by.overhead(Kind::Daemons, &pool.name), daemons));
            bill.share(node.price, &known.allocatable, users, by.overhead(Kind::Idle, &pool.name));
        }
        bill
    }

    /// Returns the idle part.
    fn share(&mut self, price: Price, room: &Resources, users: Vec<(Kind, Row, f64)>, idle: Row) -> f64 {
        let used: f64 = users.iter().map(|(.., worth)| worth).sum();
        let rate = price.monthly() / worth(room).max(used).max(f64::MIN_POSITIVE.sqrt());
        let unused = (price.monthly() - used * rate).max(0.0);
        users.into_iter().for_each(|(kind, row, worth)| self.add(kind, row, worth * rate));
        self.add(Kind::Idle, idle, unused);
        unused
    }

    pub fn add(&mut self, kind: Kind, row: Row, dollars: f64) {
        *self.rows.entry(row).or_default() += dollars;
        *self.uses.entry(kind).or_default() += dollars;
    }
}
