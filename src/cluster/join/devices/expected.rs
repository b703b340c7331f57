//! The devices that each pool's new nodes are expected to have: the catalog's GPUs, and what profiles declare.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::profile_devices::DeclaredDevices;
use tenon_ec2::gpus;
use tenon_model::{FieldError, Pool};
use tenon_provider::InstanceType;

use crate::store::Cluster;
use crate::store::devices::Slice;
use crate::store::memo::Same;

#[derive(Default)]
pub(super) struct Expected {
    /// Each set of slices that some type has.
    pub machines: Vec<Vec<Slice>>,
    /// For each pool, by the name of a type, its position among those.
    pub of_pools: Vec<HashMap<String, usize>>,
}

fn spec_of(declared: &DeclaredDevices, group: usize) -> Value {
    let capacity: BTreeMap<_, _> =
        declared.capacity.iter().map(|(name, value)| (name, json!({"value": value}))).collect();
    let device = |index: u8| {
        json!({
            "name": format!("{group}-{index}"), "attributes": declared.attributes, "capacity": capacity,
            "allowMultipleAllocations": declared.allow_multiple_allocations,
        })
    };
    json!({"driver": declared.driver, "devices": (0..declared.count).map(device).collect::<Value>()})
}

pub(in crate::join) fn slice_of(declared: &DeclaredDevices) -> Result<Slice, FieldError> {
    Slice::parse(&spec_of(declared, 0))
}

impl Expected {
    pub fn of(cluster: &Cluster, pools: &[Pool]) -> Arc<Self> {
        let declared = |pool: &Pool| {
            let profiles = cluster.profiles.values().filter(|profile| profile.spec.node_pools.contains(&pool.name));
            profiles
                .filter_map(|profile| cluster.declared_devices.get(&profile.name_any()))
                .flatten()
                .cloned()
                .collect()
        };
        let inputs: Vec<(_, Vec<DeclaredDevices>)> =
            pools.iter().map(|it| (Same(it.instance_types.clone()), declared(it))).collect();
        cluster.memos.get(inputs, |inputs| Arc::new(Self::new(inputs)))
    }

    fn new(pools: &[(Same<[InstanceType]>, Vec<DeclaredDevices>)]) -> Self {
        let (mut expected, mut positions) = (Self::default(), HashMap::new());
        for (pool, (types, declared)) in pools.iter().enumerate() {
            let mut of_types = HashMap::new();
            for known in types.iter() {
                let has = |at: &usize| {
                    declared[*at].requirements.iter().all(|it| it.allows(known.labels.get(&it.key).map(String::as_str)))
                };
                let own: Vec<usize> = (0..declared.len()).filter(has).collect();
                // What a user says of the GPUs takes the place of the catalog's word.
                let mut gpus = gpus::devices(&known.labels);
                gpus.retain(|_| own.iter().all(|at| declared[*at].driver != gpus::DRIVER));
                if own.is_empty() && gpus.is_empty() {
                    continue;
                }
                let (gpus, key) = (json!({"driver": gpus::DRIVER, "devices": gpus}), own.first().map(|_| pool));
                let position = positions.entry((key, own.clone(), gpus.to_string())).or_insert_with(|| {
                    let specs = own.iter().map(|at| spec_of(&declared[*at], *at)).chain([gpus]);
                    expected.machines.push(specs.filter_map(|spec| Slice::parse(&spec).ok()).collect());
                    expected.machines.len() - 1
                });
                of_types.insert(known.name.clone(), *position);
            }
            expected.of_pools.push(of_types);
        }
        expected
    }
}
