//! What the planner answers. Indices refer to the snapshot that the plan was made from.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_provider::{Labels, OfferingId, Price, Resources};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub nodes: Vec<PlannedNode>,
    /// Pods that fit on nodes that exist or are on their way.
    pub seats: Vec<Assignment>,
    pub unplaced: Vec<Unplaced>,
    /// No set of new nodes that holds the same pods, in pools of the same weights, costs less.
    pub lower_bound: Price,
    /// The price of the first answer, before the solver.
    pub greedy_price: Price,
    /// Whether the deadline ended the search for a cheaper plan.
    pub timed_out: bool,
    /// Why the checker refused each earlier answer.
    pub rejected: Vec<String>,
    pub oversized_daemons: Vec<OversizedDaemon>,
}

impl Plan {
    pub fn price(&self) -> Price {
        self.nodes.iter().map(|node| node.price).sum()
    }
}

#[derive(Clone, Debug)]
pub struct PlannedNode {
    pub pool: usize,
    pub offering: OfferingId,
    pub price: Price,
    /// The labels that come from the pool rather than the machine.
    pub labels: Arc<Labels>,
    /// Any of these types in any of these zones would hold the same pods. The planned type is first.
    pub instance_types: Arc<[String]>,
    pub zones: Arc<[String]>,
    pub meets_min_values: bool,
    pub daemons: Arc<[usize]>,
    /// Workloads, and how many pods of each.
    pub pods: Vec<(usize, u32)>,
    /// What the pods and the daemons request together.
    pub requests: Resources,
}

/// Room on one of a plan's nodes that today's pods do not need.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub node: usize,
    /// What it adds to the node's price. The plan's lower bound does not cover this.
    pub price: Price,
    /// By when it should be in use.
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub node: usize,
    pub workload: usize,
    pub count: u32,
}

#[derive(Clone, Debug)]
pub struct Unplaced {
    pub workload: usize,
    pub count: u32,
    pub reason: String,
}

/// A daemon that is left out of a pool's overhead, because none of its types could fit it.
#[derive(Clone, Debug)]
pub struct OversizedDaemon {
    pub daemon: usize,
    pub pool: usize,
    pub reason: String,
}
