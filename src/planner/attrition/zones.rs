//! Keeps the taints from deciding the zone of a pod that would rather spread.
//!
//! The scheduler weighs a taint above a spread. That does harm only if the zone which a pod should go to next has
//! room for it on no node with as few taints as another zone has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::HashMap;
use tenon_model::{Node, NodeLabels, PodShape, Preference, Snapshot, Spread};
use tenon_provider::{Resources, labels};

use super::Standing;

pub fn as_spread(preference: &Preference) -> Option<&Spread> {
    match preference {
        Preference::Spread(spread) if spread.key == labels::ZONE => Some(spread),
        _ => None,
    }
}

/// The pods that have one spread.
#[derive(Default)]
struct Peers<'a> {
    shapes: BTreeSet<&'a PodShape>,
    by_zone: BTreeMap<&'a str, usize>,
}

struct Site<'a> {
    index: usize,
    node: &'a Node,
    free: Resources,
    standing: Standing,
}

fn peers(snapshot: &Snapshot) -> Vec<Peers<'_>> {
    // Equal shapes are one allocation, so its address can stand for one. Comparing them for each pod is slow.
    let mut alike = HashMap::<(&str, *const PodShape, &str), (&PodShape, usize)>::default();
    for (node, zone) in snapshot.nodes.iter().filter_map(|node| Some((node, node.label(labels::ZONE)?))) {
        for pod in
            node.workload_pods().filter(|pod| pod.deleted_at.is_none() && !pod.shape.placement.preferences.is_empty())
        {
            alike.entry((&pod.namespace, Arc::as_ptr(&pod.shape), zone)).or_insert((&pod.shape, 0)).1 += 1;
        }
    }
    let mut all = BTreeMap::<(&str, &Spread), Peers>::new();
    for ((namespace, _, zone), (shape, count)) in alike {
        for spread in shape.placement.preferences.iter().filter_map(as_spread) {
            let peers = all.entry((namespace, spread)).or_default();
            *peers.by_zone.entry(zone).or_default() += count;
            peers.shapes.insert(shape);
        }
    }
    all.into_values().collect()
}

/// Takes taints off the nodes that such pods need, from the back of the line.
pub fn keep_open(standings: &mut [Standing], snapshot: &Snapshot, line: &[usize]) {
    let tainted: Vec<usize> = line.iter().rev().copied().filter(|index| standings[*index] > Standing::Needed).collect();
    let all = if tainted.is_empty() { Vec::new() } else { peers(snapshot) };
    if all.is_empty() {
        return;
    }
    let others = (0..snapshot.nodes.len()).filter(|index| standings[*index] == Standing::Needed);
    let mut zones = BTreeMap::<&str, Vec<Site>>::new();
    for (index, node) in others.chain(tainted).map(|index| (index, &snapshot.nodes[index])) {
        let Some(zone) = node.label(labels::ZONE).filter(|_| node.is_open()) else { continue };
        zones.entry(zone).or_default().push(Site { index, node, free: node.free(), standing: standings[index] });
    }
    zones.values_mut().for_each(|sites| sites.sort_by_key(|site| site.standing));
    // A node that opens for one pod may draw another away from its own zone.
    let mut has_opened = true;
    while std::mem::take(&mut has_opened) {
        for (peers, shape) in all.iter().flat_map(|peers| peers.shapes.iter().map(move |shape| (peers, shape))) {
            let Some((zone, position, rival)) = passed_over(&zones, peers, shape) else { continue };
            let Some(sites) = zones.get_mut(zone) else { continue };
            (sites[position].standing, standings[sites[position].index], has_opened) = (rival, rival, true);
            sites.sort_by_key(|site| site.standing);
        }
    }
}

/// The site that the next pod of this shape should go to, if it would go to a fuller zone, and the standing there.
fn passed_over<'a>(
    zones: &BTreeMap<&'a str, Vec<Site>>,
    peers: &Peers,
    shape: &PodShape,
) -> Option<(&'a str, usize, Standing)> {
    let suits = |site: &Site| shape.requests.fits_in(&site.free) && shape.is_admitted(site.node, &site.node.taints);
    let offers = zones.iter().filter_map(|(zone, sites)| {
        let position = sites.iter().position(suits)?;
        Some((peers.by_zone.get(zone).copied().unwrap_or(0), sites[position].standing, *zone, position))
    });
    let offers = Vec::from_iter(offers);
    let (chosen, rival, ..) = offers.iter().min_by_key(|(pods, standing, ..)| (standing, pods))?;
    offers.iter().min().filter(|(pods, ..)| pods < chosen).map(|(.., zone, position)| (*zone, *position, *rival))
}
