//! Which domain each node, real or possible, belongs to under a rule.

use ahash::{HashMap, HashMapExt};
use fixedbitset::FixedBitSet;
use tenon_model::{NodeLabels, NodeSelector, PodShape, Snapshot};
use tenon_provider::{Taint, labels};

use super::Site;
use crate::provision::assign::candidates::NodeOptions;

/// A topology key, and the conditions under which a node counts at all.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DomainFilter<'a> {
    pub key: &'a str,
    pub other_keys: Vec<&'a str>,
    pub selector: Option<&'a NodeSelector>,
    /// A pod that must tolerate the node.
    pub tolerant: Option<&'a PodShape>,
}

impl<'a> DomainFilter<'a> {
    pub fn plain(key: &'a str) -> Self {
        Self { key, other_keys: Vec::new(), selector: None, tolerant: None }
    }

    fn domain<'n>(&self, node: &'n impl NodeLabels, taints: &[Taint]) -> Option<&'n str> {
        let counts = self.other_keys.iter().all(|key| node.label(key).is_some())
            && self.selector.is_none_or(|selector| selector.matches(node))
            && self.tolerant.is_none_or(|shape| shape.repelled_by(taints).is_none());
        node.label(self.key).filter(|_| counts)
    }
}

/// A filter applied to every node. Domains are numbered, those of existing nodes first.
pub struct View<'a> {
    filter: DomainFilter<'a>,
    numbers: HashMap<String, usize>,
    existing: usize,
    of_nodes: Vec<Option<usize>>,
    of_candidates: Vec<Option<usize>>,
    /// The candidates of each domain, and those of none.
    groups: Vec<(Option<usize>, FixedBitSet)>,
}

fn number(numbers: &mut HashMap<String, usize>, domain: &str) -> usize {
    numbers.get(domain).copied().unwrap_or_else(|| {
        numbers.insert(domain.to_owned(), numbers.len());
        numbers.len() - 1
    })
}

impl<'a> View<'a> {
    pub fn new(filter: DomainFilter<'a>, snapshot: &Snapshot) -> Self {
        let mut numbers = HashMap::new();
        // A domain goes with its last node. That node's own stays while its pods move, as the scheduler has it.
        let of_nodes = snapshot.nodes.iter().map(|node| {
            let is_there = filter.key == labels::HOSTNAME || !snapshot.is_going(node);
            Some(number(&mut numbers, filter.domain(node, &node.taints).filter(|_| is_there)?))
        });
        let of_nodes = of_nodes.collect();
        Self { filter, existing: numbers.len(), numbers, of_nodes, of_candidates: Vec::new(), groups: Vec::new() }
    }

    pub fn survey(&mut self, node_options: &NodeOptions) {
        for (index, candidate) in node_options.candidates.iter().enumerate() {
            let node = &candidate.option;
            let domain = self.filter.domain(node, node.pool.taints()).map(|domain| number(&mut self.numbers, domain));
            self.of_candidates.push(domain);
            let group = self.groups.iter().position(|(known, _)| *known == domain).unwrap_or_else(|| {
                self.groups.push((domain, FixedBitSet::with_capacity(node_options.candidates.len())));
                self.groups.len() - 1
            });
            self.groups[group].1.insert(index);
        }
    }

    pub fn key(&self) -> &str {
        self.filter.key
    }

    pub fn is_per_host(&self) -> bool {
        self.filter.key == labels::HOSTNAME
    }

    pub fn existing_domains(&self) -> usize {
        self.existing
    }

    pub fn launchable_domains(&self) -> usize {
        self.groups.iter().filter(|(domain, _)| domain.is_some()).count()
    }

    pub fn domain(&self, site: Site) -> Option<usize> {
        match site {
            Site::Node(index) => self.of_nodes[index],
            Site::New(index) => self.of_candidates[index],
        }
    }

    pub fn domain_name(&self, site: Site) -> Option<&str> {
        let domain = self.domain(site)?;
        self.numbers.iter().find(|(_, number)| **number == domain).map(|(name, _)| name.as_str())
    }

    pub fn domains_among(&self, candidates: &FixedBitSet) -> impl Iterator<Item = usize> {
        self.groups.iter().filter(|(_, group)| !group.is_disjoint(candidates)).filter_map(|(domain, _)| *domain)
    }

    pub fn split(&self, candidates: &FixedBitSet) -> impl Iterator<Item = FixedBitSet> {
        self.groups.iter().filter(|(_, group)| !group.is_disjoint(candidates)).map(move |(_, group)| group & candidates)
    }
}
