//! Finds the pods that a cordon keeps from ending the very wait that it is there for.
//!
//! An operator may be what removes a startup taint, or what makes the network Ready. It tolerates those taints,
//! and often not a cordon. They keep other pods out by themselves, so the cordon can be lifted until it is bound.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{duration, keys};
use tenon_model::{Hold, Node, NodeRecord, Phase, Snapshot, Stage, Workload};
use tenon_provider::{Effect, Taint};

use crate::provision::assign::assign;

/// Most taints go by themselves within this time.
const PATIENCE: Duration = Duration::from_secs(5);

/// By node name, the ID of a pod that the scheduler would bind there but for the cordon.
pub(super) fn find(snapshot: &Snapshot) -> HashMap<&str, String> {
    let cordon = Taint::new(Taint::CORDON, Effect::NoSchedule);
    let barred: Vec<(usize, Vec<Taint>)> = snapshot
        .nodes
        .iter()
        .enumerate()
        .filter_map(|(index, node)| Some((index, barrier(node, snapshot.now)?)))
        .collect();
    let is_kept_out = |workload: &&Workload| {
        workload.leaving.is_none()
            && !workload.shape.tolerates(&cordon)
            && barred.iter().any(|(_, taints)| workload.shape.repelled_by(taints).is_none())
    };
    let pending: Vec<Workload> = snapshot.pending.iter().filter(is_kept_out).cloned().collect();
    if pending.is_empty() {
        return HashMap::new();
    }
    let mut lifted = Snapshot { pending, ..snapshot.clone() };
    lifted.nodes.iter_mut().for_each(|node| node.allocatable.pods = 0);
    for (index, taints) in barred {
        (lifted.nodes[index].taints, lifted.nodes[index].allocatable.pods) =
            (taints, snapshot.nodes[index].allocatable.pods);
    }
    let seats = assign(&lifted).seats.into_iter();
    seats
        .filter_map(|seat| {
            Some((snapshot.nodes[seat.node].name.as_str(), lifted.pending[seat.workload].pods.first()?.id()))
        })
        .collect()
}

/// The taints of a node that Tenon holds, if one that it waits for would keep ordinary pods out without the cordon.
fn barrier(node: &Node, now: Timestamp) -> Option<Vec<Taint>> {
    let record = node.record.as_deref().filter(|record| node.stage != Stage::Leaving && is_waiting(record))?;
    let (status, changed) = record.conditions.get("Ready")?;
    // Every pod is given tolerations for the NoExecute taints of a node that is down.
    let is_default = |taint: &Taint| taint.effect == Effect::NoExecute && taint.key.starts_with("node.kubernetes.io/");
    let is_awaited = |taint: &Taint| node.is_temporary(taint) || node.overlooked_taints().any(|other| other == taint);
    let taints =
        || record.taints.iter().filter(|taint| taint.key != Taint::CORDON && taint.effect != Effect::PreferNoSchedule);
    let has_kubelet = status != "Unknown" && !record.is_between_boots();
    (has_kubelet
        && duration::has_passed(PATIENCE, *changed, now)
        && taints().any(|taint| is_awaited(taint) && !is_default(taint)))
    .then(|| taints().cloned().collect())
}

fn is_waiting(record: &NodeRecord) -> bool {
    let is_guarded = record.boot.as_ref().is_some_and(|boot| boot.phase != Phase::Cleared)
        || (!record.ready && record.is_annotated(keys::GUARDED));
    (is_guarded || record.is_held_for(&[Hold::Startup]) || record.annotations.contains_key(keys::OPEN_FOR))
        && !record.has_foreign_cordon()
        && !record.is_held_for(&Hold::FOR_DISRUPTION)
        && !record.is_annotated(keys::KEEP_CORDONED)
}
