//! `tenon_provider`.

use std::collections::BTreeMap;
use std::convert::identity;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::iter::Sum;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon_provider as provider;

fn batch_type() {
    all_fields! { provider::Batch: id: String, size: usize, is_repeat: bool }
    implements! { provider::Batch: Clone, Debug, Send, Sync }
    let _: fn(&str, u32, usize) -> provider::Batch = provider::Batch::new;
}

fn capacity_type_type() {
    variants! { provider::CapacityType: Spot, OnDemand }
    implements! { provider::CapacityType:
        Clone, Copy, Debug, DeserializeOwned, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Serialize, Sync,
    }
    let _: fn(provider::CapacityType) -> &'static str = provider::CapacityType::as_str;
}

fn effect_type() {
    variants! { provider::Effect: NoSchedule, PreferNoSchedule, NoExecute }
    implements! { provider::Effect:
        Clone, Copy, Debug, DeserializeOwned, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Send, Serialize, Sync,
    }
    let _: fn(&str) -> Option<provider::Effect> = provider::Effect::parse;
}

fn instance_type() {
    all_fields! { provider::Instance:
        provider_id: String, offering: provider::OfferingId, image_id: String, state: provider::InstanceState,
        claim_uid: String, batch: Option<String>, is_nameless: bool, subnet_id: Option<String>,
        security_group_ids: Vec<String>, launched_at: Timestamp,
    }
    implements! { provider::Instance: Clone, Debug, PartialEq, Send, Sync }
    let _: fn(&provider::Instance) -> bool = provider::Instance::is_tenons;
    implements! { provider::Launched: From<provider::Instance> }
}

fn instance_state_type() {
    variants! { provider::InstanceState: Pending, Running, Stopping, Stopped, ShuttingDown, Terminated }
    implements! { provider::InstanceState: Clone, Copy, Debug, DeserializeOwned, Eq, PartialEq, Send, Serialize, Sync }
    let _: fn(provider::InstanceState) -> bool = provider::InstanceState::is_live;
}

fn instance_type_type() {
    all_fields! { provider::InstanceType:
        name: String, labels: provider::Labels, capacity: provider::Resources, allocatable: provider::Resources,
        specialised: bool, virtualises: bool, offerings: Vec<provider::Offering>,
    }
    implements! { provider::InstanceType: Clone, Debug, PartialEq, Send, Sync }
    let _: for<'a> fn(&'a provider::InstanceType, &'a provider::Offering, &str) -> Option<&'a str> =
        provider::InstanceType::label;
    let _: fn(&provider::InstanceType, &provider::Offering) -> provider::Labels = provider::InstanceType::all_labels;
    let _: fn(&provider::InstanceType, &provider::Offering) -> provider::OfferingId =
        provider::InstanceType::offering_id;
    let _: for<'s> fn(&'s provider::InstanceType, &provider::OfferingId) -> Option<&'s provider::Offering> =
        provider::InstanceType::offering;
}

fn launch_request_type() {
    all_fields! { provider::LaunchRequest:
        claim_name: String, claim_uid: String, attempt: u32, node_pool: String, offerings: Vec<provider::OfferingId>,
        labels: provider::Labels, taints: Vec<provider::Taint>, setup: provider::setup::NodeSetup,
        devices: Vec<String>,
    }
    implements! { provider::LaunchRequest: Clone, Debug, Default, Send, Sync }
}

fn launched_type() {
    all_fields! { provider::Launched: instances: Vec<provider::Instance>, problem: Option<provider::ProviderError> }
    implements! { provider::Launched:
        Clone, Debug, Default, From<provider::Instance>, From<provider::ProviderError>, Send, Sync,
    }
}

fn message_type() {
    all_fields! { provider::Message: receipt: String, notices: Vec<provider::Notice> }
    implements! { provider::Message: Clone, Debug, PartialEq, Send, Sync }
}

