//! The instance types that the region offers, as catalog rows without prices.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_ec2::types::{
    ArchitectureType, EbsOptimizedSupport, EnaSupport, EphemeralNvmeSupport, InstanceTypeInfo, LocationType,
    NetworkInfo, SupportedAdditionalProcessorFeature, UsageClassType,
};
use tenon_ec2::Shape;
use tenon_ec2::catalog::{Details, branch_interfaces};
use tenon_provider::labels;

use crate::account::{Account, filter};
use crate::error::CallError;

/// What only some classes ask of a type, and a catalog has no column for.
#[derive(Clone)]
pub struct Abilities {
    pub has_ena: bool,
    pub placement_strategies: Vec<String>,
}

#[derive(Clone)]
pub struct Offered {
    pub shapes: Vec<Shape>,
    pub abilities: HashMap<String, Abilities>,
}

pub async fn offered(account: &Account) -> Result<Offered, CallError> {
    let types = account.ec2.describe_instance_types().filters(filter("supported-virtualization-type", ["hvm"]));
    let offerings = account.ec2.describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
    let (types, offerings) = (types.into_paginator().page_size(100), offerings.into_paginator().page_size(1000));
    let read =
        |types: Vec<InstanceTypeInfo>| types.iter().filter_map(|info| Some((shape(info)?, abilities(info)))).collect();
    let (described, offerings): (Vec<(Shape, Abilities)>, _) = tokio::try_join!(
        account.list("DescribeInstanceTypes", types.send(), |page| page.instance_types.map(read)),
        account.list("DescribeInstanceTypeOfferings", offerings.send(), |page| page.instance_type_offerings),
    )?;
    let (abilities, mut shapes): (_, Vec<Shape>) =
        described.into_iter().map(|(shape, abilities)| ((shape.name.clone(), abilities), shape)).unzip();
    let mut zones: HashMap<String, BTreeSet<String>> = HashMap::new();
    for offering in offerings {
        if let (Some(instance_type), Some(zone)) = (offering.instance_type, offering.location) {
            zones.entry(instance_type.to_string()).or_default().insert(zone);
        }
    }
    for shape in &mut shapes {
        shape.zones.extend(zones.remove(&shape.name).unwrap_or_default());
    }
    shapes.retain(|shape| !shape.zones.is_empty());
    shapes.sort_by(|a, b| a.name.cmp(&b.name));
    if shapes.is_empty() {
        let message = format!("EC2 lists no instance type in {}", account.region);
        return Err(CallError { code: String::new(), message, is_definite: false });
    }
    Ok(Offered { shapes, abilities })
}

fn abilities(info: &InstanceTypeInfo) -> Abilities {
    let strategies = info.placement_group_info().map(|it| it.supported_strategies()).unwrap_or_default();
    Abilities {
        has_ena: info.network_info().and_then(NetworkInfo::ena_support) != Some(&EnaSupport::Unsupported),
        placement_strategies: strategies.iter().map(ToString::to_string).collect(),
    }
}

/// `None` for a type that cannot be a Linux node, or whose description lacks an essential.
fn shape(info: &InstanceTypeInfo) -> Option<Shape> {
    let (name, network) = (info.instance_type()?.to_string(), info.network_info()?);
    let arch = info.processor_info()?.supported_architectures().iter().find_map(|arch| match arch {
        ArchitectureType::X8664 => Some("amd64"),
        ArchitectureType::Arm64 => Some("arm64"),
        _ => None,
    })?;
    let card =
        network.network_cards().iter().find(|card| card.network_card_index == network.default_network_card_index);
    let gpu = info.gpu_info().and_then(|gpus| gpus.gpus().first());
    let positive = |value: Option<i64>| value.filter(|value| *value > 0);
    let mut shape = Shape {
        arch: arch.to_owned(),
        vcpu: positive(info.v_cpu_info()?.default_v_cpus.map(i64::from))?,
        memory_mib: positive(info.memory_info()?.size_in_mib)?,
        gpus: count(gpu.and_then(|gpu| gpu.count)),
        gpu_manufacturer: word(gpu.and_then(|gpu| gpu.manufacturer())),
        gpu_name: word(gpu.and_then(|gpu| gpu.name())),
        max_enis: positive(card?.maximum_network_interfaces.map(i64::from))?,
        ipv4_per_eni: positive(network.ipv4_addresses_per_interface.map(i64::from))?,
        details: Details {
            gpu_memory_mib: count(gpu.and_then(|gpu| gpu.memory_info()?.size_in_mib)),
            ..details(info, network)
        },
        name,
        ..Default::default()
    };
    shape.details.branch_enis = branch_interfaces(&shape);
    Some(shape)
}

