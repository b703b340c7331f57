//! Turns pools of one weight and the pods that need nodes into a packing problem.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_provider::Resources;

use super::blueprint::{self, Blueprint};
use super::daemons::Daemons;
use super::demand::Group;
use super::limits;
use super::packing::{Bin, Item, Problem, RuleUse};
use super::seating::admits;
use crate::cluster::{HostPort, PodShape, Pool, Snapshot};

/// A node that could be launched.
pub struct Candidate<'a> {
    pub blueprint: Blueprint<'a>,
    pub daemons: Arc<[usize]>,
}

/// Items are the groups, and bins the candidates, in the same order.
pub struct Model<'a> {
    pub candidates: Vec<Candidate<'a>>,
    pub problem: Problem,
}

/// Whether a pod may go on a new node, room aside.
pub fn accepts(snapshot: &Snapshot, node: &Blueprint, daemons: &[usize], shape: &PodShape) -> bool {
    admits(node, node.pool.taints(), shape)
        && has_runtime(snapshot, node.pool, shape)
        && !daemons.iter().any(|daemon| shape.shares_a_port_with(&snapshot.daemons[*daemon].shape))
}

/// Once a profile says which pools have a runtime, the others are taken not to.
pub fn has_runtime(snapshot: &Snapshot, pool: &Pool, shape: &PodShape) -> bool {
    let Some(class) = &shape.runtime_class else { return true };
    let supplies = |pool: &Pool| pool.runtimes.iter().any(|runtime| runtime.class == *class);
    supplies(pool) || !snapshot.pools.iter().any(supplies)
}

pub fn is_available(snapshot: &Snapshot, node: &Blueprint) -> bool {
    snapshot.unavailable.is_empty() || !snapshot.unavailable.contains(&node.instance_type.offering_id(node.offering))
}

impl<'a> Model<'a> {
    pub fn new(snapshot: &'a Snapshot, daemons: &Daemons, pools: &[&'a Pool], groups: &[Group]) -> Self {
        let dimensions: BTreeSet<&str> =
            groups.iter().flat_map(|group| group.shape.requests.iter().map(|(name, _)| name)).collect();
        let vector =
            |resources: &Resources| -> Vec<i64> { dimensions.iter().map(|name| resources.get(name)).collect() };
        let (classes, class_of) = classes(groups);
        let ports: Vec<&HostPort> =
            groups.iter().flat_map(|group| &group.shape.host_ports).collect::<BTreeSet<_>>().into_iter().collect();
        let items = groups.iter().zip(class_of).map(|(group, class)| Item {
            size: vector(&group.shape.requests),
            count: group.count(),
            class,
            priority: group.shape.priority,
            rules: port_rules(group.shape, &ports),
        });

        let limits: Vec<(&Pool, &str, i64)> = pools
            .iter()
            .flat_map(|pool| limits::remaining(snapshot, pool).map(move |(name, left)| (*pool, name, left)))
            .collect();
        let candidates = candidates(snapshot, daemons, pools, &classes);
        let mut overheads: HashMap<&[usize], Vec<i64>> = HashMap::new();
        let bins = candidates.iter().map(|Candidate { blueprint, daemons: landing }| {
            let overhead = overheads.entry(landing).or_insert_with(|| vector(&daemons.requests(landing)));
            let mut room = vector(&blueprint.instance_type.allocatable);
            room.iter_mut().zip(overhead).for_each(|(room, taken)| *room -= *taken);
            let mut accepted = FixedBitSet::with_capacity(classes.len());
            accepted.extend((0..classes.len()).filter(|class| accepts(snapshot, blueprint, landing, classes[*class])));
            let uses = limits.iter().map(|(pool, name, _)| match pool.name == blueprint.pool.name {
                true => limits::usage(name, &blueprint.instance_type.capacity),
                false => 0,
            });
            let price = blueprint.offering.price.0;
            // The extra billionth of a dollar makes fewer nodes win at equal price.
            Bin { room, price, cost: price + 1, classes: accepted, uses: uses.collect() }
        });
        let problem = Problem {
            items: items.collect(),
            bins: bins.collect(),
            limits: limits.iter().map(|(_, _, left)| *left).collect(),
            rules: ports.len(),
        };
        Self { candidates, problem }
    }
}

/// Pods that differ only in size are accepted by the same nodes, so each such class is matched
/// once. Returns one shape for each class, and each group's class.
fn classes<'a>(groups: &[Group<'a>]) -> (Vec<&'a PodShape>, Vec<usize>) {
    let mut positions = HashMap::new();
    let mut classes = Vec::new();
    let class_of = groups.iter().map(|Group { shape, .. }| {
        *positions.entry((&shape.selector, &shape.tolerations, &shape.runtime_class, &shape.host_ports)).or_insert_with(
            || {
                classes.push(*shape);
                classes.len() - 1
            },
        )
    });
    let class_of = class_of.collect();
    (classes, class_of)
}

/// One rule for each port: it counts the pods that would clash, and those that hold it accept no other.
fn port_rules(shape: &PodShape, ports: &[&HostPort]) -> Vec<RuleUse> {
    let clashing =
        ports.iter().enumerate().filter(|(_, port)| shape.host_ports.iter().any(|ours| ours.clashes_with(port)));
    clashing
        .map(|(rule, port)| RuleUse {
            rule,
            counted: true,
            cap: if shape.host_ports.contains(port) { 1 } else { u32::MAX },
        })
        .collect()
}

/// Cheapest first, and among equals the one that users would rather have.
fn candidates<'a>(
    snapshot: &'a Snapshot,
    daemons: &Daemons,
    pools: &[&'a Pool],
    classes: &[&PodShape],
) -> Vec<Candidate<'a>> {
    let mut candidates: Vec<Candidate> = Vec::new();
    for pool in pools {
        let label_sets = blueprint::label_sets(pool, classes.iter().map(|shape| &shape.selector));
        for blueprint in blueprint::allowed(pool, &label_sets).filter(|node| is_available(snapshot, node)) {
            let landing = daemons.on_new(&blueprint);
            let landing = candidates
                .last()
                .filter(|last| *last.daemons == *landing)
                .map_or_else(|| landing.into(), |last| last.daemons.clone());
            candidates.push(Candidate { blueprint, daemons: landing });
        }
    }
    // A node on which the daemons alone do not fit is of no use, whatever pods it could take.
    let mut overheads: HashMap<Arc<[usize]>, Resources> = HashMap::new();
    candidates.retain(|candidate| {
        let overhead =
            overheads.entry(candidate.daemons.clone()).or_insert_with(|| daemons.requests(&candidate.daemons));
        overhead.fits_in(&candidate.blueprint.instance_type.allocatable)
    });
    candidates.sort_by_key(|Candidate { blueprint, .. }| {
        let Blueprint { pool, instance_type, offering, .. } = *blueprint;
        let room = &instance_type.allocatable;
        (
            offering.price,
            instance_type.specialised,
            offering.capacity_type,
            Reverse((&pool.name, room.cpu, room.memory)),
        )
    });
    candidates
}