fn notice_type() {
    all_fields! { provider::Notice: instance_id: String, kind: provider::NoticeKind }
    implements! { provider::Notice: Clone, Debug, PartialEq, Send, Sync }
}

fn notice_kind_type() {
    variants! { provider::NoticeKind: SpotInterruption, ScheduledChange, Stopping, Impaired, RebalanceRecommendation }
    implements! { provider::NoticeKind: Clone, Copy, Debug, DeserializeOwned, Eq, PartialEq, Send, Serialize, Sync }
}

fn offering_type() {
    all_fields! { provider::Offering:
        zone: String, zone_id: Option<String>, capacity_type: provider::CapacityType, price: provider::Price,
    }
    implements! { provider::Offering: Clone, Debug, PartialEq, Send, Sync }
}

fn offering_id_type() {
    all_fields! { provider::OfferingId: instance_type: String, zone: String, capacity_type: provider::CapacityType }
    implements! { provider::OfferingId:
        Clone, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Serialize, Sync,
    }
}

fn price_type() {
    let _: fn(i64) -> provider::Price = provider::Price;
    implements! { provider::Price:
        Clone, Copy, Debug, Default, DeserializeOwned, Display, Eq, From<f64>, Hash, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sum, Sync,
    }
    implements! { f64: From<provider::Price> }
}

fn provider_error_type() {
    variants! { provider::ProviderError:
        NoCapacity { offerings: Vec<provider::OfferingId>, message: String },
        NotFound { condition: &'static str, message: String }, Refused(String), Uncertain(String),
    }
    implements! { provider::ProviderError: Clone, Debug, Display, PartialEq, Send, Sync, std::error::Error }
    implements! { provider::Launched: From<provider::ProviderError> }
}

fn resolved_class_type<Status>() {
    all_fields! { provider::ResolvedClass<Status>: instance_types: Vec<provider::InstanceType>, status: Status }
}

fn resources_type() {
    some_fields! { provider::Resources: cpu: i64, memory: i64, pods: i64, storage: i64 }
    implements! { provider::Resources:
        Clone, Debug, Default, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Serialize,
        Sum<&'static provider::Resources>, Sync,
    }
    let _: fn(i64, i64, i64, i64) -> provider::Resources = provider::Resources::new;
    let _: fn(&str, &str) -> Result<i64, provider::quantity::QuantityError> = provider::Resources::parse_amount;
    let _: fn(
        &provider::quantity::QuantityMap,
    ) -> Result<provider::Resources, (String, provider::quantity::QuantityError)> = provider::Resources::parse;
    let _: fn(&str, i64) -> String = provider::Resources::format_amount;
    let _: fn(&provider::Resources) -> provider::quantity::QuantityMap = provider::Resources::to_quantities;
    let _: fn(&provider::Resources, &str) -> i64 = provider::Resources::get;
    let _: fn(&mut provider::Resources, &str, i64) = provider::Resources::set;
    fn iter(this: &provider::Resources) -> impl Iterator<Item = (&str, i64)> {
        provider::Resources::iter(this)
    }
    fn extended(this: &provider::Resources) -> impl Iterator<Item = (&str, i64)> {
        provider::Resources::extended(this)
    }
    let _: fn(&mut provider::Resources, &provider::Resources, i64) = provider::Resources::add_times;
    let _: fn(&mut provider::Resources, &provider::Resources) = provider::Resources::add;
    let _: fn(&mut provider::Resources, &provider::Resources) = provider::Resources::subtract;
    let _: fn(&mut provider::Resources, &provider::Resources) = provider::Resources::raise_to;
    let _: fn(&provider::Resources, &provider::Resources) -> bool = provider::Resources::fits_in;
    let _: for<'s> fn(&'s provider::Resources, &provider::Resources) -> Option<&'s str> =
        provider::Resources::shortfall;
    let _: fn(&provider::Resources, &provider::Resources) -> i64 = provider::Resources::copies_in;
}