fn details(info: &InstanceTypeInfo, network: &NetworkInfo) -> Details {
    let processor = info.processor_info();
    let store = info.instance_storage_info().filter(|it| it.nvme_support() != Some(&EphemeralNvmeSupport::Unsupported));
    let ebs = info.ebs_info().filter(|ebs| ebs.ebs_optimized_support() == Some(&EbsOptimizedSupport::Default));
    let mut details = Details {
        cpu_manufacturer: word(processor.and_then(|processor| processor.manufacturer())),
        cpu_mhz: thousands(processor.and_then(|processor| processor.sustained_clock_speed_in_ghz).unwrap_or(0.0)),
        hypervisor: word(info.hypervisor().map(|hypervisor| hypervisor.as_str())),
        encryption_in_transit: network.encryption_in_transit_supported.unwrap_or(false).to_string(),
        local_nvme_gb: store.and_then(|store| store.total_size_in_gb).unwrap_or(0),
        ebs_mbps: count(ebs.and_then(|ebs| ebs.ebs_optimized_info()?.maximum_bandwidth_in_mbps)),
        network_mbps: thousands(gigabits(network)),
        efa_interfaces: count(network.efa_info().and_then(|efa| efa.maximum_efa_interfaces)),
        nested_virtualization: processor.is_some_and(|processor| {
            processor.supported_features().contains(&SupportedAdditionalProcessorFeature::NestedVirtualization)
        }),
        on_demand_only: !info.supported_usage_classes().contains(&UsageClassType::Spot),
        ..Default::default()
    };
    if let Some(neuron) = info.neuron_info().and_then(|neuron| neuron.neuron_devices().first()) {
        details.accelerator_name = word(neuron.name());
        details.accelerator_manufacturer = "aws".to_owned();
        details.accelerators = count(neuron.count);
        details.neuron_cores = count(neuron.count) * count(neuron.core_info().and_then(|cores| cores.count));
    } else if let Some(device) = info.inference_accelerator_info().and_then(|all| all.accelerators().first()) {
        details.accelerator_name = word(device.name());
        details.accelerator_manufacturer = word(device.manufacturer());
        details.accelerators = count(device.count);
    }
    details
}

/// The stated speed if it is sustained, such as `4x 100 Gigabit`, since several cards may share
/// it. Otherwise the baseline.
fn gigabits(network: &NetworkInfo) -> f64 {
    let stated = network.network_performance().and_then(|text| text.strip_suffix(" Gigabit"));
    let stated = stated.and_then(|text| text.split("x ").map(|factor| factor.parse::<f64>().ok()).product());
    stated.unwrap_or_else(|| network.network_cards().iter().filter_map(|card| card.baseline_bandwidth_in_gbps).sum())
}

fn thousands(value: f64) -> i64 {
    (value * 1000.0).round() as i64
}

fn count(value: Option<i32>) -> i64 {
    value.unwrap_or(0).max(0).into()
}

/// A label value, or nothing: one that is invalid would get the claim refused.
fn word(text: Option<&str>) -> String {
    let word = text.unwrap_or_default().to_lowercase().replace(' ', "-");
    if labels::is_valid_value(&word) { word } else { String::new() }
}
