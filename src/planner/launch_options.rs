//! The other types and zones that could stand in for a planned node when EC2 has no capacity.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::model::Model;
use super::packing::Pattern;

const MOST_TYPES: usize = 20;
/// A dearer stand-in would be worse than planning again without the type that failed.
const MOST_PRICE_RATIO: i64 = 2;

pub struct LaunchOptions {
    /// Candidates that differ from the planned one only in their zone.
    pub equals: Vec<usize>,
    pub instance_types: Arc<[String]>,
    pub zones: Arc<[String]>,
}

/// A claim lists types and zones separately, so every pair of the two lists must hold the pods.
pub fn launch_options(model: &Model, pattern: &Pattern) -> LaunchOptions {
    let problem = &model.problem;
    let (planned, planned_bin) = (&model.candidates[pattern.bin].blueprint, &problem.bins[pattern.bin]);
    let classes: FixedBitSet = pattern.items.iter().map(|(item, _)| problem.items[*item].class).collect();
    let mut needed = vec![0; planned_bin.room.len()];
    for (item, count) in &pattern.items {
        needed
            .iter_mut()
            .zip(&problem.items[*item].size)
            .for_each(|(total, amount)| *total += amount * i64::from(*count));
    }
    let affordable = problem.bins.partition_point(|bin| bin.price <= planned_bin.price * MOST_PRICE_RATIO);
    let holding = (0..affordable).filter(|index| {
        let (bin, node) = (&problem.bins[*index], &model.candidates[*index].blueprint);
        bin.room.iter().zip(&needed).all(|(room, needed)| *needed == 0 || room >= needed)
            && node.offering.capacity_type == planned.offering.capacity_type
            && Arc::ptr_eq(&node.labels, &planned.labels)
            && (planned.instance_type.specialised || !node.instance_type.specialised)
            && bin.uses.iter().zip(&planned_bin.uses).all(|(used, planned)| used <= planned)
            && classes.is_subset(&bin.classes)
    });
    let mut types: Vec<(&str, Vec<usize>)> = vec![(&planned.instance_type.name, Vec::new())];
    for index in holding {
        let name = model.candidates[index].blueprint.instance_type.name.as_str();
        match types.iter().position(|(known, _)| *known == name) {
            Some(position) => types[position].1.push(index),
            None if types.len() < MOST_TYPES => types.push((name, vec![index])),
            None => {}
        }
    }
    let zones_of = |candidates: &[usize]| -> BTreeSet<&String> {
        candidates.iter().map(|index| &model.candidates[*index].blueprint.offering.zone).collect()
    };
    let zones = zones_of(&types[0].1);
    let holds_everywhere = |candidates: &[usize]| {
        let holding = zones_of(candidates);
        let mut offered =
            model.candidates[candidates[0]].blueprint.instance_type.offerings.iter().map(|offering| &offering.zone);
        offered.all(|zone| holding.contains(zone) || !zones.contains(zone)) && !holding.is_disjoint(&zones)
    };
    LaunchOptions {
        equals: types[0].1.iter().copied().filter(|index| problem.bins[*index].price == planned_bin.price).collect(),
        instance_types: types
            .iter()
            .filter(|(_, candidates)| holds_everywhere(candidates))
            .map(|(name, _)| (*name).to_owned())
            .collect(),
        zones: zones.iter().map(|zone| (*zone).clone()).collect(),
    }
}
