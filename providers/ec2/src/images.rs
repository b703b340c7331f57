//! Which images an alias stands for, and which of those found a class uses.
//!
//! Any difference from Karpenter's choice would be drift to one of the two controllers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::NodeSelectorRequirement;

use crate::node_class::Ami;

const GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";
const ACCELERATOR_COUNT: &str = "karpenter.k8s.aws/instance-accelerator-count";

/// The machines of its architecture that an image is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variant {
    Any,
    Standard,
    Nvidia,
    Neuron,
}

/// An image that a selector term found, for one of its variants.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub id: String,
    pub name: Option<String>,
    pub arch: &'static str,
    pub variant: Variant,
    /// In Unix seconds.
    pub created: i64,
    pub is_deprecated: bool,
}

/// The SSM parameters that may hold an alias's images, on Kubernetes 1.`minor`.
pub fn parameters(alias: &str, minor: u32) -> Result<Vec<(String, Variant)>, String> {
    use Variant::{Neuron, Nvidia, Standard};
    let (family, version) = alias.split_once('@').unwrap_or((alias, "latest"));
    let eks = |line: String, pinned: String| {
        let release =
            if version == "latest" { "recommended".to_owned() } else { format!("{pinned}-1.{minor}-{version}") };
        format!("/aws/service/eks/optimized-ami/1.{minor}/{line}/{release}/image_id")
    };
    let al2023 = |arch: &str, name: &str| {
        eks(format!("amazon-linux-2023/{arch}/{name}"), format!("amazon-eks-node-al2023-{arch}-{name}"))
    };
    let al2 = |suffix: &str| eks(format!("amazon-linux-2{suffix}"), format!("amazon-eks{suffix}-node"));
    let bottlerocket = |arch: &str, suffix: &str| {
        let release = version.trim_start_matches('v');
        format!("/aws/service/bottlerocket/aws-k8s-1.{minor}{suffix}/{arch}/{release}/image_id")
    };
    match family {
        "al2023" => Ok(vec![
            (al2023("x86_64", "standard"), Standard),
            (al2023("x86_64", "nvidia"), Nvidia),
            (al2023("x86_64", "neuron"), Neuron),
            (al2023("arm64", "standard"), Standard),
            (al2023("arm64", "nvidia"), Nvidia),
        ]),
        "al2" if minor > 32 => Err(format!("AL2 images end at Kubernetes 1.32, and the cluster runs 1.{minor}")),
        "al2" => Ok(vec![(al2(""), Standard), (al2("-arm64"), Standard), (al2("-gpu"), Nvidia), (al2("-gpu"), Neuron)]),
        "bottlerocket" => Ok(vec![
            (bottlerocket("x86_64", ""), Standard),
            (bottlerocket("x86_64", ""), Neuron),
            (bottlerocket("x86_64", "-nvidia"), Nvidia),
            (bottlerocket("arm64", ""), Standard),
            (bottlerocket("arm64", "-nvidia"), Nvidia),
        ]),
        "windows2025" if minor < 35 => {
            Err(format!("Windows 2025 needs Kubernetes 1.35, and the cluster runs 1.{minor}"))
        }
        "windows2019" | "windows2022" | "windows2025" => {
            let name = format!("Windows_Server-{}-English-Core-EKS_Optimized", family.trim_start_matches("windows"));
            Ok(vec![(format!("/aws/service/ami-windows-latest/{name}-1.{minor}/image_id"), Variant::Any)])
        }
        _ => Err(format!("the alias {alias} is not supported")),
    }
}

/// For each architecture and variant the newest image, a deprecated one only if there is no other.
pub fn choose(mut candidates: Vec<Candidate>) -> Vec<Ami> {
    candidates
        .sort_by_key(|image| (!image.is_deprecated, image.created, image.name.clone(), Reverse(image.id.clone())));
    let best: BTreeMap<_, Candidate> =
        candidates.into_iter().map(|image| ((image.arch, image.variant), image)).collect();
    let mut best: Vec<Candidate> = best.into_values().collect();
    best.sort_by_key(|image| (Reverse(image.created), image.id.clone()));
    best.into_iter().map(Candidate::into_status).collect()
}

impl Candidate {
    fn into_status(self) -> Ami {
        let demands: &[(&str, &str)] = match self.variant {
            Variant::Any => &[],
            Variant::Standard => &[(ACCELERATOR_COUNT, "DoesNotExist"), (GPU_COUNT, "DoesNotExist")],
            Variant::Nvidia => &[(GPU_COUNT, "Exists")],
            Variant::Neuron => &[(ACCELERATOR_COUNT, "Exists")],
        };
        let mut image = Ami::for_arch(self.id, self.name, self.arch);
        image.deprecated = self.is_deprecated.then_some(true);
        image.requirements.extend(demands.iter().map(|(key, operator)| NodeSelectorRequirement {
            key: (*key).to_owned(),
            operator: (*operator).to_owned(),
            values: None,
        }));
        image
    }
}
