//! The scheduler knows of no buffer, and sends each successor to the emptiest node. That is often a buffer's.

use tenon_model::{Node, Snapshot, Stage, Workload, buffer};
use tenon_provider::Resources;

use crate::cost;
use crate::options::Options;
use crate::plan::Plan;
use crate::provision::assign::groups::bulk;

#[derive(Clone)]
struct Room<'a> {
    /// None for a node of the plan.
    node: Option<&'a Node>,
    size: &'a Resources,
    free: Resources,
}

/// The cost of the nodes that buffers will need once the plan's pods are where the scheduler puts them.
pub(super) fn refill_cost(snapshot: &Snapshot, plan: &Plan, options: Options) -> i64 {
    if !snapshot.pending.iter().any(Workload::is_buffer) {
        return 0;
    }
    let Some(mut planned) = empty_rooms(snapshot, plan) else { return 0 };
    let mut scheduled = planned.clone();
    let seated = plan.seats.iter().map(|seat| (seat.node, seat.workload, seat.count));
    let launched = (plan.nodes.iter().zip(snapshot.nodes.len()..))
        .flat_map(|(node, room)| node.pods.iter().map(move |(workload, count)| (room, *workload, *count)));
    let pods = seated.chain(launched).map(|(room, workload, count)| (room, &snapshot.pending[workload], count));
    let mut pods: Vec<_> = pods.filter(|(_, workload, _)| !workload.is_buffer()).collect();
    pods.sort_by(|a, b| bulk(&b.1.shape.requests).total_cmp(&bulk(&a.1.shape.requests)));
    for (room, workload, count) in pods {
        planned[room].free.add_times(&workload.shape.requests, -i64::from(count));
        schedule(&mut scheduled, workload, count, room);
    }
    let lost = snapshot.pending.iter().filter(|workload| workload.is_buffer()).map(|buffer| {
        let count = seat(&mut planned, buffer).saturating_sub(seat(&mut scheduled, buffer));
        Workload { count, ..buffer.clone() }
    });
    let pending: Vec<Workload> = lost.filter(|buffer| buffer.count > 0).collect();
    if pending.is_empty() {
        return 0;
    }
    let mut alone = snapshot.clone();
    (alone.nodes, alone.pending) = (Vec::new(), pending);
    crate::plan(&alone, options.greedy()).nodes.iter().map(|node| cost::of_node(node.price, options)).sum()
}

/// Each node of the snapshot and then of the plan, before the plan's pods arrive.
fn empty_rooms<'a>(snapshot: &'a Snapshot, plan: &Plan) -> Option<Vec<Room<'a>>> {
    let known = snapshot.nodes.iter().map(|node| {
        let free = if node.stage == Stage::Leaving { Resources::default() } else { node.free() };
        Some(Room { node: Some(node), size: &node.allocatable, free })
    });
    let new = plan.nodes.iter().map(|node| {
        let size = &snapshot.pools[node.pool].instance_type(&node.offering.instance_type)?.allocatable;
        let mut free = size.clone();
        free.subtract(&node.requests);
        node.pods.iter().for_each(|(at, count)| free.add_times(&snapshot.pending[*at].shape.requests, (*count).into()));
        Some(Room { node: None, size, free })
    });
    known.chain(new).collect()
}

/// Nodes that are starting will be open by then. A replacement opens only for its own pods, as `own` does for these.
fn schedule(rooms: &mut [Room], workload: &Workload, count: u32, own: usize) {
    let (shape, requests) = (&workload.shape, &workload.shape.requests);
    let admits = |node: &Node| {
        let taints = node.taints.iter().filter(|taint| **taint != buffer::only_buffers());
        shape.is_admitted(node, &Vec::from_iter(taints.cloned()))
    };
    let sites = rooms.iter().enumerate().filter_map(|(index, room)| {
        let is_open = room.node.map_or(shape.tolerates_disruption(), admits);
        (is_open || index == own)
            .then(|| (index, !room.node.is_some_and(Node::is_spare) || shape.tolerates_disruption()))
    });
    let sites: Vec<(usize, bool)> = sites.collect();
    let emptiness = |Room { size, free, .. }: &Room| {
        100 * (free.cpu - requests.cpu) / size.cpu.max(1) + (free.memory - requests.memory) / (size.memory / 100).max(1)
    };
    for _ in 0..count {
        let fitting = sites.iter().filter(|(index, _)| requests.fits_in(&rooms[*index].free));
        let best = fitting.max_by_key(|(index, is_wanted)| (*is_wanted, emptiness(&rooms[*index])));
        rooms[best.map_or(own, |(index, _)| *index)].free.subtract(requests);
    }
}

/// Takes room for as many of its pods as fit, and counts them.
fn seat(rooms: &mut [Room], buffer: &Workload) -> u32 {
    let (shape, mut left) = (&buffer.shape, buffer.count);
    for room in rooms.iter_mut().filter(|room| room.node.is_none_or(|node| shape.is_admitted(node, &node.taints))) {
        let count = shape.requests.copies_in(&room.free).clamp(0, left.into());
        room.free.add_times(&shape.requests, -count);
        left -= count as u32;
    }
    buffer.count - left
}
