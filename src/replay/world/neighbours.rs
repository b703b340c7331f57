//! The scheduler's filters that look at other pods: `InterPodAffinity`, `PodTopologySpread` and `NodePorts`.

use ahash::{HashMap, HashSet};
use tenon_model::{AffinityTerm, Node, NodeLabels, Pod, Snapshot, Spread};

use super::roster::{Host, Roster};

/// Values, by label.
#[derive(Default)]
struct Domains<'a>(HashMap<&'a str, HashSet<&'a str>>);

impl<'a> Domains<'a> {
    fn add(&mut self, node: &'a Node, key: &'a str) {
        node.label(key).into_iter().for_each(|value| _ = self.0.entry(key).or_default().insert(value));
    }

    fn has(&self, node: &Node, key: &str) -> bool {
        self.0.get(key).zip(node.label(key)).is_some_and(|(values, own)| values.contains(own))
    }
}

/// Where the pods that are bound let one more go.
pub(super) struct Neighbours<'a> {
    pod: &'a Pod,
    repelling: Domains<'a>,
    /// None where any domain will do, as for the first of pods that attract each other.
    attracting: Option<Domains<'a>>,
    /// For each of its spreads, the values whose domains may have another pod.
    within_skew: Vec<HashSet<&'a str>>,
}

impl<'a> Neighbours<'a> {
    /// For the pod at this place in the queue.
    pub fn of(place: usize, roster: &Roster<'a>, snapshot: &Snapshot) -> Self {
        let pod = roster.queued(place);
        let placement = &pod.shape.placement;
        let selects =
            |term: &AffinityTerm, other: &Pod| term.matches(&pod.namespace, other.as_peer(), &snapshot.namespaces);
        let attracts = |other: &Pod| placement.affinity.iter().all(|term| selects(term, other));
        let (mut repelling, mut attracting) = (Domains::default(), Domains::default());
        roster.repelling(place).for_each(|(node, key)| repelling.add(node, key));
        for term in &placement.anti_affinity {
            let avoided = roster.candidates(term.selector()).filter(|(_, other)| selects(term, other));
            avoided.for_each(|(node, _)| repelling.add(node, &term.key));
        }
        for term in &placement.affinity {
            let wanted = roster.candidates(term.selector()).filter(|(_, other)| attracts(other));
            wanted.for_each(|(node, _)| attracting.add(node, &term.key));
        }
        let attracting = Some(attracting).filter(|domains| !domains.0.is_empty() || !attracts(pod));
        let within_skew = placement.spread.iter().map(|spread| within_skew(pod, spread, roster)).collect();
        Self { pod, repelling, attracting, within_skew }
    }

    pub fn allow(&self, Host { node, pods }: &Host) -> bool {
        let shape = &self.pod.shape;
        let is_attracted = |term: &AffinityTerm| match &self.attracting {
            Some(domains) => domains.has(node, &term.key),
            None => node.label(&term.key).is_some(),
        };
        let is_even =
            |(spread, open): (&Spread, &HashSet<&str>)| node.label(&spread.key).is_some_and(|own| open.contains(own));
        shape.placement.affinity.iter().all(is_attracted)
            && shape.placement.spread.iter().zip(&self.within_skew).all(is_even)
            && !self.repelling.0.keys().any(|key| self.repelling.has(node, key))
            && (shape.host_ports.is_empty() || !pods.iter().any(|other| other.shape.shares_a_port_with(shape)))
    }
}

fn within_skew<'a>(pod: &Pod, spread: &'a Spread, roster: &Roster<'a>) -> HashSet<&'a str> {
    let shape = &pod.shape;
    let is_eligible = |node: &Node| {
        shape.placement.spread.iter().all(|each| node.label(&each.key).is_some())
            && (!spread.honours_affinity || shape.selector.matches(node))
            && (!spread.honours_taints || node.record.iter().all(|record| shape.repelled_by(&record.taints).is_none()))
    };
    let counts = |other: &Pod| spread.counts(&pod.namespace, other.as_peer());
    let domain = |node: &'a Node| node.label(&spread.key).filter(|_| is_eligible(node));
    let domains = roster.hosts.iter().filter_map(|host| domain(host.node));
    let mut census: HashMap<&str, usize> = domains.map(|value| (value, 0)).collect();
    let counted = roster.candidates(spread.selector()).filter(|(_, other)| counts(other));
    counted.filter_map(|(node, _)| domain(node)).for_each(|value| *census.entry(value).or_default() += 1);
    let least = census.values().min().filter(|_| census.len() >= spread.min_domains).copied().unwrap_or(0);
    let most = least.saturating_add(spread.max_skew as usize) - usize::from(counts(pod));
    census.into_iter().filter(|(_, count)| *count <= most).map(|(value, _)| value).collect()
}
