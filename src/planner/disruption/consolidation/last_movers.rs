//! A pod that tolerates the disruption taint moves last, whatever its size.

use tenon_model::{Snapshot, Workload};
use tenon_provider::Resources;

use crate::disruption::obstacle::Obstacle;
use crate::plan::{Assignment, Plan};
use crate::provision::assign::groups::bulk;

/// Smaller pods could take the room that is meant for such a pod. It would then need a new node, and the
/// same move would be found again.
pub(super) fn crowded_out(snapshot: &Snapshot, plan: &Plan) -> Option<Obstacle> {
    // A buffer's pods take no room from any other.
    let size = |workload: &Workload| if workload.is_buffer() { f64::INFINITY } else { bulk(&workload.shape.requests) };
    let has_room = |seat: &Assignment| {
        let (node, own) = (&snapshot.nodes[seat.node], size(&snapshot.pending[seat.workload]));
        let mut wanted = Resources::default();
        for other in
            plan.seats.iter().filter(|other| other.node == seat.node && !snapshot.pending[other.workload].is_buffer())
        {
            let workload = &snapshot.pending[other.workload];
            wanted.add_times(&workload.shape.requests, if size(workload) < own { 0 } else { other.count.into() });
        }
        let smaller = snapshot.pending.iter().filter(|other| size(other) < own);
        for workload in smaller.filter(|other| other.shape.is_admitted(node, &node.taints)) {
            wanted.add_times(&workload.shape.requests, workload.count.into());
        }
        wanted.fits_in(&node.free())
    };
    let is_last = |workload: usize| {
        snapshot.pending[workload].shape.tolerates_disruption() && !snapshot.pending[workload].is_buffer()
    };
    let seated = plan.seats.iter().find(|seat| is_last(seat.workload) && !has_room(seat)).map(|seat| seat.workload);
    let launched = plan.nodes.iter().find_map(|node| {
        let is_here = |(index, other): (usize, &Workload)| node.pods.contains(&(index, other.count));
        let has_rival =
            |own: f64| snapshot.pending.iter().enumerate().any(|other| size(other.1) < own && !is_here(other));
        let mut workloads = node.pods.iter().map(|(workload, _)| *workload);
        workloads.find(|workload| is_last(*workload) && has_rival(size(&snapshot.pending[*workload])))
    });
    let id = snapshot.pending[seated.or(launched)?].id();
    Some(Obstacle::Other(format!("{id} tolerates every taint and so moves last, when smaller pods may have its room")))
}
