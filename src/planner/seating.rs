//! Finds room for pending pods on nodes that exist or are on their way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use tenon_provider::Resources;

use super::Seat;
use super::daemons::Daemons;
use crate::cluster::{NodeLabels, PodShape, Snapshot, Stage};

pub struct Seating {
    pub seats: Vec<Seat>,
    /// For each workload, how many pods have no seat.
    pub standing: Vec<u32>,
}

pub fn seat(snapshot: &Snapshot) -> Seating {
    seat_with(snapshot, &Daemons::new(snapshot))
}

pub(super) fn seat_with(snapshot: &Snapshot, daemons: &Daemons) -> Seating {
    let standing = snapshot.pending.iter().map(|workload| workload.count).collect();
    if snapshot.pending.is_empty() {
        return Seating { seats: Vec::new(), standing };
    }
    let mut usher = Usher { snapshot, rooms: rooms(snapshot, daemons), standing, seats: BTreeMap::new() };
    usher.seat_nominated();
    usher.seat_as_planned();
    usher.seat_the_rest();
    let seats = usher.seats.into_iter().map(|((node, workload), count)| Seat { node, workload, count });
    Seating { seats: seats.collect(), standing: usher.standing }
}

struct Room<'a> {
    node: usize,
    /// What is left once the daemons that are still to come have their share.
    free: Resources,
    /// The pods here, or coming, that hold host ports.
    port_holders: Vec<&'a PodShape>,
}

fn rooms<'a>(snapshot: &'a Snapshot, daemons: &Daemons<'a>) -> Vec<Room<'a>> {
    let staying = snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage != Stage::Leaving);
    let mut rooms: Vec<Room> = staying
        .map(|(index, node)| {
            let expected = daemons.expected_on(node);
            let mut free = node.free();
            free.subtract(&daemons.requests(&expected));
            let shapes = node
                .pods
                .iter()
                .map(|pod| &*pod.shape)
                .chain(expected.iter().map(|daemon| &snapshot.daemons[*daemon].shape));
            Room { node: index, free, port_holders: shapes.filter(|shape| !shape.host_ports.is_empty()).collect() }
        })
        .collect();
    rooms.sort_by_key(|room| snapshot.nodes[room.node].stage);
    rooms
}

struct Usher<'a> {
    snapshot: &'a Snapshot,
    rooms: Vec<Room<'a>>,
    standing: Vec<u32>,
    seats: BTreeMap<(usize, usize), u32>,
}

impl Usher<'_> {
    /// A pod that has preempted others will get their room, although they still hold it.
    fn seat_nominated(&mut self) {
        let snapshot = self.snapshot;
        let by_name: HashMap<&str, usize> = self
            .rooms
            .iter()
            .enumerate()
            .map(|(index, room)| (snapshot.nodes[room.node].name.as_str(), index))
            .collect();
        for (index, workload) in snapshot.pending.iter().enumerate() {
            let Some(room) = workload.nominated.as_deref().and_then(|name| by_name.get(name).copied()) else {
                continue;
            };
            let pods = snapshot.nodes[self.rooms[room].node].pods.iter();
            let victims = pods.filter(|pod| pod.deleted_at.is_some() && pod.shape.priority < workload.shape.priority);
            let released: Resources = victims.map(|pod| &pod.shape.requests).sum();
            self.rooms[room].free.add(&released);
            self.seat(room, index, u32::MAX);
            self.rooms[room].free.subtract(&released);
        }
    }

    /// A tight packing cannot be found again by first fit, so each claim records its own part.
    fn seat_as_planned(&mut self) {
        let snapshot = self.snapshot;
        let mut by_id: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, workload) in snapshot.pending.iter().enumerate() {
            by_id.entry(workload.id()).or_default().push(index);
        }
        for room in 0..self.rooms.len() {
            let index = self.rooms[room].node;
            let node = &snapshot.nodes[index];
            for (id, planned) in node.planned_pods() {
                let Some(workloads) = by_id.get(&id) else { continue };
                let is_of_workload = |pod: &&std::sync::Arc<crate::cluster::Pod>| {
                    id.split_once('/') == Some((&pod.namespace, pod.workload()))
                };
                let bound = node.pods.iter().filter(is_of_workload).count() as u32;
                let seated: u32 = workloads.iter().filter_map(|workload| self.seats.get(&(index, *workload))).sum();
                let mut wanted = planned.saturating_sub(bound + seated);
                for workload in workloads {
                    wanted -= self.seat(room, *workload, wanted);
                }
            }
        }
    }

    fn seat_the_rest(&mut self) {
        let pending = &self.snapshot.pending;
        let mut order: Vec<usize> = (0..pending.len()).collect();
        order.sort_by_key(|index| Reverse((pending[*index].shape.priority, &pending[*index].shape.requests)));
        for workload in order {
            for room in 0..self.rooms.len() {
                if self.standing[workload] == 0 {
                    break;
                }
                self.seat(room, workload, u32::MAX);
            }
        }
    }

    /// Seats up to `most` of a workload's pods in a room, and returns how many.
    fn seat(&mut self, room: usize, workload: usize, most: u32) -> u32 {
        let shape = &*self.snapshot.pending[workload].shape;
        let room = &mut self.rooms[room];
        let node = &self.snapshot.nodes[room.node];
        let per_node = if shape.host_ports.is_empty() { u32::MAX } else { 1 };
        let fitting = u32::try_from(shape.requests.copies_in(&room.free)).unwrap_or(u32::MAX);
        let count = most.min(self.standing[workload]).min(fitting).min(per_node);
        if count == 0
            || !admits(node, &node.taints, shape)
            || room.port_holders.iter().any(|holder| holder.shares_a_port_with(shape))
        {
            return 0;
        }
        room.free.add_times(&shape.requests, -i64::from(count));
        room.port_holders.extend(Some(shape).filter(|shape| !shape.host_ports.is_empty()));
        self.standing[workload] -= count;
        *self.seats.entry((room.node, workload)).or_default() += count;
        count
    }
}

pub(super) fn admits(node: &impl NodeLabels, taints: &[tenon_provider::Taint], shape: &PodShape) -> bool {
    shape.repelled_by(taints).is_none() && shape.selector.matches(node)
}
