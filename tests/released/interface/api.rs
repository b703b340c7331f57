//! `tenon::api` and `tenon::cli`.

use std::collections::BTreeMap;
use std::convert::identity;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::process::ExitCode;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::core::object::{HasSpec, HasStatus};
use kube::{CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon::{api, cli};
use tenon_ec2 as ec2;
use tenon_provider as provider;

fn node_claim_type() {
    all_fields! { api::NodeClaim:
        metadata: ObjectMeta, spec: api::node_claim::NodeClaimSpec, status: Option<api::node_claim::NodeClaimStatus>,
    }
    implements! { api::NodeClaim:
        Clone, CustomResourceExt, Debug, DeserializeOwned, HasSpec, HasStatus, JsonSchema, PartialEq, Resource, Send,
        Serialize, Sync,
    }
    let _: fn(&str, api::node_claim::NodeClaimSpec) -> api::NodeClaim = api::NodeClaim::new;
    let _: fn(&api::NodeClaim) -> Option<&str> = api::NodeClaim::provider_id;
    let _: fn(&api::NodeClaim) -> Option<&str> = api::NodeClaim::pool_name;
    let _: for<'s> fn(&'s api::NodeClaim, &str) -> Option<&'s provider::condition::Condition> =
        api::NodeClaim::condition;
    let _: fn(&api::NodeClaim, &str) -> Option<Timestamp> = api::NodeClaim::true_since;
    let _: fn(&api::NodeClaim, &str) -> bool = api::NodeClaim::is;
    let _: fn(&api::NodeClaim) -> bool = api::NodeClaim::is_deleting;
    let _: for<'s> fn(&'s api::NodeClaim, &str) -> Option<&'s str> = api::NodeClaim::annotation;
    let _: fn(&api::NodeClaim, &str) -> Option<Timestamp> = api::NodeClaim::time;
    let _: fn(&api::NodeClaim) -> Option<Duration> = api::NodeClaim::lifetime;
    let _: fn(&api::NodeClaim) -> Option<Timestamp> = api::NodeClaim::expires;
    let _: fn(&api::NodeClaim) -> Option<Duration> = api::NodeClaim::grace_period;
    let _: fn(&api::NodeClaim) -> Option<Timestamp> = api::NodeClaim::deadline;
    let _: fn(&api::NodeClaim) -> Option<provider::setup::NodeSetup> = api::NodeClaim::setup;
    let _: fn(&api::NodeClaim) -> Option<provider::OfferingId> = api::NodeClaim::offering;
}

fn node_pool_type() {
    all_fields! { api::NodePool:
        metadata: ObjectMeta, spec: api::node_pool::NodePoolSpec, status: Option<api::node_pool::NodePoolStatus>,
    }
    implements! { api::NodePool:
        Clone, CustomResourceExt, Debug, DeserializeOwned, HasSpec, HasStatus, JsonSchema, PartialEq, Resource, Send,
        Serialize, Sync,
    }
    let _: fn(&str, api::node_pool::NodePoolSpec) -> api::NodePool = api::NodePool::new;
}

fn node_profile_type() {
    all_fields! { api::NodeProfile:
        metadata: ObjectMeta, spec: api::node_profile::NodeProfileSpec,
        status: Option<api::node_profile::NodeProfileStatus>,
    }
    implements! { api::NodeProfile:
        Clone, CustomResourceExt, Debug, DeserializeOwned, HasSpec, HasStatus, JsonSchema, PartialEq, Resource, Send,
        Serialize, Sync,
    }
    let _: fn(&str, api::node_profile::NodeProfileSpec) -> api::NodeProfile = api::NodeProfile::new;
}

fn operator_type() {
    variants! { api::Operator: In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte }
    implements! { api::Operator:
        Clone, Copy, Debug, DeserializeOwned, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Send, Serialize, Sync,
    }
}

