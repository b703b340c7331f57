//! Whose deletion cost a pod has.

use std::collections::BTreeMap;

use tenon_api::keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionCost {
    Tenons(i32),
    /// Kubernetes takes one that it cannot read as 0.
    Users(i32),
}

/// By namespace and name, for the pods that have one.
pub type DeletionCosts = BTreeMap<(String, String), DeletionCost>;

impl DeletionCost {
    /// A cost is Tenon's only while a second annotation repeats it.
    pub fn of(annotations: &BTreeMap<String, String>) -> Option<Self> {
        let text = annotations.get(keys::DELETION_COST)?;
        let whose = if annotations.get(keys::OWN_DELETION_COST) == Some(text) { Self::Tenons } else { Self::Users };
        Some(whose(text.parse().unwrap_or(0)))
    }
}
