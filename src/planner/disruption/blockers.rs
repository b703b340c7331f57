//! What keeps a node from being drained voluntarily.

use std::fmt;

use tenon_api::keys;
use tenon_model::{Node, Owner, Pod, Snapshot};
use tenon_provider::{Effect, Taint};

use super::Reason;

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    NodeProtected,
    PodsProtected(Vec<String>),
    /// Pods whose successors could land on the same node again.
    TolerateDisruption(Vec<String>),
    /// A pod that the Eviction API would refuse now, with its PDBs.
    Pdb(String, Vec<String>),
    /// Job pods and pods with no owner. Evicting one would lose its work.
    Unfinished(Vec<String>),
}

impl fmt::Display for Blocker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeProtected => write!(formatter, "the node has {}", keys::DO_NOT_DISRUPT),
            Self::PodsProtected(pods) => write!(formatter, "{} is set on {}", keys::DO_NOT_DISRUPT, some_of(pods)),
            Self::TolerateDisruption(pods) => {
                write!(formatter, "the taint {} cannot keep off {}", Taint::DISRUPTED, some_of(pods))
            }
            Self::Pdb(pod, pdbs) if pdbs.len() > 1 => {
                write!(formatter, "{pod} cannot be evicted, as it has several PDBs: {}", some_of(pdbs))
            }
            Self::Pdb(pod, pdbs) => write!(formatter, "PDB {} allows no disruption of {pod}", some_of(pdbs)),
            Self::Unfinished(pods) => {
                write!(formatter, "waiting for Job pods and pods with no owner to finish: {}", some_of(pods))
            }
        }
    }
}

pub(super) fn some_of(names: &[String]) -> String {
    match names.split_at_checked(5) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Which blockers a disruption respects.
#[derive(Clone, Copy)]
pub(super) struct BlockerPolicy {
    node: bool,
    /// PDBs and do-not-disrupt on pods.
    pods: bool,
    unfinished: bool,
    tolerant: bool,
}

impl BlockerPolicy {
    const ALL: Self = Self { node: true, pods: true, unfinished: true, tolerant: true };
    pub const NODE_ONLY: Self = Self { node: true, pods: false, unfinished: false, tolerant: false };

    /// A node that has to go may lose more than one that would only be cheaper gone. With a
    /// `terminationGracePeriod`, its user has said how long pods may hold that up.
    pub fn of(snapshot: &Snapshot, node: &Node, reason: Reason) -> Self {
        let pods = node.claim.as_ref().is_none_or(|claim| claim.grace_period().is_none());
        match reason {
            Reason::Empty | Reason::Underutilized | Reason::DaemonRepair => Self::ALL,
            Reason::Expired if is_overdue(snapshot, node) => Self { node: false, pods, ..Self::NODE_ONLY },
            Reason::Expired => Self { tolerant: false, ..Self::ALL },
            Reason::Drifted => Self { pods, unfinished: pods, ..Self::NODE_ONLY },
            Reason::Rebooted => Self { pods, ..Self::NODE_ONLY },
        }
    }

    /// Whether pods that cannot be evicted are left to the deadline of the drain.
    pub fn has_deadline(self) -> bool {
        !self.pods
    }

    /// A PDB comes last: it is the one blocker that a drain in progress causes and outlasts by itself.
    pub fn blocker(self, snapshot: &Snapshot, node: &Node) -> Option<Blocker> {
        let on_claim = node.claim.as_ref().and_then(|claim| claim.annotation(keys::DO_NOT_DISRUPT)) == Some("true");
        if self.node
            && (on_claim || node.record.as_ref().is_some_and(|record| record.is_annotated(keys::DO_NOT_DISRUPT)))
        {
            return Some(Blocker::NodeProtected);
        }
        let live = || node.pods.iter().filter(|pod| pod.deleted_at.is_none());
        let named = |applies: bool, test: &dyn Fn(&Pod) -> bool| {
            let pods: Vec<String> = live().filter(|pod| applies && test(pod)).map(|pod| pod.id()).collect();
            (!pods.is_empty()).then_some(pods)
        };
        named(self.pods, &|pod| pod.is_protected(snapshot.now))
            .map(Blocker::PodsProtected)
            .or_else(|| named(self.unfinished, &is_unfinished).map(Blocker::Unfinished))
            .or_else(|| {
                named(self.tolerant, &|pod| !pod.is_node_bound() && tolerates_disruption(pod))
                    .map(Blocker::TolerateDisruption)
            })
            .or_else(|| {
                live().filter(|pod| self.pods && !pod.is_node_bound()).find_map(|pod| pdb_blocker(snapshot, pod))
            })
    }
}

/// The first thing that keeps a node from a disruption that respects everything.
pub fn blocker(snapshot: &Snapshot, node: &Node) -> Option<Blocker> {
    BlockerPolicy::ALL.blocker(snapshot, node)
}

pub(super) fn is_unfinished(pod: &Pod) -> bool {
    matches!(pod.owner, Owner::Job(_) | Owner::None)
}

pub(super) fn tolerates_disruption(pod: &Pod) -> bool {
    !pod.shape.tolerations.is_empty() && pod.shape.tolerates(&Taint::new(Taint::DISRUPTED, Effect::NoSchedule))
}

pub(super) fn pdb_blocker(snapshot: &Snapshot, pod: &Pod) -> Option<Blocker> {
    let covering: Vec<_> = snapshot.pdbs.iter().filter(|pdb| pdb.covers(pod)).collect();
    let blocks = match covering.as_slice() {
        [] => false,
        [pdb] => pdb.disruptions_allowed < 1 && (pod.ready || !pdb.always_allows_unready),
        _ => true,
    };
    blocks
        .then(|| Blocker::Pdb(pod.id(), covering.iter().map(|pdb| format!("{}/{}", pdb.namespace, pdb.name)).collect()))
}

pub(super) fn is_overdue(snapshot: &Snapshot, node: &Node) -> bool {
    node.claim.as_ref().and_then(|claim| claim.expires()).is_some_and(|expires| expires <= snapshot.now)
}
