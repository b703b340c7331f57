//! Karpenter's alpha kinds, which Tenon does not honour.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, Resource};

pub struct UnsupportedKind {
    group: &'static str,
    version: &'static str,
    pub name: &'static str,
    pub message: &'static str,
}

pub const KINDS: [UnsupportedKind; 2] = [
    UnsupportedKind {
        group: "karpenter.sh",
        version: "v1alpha1",
        name: "NodeOverlay",
        message: "this kind is not supported: prices and capacity are not adjusted",
    },
    UnsupportedKind {
        group: "autoscaling.x-k8s.io",
        version: "v1beta1",
        name: "CapacityBuffer",
        message: "this kind is not supported: no spare capacity is kept",
    },
];

impl UnsupportedKind {
    /// A cluster without its CRD has none.
    pub async fn list(&self, client: &Client) -> kube::Result<Vec<ObjectReference>> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, self.version, self.name));
        match Api::<DynamicObject>::all_with(client.clone(), &resource).list(&Default::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            listed => Ok(listed?.iter().map(|object| object.object_ref(&resource)).collect()),
        }
    }
}
