//! A node as the planner sees it: its Node, its NodeClaim, or both, with the pods bound to it.

pub mod attach_limits;
pub mod boot;
mod expected_size;
pub mod health;
pub mod hold;
mod moves;
pub mod record;
pub mod room;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use tenon_api::{NodeClaim, duration, keys};
use tenon_provider::{Effect, Labels, OfferingId, Resources, Taint, labels};

use crate::pod::selector::{NodeLabels, NodeSelector};
use crate::pod::sysctls::{self, AllowedSysctls};
use crate::pod::{Pod, Role};
use crate::pool::Pool;
use crate::pool::profile::Profile;
use boot::Phase;
use expected_size::expected_size;
use health::{LeaseState, Network};
use hold::Hold;
use record::NodeRecord;
use room::DaemonRoom;

/// For this long after its release, and until it has a workload, taints that a node's claim does not
/// list are taken to be temporary. Otherwise an agent that taints every new node would cause launch
/// after launch.
pub const SETTLING: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Open to pods, as far as Tenon is concerned.
    Serving,
    /// Claimed, launched or held: capacity in flight.
    Starting,
    /// Chosen for disruption, or being deleted.
    Leaving,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// The Node's name, or until there is one the claim's.
    pub name: String,
    pub record: Option<Arc<NodeRecord>>,
    /// Present for Tenon's own nodes.
    pub claim: Option<Arc<NodeClaim>>,
    pub stage: Stage,
    /// The taints that will last, with a cordon among them unless it is a hold that will soon end.
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Pods that are bound here and have not finished.
    pub pods: Vec<Arc<Pod>>,
    /// Daemon pods that are for this node and are not bound.
    pub waiting_daemons: Vec<Arc<Pod>>,
    /// Tenon's probes, finished or not, and its placeholders, bound or not. Bound placeholders are in `pods` too.
    pub own_pods: Vec<Arc<Pod>>,
    /// Its profiles, less the runtimes and sysctls that it was launched without.
    pub profile: Option<Arc<Profile>>,
    /// Labels that it is still expected to get. They stand in for the Node's own.
    pub expected_labels: Labels,
    pub sysctls: AllowedSysctls,
    pub contact: LeaseState,
    /// Why the API server refuses a change that Tenon has to make to its Node.
    pub refusal: Option<String>,
    /// The room that is being made for daemons, or last was.
    pub room: Option<Arc<DaemonRoom>>,
    /// When the controller last saw a workload pod arrive or leave.
    pub pods_changed: Option<Timestamp>,
    pub network: Option<Arc<Network>>,
}

impl Node {
    pub fn new(record: Option<Arc<NodeRecord>>, claim: Option<Arc<NodeClaim>>, pool: Option<&Pool>) -> Self {
        let leaving = record.as_ref().is_some_and(|record| record.deleting)
            || claim.as_ref().is_some_and(|claim| claim.is_deleting() || claim.is(keys::DISRUPTION_REASON));
        let starting = claim.as_ref().is_some_and(|claim| !claim.has_started());
        let (capacity, allocatable) = match &record {
            Some(record) if !starting => (record.capacity.clone(), record.allocatable.clone()),
            _ => expected_size(record.as_deref(), claim.as_deref(), pool),
        };
        Self {
            name: record
                .as_ref()
                .map(|record| record.name.clone())
                .or_else(|| Some(claim.as_ref()?.name_any()))
                .unwrap_or_default(),
            taints: Vec::new(),
            own_pods: Vec::new(),
            profile: None,
            expected_labels: Labels::new(),
            sysctls: AllowedSysctls::default(),
            contact: LeaseState::default(),
            refusal: None,
            room: claim.as_deref().and_then(DaemonRoom::of).map(Arc::new),
            pods_changed: None,
            network: None,
            record,
            claim,
            stage: match (leaving, starting) {
                (true, _) => Stage::Leaving,
                (false, true) => Stage::Starting,
                (false, false) => Stage::Serving,
            },
            capacity,
            allocatable,
            pods: Vec::new(),
            waiting_daemons: Vec::new(),
        }
    }

