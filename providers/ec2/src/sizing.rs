//! How much of an instance is left for pods, by the formulas that Karpenter uses.

use std::collections::BTreeMap;

use tenon_provider::{CPU, MEMORY, Resources, STORAGE, quantity};

use crate::Shape;
use crate::node_class::setting_error::{SettingError, setting_error};
use crate::node_class::{AmiFamily, EC2NodeClassSpec, InstanceStorePolicy, Kubelet, kubelet_settings};

/// Elastic Fabric Adapters, which an instance gets only if its pods ask for one.
pub const EFA: &str = "vpc.amazonaws.com/efa";
pub const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
/// Each Windows pod asks for one.
pub const WINDOWS_ADDRESS: &str = "vpc.amazonaws.com/PrivateIPv4Address";

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

/// Settings that stand in for what is known only once a node has booted.
#[derive(Clone, Copy, Debug)]
pub struct Estimates {
    /// The share of listed memory that the hypervisor and the kernel keep.
    pub vm_memory_overhead: f64,
    /// Network interfaces that pods cannot use.
    pub reserved_enis: i64,
}

impl Default for Estimates {
    fn default() -> Self {
        Self { vm_memory_overhead: 0.075, reserved_enis: 0 }
    }
}

#[derive(Clone, Debug)]
pub struct Sizing {
    pub capacity: Resources,
    pub kube_reserved: Resources,
    pub allocatable: Resources,
}

/// What the kubelet of this machine is told by `spec.kubelet`.
pub(crate) fn kubelet(shape: &Shape, class: &EC2NodeClassSpec, estimates: Estimates) -> Result<Kubelet, SettingError> {
    kubelet_settings::evaluated(class, shape, default_pods(shape, class, estimates))
}

pub(crate) fn of_settings(
    shape: &Shape,
    class: &EC2NodeClassSpec,
    estimates: Estimates,
) -> Result<Sizing, SettingError> {
    let (kubelet, family) = (kubelet(shape, class, estimates)?, class.family());
    let mut capacity = hardware(shape, estimates);
    capacity.pods = pod_slots(shape, class, &kubelet, estimates);
    capacity.storage = storage(shape, class)?;
    if !class.network_interfaces.is_empty() {
        capacity.set(EFA, class.efa_only_interfaces().count() as i64);
    }
    if family.is_windows() {
        capacity.set(WINDOWS_ADDRESS, windows_addresses(shape));
    }
    // Amazon Linux reserves memory for as many pods as the interfaces allow, whatever maxPods says.
    let follows_max_pods = family == AmiFamily::Bottlerocket || family.is_windows();
    let pods = if follows_max_pods { capacity.pods } else { eni_pods(shape, class, 0) };
    let memory = pods.saturating_mul(11).saturating_add(255).saturating_mul(MIB);
    let defaults = Resources::new(reserved_millicores(shape.vcpu), memory, 0, GIB);
    let kube_reserved = overridden(defaults, &kubelet.kube_reserved, "kubeReserved")?;
    let allocatable = less_reserves(&capacity, &kube_reserved, &kubelet)?;
    Ok(Sizing { capacity, kube_reserved, allocatable })
}

/// CPU, memory and devices, which no kubelet setting changes.
pub fn hardware(shape: &Shape, estimates: Estimates) -> Resources {
    let listed = shape.memory_mib - if shape.arch == "arm64" { 64 } else { 0 };
    let memory = listed - (listed as f64 * estimates.vm_memory_overhead).ceil() as i64;
    let mut capacity = Resources::new(shape.vcpu * 1000, memory.max(0) * MIB, 0, 0);
    let gpu = match shape.gpu_manufacturer.as_str() {
        "nvidia" => Some("nvidia.com/gpu"),
        "amd" => Some("amd.com/gpu"),
        "habana" => Some("habana.ai/gaudi"),
        _ => None,
    };
    if let Some(name) = gpu {
        capacity.set(name, shape.gpus);
    }
    if shape.details.neuron_cores > 0 {
        capacity.set("aws.amazon.com/neuron", shape.details.accelerators);
        capacity.set("aws.amazon.com/neuroncore", shape.details.neuron_cores);
    }
    capacity.set(POD_ENI, shape.details.branch_enis);
    capacity.set(EFA, shape.details.efa_interfaces);
    capacity
}

/// What a kubelet with these settings reports as allocatable.
pub fn less_reserves(
    capacity: &Resources,
    kube_reserved: &Resources,
    kubelet: &Kubelet,
) -> Result<Resources, SettingError> {
    let memory = threshold(kubelet, "memory.available", "100Mi", capacity.memory)?;
    let storage = threshold(kubelet, "nodefs.available", "10%", capacity.storage)?;
    let mut allocatable = capacity.clone();
    allocatable.subtract(kube_reserved);
    allocatable.subtract(&overridden(Resources::default(), &kubelet.system_reserved, "systemReserved")?);
    allocatable.subtract(&Resources::new(0, memory, 0, storage));
    if let Some(cores) = kubelet.others().get("reservedSystemCPUs").and_then(|list| count_cores(list.as_str()?)) {
        allocatable.cpu = capacity.cpu - cores * 1000;
    }
    allocatable.raise_to(&Resources::default());
    Ok(allocatable)
}

