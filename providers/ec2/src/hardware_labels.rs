//! The well-known labels of an instance type.

use tenon_provider::{Labels, labels};

use crate::Shape;

const PREFIX: &str = "karpenter.k8s.aws/instance-";

/// Every well-known key in the `karpenter.k8s.aws` domain.
pub fn label_keys() -> Vec<String> {
    const OTHERS: [&str; 6] = [
        "ec2nodeclass",
        "capacity-reservation-id",
        "capacity-reservation-type",
        "capacity-reservation-interruptible",
        "placement-group-id",
        "placement-group-partition",
    ];
    let of_instance = instance_facts(&Shape::default()).map(|(suffix, _)| format!("{PREFIX}{suffix}"));
    of_instance.into_iter().chain(OTHERS.map(|name| format!("karpenter.k8s.aws/{name}"))).collect()
}

/// The labels that the hardware alone decides.
pub fn shape_labels(shape: &Shape) -> Labels {
    instance_facts(shape)
        .into_iter()
        // Karpenter gives bare metal this label with an empty value.
        .filter(|(suffix, value)| !value.is_empty() || (*suffix == "hypervisor" && shape.is_metal()))
        .map(|(suffix, value)| (format!("{PREFIX}{suffix}"), value))
        .chain([(labels::INSTANCE_TYPE.to_owned(), shape.name.clone()), (labels::ARCH.to_owned(), shape.arch.clone())])
        .collect()
}

/// Label suffixes with their values, which are empty where the label does not apply.
fn instance_facts(shape: &Shape) -> [(&'static str, String); 22] {
    let (family, size) = shape.name.split_once('.').unwrap_or_default();
    let (category, generation) = category_and_generation(family).unwrap_or_default();
    let details = &shape.details;
    let number = |value: i64| if value > 0 { value.to_string() } else { String::new() };
    let accelerator_maker = if details.neuron_cores > 0 { "aws" } else { &details.accelerator_manufacturer };
    // A type with a fraction of a GPU counts 0, and still needs the image that has the driver.
    let gpu_count = if shape.gpu_name.is_empty() { number(shape.gpus) } else { shape.gpus.to_string() };
    [
        ("category", category.to_owned()),
        ("family", family.to_owned()),
        ("generation", generation.to_owned()),
        ("size", size.to_owned()),
        ("cpu", number(shape.vcpu)),
        ("cpu-manufacturer", details.cpu_manufacturer.clone()),
        ("cpu-sustained-clock-speed-mhz", number(details.cpu_mhz)),
        ("memory", number(shape.memory_mib)),
        ("ebs-bandwidth", number(details.ebs_mbps)),
        ("network-bandwidth", number(details.network_mbps)),
        ("local-nvme", number(details.local_nvme_gb)),
        ("hypervisor", details.hypervisor.clone()),
        ("encryption-in-transit-supported", details.encryption_in_transit.clone()),
        ("capability-flex", family.contains("-flex").to_string()),
        ("tenancy", "default".to_owned()),
        ("gpu-name", shape.gpu_name.clone()),
        ("gpu-manufacturer", shape.gpu_manufacturer.clone()),
        ("gpu-count", gpu_count),
        ("gpu-memory", number(details.gpu_memory_mib)),
        ("accelerator-name", details.accelerator_name.clone()),
        ("accelerator-manufacturer", accelerator_maker.to_owned()),
        ("accelerator-count", number(details.accelerators)),
    ]
}

/// `m7i-flex` is category `m`, generation 7. In `u-6tb1` the memory size comes in between.
fn category_and_generation(family: &str) -> Option<(&str, &str)> {
    let (category, rest) = family.split_at(family.find(|c: char| !c.is_ascii_lowercase())?);
    let rest = if rest.starts_with('-') { rest.split_once("tb")?.1 } else { rest };
    let generation = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    (!generation.is_empty()).then_some((category, generation))
}
