//! Finds room for pending pods on nodes that exist or are on their way.
//!
//! Preferences play no part. The scheduler uses free room whatever a pod prefers, so a node that
//! was launched for a preference while there was room would stay empty.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use tenon_model::{PodShape, Snapshot, Stage};
use tenon_provider::Resources;

use super::groups::{self, Kind, Part};
use super::topology::{Site, Topology};
use crate::node_options::daemons::Daemons;
use crate::plan::Seat;

const SQUEEZE_ROUNDS: usize = 4;

#[derive(Clone)]
pub struct Usher<'a> {
    snapshot: &'a Snapshot,
    rooms: Vec<Room<'a>>,
    /// Pods by node and workload.
    seats: BTreeMap<(usize, usize), u32>,
    /// Those of them that came from nominations, and so count as part of the node's plan.
    nominated: BTreeMap<(usize, usize), u32>,
}

#[derive(Clone)]
struct Room<'a> {
    node: usize,
    /// What is left once the daemons that are still to come have their share.
    free: Resources,
    /// The pods here, or coming, that hold host ports.
    port_holders: Vec<&'a PodShape>,
}

/// Pods of one workload that have a claim to one room.
struct Reservation {
    room: usize,
    /// Kinds, each with the workload's place among its members.
    members: Vec<(usize, usize)>,
    wanted: u32,
    /// Room that is still taken, and is about to be theirs.
    released: Resources,
}