    /// Gives it what follows from its profiles.
    pub fn attach(&mut self, profile: Option<Arc<Profile>>, pool: Option<&Pool>) {
        let setup = self.claim.as_ref().map(|claim| claim.setup().unwrap_or_default());
        self.profile = match (profile, &setup) {
            (Some(profile), Some(setup)) if profile.setup() != *setup => Some(Arc::new(profile.credited(setup))),
            (profile, _) => profile,
        };
        let declared = setup.map(|setup| setup.unsafe_sysctls).or_else(|| Some(self.profile.as_ref()?.sysctls.clone()));
        self.sysctls = AllowedSysctls {
            patterns: declared
                .into_iter()
                .flatten()
                .chain(pool.into_iter().flat_map(|pool| pool.class_sysctls()))
                .collect(),
            minor: self
                .record
                .as_ref()
                .and_then(|record| record.kubelet_minor)
                .or(pool.and_then(|pool| pool.sysctls.minor)),
        };
    }

    /// Works out `taints` and `expected_labels`, once the node has its pods.
    pub fn settle(&mut self, now: Timestamp) {
        let is_idle = self.workload_pods().next().is_none();
        let is_new = self.is_new(now);
        let is_brief = self.record.as_ref().is_some_and(|record| record.is_briefly_held(now));
        let is_starting = self.claim.as_ref().is_some_and(|claim| !claim.has_started());
        let is_settling = is_new && is_idle && self.record.as_ref().is_none_or(|record| record.ready);

        let mut taints = match &self.claim {
            Some(claim) if is_starting || is_settling => claim.spec.node.taints.clone(),
            _ => self.record.iter().flat_map(|record| record.taints.clone()).collect(),
        };
        // Kubernetes adds and removes the cordon's taint a moment after the field changes.
        taints.retain(|taint| {
            let is_tenons =
                [Taint::CORDON, Taint::DISRUPTED].iter().chain(&keys::ATTRITION_TAINTS).any(|it| *it == taint.key);
            !(is_tenons || (is_brief && self.is_temporary(taint)))
        });
        let is_lasting = |record: &NodeRecord| !(is_brief || (is_starting && record.is_held_for(&[Hold::Startup])));
        let is_cordoned = self.record.as_ref().is_some_and(|record| record.cordoned && is_lasting(record));
        // A node that should go may be open only because its hold was refused.
        let verdict = self.claim.as_ref().and_then(|claim| claim.condition(keys::DISRUPTION_BLOCKED));
        let is_due = self.refusal.is_some() && verdict.is_some_and(|verdict| verdict.reason == keys::BLOCKED);
        if is_cordoned || is_due || self.is_making_room() {
            taints.push(Taint::new(Taint::CORDON, Effect::NoSchedule));
        }
        self.taints = taints;

        // An idle node goes on expecting them, so that an agent that never sets one cannot cause launch after launch.
        self.expected_labels = match (&self.claim, &self.profile) {
            (Some(claim), _) if is_new || is_idle || is_brief => claim.expected_labels(),
            (None, Some(profile)) if is_brief => profile.expected_labels.clone(),
            _ => Labels::new(),
        };
    }

    /// Whether it is starting or has only just opened, so that its agents may still be setting it up.
    pub fn is_new(&self, now: Timestamp) -> bool {
        let claim = self.claim.as_ref().filter(|claim| !claim.is_stalled());
        let opened = claim.map(|claim| claim.true_since(keys::INITIALIZED));
        opened.is_some_and(|since| since.is_none_or(|since| !duration::has_passed(SETTLING, since, now)))
    }

    /// When it was first open to pods, as far as is known.
    pub fn opened(&self) -> Option<Timestamp> {
        let created = self.record.as_ref().filter(|_| self.stage != Stage::Starting)?.created;
        Some(self.claim.as_ref().and_then(|claim| claim.true_since(keys::INITIALIZED)).unwrap_or(created))
    }

    /// Whether Kubernetes, an agent or an installer is known to remove this taint as the node starts.
    pub fn is_temporary(&self, taint: &Taint) -> bool {
        let template = self.claim.as_ref().map(|claim| &claim.spec.node);
        let is_in = |taints: &[Taint]| taints.iter().any(|known| known.same_slot(taint));
        !template.is_some_and(|template| is_in(&template.taints))
            && (taint.is_transient()
                || template.is_some_and(|template| is_in(&template.startup_taints))
                || self.profile.as_ref().is_some_and(|profile| profile.is_temporary(taint)))
    }

    /// Whether it has restarted, and its gates have not passed since.
    pub fn is_rebooted(&self) -> bool {
        self.record.as_ref().and_then(|record| record.boot.as_ref()).is_some_and(|boot| boot.phase == Phase::Rebooted)
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.own_pods.iter().filter(|pod| pod.role == Some(Role::Headroom))
    }

    /// The room that bound placeholders keep for daemons.
    pub fn kept_room(&self) -> Resources {
        self.placeholders().filter(|pod| pod.node.is_some() && !pod.finished).map(|pod| &pod.shape.requests).sum()
    }

