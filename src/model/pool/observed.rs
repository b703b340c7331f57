//! The allocatable that a class's nodes really reported, which replaces the estimate.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tenon_api::{EC2NodeClass, keys};
use tenon_provider::{InstanceType, Resources};

/// Stored as JSON in an annotation on the class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedAllocatable {
    /// An edit to the class may change any figure, so they hold for one generation.
    generation: i64,
    types: BTreeMap<String, Allocatable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Allocatable {
    millicores: i64,
    memory: i64,
    pods: i64,
    storage: i64,
}

impl ObservedAllocatable {
    pub fn of(class: &EC2NodeClass) -> Self {
        let generation = class.metadata.generation.unwrap_or(0);
        let stored = class
            .annotations()
            .get(keys::OBSERVED_ALLOCATABLE)
            .and_then(|text| serde_json::from_str::<Self>(text).ok());
        stored.filter(|stored| stored.generation == generation).unwrap_or(Self { generation, types: BTreeMap::new() })
    }

    /// Keeps the lowest figures seen, since machines of one type differ by a few pages.
    pub fn record(&mut self, instance_type: &str, real: &Resources) {
        let seen = Allocatable { millicores: real.cpu, memory: real.memory, pods: real.pods, storage: real.storage };
        let known = self.types.entry(instance_type.to_owned()).or_insert(seen);
        known.millicores = known.millicores.min(seen.millicores);
        known.memory = known.memory.min(seen.memory);
        known.pods = known.pods.min(seen.pods);
        known.storage = known.storage.min(seen.storage);
    }

    pub fn corrected(&self, instance_type: &str, estimate: &Resources) -> Resources {
        let mut allocatable = estimate.clone();
        if let Some(real) = self.types.get(instance_type) {
            (allocatable.cpu, allocatable.memory) = (real.millicores, real.memory);
            (allocatable.pods, allocatable.storage) = (real.pods, real.storage);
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
