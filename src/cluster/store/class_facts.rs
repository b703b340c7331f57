//! Reduces each EC2NodeClass to plain facts as it is stored, so that no decision has to know EC2.

use std::collections::HashMap;
use std::sync::Arc;

use kube::ResourceExt;
use tenon_api::EC2NodeClass;
use tenon_ec2::allocatable::EFA;
use tenon_ec2::node_class::ReservationState;
use tenon_ec2::user_data;
use tenon_model::{ClassFacts, FactsCache, digests};

use super::table::Index;

#[derive(Clone, Default)]
pub struct FactsByClass(HashMap<String, Arc<ClassFacts>>);

impl FactsByClass {
    pub fn of(&self, class: &str) -> Option<&Arc<ClassFacts>> {
        self.0.get(class)
    }

    pub(crate) fn for_pool(&self, class: Option<&Arc<EC2NodeClass>>) -> FactsCache {
        let stored = class.and_then(|class| Some((class.clone(), self.of(&class.name_any())?.clone())));
        FactsCache { stored, derive: facts }
    }
}

impl Index<EC2NodeClass> for FactsByClass {
    fn add(&mut self, class: &Arc<EC2NodeClass>) {
        self.0.insert(class.name_any(), Arc::new(facts(class)));
    }

    fn remove(&mut self, class: &EC2NodeClass) {
        self.0.remove(&class.name_any());
    }
}

fn facts(class: &EC2NodeClass) -> ClassFacts {
    let status = class.status.clone().unwrap_or_default();
    let mut karpenter_hashes = class.annotations().clone();
    karpenter_hashes.retain(|key, _| key.starts_with(digests::KARPENTERS_OF_CLASS));
    ClassFacts {
        name: class.name_any(),
        generation: class.metadata.generation.unwrap_or(0),
        digest: digests::of_class(class),
        karpenter_hashes,
        images: status.amis.into_iter().map(|image| image.id).collect(),
        subnets: status.subnets.into_iter().map(|subnet| subnet.id).collect(),
        security_groups: status.security_groups.into_iter().map(|group| group.id).collect(),
        sysctls: user_data::allowed_sysctls(&class.spec),
        has_placement_group: class.spec.placement_group_selector.is_some(),
        expiring_reservations: (status.capacity_reservations.into_iter())
            .filter_map(|it| (it.state == ReservationState::Expiring).then_some(it.id))
            .collect(),
        optional_devices: if class.spec.network_interfaces.is_empty() { &[EFA] } else { &[] },
        instance_profile: class.spec.role.as_ref().and(status.instance_profile),
    }
}
