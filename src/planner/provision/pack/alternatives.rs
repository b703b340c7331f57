//! The other types and zones that could stand in for a planned node when EC2 has no capacity.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use tenon_packing::Pattern;
use tenon_provider::{Variant, variant};

use super::problem::Model;
use super::variety::{MOST_PRICE_RATIO, Shortfall};
use crate::node_options::NodeOption;

pub const MOST_TYPES: usize = 20;

pub struct LaunchOptions {
    /// Candidates that differ from the planned one only in their zone.
    pub equals: Vec<usize>,
    pub instance_types: Arc<[String]>,
    pub zones: Arc<[String]>,
    pub meets_min_values: bool,
}

/// The candidates, at their full price, that could take a pattern's place.
fn holding<'m>(model: &'m Model, pattern: &Pattern, charged: &'m [i64]) -> impl Iterator<Item = usize> + use<'m> {
    let (problem, planned) = (&model.problem, &model.candidates[pattern.bin].option);
    let classes: FixedBitSet = pattern.items.iter().map(|(item, _)| problem.items[*item].class).collect();
    let mut needed = vec![0; problem.bins[pattern.bin].room.len()];
    for (item, count) in &pattern.items {
        needed
            .iter_mut()
            .zip(&problem.items[*item].size)
            .for_each(|(total, amount)| *total += amount * i64::from(*count));
    }
    (0..problem.bins.len()).filter(move |index| {
        let (bin, candidate) = (&problem.bins[*index], &model.candidates[*index]);
        candidate.holds(&needed)
            && !candidate.is_covered
            && candidate.option.offering.capacity_type == planned.offering.capacity_type
            && Arc::ptr_eq(&candidate.option.labels, &planned.labels)
            && bin.uses.iter().zip(charged).all(|(used, charged)| used <= charged)
            && classes.is_subset(&bin.classes)
    })
}

/// The candidates that differ from the planned one in their partition at most.
pub fn partitions(model: &Model, pattern: &Pattern, charged: &[i64]) -> Vec<usize> {
    let identity = |index: usize| {
        let NodeOption { instance_type, offering, .. } = model.candidates[index].option;
        (variant::hardware(&instance_type.name), Variant { partition: None, ..instance_type.variant() }, offering)
    };
    match model.candidates[pattern.bin].option.instance_type.variant().partition {
        Some(_) => holding(model, pattern, charged).filter(|index| identity(*index) == identity(pattern.bin)).collect(),
        None => Vec::new(),
    }
}

/// A claim lists types and zones separately, so every pair of the two lists must hold the pods.
/// No alternative type takes more of a limit than `charged`, which is what the plan set aside for the node.
pub fn launch_options<'a>(model: &Model<'a, '_>, pattern: &Pattern, charged: &[i64]) -> LaunchOptions {
    let problem = &model.problem;
    let planned = &model.candidates[pattern.bin].option;
    let (price, variant) = (planned.offering.price.0, planned.instance_type.variant());
    let is_alike = |index: &usize| model.candidates[*index].option.instance_type.variant() == variant;
    let holding: Vec<usize> = holding(model, pattern, charged).filter(is_alike).collect();
    let node = |index: usize| &model.candidates[index].option;
    let of_type = |name: &String| -> Vec<usize> {
        holding.iter().copied().filter(|index| std::ptr::eq(&node(*index).instance_type.name, name)).collect()
    };
    let zones_of = |candidates: &[usize]| -> BTreeSet<&String> {
        candidates.iter().map(|index| &node(*index).offering.zone).collect()
    };

    // With `minValues`, alternative types matter more than zones, and are known to exist only in the planned one.
    let shortfall = Shortfall::beside(planned.pool, planned.instance_type);
    let own = of_type(&planned.instance_type.name);
    let choose = |zones: &BTreeSet<&String>, mut shortfall: Shortfall<'a>| {
        let mut types = vec![&planned.instance_type.name];
        let mut seen = BTreeSet::from([&planned.instance_type.name]);
        for index in holding.iter().copied().filter(|index| zones.contains(&node(*index).offering.zone)) {
            let instance_type = node(index).instance_type;
            let has_space = types.len() < MOST_TYPES && problem.bins[index].price <= price * MOST_PRICE_RATIO;
            if !has_space && shortfall.unmet().is_none() {
                break;
            }
            let holds_everywhere = || {
                let holding = zones_of(&of_type(&instance_type.name));
                instance_type
                    .offerings
                    .iter()
                    .all(|offering| holding.contains(&offering.zone) || !zones.contains(&offering.zone))
            };
            let is_ordinary = planned.instance_type.specialised || !instance_type.specialised;
            if seen.insert(&instance_type.name)
                && holds_everywhere()
                && (shortfall.add(instance_type) || (has_space && is_ordinary))
            {
                types.push(&instance_type.name);
            }
        }
        (types, shortfall.unmet().is_none())
    };
    let mut zones = zones_of(&own);
    let (mut types, mut meets_min_values) = choose(&zones, shortfall.clone());
    if !meets_min_values {
        zones = BTreeSet::from([&planned.offering.zone]);
        (types, meets_min_values) = choose(&zones, shortfall);
    }
    LaunchOptions {
        equals: own
            .into_iter()
            .filter(|index| problem.bins[*index].price == price && zones.contains(&node(*index).offering.zone))
            .filter(|index| usage(node(*index)).eq(usage(planned)))
            .collect(),
        instance_types: types.into_iter().cloned().collect(),
        zones: zones.into_iter().cloned().collect(),
        meets_min_values,
    }
}

/// A commitment may be for one zone.
fn usage<'o>(option: &'o NodeOption) -> impl Iterator<Item = Option<i64>> + 'o {
    option.pool.commitments.iter().map(|discount| discount.usage(option.instance_type, option.offering))
}
