//! Orders evictions so that the scheduler has little choice but to follow the plan.
//!
//! It sends each successor to the emptiest node that is open, which strands the last pods of a tight
//! packing. So replacements stay closed while the pods that fit on open nodes move, one size at a
//! time. Then they open one by one, each for the pods that were planned for it.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tenon_api::{duration, keys};
use tenon_model::{Node, Pdb, Pod};
use tenon_provider::Resources;

use super::blockers::{BlockerPolicy, eviction_blocker, is_unfinished};
use super::progress::Move;
use super::{Pass, Reason, Step};
use crate::census::Census;
use crate::provision::assign::groups::bulk;

/// A replacement waits no longer than this for pods ahead of it that a PDB holds up.
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
/// How long a StatefulSet's pod that is stopping keeps others from the room that its successor is to get.
const LONGEST_STOP: Duration = Duration::from_secs(2 * 60);

/// A pod that has yet to be evicted, with the node that it is on and the one that it is assigned to.
struct PodToEvict<'a> {
    pod: &'a Arc<Pod>,
    from: usize,
    to: usize,
}

impl<'a> Pass<'a> {
    pub(super) fn plan_wave(&mut self, moves: &[Move]) {
        self.open_for_the_waiting();
        self.open_the_used();
        if self.snapshot.scheduler_lags {
            let nodes = moves.iter().flat_map(|(_, nodes)| nodes);
            return self
                .decisions
                .waiting
                .extend(nodes.map(|index| (*index, "the scheduler is behind with other pods".to_owned())));
        }
        // The pods of a new mark will want room too, and the next pass knows whose that is.
        let marks = |step: &Step| matches!(step, Step::Begin(..) | Step::MakeRoom(..) | Step::Force(_));
        if moves.is_empty() || self.decisions.steps.iter().any(|(_, step)| marks(step)) {
            return;
        }
        let nodes = &self.snapshot.nodes;
        let (for_open, for_closed): (Vec<PodToEvict>, Vec<PodToEvict>) =
            self.assign_evictees(moves).into_iter().partition(|evictee| nodes[evictee.to].is_open());
        let held_replacements: BTreeSet<usize> =
            for_closed.iter().map(|evictee| evictee.to).filter(|index| nodes[*index].is_held_replacement()).collect();
        // Pods of one size fit whichever node each goes to.
        let sizes: HashSet<_> = for_open.iter().chain(&for_closed).map(|evictee| &evictee.pod.shape.requests).collect();
        let has_waited = |index: &usize| {
            let since = nodes[*index].claim.as_ref().and_then(|claim| claim.true_since(keys::INITIALIZED));
            since.is_some_and(|since| duration::has_passed(LONGEST_WAIT, since, self.snapshot.now))
        };
        let pods =
            if sizes.len() == 1 && !held_replacements.is_empty() { Vec::new() } else { self.next_evictions(&for_open) };
        let opens: Vec<usize> = match held_replacements.into_iter() {
            _ if !pods.is_empty() => Vec::new(),
            all if sizes.len() == 1 => all.collect(),
            held_replacements => {
                held_replacements.filter(|index| for_open.is_empty() || has_waited(index)).take(1).collect()
            }
        };
        // Their successors have their room already.
        let members = moves.iter().flat_map(|(_, members)| members);
        let relieved = members.flat_map(|from| self.successors.relieved(&nodes[*from]).map(|pod| (*from, pod)));
        let (origins, pods): (HashSet<usize>, Vec<&Arc<Pod>>) =
            pods.into_iter().map(|evictee| (evictee.from, evictee.pod)).chain(relieved).unzip();
        for (_, members) in moves.iter().filter(|(_, members)| members.iter().any(|index| origins.contains(index))) {
            self.decisions.steps.extend(members.iter().map(|index| (*index, Step::Evict)));
        }
        let census = LazyCell::new(|| Census::new(self.snapshot));
        let surges = |pod: &Arc<Pod>| pod.ready && pod.wants_surge() && census.is_lone(pod);
        (self.surge.set_aside, self.decisions.wave.pods) = pods.into_iter().cloned().partition(surges);
        self.decisions.wave.opens = opens;
    }

