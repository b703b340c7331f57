//! Finds the nodes at the front of the line that the others could do without, and those that come next.
//!
//! The scheduler weighs a taint above any preference of a pod's. So nodes stand in only for those that are alike
//! to every preference, and the untainted ones keep room for the next pod that has one. A spread over zones asks
//! for less, as it is known where its next pod belongs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tenon_api::Requirement;
use tenon_model::{Node, NodeLabels, PodShape, Preference, Snapshot};
use tenon_provider::{Resources, labels};

use super::{Standing, is_nearly_empty, zones};

/// The momentum below which a rise is ending.
const NEAR_PEAK: f64 = 0.95;
/// How many nodes behind the spare ones a trend keeps new pods off. Those then fill the gaps in the nodes that stay.
const NEXT_TO_EMPTY: usize = 2;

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

/// By node.
pub fn standings(snapshot: &Snapshot, line: &[usize]) -> Vec<Standing> {
    let mut standings = vec![Standing::Needed; snapshot.nodes.len()];
    if line.is_empty() {
        return standings;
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
    for line in kinds.values() {
        let nodes: Vec<&Node> = line.iter().map(|index| &snapshot.nodes[*index]).collect();
        let front = front(snapshot, &nodes, &largest[&nodes[0].pool_name()]);
        line.iter().zip(front).for_each(|(index, standing)| standings[*index] = standing);
    }
    zones::keep_open(&mut standings, snapshot, line);
    standings
}

/// The standings of the first few of these nodes. One of the rest has `margin` free.
fn front(snapshot: &Snapshot, nodes: &[&Node], margin: &Resources) -> Vec<Standing> {
    let free: Vec<Resources> = nodes.iter().map(|node| node.free()).collect();
    let most = free.iter().rposition(|room| margin.fits_in(room)).unwrap_or(0);
    let can_spare = |count: &usize| {
        let mut rooms = free[*count..].to_vec();
        let pods = nodes[..*count].iter().flat_map(|node| node.workload_pods()).filter(|pod| pod.deleted_at.is_none());
        let mut sizes: Vec<&Resources> = pods.map(|pod| &pod.shape.requests).collect();
        sizes.sort_by(|a, b| b.cmp(a));
        sizes.into_iter().all(|size| {
            rooms.iter_mut().rev().find(|room| size.fits_in(room)).map(|room| room.subtract(size)).is_some()
        })
    };
    let trend = snapshot.pool_of(nodes[0]).and_then(|pool| pool.demand.trend(snapshot.now));
    let is_falling = trend.as_ref().is_some_and(|trend| trend.growth.cpu < 0 || trend.momentum < NEAR_PEAK);
    // Once demand falls, or is about to, the pods of one more will soon fit on the rest.
    let spare = Vec::from_iter(1..=most).partition_point(can_spare) + usize::from(is_falling);
    let standing = |node: &&Node| if is_nearly_empty(node) { Standing::NearlyEmpty } else { Standing::Spare };
    let next = std::iter::repeat_n(Standing::NextToEmpty, NEXT_TO_EMPTY).filter(|_| trend.is_some());
    nodes.iter().take(spare).map(standing).chain(next).take(most).collect()
}
