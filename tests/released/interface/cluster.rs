//! `tenon::cluster`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{NodeSelector, ObjectReference, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon::{api, cluster};
use tenon_ec2 as ec2;
use tenon_provider as provider;

fn affinity_term_type() {
    some_fields! { cluster::AffinityTerm: key: String }
    implements! { cluster::AffinityTerm: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
    let _: fn(&cluster::AffinityTerm, &str, cluster::Peer<'_>, &BTreeMap<String, provider::Labels>) -> bool =
        cluster::AffinityTerm::matches;
}

fn attach_limits_type() {
    implements! { cluster::AttachLimits: Clone, Debug, Default, Send, Sync }
    let _: fn(&cluster::AttachLimits, &str, &str) -> Option<i64> = cluster::AttachLimits::expected;
}

fn boot_type() {
    all_fields! { cluster::Boot:
        id: String, seen: Timestamp, phase: cluster::Phase, earlier_start: Option<Timestamp>,
        latest_start: Option<Timestamp>, passed: Option<Timestamp>, restart_before: Option<Timestamp>, tainted: bool,
        taints: Vec<provider::Taint>,
    }
    implements! { cluster::Boot: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync }
}

fn brake_type() {
    all_fields! { cluster::Brake: rounds: u32, last_failure: Timestamp, until: Timestamp, cause: String }
    implements! { cluster::Brake: Clone, Debug, PartialEq, Send, Sync }
}

fn budget_type() {
    implements! { cluster::Budget: Clone, Debug, Send, Sync }
    let _: fn(&cluster::Budget, api::node_pool::BudgetReason, usize, Timestamp) -> Option<usize> =
        cluster::Budget::allows;
}

fn cluster_type() {
    implements! { cluster::Cluster: Default, Send, Sync }
    let _: fn(&cluster::Cluster, Timestamp) -> cluster::Snapshot = cluster::Cluster::snapshot;
    let _: fn(&cluster::Cluster, &[cluster::Pool]) -> Vec<String> = cluster::Cluster::unsupported;
    let _: fn(&mut cluster::Cluster, provider::OfferingId, Timestamp) = cluster::Cluster::avoid;
}

fn contact_type() {
    variants! { cluster::Contact: Unproven, Steady, Stale }
    implements! { cluster::Contact: Clone, Copy, Debug, Default, Eq, PartialEq, Send, Sync }
}

fn daemon_type() {
    all_fields! { cluster::Daemon:
        namespace: String, name: String, reference: ObjectReference, labels: provider::Labels,
        shape: cluster::PodShape, revision: Option<String>, is_measured: bool,
    }
    implements! { cluster::Daemon: Clone, Debug, Send, Sync }
    let _: fn(&cluster::Daemon) -> cluster::Peer<'_> = cluster::Daemon::as_peer;
    let _: fn(&cluster::Daemon) -> String = cluster::Daemon::id;
    let _: fn(&cluster::Daemon, &cluster::Pod) -> bool = cluster::Daemon::owns;
    fn lands_on(this: &cluster::Daemon, node: &impl cluster::NodeLabels, taints: &[provider::Taint]) -> bool {
        cluster::Daemon::lands_on(this, node, taints)
    }
}

fn field_error_type() {
    all_fields! { cluster::FieldError: path: Vec<String>, cause: String }
    implements! { cluster::FieldError: Clone, Debug, Display, PartialEq, Send, Sync, std::error::Error }
    fn new(path: &[&str], cause: impl ToString) -> cluster::FieldError {
        cluster::FieldError::new(path, cause)
    }
    let _: fn(cluster::FieldError, &[&str]) -> cluster::FieldError = cluster::FieldError::under;
}

fn host_port_type() {
    all_fields! { cluster::HostPort: port: i32, protocol: String, ip: Option<String> }
    implements! { cluster::HostPort: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
    let _: fn(&cluster::HostPort, &cluster::HostPort) -> bool = cluster::HostPort::clashes_with;
}

fn label_selector_type() {
    let _: fn(Vec<api::Requirement>) -> cluster::LabelSelector = cluster::LabelSelector;
    implements! { cluster::LabelSelector: Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
    let _: fn(&LabelSelector) -> Result<cluster::LabelSelector, cluster::FieldError> = cluster::LabelSelector::parse;
    let _: fn(&cluster::LabelSelector, &provider::Labels) -> bool = cluster::LabelSelector::matches;
}

fn network_type() {
    all_fields! { cluster::Network: subnet: Option<String>, security_groups: Vec<String> }
    implements! { cluster::Network: Clone, Debug, Default, PartialEq, Send, Sync }
}

fn node_type() {
    all_fields! { cluster::Node:
        name: String, record: Option<Arc<cluster::NodeRecord>>, claim: Option<Arc<api::NodeClaim>>,
        stage: cluster::Stage, taints: Vec<provider::Taint>, capacity: provider::Resources,
        allocatable: provider::Resources, pods: Vec<Arc<cluster::Pod>>, waiting_daemons: Vec<Arc<cluster::Pod>>,
        own_pods: Vec<Arc<cluster::Pod>>, profile: Option<Arc<cluster::Profile>>, expected_labels: provider::Labels,
        sysctls: cluster::sysctls::Allowance, contact: cluster::Contact, refusal: Option<String>,
        room: Option<Arc<cluster::Room>>, pods_changed: Option<Timestamp>, network: Option<Arc<cluster::Network>>,
    }
    implements! { cluster::Node: Clone, Debug, Send, Sync, cluster::NodeLabels }
    let _: fn(&cluster::Node) -> Option<&str> = cluster::Node::disruption_reason;
    let _: fn(&cluster::Node) -> Option<&str> = cluster::Node::move_id;
    let _: fn(&cluster::Node) -> bool = cluster::Node::is_making_room;
    let _: fn(&cluster::Node, &cluster::Pod) -> bool = cluster::Node::displaces;
    fn replaces(this: &cluster::Node) -> impl Iterator<Item = &str> {
        cluster::Node::replaces(this)
    }
    let _: fn(&cluster::Node) -> bool = cluster::Node::is_staged;
    let _: fn(&cluster::Node) -> Timestamp = cluster::Node::quiet_since;
    let _: fn(&cluster::Node, &provider::Taint) -> bool = cluster::Node::is_temporary;
    let _: fn(&cluster::Node) -> bool = cluster::Node::is_rebooted;
    fn placeholders(this: &cluster::Node) -> impl Iterator<Item = &Arc<cluster::Pod>> {
        cluster::Node::placeholders(this)
    }
    let _: fn(&cluster::Node) -> provider::Resources = cluster::Node::kept_room;
    let _: fn(&cluster::Node) -> provider::Resources = cluster::Node::room_for_daemons;
    let _: fn(&cluster::Node) -> provider::Resources = cluster::Node::missing_headroom;
    let _: fn(&cluster::Node, &str) -> bool = cluster::Node::allows_sysctl;
    let _: fn(&cluster::Node) -> Option<&str> = cluster::Node::pool_name;
    let _: fn(&cluster::Node) -> provider::Resources = cluster::Node::free;
    fn workload_pods(this: &cluster::Node) -> impl Iterator<Item = &Arc<cluster::Pod>> {
        cluster::Node::workload_pods(this)
    }
    let _: fn(&cluster::Node) -> BTreeMap<String, u32> = cluster::Node::planned_pods;
    let _: fn(&cluster::Node) -> bool = cluster::Node::is_open;
    fn overlooked_taints(this: &cluster::Node) -> impl Iterator<Item = &provider::Taint> {
        cluster::Node::overlooked_taints(this)
    }
    let _: fn(&cluster::Node) -> ObjectReference = cluster::Node::reference;
}

fn node_record_type() {
    all_fields! { cluster::NodeRecord:
        name: String, uid: String, version: String, provider_id: Option<String>, labels: provider::Labels,
        annotations: BTreeMap<String, String>, finalizers: Vec<String>, owners: Vec<OwnerReference>, deleting: bool,
        taints: Vec<provider::Taint>, cordoned: bool, ready: bool, capacity: provider::Resources,
        allocatable: provider::Resources, created: Timestamp, conditions: BTreeMap<String, (String, Timestamp)>,
        boot_id: String, boot: Option<cluster::Boot>, kubelet_minor: Option<u32>, handlers: BTreeMap<String, bool>,
    }
    implements! { cluster::NodeRecord: Clone, Debug, PartialEq, Send, Sync }
    let _: fn(&cluster::NodeRecord) -> Option<&str> = cluster::NodeRecord::hold;
    let _: fn(&cluster::NodeRecord, Timestamp) -> bool = cluster::NodeRecord::is_briefly_held;
    let _: fn(&cluster::NodeRecord) -> bool = cluster::NodeRecord::is_between_boots;
    let _: fn(&cluster::NodeRecord, &str) -> bool = cluster::NodeRecord::is_annotated;
    let _: fn(&cluster::NodeRecord, &str) -> bool = cluster::NodeRecord::has_taint;
    let _: fn(&cluster::NodeRecord) -> ObjectReference = cluster::NodeRecord::reference;
}

fn node_selector_type() {
    all_fields! { cluster::NodeSelector: clauses: Vec<Vec<Vec<api::Requirement>>> }
    implements! { cluster::NodeSelector: Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
    let _: &str = cluster::NodeSelector::NODE_NAME;
    fn matches(this: &cluster::NodeSelector, node: &impl cluster::NodeLabels) -> bool {
        cluster::NodeSelector::matches(this, node)
    }
    fn requirements(this: &cluster::NodeSelector) -> impl Iterator<Item = &api::Requirement> {
        cluster::NodeSelector::requirements(this)
    }
    let _: fn(&mut cluster::NodeSelector, api::Requirement) = cluster::NodeSelector::require;
    fn require_labels<'a>(
        this: &mut cluster::NodeSelector,
        labels: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        cluster::NodeSelector::require_labels(this, labels)
    }
    let _: fn(&mut cluster::NodeSelector, &NodeSelector) -> Result<(), cluster::FieldError> =
        cluster::NodeSelector::require_any;
}

fn owner_type() {
    variants! { cluster::Owner: None, DaemonSet(String), Job(String), StatefulSet(String), Node, Other(String) }
    implements! { cluster::Owner: Clone, Debug, Eq, PartialEq, Send, Sync }
}

fn pdb_type() {
    some_fields! { cluster::Pdb:
        namespace: String, name: String, disruptions_allowed: i32, always_allows_unready: bool,
    }
    implements! { cluster::Pdb: Clone, Debug, PartialEq, Send, Sync }
    let _: fn(&cluster::Pdb, &cluster::Pod) -> bool = cluster::Pdb::covers;
}

fn peer_type<'a>() {
    all_fields! { cluster::Peer<'a>: namespace: &'a str, labels: &'a provider::Labels }
    implements! { cluster::Peer<'a>: Clone, Copy, Send, Sync }
}

fn phase_type() {
    variants! { cluster::Phase: First, Rebooted, Cleared }
    implements! { cluster::Phase: Clone, Copy, Debug, Default, DeserializeOwned, Eq, PartialEq, Send, Serialize, Sync }
}

fn placement_type() {
    all_fields! { cluster::Placement:
        affinity: Vec<cluster::AffinityTerm>, anti_affinity: Vec<cluster::AffinityTerm>, spread: Vec<cluster::Spread>,
        preferences: Vec<cluster::Preference>,
    }
    implements! { cluster::Placement: Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
    let _: fn(&cluster::Placement) -> bool = cluster::Placement::has_rules;
}

fn pod_type() {
    all_fields! { cluster::Pod:
        namespace: String, name: String, uid: String, created: Timestamp, labels: Arc<provider::Labels>,
        shape: Arc<cluster::PodShape>, volumes: Vec<cluster::VolumeUse>, owner: cluster::Owner, node: Option<String>,
        daemon_node: Option<String>, nominated: Option<String>, is_steered: bool, version: Option<String>,
        unschedulable: bool, ready: bool, finished: bool, deleted_at: Option<Timestamp>,
        protected_until: Option<Timestamp>, critical: bool, uses_default_scheduler: bool, host_network: bool,
        started: Option<Timestamp>, ready_changed: Option<Timestamp>, phase: &'static str,
        rejection: Option<Box<cluster::Rejection>>, role: Option<cluster::Role>, bound: Option<Timestamp>,
        grace_seconds: u32, deletion_cost: i32, refusal: Option<Box<str>>,
    }
    implements! { cluster::Pod: Clone, Debug, PartialEq, Send, Sync }
    let _: fn(&Pod) -> Result<cluster::Pod, cluster::FieldError> = cluster::Pod::read;
    let _: fn(&cluster::Pod) -> &str = cluster::Pod::workload;
    let _: fn(&cluster::Pod) -> bool = cluster::Pod::is_node_bound;
    let _: fn(&cluster::Pod, Timestamp) -> bool = cluster::Pod::is_protected;
    let _: fn(&cluster::Pod) -> cluster::Peer<'_> = cluster::Pod::as_peer;
    let _: fn(&cluster::Pod) -> String = cluster::Pod::id;
    let _: fn(&cluster::Pod) -> ObjectReference = cluster::Pod::reference;
}

fn pod_shape_type() {
    all_fields! { cluster::PodShape:
        requests: provider::Resources, selector: cluster::NodeSelector, tolerations: Vec<cluster::Toleration>,
        host_ports: Vec<cluster::HostPort>, runtime_class: Option<String>, priority: i32,
        placement: cluster::Placement, volume_selector: cluster::NodeSelector, blocker: Option<String>,
    }
    implements! { cluster::PodShape: Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
    let _: fn(&PodSpec, &provider::Labels) -> Result<cluster::PodShape, cluster::FieldError> = cluster::PodShape::parse;
    fn is_admitted(this: &cluster::PodShape, node: &impl cluster::NodeLabels, taints: &[provider::Taint]) -> bool {
        cluster::PodShape::is_admitted(this, node, taints)
    }
    let _: fn(&cluster::PodShape, &provider::Taint) -> bool = cluster::PodShape::tolerates;
    let _: for<'a> fn(&cluster::PodShape, &'a [provider::Taint]) -> Option<&'a provider::Taint> =
        cluster::PodShape::repelled_by;
    let _: fn(&cluster::PodShape, &cluster::PodShape) -> bool = cluster::PodShape::shares_a_port_with;
}

fn pool_type() {
    some_fields! { cluster::Pool:
        source: Arc<api::NodePool>, name: String, weight: i32, labels: provider::Labels,
        requirements: Vec<api::Requirement>, limits: BTreeMap<String, i64>, class: Option<Arc<ec2::EC2NodeClass>>,
        instance_types: Arc<[provider::InstanceType]>, profile: Option<Arc<cluster::Profile>>,
        sysctls: cluster::sysctls::Allowance, brake: Option<cluster::Brake>, budgets: Vec<cluster::Budget>,
        empty_after: Option<Duration>, invalid: Option<cluster::FieldError>, class_problem: Option<String>,
    }
    implements! { cluster::Pool: Clone, Debug, Send, Sync }
    let _: fn(&cluster::Pool) -> &[cluster::Runtime] = cluster::Pool::runtimes;
    let _: for<'s> fn(&'s cluster::Pool, &str) -> Option<&'s str> = cluster::Pool::expected_label;
    let _: fn(&cluster::Pool) -> provider::Resources = cluster::Pool::headroom;
    let _: fn(&cluster::Pool) -> bool = cluster::Pool::repairs_daemons;
    let _: fn(&cluster::Pool) -> Option<String> = cluster::Pool::unguarded_reboots;
    let _: fn(&cluster::Pool) -> bool = cluster::Pool::is_resolving;
    let _: fn(&cluster::Pool) -> Option<String> = cluster::Pool::blocker;
    let _: fn(&cluster::Pool) -> &[provider::Taint] = cluster::Pool::taints;
    let _: for<'s> fn(&'s cluster::Pool, &str) -> Option<&'s provider::InstanceType> = cluster::Pool::instance_type;
}

fn preference_type() {
    variants! { cluster::Preference:
        Affinity(cluster::AffinityTerm), AntiAffinity(cluster::AffinityTerm), Node(Vec<api::Requirement>),
        Spread(cluster::Spread),
    }
    implements! { cluster::Preference: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
}

fn profile_type() {
    all_fields! { cluster::Profile:
        names: Vec<String>, runtimes: Vec<cluster::Runtime>, expected_labels: provider::Labels, sysctls: Vec<String>,
        gates: Vec<api::node_profile::Gate>, on_reboot: api::node_profile::OnReboot, headroom: provider::Resources,
        repairs_daemons: bool, problems: Vec<(String, String)>,
    }
    implements! { cluster::Profile: Clone, Debug, PartialEq, Send, Sync }
    let _: fn(&cluster::Profile) -> bool = cluster::Profile::has_checks;
    let _: fn(&cluster::Profile) -> bool = cluster::Profile::guards_reboots;
    let _: fn(&cluster::Profile, &provider::Taint) -> bool = cluster::Profile::is_temporary;
    let _: fn(&cluster::Profile) -> provider::setup::NodeSetup = cluster::Profile::setup;
}

fn rejection_type() {
    all_fields! { cluster::Rejection: reason: String, message: String, owner: Option<OwnerReference> }
    implements! { cluster::Rejection: Clone, Debug, PartialEq, Send, Sync }
    let _: fn(&cluster::Rejection) -> Option<String> = cluster::Rejection::forbidden_sysctl;
}

fn role_type() {
    variants! { cluster::Role: Probe, Headroom }
    implements! { cluster::Role: Clone, Copy, Debug, Eq, PartialEq, Send, Sync }
}

fn room_type() {
    all_fields! { cluster::Room: since: Timestamp, daemons: BTreeMap<String, String>, pods: Vec<String> }
    implements! { cluster::Room: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync }
    let _: fn(&api::NodeClaim) -> Option<cluster::Room> = cluster::Room::of;
}

fn runtime_type() {
    all_fields! { cluster::Runtime:
        class: String, setup: provider::setup::RuntimeSetup, selected: provider::Labels, selector: provider::Labels,
        installer: Option<String>, probe: api::node_profile::Probe,
    }
    implements! { cluster::Runtime: Clone, Debug, PartialEq, Send, Sync }
    let _: fn(&cluster::Runtime) -> bool = cluster::Runtime::has_installer;
    let _: fn(&cluster::Runtime, &provider::InstanceType) -> bool = cluster::Runtime::runs_on;
}

fn snapshot_type() {
    all_fields! { cluster::Snapshot:
        now: Timestamp, pools: Vec<cluster::Pool>, daemons: Vec<cluster::Daemon>, nodes: Vec<cluster::Node>,
        pending: Vec<cluster::Workload>, scheduler_lags: bool, pdbs: Vec<Arc<cluster::Pdb>>,
        rejected: Vec<Arc<cluster::Pod>>, storms: Vec<cluster::Storm>, namespaces: BTreeMap<String, provider::Labels>,
        attach_limits: cluster::AttachLimits, unavailable: BTreeSet<provider::OfferingId>,
    }
    implements! { cluster::Snapshot: Clone, Debug, Send, Sync }
    let _: for<'s> fn(&'s cluster::Snapshot, &str) -> Option<&'s cluster::Pool> = cluster::Snapshot::pool;
    let _: fn(&cluster::Snapshot, &cluster::Pool) -> usize = cluster::Snapshot::pool_index;
    let _: for<'s> fn(&'s cluster::Snapshot, &cluster::Node) -> Option<&'s cluster::Pool> = cluster::Snapshot::pool_of;
    fn nodes_of<'a>(this: &'a cluster::Snapshot, pool: &'a cluster::Pool) -> impl Iterator<Item = &'a cluster::Node> {
        cluster::Snapshot::nodes_of(this, pool)
    }
    let _: fn(&cluster::Snapshot, &provider::InstanceType, &str) -> i64 = cluster::Snapshot::allocatable;
    let _: fn(&cluster::Snapshot, &provider::InstanceType, &provider::Resources) -> provider::Resources =
        cluster::Snapshot::allocatable_for;
    let _: fn(&cluster::Snapshot, &[usize]) -> cluster::Snapshot = cluster::Snapshot::with_leaving;
    let _: fn(&mut cluster::Snapshot, usize) = cluster::Snapshot::set_leaving;
    let _: fn(&mut cluster::Snapshot, usize, cluster::Room) = cluster::Snapshot::set_making_room;
    let _: fn(&cluster::Snapshot) -> Duration = cluster::Snapshot::queue_time;
    let _: fn(&cluster::Snapshot, &cluster::Node, Duration) -> Duration = cluster::Snapshot::daemon_timeout;
    let _: fn(&cluster::Snapshot, &cluster::Node) -> Option<provider::Price> = cluster::Snapshot::price_of;
}

fn spread_type() {
    some_fields! { cluster::Spread:
        key: String, max_skew: u32, min_domains: usize, honours_affinity: bool, honours_taints: bool,
    }
    implements! { cluster::Spread: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
    let _: fn(&cluster::Spread, &str, cluster::Peer<'_>) -> bool = cluster::Spread::counts;
}

fn stage_type() {
    variants! { cluster::Stage: Serving, Starting, Leaving }
    implements! { cluster::Stage: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Sync }
}

fn storm_type() {
    all_fields! { cluster::Storm: pods: Vec<Arc<cluster::Pod>>, is_raging: bool }
    implements! { cluster::Storm: Clone, Debug, Send, Sync }
    let _: usize = cluster::Storm::SIZE;
    let _: fn(&cluster::Storm, &str, &str) -> bool = cluster::Storm::is_of;
    let _: fn(&cluster::Storm) -> Option<&cluster::Rejection> = cluster::Storm::rejection;
}

fn toleration_type() {
    implements! { cluster::Toleration: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
}

fn volume_use_type() {
    all_fields! { cluster::VolumeUse: claim: String, template: Option<Option<String>> }
    implements! { cluster::VolumeUse: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync }
}

fn workload_type() {
    all_fields! { cluster::Workload:
        namespace: String, name: String, labels: Arc<provider::Labels>, shape: Arc<cluster::PodShape>, count: u32,
        pods: Vec<Arc<cluster::Pod>>, nominated: Option<String>, leaving: Option<String>,
    }
    implements! { cluster::Workload: Clone, Debug, Send, Sync }
    let _: fn(&cluster::Workload) -> cluster::Peer<'_> = cluster::Workload::as_peer;
    let _: fn(&cluster::Workload) -> String = cluster::Workload::id;
}

fn root_items() {
    let _: &str = cluster::ATTACHMENTS;
    let _: &str = cluster::NODES;
    let _: Duration = cluster::SETTLING;
}

fn digests_items() {
    fn karpenters_differ(claim: &api::NodeClaim, parent: &impl ResourceExt, key: &str) -> bool {
        cluster::digests::karpenters_differ(claim, parent, key)
    }
    let _: fn(&ec2::EC2NodeClass) -> String = cluster::digests::of_class;
    let _: fn(&api::NodePool) -> String = cluster::digests::of_pool;
    let _: fn(&mut api::NodeClaim, &cluster::Pool) = cluster::digests::stamp;
    let _: for<'a> fn(&'a api::NodeClaim, &str) -> Option<&'a str> = cluster::digests::stored;
}

fn files_input_error_type() {
    all_fields! { cluster::files::InputError: file: String, line: Option<u64>, cause: String }
    implements! { cluster::files::InputError: Clone, Debug, Display, PartialEq, Send, Sync, std::error::Error }
}

fn files_loaded_type() {
    all_fields! { cluster::files::Loaded:
        cluster: cluster::Cluster, notes: Vec<String>, errors: Vec<cluster::files::InputError>,
    }
    implements! { cluster::files::Loaded: Send, Sync }
}

fn files_source_type() {
    all_fields! { cluster::files::Source: name: String, text: String }
    implements! { cluster::files::Source: Send, Sync }
}

fn files_items() {
    let _: fn(&[cluster::files::Source], &ec2::Catalog, ec2::Estimates) -> cluster::files::Loaded =
        cluster::files::load;
    let _: fn(cluster::Cluster, &[cluster::files::Source], &ec2::Catalog, ec2::Estimates) -> cluster::files::Loaded =
        cluster::files::load_over;
    let _: fn(&Path) -> Result<ec2::Catalog, cluster::files::InputError> = cluster::files::read_catalog;
    let _: fn(&[PathBuf]) -> Result<Vec<cluster::files::Source>, cluster::files::InputError> =
        cluster::files::read_sources;
}

fn sysctls_allowance_type() {
    all_fields! { cluster::sysctls::Allowance: patterns: Vec<String>, minor: Option<u32> }
    implements! { cluster::sysctls::Allowance: Clone, Debug, Default, PartialEq, Send, Sync }
    let _: fn(&cluster::sysctls::Allowance, &str) -> bool = cluster::sysctls::Allowance::allows;
}

fn sysctls_items() {
    let _: &str = cluster::sysctls::ALLOWED;
    let _: &str = cluster::sysctls::KEY_PREFIX;
    let _: &str = cluster::sysctls::LABEL_PREFIX;
    let _: &str = cluster::sysctls::MISCONFIGURED;
    let _: &str = cluster::sysctls::REFUSED;
    let _: fn(&str) -> String = cluster::sysctls::label;
    fn needed_by(shape: &cluster::PodShape) -> impl Iterator<Item = &str> {
        cluster::sysctls::needed_by(shape)
    }
    fn unsafe_in(spec: &PodSpec, minor: Option<u32>) -> impl Iterator<Item = String> {
        cluster::sysctls::unsafe_in(spec, minor)
    }
}
