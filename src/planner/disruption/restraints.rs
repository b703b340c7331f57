//! Everything lasting that keeps consolidation from a node, in words for a table.

use std::collections::BTreeSet;

use tenon_api::keys;
use tenon_api::node_pool::ConsolidationPolicy;
use tenon_model::{Node, NodeLabels, Owner, Pod, Pool, Snapshot};
use tenon_provider::{CapacityType, labels};

use super::blockers::{Blocker, blockers};
use super::budgets::Budgets;
use super::{Policy, Reason};
use crate::cost;
use crate::node_options::running::pool_of;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Restraint {
    /// Such as `PDB payments/ledger`. Nodes that are kept by one thing have the same.
    pub name: String,
    /// The pod that it comes from, as `namespace/name`, if one does.
    pub pod: Option<String>,
}

impl Restraint {
    pub(super) fn new(name: String) -> Self {
        Self { name, pod: None }
    }

    pub(super) fn of_pod(pod: &Pod, name: String) -> Self {
        Self { name, pod: Some(pod.id()) }
    }
}

/// Empty for a node that consolidation may take, once its pods are quiet and its budget is open.
pub fn restraints(snapshot: &Snapshot, budgets: &Budgets, node: &Node, policy: &Policy) -> Vec<Restraint> {
    let Some(pool) = pool_of(snapshot, node) else { return vec![Restraint::new("no NodePool".to_owned())] };
    let mut found: Vec<Restraint> = of_pool(budgets, node, pool).into_iter().map(Restraint::new).collect();
    found.extend(of_blockers(node, blockers(snapshot, node, Reason::Underutilized)));
    let with_data = node.workload_pods().filter(|pod| pod.shape.has_local_data());
    found.extend(with_data.map(|pod| Restraint::of_pod(pod, format!("local volume of {}", pod.owner_id()))));
    let is_spot = node.label(labels::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str());
    if is_spot && !policy.spot_to_spot && !node.is_empty() {
        found.push(Restraint::new("feature gate SpotToSpotConsolidation off".to_owned()));
    }
    let mut names = BTreeSet::new();
    found.retain(|restraint| names.insert(restraint.name.clone()));
    found
}

fn of_pool(budgets: &Budgets, node: &Node, pool: &Pool) -> Vec<String> {
    if let Some(blocker) = pool.blocker() {
        return vec![format!("NodePool {}: {blocker}", pool.name)];
    }
    let reason = if node.is_empty() { Reason::Empty } else { Reason::Underutilized };
    let is_cautious = pool.source.spec.disruption.consolidation_policy == ConsolidationPolicy::WhenEmpty;
    // Files may hold Nodes without their claims, and any share of no claims is none.
    let is_shut = node.claim.is_some() && budgets.allowance(pool, reason) == Some(0);
    let settings = [
        (pool.empty_after.is_none(), "consolidateAfter: Never"),
        (is_cautious && !node.is_empty() && cost::disruption(node) > 1.0, "WhenEmpty"),
        (is_shut && budgets.opening(pool, reason).is_none(), "a budget of 0"),
    ];
    let holding = settings.into_iter().filter(|(holds, _)| *holds);
    holding.map(|(_, setting)| format!("{setting} on NodePool {}", pool.name)).collect()
}

/// One for each PDB and each workload.
pub fn of_blockers(node: &Node, blockers: Vec<Blocker>) -> Vec<Restraint> {
    let named = |ids: &[String], name: &dyn Fn(&Pod) -> String| -> Vec<Restraint> {
        node.pods.iter().filter(|pod| ids.contains(&pod.id())).map(|pod| Restraint::of_pod(pod, name(pod))).collect()
    };
    let each = blockers.into_iter().flat_map(|blocker| match blocker {
        Blocker::NodeProtected => vec![Restraint::new(format!("{} on the node", keys::DO_NOT_DISRUPT))],
        Blocker::PodsProtected(pods) => named(&pods, &|pod| format!("do-not-disrupt on {}", pod.owner_id())),
        Blocker::TolerateDisruption(pods) => named(&pods, &|pod| format!("tolerations of {}", pod.owner_id())),
        Blocker::Pdb(pod, pdbs) => named(&[pod], &|_| format!("PDB {}", pdbs.join(" and "))),
        Blocker::Unfinished(pods) => named(&pods, &|pod| match pod.owner {
            Owner::None => format!("pod {}, which has no owner", pod.id()),
            _ => format!("Job {}", pod.owner_id()),
        }),
    });
    let mut names = BTreeSet::new();
    each.filter(|restraint| names.insert(restraint.name.clone())).collect()
}
