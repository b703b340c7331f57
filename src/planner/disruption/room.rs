//! Chooses the fewest of a node's pods whose leaving would free enough room.

use std::sync::Arc;

use tenon_model::{Node, Pod, Snapshot};
use tenon_provider::{Effect, Resources, Taint};

use super::blockers::{is_unfinished, pdb_blocker};
use crate::provision::assign::groups::bulk;

/// `None` if it would take more than half of the node's pods, by number or by size. What stayed
/// would then be a poor use of the node.
pub(super) fn pods_to_move<'a>(
    snapshot: &Snapshot,
    node: &'a Node,
    mut lacking: Resources,
) -> Option<Vec<&'a Arc<Pod>>> {
    let live: Vec<&Arc<Pod>> = node.workload_pods().filter(|pod| pod.deleted_at.is_none()).collect();
    // The successor of a pod that tolerates the cordon could come straight back.
    let cordon = Taint::new(Taint::CORDON, Effect::NoSchedule);
    let is_movable = |pod: &&Arc<Pod>| {
        !pod.is_protected(snapshot.now)
            && !is_unfinished(pod)
            && !pod.shape.tolerates(&cordon)
            && !pod.shape.has_local_data()
            && pdb_blocker(snapshot, pod).is_none()
    };
    let mut movable: Vec<&Arc<Pod>> = live.iter().copied().filter(is_movable).collect();
    let mut chosen = Vec::new();
    while lacking.iter().any(|(_, amount)| amount > 0) {
        let help = |pod: &Pod| -> f64 {
            let short = lacking.iter().filter(|(_, amount)| *amount > 0);
            short.map(|(name, amount)| (pod.shape.requests.get(name) as f64 / amount as f64).min(1.0)).sum()
        };
        let burden = |pod: &Pod| (pod.shape.priority, pod.deletion_cost, !pod.volumes.is_empty());
        let (position, best) =
            movable.iter().enumerate().filter(|(_, pod)| help(pod) > 0.0).min_by(|(_, a), (_, b)| {
                let by_size = bulk(&a.shape.requests).total_cmp(&bulk(&b.shape.requests));
                help(b).total_cmp(&help(a)).then(burden(a).cmp(&burden(b))).then(by_size)
            })?;
        lacking.subtract(&best.shape.requests);
        chosen.push(movable.remove(position));
    }
    let total = |pods: &[&Arc<Pod>]| bulk(&pods.iter().map(|pod| &pod.shape.requests).sum());
    (!chosen.is_empty() && 2 * chosen.len() <= live.len() && 2.0 * total(&chosen) <= total(&live)).then_some(chosen)
}