    /// What is free, or would be if the placeholders gave way.
    pub fn room_for_daemons(&self) -> Resources {
        let mut room = self.free();
        room.add(&self.kept_room());
        room
    }

    /// The headroom that it should have, and that no placeholder keeps yet.
    pub fn missing_headroom(&self) -> Resources {
        let mut missing = self.profile.as_ref().map(|profile| profile.headroom.clone()).unwrap_or_default();
        missing.subtract(&self.kept_room());
        missing.raise_to(&Resources::default());
        missing
    }

    pub fn allows_sysctl(&self, name: &str) -> bool {
        match self.record.as_ref().and_then(|record| record.labels.get(&sysctls::label(name))).map(String::as_str) {
            Some(sysctls::ALLOWED) => true,
            Some(sysctls::MISCONFIGURED) => false,
            _ => self.sysctls.allows(name),
        }
    }

    pub fn pool_name(&self) -> Option<&str> {
        self.claim.as_ref()?.pool_name()
    }

    /// By its claim, or else by its labels, since files may hold Nodes without their claims.
    pub fn offering(&self) -> Option<OfferingId> {
        self.claim.as_ref().map_or_else(|| OfferingId::of_labels(|key| self.label(key)), |claim| claim.offering())
    }

    /// Allocatable, less what bound pods request.
    pub fn free(&self) -> Resources {
        let mut free = self.allocatable.clone();
        self.pods.iter().for_each(|pod| free.subtract(&pod.shape.requests));
        free
    }

    /// Pods that are here for their own sake, rather than the node's.
    pub fn workload_pods(&self) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        self.pods.iter().filter(|pod| !pod.is_node_bound())
    }

    pub fn is_empty(&self) -> bool {
        !self.pods.iter().any(|pod| pod.keeps_its_node())
    }

    /// Whether it has a pod of this `namespace/workload`.
    pub fn runs(&self, workload: &str) -> bool {
        self.pods.iter().any(|pod| workload.split_once('/') == Some((&pod.namespace, pod.workload())))
    }

    pub fn static_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_static())
    }

    /// How many pods of each `namespace/workload` the node was launched for.
    pub fn planned_pods(&self) -> BTreeMap<String, u32> {
        self.claim.as_deref().map(NodeClaim::planned_pods).unwrap_or_default()
    }

    /// Whether the scheduler can bind ordinary pods here right now.
    pub fn is_open(&self) -> bool {
        self.stage == Stage::Serving
            && self.record.as_ref().is_some_and(|record| record.ready && !record.cordoned)
            && self.overlooked_taints().next().is_none()
    }

    /// Whether attrition is keeping new pods off it.
    pub fn is_spare(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.has_taint(keys::SPARE))
    }

    /// Taints that keep pods off the Node now, and that the plan expects to go.
    pub fn overlooked_taints(&self) -> impl Iterator<Item = &Taint> {
        let actual = self.record.iter().flat_map(|record| &record.taints);
        actual.filter(|taint| {
            taint.effect != Effect::PreferNoSchedule
                && taint.key != Taint::CORDON
                && !self.taints.iter().any(|kept| kept.same_slot(taint))
        })
    }

    pub fn reference(&self) -> ObjectReference {
        let of_claim = || Some(self.claim.as_ref()?.object_ref(&()));
        self.record.as_ref().map(|record| record.reference()).or_else(of_claim).unwrap_or_default()
    }
}

impl NodeLabels for Node {
    fn label(&self, key: &str) -> Option<&str> {
        if key == NodeSelector::NODE_NAME {
            return Some(&self.name);
        }
        if let Some(name) = key.strip_prefix(sysctls::KEY_PREFIX) {
            return self.allows_sysctl(name).then_some(sysctls::ALLOWED);
        }
        if let Some(value) = self.expected_labels.get(key) {
            return Some(value);
        }
        let actual = |key: &str| self.record.as_ref()?.labels.get(key).map(String::as_str);
        let Some(claim) = &self.claim else { return actual(key) };
        let key_now = labels::normalise(key);
        let expected = || match key {
            // A label that the platform refuses would be refused on the next node too.
            _ if claim.has_started() && self.refusal.is_none() => None,
            labels::REGISTERED | labels::INITIALIZED => Some("true"),
            labels::HOSTNAME => Some(self.name.as_str()),
            _ => claim.labels().get(key_now).map(String::as_str),
        };
        actual(key).or_else(|| actual(key_now)).or_else(expected)
    }
}
