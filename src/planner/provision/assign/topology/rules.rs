//! The rules, how they are found, and the scheduler's test for each.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fixedbitset::FixedBitSet;
use tenon_model::{AffinityTerm, LabelIndex, LabelSelector, Peer, PodShape, Preference, Snapshot, Spread};
use tenon_provider::Labels;

use super::view::{DomainFilter, View};
use crate::provision::assign::groups::GroupMember;
use crate::provision::assign::role::Role;

/// `namespace` is that of the pods that have the constraint.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Constraint<'a> {
    Spread {
        namespace: &'a str,
        spread: &'a Spread,
    },
    Apart {
        namespace: &'a str,
        term: &'a AffinityTerm,
    },
    /// One rule for each term, and each counts only the pods that match them all.
    Together {
        namespace: &'a str,
        terms: &'a [AffinityTerm],
    },
}

impl<'a> Constraint<'a> {
    /// One that every pod which it counts matches.
    pub fn selector(&self) -> Option<&'a LabelSelector> {
        match *self {
            Self::Spread { spread, .. } => spread.selector(),
            Self::Apart { term, .. } => term.selector(),
            Self::Together { terms, .. } => terms.first()?.selector(),
        }
    }

    pub fn counts(&self, peer: Peer, namespaces: &BTreeMap<String, Labels>) -> bool {
        match *self {
            Self::Spread { namespace, spread } => spread.counts(namespace, peer),
            Self::Apart { namespace, term } => term.matches(namespace, peer, namespaces),
            Self::Together { namespace, terms } => terms.iter().all(|term| term.matches(namespace, peer, namespaces)),
        }
    }
}

pub struct Rule<'a> {
    pub constraint: Constraint<'a>,
    pub view: usize,
    pub counts_pending: bool,
    pub binds_pending: bool,
    /// Whether every pod that enforces it only prefers it.
    pub is_preference: bool,
    /// Whether a pending pod was placed as the first that it counts.
    is_seeded: bool,
    /// By domain. Domains past the end have nothing.
    tallies: Vec<Tally>,
    total: u32,
    /// Whether there can always be one more domain, as with hostnames.
    has_endless_domains: bool,
    /// For the pending pods that enforce it and cannot go everywhere, the domains that they can reach.
    reaches: BTreeSet<Vec<usize>>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    exists: bool,
    count: u32,
    /// Whether a pod here enforces the rule on pods that come after it.
    is_enforced: bool,
}

impl Rule<'_> {
    pub fn attracts(&self) -> bool {
        matches!(self.constraint, Constraint::Together { .. })
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    fn tally(&mut self, domain: usize) -> &mut Tally {
        self.tallies.resize(self.tallies.len().max(domain + 1), Tally::default());
        &mut self.tallies[domain]
    }

    pub fn add_launchable(&mut self, view: &View, candidates: &FixedBitSet) {
        for domain in view.domains_among(candidates) {
            if view.is_per_host() { self.has_endless_domains = true } else { self.tally(domain).exists = true }
        }
    }

    pub fn confine_one_to(&mut self, reach: Vec<usize>) {
        self.reaches.insert(reach);
    }

    pub fn favour(&self, domain: usize) -> isize {
        let is_taken = |domain: &usize| self.tallies.get(*domain).is_some_and(|tally| tally.count > 0);
        let concerned = self.reaches.iter().filter(|reach| reach.contains(&domain) && !is_taken(&domain));
        match self.constraint {
            Constraint::Together { .. } => concerned.filter(|reach| !reach.iter().any(is_taken)).count() as isize,
            Constraint::Apart { .. } => {
                -(concerned.filter(|reach| reach.iter().all(|other| *other == domain || is_taken(other))).count()
                    as isize)
            }
            Constraint::Spread { .. } => 0,
        }
    }

    pub fn allows(&self, role: Role, domain: Option<usize>, may_seed: impl Fn() -> bool) -> bool {
        let Some(domain) = domain else { return !role.enforces || matches!(self.constraint, Constraint::Apart { .. }) };
        let tally = self.tallies.get(domain).copied().unwrap_or_default();
        let is_bound_by_others = role.counted && tally.is_enforced;
        match self.constraint {
            Constraint::Apart { .. } => !(is_bound_by_others || (role.enforces && tally.count > 0)),
            // A counted pod that was bound first somewhere else would deny the seed its place.
            Constraint::Together { .. } => tally.count > 0 || if role.enforces { may_seed() } else { !self.is_seeded },
            // Pods are bound in any order, so a counted pod must leave room for those planned before it.
            Constraint::Spread { spread, .. } => {
                !(role.enforces || is_bound_by_others)
                    || tally.count + u32::from(role.counted) <= self.floor(spread).saturating_add(spread.max_skew)
            }
        }
    }

    fn floor(&self, spread: &Spread) -> u32 {
        let counts = || self.tallies.iter().filter(|tally| tally.exists).map(|tally| tally.count);
        if self.has_endless_domains || counts().count() < spread.min_domains { 0 } else { counts().min().unwrap_or(0) }
    }

    pub fn record(&mut self, role: Role, domain: Option<usize>, is_on_new_host: bool) {
        let Some(domain) = domain else { return };
        self.is_seeded |= self.total == 0 && role.counted && role.enforces && !role.is_soft;
        self.total += u32::from(role.counted);
        if !is_on_new_host {
            let tally = self.tally(domain);
            tally.exists = true;
            tally.count += u32::from(role.counted);
            tally.is_enforced |= role.enforces && !role.is_soft;
        }
    }
}

