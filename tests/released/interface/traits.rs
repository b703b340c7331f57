//! The traits that a caller may implement, and the kinds that a `Cluster` takes in.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use tenon::api::{EC2NodeClass, NodeClaim, NodePool, NodeProfile, Requirement};
use tenon::cluster::{Cluster, FieldError, NodeLabels};
use tenon_provider::{Batch, Instance, LaunchRequest, Launched, Message, Provider, ProviderError, ResolvedClass};

struct Callers;

impl NodeLabels for Callers {
    fn label(&self, _: &str) -> Option<&str> {
        None
    }
}

/// Only the required methods, so that no other can come to be required.
#[async_trait]
impl Provider for Callers {
    type Class = u8;
    type ClassStatus = u16;

    async fn resolve(&self, _: &u8) -> Result<ResolvedClass<u16>, ProviderError> {
        unreachable!()
    }

    async fn launch(&self, _: &u8, _: &LaunchRequest) -> Result<Instance, ProviderError> {
        unreachable!()
    }

    async fn list(&self) -> Result<Vec<Instance>, ProviderError> {
        unreachable!()
    }

    async fn get(&self, _: &str) -> Result<Option<Instance>, ProviderError> {
        unreachable!()
    }

    async fn terminate(&self, _: &str) -> Result<(), ProviderError> {
        unreachable!()
    }
}

async fn provided_methods(
    provider: &dyn Provider<Class = u8, ClassStatus = u16>,
    request: &LaunchRequest,
    batch: &Batch,
) {
    let _: fn(&Callers, &Requirement) -> bool = NodeLabels::satisfies;
    let _: (Duration, bool) = (provider.refresh_interval(), provider.merges_launches());
    let _: Launched = provider.launch_batch(&0, request, batch).await;
    let _: Result<Vec<Message>, ProviderError> = provider.receive().await;
    let _: [Result<(), ProviderError>; 4] = [
        provider.release(&0).await,
        provider.name("", "").await,
        provider.tidy().await,
        provider.acknowledge("").await,
    ];
}

fn observed_kinds() {
    macro_rules! observes {
        ($($kind:ty),*) => {$(
            let _: fn(&mut Cluster, $kind) -> Result<bool, FieldError> = Cluster::observe::<$kind>;
            let _: fn(&mut Cluster, &$kind) -> bool = Cluster::observe_deletion::<$kind>;
        )*};
    }
    observes!(core::Pod, core::Node, core::Namespace, core::LimitRange, DaemonSet, RuntimeClass, PriorityClass);
    observes!(core::PersistentVolume, core::PersistentVolumeClaim, CSINode, StorageClass, VolumeAttachment);
    observes!(PodDisruptionBudget, NodeClaim, NodePool, NodeProfile, EC2NodeClass);
}
