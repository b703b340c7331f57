//! Finds the pauses and zone avoidances that are in force.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_model::Orders;
use tenon_model::pool::orders::describe_avoidance;
use tenon_provider::Terms;

use crate::store::Cluster;

impl Cluster {
    pub fn orders(&self, now: Timestamp) -> Orders {
        Orders {
            pauses: self.pauses.values().filter(|it| now < it.spec.until.0).cloned().collect(),
            avoidances: self.avoidances.values().filter(|it| now < it.spec.until.0).cloned().collect(),
        }
    }

    /// A class's terms, with the avoided zones closed too.
    pub fn terms(&self, class: &str, now: Timestamp) -> Arc<Terms> {
        let mut terms = self.observations.terms(class);
        for avoidance in self.avoidances.values().filter(|it| now < it.spec.until.0) {
            Arc::make_mut(&mut terms).closed_zones.insert(avoidance.spec.zone.clone(), describe_avoidance(avoidance));
        }
        terms
    }
}
