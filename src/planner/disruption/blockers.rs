//! What keeps a node from being drained voluntarily.

use std::collections::HashSet;
use std::fmt;
use std::iter::{once, once_with};

use tenon_api::keys;
use tenon_model::{Node, Owner, Pdb, Pod, Snapshot, Stage};
use tenon_provider::Taint;

use super::Reason;

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    NodeProtected,
    PodsProtected(Vec<String>),
    /// Pods that would end with the node rather than be evicted, while their PDB cannot spare them.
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
                write!(
                    formatter,
                    "the taint {} cannot keep off {}, which its PDB cannot spare",
                    Taint::DISRUPTED,
                    some_of(pods)
                )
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
    /// Whether pods that no drain evicts have a say too.
    tolerant: bool,
}

impl BlockerPolicy {
    pub const ALL: Self = Self { node: true, pods: true, unfinished: true, tolerant: true };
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

    pub fn blocker(self, snapshot: &Snapshot, node: &Node) -> Option<Blocker> {
        self.blocker_beside(snapshot, node, &[])
    }

    /// `beside` has the nodes that are about to be marked too. PDBs come last: theirs are the blockers that a
    /// drain in progress causes and outlasts by itself.
    pub fn blocker_beside(self, snapshot: &Snapshot, node: &Node, beside: &[usize]) -> Option<Blocker> {
        self.each(snapshot, node, beside).next()
    }

    fn each<'a>(self, snapshot: &'a Snapshot, node: &'a Node, beside: &'a [usize]) -> impl Iterator<Item = Blocker> {
        let live = move || node.pods.iter().filter(|pod| pod.deleted_at.is_none());
        let named = move |applies: bool, test: &dyn Fn(&Pod) -> bool| {
            let pods: Vec<String> = live().filter(|pod| applies && test(pod)).map(|pod| pod.id()).collect();
            (!pods.is_empty()).then_some(pods)
        };
        // A pod with no owner that means to stay to the end may have named its node, and would never finish.
        let is_awaited = move |pod: &Pod| {
            is_unfinished(pod) && (self.tolerant || pod.owner != Owner::None || !pod.tolerates_disruption())
        };
        // A daemon's pod has no successor, so its PDB never regains what the drain takes.
        let is_daemon = move |pod: &Pod| self.pods && pod.is_node_bound() && is_evicted(pod);
        let evicted = live().map(|pod| &**pod).filter(move |pod| self.pods && is_evicted(pod));
        let covered = move || Pdb::covering_each(&snapshot.pdbs, evicted);
        once((self.node && is_protected(snapshot, node)).then_some(Blocker::NodeProtected))
            .chain(once_with(move || {
                named(self.pods, &|pod| pod.is_protected(snapshot.now)).map(Blocker::PodsProtected)
            }))
            .chain(once_with(move || named(self.unfinished, &is_awaited).map(Blocker::Unfinished)))
            .chain(once_with(move || self.tolerant.then(|| unspared_tolerant_pod(snapshot, node, beside))?))
            .chain(once_with(covered).flatten().map(|(pod, covering)| blocker_among(&covering, pod)))
            .chain(once_with(move || overdrawn(snapshot, node, beside, &is_daemon)))
            .flatten()
    }
}

/// All that keeps a node from a disruption for this reason, with each PDB once.
pub fn blockers(snapshot: &Snapshot, node: &Node, reason: Reason) -> Vec<Blocker> {
    let mut seen = HashSet::new();
    let all = BlockerPolicy::of(snapshot, node, reason).each(snapshot, node, &[]);
    all.filter(|blocker| !matches!(blocker, Blocker::Pdb(_, pdbs) if !seen.insert(pdbs.clone()))).collect()
}

