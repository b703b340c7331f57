//! What a replay cost, in money and in calm.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use tenon_model::Pod;

/// How long a pod may wait before it is taken to have no place.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub mean_price_per_hour: f64,
    /// Of planning each sampled moment from nothing, which is what free moves would reach.
    pub mean_fresh_price_per_hour: f64,
    pub final_price_per_hour: f64,
    pub mean_nodes: f64,
    pub most_nodes: usize,
    pub launches: usize,
    pub evictions: usize,
    /// Of a pod that stands in for one which was evicted less than an hour before.
    pub repeat_evictions: usize,
    /// From creation to binding, summed over the pods.
    pub pod_seconds_waiting: f64,
    /// In which an evicted lone replica had no Ready successor.
    pub lone_replica_seconds_down: f64,
    /// Taints and deletion costs.
    pub attrition_writes: usize,
    /// That had none for ten minutes, and were then deleted or outlasted the load.
    pub pods_without_node: usize,
}

impl Figures {
    /// For a pod whose wait ends without a node.
    pub(crate) fn count_unbound(&mut self, pod: &Pod, now: Timestamp) {
        let waited = now.duration_since(pod.created).unsigned_abs();
        self.pod_seconds_waiting += waited.as_secs_f64();
        self.pods_without_node += usize::from(waited >= LONGEST_WAIT);
    }
}
