//! Builds a plan: allocates pods, packs them greedily, gives up what could not be had, and only
//! then spends time on the price.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use tenon_model::Snapshot;
use tenon_provider::Price;

use super::assign::Allocation;
use super::assign::groups::Part;
use super::assign::quotas::Quotas;
use super::assign::topology::Outlook;
use super::assign::units::Lot;
use super::explain;
use super::pack::problem::Modeller;
use super::pack::{new_nodes, tiers};
use crate::node_options::daemons::{Daemons, Fit};
use crate::options::Options;
use crate::plan::{OversizedDaemon, Plan, Unplaced};

/// Rounds of capping whole kinds, which suits a limit on the pool, before capping single domains,
/// which suits a limit on one zone's pool.
const ROUNDS_BY_KIND: usize = 3;
const MOST_QUOTA_ROUNDS: usize = 8;

pub fn provision(snapshot: &Snapshot, options: Options, mut quotas: Quotas, ceiling: Price, deadline: Instant) -> Plan {
    let daemons = Daemons::new(snapshot);
    let mut parts = Part::all(snapshot, options);
    let mut quota_rounds = 0;
    loop {
        let mut allocation = Allocation::new(snapshot, &daemons, &parts, &quotas, true);
        let Some(market) = allocation.market.take() else { return Plan { seats: allocation.seats, ..Plan::default() } };
        let modeller =
            Modeller { snapshot, market: &market, kinds: &allocation.kinds, topology: &allocation.topology, options };
        let (mut tiers, unpacked) = tiers::pack_greedily(modeller, &allocation.lots);
        if let Some(relaxed) = relax(snapshot, &parts, &allocation, &unpacked) {
            parts = relaxed;
            quotas.by_kind.clear();
            quotas.by_cell.clear();
            continue;
        }
        if !quotas.is_closed && tighten(&mut quotas, &allocation, &unpacked, quota_rounds >= ROUNDS_BY_KIND) {
            quota_rounds += 1;
            if quota_rounds == MOST_QUOTA_ROUNDS {
                quotas = Quotas { is_closed: true, ..Quotas::default() };
            }
            continue;
        }

        if tiers.is_empty() && !allocation.obstacles.is_empty() {
            let seats_only = Quotas { is_closed: true, outlook: Outlook::NoLaunch, ..Quotas::default() };
            let seated = |allocation: &Allocation| allocation.seats.iter().map(|seat| seat.count).sum::<u32>();
            if quotas.outlook == Outlook::AnyLaunch {
                quotas.outlook = Outlook::OwnLaunches;
                continue;
            }
            if seated(&Allocation::new(snapshot, &daemons, &parts, &seats_only, false)) > seated(&allocation) {
                quotas = seats_only;
                continue;
            }
        }

        let mut plan = Plan::default();
        let count = tiers.len();
        for (done, tier) in tiers.iter_mut().enumerate() {
            let now = Instant::now();
            plan.greedy_price.0 += tier.price();
            let outcome =
                tier.optimise(modeller, ceiling, now + deadline.saturating_duration_since(now) / (count - done) as u32);
            plan.lower_bound.0 += (outcome.bound as i64).min(tier.price());
            plan.timed_out |= outcome.timed_out;
        }
        let mut kinds = allocation.kinds.clone();
        plan.nodes = new_nodes::describe(snapshot, &daemons, &tiers, &allocation.lots, &mut kinds);
        for (index, kind) in kinds.iter().enumerate().filter(|(_, kind)| kind.count > 0) {
            let reason = explain::unplaced(snapshot, &daemons, kind.shape, allocation.obstacles.get(&index), options);
            let left = kind.members.iter().filter(|part| part.count > 0);
            plan.unplaced.extend(left.map(|part| Unplaced {
                workload: part.workload,
                count: part.count,
                reason: reason.clone(),
            }));
        }
        return Plan { seats: allocation.seats, oversized_daemons: oversized(snapshot, &daemons), ..plan };
    }
}

/// How many pods of each kind the greedy packing holds.
fn packed_pods(allocation: &Allocation, unpacked: &[u32]) -> Vec<u32> {
    let mut packed = vec![0; allocation.kinds.len()];
    for (lot, left) in allocation.lots.iter().zip(unpacked) {
        lot.pods.iter().for_each(|(kind, each)| packed[*kind] += each * (lot.count - left));
    }
    packed
}

/// The parts with one more preference given up by each pod that found no place, if any has one.
fn relax(snapshot: &Snapshot, parts: &[Part], allocation: &Allocation, unpacked: &[u32]) -> Option<Vec<Part>> {
    let mut homeless: HashMap<(usize, usize), u32> = HashMap::new();
    for (kind, packed) in allocation.kinds.iter().zip(packed_pods(allocation, unpacked)) {
        let mut left = kind.count - packed;
        for part in kind.members.iter().filter(|part| part.can_relax(snapshot)) {
            let count = left.min(part.count);
            homeless.extend((count > 0).then_some(((part.level, part.workload), count)));
            left -= count;
        }
    }
    if homeless.is_empty() {
        return None;
    }
    let mut counts: BTreeMap<(usize, usize), u32> = BTreeMap::new();
    for Part { level, workload, count } in parts.iter().copied() {
        let moved = homeless.get(&(level, workload)).copied().unwrap_or(0);
        *counts.entry((level, workload)).or_default() += count - moved;
        *counts.entry((level.saturating_add(1), workload)).or_default() += moved;
    }
    Some(
        counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|((level, workload), count)| Part { level, workload, count })
            .collect(),
    )
}

/// Caps the tied pods at what the limits allowed, and says whether any were left out.
fn tighten(quotas: &mut Quotas, allocation: &Allocation, unpacked: &[u32], by_cell: bool) -> bool {
    let packed = packed_pods(allocation, unpacked);
    let short: Vec<(&Lot, u32)> =
        allocation.lots.iter().zip(unpacked.iter().copied()).filter(|(lot, left)| lot.is_tied() && *left > 0).collect();
    for (lot, left) in &short {
        match (lot.cell, lot.pods.as_slice()) {
            (Some(cell), [(kind, _)]) if by_cell => drop(quotas.by_cell.insert((*kind, cell), lot.count - left)),
            _ => quotas.by_kind.extend(lot.pods.iter().map(|(kind, _)| (*kind, packed[*kind]))),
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