/// Karpenter reads only the Node's annotation. A claim's counts unless it is a copy of that, from the template.
pub(crate) fn is_protected(snapshot: &Snapshot, node: &Node) -> bool {
    let template = snapshot.pool_of(node).and_then(|pool| pool.source.spec.template.metadata.as_ref());
    let on_claim = |key: &str| node.claim.as_ref().is_some_and(|claim| claim.annotation(key) == Some("true"));
    let is_copy = || {
        on_claim(keys::PROTECTION_COPIED)
            || template.is_some_and(|template| template.annotations.contains_key(keys::DO_NOT_DISRUPT))
    };
    node.record.as_ref().is_some_and(|record| record.is_annotated(keys::DO_NOT_DISRUPT))
        || (on_claim(keys::DO_NOT_DISRUPT) && (node.record.is_none() || !is_copy()))
}

/// The first thing that keeps a node from a disruption that respects everything.
pub fn blocker(snapshot: &Snapshot, node: &Node) -> Option<Blocker> {
    BlockerPolicy::ALL.blocker(snapshot, node)
}

pub(super) fn is_unfinished(pod: &Pod) -> bool {
    matches!(pod.owner, Owner::Job(_) | Owner::None)
}

fn is_evicted(pod: &Pod) -> bool {
    pod.owner != Owner::Node && !pod.tolerates_disruption()
}

fn refused(pod: &Pod, pdbs: &[&Pdb]) -> Blocker {
    Blocker::Pdb(pod.id(), pdbs.iter().map(|pdb| pdb.id()).collect())
}

/// For the choice of a node. A pod that is not Ready may be by the time that it is evicted.
pub(super) fn pdb_blocker(snapshot: &Snapshot, pod: &Pod) -> Option<Blocker> {
    blocker_among(&snapshot.pdbs_of(pod), pod)
}

fn blocker_among(covering: &[&Pdb], pod: &Pod) -> Option<Blocker> {
    let blocks = match covering {
        [] => false,
        [pdb] => pdb.disruptions_allowed < 1 && (pod.ready || !pdb.always_allows_unready),
        _ => true,
    };
    (blocks && !Pdb::yield_to_surge(covering, pod)).then(|| refused(pod, covering))
}

/// What the Eviction API would answer now, or for a pod that is to be set aside, once its successor is Ready.
pub(super) fn eviction_blocker(snapshot: &Snapshot, pod: &Pod) -> Option<Blocker> {
    let covering = snapshot.pdbs_of(pod);
    (Pdb::refuse(&covering, pod) && !Pdb::yield_to_surge(&covering, pod)).then(|| refused(pod, &covering))
}

/// A PDB that cannot spare all at once those of its pods that `count`, on this node and the others that go.
pub(super) fn overdrawn(
    snapshot: &Snapshot,
    node: &Node,
    beside: &[usize],
    count: &dyn Fn(&Pod) -> bool,
) -> Option<Blocker> {
    let counts = |pod: &Pod| pod.ready && pod.deleted_at.is_none() && count(pod);
    let goes = |(index, other): &(usize, &Node)| {
        other.stage == Stage::Leaving || other.name == node.name || beside.contains(index)
    };
    let counted = node.pods.iter().map(|pod| &**pod).filter(|pod| counts(pod));
    Pdb::covering_each(&snapshot.pdbs, counted).find_map(|(pod, covering)| {
        let pdb = *covering.first()?;
        let going = snapshot.nodes.iter().enumerate().filter(goes).flat_map(|(_, other)| &other.pods);
        let taken = going.filter(|other| pdb.covers(other) && counts(other)).count();
        (taken as i64 > pdb.disruptions_allowed.into()).then(|| refused(pod, &[pdb]))
    })
}

pub(super) fn unspared_tolerant_pod(snapshot: &Snapshot, node: &Node, beside: &[usize]) -> Option<Blocker> {
    match overdrawn(snapshot, node, beside, &|pod| !pod.is_node_bound() && pod.tolerates_disruption())? {
        Blocker::Pdb(pod, _) => Some(Blocker::TolerateDisruption(vec![pod])),
        other => Some(other),
    }
}

pub(super) fn is_overdue(snapshot: &Snapshot, node: &Node) -> bool {
    node.claim.as_ref().and_then(|claim| claim.expires()).is_some_and(|expires| expires <= snapshot.now)
}