impl<'a> Usher<'a> {
    pub fn new(snapshot: &'a Snapshot, daemons: &Daemons<'a>) -> Self {
        let least = |amount: fn(&Resources) -> i64| {
            snapshot.pending.iter().map(|workload| amount(&workload.shape.requests)).min().unwrap_or(0)
        };
        let smallest = Resources::new(
            least(|requests| requests.cpu),
            least(|requests| requests.memory),
            least(|requests| requests.pods),
            0,
        );
        let has_ports = snapshot.pending.iter().any(|workload| !workload.shape.host_ports.is_empty());
        let has_nominations = snapshot.pending.iter().any(|workload| workload.nominated.is_some());
        let staying = snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage != Stage::Leaving);
        let mut rooms: Vec<Room> = staying
            .filter_map(|(index, node)| {
                let mut free = node.free();
                // A nominated pod may be about to get its victims' room.
                if !smallest.fits_in(&free) && !has_nominations {
                    return None;
                }
                let expected = daemons.expected_on(node);
                free.subtract(&daemons.requests(&expected));
                free.subtract(&node.missing_headroom());
                let shapes = node
                    .pods
                    .iter()
                    .map(|pod| &*pod.shape)
                    .chain(expected.iter().map(|daemon| &snapshot.daemons[*daemon].shape));
                let port_holders = has_ports.then(|| shapes.filter(|shape| !shape.host_ports.is_empty()).collect());
                Some(Room { node: index, free, port_holders: port_holders.unwrap_or_default() })
            })
            .collect();
        rooms.sort_by_key(|room| (snapshot.nodes[room.node].stage, snapshot.nodes[room.node].is_staged()));
        Self { snapshot, rooms, seats: BTreeMap::new(), nominated: BTreeMap::new() }
    }

    pub fn into_seats(self) -> Vec<Seat> {
        self.seats.into_iter().map(|((node, workload), count)| Seat { node, workload, count }).collect()
    }

    pub fn seat_nominated(&mut self, kinds: &mut [Kind<'a>], topology: &mut Topology) {
        if !self.rooms.is_empty() {
            let nominated = self.nominations(kinds);
            self.honour(nominated, kinds, topology);
            self.nominated.clone_from(&self.seats);
        }
    }

    /// A tight packing cannot be found again by first fit, so each claim records its part.
    pub fn seat_planned(&mut self, kinds: &mut [Kind<'a>], topology: &mut Topology) {
        if !self.rooms.is_empty() {
            let planned = self.plans(kinds);
            self.honour(planned, kinds, topology);
        }
    }

    /// When the scheduler gives a large pod's room to small ones, the room that they were planned for
    /// is in pieces too small for it. If the large pod is seated ahead of the plan, the small ones that
    /// it displaces fit those pieces. This does that as far as it leaves less standing.
    pub fn squeeze_in(&mut self, kinds: &mut [Kind<'a>]) {
        if !self.snapshot.nodes.iter().any(|node| node.stage == Stage::Starting) {
            return;
        }
        let waiting: u32 = kinds.iter().fold(0, |total, kind| total.saturating_add(kind.count));
        let mut early = vec![0; kinds.len()];
        let mut standing = self.rehearse(&early, kinds);
        if standing.iter().fold(0_u32, |total, count| total.saturating_add(*count)) > waiting / 2 {
            return;
        }
        let bulk = |kind: usize| groups::bulk(&kinds[kind].shape.requests);
        let total =
            |standing: &[u32]| (0..standing.len()).map(|kind| bulk(kind) * f64::from(standing[kind])).sum::<f64>();
        let mut best = (total(&standing), early.clone());
        for _ in 0..SQUEEZE_ROUNDS {
            let Some(largest) =
                (0..kinds.len()).filter(|kind| standing[*kind] > 0).max_by(|a, b| bulk(*a).total_cmp(&bulk(*b)))
            else {
                break;
            };
            early[largest] += standing[largest];
            standing = self.rehearse(&early, kinds);
            if total(&standing) < best.0 {
                best = (total(&standing), early.clone());
            }
        }
        self.seat_early(&best.1, kinds);
    }

    /// How many pods of each kind would be left standing if `early` of each were seated first.
    fn rehearse(&self, early: &[u32], kinds: &[Kind<'a>]) -> Vec<u32> {
        let (mut usher, mut kinds, mut topology) = (self.clone(), kinds.to_vec(), Topology::default());
        usher.seat_early(early, &mut kinds);
        usher.seat_planned(&mut kinds, &mut topology);
        let mut order: Vec<&mut Kind> = kinds.iter_mut().filter(|kind| kind.count > 0).collect();
        order.sort_by_key(|kind| Reverse((kind.shape.priority, &kind.shape.requests)));
        for kind in order {
            usher.seat_anywhere(&mut usher.rooms_for(kind.shape), kind, kind.count, &mut topology);
        }
        kinds.iter().map(|kind| kind.count).collect()
    }

    fn seat_early(&mut self, early: &[u32], kinds: &mut [Kind<'a>]) {
        for (kind, count) in kinds.iter_mut().zip(early).filter(|(_, count)| **count > 0) {
            let mut rooms = self.rooms_for(kind.shape);
            self.seat_anywhere(&mut rooms, kind, kind.count.min(*count), &mut Topology::default());
        }
    }

    fn members(kinds: &[Kind]) -> Vec<(usize, usize, usize)> {
        let of_kind = |(index, kind): (usize, &Kind)| -> Vec<_> {
            kind.members.iter().enumerate().map(|(member, part)| (part.workload, index, member)).collect()
        };
        kinds.iter().enumerate().flat_map(of_kind).collect()
    }

    fn nominations(&self, kinds: &[Kind]) -> Vec<Reservation> {
        let nodes = &self.snapshot.nodes;
        let by_name: HashMap<&str, usize> =
            self.rooms.iter().enumerate().map(|(index, room)| (nodes[room.node].name.as_str(), index)).collect();
        let reservation = |(workload, kind, member): (usize, usize, usize)| {
            let workload = &self.snapshot.pending[workload];
            let room = *by_name.get(workload.nominated.as_deref()?)?;
            // A pod that has preempted others will get their room.
            let victims = nodes[self.rooms[room].node]
                .pods
                .iter()
                .filter(|pod| pod.deleted_at.is_some() && pod.shape.priority < workload.shape.priority);
            Some(Reservation {
                room,
                members: vec![(kind, member)],
                wanted: u32::MAX,
                released: victims.map(|pod| &pod.shape.requests).sum(),
            })
        };
        Self::members(kinds).into_iter().filter_map(reservation).collect()
    }

    fn plans(&self, kinds: &[Kind]) -> Vec<Reservation> {
        let pending = &self.snapshot.pending;
        let mut by_id: HashMap<String, Vec<(usize, usize)>> = HashMap::new();
        for (workload, kind, member) in Self::members(kinds) {
            by_id.entry(pending[workload].id()).or_default().push((kind, member));
        }
        let mut reservations = Vec::new();
        for (room, Room { node: index, .. }) in self.rooms.iter().enumerate() {
            let node = &self.snapshot.nodes[*index];
            for (id, planned) in node.planned_pods() {
                let (Some(members), Some(name)) = (by_id.get(&id), id.split_once('/')) else { continue };
                let bound =
                    node.pods.iter().filter(|pod| (pod.namespace.as_str(), pod.workload()) == name).count() as u32;
                let seated = self.nominated.range((*index, 0)..(index + 1, 0));
                let seated: u32 =
                    seated.filter(|((_, workload), _)| pending[*workload].id() == id).map(|(_, count)| count).sum();
                let wanted = planned.saturating_sub(bound + seated);
                reservations.push(Reservation {
                    room,
                    members: members.clone(),
                    wanted,
                    released: Resources::default(),
                });
            }
        }
        reservations
    }

    /// A spreading pod may have to wait for one in another zone, so this goes round until nothing moves.
    fn honour(&mut self, mut reservations: Vec<Reservation>, kinds: &mut [Kind<'a>], topology: &mut Topology) {
        let mut is_moving = true;
        while std::mem::take(&mut is_moving) {
            reservations.retain_mut(|reservation| {
                self.rooms[reservation.room].free.add(&reservation.released);
                for (kind, member) in &reservation.members {
                    let most = reservation.wanted.min(kinds[*kind].members[*member].count);
                    let count = self.occupy(reservation.room, &kinds[*kind], most, topology);
                    self.note(reservation.room, kinds[*kind].take_from(*member, count));
                    reservation.wanted -= count;
                    is_moving |= count > 0 && topology.has_rules();
                }
                self.rooms[reservation.room].free.subtract(&reservation.released);
                reservation.wanted > 0
            });
        }
    }

    /// The rooms that could take a pod of this shape, other pods' rules aside.
    pub fn rooms_for(&self, shape: &PodShape) -> Vec<usize> {
        (0..self.rooms.len()).filter(|room| self.capacity(*room, shape) > 0).collect()
    }

    /// Seats up to `most` pods of a kind, first fit, and drops the rooms that have filled up.
    pub fn seat_anywhere(
        &mut self,
        rooms: &mut Vec<usize>,
        kind: &mut Kind<'a>,
        most: u32,
        topology: &mut Topology,
    ) -> u32 {
        let mut seated = 0;
        rooms.retain(|room| {
            let count = self.occupy(*room, kind, most - seated, topology);
            kind.take(count).into_iter().for_each(|part| self.note(*room, part));
            seated += count;
            count == 0 || self.capacity(*room, kind.shape) > 0
        });
        seated
    }

    fn capacity(&self, room: usize, shape: &PodShape) -> u32 {
        let Room { node, free, port_holders } = &self.rooms[room];
        let node = &self.snapshot.nodes[*node];
        let fitting = u32::try_from(shape.requests.copies_in(free)).unwrap_or(u32::MAX);
        if fitting == 0
            || !shape.is_admitted(node, &node.taints)
            || port_holders.iter().any(|holder| holder.shares_a_port_with(shape))
        {
            return 0;
        }
        if shape.host_ports.is_empty() { fitting } else { 1 }
    }

    /// Takes room for up to `most` pods, and returns how many.
    fn occupy(&mut self, room: usize, kind: &Kind<'a>, most: u32, topology: &mut Topology) -> u32 {
        let site = Site::Node(self.rooms[room].node);
        if most == 0 || topology.obstacle(&kind.roles, site).is_some() {
            return 0;
        }
        let most = most.min(self.capacity(room, kind.shape));
        let mut count = if kind.roles.is_empty() { most } else { 0 };
        while count < most && topology.obstacle(&kind.roles, site).is_none() {
            topology.record(&kind.roles, site);
            count += 1;
        }
        let room = &mut self.rooms[room];
        room.free.add_times(&kind.shape.requests, -i64::from(count));
        room.port_holders.extend(Some(kind.shape).filter(|shape| count > 0 && !shape.host_ports.is_empty()));
        count
    }

    fn note(&mut self, room: usize, part: Part) {
        if part.count > 0 {
            *self.seats.entry((self.rooms[room].node, part.workload)).or_default() += part.count;
        }
    }
}