    /// A pod that has no node now does not wait for a replacement's turn.
    fn open_for_the_waiting(&mut self) {
        let snapshot = self.snapshot;
        let mut wanted = self
            .assignments
            .seats
            .iter()
            .filter(|assignment| {
                snapshot.nodes[assignment.node].is_held_replacement() && !self.judged.contains(&assignment.node)
            })
            .peekable();
        if wanted.peek().is_none() {
            return;
        }
        let orderly: HashSet<&String> =
            snapshot.nodes.iter().filter(|node| node.move_id().is_some()).map(|node| &node.name).collect();
        let is_waiting = |workload: usize| {
            let workload = &snapshot.pending[workload];
            match workload.is_buffer() {
                true => orderly.is_empty(),
                false => {
                    workload.leaving.as_ref().is_none_or(|name| !orderly.contains(name))
                        || workload.pods.iter().all(|pod| pod.deleted_at.is_some())
                }
            }
        };
        let nodes: BTreeSet<usize> =
            wanted.filter(|assignment| is_waiting(assignment.workload)).map(|assignment| assignment.node).collect();
        self.decisions.steps.extend(nodes.into_iter().map(|index| (index, Step::Open)));
    }

    /// Pods that tolerate the cordon need no turn, so their move can end with its replacement still held.
    fn open_the_used(&mut self) {
        let moves: HashSet<&str> = self.snapshot.nodes.iter().filter_map(Node::move_id).collect();
        for (index, node) in self.in_service() {
            let is_used = node.is_held_replacement() && !node.is_empty();
            if is_used
                && !node.replaces().any(|id| moves.contains(id))
                && !self.decisions.steps.contains(&(index, Step::Open))
            {
                self.push(index, Step::Open);
            }
        }
    }

