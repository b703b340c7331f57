//! Vets pod affinity, anti-affinity and spread on the cluster as the plan would leave it.

use ahash::{HashMap, HashMapExt, HashSet};
use tenon_model::{
    AffinityTerm, LabelIndex, LabelSelector, NodeLabels, NodeSelector, Peer, PodShape, Snapshot, Spread, Stage,
    Toleration,
};
use tenon_provider::{Taint, labels};

use crate::node_options::NodeOption;
use crate::plan::Plan;

/// A node, existing or new.
enum Host<'a> {
    Existing(&'a tenon_model::Node),
    New(NodeOption<'a>, String),
}

impl NodeLabels for Host<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        match self {
            Self::Existing(node) => node.label(key),
            Self::New(_, name) if key == labels::HOSTNAME => Some(name),
            Self::New(option, _) => option.label(key),
        }
    }
}

impl Host<'_> {
    fn taints(&self) -> &[Taint] {
        match self {
            Self::Existing(node) => &node.taints,
            Self::New(option, _) => option.pool.taints(),
        }
    }

    fn is_eligible(&self, shape: &PodShape, spread: &Spread) -> bool {
        shape.placement.spread.iter().all(|each| self.label(&each.key).is_some())
            && (!spread.honours_affinity || shape.selector.matches(self))
            && (!spread.honours_taints || shape.repelled_by(self.taints()).is_none())
    }
}

/// Pods with the same labels and shape, and how many are on each host.
struct Cohort<'a> {
    peer: Peer<'a>,
    shape: &'a PodShape,
    hosts: Vec<(usize, u32)>,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Planned,
    Running,
    Terminating,
    /// A daemon pod that is still to come.
    Expected,
}

/// Equal for spreads that have the same domains. Thousands may, and each would look at every node.
#[derive(PartialEq, Eq, Hash)]
struct Scope<'a> {
    key: &'a str,
    all_keys: Vec<&'a str>,
    selector: Option<&'a NodeSelector>,
    tolerations: Option<&'a [Toleration]>,
}

impl<'a> Scope<'a> {
    fn of(shape: &'a PodShape, spread: &'a Spread) -> Self {
        Self {
            key: &spread.key,
            all_keys: shape.placement.spread.iter().map(|each| each.key.as_str()).collect(),
            selector: spread.honours_affinity.then_some(&shape.selector),
            tolerations: spread.honours_taints.then_some(&shape.tolerations),
        }
    }
}

struct Outcome<'a> {
    snapshot: &'a Snapshot,
    hosts: Vec<Host<'a>>,
    cohorts: Vec<Cohort<'a>>,
    labels: LabelIndex<'a>,
}

pub fn check<'a>(snapshot: &'a Snapshot, plan: &Plan, new_nodes: Vec<NodeOption<'a>>) -> Result<(), String> {
    let mut running = snapshot.nodes.iter().flat_map(|node| &node.pods);
    if !snapshot.pending.iter().any(|workload| workload.shape.placement.has_rules())
        && running.all(|pod| pod.shape.placement.anti_affinity.is_empty())
    {
        return Ok(());
    }
    let (outcome, mut known) = (Outcome::new(snapshot, plan, new_nodes), HashMap::new());
    for cohort in outcome.cohorts.iter().filter(|cohort| cohort.origin != Origin::Expected) {
        let placement = &cohort.shape.placement;
        placement.anti_affinity.iter().try_for_each(|term| outcome.check_apart(cohort, term))?;
        if cohort.origin == Origin::Planned {
            placement.affinity.iter().try_for_each(|term| outcome.check_together(cohort, term))?;
            for spread in &placement.spread {
                let scope = Scope::of(cohort.shape, spread);
                let existing = known.entry(scope).or_insert_with(|| outcome.existing_domains(cohort.shape, spread));
                outcome.check_spread(cohort, spread, existing)?;
            }
        }
    }
    Ok(())
}

impl<'a> Outcome<'a> {
    fn new(snapshot: &'a Snapshot, plan: &Plan, new_nodes: Vec<NodeOption<'a>>) -> Self {
        let mut positions = HashMap::new();
        let mut cohorts: Vec<Cohort> = Vec::new();
        let mut add = |peer: Peer<'a>, shape: &'a PodShape, origin: Origin, host: usize, count: u32| {
            let key = (peer.namespace, std::ptr::from_ref(peer.labels), std::ptr::from_ref(shape), origin);
            let position = *positions.entry(key).or_insert_with(|| {
                cohorts.push(Cohort { peer, shape, hosts: Vec::new(), origin });
                cohorts.len() - 1
            });
            cohorts[position].hosts.push((host, count));
        };
        for (host, node) in snapshot.nodes.iter().enumerate() {
            for pod in snapshot.staying_pods(node) {
                add(
                    pod.as_peer(),
                    &pod.shape,
                    if pod.deleted_at.is_some() { Origin::Terminating } else { Origin::Running },
                    host,
                    1,
                );
            }
            let coming = snapshot
                .daemons
                .iter()
                .filter(|daemon| node.stage == Stage::Starting && daemon.lands_on(node, &node.taints));
            coming.for_each(|daemon| add(daemon.as_peer(), &daemon.shape, Origin::Expected, host, 1));
        }
        let mut planned: Vec<(usize, usize, u32)> =
            plan.seats.iter().map(|assignment| (assignment.node, assignment.workload, assignment.count)).collect();
        for (host, node) in (snapshot.nodes.len()..).zip(&plan.nodes) {
            planned.extend(node.pods.iter().map(|(workload, count)| (host, *workload, *count)));
            node.daemons
                .iter()
                .map(|daemon| &snapshot.daemons[*daemon])
                .for_each(|daemon| add(daemon.as_peer(), &daemon.shape, Origin::Expected, host, 1));
        }
        for (host, workload, count) in planned {
            add(snapshot.pending[workload].as_peer(), &snapshot.pending[workload].shape, Origin::Planned, host, count);
        }
        let new_hosts =
            new_nodes.into_iter().enumerate().map(|(index, option)| Host::New(option, format!("new node {index}")));
        let hosts = snapshot.nodes.iter().map(Host::Existing).chain(new_hosts).collect();
        Self { snapshot, hosts, labels: LabelIndex::new(cohorts.iter().map(|cohort| cohort.peer.labels)), cohorts }
    }

