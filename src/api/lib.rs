//! The custom resources that Tenon serves, and the keys that it writes on other objects.

pub mod capacity_buffer;
pub mod discount;
pub mod duration;
pub mod history;
pub mod keys;
pub mod node_claim;
pub mod node_overlay;
pub mod node_pool;
pub mod node_profile;
pub mod orders;
pub mod profile_devices;
mod requirement;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::CustomResourceExt;

pub use capacity_buffer::CapacityBuffer;
pub use discount::Discount;
pub use node_claim::NodeClaim;
pub use node_overlay::NodeOverlay;
pub use node_pool::NodePool;
pub use node_profile::NodeProfile;
pub use orders::{Pause, ZoneAvoidance};
pub use profile_devices::ProfileWithDevices;
pub use requirement::{Operator, Requirement};
pub use tenon_ec2::{EC2NodeClass, EC2NodeClassStatus};

/// Whatever launches the nodes of these classes.
pub type Cloud = dyn tenon_provider::Provider<Class = EC2NodeClass, ClassStatus = EC2NodeClassStatus>;

/// Those that the controller cannot start without.
pub fn crds() -> [CustomResourceDefinition; 4] {
    [NodePool::crd(), NodeClaim::crd(), EC2NodeClass::crd(), ProfileWithDevices::crd()]
}

pub fn all_crds() -> Vec<CustomResourceDefinition> {
    let optional = [CapacityBuffer::crd(), NodeOverlay::crd(), Discount::crd(), Pause::crd(), ZoneAvoidance::crd()];
    crds().into_iter().chain(optional).collect()
}

/// A reference that makes the owner's foreground deletion wait for its dependent.
pub fn as_owner(owner: &impl kube::Resource<DynamicType = ()>) -> Option<OwnerReference> {
    Some(OwnerReference { block_owner_deletion: Some(true), ..owner.owner_ref(&())? })
}

/// The list with or without one finalizer.
pub fn with_finalizer(finalizers: &[String], finalizer: &str, present: bool) -> Vec<String> {
    let mut finalizers = finalizers.to_vec();
    if !present {
        finalizers.retain(|known| known != finalizer);
    } else if !finalizers.iter().any(|known| known == finalizer) {
        finalizers.push(finalizer.to_owned());
    }
    finalizers
}
