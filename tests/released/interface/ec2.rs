//! `tenon_ec2`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::identity;
use std::fmt::{Debug, Display};

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::core::object::{HasSpec, HasStatus};
use kube::{CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenon_ec2 as ec2;
use tenon_provider as provider;

fn catalog_type() {
    all_fields! { ec2::Catalog: shapes: Vec<ec2::Shape> }
    implements! { ec2::Catalog: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync }
    fn to_csv(this: &ec2::Catalog, is_estimate: impl Fn(&ec2::Shape) -> bool) -> String {
        ec2::Catalog::to_csv(this, is_estimate)
    }
    let _: &str = ec2::Catalog::BUILT_IN_NOTICE;
    let _: fn() -> Result<ec2::Catalog, ec2::catalog::CatalogError> = ec2::Catalog::built_in;
    let _: fn(&str) -> Result<ec2::Catalog, ec2::catalog::CatalogError> = ec2::Catalog::parse;
    let _: for<'s> fn(&'s ec2::Catalog, &str) -> Option<&'s ec2::Shape> = ec2::Catalog::shape;
    let _: fn(&ec2::Catalog) -> Vec<String> = ec2::Catalog::zones;
}

fn ec2_node_class_type() {
    all_fields! { ec2::EC2NodeClass:
        metadata: ObjectMeta, spec: ec2::node_class::EC2NodeClassSpec, status: Option<ec2::EC2NodeClassStatus>,
    }
    implements! { ec2::EC2NodeClass:
        Clone, CustomResourceExt, Debug, DeserializeOwned, HasSpec, HasStatus, JsonSchema, PartialEq, Resource, Send,
        Serialize, Sync,
    }
    let _: fn(&str, ec2::node_class::EC2NodeClassSpec) -> ec2::EC2NodeClass = ec2::EC2NodeClass::new;
}

fn ec2_node_class_status_type() {
    all_fields! { ec2::EC2NodeClassStatus:
        subnets: Vec<ec2::node_class::Subnet>, security_groups: Vec<ec2::node_class::SecurityGroup>,
        amis: Vec<ec2::node_class::Ami>, instance_profile: Option<String>,
        capacity_reservations: Vec<ec2::node_class::CapacityReservation>, conditions: provider::condition::Conditions,
    }
    implements! { ec2::EC2NodeClassStatus:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: &str = ec2::EC2NodeClassStatus::AMIS_READY;
    let _: &str = ec2::EC2NodeClassStatus::SUBNETS_READY;
    let _: &str = ec2::EC2NodeClassStatus::SECURITY_GROUPS_READY;
    let _: &str = ec2::EC2NodeClassStatus::INSTANCE_PROFILE_READY;
    let _: for<'s> fn(&'s ec2::EC2NodeClassStatus, &provider::Labels) -> Option<&'s ec2::node_class::Ami> =
        ec2::EC2NodeClassStatus::image_for;
}

fn estimates_type() {
    all_fields! { ec2::Estimates: vm_memory_overhead: f64, reserved_enis: i64 }
    implements! { ec2::Estimates: Clone, Copy, Debug, Default, Send, Sync }
}

fn shape_type() {
    all_fields! { ec2::Shape:
        name: String, arch: String, vcpu: i64, memory_mib: i64, gpus: i64, gpu_manufacturer: String, gpu_name: String,
        max_enis: i64, ipv4_per_eni: i64, on_demand: provider::Price, spot: Option<provider::Price>,
        spot_by_zone: BTreeMap<String, provider::Price>, zones: Vec<String>, details: ec2::catalog::Details,
    }
    implements! { ec2::Shape: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync }
    let _: fn(&ec2::Shape) -> bool = ec2::Shape::is_metal;
    let _: fn(&ec2::Shape, &str) -> provider::Price = ec2::Shape::spot_in;
    let _: fn(&ec2::Shape) -> &str = ec2::Shape::quota;
}

fn zone_type() {
    all_fields! { ec2::Zone: name: String, id: Option<String> }
    implements! { ec2::Zone: Clone, Debug, Send, Sync }
}

