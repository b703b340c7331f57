//! Every node that could be launched, with its room and the pods that it would accept.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_model::Snapshot;
use tenon_provider::{Price, Resources};

use super::groups::PodGroup;
use super::role::Role;
use crate::commitments::covered_price;
use crate::node_options::allowances::Allowances;
use crate::node_options::daemons::Daemons;
use crate::node_options::{self, NodeOption, has_runtime, is_available, limits};

#[derive(Clone)]
pub struct Candidate<'a> {
    pub option: NodeOption<'a>,
    pub daemons: Arc<[usize]>,
    /// What is left after the daemons and their headroom, in each dimension that some pod asks for.
    pub room: Vec<i64>,
    /// The allowance that it draws on, and how much.
    pub draws: Option<(usize, i64)>,
    /// Whether a commitment pays for it. The same option is then a candidate at its full price too.
    pub is_covered: bool,
}

pub struct NodeOptions<'a> {
    /// Heaviest pools first, then cheapest, and among equals the one that users would rather have.
    pub candidates: Vec<Candidate<'a>>,
    /// For each group, its size.
    pub sizes: Vec<Vec<i64>>,
    /// For each group, the candidates that would take it, room aside.
    pub accepting: Vec<Arc<FixedBitSet>>,
    pub allowances: Allowances<'a>,
}

impl Candidate<'_> {
    pub fn price(&self) -> Price {
        let full = self.option.offering.price;
        if self.is_covered { covered_price(full) } else { full }
    }
    pub fn holds(&self, size: &[i64]) -> bool {
        size.iter().zip(&self.room).all(|(amount, room)| *amount == 0 || amount <= room)
    }
}

impl<'a> NodeOptions<'a> {
    /// `keys` are those of the topology rules. `daemon_needs` gives the daemons that a pod with some roles
    /// must avoid, and the sets of which it needs one.
    pub fn new(
        snapshot: &'a Snapshot,
        daemons: &Daemons,
        groups: &[PodGroup],
        keys: &[&str],
        daemon_needs: impl Fn(&[Role]) -> (Vec<usize>, Vec<Vec<usize>>),
    ) -> Self {
        let dimensions: BTreeSet<&str> =
            groups.iter().flat_map(|group| group.shape.requests.iter().map(|(name, _)| name)).collect();
        let dimensions: Vec<&str> = dimensions.into_iter().collect();
        let allowances = Allowances::new(snapshot);
        let candidates = candidates(snapshot, daemons, groups, keys, &dimensions, &allowances);
        // Pods that differ only in size are accepted by the same nodes, so each class is matched once.
        let mut classes = HashMap::new();
        let accepting = groups.iter().map(|PodGroup { shape, preferred, roles, backed_off, .. }| {
            let selectors = (&shape.selector, &shape.volume_selector, preferred, backed_off);
            let class = (
                selectors,
                &shape.tolerations,
                &shape.runtime_class,
                &shape.host_ports,
                &shape.blocker,
                daemon_needs(roles),
            );
            let accepting = classes.entry(class).or_insert_with_key(|(.., (avoided, needed))| {
                let gets_on_with = |landing: &[usize]| {
                    !landing.iter().any(|daemon| {
                        avoided.contains(daemon) || shape.shares_a_port_with(&snapshot.daemons[*daemon].shape)
                    }) && needed.iter().all(|any_of| any_of.iter().any(|daemon| landing.contains(daemon)))
                };
                let mut accepting = FixedBitSet::with_capacity(candidates.len());
                accepting.extend((0..candidates.len()).filter(|index| {
                    let Candidate { option: node, daemons: landing, .. } = &candidates[*index];
                    shape.is_admitted(node, node.pool.taints())
                        && preferred.matches(node)
                        && !backed_off.contains(&node.pool.name.as_str())
                        && has_runtime(snapshot, node.pool, shape)
                        && gets_on_with(landing)
                }));
                Arc::new(accepting)
            });
            accepting.clone()
        });
        let accepting = accepting.collect();
        let sizes =
            groups.iter().map(|group| dimensions.iter().map(|name| group.shape.requests.get(name)).collect()).collect();
        Self { candidates, sizes, accepting, allowances }
    }

    /// The candidates that would take one pod of a group, and have room for it.
    pub fn fitting(&self, group: usize) -> FixedBitSet {
        let mut fitting = FixedBitSet::with_capacity(self.candidates.len());
        fitting.extend(self.accepting[group].ones().filter(|index| self.candidates[*index].holds(&self.sizes[group])));
        fitting
    }

    /// The first of `candidates` with room for `size`.
    pub fn first_holding(&self, candidates: &FixedBitSet, size: &[i64]) -> Option<usize> {
        candidates.ones().find(|index| self.candidates[*index].holds(size))
    }
}

fn candidates<'a>(
    snapshot: &'a Snapshot,
    daemons: &Daemons,
    groups: &[PodGroup],
    keys: &[&str],
    dimensions: &[&str],
    allowances: &Allowances,
) -> Vec<Candidate<'a>> {
    let mut candidates: Vec<Candidate> = Vec::new();

    for pool in snapshot.pools.iter().rev().filter(|pool| pool.blocker().is_none()) {
        let label_sets =
            node_options::label_sets(pool, groups.iter().map(|group| (&group.shape.selector, &group.preferred)), keys);
        let mut overhead: (Arc<[usize]>, Resources) = (Arc::default(), pool.headroom());
        let limits: Vec<(&str, i64)> = limits::remaining(snapshot, pool).collect();
        let is_within_limits = |node: &NodeOption| {
            limits.iter().all(|(name, left)| limits::usage(name, &node.instance_type.capacity) <= *left)
        };
        for option in node_options::allowed(pool, &label_sets)
            .filter(|node| is_available(snapshot, node) && is_within_limits(node))
        {
            if !daemons.on_new(&option).eq(overhead.0.iter().copied()) {
                let landing: Arc<[usize]> = daemons.on_new(&option).collect();
                overhead = (landing.clone(), daemons.overhead(pool, &landing));
            }
            // A node on which the daemons alone do not fit is of no use, whatever pods it could take.
            if overhead.1.fits_in(&option.instance_type.allocatable) {
                let room = dimensions
                    .iter()
                    .map(|name| snapshot.allocatable(option.instance_type, name) - overhead.1.get(name))
                    .collect();
                let draws = allowances.place(&option);
                let plain = Candidate { option, daemons: overhead.0.clone(), room, draws, is_covered: false };
                let covers = allowances.covers(&plain.option);
                candidates.extend(covers.map(|draws| Candidate {
                    draws: Some(draws),
                    is_covered: true,
                    ..plain.clone()
                }));
                candidates.extend(draws.is_none_or(|(place, _)| allowances.left[place] > 0).then_some(plain));
            }
        }
    }
    // The sort is stable, so equal pools stay in Karpenter's order: by name, descending.
    candidates.sort_by_cached_key(|candidate| {
        let NodeOption { pool, instance_type, offering, .. } = candidate.option;
        let room = &instance_type.allocatable;
        (
            Reverse(pool.weight),
            candidate.price(),
            instance_type.specialised,
            offering.capacity_type,
            Reverse((room.cpu, room.memory)),
        )
    });
    candidates
}
