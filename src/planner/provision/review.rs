//! Looks over the nodes that a cluster has: what they cost, what their pods would cost if planned
//! afresh, and which daemons they have no room for. Nothing is done on these answers.

use std::cmp::Reverse;

use tenon_api::keys;
use tenon_model::snapshot::workloads;
use tenon_model::{Daemon, Node, Owner, Snapshot, Stage, Workload};
use tenon_provider::{Price, Resources};

use super::buffers;
use crate::commitments;
use crate::node_options::daemons::Daemons;
pub use crate::node_options::daemons::Fit;
pub use crate::node_options::running::{pool_of, price_of};
use crate::options::Options;
use crate::plan::Plan;

/// The priced nodes as they are, against a fresh plan for their pods. Pending pods are in neither,
/// and the room that buffers have is in both.
pub struct Comparison {
    pub nodes: usize,
    pub price: Price,
    /// Nodes that could not be emptied. They are in the fresh figures as they stand.
    pub fixed_nodes: usize,
    pub fixed_price: Price,
    /// The cluster without the other nodes, whose pods are pending. `plan` refers to it.
    pub emptied: Snapshot,
    pub plan: Plan,
}

impl Comparison {
    pub fn new(snapshot: &Snapshot, options: Options) -> Self {
        Self::keeping(snapshot, options, |node| is_fixed(snapshot, node))
    }

    pub fn keeping(snapshot: &Snapshot, options: Options, is_kept: impl Fn(&Node) -> bool) -> Self {
        let is_priced = |node: &Node| node.stage != Stage::Leaving && price_of(snapshot, node).is_some();
        let priced: Vec<usize> = (0..snapshot.nodes.len()).filter(|index| is_priced(&snapshot.nodes[*index])).collect();
        let (fixed, movable): (Vec<usize>, Vec<usize>) =
            priced.iter().partition(|index| is_kept(&snapshot.nodes[**index]));
        let bill = |nodes: &[usize]| commitments::bill(snapshot, nodes.iter().map(|index| &snapshot.nodes[*index]));
        let mut emptied = snapshot.with_leaving(&movable);
        emptied.pending.retain(|workload| workload.leaving.is_some());
        let pods = movable.iter().flat_map(|index| &snapshot.nodes[*index].pods);
        emptied.pending.extend(workloads(pods.filter(|pod| pod.owner == Owner::None)));
        emptied.pending.iter_mut().for_each(|workload| workload.leaving = None);
        if snapshot.pending.iter().any(Workload::is_buffer) {
            emptied.pending.extend(buffers::seated(snapshot, &crate::assign(snapshot)));
        }
        emptied.nodes.retain(|node| node.stage != Stage::Leaving);
        Self {
            nodes: priced.len(),
            price: bill(&priced),
            fixed_nodes: fixed.len(),
            fixed_price: bill(&fixed),
            plan: crate::plan(&emptied, options),
            emptied,
        }
    }

    pub fn fresh_price(&self) -> Price {
        [self.fixed_price, self.plan.price()].into_iter().sum()
    }

    pub fn lower_bound(&self) -> Price {
        [self.fixed_price, self.plan.lower_bound].into_iter().sum()
    }
}

fn is_fixed(snapshot: &Snapshot, node: &Node) -> bool {
    pool_of(snapshot, node).is_none_or(|pool| pool.blocker().is_some())
        || node.record.as_ref().is_some_and(|record| record.is_annotated(keys::DO_NOT_DISRUPT))
        || node.workload_pods().any(|pod| pod.owner == Owner::None || pod.is_protected(snapshot.now))
}

/// For each pool, whether its new nodes would run a daemon.
pub fn daemon_fits(snapshot: &Snapshot, daemon: usize) -> Vec<Fit> {
    let daemons = Daemons::new(snapshot);
    snapshot.pools.iter().map(|pool| daemons.fits_in(pool)[daemon].clone()).collect()
}

/// A node that lacks room for a daemon's pod, as its present template has it.
pub struct Crowding {
    pub node: usize,
    pub daemon: usize,
    /// What is left for it.
    pub room: Resources,
    /// Whether the scheduler would make room by preempting pods of lower priority.
    pub preempts: bool,
}

impl Crowding {
    /// With the numbers of the first resource that is short.
    pub fn describe(&self, snapshot: &Snapshot) -> String {
        let requests = &snapshot.daemons[self.daemon].shape.requests;
        let short = requests.shortfall(&self.room).unwrap_or_default();
        let [wanted, left] = [requests, &self.room].map(|of| Resources::format_amount(short, of.get(short).max(0)));
        format!("it requests {short} {wanted}, and {} has {left} left", snapshot.nodes[self.node].name)
    }
}

pub fn crowded_daemons(snapshot: &Snapshot) -> Vec<Crowding> {
    let mut crowded = Vec::new();
    for (index, node) in snapshot.nodes.iter().enumerate().filter(|(_, node)| node.stage == Stage::Serving) {
        let bound = |daemon: &Daemon| -> Resources {
            node.pods.iter().filter(|pod| daemon.owns(pod)).map(|pod| &pod.shape.requests).sum()
        };
        let mut wanting: Vec<(usize, &Daemon)> = (snapshot.daemons.iter().enumerate())
            .filter(|(_, daemon)| !daemon.is_static())
            .filter(|(_, daemon)| daemon.lands_on(node, &node.taints) && !daemon.shape.requests.fits_in(&bound(daemon)))
            .collect();
        wanting.sort_by_key(|(_, daemon)| (Reverse(daemon.shape.priority), &daemon.shape.requests));
        let mut free = node.room_for_daemons();
        for (position, daemon) in wanting {
            // A rollout deletes the smaller pod before it makes the larger.
            let mut room = free.clone();
            room.add(&bound(daemon));
            if daemon.shape.requests.fits_in(&room) {
                room.subtract(&daemon.shape.requests);
                free = room;
                continue;
            }
            let lesser = node.workload_pods().filter(|pod| pod.shape.priority < daemon.shape.priority);
            let mut cleared: Resources = lesser.map(|pod| &pod.shape.requests).sum();
            cleared.add(&room);
            let preempts = daemon.shape.requests.fits_in(&cleared);
            crowded.push(Crowding { node: index, daemon: position, room, preempts });
        }
    }
    crowded
}

/// Where daemon repair would end up, budgets and blockers aside.
pub struct Repair {
    pub replaced: Vec<usize>,
    /// The cluster with those nodes leaving. `plan` refers to it, and covers the pending pods too.
    pub after: Snapshot,
    pub plan: Plan,
}

impl Repair {
    pub fn new(snapshot: &Snapshot, crowded: &[Crowding], options: Options) -> Option<Self> {
        let daemons = Daemons::new(snapshot);
        let is_curable = |crowding: &&Crowding| {
            pool_of(snapshot, &snapshot.nodes[crowding.node]).is_some_and(|pool| {
                pool.repairs_daemons()
                    && pool.blocker().is_none()
                    && daemons.fits_in(pool)[crowding.daemon] == Fit::Fits
            })
        };
        let curable = crowded.iter().filter(|crowding| !crowding.preempts).filter(is_curable);
        let mut replaced: Vec<usize> = curable.map(|crowding| crowding.node).collect();
        replaced.dedup();
        let after = (!replaced.is_empty()).then(|| snapshot.with_leaving(&replaced))?;
        Some(Self { plan: crate::plan(&after, options), replaced, after })
    }
}
