//! Turns patterns into the plan's nodes: whose pods, in which zone, with which alternative types.

use std::collections::HashMap;

use tenon_model::{NodeLabels, Snapshot};
use tenon_provider::labels;

use super::alternatives::launch_options;
use super::tiers::Tier;
use crate::node_options::daemons::Daemons;
use crate::plan::PlannedNode;
use crate::provision::assign::candidates::Candidate;
use crate::provision::assign::groups::PodGroup;
use crate::provision::assign::units::PackingUnit;

/// Takes the placed pods out of `groups`.
pub fn describe(
    snapshot: &Snapshot,
    daemons: &Daemons,
    tiers: &[Tier],
    units: &[PackingUnit],
    groups: &mut [PodGroup],
) -> Vec<PlannedNode> {
    // Where zones cost the same, a new node goes to the one with the fewest.
    let mut zone_counts: HashMap<&str, u32> = HashMap::new();
    for zone in snapshot.nodes.iter().filter_map(|node| node.label(labels::ZONE)) {
        *zone_counts.entry(zone).or_default() += 1;
    }
    let mut nodes = Vec::new();
    for tier in tiers {
        let zone = |index: &usize| tier.model.candidates[*index].option.offering.zone.as_str();
        for (pattern, count, charged) in tier.patterns() {
            let options = launch_options(&tier.model, &pattern, charged);
            for _ in 0..count {
                let chosen = options
                    .equals
                    .iter()
                    .copied()
                    .min_by_key(|index| zone_counts.get(zone(index)))
                    .unwrap_or(pattern.bin);
                *zone_counts.entry(zone(&chosen)).or_default() += 1;
                let Candidate { option, daemons: landing, .. } = &tier.model.candidates[chosen];
                let mut requests = daemons.overhead(option.pool, landing);
                let mut pods = Vec::new();
                for (group, count) in pattern
                    .items
                    .iter()
                    .flat_map(|(unit, count)| units[*unit].pods.iter().map(move |(group, each)| (*group, each * count)))
                {
                    requests.add_times(&groups[group].shape.requests, i64::from(count));
                    pods.extend(groups[group].take(count).into_iter().map(|part| (part.workload, part.count)));
                }
                nodes.push(PlannedNode {
                    pool: snapshot.pool_index(option.pool),
                    offering: option.instance_type.offering_id(option.offering),
                    price: option.offering.price,
                    labels: option.labels.clone(),
                    instance_types: options.instance_types.clone(),
                    zones: options.zones.clone(),
                    meets_min_values: options.meets_min_values,
                    daemons: landing.clone(),
                    pods,
                    requests,
                });
            }
        }
    }
    nodes
}
