//! The allocatable that a class's nodes really reported, which replaces the estimate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tenon_api::{EC2NodeClass, keys};
use tenon_provider::{InstanceType, Resources};

use crate::pod::sysctls;

/// Stored as JSON in an annotation on the class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedAllocatable {
    /// An edit to the class may change any figure, so they hold for one generation.
    generation: i64,
    /// A digest of the class's images, as another image may change any figure too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    images: Option<String>,
    types: BTreeMap<String, Allocatable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Allocatable {
    millicores: i64,
    memory: i64,
    pods: i64,
    storage: i64,
    /// A node shows these only where the VPC CNI is set up for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    branches: Option<i64>,
}

const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";

impl ObservedAllocatable {
    pub fn of(class: &EC2NodeClass) -> Self {
        let generation = class.metadata.generation.unwrap_or(0);
        let stored = class
            .annotations()
            .get(keys::OBSERVED_ALLOCATABLE)
            .and_then(|text| serde_json::from_str::<Self>(text).ok());
        let ids: BTreeSet<&str> = class.status.iter().flat_map(|it| &it.amis).map(|image| image.id.as_str()).collect();
        let images = Some(sysctls::digest(&Vec::from_iter(ids).join(",")).to_string());
        let holds =
            |stored: &Self| stored.generation == generation && (stored.images.is_none() || stored.images == images);
        let types = stored.filter(holds).map(|stored| stored.types).unwrap_or_default();
        Self { generation, images, types }
    }

    /// Keeps the lowest figures seen, since machines of one type differ by a few pages.
    pub fn record(&mut self, instance_type: &str, real: &Resources) {
        let branches = Some(real.get(POD_ENI)).filter(|count| *count > 0);
        let seen =
            Allocatable { millicores: real.cpu, memory: real.memory, pods: real.pods, storage: real.storage, branches };
        let known = self.types.entry(instance_type.to_owned()).or_insert(seen);
        known.millicores = known.millicores.min(seen.millicores);
        known.memory = known.memory.min(seen.memory);
        known.pods = known.pods.min(seen.pods);
        known.storage = known.storage.min(seen.storage);
        known.branches = known.branches.into_iter().chain(branches).min();
    }

    pub fn corrected(&self, instance_type: &str, estimate: &Resources) -> Resources {
        let mut allocatable = estimate.clone();
        if let Some(real) = self.types.get(instance_type) {
            (allocatable.cpu, allocatable.memory) = (real.millicores, real.memory);
            (allocatable.pods, allocatable.storage) = (real.pods, real.storage);
            real.branches.into_iter().for_each(|count| allocatable.set(POD_ENI, count));
        }
        allocatable
    }

    /// The types take megabytes, so they are copied only if one of them changes.
    pub fn correct_all(&self, types: &mut Arc<[InstanceType]>, estimates: &[Resources]) {
        for (index, estimate) in estimates.iter().enumerate() {
            let allocatable = self.corrected(&types[index].name, estimate);
            if types[index].allocatable != allocatable {
                Arc::make_mut(types)[index].allocatable = allocatable;
            }
        }
    }
}
