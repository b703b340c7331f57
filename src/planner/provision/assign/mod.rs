//! Decides, for each pending pod, between a seat and a new node, and in which topology domains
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
use crate::plan::Seat;
use assigner::Usher;
use candidates::Market;
use groups::{Kind, Part};
use quotas::Quotas;
use topology::{Outlook, Site, Topology};
use units::Lot;

pub struct Seating {
    pub seats: Vec<Seat>,
    /// For each workload, how many pods have no seat.
    pub standing: Vec<u32>,
}

pub fn seat(snapshot: &Snapshot) -> Seating {
    seat_with(snapshot, &Daemons::new(snapshot))
}

pub(crate) fn seat_with<'a>(snapshot: &'a Snapshot, daemons: &Daemons<'a>) -> Seating {
    let parts = Part::all(snapshot, Options { respect_preferences: false, ..Options::DEFAULT });
    let seats = match parts.is_empty() {
        true => Vec::new(),
        false => {
            Allocation::new(
                snapshot,
                daemons,
                &parts,
                &Quotas { outlook: Outlook::OwnLaunches, ..Quotas::default() },
                false,
            )
            .seats
        }
    };
    let mut standing: Vec<u32> = snapshot.pending.iter().map(|workload| workload.count).collect();
    seats.iter().for_each(|seat| standing[seat.workload] -= seat.count);
    Seating { seats, standing }
}

pub struct Allocation<'a> {
    /// Their members are the pods that have no seat.
    pub kinds: Vec<Kind<'a>>,
    pub topology: Topology<'a>,
    pub market: Option<Market<'a>>,
    pub seats: Vec<Seat>,
    pub lots: Vec<Lot>,
    /// For each kind, the topology rule that kept some of its pods out of every lot.
    pub obstacles: HashMap<usize, String>,
}

/// One kind's progress. A cell is a set of candidates that are in the same domains.
struct Queue {
    kind: usize,
    rooms: Vec<usize>,
    /// Each with a candidate to stand for it, and how many pods it has been given.
    cells: Vec<(FixedBitSet, usize, u32)>,
    allotted: u32,
}

impl<'a> Allocation<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        daemons: &Daemons<'a>,
        parts: &[Part],
        quotas: &Quotas,
        wants_lots: bool,
    ) -> Self {
        let (mut topology, roles) = Topology::new(snapshot, daemons, parts);
        let mut kinds = groups::kinds(snapshot, parts, roles);
        let market_for = |topology: &Topology, kinds: &[Kind]| {
            Market::new(snapshot, daemons, kinds, &topology.keys(), |roles| topology.daemon_needs(roles))
        };
        let mut market = topology.has_rules().then(|| market_for(&topology, &kinds));
        market.iter().for_each(|market| topology.survey(market, &kinds, quotas.outlook));
        let mut usher = Usher::new(snapshot, daemons);
        usher.seat_nominated(&mut kinds, &mut topology);
        if !topology.has_rules() {
            usher.squeeze_in(&mut kinds);
        }
        usher.seat_planned(&mut kinds, &mut topology);

        let mut order: Vec<usize> = (0..kinds.len()).collect();
        // Pods with no rules of their own go before those whose rules count them.
        order.sort_by_key(|index| {
            let Kind { shape, members, .. } = &kinds[*index];
            (Reverse(shape.priority), shape.placement.has_rules(), members[0].level, Reverse(&shape.requests))
        });
        let mut queues: Vec<Queue> =
            order.iter().map(|kind| Queue::new(*kind, &kinds[*kind], &usher, &topology, market.as_ref())).collect();
        let mut is_moving = true;
        while std::mem::take(&mut is_moving) {
            for queue in &mut queues {
                is_moving |=
                    queue.advance(&mut kinds[queue.kind], &mut usher, &mut topology, quotas) && topology.has_rules();
            }
        }

        if market.is_none() && wants_lots && kinds.iter().any(|kind| kind.count > 0) {
            market = Some(market_for(&topology, &kinds));
        }
        let mut allocation =
            Self { kinds, topology, market, seats: usher.into_seats(), lots: Vec::new(), obstacles: HashMap::new() };
        if wants_lots {
            allocation.make_lots(queues, quotas);
        }
        allocation
    }

    fn make_lots(&mut self, mut queues: Vec<Queue>, quotas: &Quotas) {
        let Some(market) = &self.market else { return };
        queues.sort_by_key(|queue| queue.kind);
        let mut followers = Vec::new();
        for Queue { kind: index, cells, allotted, .. } in queues {
            let Kind { roles, count, .. } = &self.kinds[index];
            let (open, closed): (Vec<_>, Vec<_>) =
                cells.iter().partition(|(_, sample, _)| self.topology.obstacle(roles, Site::New(*sample)).is_none());
            let obstacle = closed
                .first()
                .filter(|_| open.is_empty())
                .and_then(|(_, sample, _)| self.topology.obstacle(roles, Site::New(*sample)));
            self.obstacles.extend(obstacle.map(|role| (index, self.topology.describe(role))));
            if !self.topology.hosts_needed(roles).is_empty() {
                followers.push(index);
            } else if self.topology.needs_pinning(roles) {
                let given = cells.into_iter().enumerate().filter(|(_, (.., count))| *count > 0);
                self.lots.extend(given.map(|(cell, (allowed, _, count))| Lot {
                    cell: Some(cell),
                    ..Lot::of(index, count, Arc::new(allowed))
                }));
            } else if *count > allotted && roles.is_empty() {
                self.lots.push(Lot::of(index, *count, market.accepting[index].clone()));
            } else if *count > allotted && !open.is_empty() && !quotas.is_closed {
                let allowed = open
                    .iter()
                    .fold(FixedBitSet::with_capacity(market.candidates.len()), |all, (cell, ..)| &all | cell);
                self.lots.push(Lot::of(index, *count, Arc::new(allowed)));
            }
        }
        for follower in
            units::attach_followers(&mut self.lots, followers, &self.kinds, market, &mut self.topology, quotas)
        {
            let why = "its pod affinity over kubernetes.io/hostname finds no matching pod with room beside it";
            self.obstacles.entry(follower).or_insert_with(|| why.to_owned());
        }
    }
}