fn root_items() {
    let _: fn(
        Box<ec2::Ec2Provider>,
    ) -> Box<dyn provider::Provider<Class = ec2::EC2NodeClass, ClassStatus = ec2::EC2NodeClassStatus>> = identity;
    let _: fn(&str) -> Option<&str> = ec2::instance_id;
    fn instance_types<'a>(
        shapes: impl IntoIterator<Item = &'a ec2::Shape>,
        class: &ec2::node_class::EC2NodeClassSpec,
        zones: &[ec2::Zone],
        estimates: ec2::Estimates,
    ) -> Result<Vec<provider::InstanceType>, ec2::allocatable::SettingError> {
        ec2::instance_types(shapes, class, zones, estimates)
    }
    let _: fn() -> Vec<String> = ec2::label_keys;
    let _: fn(&str, &str) -> String = ec2::provider_id;
    let _: fn(&str) -> &str = ec2::region_of;
    let _: fn(
        &ec2::Catalog,
        &ec2::node_class::EC2NodeClassSpec,
        ec2::EC2NodeClassStatus,
        ec2::Estimates,
    ) -> Result<provider::ResolvedClass<ec2::EC2NodeClassStatus>, provider::ProviderError> = ec2::resolved_class;
    let _: fn(&ec2::Shape) -> provider::Labels = ec2::shape_labels;
}

fn allocatable_setting_error_type() {
    all_fields! { ec2::allocatable::SettingError: path: Vec<String>, cause: String }
    implements! { ec2::allocatable::SettingError: Clone, Debug, Display, PartialEq, Send, Sync, std::error::Error }
    implements! { ec2::user_data::UserDataError: From<ec2::allocatable::SettingError> }
}

fn allocatable_sizing_type() {
    all_fields! { ec2::allocatable::Sizing:
        capacity: provider::Resources, kube_reserved: provider::Resources, allocatable: provider::Resources,
    }
    implements! { ec2::allocatable::Sizing: Clone, Debug, Send, Sync }
}

fn allocatable_items() {
    let _: &str = ec2::allocatable::EFA;
    let _: fn(ec2::allocatable::Estimates) -> ec2::Estimates = identity;
    let _: fn(&ec2::Shape, ec2::Estimates) -> provider::Resources = ec2::allocatable::hardware;
    let _: fn(
        &provider::Resources,
        &provider::Resources,
        &ec2::node_class::Kubelet,
    ) -> Result<provider::Resources, ec2::allocatable::SettingError> = ec2::allocatable::less_reserves;
    let _: fn(
        provider::Resources,
        &BTreeMap<String, String>,
        &str,
    ) -> Result<provider::Resources, ec2::allocatable::SettingError> = ec2::allocatable::overridden;
    let _: fn(
        &ec2::Shape,
        &ec2::node_class::EC2NodeClassSpec,
        ec2::Estimates,
    ) -> Result<ec2::allocatable::Sizing, ec2::allocatable::SettingError> = ec2::allocatable::size;
}

fn catalog_catalog_error_type() {
    all_fields! { ec2::catalog::CatalogError: line: u64, cause: String }
    implements! { ec2::catalog::CatalogError: Clone, Debug, Display, PartialEq, Send, Sync, std::error::Error }
}

fn catalog_details_type() {
    all_fields! { ec2::catalog::Details:
        cpu_manufacturer: String, cpu_mhz: i64, hypervisor: String, encryption_in_transit: String, gpu_memory_mib: i64,
        accelerator_name: String, accelerator_manufacturer: String, accelerators: i64, neuron_cores: i64,
        local_nvme_gb: i64, ebs_mbps: i64, network_mbps: i64, branch_enis: i64, efa_interfaces: i64,
        nested_virtualization: bool, on_demand_only: bool,
    }
    implements! { ec2::catalog::Details: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync }
}

fn catalog_prices_type() {
    all_fields! { ec2::catalog::Prices:
        on_demand: HashMap<String, provider::Price>, spot_by_zone: HashMap<String, BTreeMap<String, provider::Price>>,
    }
    implements! { ec2::catalog::Prices: Clone, Debug, Default, Send, Sync }
    let _: fn(&str) -> Option<provider::Price> = ec2::catalog::Prices::parse;
    let _: fn(&ec2::catalog::Prices, &[ec2::Shape], &ec2::Catalog) -> ec2::Catalog = ec2::catalog::Prices::apply;
}

fn catalog_items() {
    let _: fn(ec2::catalog::Catalog) -> ec2::Catalog = identity;
    let _: fn(ec2::catalog::Shape) -> ec2::Shape = identity;
    let _: fn(&ec2::Shape) -> i64 = ec2::catalog::branch_interfaces;
}

fn images_candidate_type() {
    all_fields! { ec2::images::Candidate:
        id: String, name: Option<String>, arch: &'static str, variant: ec2::images::Variant, created: i64,
        is_deprecated: bool,
    }
    implements! { ec2::images::Candidate: Clone, Debug, Send, Sync }
}