fn requirement_type() {
    all_fields! { api::Requirement: key: String, operator: api::Operator, values: Vec<String>, min_values: Option<u8> }
    implements! { api::Requirement:
        Clone, Debug, DeserializeOwned, Display, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Send, Serialize,
        Sync,
    }
    fn new(
        key: &str,
        operator: api::Operator,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> api::Requirement {
        api::Requirement::new(key, operator, values)
    }
    let _: fn(&str, &str) -> api::Requirement = api::Requirement::equals;
    let _: fn(&api::Requirement, Option<&str>) -> bool = api::Requirement::allows;
    let _: fn(&api::Requirement) -> bool = api::Requirement::is_comparison;
    let _: fn(&api::Requirement) -> Option<i64> = api::Requirement::bound;
}

fn root_items() {
    let _: fn(api::EC2NodeClass) -> ec2::EC2NodeClass = identity;
    let _: fn() -> [CustomResourceDefinition; 4] = api::crds;
}

fn duration_items() {
    let _: &str = api::duration::PATTERN;
    let _: &str = api::duration::PATTERN_OR_NEVER;
    let _: fn(Duration, Timestamp, Timestamp) -> bool = api::duration::has_passed;
    let _: fn(&str) -> Result<Duration, String> = api::duration::parse;
    let _: fn(&str) -> Result<Option<Duration>, String> = api::duration::parse_or_never;
}

fn keys_items() {
    let _: &str = api::keys::BOOT;
    let _: &str = api::keys::BRIEF_UNTIL;
    let _: &str = api::keys::CLASS_DIGEST;
    let _: &str = api::keys::CLASS_FINALIZER;
    let _: &str = api::keys::CLASS_GENERATION;
    let _: &str = api::keys::DAEMONS_BOUND;
    let _: &str = api::keys::DAEMON_SIZES;
    let _: &str = api::keys::DEADLINE;
    let _: &str = api::keys::DELETION_COST;
    let _: &str = api::keys::DISRUPTION_BLOCKED;
    let _: &str = api::keys::DISRUPTION_REASON;
    let _: &str = api::keys::DO_NOT_DISRUPT;
    let _: &str = api::keys::DRAINED;
    let _: &str = api::keys::DRIFTED;
    let _: &str = api::keys::EMPTY_SINCE;
    let _: &str = api::keys::ENDED_BOOT;
    let _: &str = api::keys::EXCLUDE_FROM_LOAD_BALANCERS;
    let _: &str = api::keys::EXPECTED_LABELS;
    let _: &str = api::keys::FIELDS_HONOURED;
    let _: &str = api::keys::FINALIZER;
    let _: &str = api::keys::GUARDED;
    let _: &str = api::keys::HEADROOM_PRIORITY;
    let _: &str = api::keys::HOLD;
    let _: &str = api::keys::HOLD_DAEMON_REPAIR;
    let _: &str = api::keys::HOLD_HEADROOM;
    let _: &str = api::keys::HOLD_NOT_READY;
    let _: &str = api::keys::HOLD_REBOOT;
    let _: &str = api::keys::HOLD_REPLACEMENT;
    let _: &str = api::keys::HOLD_RETIRING;
    let _: &str = api::keys::HOLD_STALE_LEASE;
    let _: &str = api::keys::HOLD_STARTUP;
    let _: &str = api::keys::INITIALIZED;
    let _: &str = api::keys::INSTANCE_PROFILE;
    let _: &str = api::keys::INSTANCE_TERMINATING;
    let _: &str = api::keys::KEEP_CORDONED;
    let _: &str = api::keys::KEPT_UNTIL;
    let _: &str = api::keys::LAUNCHED;
    let _: &str = api::keys::LAUNCH_ATTEMPT;
    let _: &str = api::keys::LAUNCH_BATCH;
    let _: &str = api::keys::MIN_VALUES_RELAXED;
    let _: &str = api::keys::MOVE;
    let _: &str = api::keys::NODE_CLASS_READY;
    let _: &str = api::keys::NOMINATED;
    let _: &str = api::keys::OBSERVED_ALLOCATABLE;
    let _: &str = api::keys::PLANNED_PODS;
    let _: &str = api::keys::POOL_DIGEST;
    let _: &str = api::keys::REBOOTS_GUARDED;
    let _: &str = api::keys::REGISTERED;
    let _: &str = api::keys::REGISTRATION_HEALTHY;
    let _: &str = api::keys::REPAIRED_FOR;
    let _: &str = api::keys::REPLACES;
    let _: &str = api::keys::ROLE;
    let _: &str = api::keys::ROLE_HEADROOM;
    let _: &str = api::keys::ROLE_PROBE;
    let _: &str = api::keys::ROOM;
    let _: &str = api::keys::RUNTIME_HANDLERS;
    let _: &str = api::keys::SELF_CONTAINED;
    let _: &str = api::keys::SETUP;
    let _: &str = api::keys::VALIDATION_SUCCEEDED;
    let _: &str = api::keys::VOLUMES_DETACHED;
    let _: &str = api::keys::WEBHOOK_CONFIGURATION;
    let _: &str = api::keys::WEBHOOK_SECRET;
    let _: &str = api::keys::WRITES_ACCEPTED;
}

fn node_claim_claim_resources_type() {
    all_fields! { api::node_claim::ClaimResources: requests: provider::quantity::QuantityMap }
    implements! { api::node_claim::ClaimResources:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_claim_node_claim_spec_type() {
    all_fields! { api::node_claim::NodeClaimSpec:
        node: api::node_claim::NodeTemplate, resources: Option<api::node_claim::ClaimResources>,
    }
    implements! { api::node_claim::NodeClaimSpec:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_claim_node_claim_status_type() {
    all_fields! { api::node_claim::NodeClaimStatus:
        node_name: Option<String>, provider_id: Option<String>, image_id: Option<String>,
        capacity: provider::quantity::QuantityMap, allocatable: provider::quantity::QuantityMap,
        last_pod_event_time: Option<Time>, conditions: provider::condition::Conditions,
    }
    implements! { api::node_claim::NodeClaimStatus:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_claim_node_class_ref_type() {
    all_fields! { api::node_claim::NodeClassRef: group: String, kind: String, name: String }
    implements! { api::node_claim::NodeClassRef:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(&api::node_claim::NodeClassRef) -> bool = api::node_claim::NodeClassRef::is_ec2;
}

fn node_claim_node_template_type() {
    all_fields! { api::node_claim::NodeTemplate:
        requirements: Vec<api::Requirement>, node_class_ref: api::node_claim::NodeClassRef,
        taints: Vec<provider::Taint>, startup_taints: Vec<provider::Taint>, expire_after: String,
        termination_grace_period: Option<String>,
    }
    implements! { api::node_claim::NodeTemplate:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_claim_items() {
    let _: fn(api::node_claim::NodeClaim) -> api::NodeClaim = identity;
}

fn node_pool_budget_type() {
    all_fields! { api::node_pool::Budget:
        nodes: String, reasons: Vec<api::node_pool::BudgetReason>, schedule: Option<String>, duration: Option<String>,
    }
    implements! { api::node_pool::Budget: Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync }
}

fn node_pool_budget_reason_type() {
    variants! { api::node_pool::BudgetReason: Underutilized, Empty, Drifted }
    implements! { api::node_pool::BudgetReason:
        Clone, Copy, Debug, DeserializeOwned, Eq, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_pool_consolidation_policy_type() {
    variants! { api::node_pool::ConsolidationPolicy: WhenEmpty, WhenEmptyOrUnderutilized, Balanced }
    implements! { api::node_pool::ConsolidationPolicy:
        Clone, Copy, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_pool_disruption_type() {
    all_fields! { api::node_pool::Disruption:
        consolidate_after: String, consolidation_policy: api::node_pool::ConsolidationPolicy,
        budgets: Vec<api::node_pool::Budget>,
    }
    implements! { api::node_pool::Disruption:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_pool_node_pool_spec_type() {
    all_fields! { api::node_pool::NodePoolSpec:
        template: api::node_pool::Template, disruption: api::node_pool::Disruption,
        limits: provider::quantity::QuantityMap, weight: Option<i32>, replicas: Option<i64>,
    }
    implements! { api::node_pool::NodePoolSpec:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(&api::node_pool::NodePoolSpec) -> Vec<String> = api::node_pool::NodePoolSpec::ignored_fields;
}

fn node_pool_node_pool_status_type() {
    all_fields! { api::node_pool::NodePoolStatus:
        resources: provider::quantity::QuantityMap, nodes: i64, node_class_observed_generation: Option<i64>,
        conditions: provider::condition::Conditions,
    }
    implements! { api::node_pool::NodePoolStatus:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_pool_template_type() {
    all_fields! { api::node_pool::Template:
        metadata: Option<api::node_pool::TemplateMetadata>, spec: api::node_claim::NodeTemplate,
    }
    implements! { api::node_pool::Template:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_pool_template_metadata_type() {
    all_fields! { api::node_pool::TemplateMetadata: labels: provider::Labels, annotations: BTreeMap<String, String> }
    implements! { api::node_pool::TemplateMetadata:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_pool_items() {
    let _: fn(api::node_pool::NodePool) -> api::NodePool = identity;
}

fn node_profile_daemon_repair_type() {
    variants! { api::node_profile::DaemonRepair: Enabled, Disabled }
    implements! { api::node_profile::DaemonRepair:
        Clone, Copy, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_profile_gate_type() {
    all_fields! { api::node_profile::Gate:
        daemon_set: String, startup_taint: Option<provider::Taint>, depends_on: Vec<String>,
    }
    implements! { api::node_profile::Gate:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_profile_node_profile_spec_type() {
    all_fields! { api::node_profile::NodeProfileSpec:
        node_pools: Vec<String>, node_selector: Option<provider::Labels>, runtimes: Vec<api::node_profile::Runtime>,
        expected_labels: provider::Labels, unsafe_sysctls: Vec<String>, gates: Vec<api::node_profile::Gate>,
        on_reboot: api::node_profile::OnReboot, daemon_headroom: provider::quantity::QuantityMap,
        daemon_repair: api::node_profile::DaemonRepair,
    }
    implements! { api::node_profile::NodeProfileSpec:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_profile_node_profile_status_type() {
    all_fields! { api::node_profile::NodeProfileStatus: conditions: provider::condition::Conditions }
    implements! { api::node_profile::NodeProfileStatus:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_profile_on_reboot_type() {
    variants! { api::node_profile::OnReboot: Ignore, Hold, Restart, Replace }
    implements! { api::node_profile::OnReboot:
        Clone, Copy, Debug, Default, DeserializeOwned, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Send, Serialize,
        Sync,
    }
}

fn node_profile_probe_type() {
    all_fields! { api::node_profile::Probe: image: Option<String>, command: Vec<String> }
    implements! { api::node_profile::Probe:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_profile_runtime_type() {
    all_fields! { api::node_profile::Runtime:
        runtime_class: String, source: provider::setup::RuntimeSource, kind: Option<provider::setup::RuntimeKind>,
        containerd: Option<provider::setup::HandlerConfig>, needs_virtualization: Option<bool>,
        install: Option<provider::setup::Install>, installer: Option<String>, probe: Option<api::node_profile::Probe>,
    }
    implements! { api::node_profile::Runtime:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_profile_items() {
    let _: fn(api::node_profile::NodeProfile) -> api::NodeProfile = identity;
    let _: fn(api::node_profile::RuntimeSource) -> provider::setup::RuntimeSource = identity;
}

fn cli_items() {
    let _: fn() -> ExitCode = cli::main;
}