    /// Leaves out the pods that only the end of the node will remove.
    fn assign_evictees(&self, moves: &[Move]) -> Vec<PodToEvict<'a>> {
        let snapshot = self.snapshot;
        let origins: HashMap<&String, (usize, Reason)> = moves
            .iter()
            .flat_map(|(reason, members)| members.iter().map(|index| (&snapshot.nodes[*index].name, (*index, *reason))))
            .collect();
        let mut seats: Vec<_> = self.assignments.seats.iter().collect();
        seats.sort_by_key(|assignment| !snapshot.nodes[assignment.node].is_open());
        let mut queues: HashMap<usize, Vec<&Arc<Pod>>> = HashMap::new();
        let mut evictees = Vec::new();
        for assignment in seats {
            let workload = &snapshot.pending[assignment.workload];
            let Some((from, _)) = workload.leaving.as_ref().and_then(|name| origins.get(name)) else { continue };
            // Pods that were evicted already went to open nodes, so they have first call on that room.
            let queue = queues.entry(assignment.workload).or_insert_with(|| {
                let mut pods: Vec<&Arc<Pod>> = workload.pods.iter().rev().collect();
                pods.sort_by_key(|pod| pod.deleted_at.is_some());
                pods
            });
            let pods = queue.split_off(queue.len().saturating_sub(assignment.count as usize));
            evictees.extend(pods.into_iter().filter(|pod| pod.deleted_at.is_none()).map(|pod| PodToEvict {
                pod,
                from: *from,
                to: assignment.node,
            }));
        }
        let reason_of = |evictee: &PodToEvict| {
            origins.get(&snapshot.nodes[evictee.from].name).map_or(Reason::Drifted, |(_, reason)| *reason)
        };
        evictees.retain(|evictee| {
            let node = &snapshot.nodes[evictee.from];
            let may_finish =
                is_unfinished(evictee.pod) && BlockerPolicy::of(snapshot, node, reason_of(evictee)).has_deadline();
            !evictee.pod.is_protected(snapshot.now)
                && !may_finish
                && (node.is_making_room() || !evictee.pod.tolerates_disruption())
        });
        evictees
    }

    /// The room that is meant for the successors of evicted pods that are still stopping, each with their size.
    fn awaited_room(&self) -> Vec<(&'a Node, &'a Resources)> {
        let snapshot = self.snapshot;
        let is_stopping = |pod: &Arc<Pod>| {
            let evicted =
                pod.deleted_at.and_then(|end| end.checked_sub(Duration::from_secs(pod.grace_seconds.into())).ok());
            evicted.is_some_and(|evicted| !duration::has_passed(LONGEST_STOP, evicted, snapshot.now))
        };
        let seats =
            self.assignments.seats.iter().map(|seat| (&snapshot.nodes[seat.node], &snapshot.pending[seat.workload]));
        let awaited = seats
            .filter(|(_, workload)| workload.pods.iter().any(is_stopping) && snapshot.is_moved_by_choice(workload));
        awaited.map(|(node, workload)| (node, &workload.shape.requests)).collect()
    }

    /// The largest, unless its successors could take the room of other pods and those of another size could not.
    fn next_size(&self, ready: &[&PodToEvict<'a>], all: &[PodToEvict<'a>]) -> Option<&'a Resources> {
        let mut pods: Vec<&'a Arc<Pod>> = ready.iter().map(|evictee| evictee.pod).collect();
        let size = |pod: &'a Arc<Pod>| &pod.shape.requests;
        pods.sort_by(|a, b| bulk(size(b)).total_cmp(&bulk(size(a))).then(size(b).cmp(size(a))));
        let mut guests: HashMap<usize, Vec<&Resources>> = HashMap::new();
        all.iter().for_each(|evictee| guests.entry(evictee.to).or_default().push(size(evictee.pod)));
        let rooms: Vec<_> = guests.iter().map(|(index, guests)| (&self.snapshot.nodes[*index], guests)).collect();
        let is_harmless = |alike: &&[&'a Arc<Pod>]| {
            rooms.iter().all(|(node, guests)| {
                let (own, free) = (size(alike[0]), node.free());
                let admitted = alike.iter().filter(|pod| pod.shape.is_admitted(*node, &node.taints)).count();
                let mut wanted: Resources = guests.iter().copied().filter(|guest| *guest != own).sum();
                wanted.add_times(own, own.copies_in(&free).min(admitted as i64));
                wanted.fits_in(&free)
            })
        };
        let harmless = pods.chunk_by(|a, b| size(a) == size(b)).find(is_harmless);
        harmless.unwrap_or(&pods).first().map(|pod| size(pod))
    }

    fn next_evictions<'l>(&self, evictees: &'l [PodToEvict<'a>]) -> Vec<&'l PodToEvict<'a>> {
        let snapshot = self.snapshot;
        let mut chosen: Vec<&PodToEvict> =
            evictees.iter().filter(|evictee| eviction_blocker(snapshot, evictee.pod).is_none()).collect();
        let awaited = self.awaited_room();
        chosen.retain(|PodToEvict { pod, to, .. }| {
            let could_take = |(node, size): &(&Node, &Resources)| {
                **size != pod.shape.requests && pod.shape.is_admitted(*node, &node.taints)
            };
            !self.held.contains(to) && !awaited.iter().any(could_take)
        });
        if evictees.iter().any(|evictee| evictee.to != evictees[0].to) {
            let size = self.next_size(&chosen, evictees);
            chosen.retain(|evictee| Some(&evictee.pod.shape.requests) == size);
        }
        let mut allowed: Vec<i32> = snapshot.pdbs.iter().map(|pdb| pdb.disruptions_allowed).collect();
        chosen.retain(|evictee| {
            let covering = Pdb::covering(&snapshot.pdbs, evictee.pod).next().filter(|_| evictee.pod.ready);
            covering.is_none_or(|pdb| {
                allowed[pdb] -= 1;
                allowed[pdb] >= 0 || Pdb::yield_to_surge(&[&snapshot.pdbs[pdb]], evictee.pod)
            })
        });
        chosen
    }
}

/// Whether a fresh list of the node's pods has nothing that the decision did not see.
pub fn is_as_seen(node: &Node, fresh: &[Arc<Pod>]) -> bool {
    let was_seen =
        |pod: &Pod| node.pods.iter().any(|seen| seen.uid == pod.uid && seen.protected_until >= pod.protected_until);
    fresh.iter().all(|pod| pod.is_node_bound() || was_seen(pod))
}
