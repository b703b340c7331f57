//! The devices that NVIDIA's driver for dynamic resource allocation is expected to publish on an instance type.

use serde_json::{Value, json};
use tenon_provider::Labels;

pub const DRIVER: &str = "gpu.nvidia.com";

/// The catalog's name of a GPU, with its product name, its architecture and its compute capability.
const MODELS: [(&str, &str, &str, &str); 12] = [
    ("v100", "", "Volta", "7.0.0"),
    ("t4", "Tesla T4", "Turing", "7.5.0"),
    ("t4g", "NVIDIA T4G", "Turing", "7.5.0"),
    ("a100", "", "Ampere", "8.0.0"),
    ("a10g", "NVIDIA A10G", "Ampere", "8.6.0"),
    ("l4", "NVIDIA L4", "Ada Lovelace", "8.9.0"),
    ("l40s", "NVIDIA L40S", "Ada Lovelace", "8.9.0"),
    ("h100", "NVIDIA H100 80GB HBM3", "Hopper", "9.0.0"),
    ("h200", "NVIDIA H200", "Hopper", "9.0.0"),
    ("b200", "NVIDIA B200", "Blackwell", "10.0.0"),
    ("b300", "", "Blackwell", "10.3.0"),
    ("rtx-pro-server-6000", "NVIDIA RTX PRO 6000 Blackwell Server Edition", "Blackwell", "12.0.0"),
];
/// A ResourceSlice holds no more.
const MOST_DEVICES: u8 = 128;

/// As the items of a ResourceSlice's `devices`, from the labels of a type. What is not known is left out.
pub fn devices(labels: &Labels) -> Vec<Value> {
    let fact = |name: &str| labels.get(&format!("karpenter.k8s.aws/instance-gpu-{name}")).map(String::as_str);
    let count = fact("count").filter(|_| fact("manufacturer") == Some("nvidia")).and_then(|count| count.parse().ok());
    let device = |index: u8| {
        let mut device = json!({"name": format!("gpu-{index}"), "attributes": {"type": {"string": "gpu"}}});
        if let Some((_, product, architecture, capability)) = MODELS.iter().find(|model| fact("name") == Some(model.0))
        {
            device["attributes"]["architecture"] = json!({"string": architecture});
            device["attributes"]["cudaComputeCapability"] = json!({"version": capability});
            if !product.is_empty() {
                device["attributes"]["productName"] = json!({"string": product});
            }
        }
        if let Some(memory) = fact("memory") {
            device["capacity"] = json!({"memory": {"value": format!("{memory}Mi")}});
        }
        device
    };
    (0..count.unwrap_or(0).min(MOST_DEVICES)).map(device).collect()
}
