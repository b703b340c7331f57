//! Turns patterns into the plan's nodes: whose pods, in which zone, with which alternative types.

use std::collections::HashMap;

use tenon_model::{NodeLabels, Snapshot};
use tenon_packing::Pattern;
use tenon_provider::labels;

use super::alternatives::{LaunchOptions, launch_options, partitions};
use super::tiers::Tier;
use crate::commitments;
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
    // And likewise to the partition with the fewest.
    let mut partition_counts: HashMap<Option<u8>, u32> = HashMap::new();
    for number in snapshot.nodes.iter().filter_map(|node| node.label(labels::PARTITION)) {
        *partition_counts.entry(number.parse().ok()).or_default() += 1;
    }
    let mut nodes = Vec::new();
    for tier in tiers {
        let zone = |index: &usize| tier.model.candidates[*index].option.offering.zone.as_str();
        for (pattern, count, charged) in tier.patterns() {
            let partition = |index: usize| tier.model.candidates[index].option.instance_type.variant().partition;
            let mut bins = partitions(&tier.model, &pattern, charged);
            bins.extend(bins.is_empty().then_some(pattern.bin));
            let of_bin = |bin: usize| (bin, launch_options(&tier.model, &Pattern { bin, ..pattern.clone() }, charged));
            let ways: Vec<(usize, LaunchOptions)> = bins.into_iter().map(of_bin).collect();
            for _ in 0..count {
                let emptiest = ways.iter().min_by_key(|(bin, _)| partition_counts.get(&partition(*bin)));
                let Some((bin, options)) = emptiest else { break };
                *partition_counts.entry(partition(*bin)).or_default() += 1;
                let chosen =
                    options.equals.iter().copied().min_by_key(|index| zone_counts.get(zone(index))).unwrap_or(*bin);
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
    commitments::reprice(snapshot, &mut nodes);
    nodes
}
