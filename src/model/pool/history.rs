//! What Tenon has learned from the launches that did not help.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::pod::Pod;
use crate::pod::shape::PodShape;

/// Losing it costs each workload two more nodes at most.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchHistory {
    pub pools: BTreeMap<String, Arc<PoolHistory>>,
    /// By `namespace/workload`.
    pub unbound: BTreeMap<String, Unbound>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolHistory {
    /// Of the pool and its class. An edit of either may be the cure, so it ends the history.
    pub version: String,
    /// The time and cause of the last failed start, unless a node has opened since.
    pub failed_start: Option<(Timestamp, String)>,
    /// By `namespace/workload`.
    pub setbacks: BTreeMap<String, Setback>,
    /// Those of its last node, for when it has none.
    pub static_pods: Vec<Arc<Pod>>,
}

/// Slows down launches that keep failing.
#[derive(Clone, Debug, PartialEq)]
pub struct LaunchBackoff {
    /// Nodes that were launched together count once.
    pub rounds: u32,
    pub last_failure: Timestamp,
    /// Nothing is launched before this.
    pub until: Timestamp,
    pub cause: String,
}

/// One workload's wait for one pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Setback {
    pub backoff: LaunchBackoff,
    /// The claim that was counted last.
    pub claim: String,
    /// Whether its node joined and was of no use, rather than failed to start.
    pub was_useless: bool,
}

/// A pod that has had room on an open node, and that the scheduler has not bound.
#[derive(Clone, Debug, PartialEq)]
pub struct Unbound {
    pub pod_uid: String,
    /// Since when it has had that room, and how many of its workload's pods were waiting then.
    pub offer: Option<(Timestamp, u32)>,
    /// The nodes that were open at this time have no room for it, whatever Tenon sees.
    pub refused_at: Option<Timestamp>,
}

impl Setback {
    /// Workloads that shared a failed node try again at different times if they need different kinds of node,
    /// or one that no node can serve would keep the others waiting with it.
    pub fn ends_for(&self, shape: &PodShape) -> Timestamp {
        let LaunchBackoff { rounds, last_failure, until, .. } = self.backoff;
        let devices: Vec<&str> = shape.requests.extended().map(|(name, _)| name).collect();
        if devices.is_empty() && shape.selector.clauses.is_empty() && shape.runtime_class.is_none() {
            return until;
        }
        let needs = (devices, &shape.selector, &shape.runtime_class, rounds);
        let share = BuildHasherDefault::<DefaultHasher>::default().hash_one(needs) % 16 + 1;
        until.checked_add(until.duration_since(last_failure) * share as i32 / 64).unwrap_or(until)
    }
}
