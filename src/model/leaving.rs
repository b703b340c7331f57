//! What a leaving node still counts for.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::keys;

use crate::node::{Node, Stage};
use crate::pod::Pod;
use crate::pod::pdb::Pdb;
use crate::snapshot::{Snapshot, Workload};

/// How long before a pod has to go its node is launched.
const LEAD: Duration = Duration::from_secs(5 * 60);

impl Snapshot {
    pub fn pdbs_of(&self, pod: &Pod) -> Vec<&Pdb> {
        Pdb::covering(&self.pdbs, pod).map(|position| &*self.pdbs[position]).collect()
    }

    /// Whether a pod of a leaving node cannot be evicted for a long while, so that a node for it would idle.
    /// So does one that is set aside, whose successor asks for the room.
    pub fn lingers(&self, node: &Node, pod: &Pod) -> bool {
        if pod.is_set_aside() {
            return pod.deleted_at.is_none();
        }
        let soon = self.now + LEAD;
        let is_closed = || {
            let pdbs = self.pdbs_of(pod);
            let surges = node.move_id().is_some() && Pdb::yield_to_surge(&pdbs, pod);
            !surges && Pdb::refuse(&pdbs, pod) && (pdbs.len() > 1 || pdbs.iter().any(|pdb| pdb.is_closed()))
        };
        let has_time = |end: Timestamp| soon + Duration::from_secs(pod.grace_seconds.into()) < end;
        pod.deleted_at.is_none()
            && !pod.is_node_bound()
            && self.end_of_drain(node).is_some_and(has_time)
            && (pod.is_protected(soon) || is_closed())
            && !pod.tolerates_disruption()
    }

    /// Until when a drain would wait for such a pod. `None` if there is no drain, or its machine will not last.
    fn end_of_drain(&self, node: &Node) -> Option<Timestamp> {
        let record = node.record.as_ref().filter(|record| node.stage == Stage::Leaving && record.ready)?;
        let Some(claim) = &node.claim else { return record.deleting.then_some(Timestamp::MAX) };
        if claim.annotation(keys::INTERRUPTED).is_some() {
            None
        } else if claim.is_deleting() || record.deleting {
            Some(claim.deadline().unwrap_or(Timestamp::MAX))
        } else {
            node.disruption_reason().and_then(|_| self.now.checked_add(claim.grace_period()?).ok())
        }
    }

    /// Whether it is leaving, and nothing that is known will keep it for long.
    pub fn is_going(&self, node: &Node) -> bool {
        node.stage == Stage::Leaving && !node.pods.iter().any(|pod| self.lingers(node, pod))
    }

    /// The pods that others' topology rules will still find on a node.
    pub fn staying_pods<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Arc<Pod>> {
        let pods = if self.is_going(node) { &[] } else { node.pods.as_slice() };
        pods.iter().filter(|pod| !node.displaces(pod) || self.lingers(node, pod))
    }

    /// Whether its pods are part of a move, and so run on until their new place is ready.
    pub fn is_moved_by_choice(&self, workload: &Workload) -> bool {
        let origin = workload.leaving.as_ref().and_then(|name| self.nodes.iter().find(|node| node.name == *name));
        origin.is_some_and(|node| {
            node.claim.as_ref().is_some_and(|claim| !claim.is_deleting())
                && node.record.as_ref().is_some_and(|record| !record.deleting)
        })
    }
}
