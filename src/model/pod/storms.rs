//! Pods that kubelets reject, and the controllers that keep replacing them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;

use super::Pod;
use super::rejection::Rejection;

/// A storm is over once its newest pod is this old.
const CALM: Duration = Duration::from_secs(60);

/// The rejected pods of one controller, newest first.
#[derive(Clone, Debug)]
pub struct Storm {
    pub pods: Vec<Arc<Pod>>,
    /// Whether they are still being replaced.
    pub is_raging: bool,
}

impl Storm {
    /// This many make a storm. They are kept, as its record.
    pub const SIZE: usize = 10;

    pub fn among(rejected: &[Arc<Pod>], now: Timestamp) -> Vec<Self> {
        let mut by_owner: BTreeMap<&str, Vec<Arc<Pod>>> = BTreeMap::new();
        for pod in rejected {
            if let Some(owner) = pod.rejection.as_ref().and_then(|rejection| rejection.owner.as_ref()) {
                by_owner.entry(&owner.uid).or_default().push(pod.clone());
            }
        }
        let storm = |mut pods: Vec<Arc<Pod>>| {
            pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
            Self { is_raging: !duration::has_passed(CALM, pods[0].created, now), pods }
        };
        by_owner.into_values().filter(|pods| pods.len() >= Self::SIZE).map(storm).collect()
    }

    pub fn is_of(&self, namespace: &str, workload: &str) -> bool {
        self.pods.first().is_some_and(|pod| pod.namespace == namespace && pod.workload() == workload)
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        self.pods.first()?.rejection.as_deref()
    }
}
