//! What the controller has found out for itself, which no watched object holds.
//!
//! Each method that records something returns whether that was news.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{EC2NodeClass, duration};
use tenon_model::{Demand, LaunchHistory, LearnedSize, LeaseState, Network, Pod, RecentEvictions, Snapshot};
use tenon_provider::{Guesses, InstanceType, OfferingId, Terms};

use super::activity::Activity;

#[derive(Clone, Default)]
pub struct Observations {
    /// By `namespace/name`. These outlast the pods that they were learned from.
    daemon_sizes: BTreeMap<String, LearnedSize>,
    /// What the provider made of each class.
    resolutions: BTreeMap<String, ClassResolution>,
    terms: BTreeMap<String, Arc<Terms>>,
    /// Offerings that failed to launch, and until when to avoid them.
    unavailable: BTreeMap<OfferingId, Timestamp>,
    lease_states: BTreeMap<String, LeaseState>,
    /// By node name: why the API server refused each kind of change.
    refusals: BTreeMap<String, BTreeMap<NodeChange, String>>,
    pub(super) activity: Activity,
    /// By provider ID.
    networks: BTreeMap<String, Arc<Network>>,
    launches: LaunchHistory,
    /// By resource: since when its watch has been failing, if it is.
    watches: BTreeMap<String, Option<Timestamp>>,
}

/// The kinds of object that an observation can be about.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    DaemonSet,
    Class,
    Node,
    Pool,
}

/// What Tenon writes to a Node. A platform may refuse one of these and accept the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeChange {
    Cordon,
    DisruptedTaint,
    InitializedLabel,
    LabelsAndTaints,
    LoadBalancerLabel,
    StartupTaints,
    SysctlLabels,
}

impl fmt::Display for NodeChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Cordon => "cordon",
            Self::DisruptedTaint => "disrupted taint",
            Self::InitializedLabel => "initialized label",
            Self::LabelsAndTaints => "labels and taints",
            Self::LoadBalancerLabel => "label for load balancers",
            Self::StartupTaints => "startup taints",
            Self::SysctlLabels => "sysctl labels",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClassResolution {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub instance_types: Result<Arc<[InstanceType]>, String>,
    pub guesses: Arc<Guesses>,
}

impl ClassResolution {
    pub fn new(class: &EC2NodeClass, instance_types: Result<Arc<[InstanceType]>, String>) -> Self {
        Self {
            uid: class.metadata.uid.clone(),
            generation: class.metadata.generation,
            instance_types,
            guesses: Arc::default(),
        }
    }

    pub fn is_of(&self, class: &EC2NodeClass) -> bool {
        self.uid == class.metadata.uid && self.generation == class.metadata.generation
    }
}

/// `None` removes the entry.
pub(super) fn set<K: Ord, V: PartialEq + Clone>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> bool {
    let before = match &value {
        Some(value) => map.insert(key, value.clone()),
        None => map.remove(&key),
    };
    before != value
}

impl Observations {
    /// Drops what is about an object that has gone, or has run out.
    pub(super) fn prune(&mut self, exists: impl Fn(Subject, &str) -> bool, now: Timestamp) {
        // Naming every field makes a new one say here how it ends. Those that are passed over are replaced whole.
        let Self {
            daemon_sizes,
            resolutions,
            terms,
            unavailable,
            refusals,
            activity,
            launches,
            lease_states: _,
            networks: _,
            watches: _,
        } = self;
        daemon_sizes.retain(|id, _| exists(Subject::DaemonSet, id));
        resolutions.retain(|name, _| exists(Subject::Class, name));
        terms.retain(|name, _| exists(Subject::Class, name));
        unavailable.retain(|_, until| now < *until);
        refusals.retain(|name, refused| !refused.is_empty() && exists(Subject::Node, name));
        activity.nodes.retain(|name, _| exists(Subject::Node, name));
        activity.demand.retain(|name, _| exists(Subject::Pool, name));
        Arc::make_mut(&mut activity.evictions).prune(now);
        launches.pools.retain(|name, _| exists(Subject::Pool, name));
    }

    pub fn daemon_sizes(&self) -> &BTreeMap<String, LearnedSize> {
        &self.daemon_sizes
    }

    pub fn learn_daemon_sizes(&mut self, sizes: BTreeMap<String, LearnedSize>) -> bool {
        sizes.into_iter().fold(false, |is_news, (id, size)| set(&mut self.daemon_sizes, id, Some(size)) | is_news)
    }