/// Of a list such as `0-1,4`, which takes the place of both reserves of CPU.
fn count_cores(list: &str) -> Option<i64> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(i64::from(last.trim().parse::<u16>().ok()?.checked_sub(first.trim().parse().ok()?)?) + 1)
    };
    list.split(',').map(count).sum()
}

/// A Windows node uses only its first interface.
pub fn windows_addresses(shape: &Shape) -> i64 {
    (shape.ipv4_per_eni - 1).max(0)
}

/// Replaces amounts, key by key, with those of the kubelet setting `field`.
pub fn overridden(
    mut reserve: Resources,
    overrides: &BTreeMap<String, String>,
    field: &str,
) -> Result<Resources, SettingError> {
    for (name, text) in overrides {
        let amount = Resources::parse_amount(name, text)
            .map_err(|error| setting_error(&["spec", "kubelet", field, name], error))?;
        if [CPU, MEMORY, STORAGE].contains(&name.as_str()) {
            reserve.set(name, amount);
        }
    }
    Ok(reserve)
}

fn threshold(kubelet: &Kubelet, signal: &str, default: &str, capacity: i64) -> Result<i64, SettingError> {
    let text = kubelet.eviction_hard.get(signal).map_or(default, String::as_str);
    let invalid = |cause: String| setting_error(&["spec", "kubelet", "evictionHard", signal], cause);
    let Some(percent) = text.strip_suffix('%') else {
        return quantity::parse_units(text).map_err(|error| invalid(error.to_string()));
    };
    match quantity::parse_milli(percent) {
        // The kubelet reads 100% as "never evict".
        Ok(100_000) => Ok(0),
        Ok(share @ 0..100_000) => Ok((capacity as u128 * share as u128).div_ceil(100_000) as i64),
        _ => Err(invalid(format!("{text:?} is not a percentage from 0 to 100"))),
    }
}

fn reserved_millicores(cores: i64) -> i64 {
    let band = |from: i64, to: i64| (cores.min(to) - from).max(0);
    60 * band(0, 1) + 10 * band(1, 2) + 5 * band(2, 4) + 5 * band(4, i64::MAX) / 2
}

fn eni_pods(shape: &Shape, class: &EC2NodeClassSpec, reserved_enis: i64) -> i64 {
    let without_addresses = class.efa_only_interfaces().filter(|interface| interface.network_card_index == 0).count();
    match shape.max_enis - reserved_enis - without_addresses as i64 {
        ..=0 => 0,
        usable => usable * (shape.ipv4_per_eni - 1) + 2,
    }
}

fn default_pods(shape: &Shape, class: &EC2NodeClassSpec, estimates: Estimates) -> i64 {
    if class.family().is_windows() { 110 } else { eni_pods(shape, class, estimates.reserved_enis) }
}

fn pod_slots(shape: &Shape, class: &EC2NodeClassSpec, kubelet: &Kubelet, estimates: Estimates) -> i64 {
    let (slots, family) = (kubelet.max_pods.map_or(default_pods(shape, class, estimates), i64::from), class.family());
    match kubelet.pods_per_core {
        Some(per_core @ 1..) if family != AmiFamily::Bottlerocket => slots.min(i64::from(per_core) * shape.vcpu),
        _ => slots,
    }
}

/// The size of the disk that backs ephemeral storage.
fn storage(shape: &Shape, class: &EC2NodeClassSpec) -> Result<i64, SettingError> {
    let is_striped = class.instance_store_policy == Some(InstanceStorePolicy::RAID0) && !class.family().is_windows();
    if is_striped && shape.details.local_nvme_gb > 0 {
        return Ok(shape.details.local_nvme_gb * 1_000_000_000);
    }
    let family = class.family();
    let (device, default) = match family {
        AmiFamily::Bottlerocket => ("/dev/xvdb", 20 * GIB),
        _ if family.is_windows() => ("/dev/sda1", 50 * GIB),
        _ => ("/dev/xvda", 20 * GIB),
    };
    let mappings = &class.block_device_mappings;
    let root = mappings.iter().position(|mapping| mapping.root_volume == Some(true));
    let usual = match family {
        AmiFamily::Custom => mappings.len().checked_sub(1),
        _ => mappings.iter().position(|mapping| mapping.device_name.as_deref() == Some(device)),
    };
    let sized = [root, usual]
        .into_iter()
        .flatten()
        .find_map(|index| Some((index, mappings[index].ebs.as_ref()?.volume_size.as_ref()?)));
    let Some((index, size)) = sized else { return Ok(default) };
    quantity::parse_units(size).map_err(|error| {
        setting_error(&["spec", "blockDeviceMappings", &index.to_string(), "ebs", "volumeSize"], error)
    })
}
