//! The units that get packed: single pods, or bundles of pods that must share a node.

use std::collections::HashMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_packing::RuleUse;

use super::candidates::NodeOptions;
use super::groups::PodGroup;
use super::quotas::Quotas;
use super::topology::{Site, Topology};

#[derive(Clone)]
pub struct PackingUnit {
    /// Kinds, and how many pods of each are in one unit.
    pub pods: Vec<(usize, u32)>,
    pub count: u32,
    /// The candidates that it may go on.
    pub allowed: Arc<FixedBitSet>,
    /// Which of its first group's cells it was pinned to, if it was.
    pub cell: Option<usize>,
    pub is_bundle: bool,
}

impl PackingUnit {
    pub fn of(group: usize, count: u32, allowed: Arc<FixedBitSet>) -> Self {
        Self { pods: vec![(group, 1)], count, allowed, cell: None, is_bundle: false }
    }

    /// Whether the planner, and not the pods, narrowed where it can go.
    pub fn is_tied(&self) -> bool {
        self.cell.is_some() || self.is_bundle
    }

    pub fn size(&self, node_options: &NodeOptions) -> Vec<i64> {
        let amount = |dimension: usize| {
            self.pods.iter().fold(0_i64, |sum, (group, count)| {
                sum.saturating_add(node_options.sizes[*group][dimension].saturating_mul(i64::from(*count)))
            })
        };
        (0..node_options.sizes.first().map_or(0, Vec::len)).map(amount).collect()
    }

    /// How one unit limits what shares its node, by topology rules.
    pub fn host_limits(&self, groups: &[PodGroup], topology: &Topology) -> Vec<RuleUse> {
        let mut merged: Vec<RuleUse> = Vec::new();
        for (group, count) in &self.pods {
            for used in topology.host_limits(&groups[*group].roles) {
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
/// bundles stay small enough to pack well. Returns the groups that could not all be bundled.
pub fn attach_followers(
    units: &mut Vec<PackingUnit>,
    followers: Vec<usize>,
    groups: &[PodGroup],
    node_options: &NodeOptions,
    topology: &mut Topology,
    quotas: &Quotas,
) -> Vec<usize> {
    let mut waiting: Vec<(usize, u32)> =
        followers.into_iter().map(|group| (group, groups[group].count.min(quotas.of_group(group)))).collect();
    let mut is_moving = !waiting.is_empty();
    while std::mem::take(&mut is_moving) {
        for (follower, left) in waiting.iter_mut().filter(|(_, left)| *left > 0) {
            let needed = topology.hosts_needed(&groups[*follower].roles);
            let leads = |unit: &PackingUnit| {
                needed.iter().all(|rule| {
                    unit.pods.iter().any(|(group, _)| Topology::is_counted_by(&groups[*group].roles, *rule))
                })
            };
            if !units.iter().any(leads) && topology.may_seed(&groups[*follower].roles, false) {
                units.push(PackingUnit {
                    pods: Vec::new(),
                    ..PackingUnit::of(*follower, 1, node_options.accepting[*follower].clone())
                });
            }
            let before = *left;
            let mut grown = Vec::new();
            for unit in units.iter_mut().filter(|unit| unit.pods.is_empty() || leads(unit)) {
                while let Some(bundle) = (*left > 0 && unit.count > 0)
                    .then(|| grow(unit, *follower, groups, node_options, topology))
                    .flatten()
                {
                    grown.push(bundle);
                    (unit.count, *left) = (unit.count - 1, *left - 1);
                }
            }
            units.retain(|unit| unit.count > 0 && !unit.pods.is_empty());
            units.extend(merged(grown));
            is_moving |= *left < before;
        }
    }
    waiting.into_iter().filter(|(_, left)| *left > 0).map(|(group, _)| group).collect()
}

/// One unit of `unit` with one more follower, if some node could hold that.
fn grow(
    unit: &PackingUnit,
    follower: usize,
    groups: &[PodGroup],
    node_options: &NodeOptions,
    topology: &mut Topology,
) -> Option<PackingUnit> {
    let PodGroup { shape, roles, .. } = &groups[follower];
    let mut bundle = PackingUnit { count: 1, is_bundle: true, ..unit.clone() };
    match bundle.pods.iter_mut().find(|(group, _)| *group == follower) {
        Some((_, count)) => *count += 1,
        None => bundle.pods.push((follower, 1)),
    }
    let clashes = unit.pods.iter().any(|(group, _)| groups[*group].shape.shares_a_port_with(shape));
    if clashes || bundle.host_limits(groups, topology).iter().any(|used| used.adds > used.cap) {
        return None;
    }
    let size = bundle.size(node_options);
    let cells = topology.cells(roles, &(&*unit.allowed & &*node_options.accepting[follower]));
    let usable = cells.into_iter().filter_map(|cell| Some((node_options.first_holding(&cell, &size)?, cell)));
    let (sample, cell) = usable
        .filter(|(sample, _)| topology.obstacle(roles, Site::New(*sample)).is_none())
        .min_by_key(|(sample, _)| *sample)?;
    topology.record(roles, Site::New(sample));
    Some(PackingUnit { allowed: Arc::new(cell), ..bundle })
}

fn merged(singles: Vec<PackingUnit>) -> Vec<PackingUnit> {
    let mut positions = HashMap::new();
    let mut units: Vec<PackingUnit> = Vec::new();
    for unit in singles {
        let position = *positions.entry((unit.pods.clone(), unit.allowed.clone())).or_insert_with(|| {
            units.push(PackingUnit { count: 0, ..unit });
            units.len() - 1
        });
        units[position].count += 1;
    }
    units
}
