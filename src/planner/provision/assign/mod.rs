//! Decides, for each pending pod, between free room and a new node, and in which topology domains
//! that new node must be. What is left to choose is a pure packing problem.

mod assigner;
pub mod candidates;
pub mod groups;
pub mod quotas;
mod role;
pub mod topology;
pub mod units;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_model::Snapshot;

use crate::node_options::daemons::Daemons;
use crate::options::Options;
use crate::plan::Assignment;
use assigner::Assigner;
use candidates::NodeOptions;
use groups::{GroupMember, PodGroup};
use quotas::Quotas;
use topology::{AssumedLaunches, Site, Topology};
use units::PackingUnit;

pub struct Assignments {
    pub seats: Vec<Assignment>,
    /// For each workload, how many pods got no room.
    pub standing: Vec<u32>,
}

pub fn assign(snapshot: &Snapshot) -> Assignments {
    assign_with(snapshot, &Daemons::new(snapshot), Options { respect_preferences: false, ..Options::DEFAULT })
}

pub(crate) fn assign_with<'a>(snapshot: &'a Snapshot, daemons: &Daemons<'a>, options: Options) -> Assignments {
    let mut parts = GroupMember::all(snapshot, options);
    parts.iter_mut().filter(|part| !part.keeps_preferences(snapshot)).for_each(|part| part.level = usize::MAX);
    let seats = match parts.is_empty() {
        true => Vec::new(),
        false => {
            Allocation::new(
                snapshot,
                daemons,
                &parts,
                &Quotas { assumed_launches: AssumedLaunches::OwnLaunches, ..Quotas::default() },
                false,
            )
            .seats
        }
    };
    let mut standing: Vec<u32> = snapshot.pending.iter().map(|workload| workload.count).collect();
    seats.iter().for_each(|assignment| standing[assignment.workload] -= assignment.count);
    Assignments { seats, standing }
}

pub struct Allocation<'a> {
    /// Their members are the pods that got no room.
    pub groups: Vec<PodGroup<'a>>,
    pub topology: Topology<'a>,
    pub node_options: Option<NodeOptions<'a>>,
    pub seats: Vec<Assignment>,
    pub units: Vec<PackingUnit>,
    /// For each group, the topology rule that kept some of its pods out of every unit.
    pub obstacles: HashMap<usize, String>,
}

/// One group's progress. A cell is a set of candidates that are in the same domains.
struct Queue {
    group: usize,
    rooms: Vec<usize>,
    /// Each with a candidate to stand for it, and how many pods it has been given.
    cells: Vec<(FixedBitSet, usize, u32)>,
    allotted: u32,
}

impl<'a> Allocation<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        daemons: &Daemons<'a>,
        parts: &[GroupMember],
        quotas: &Quotas,
        wants_units: bool,
    ) -> Self {
        let (mut topology, roles) = Topology::new(snapshot, daemons, parts);
        let mut groups = groups::groups(snapshot, parts, roles);
        let options_for = |topology: &Topology, groups: &[PodGroup]| {
            NodeOptions::new(snapshot, daemons, groups, &topology.keys(), |roles| topology.daemon_needs(roles))
        };
        let mut node_options = topology.has_rules().then(|| options_for(&topology, &groups));
        node_options.iter().for_each(|node_options| topology.survey(node_options, &groups, quotas.assumed_launches));
        let mut assigner = Assigner::new(snapshot, daemons);
        assigner.assign_nominated(&mut groups, &mut topology);
        if !topology.has_rules() {
            assigner.squeeze_in(&mut groups);
        }

        let mut order: Vec<usize> = (0..groups.len()).collect();
        let mut queues = Vec::new();
        // The scheduler knows nothing of buffers, so they get only the room that real pods leave.
        for is_buffer in [false, true] {
            let mut turn: Vec<usize> = order.extract_if(.., |index| groups[*index].is_buffer == is_buffer).collect();
            if turn.is_empty() {
                continue;
            }
            assigner.assign_planned(&mut groups, is_buffer, &mut topology);
            // Pods with no rules of their own go before those whose rules count them. Of the latter, those with
            // the fewest domains to choose from go first.
            turn.sort_by_key(|index| {
                let PodGroup { shape, members, .. } = &groups[*index];
                let rules = (shape.placement.has_rules(), topology.choices(*index));
                (Reverse(shape.priority), rules, members[0].level, Reverse(&shape.requests))
            });
            let queue =
                |group: &usize| Queue::new(*group, &groups[*group], &assigner, &topology, node_options.as_ref());
            let mut own: Vec<Queue> = turn.iter().map(queue).collect();
            let mut is_moving = true;
            while std::mem::take(&mut is_moving) {
                for queue in &mut own {
                    is_moving |= queue.advance(&mut groups[queue.group], &mut assigner, &mut topology, quotas)
                        && topology.has_rules();
                }
            }
            queues.append(&mut own);
        }

        if node_options.is_none() && wants_units && groups.iter().any(|group| group.count > 0) {
            node_options = Some(options_for(&topology, &groups));
        }
        let mut allocation = Self {
            groups,
            topology,
            node_options,
            seats: assigner.into_assignments(),
            units: Vec::new(),
            obstacles: HashMap::new(),
        };
        if wants_units {
            allocation.make_units(queues, quotas);
        }
        allocation
    }

    fn make_units(&mut self, mut queues: Vec<Queue>, quotas: &Quotas) {
        let Some(node_options) = &self.node_options else { return };
        queues.sort_by_key(|queue| queue.group);
        let mut followers = Vec::new();
        for Queue { group: index, cells, allotted, .. } in queues {
            let PodGroup { roles, count, .. } = &self.groups[index];
            let (open, closed): (Vec<_>, Vec<_>) =
                cells.iter().partition(|(_, sample, _)| self.topology.obstacle(roles, Site::New(*sample)).is_none());
            let obstacle = closed
                .first()
                .filter(|_| open.is_empty())
                .and_then(|(_, sample, _)| self.topology.obstacle(roles, Site::New(*sample)));
            let sites = closed.iter().map(|(_, sample, _)| Site::New(*sample));
            self.obstacles.extend(obstacle.map(|role| (index, self.topology.describe(role, sites))));
            if !self.topology.hosts_needed(roles).is_empty() {
                followers.push(index);
            } else if self.topology.needs_pinning(roles) {
                let given = cells.into_iter().enumerate().filter(|(_, (.., count))| *count > 0);
                self.units.extend(given.map(|(cell, (allowed, _, count))| PackingUnit {
                    cell: Some(cell),
                    ..PackingUnit::of(index, count, Arc::new(allowed))
                }));
            } else if *count > allotted && roles.is_empty() {
                self.units.push(PackingUnit::of(index, *count, node_options.accepting[index].clone()));
            } else if *count > allotted && !open.is_empty() && !quotas.is_closed {
                let allowed = open
                    .iter()
                    .fold(FixedBitSet::with_capacity(node_options.candidates.len()), |all, (cell, ..)| &all | cell);
                self.units.push(PackingUnit::of(index, *count, Arc::new(allowed)));
            }
        }
        for follower in
            units::attach_followers(&mut self.units, followers, &self.groups, node_options, &mut self.topology, quotas)
        {
            let why = "its pod affinity over kubernetes.io/hostname finds no matching pod with room beside it";
            self.obstacles.entry(follower).or_insert_with(|| why.to_owned());
        }
    }
}