impl Queue {
    fn new(index: usize, kind: &Kind, usher: &Usher, topology: &Topology, market: Option<&Market>) -> Self {
        let mut cells = Vec::new();
        if let Some(market) = market.filter(|_| kind.count > 0 && !kind.roles.is_empty()) {
            let with_sample =
                |cell: FixedBitSet| market.first_holding(&cell, &market.sizes[index]).map(|sample| (cell, sample, 0));
            cells.extend(topology.cells(&kind.roles, &market.accepting[index]).into_iter().filter_map(with_sample));
            cells.sort_by_key(|(_, sample, _)| *sample);
        }
        Self {
            kind: index,
            rooms: if kind.count > 0 { usher.rooms_for(kind.shape) } else { Vec::new() },
            cells,
            allotted: 0,
        }
    }

    /// Places pods until none can be, and says whether it placed any. A pod goes to a new node only
    /// when it has no seat, and then to the best cell that the rules allow. That may open a seat.
    fn advance<'a>(
        &mut self,
        kind: &mut Kind<'a>,
        usher: &mut Usher<'a>,
        topology: &mut Topology,
        quotas: &Quotas,
    ) -> bool {
        let before = kind.count - self.allotted;
        let is_pinned = topology.needs_pinning(&kind.roles) && topology.hosts_needed(&kind.roles).is_empty();
        let quota = quotas.of_kind(self.kind);
        while kind.count > self.allotted {
            let waiting = kind.count - self.allotted;
            if usher.seat_anywhere(&mut self.rooms, kind, waiting, topology) > 0 {
                continue;
            }
            let has_quota = |cell: usize, given: u32| {
                quotas.by_cell.is_empty() || quotas.by_cell.get(&(self.kind, cell)).is_none_or(|most| given < *most)
            };
            let mut cells = self.cells.iter_mut().enumerate().filter(|_| is_pinned && self.allotted < quota);
            let open = cells.find(|(cell, (_, sample, given))| {
                has_quota(*cell, *given) && topology.obstacle(&kind.roles, Site::New(*sample)).is_none()
            });
            let Some((_, (_, sample, given))) = open else { break };
            topology.record(&kind.roles, Site::New(*sample));
            *given += 1;
            self.allotted += 1;
        }
        kind.count - self.allotted < before
    }
}
