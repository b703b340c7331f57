//! How far each CapacityBuffer has its room.

use std::collections::{HashMap, HashSet};

use tenon_model::{Snapshot, Workload};

use super::assign::{Assignments, assign};

fn all(snapshot: &Snapshot) -> impl Iterator<Item = (usize, &Workload)> {
    snapshot.pending.iter().enumerate().filter(|(_, workload)| workload.is_buffer())
}

/// By the ID of each buffer's pods, how many have no room on a node that exists or is on its way.
pub fn standing(snapshot: &Snapshot) -> HashMap<String, u32> {
    all(snapshot).next().map(|_| standing_in(snapshot, &assign(snapshot))).unwrap_or_default()
}

pub(crate) fn standing_in(snapshot: &Snapshot, assignments: &Assignments) -> HashMap<String, u32> {
    let mut standing = HashMap::new();
    all(snapshot).for_each(|(index, pods)| *standing.entry(pods.id()).or_default() += assignments.standing[index]);
    standing
}

/// The nodes that have room for pods of buffers.
pub fn homes(snapshot: &Snapshot) -> HashSet<usize> {
    all(snapshot).next().map(|_| homes_in(snapshot, &assign(snapshot))).unwrap_or_default()
}

pub(crate) fn homes_in(snapshot: &Snapshot, assignments: &Assignments) -> HashSet<usize> {
    let seats = assignments.seats.iter().filter(|seat| snapshot.pending[seat.workload].is_buffer());
    seats.map(|seat| seat.node).collect()
}

/// The pods of buffers that have room. A what-if owes the others none.
pub(crate) fn seated(snapshot: &Snapshot, assignments: &Assignments) -> Vec<Workload> {
    let seated =
        all(snapshot).map(|(at, pods)| Workload { count: pods.count - assignments.standing[at], ..pods.clone() });
    seated.filter(|pods| pods.count > 0).collect()
}
