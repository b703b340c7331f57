//! The pods of one round of scheduling, indexed so that binding one need not look at them all.

use std::sync::Arc;

use ahash::HashMap;
use tenon_model::{LabelIndex, LabelSelector, Node, Pod, Snapshot};

/// A node that has joined, with the pods that are bound to it by now.
pub(super) struct Host<'a> {
    pub node: &'a Node,
    pub pods: Vec<&'a Arc<Pod>>,
}

pub(super) struct Roster<'a> {
    pub hosts: Vec<Host<'a>>,
    /// The queue, and then the pods that were bound already. Each has its host, once there is one.
    pods: Vec<(&'a Arc<Pod>, Option<usize>)>,
    labels: LabelIndex<'a>,
    by_workload: HashMap<(&'a str, &'a str), Vec<&'a Arc<Pod>>>,
    /// For each pod of the queue, those whose anti-affinity selects it, with the key of that.
    repellers: Vec<Vec<(usize, &'a str)>>,
}

impl<'a> Roster<'a> {
    pub fn new(snapshot: &'a Snapshot, queue: &[&'a Arc<Pod>]) -> Self {
        let joined = snapshot.nodes.iter().filter(|node| node.record.is_some());
        let hosts: Vec<Host> = joined.map(|node| Host { node, pods: node.pods.iter().collect() }).collect();
        let bound = hosts.iter().enumerate().flat_map(|(at, host)| host.pods.iter().map(move |pod| (*pod, Some(at))));
        let pods: Vec<_> = queue.iter().map(|pod| (*pod, None)).chain(bound).collect();
        let queued = LabelIndex::new(queue.iter().map(|pod| &*pod.labels));
        let (mut by_workload, mut repellers) = (HashMap::<_, Vec<_>>::default(), vec![Vec::new(); queue.len()]);
        for (position, (pod, _)) in pods.iter().enumerate() {
            by_workload.entry((pod.namespace.as_str(), pod.workload())).or_default().push(*pod);
            for term in &pod.shape.placement.anti_affinity {
                let selects = |at: &usize| term.matches(&pod.namespace, queue[*at].as_peer(), &snapshot.namespaces);
                for at in queued.candidates(term.selector()).into_iter().filter(selects) {
                    repellers[at].push((position, term.key.as_str()));
                }
            }
        }
        Self { labels: LabelIndex::new(pods.iter().map(|(pod, _)| &*pod.labels)), hosts, pods, by_workload, repellers }
    }

    pub fn queued(&self, place: usize) -> &'a Arc<Pod> {
        self.pods[place].0
    }

    pub fn bind(&mut self, place: usize, host: usize) {
        self.hosts[host].pods.push(self.pods[place].0);
        self.pods[place].1 = Some(host);
    }

    /// The bound pods that a selector could match, each with its node.
    pub fn candidates(&self, selector: Option<&'a LabelSelector>) -> impl Iterator<Item = (&'a Node, &'a Pod)> {
        let positions = self.labels.candidates(selector).into_iter();
        positions.filter_map(|at| Some((self.node_of(at)?, &**self.pods[at].0)))
    }

    /// The nodes of the bound pods that keep a queued one away, each with the key of the domain.
    pub fn repelling(&self, place: usize) -> impl Iterator<Item = (&'a Node, &'a str)> {
        self.repellers[place].iter().filter_map(|(other, key)| Some((self.node_of(*other)?, *key)))
    }

    /// The pods of its controller, as they were when the round began.
    pub fn siblings(&self, pod: &'a Pod) -> &[&'a Arc<Pod>] {
        self.by_workload.get(&(pod.namespace.as_str(), pod.workload())).map_or(&[], Vec::as_slice)
    }

    fn node_of(&self, position: usize) -> Option<&'a Node> {
        Some(self.hosts[self.pods[position].1?].node)
    }
}
