//! Which rules count each pod, found without trying every rule on every pod.

use ahash::{HashMap, HashMapExt, HashSet};
use tenon_model::{LabelIndex, Peer, Snapshot};
use tenon_provider::Labels;

use super::rules::Rule;

/// Equal labels are one allocation, so its address can stand for them.
fn key<'a>(peer: Peer<'a>) -> (&'a str, *const Labels) {
    (peer.namespace, std::ptr::from_ref(peer.labels))
}

pub struct CountingRules<'a>(HashMap<(&'a str, *const Labels), Vec<usize>>);

impl<'a> CountingRules<'a> {
    pub fn new(snapshot: &'a Snapshot, rules: &[Rule<'a>]) -> Self {
        let bound = snapshot.nodes.iter().flat_map(|node| &node.pods).map(|pod| pod.as_peer());
        let pending = snapshot.pending.iter().map(|workload| workload.as_peer());
        let all = bound.chain(pending).chain(snapshot.daemons.iter().map(|daemon| daemon.as_peer()));
        let mut seen = HashSet::default();
        let peers: Vec<Peer> = all.filter(|peer| seen.insert(key(*peer))).collect();
        let (index, mut counting) = (LabelIndex::new(peers.iter().map(|peer| peer.labels)), HashMap::new());
        for (position, Rule { constraint, .. }) in rules.iter().enumerate() {
            let candidates = index.candidates(constraint.selector()).into_iter().map(|at| peers[at]);
            for peer in candidates.filter(|peer| constraint.counts(*peer, &snapshot.namespaces)) {
                counting.entry(key(peer)).or_insert_with(Vec::new).push(position);
            }
        }
        Self(counting)
    }

    pub fn of(&self, peer: Peer<'a>) -> &[usize] {
        self.0.get(&key(peer)).map_or(&[], Vec::as_slice)
    }
}