pub struct Builder<'a> {
    snapshot: &'a Snapshot,
    pending: LabelIndex<'a>,
    rules: Vec<Rule<'a>>,
    views: Vec<View<'a>>,
    rule_positions: HashMap<(Constraint<'a>, usize), usize>,
    view_positions: HashMap<DomainFilter<'a>, usize>,
}

impl<'a> Builder<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            pending: LabelIndex::new(snapshot.pending.iter().map(|workload| &*workload.labels)),
            rules: Vec::new(),
            views: Vec::new(),
            rule_positions: HashMap::new(),
            view_positions: HashMap::new(),
        }
    }

    pub fn finish(self) -> (Vec<Rule<'a>>, Vec<View<'a>>) {
        (self.rules, self.views)
    }

    /// Adds the rules that a pending pod enforces, and returns its roles in them.
    pub fn add_pending(&mut self, part: &GroupMember) -> Vec<Role> {
        let workload = &self.snapshot.pending[part.workload];
        let (namespace, shape) = (workload.namespace.as_str(), &*workload.shape);
        let placement = &shape.placement;
        let spread_rule = |spread: &'a Spread| (Constraint::Spread { namespace, spread }, spread_filter(shape, spread));
        let apart = |term: &'a AffinityTerm| (Constraint::Apart { namespace, term }, DomainFilter::plain(&term.key));
        let together = |terms: &'a [AffinityTerm], term: &'a AffinityTerm| {
            (Constraint::Together { namespace, terms }, DomainFilter::plain(&term.key))
        };
        let hard = placement.spread.iter().map(spread_rule).chain(placement.anti_affinity.iter().map(apart));
        let hard = hard.chain(placement.affinity.iter().map(|term| together(&placement.affinity, term)));
        let soft = part.preferences(self.snapshot).iter().filter_map(|preference| match preference {
            Preference::Spread(spread) => Some(spread_rule(spread)),
            Preference::AntiAffinity(term) => Some(apart(term)),
            Preference::Affinity(term) => Some(together(std::slice::from_ref(term), term)),
            Preference::Node(_) => None,
        });
        let (mut roles, is_kept): (Vec<Role>, bool) = (Vec::new(), part.keeps_preferences(self.snapshot));
        for ((constraint, filter), is_soft) in hard.map(|rule| (rule, false)).chain(soft.map(|rule| (rule, true))) {
            let rule = self.rule(constraint, filter);
            if roles.iter().all(|role| role.rule != rule) {
                roles.push(Role { is_soft, yields_to_room: is_soft && !is_kept, ..Role::enforcing(rule) });
            }
        }
        roles
    }

    /// Adds the anti-affinity of running pods, where it bears on a pending one. Returns each such
    /// rule with a node that has a pod enforcing it.
    pub fn add_placed(&mut self) -> Vec<(usize, usize)> {
        let snapshot = self.snapshot;
        let mut relevant: HashMap<Constraint, Option<usize>> = HashMap::new();
        let mut enforcers = Vec::new();
        for (index, node) in snapshot.nodes.iter().enumerate() {
            for pod in snapshot.staying_pods(node) {
                for term in &pod.shape.placement.anti_affinity {
                    let constraint = Constraint::Apart { namespace: &pod.namespace, term };
                    let rule = *relevant.entry(constraint).or_insert_with(|| self.repelling(&pod.namespace, term));
                    enforcers.extend(rule.map(|rule| (rule, index)));
                }
            }
        }
        enforcers
    }

    /// The same for daemons. Returns each daemon that has such a rule, with the rule.
    pub fn add_daemons(&mut self) -> Vec<(usize, usize)> {
        let daemons = self.snapshot.daemons.iter().enumerate();
        let terms = daemons.flat_map(|(index, daemon)| {
            daemon.shape.placement.anti_affinity.iter().map(move |term| (index, daemon, term))
        });
        terms.filter_map(|(index, daemon, term)| Some((index, self.repelling(&daemon.namespace, term)?))).collect()
    }

    fn repelling(&mut self, namespace: &'a str, term: &'a AffinityTerm) -> Option<usize> {
        let (snapshot, constraint) = (self.snapshot, Constraint::Apart { namespace, term });
        let mut pending = self.pending.candidates(term.selector()).into_iter().map(|at| &snapshot.pending[at]);
        let bears = pending.any(|workload| constraint.counts(workload.as_peer(), &snapshot.namespaces));
        bears.then(|| self.rule(constraint, DomainFilter::plain(&term.key)))
    }

    fn rule(&mut self, constraint: Constraint<'a>, filter: DomainFilter<'a>) -> usize {
        let view = *self.view_positions.entry(filter).or_insert_with_key(|filter| {
            self.views.push(View::new(filter.clone(), self.snapshot));
            self.views.len() - 1
        });
        *self.rule_positions.entry((constraint, view)).or_insert_with(|| {
            let tallies = vec![Tally { exists: true, ..Tally::default() }; self.views[view].existing_domains()];
            self.rules.push(Rule {
                constraint,
                view,
                counts_pending: false,
                binds_pending: false,
                is_preference: true,
                is_seeded: false,
                tallies,
                total: 0,
                has_endless_domains: false,
                reaches: BTreeSet::new(),
            });
            self.rules.len() - 1
        })
    }
}

/// The scheduler spreads over the nodes that have every one of the pod's spread keys.
fn spread_filter<'a>(shape: &'a PodShape, spread: &'a Spread) -> DomainFilter<'a> {
    DomainFilter {
        key: &spread.key,
        other_keys: shape
            .placement
            .spread
            .iter()
            .map(|other| other.key.as_str())
            .filter(|key| *key != spread.key)
            .collect(),
        selector: spread.honours_affinity.then_some(&shape.selector),
        tolerant: spread.honours_taints.then_some(shape),
    }
}
