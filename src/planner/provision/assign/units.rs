//! The units that get packed: single pods, or bundles of pods that must share a node.

use std::collections::HashMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_packing::RuleUse;

use super::candidates::Market;
use super::groups::Kind;
use super::quotas::Quotas;
use super::topology::{Site, Topology};

#[derive(Clone)]
pub struct Lot {
    /// Kinds, and how many pods of each are in one unit.
    pub pods: Vec<(usize, u32)>,
    pub count: u32,
    /// The candidates that it may go on.
    pub allowed: Arc<FixedBitSet>,
    /// Which of its first kind's cells it was pinned to, if it was.
    pub cell: Option<usize>,
    pub is_bundle: bool,
}

impl Lot {
    pub fn of(kind: usize, count: u32, allowed: Arc<FixedBitSet>) -> Self {
        Self { pods: vec![(kind, 1)], count, allowed, cell: None, is_bundle: false }
    }

    /// Whether the planner, and not the pods, narrowed where it can go.
    pub fn is_tied(&self) -> bool {
        self.cell.is_some() || self.is_bundle
    }

    pub fn size(&self, market: &Market) -> Vec<i64> {
        let amount = |dimension: usize| {
            self.pods.iter().fold(0_i64, |sum, (kind, count)| {
                sum.saturating_add(market.sizes[*kind][dimension].saturating_mul(i64::from(*count)))
            })
        };
        (0..market.sizes.first().map_or(0, Vec::len)).map(amount).collect()
    }

    /// How one unit limits what shares its node, by topology rules.
    pub fn host_limits(&self, kinds: &[Kind], topology: &Topology) -> Vec<RuleUse> {
        let mut merged: Vec<RuleUse> = Vec::new();
        for (kind, count) in &self.pods {
            for used in topology.host_limits(&kinds[*kind].roles) {
                match merged.iter_mut().find(|known| known.rule == used.rule) {
                    Some(known) => (known.adds, known.cap) = (known.adds + used.adds * count, known.cap.min(used.cap)),
                    None => merged.push(RuleUse { adds: used.adds * count, ..used }),
                }
            }
        }
        merged
    }
}

/// Bundles each pod that needs a certain neighbour with one, sharing them out evenly so that the
/// bundles stay small enough to pack well. Returns the kinds that could not all be bundled.
pub fn attach_followers(
    lots: &mut Vec<Lot>,
    followers: Vec<usize>,
    kinds: &[Kind],
    market: &Market,
    topology: &mut Topology,
    quotas: &Quotas,
) -> Vec<usize> {
    let mut waiting: Vec<(usize, u32)> =
        followers.into_iter().map(|kind| (kind, kinds[kind].count.min(quotas.of_kind(kind)))).collect();
    let mut is_moving = !waiting.is_empty();
    while std::mem::take(&mut is_moving) {
        for (follower, left) in waiting.iter_mut().filter(|(_, left)| *left > 0) {
            let needed = topology.hosts_needed(&kinds[*follower].roles);
            let leads = |lot: &Lot| {
                needed
                    .iter()
                    .all(|rule| lot.pods.iter().any(|(kind, _)| Topology::is_counted_by(&kinds[*kind].roles, *rule)))
            };
            if !lots.iter().any(leads) && topology.may_seed(&kinds[*follower].roles, false) {
                lots.push(Lot { pods: Vec::new(), ..Lot::of(*follower, 1, market.accepting[*follower].clone()) });
            }
            let before = *left;
            let mut grown = Vec::new();
            for lot in lots.iter_mut().filter(|lot| lot.pods.is_empty() || leads(lot)) {
                while let Some(bundle) =
                    (*left > 0 && lot.count > 0).then(|| grow(lot, *follower, kinds, market, topology)).flatten()
                {
                    grown.push(bundle);
                    (lot.count, *left) = (lot.count - 1, *left - 1);
                }
            }
            lots.retain(|lot| lot.count > 0 && !lot.pods.is_empty());
            lots.extend(merged(grown));
            is_moving |= *left < before;
        }
    }
    waiting.into_iter().filter(|(_, left)| *left > 0).map(|(kind, _)| kind).collect()
}

/// One unit of `lot` with one more follower, if some node could hold that.
fn grow(lot: &Lot, follower: usize, kinds: &[Kind], market: &Market, topology: &mut Topology) -> Option<Lot> {
    let Kind { shape, roles, .. } = &kinds[follower];
    let mut bundle = Lot { count: 1, is_bundle: true, ..lot.clone() };
    match bundle.pods.iter_mut().find(|(kind, _)| *kind == follower) {
        Some((_, count)) => *count += 1,
        None => bundle.pods.push((follower, 1)),
    }
    let clashes = lot.pods.iter().any(|(kind, _)| kinds[*kind].shape.shares_a_port_with(shape));
    if clashes || bundle.host_limits(kinds, topology).iter().any(|used| used.adds > used.cap) {
        return None;
    }
    let size = bundle.size(market);
    let cells = topology.cells(roles, &(&*lot.allowed & &*market.accepting[follower]));
    let usable = cells.into_iter().filter_map(|cell| Some((market.first_holding(&cell, &size)?, cell)));
    let (sample, cell) = usable
        .filter(|(sample, _)| topology.obstacle(roles, Site::New(*sample)).is_none())
        .min_by_key(|(sample, _)| *sample)?;
    topology.record(roles, Site::New(sample));
    Some(Lot { allowed: Arc::new(cell), ..bundle })
}

fn merged(units: Vec<Lot>) -> Vec<Lot> {
    let mut positions = HashMap::new();
    let mut lots: Vec<Lot> = Vec::new();
    for unit in units {
        let position = *positions.entry((unit.pods.clone(), unit.allowed.clone())).or_insert_with(|| {
            lots.push(Lot { count: 0, ..unit });
            lots.len() - 1
        });
        lots[position].count += 1;
    }
    lots
}