fn images_variant_type() {
    variants! { ec2::images::Variant: Any, Standard, Nvidia, Neuron }
    implements! { ec2::images::Variant: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Sync }
}

fn images_items() {
    let _: fn(Vec<ec2::images::Candidate>) -> Vec<ec2::node_class::Ami> = ec2::images::choose;
    let _: fn(&str, u32) -> Result<Vec<(String, ec2::images::Variant)>, String> = ec2::images::parameters;
}

fn interruption_items() {
    let _: fn(&str) -> Vec<provider::Notice> = ec2::interruption::notices;
}

fn node_class_ami_type() {
    all_fields! { ec2::node_class::Ami:
        id: String, name: Option<String>, deprecated: Option<bool>, requirements: Vec<NodeSelectorRequirement>,
    }
    implements! { ec2::node_class::Ami: Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync }
    let _: fn(String, Option<String>, &str) -> ec2::node_class::Ami = ec2::node_class::Ami::for_arch;
}

fn node_class_ami_family_type() {
    variants! { ec2::node_class::AmiFamily: AL2, AL2023, Bottlerocket, Custom, Windows2019, Windows2022, Windows2025 }
    implements! { ec2::node_class::AmiFamily:
        Clone, Copy, Debug, DeserializeOwned, Eq, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(ec2::node_class::AmiFamily) -> bool = ec2::node_class::AmiFamily::is_windows;
}

fn node_class_ami_term_type() {
    all_fields! { ec2::node_class::AmiTerm:
        alias: Option<String>, id: Option<String>, name: Option<String>, owner: Option<String>,
        tags: Option<ec2::node_class::TagSelector>, ssm_parameter: Option<String>,
    }
    implements! { ec2::node_class::AmiTerm:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_block_device_mapping_type() {
    all_fields! { ec2::node_class::BlockDeviceMapping:
        device_name: Option<String>, root_volume: Option<bool>, ebs: Option<ec2::node_class::Ebs>,
    }
    implements! { ec2::node_class::BlockDeviceMapping:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_capacity_reservation_type() {
    all_fields! { ec2::node_class::CapacityReservation:
        id: String, availability_zone: String, instance_type: String, owner_id: String,
        instance_match_criteria: ec2::node_class::InstanceMatchCriteria, end_time: Option<Time>,
        interruptible: Option<bool>, reservation_type: ec2::node_class::ReservationType,
        state: ec2::node_class::ReservationState,
    }
    implements! { ec2::node_class::CapacityReservation:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_capacity_reservation_term_type() {
    all_fields! { ec2::node_class::CapacityReservationTerm:
        id: Option<String>, tags: Option<ec2::node_class::TagSelector>, owner_id: Option<String>,
        instance_match_criteria: Option<ec2::node_class::InstanceMatchCriteria>,
    }
    implements! { ec2::node_class::CapacityReservationTerm:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_connection_tracking_type() {
    all_fields! { ec2::node_class::ConnectionTracking:
        tcp_established_timeout: Option<i32>, udp_stream_timeout: Option<i32>, udp_timeout: Option<i32>,
    }
    implements! { ec2::node_class::ConnectionTracking:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_cpu_options_type() {
    all_fields! { ec2::node_class::CpuOptions: nested_virtualization: Option<ec2::node_class::Switch> }
    implements! { ec2::node_class::CpuOptions:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_ec2_node_class_spec_type() {
    all_fields! { ec2::node_class::EC2NodeClassSpec:
        subnet_selector_terms: Vec<ec2::node_class::SubnetTerm>,
        security_group_selector_terms: Vec<ec2::node_class::SecurityGroupTerm>,
        ami_selector_terms: Vec<ec2::node_class::AmiTerm>, ami_family: Option<ec2::node_class::AmiFamily>,
        capacity_reservation_selector_terms: Vec<ec2::node_class::CapacityReservationTerm>,
        placement_group_selector: Option<ec2::node_class::PlacementGroupSelector>, role: Option<String>,
        instance_profile: Option<String>, user_data: Option<String>, tags: BTreeMap<String, String>,
        kubelet: Option<ec2::node_class::Kubelet>, block_device_mappings: Vec<ec2::node_class::BlockDeviceMapping>,
        instance_store_policy: Option<ec2::node_class::InstanceStorePolicy>,
        metadata_options: ec2::node_class::MetadataOptions, network_interfaces: Vec<ec2::node_class::NetworkInterface>,
        connection_tracking: Option<ec2::node_class::ConnectionTracking>, associate_public_ip_address: Option<bool>,
        detailed_monitoring: Option<bool>, context: Option<String>, cpu_options: Option<ec2::node_class::CpuOptions>,
        ip_prefix_count: Option<i32>,
    }
    implements! { ec2::node_class::EC2NodeClassSpec:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> Option<String> = ec2::node_class::EC2NodeClassSpec::launch_blocker;
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> Vec<String> = ec2::node_class::EC2NodeClassSpec::ignored_fields;
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> bool = ec2::node_class::EC2NodeClassSpec::leaves_nodes_alone;
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> Option<ec2::node_class::Switch> =
        ec2::node_class::EC2NodeClassSpec::nested_virtualization;
    let _: fn(&ec2::node_class::EC2NodeClassSpec, &ec2::Shape) -> bool = ec2::node_class::EC2NodeClassSpec::can_run_on;
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> ec2::node_class::AmiFamily =
        ec2::node_class::EC2NodeClassSpec::family;
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> Vec<ec2::node_class::BlockDeviceMapping> =
        ec2::node_class::EC2NodeClassSpec::volumes;
}

fn node_class_ebs_type() {
    all_fields! { ec2::node_class::Ebs:
        volume_size: Option<String>, snapshot_id: Option<String>, volume_type: Option<String>, iops: Option<i64>,
        throughput: Option<i64>, encrypted: Option<bool>, delete_on_termination: Option<bool>,
        kms_key_id: Option<String>, volume_initialization_rate: Option<i32>,
    }
    implements! { ec2::node_class::Ebs:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_instance_match_criteria_type() {
    variants! { ec2::node_class::InstanceMatchCriteria: Open, Targeted }
    implements! { ec2::node_class::InstanceMatchCriteria:
        Clone, Copy, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_instance_store_policy_type() {
    variants! { ec2::node_class::InstanceStorePolicy: RAID0 }
    implements! { ec2::node_class::InstanceStorePolicy:
        Clone, Copy, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_interface_type_type() {
    variants! { ec2::node_class::InterfaceType: Interface, EfaOnly }
    implements! { ec2::node_class::InterfaceType:
        Clone, Copy, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_kubelet_type() {
    all_fields! { ec2::node_class::Kubelet:
        cluster_dns: Vec<String>, max_pods: Option<i32>, pods_per_core: Option<i32>,
        kube_reserved: BTreeMap<String, String>, system_reserved: BTreeMap<String, String>,
        eviction_hard: BTreeMap<String, String>, eviction_soft: BTreeMap<String, String>,
        eviction_soft_grace_period: BTreeMap<String, String>, eviction_max_pod_grace_period: Option<i32>,
        image_gc_high_threshold_percent: Option<i32>, image_gc_low_threshold_percent: Option<i32>,
        cpu_cfs_quota: Option<bool>,
    }
    implements! { ec2::node_class::Kubelet:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_metadata_options_type() {
    all_fields! { ec2::node_class::MetadataOptions:
        http_endpoint: ec2::node_class::Switch, http_protocol_ipv6: ec2::node_class::Switch,
        http_put_response_hop_limit: i64, http_tokens: String,
    }
    implements! { ec2::node_class::MetadataOptions:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_network_interface_type() {
    all_fields! { ec2::node_class::NetworkInterface:
        network_card_index: i32, device_index: i32, interface_type: ec2::node_class::InterfaceType,
    }
    implements! { ec2::node_class::NetworkInterface:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_placement_group_selector_type() {
    all_fields! { ec2::node_class::PlacementGroupSelector: id: Option<String>, name: Option<String> }
    implements! { ec2::node_class::PlacementGroupSelector:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_reservation_state_type() {
    variants! { ec2::node_class::ReservationState: Active, Expiring }
    implements! { ec2::node_class::ReservationState:
        Clone, Copy, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_reservation_type_type() {
    variants! { ec2::node_class::ReservationType: Default, CapacityBlock }
    implements! { ec2::node_class::ReservationType:
        Clone, Copy, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_security_group_type() {
    all_fields! { ec2::node_class::SecurityGroup: id: String, name: Option<String> }
    implements! { ec2::node_class::SecurityGroup:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_security_group_term_type() {
    all_fields! { ec2::node_class::SecurityGroupTerm:
        id: Option<String>, name: Option<String>, tags: Option<ec2::node_class::TagSelector>,
    }
    implements! { ec2::node_class::SecurityGroupTerm:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_subnet_type() {
    all_fields! { ec2::node_class::Subnet: id: String, zone: String, zone_id: Option<String> }
    implements! { ec2::node_class::Subnet:
        Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_subnet_term_type() {
    all_fields! { ec2::node_class::SubnetTerm: id: Option<String>, tags: Option<ec2::node_class::TagSelector> }
    implements! { ec2::node_class::SubnetTerm:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_switch_type() {
    variants! { ec2::node_class::Switch: Enabled, Disabled }
    implements! { ec2::node_class::Switch:
        Clone, Copy, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
    let _: fn(ec2::node_class::Switch) -> &'static str = ec2::node_class::Switch::as_str;
}

fn node_class_tag_selector_type() {
    let _: fn(BTreeMap<String, String>) -> ec2::node_class::TagSelector = ec2::node_class::TagSelector;
    implements! { ec2::node_class::TagSelector:
        Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync,
    }
}

fn node_class_items() {
    let _: fn(ec2::node_class::EC2NodeClass) -> ec2::EC2NodeClass = identity;
    let _: fn(ec2::node_class::EC2NodeClassStatus) -> ec2::EC2NodeClassStatus = identity;
}

fn tags_items() {
    let _: &str = ec2::tags::BATCH;
    let _: &str = ec2::tags::CLAIM_NAME;
    let _: &str = ec2::tags::CLAIM_UID;
    let _: &str = ec2::tags::CLUSTER_NAME;
    let _: &str = ec2::tags::CLUSTER_UID;
    let _: &str = ec2::tags::NAME;
    let _: fn(ec2::tags::Tags) -> BTreeMap<String, String> = identity;
    let _: fn(&str, &ec2::EC2NodeClass, &provider::LaunchRequest) -> ec2::tags::Tags = ec2::tags::for_instance;
    let _: fn(&str, &ec2::EC2NodeClass, &str) -> ec2::tags::Tags = ec2::tags::for_profile;
    let _: fn(&str, &ec2::EC2NodeClass, &str) -> ec2::tags::Tags = ec2::tags::shared;
    let _: fn(&ec2::tags::Tags) -> Result<(), String> = ec2::tags::validate;
}

fn user_data_cluster_info_type() {
    all_fields! { ec2::user_data::ClusterInfo:
        name: String, api_server_endpoint: String, certificate_authority: String, cidr: String,
    }
    implements! { ec2::user_data::ClusterInfo:
        Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync,
    }
}

fn user_data_node_settings_type() {
    all_fields! { ec2::user_data::NodeSettings:
        cluster: ec2::user_data::ClusterInfo, kubelet: ec2::node_class::Kubelet, labels: provider::Labels,
        taints: Vec<provider::Taint>, allowed_unsafe_sysctls: Vec<String>, runtime_handlers: BTreeSet<String>,
        has_boot_gate: bool, looks_cluster_up: bool, kubelet_file: Value, kubelet_flags: Vec<String>,
        containerd_fragments: Vec<String>,
    }
    implements! { ec2::user_data::NodeSettings: Clone, Debug, Default, Send, Sync }
    let _: fn(&str) -> Result<ec2::user_data::NodeSettings, ec2::user_data::UserDataError> =
        ec2::user_data::NodeSettings::read;
}

fn user_data_user_data_error_type() {
    variants! { ec2::user_data::UserDataError:
        Unsupported(String), Malformed(String), TooLarge(usize), Setting(ec2::allocatable::SettingError),
    }
    implements! { ec2::user_data::UserDataError:
        Clone, Debug, Display, From<ec2::allocatable::SettingError>, PartialEq, Send, Sync, std::error::Error,
    }
}

fn user_data_items() {
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> Vec<String> = ec2::user_data::allowed_sysctls;
    let _: fn(
        provider::setup::RuntimeKind,
        Option<&provider::setup::Install>,
    ) -> Result<provider::setup::Install, String> = ec2::user_data::release;
    let _: fn(
        &ec2::user_data::ClusterInfo,
        &ec2::node_class::EC2NodeClassSpec,
        &ec2::Shape,
        ec2::Estimates,
        &provider::LaunchRequest,
    ) -> Result<String, ec2::user_data::UserDataError> = ec2::user_data::render;
    let _: fn(&ec2::node_class::EC2NodeClassSpec) -> Result<(), ec2::user_data::UserDataError> =
        ec2::user_data::validate;
}
