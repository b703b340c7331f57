//! Finds room for pending pods on nodes that exist or are on their way.
//!
//! The scheduler uses free room whatever a pod prefers, so a node that was launched for a preference while
//! there was room would stay empty. Preferences count only for the pods of a move, which wait for their node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use tenon_model::{PodShape, Snapshot, Stage};
use tenon_provider::Resources;

use super::groups::{self, GroupMember, PodGroup};
use super::topology::{Site, Topology};
use crate::node_options::daemons::Daemons;
use crate::plan::Assignment;

const SQUEEZE_ROUNDS: usize = 4;

#[derive(Clone)]
pub struct Assigner<'a> {
    snapshot: &'a Snapshot,
    rooms: Vec<FreeSpace<'a>>,
    /// Pods by node and workload.
    assigned: BTreeMap<(usize, usize), u32>,
    /// Those of them that came from nominations, and so count as part of the node's plan.
    nominated: BTreeMap<(usize, usize), u32>,
}

#[derive(Clone)]
struct FreeSpace<'a> {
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

impl<'a> Assigner<'a> {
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
        let mut rooms: Vec<FreeSpace> = staying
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
                Some(FreeSpace { node: index, free, port_holders: port_holders.unwrap_or_default() })
            })
            .collect();
        rooms.sort_by_key(|room| (snapshot.nodes[room.node].stage, snapshot.nodes[room.node].is_held_replacement()));
        Self { snapshot, rooms, assigned: BTreeMap::new(), nominated: BTreeMap::new() }
    }

    pub fn into_assignments(self) -> Vec<Assignment> {
        self.assigned.into_iter().map(|((node, workload), count)| Assignment { node, workload, count }).collect()
    }

    pub fn assign_nominated(&mut self, groups: &mut [PodGroup<'a>], topology: &mut Topology) {
        if !self.rooms.is_empty() {
            let nominated = self.nominations(groups);
            self.honour(nominated, groups, topology);
            self.nominated.clone_from(&self.assigned);
        }
    }

    /// A tight packing cannot be found again by first fit, so each claim records its part.
    pub fn assign_planned(&mut self, groups: &mut [PodGroup<'a>], of_buffers: bool, topology: &mut Topology) {
        if !self.rooms.is_empty() {
            let planned = self.plans(groups, of_buffers);
            self.honour(planned, groups, topology);
        }
    }

    /// When the scheduler gives a large pod's room to small ones, the room that they were planned for
    /// is in pieces too small for it. If the large pod is assigned ahead of the plan, the small ones that
    /// it displaces fit those pieces. This does that as far as it leaves less unassigned.
    pub fn squeeze_in(&mut self, groups: &mut [PodGroup<'a>]) {
        if !self.snapshot.nodes.iter().any(|node| node.stage == Stage::Starting) {
            return;
        }
        let waiting: u32 =
            groups.iter().filter(|group| !group.is_buffer).fold(0, |total, group| total.saturating_add(group.count));
        let mut early = vec![0; groups.len()];
        let mut unassigned = self.simulate(&early, groups);
        if unassigned.iter().fold(0_u32, |total, count| total.saturating_add(*count)) > waiting / 2 {
            return;
        }
        let bulk = |group: usize| groups::bulk(&groups[group].shape.requests);
        let total = |unassigned: &[u32]| {
            (0..unassigned.len()).map(|group| bulk(group) * f64::from(unassigned[group])).sum::<f64>()
        };
        let mut best = (total(&unassigned), early.clone());
        for _ in 0..SQUEEZE_ROUNDS {
            let Some(largest) =
                (0..groups.len()).filter(|group| unassigned[*group] > 0).max_by(|a, b| bulk(*a).total_cmp(&bulk(*b)))
            else {
                break;
            };
            early[largest] += unassigned[largest];
            unassigned = self.simulate(&early, groups);
            if total(&unassigned) < best.0 {
                best = (total(&unassigned), early.clone());
            }
        }
        self.assign_early(&best.1, groups);
    }

    /// How many pods of each group would be left unassigned if `early` of each were assigned first.
    fn simulate(&self, early: &[u32], groups: &[PodGroup<'a>]) -> Vec<u32> {
        let (mut assigner, mut groups, mut topology) = (self.clone(), groups.to_vec(), Topology::default());
        assigner.assign_early(early, &mut groups);
        assigner.assign_planned(&mut groups, false, &mut topology);
        let mut order: Vec<&mut PodGroup> =
            groups.iter_mut().filter(|group| group.count > 0 && !group.is_buffer).collect();
        order.sort_by_key(|group| Reverse((group.shape.priority, &group.shape.requests)));
        for group in order {
            assigner.assign_anywhere(&mut assigner.rooms_for(group.shape), group, group.count, &mut topology);
        }
        groups.iter().map(|group| if group.is_buffer { 0 } else { group.count }).collect()
    }

    fn assign_early(&mut self, early: &[u32], groups: &mut [PodGroup<'a>]) {
        for (group, count) in groups.iter_mut().zip(early).filter(|(_, count)| **count > 0) {
            let mut rooms = self.rooms_for(group.shape);
            self.assign_anywhere(&mut rooms, group, group.count.min(*count), &mut Topology::default());
        }
    }

    fn members(groups: &[PodGroup]) -> Vec<(usize, usize, usize)> {
        let of_group = |(index, group): (usize, &PodGroup)| -> Vec<_> {
            group.members.iter().enumerate().map(|(member, part)| (part.workload, index, member)).collect()
        };
        groups.iter().enumerate().flat_map(of_group).collect()
    }

    fn nominations(&self, groups: &[PodGroup]) -> Vec<Reservation> {
        let nodes = &self.snapshot.nodes;
        let by_name: HashMap<&str, usize> =
            self.rooms.iter().enumerate().map(|(index, room)| (nodes[room.node].name.as_str(), index)).collect();
        let reservation = |(workload, group, member): (usize, usize, usize)| {
            let workload = &self.snapshot.pending[workload];
            let room = *by_name.get(workload.nominated.as_deref()?)?;
            // A pod that has preempted others will get their room.
            let victims = nodes[self.rooms[room].node]
                .pods
                .iter()
                .filter(|pod| pod.deleted_at.is_some() && pod.shape.priority < workload.shape.priority);
            Some(Reservation {
                room,
                members: vec![(group, member)],
                wanted: u32::MAX,
                released: victims.map(|pod| &pod.shape.requests).sum(),
            })
        };
        Self::members(groups).into_iter().filter_map(reservation).collect()
    }

    fn plans(&self, groups: &[PodGroup], of_buffers: bool) -> Vec<Reservation> {
        let pending = &self.snapshot.pending;
        let mut by_id: HashMap<String, Vec<(usize, usize)>> = HashMap::new();
        for (workload, group, member) in
            Self::members(groups).into_iter().filter(|(_, at, _)| groups[*at].is_buffer == of_buffers)
        {
            by_id.entry(pending[workload].id()).or_default().push((group, member));
        }
        let mut reservations = Vec::new();
        for (room, FreeSpace { node: index, .. }) in self.rooms.iter().enumerate() {
            let node = &self.snapshot.nodes[*index];
            for (id, planned) in node.planned_pods() {
                let (Some(members), Some(name)) = (by_id.get(&id), id.split_once('/')) else { continue };
                let bound =
                    node.pods.iter().filter(|pod| (pod.namespace.as_str(), pod.workload()) == name).count() as u32;
                let assigned = self.nominated.range((*index, 0)..(index + 1, 0));
                let assigned: u32 =
                    assigned.filter(|((_, workload), _)| pending[*workload].id() == id).map(|(_, count)| count).sum();
                let wanted = planned.saturating_sub(bound + assigned);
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
    fn honour(&mut self, mut reservations: Vec<Reservation>, groups: &mut [PodGroup<'a>], topology: &mut Topology) {
        let mut is_moving = true;
        while std::mem::take(&mut is_moving) {
            reservations.retain_mut(|reservation| {
                self.rooms[reservation.room].free.add(&reservation.released);
                for (group, member) in &reservation.members {
                    let most = reservation.wanted.min(groups[*group].members[*member].count);
                    let count = self.occupy(reservation.room, &groups[*group], most, topology);
                    self.note(reservation.room, groups[*group].take_from(*member, count));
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
        (0..self.rooms.len()).filter(|room| self.can_take(*room, shape)).collect()
    }

    /// Whether its node would be removed as empty, but for what is assigned to it later.
    pub fn could_go(&self, room: usize) -> bool {
        let (index, node) = (self.rooms[room].node, &self.snapshot.nodes[self.rooms[room].node]);
        self.snapshot.pool_of(node).is_some_and(|pool| pool.empty_after.is_some())
            && node.is_empty()
            && self.assigned.range((index, 0)..(index + 1, 0)).next().is_none()
    }

    /// Assigns up to `most` pods of a group, first fit, and drops the rooms that have filled up.
    pub fn assign_anywhere(
        &mut self,
        rooms: &mut Vec<usize>,
        group: &mut PodGroup<'a>,
        most: u32,
        topology: &mut Topology,
    ) -> u32 {
        let mut assigned = 0;
        rooms.retain(|room| {
            let count = self.occupy(*room, group, most - assigned, topology);
            group.take(count).into_iter().for_each(|part| self.note(*room, part));
            assigned += count;
            count == 0 || self.can_take(*room, group.shape)
        });
        assigned
    }

    fn can_take(&self, room: usize, shape: &PodShape) -> bool {
        let FreeSpace { node, free, port_holders } = &self.rooms[room];
        let node = &self.snapshot.nodes[*node];
        shape.requests.fits_in(free)
            && shape.is_admitted(node, &node.taints)
            && !port_holders.iter().any(|holder| holder.shares_a_port_with(shape))
    }

    fn capacity(&self, room: usize, shape: &PodShape) -> u32 {
        match self.can_take(room, shape) {
            false => 0,
            true if !shape.host_ports.is_empty() => 1,
            true => u32::try_from(shape.requests.copies_in(&self.rooms[room].free)).unwrap_or(u32::MAX),
        }
    }

    /// Takes room for up to `most` pods, and returns how many.
    fn occupy(&mut self, room: usize, group: &PodGroup<'a>, most: u32, topology: &mut Topology) -> u32 {
        let site = Site::Node(self.rooms[room].node);
        let is_unwanted =
            group.keeps_preferences && !group.preferred.matches(&self.snapshot.nodes[self.rooms[room].node]);
        if most == 0 || is_unwanted || topology.obstacle(&group.roles, site).is_some() {
            return 0;
        }
        let most = most.min(self.capacity(room, group.shape));
        let mut count = if group.roles.is_empty() { most } else { 0 };
        while count < most && topology.obstacle(&group.roles, site).is_none() {
            topology.record(&group.roles, site);
            count += 1;
        }
        let room = &mut self.rooms[room];
        room.free.add_times(&group.shape.requests, -i64::from(count));
        room.port_holders.extend(Some(group.shape).filter(|shape| count > 0 && !shape.host_ports.is_empty()));
        count
    }

    fn note(&mut self, room: usize, part: GroupMember) {
        if part.count > 0 {
            *self.assigned.entry((self.rooms[room].node, part.workload)).or_default() += part.count;
        }
    }
}