    pub fn resolution(&self, class: &str) -> Option<&ClassResolution> {
        self.resolutions.get(class)
    }

    pub fn set_resolution(&mut self, class: String, resolution: ClassResolution) -> bool {
        set(&mut self.resolutions, class, Some(resolution))
    }

    pub fn unavailable(&self, now: Timestamp) -> impl Iterator<Item = &OfferingId> {
        self.unavailable.iter().filter(move |(_, until)| now < **until).map(|(offering, _)| offering)
    }

    pub(super) fn avoid(&mut self, offering: OfferingId, until: Timestamp) {
        self.unavailable.insert(offering, until);
    }

    pub fn terms(&self, class: &str) -> Arc<Terms> {
        self.terms.get(class).cloned().unwrap_or_default()
    }

    pub fn set_terms(&mut self, class: String, terms: Terms) -> bool {
        *self.terms(&class) != terms && set(&mut self.terms, class, Some(Arc::new(terms)))
    }

    pub fn lease_state(&self, node: &str) -> LeaseState {
        self.lease_states.get(node).copied().unwrap_or_default()
    }

    pub fn set_lease_states(&mut self, states: BTreeMap<String, LeaseState>) -> bool {
        std::mem::replace(&mut self.lease_states, states) != self.lease_states
    }

    pub fn refusals(&self, node: &str) -> impl Iterator<Item = (&NodeChange, &String)> {
        self.refusals.get(node).into_iter().flatten()
    }

    pub fn set_refusal(&mut self, node: &str, change: NodeChange, refusal: Option<String>) -> bool {
        set(self.refusals.entry(node.to_owned()).or_default(), change, refusal)
    }

    pub fn pods_changed(&self, node: &str) -> Option<Timestamp> {
        self.activity.nodes.get(node)?.1
    }

    pub fn demand(&self, pool: &str) -> Arc<Demand> {
        self.activity.demand.get(pool).cloned().unwrap_or_default()
    }

    /// Compares the pods of each node and each pool with those of the last call.
    pub fn note_activity(&mut self, snapshot: &Snapshot) -> bool {
        self.activity.note(snapshot)
    }

    /// Gives a snapshot what has been noted since it was taken.
    pub fn show_activity(&self, snapshot: &mut Snapshot) {
        snapshot.nodes.iter_mut().for_each(|node| node.pods_changed = self.pods_changed(&node.name));
        snapshot.pools.iter_mut().for_each(|pool| pool.demand = self.demand(&pool.name));
    }

    pub fn evictions(&self) -> Arc<RecentEvictions> {
        self.activity.evictions.clone()
    }

    /// Ignores a pod that is bound to its node, as that has no successor elsewhere.
    pub fn note_eviction(&mut self, pod: &Pod, now: Timestamp) -> bool {
        if pod.is_node_bound() {
            return false;
        }
        Arc::make_mut(&mut self.activity.evictions).note(pod, now);
        true
    }

    pub fn network(&self, provider_id: &str) -> Option<&Arc<Network>> {
        self.networks.get(provider_id)
    }

    pub fn set_networks(&mut self, networks: BTreeMap<String, Arc<Network>>) -> bool {
        std::mem::replace(&mut self.networks, networks) != self.networks
    }

    pub fn launches(&self) -> &LaunchHistory {
        &self.launches
    }

    pub fn edit_launches(&mut self, edit: impl FnOnce(&mut LaunchHistory)) -> bool {
        let before = self.launches.clone();
        edit(&mut self.launches);
        self.launches != before
    }

    /// Each watched resource, with since when its watch has been failing.
    pub fn watches(&self) -> impl Iterator<Item = (&str, Option<Timestamp>)> {
        self.watches.iter().map(|(resource, since)| (resource.as_str(), *since))
    }

    /// A resource whose watch has been failing for `limit`, so that its table is not to be trusted.
    pub fn failed_watch(&self, limit: Duration, now: Timestamp) -> Option<&str> {
        let has_failed = |since: Option<Timestamp>| since.is_some_and(|since| duration::has_passed(limit, since, now));
        self.watches().find(|(_, since)| has_failed(*since)).map(|(resource, _)| resource)
    }

    pub fn set_watch(&mut self, resource: &str, failing_since: Option<Timestamp>) -> bool {
        set(&mut self.watches, resource.to_owned(), Some(failing_since))
    }
}