impl Queue {
    fn new(
        index: usize,
        group: &PodGroup,
        assigner: &Assigner,
        topology: &Topology,
        node_options: Option<&NodeOptions>,
    ) -> Self {
        let mut cells = Vec::new();
        if let Some(node_options) = node_options.filter(|_| group.count > 0 && !group.roles.is_empty()) {
            let with_sample = |cell: FixedBitSet| {
                node_options.first_holding(&cell, &node_options.sizes[index]).map(|sample| (cell, sample, 0))
            };
            cells.extend(
                topology.cells(&group.roles, &node_options.accepting[index]).into_iter().filter_map(with_sample),
            );
            cells.sort_by_key(|(_, sample, _)| *sample);
        }
        let mut rooms = if group.count > 0 { assigner.rooms_for(group.shape) } else { Vec::new() };
        if group.is_buffer {
            rooms.sort_by_cached_key(|room| assigner.could_go(*room));
        }
        Self { group: index, rooms, cells, allotted: 0 }
    }

    /// Places pods until none can be, and says whether it placed any. A pod goes to a new node only
    /// when it gets no room, and then to the best cell that the rules allow. That may open room for it.
    fn advance<'a>(
        &mut self,
        group: &mut PodGroup<'a>,
        assigner: &mut Assigner<'a>,
        topology: &mut Topology,
        quotas: &Quotas,
    ) -> bool {
        let before = group.count - self.allotted;
        let is_pinned = topology.needs_pinning(&group.roles) && topology.hosts_needed(&group.roles).is_empty();
        let quota = quotas.of_group(self.group);
        while group.count > self.allotted {
            let waiting = group.count - self.allotted;
            if assigner.assign_anywhere(&mut self.rooms, group, waiting, topology) > 0 {
                continue;
            }
            let has_quota = |cell: usize, given: u32| {
                quotas.by_cell.is_empty() || quotas.by_cell.get(&(self.group, cell)).is_none_or(|most| given < *most)
            };
            let cells = self.cells.iter_mut().enumerate().filter(|_| is_pinned && self.allotted < quota);
            let open = cells.filter(|(cell, (_, sample, given))| {
                has_quota(*cell, *given) && topology.obstacle(&group.roles, Site::New(*sample)).is_none()
            });
            let best = open
                .take(if topology.has_confined_pods() { usize::MAX } else { 1 })
                .min_by_key(|(_, (_, sample, _))| Reverse(topology.favour(&group.roles, Site::New(*sample))));
            let Some((_, (_, sample, given))) = best else { break };
            topology.record(&group.roles, Site::New(*sample));
            *given += 1;
            self.allotted += 1;
        }
        group.count - self.allotted < before
    }
}