fn taint_type() {
    all_fields! { provider::Taint: key: String, value: String, effect: provider::Effect, time_added: Option<Time> }
    implements! { provider::Taint:
        Clone, Debug, DeserializeOwned, Display, Eq, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: &str = provider::Taint::UNREGISTERED;
    let _: &str = provider::Taint::DISRUPTED;
    let _: &str = provider::Taint::CORDON;
    let _: fn(&str, provider::Effect) -> provider::Taint = provider::Taint::new;
    let _: fn(&provider::Taint, &provider::Taint) -> bool = provider::Taint::same_slot;
    let _: fn(&provider::Taint) -> bool = provider::Taint::is_transient;
}

fn root_items() {
    let _: &str = provider::CPU;
    let _: fn(provider::Labels) -> BTreeMap<String, String> = identity;
    let _: &str = provider::MEMORY;
    let _: &str = provider::PODS;
    let _: &str = provider::STORAGE;
}

fn condition_condition_type() {
    all_fields! { provider::condition::Condition:
        kind: String, status: provider::condition::Truth, reason: String, message: String, last_transition_time: Time,
        observed_generation: Option<i64>,
    }
    implements! { provider::condition::Condition:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn condition_conditions_type() {
    let _: fn(Vec<provider::condition::Condition>) -> provider::condition::Conditions = provider::condition::Conditions;
    implements! { provider::condition::Conditions:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(&provider::condition::Conditions) -> bool = provider::condition::Conditions::is_empty;
    let _: for<'s> fn(&'s provider::condition::Conditions, &str) -> Option<&'s provider::condition::Condition> =
        provider::condition::Conditions::get;
    let _: fn(&provider::condition::Conditions, &str, provider::condition::Truth) -> Option<Timestamp> =
        provider::condition::Conditions::since;
    let _: fn(&provider::condition::Conditions, &str) -> bool = provider::condition::Conditions::is_true;
    let _: fn(&mut provider::condition::Conditions, &str, provider::condition::Truth, &str, &str, Timestamp) =
        provider::condition::Conditions::set;
    let _: fn(&mut provider::condition::Conditions, &str, Timestamp) = provider::condition::Conditions::set_true;
    let _: fn(&mut provider::condition::Conditions, &str, &str, Option<&str>, Timestamp) =
        provider::condition::Conditions::set_unless;
    let _: fn(&mut provider::condition::Conditions, &str) = provider::condition::Conditions::remove;
    let _: fn(&mut provider::condition::Conditions, &[&str], Timestamp) = provider::condition::Conditions::derive_ready;
    let _: fn(&mut provider::condition::Conditions, Option<i64>) = provider::condition::Conditions::observe;
}

fn condition_truth_type() {
    variants! { provider::condition::Truth: True, False, Unknown }
    implements! { provider::condition::Truth:
        Clone, Copy, Debug, DeserializeOwned, Eq, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn labels_items() {
    let _: [(&str, &str); 6] = provider::labels::ALIASES;
    let _: &str = provider::labels::ARCH;
    let _: &str = provider::labels::CAPACITY_TYPE;
    let _: &str = provider::labels::DO_NOT_SYNC_TAINTS;
    let _: &str = provider::labels::HOSTNAME;
    let _: &str = provider::labels::INITIALIZED;
    let _: &str = provider::labels::INSTANCE_TYPE;
    let _: &str = provider::labels::KEY_PATTERN;
    let _: fn(provider::labels::Labels) -> BTreeMap<String, String> = identity;
    let _: &str = provider::labels::NODE_CLASS;
    let _: &str = provider::labels::NODE_POOL;
    let _: &str = provider::labels::OS;
    let _: &str = provider::labels::REGION;
    let _: &str = provider::labels::REGISTERED;
    let _: &str = provider::labels::VALUE_PATTERN;
    let _: &str = provider::labels::WINDOWS_BUILD;
    let _: &str = provider::labels::ZONE;
    let _: &str = provider::labels::ZONE_ID;
    let _: fn(&str) -> bool = provider::labels::is_valid_key;
    let _: fn(&str) -> bool = provider::labels::is_valid_value;
    let _: fn(&str) -> bool = provider::labels::is_well_known;
    let _: fn(&str) -> bool = provider::labels::kubelet_may_set;
    let _: fn(&str) -> &str = provider::labels::normalise;
}

fn quantity_quantity_error_type() {
    variants! { provider::quantity::QuantityError: Malformed(String), Negative(String) }
    implements! { provider::quantity::QuantityError:
        Clone, Debug, Display, Eq, PartialEq, Send, Sync, std::error::Error,
    }
}

fn quantity_items() {
    let _: &str = provider::quantity::PATTERN;
    let _: fn(provider::quantity::QuantityMap) -> BTreeMap<String, Quantity> = identity;
    let _: fn(&mut SchemaGenerator) -> Schema = provider::quantity::map_schema;
    let _: fn(&str) -> Result<i64, provider::quantity::QuantityError> = provider::quantity::parse_milli;
    let _: fn(&str) -> Result<i64, provider::quantity::QuantityError> = provider::quantity::parse_units;
}

fn setup_handler_config_type() {
    all_fields! { provider::setup::HandlerConfig:
        runtime_type: String, runtime_path: Option<String>, privileged_without_host_devices: bool,
        options: BTreeMap<String, String>,
    }
    implements! { provider::setup::HandlerConfig:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn setup_install_type() {
    all_fields! { provider::setup::Install:
        version: String, checksums: BTreeMap<String, String>, mirror: Option<String>, url: Option<String>,
        script: Option<String>,
    }
    implements! { provider::setup::Install:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn setup_node_setup_type() {
    all_fields! { provider::setup::NodeSetup:
        runtimes: Vec<provider::setup::RuntimeSetup>, unsafe_sysctls: Vec<String>, boot_gate: bool,
    }
    implements! { provider::setup::NodeSetup:
        Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(&provider::setup::NodeSetup) -> bool = provider::setup::NodeSetup::needs_virtualization;
    let _: fn(&provider::setup::NodeSetup, &str) -> bool = provider::setup::NodeSetup::has_handler;
}

fn setup_runtime_kind_type() {
    variants! { provider::setup::RuntimeKind: Sysbox, GVisor, Kata, Other }
    implements! { provider::setup::RuntimeKind:
        Clone, Copy, Debug, Default, DeserializeOwned, Eq, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(&str) -> provider::setup::RuntimeKind = provider::setup::RuntimeKind::of_handler;
}

fn setup_runtime_setup_type() {
    all_fields! { provider::setup::RuntimeSetup:
        handler: String, kind: provider::setup::RuntimeKind, source: provider::setup::RuntimeSource,
        containerd: Option<provider::setup::HandlerConfig>, install: Option<provider::setup::Install>,
        needs_virtualization: bool,
    }
    implements! { provider::setup::RuntimeSetup:
        Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(&str) -> provider::setup::RuntimeSetup = provider::setup::RuntimeSetup::in_image;
}

fn setup_runtime_source_type() {
    variants! { provider::setup::RuntimeSource: Image, Boot, DaemonSet }
    implements! { provider::setup::RuntimeSource:
        Clone, Copy, Debug, Default, DeserializeOwned, Eq, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn sysctl_items() {
    let _: fn(&str) -> Result<String, String> = provider::sysctl::check_pattern;
    let _: fn(&str, Option<u32>) -> bool = provider::sysctl::is_safe;
    let _: fn(&[String], &str) -> bool = provider::sysctl::matches;
    let _: fn(&str) -> Option<u32> = provider::sysctl::minor_version;
    let _: fn(&str) -> String = provider::sysctl::normalise;
}