    /// How many pods of the chosen cohorts are in each domain of `key`, on the chosen hosts. All match `selector`.
    fn census(
        &self,
        (key, selector): (&str, Option<&'a LabelSelector>),
        is_chosen: impl Fn(&Cohort) -> bool,
        counts_host: impl Fn(&Host) -> bool,
    ) -> HashMap<&str, u32> {
        let mut census = HashMap::new();
        let cohorts = self.labels.candidates(selector).into_iter().map(|position| &self.cohorts[position]);
        for (host, count) in cohorts.filter(|cohort| is_chosen(cohort)).flat_map(|cohort| &cohort.hosts) {
            if let Some(domain) = self.hosts[*host].label(key).filter(|_| counts_host(&self.hosts[*host])) {
                *census.entry(domain).or_default() += count;
            }
        }
        census
    }

    fn domains<'s>(&'s self, cohort: &'s Cohort, key: &'s str) -> impl Iterator<Item = Option<&'s str>> {
        cohort.hosts.iter().map(move |(host, _)| self.hosts[*host].label(key))
    }

    fn check_apart(&self, cohort: &Cohort, term: &'a AffinityTerm) -> Result<(), String> {
        let matches = |other: &Cohort| term.matches(cohort.peer.namespace, other.peer, &self.snapshot.namespaces);
        let is_planned = cohort.origin == Origin::Planned;
        // Pods that are already side by side are not the plan's doing.
        let is_relevant =
            |other: &Cohort| other.origin == Origin::Planned || (is_planned && other.origin != Origin::Expected);
        let census = self.census((&term.key, term.selector()), |other| is_relevant(other) && matches(other), |_| true);
        let itself = u32::from(is_planned && matches(cohort));
        match self
            .domains(cohort, &term.key)
            .flatten()
            .find(|domain| census.get(domain).is_some_and(|count| *count > itself))
        {
            Some(domain) => Err(format!("pod anti-affinity is broken in {}={domain}", term.key)),
            None => Ok(()),
        }
    }

    /// Each pod needs a match in its domain. Where it matches itself, it may be the first.
    fn check_together(&self, cohort: &Cohort, term: &'a AffinityTerm) -> Result<(), String> {
        let terms = &cohort.shape.placement.affinity;
        let matches = |other: &Cohort| {
            terms.iter().all(|term| term.matches(cohort.peer.namespace, other.peer, &self.snapshot.namespaces))
        };
        let all = self.census((&term.key, term.selector()), matches, |_| true);
        let others =
            self.census((&term.key, term.selector()), |other| !std::ptr::eq(other, cohort) && matches(other), |_| true);
        let alone: HashSet<Option<&str>> = self
            .domains(cohort, &term.key)
            .filter(|domain| domain.is_none_or(|domain| !others.contains_key(domain)))
            .collect();
        let is_seed =
            alone.len() == 1 && alone.iter().all(|domain| domain.is_some_and(|domain| all.contains_key(domain)));
        if alone.is_empty() || is_seed { Ok(()) } else { Err(format!("pod affinity over {} is not met", term.key)) }
    }

    fn existing_domains(&self, shape: &PodShape, spread: &Spread) -> HashSet<&str> {
        let is_there = |node| spread.key == labels::HOSTNAME || !self.snapshot.is_going(node);
        let existing = self.hosts.iter().filter(|host| matches!(host, Host::Existing(node) if is_there(node)));
        existing.filter(|host| host.is_eligible(shape, spread)).filter_map(|host| host.label(&spread.key)).collect()
    }

    /// A new node that holds no counted pod may never come, so it is not taken as an empty domain.
    fn check_spread(&self, cohort: &Cohort, spread: &'a Spread, existing: &HashSet<&str>) -> Result<(), String> {
        let is_eligible = |host: &Host| host.is_eligible(cohort.shape, spread);
        let counts =
            |other: &Cohort| other.origin != Origin::Terminating && spread.counts(cohort.peer.namespace, other.peer);
        let census = self.census(
            (&spread.key, spread.selector()),
            |other| other.origin != Origin::Expected && counts(other),
            is_eligible,
        );
        // Daemons that are still to come may or may not be there when the pod is bound.
        let generous = self.census((&spread.key, spread.selector()), counts, is_eligible);
        let new = || census.keys().filter(|domain| !existing.contains(*domain));
        // If there are more domains than have pods, these include an empty one.
        let domains = existing.iter().chain(new()).take(generous.len() + 1);
        let floor = domains.map(|domain| generous.get(domain).copied().unwrap_or(0)).min();
        let floor = floor.filter(|_| existing.len() + new().count() >= spread.min_domains);
        for domain in self.domains(cohort, &spread.key) {
            let domain = domain.ok_or_else(|| format!("a spreading pod is on a node without {}", spread.key))?;
            if census.get(domain).copied().unwrap_or(0) > floor.unwrap_or(0).saturating_add(spread.max_skew) {
                return Err(format!("topology spread is broken in {}={domain}", spread.key));
            }
        }
        Ok(())
    }
}
