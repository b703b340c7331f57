//! Finds the nodes at the front of the line that the others could do without.
//!
//! The scheduler weighs a taint above any preference of a pod's. So nodes stand in only for those that are alike
//! to every preference, and the untainted ones keep room for the next pod that has one. A spread over zones asks
//! for less, as it is known where its next pod belongs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tenon_api::Requirement;
use tenon_model::{Node, NodeLabels, PodShape, Preference, Snapshot};
use tenon_provider::{Resources, labels};

use super::zones;

/// The momentum below which a rise is ending.
const NEAR_PEAK: f64 = 0.8;

/// Where the nodes are told apart: by the values of these labels, and by meeting these terms.
struct Distinctions<'a> {
    keys: BTreeSet<&'a str>,
    terms: BTreeSet<&'a [Requirement]>,
}

impl<'a> Distinctions<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        // The scheduler spreads a pod over the zones unasked.
        let mut distinctions = Self { keys: [labels::ZONE, labels::NODE_POOL].into(), terms: BTreeSet::new() };
        let pods = snapshot.nodes.iter().flat_map(Node::workload_pods);
        for preference in pods.flat_map(|pod| &pod.shape.placement.preferences) {
            match preference {
                Preference::Affinity(term) | Preference::AntiAffinity(term) => distinctions.keys.insert(&term.key),
                Preference::Spread(spread) => distinctions.keys.insert(&spread.key),
                Preference::Node(term) => distinctions.terms.insert(term),
            };
        }
        distinctions
    }

    fn kind(&self, node: &'a Node) -> (Vec<Option<&'a str>>, Vec<bool>) {
        let meets = |term: &&[Requirement]| term.iter().all(|wish| node.satisfies(wish));
        (self.keys.iter().map(|key| node.label(key)).collect(), self.terms.iter().map(meets).collect())
    }
}

pub fn nodes(snapshot: &Snapshot, line: &[usize]) -> HashSet<usize> {
    if line.is_empty() {
        return HashSet::new();
    }
    let (distinctions, mut kinds) = (Distinctions::of(snapshot), BTreeMap::<_, Vec<usize>>::new());
    // By pool, the most that a pod with any other preference requests.
    let mut largest = HashMap::<Option<&str>, Resources>::new();
    for (index, node) in line.iter().map(|index| (*index, &snapshot.nodes[*index])).filter(|(_, node)| node.is_open()) {
        kinds.entry(distinctions.kind(node)).or_default().push(index);
        let most = largest.entry(node.pool_name()).or_default();
        let is_choosy = |shape: &&PodShape| shape.placement.preferences.iter().any(|it| zones::as_spread(it).is_none());
        node.workload_pods().map(|pod| &*pod.shape).filter(is_choosy).for_each(|shape| most.raise_to(&shape.requests));
    }
    let margin = |line: &[usize]| &largest[&snapshot.nodes[line[0]].pool_name()];
    let mut spare =
        kinds.values().flat_map(|line| &line[..spare_count(snapshot, line, margin(line))]).copied().collect();
    zones::keep_open(&mut spare, snapshot, line);
    spare
}

/// How many nodes at the front have pods that would fit on the rest, one of which has `margin` free now.
/// Once demand falls, or is about to, the next one's soon will.
fn spare_count(snapshot: &Snapshot, line: &[usize], margin: &Resources) -> usize {
    let nodes: Vec<&Node> = line.iter().map(|index| &snapshot.nodes[*index]).collect();
    let free: Vec<Resources> = nodes.iter().map(|node| node.free()).collect();
    let has_margin = |count: usize| free[count..].iter().any(|room| margin.fits_in(room));
    let can_spare = |count: &usize| {
        let mut rooms = free[*count..].to_vec();
        let pods = nodes[..*count].iter().flat_map(|node| node.workload_pods()).filter(|pod| pod.deleted_at.is_none());
        let mut sizes: Vec<&Resources> = pods.map(|pod| &pod.shape.requests).collect();
        sizes.sort_by(|a, b| b.cmp(a));
        has_margin(*count)
            && sizes.into_iter().all(|size| {
                rooms.iter_mut().rev().find(|room| size.fits_in(room)).map(|room| room.subtract(size)).is_some()
            })
    };
    let count = (1..nodes.len()).collect::<Vec<usize>>().partition_point(can_spare);
    let trend = snapshot.pool_of(nodes[0]).and_then(|pool| pool.demand.trend(snapshot.now));
    count
        + usize::from(
            trend.is_some_and(|trend| trend.growth.cpu < 0 || trend.momentum < NEAR_PEAK) && has_margin(count + 1),
        )
}
