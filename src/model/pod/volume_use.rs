//! The volumes that a pod needs.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodSpec;

/// A volume that a pod needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VolumeUse {
    pub claim: String,
    /// Set when the claim is made from a template: its storage class, or `None` for the default.
    pub template: Option<Option<String>>,
}

impl VolumeUse {
    pub fn all_of(spec: &PodSpec, pod_name: &str) -> Vec<Self> {
        let volumes = spec.volumes.iter().flatten().filter_map(|volume| {
            match (&volume.persistent_volume_claim, &volume.ephemeral) {
                (Some(source), _) => Some(Self { claim: source.claim_name.clone(), template: None }),
                (_, Some(source)) => Some(Self {
                    claim: format!("{pod_name}-{}", volume.name),
                    template: Some(source.volume_claim_template.as_ref()?.spec.storage_class_name.clone()),
                }),
                _ => None,
            }
        });
        volumes.collect::<BTreeSet<_>>().into_iter().collect()
    }
}
