//! Builds a plan: allocates pods, packs them greedily, gives up what could not be had, and only
//! then spends time on the price.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use tenon_model::Snapshot;
use tenon_provider::Price;

use super::assign::Allocation;
use super::assign::groups::GroupMember;
use super::assign::quotas::Quotas;
use super::assign::topology::AssumedLaunches;
use super::assign::units::PackingUnit;
use super::explain;
use super::pack::problem::ProblemBuilder;
use super::pack::{new_nodes, tiers};
use crate::node_options::daemons::{Daemons, Fit};
use crate::options::Options;
use crate::plan::{OversizedDaemon, Plan, Unplaced};

/// Rounds of capping whole groups, which suits a limit on the pool, before capping single domains,
/// which suits a limit on one zone's pool.
const ROUNDS_BY_GROUP: usize = 3;
const MOST_QUOTA_ROUNDS: usize = 8;

pub fn provision(snapshot: &Snapshot, options: Options, mut quotas: Quotas, ceiling: Price, deadline: Instant) -> Plan {
    let daemons = Daemons::new(snapshot);
    let mut parts = GroupMember::all(snapshot, options);
    let mut quota_rounds = 0;
    loop {
        let mut allocation = Allocation::new(snapshot, &daemons, &parts, &quotas, true);
        let Some(node_options) = allocation.node_options.take() else {
            return Plan { seats: allocation.seats, ..Plan::default() };
        };
        let builder = ProblemBuilder {
            snapshot,
            node_options: &node_options,
            groups: &allocation.groups,
            topology: &allocation.topology,
            options,
        };
        let (mut tiers, unpacked) = tiers::pack_greedily(builder, &allocation.units);
        if let Some(relaxed) = relax(snapshot, &parts, &allocation, &unpacked) {
            parts = relaxed;
            quotas.by_group.clear();
            quotas.by_cell.clear();
            continue;
        }
        if !quotas.is_closed && tighten(&mut quotas, &allocation, &unpacked, quota_rounds >= ROUNDS_BY_GROUP) {
            quota_rounds += 1;
            if quota_rounds == MOST_QUOTA_ROUNDS {
                quotas = Quotas { is_closed: true, ..Quotas::default() };
            }
            continue;
        }

        if tiers.is_empty() && !allocation.obstacles.is_empty() {
            let free_room_only =
                Quotas { is_closed: true, assumed_launches: AssumedLaunches::NoLaunch, ..Quotas::default() };
            let assigned =
                |allocation: &Allocation| allocation.seats.iter().map(|assignment| assignment.count).sum::<u32>();
            if quotas.assumed_launches == AssumedLaunches::AnyLaunch {
                quotas.assumed_launches = AssumedLaunches::OwnLaunches;
                continue;
            }
            if assigned(&Allocation::new(snapshot, &daemons, &parts, &free_room_only, false)) > assigned(&allocation) {
                quotas = free_room_only;
                continue;
            }
        }

        let mut plan = Plan { greedy_price: Price(tiers::price(builder, &tiers)), ..Plan::default() };
        let outcome = tiers::optimise(builder, &mut tiers, ceiling, deadline);
        let mut groups = allocation.groups.clone();
        plan.nodes = new_nodes::describe(snapshot, &daemons, &tiers, &allocation.units, &mut groups);
        (plan.lower_bound, plan.timed_out) = (Price(outcome.bound as i64).min(plan.price()), outcome.timed_out);
        for (index, group) in groups.iter().enumerate().filter(|(_, group)| group.count > 0) {
            let mut shared = None;
            for part in group.members.iter().filter(|part| part.count > 0) {
                // Each workload that is backed off has a cause of its own.
                shared.take_if(|_| !group.backed_off.is_empty());
                let (workload, topology) = (&snapshot.pending[part.workload], allocation.obstacles.get(&index));
                let reason =
                    shared.get_or_insert_with(|| explain::unplaced(snapshot, &daemons, workload, topology, options));
                plan.unplaced.push(Unplaced { workload: part.workload, count: part.count, reason: reason.clone() });
            }
        }
        return Plan { seats: allocation.seats, oversized_daemons: oversized(snapshot, &daemons), ..plan };
    }
}

/// How many pods of each group the greedy packing holds.
fn packed_pods(allocation: &Allocation, unpacked: &[u32]) -> Vec<u32> {
    let mut packed = vec![0; allocation.groups.len()];
    for (unit, left) in allocation.units.iter().zip(unpacked) {
        unit.pods.iter().for_each(|(group, each)| packed[*group] += each * (unit.count - left));
    }
    packed
}

/// The parts with one more preference given up by each pod that found no place, if any has one.
fn relax(
    snapshot: &Snapshot,
    parts: &[GroupMember],
    allocation: &Allocation,
    unpacked: &[u32],
) -> Option<Vec<GroupMember>> {
    let mut unplaced: HashMap<(usize, usize), u32> = HashMap::new();
    for (group, packed) in allocation.groups.iter().zip(packed_pods(allocation, unpacked)) {
        let mut left = group.count - packed;
        for part in group.members.iter().filter(|part| part.can_relax(snapshot)) {
            let count = left.min(part.count);
            unplaced.extend((count > 0).then_some(((part.level, part.workload), count)));
            left -= count;
        }
    }
    if unplaced.is_empty() {
        return None;
    }
    let mut counts: BTreeMap<(usize, usize), u32> = BTreeMap::new();
    for GroupMember { level, workload, count } in parts.iter().copied() {
        let moved = unplaced.get(&(level, workload)).copied().unwrap_or(0);
        *counts.entry((level, workload)).or_default() += count - moved;
        *counts.entry((level.saturating_add(1), workload)).or_default() += moved;
    }
    Some(
        counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|((level, workload), count)| GroupMember { level, workload, count })
            .collect(),
    )
}

/// Caps the tied pods at what the limits allowed, and says whether any were left out.
fn tighten(quotas: &mut Quotas, allocation: &Allocation, unpacked: &[u32], by_cell: bool) -> bool {
    let packed = packed_pods(allocation, unpacked);
    let short: Vec<(&PackingUnit, u32)> = allocation
        .units
        .iter()
        .zip(unpacked.iter().copied())
        .filter(|(unit, left)| unit.is_tied() && *left > 0)
        .collect();
    for (unit, left) in &short {
        match (unit.cell, unit.pods.as_slice()) {
            (Some(cell), [(group, _)]) if by_cell => drop(quotas.by_cell.insert((*group, cell), unit.count - left)),
            _ => quotas.by_group.extend(unit.pods.iter().map(|(group, _)| (*group, packed[*group]))),
        }
    }
    !short.is_empty()
}

fn oversized(snapshot: &Snapshot, daemons: &Daemons) -> Vec<OversizedDaemon> {
    let mut oversized = Vec::new();
    for (index, pool) in snapshot.pools.iter().enumerate().filter(|(_, pool)| pool.blocker().is_none()) {
        for (daemon, fit) in daemons.fits_in(pool).iter().enumerate() {
            if let Fit::TooBig(reason) = fit {
                oversized.push(OversizedDaemon { daemon, pool: index, reason: reason.clone() });
            }
        }
    }
    oversized
}
