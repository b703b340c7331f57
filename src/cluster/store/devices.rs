//! The kinds of dynamic resource allocation, reduced to what an extended resource needs of them.
//!
//! They are read as JSON, since the oldest Kubernetes that Tenon supports has no types for their `v1`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// On a claim that the scheduler made for a pod's extended resources, which its requests count already.
const FOR_EXTENDED_RESOURCES: &str = "resource.kubernetes.io/extended-resource-claim";

macro_rules! kind {
    ($name:ident, $plural:literal, $scope:ty) => {
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            pub api_version: String,
            pub kind: String,
            pub metadata: ObjectMeta,
            pub spec: Value,
            pub status: Value,
        }

        impl k8s_openapi::Resource for $name {
            const API_VERSION: &str = "resource.k8s.io/v1";
            const GROUP: &str = "resource.k8s.io";
            const KIND: &str = stringify!($name);
            const VERSION: &str = "v1";
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $name {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

kind!(DeviceClass, "deviceclasses", ClusterResourceScope);
kind!(ResourceSlice, "resourceslices", ClusterResourceScope);
kind!(ResourceClaim, "resourceclaims", NamespaceResourceScope);

/// Its driver, its pool and its name.
pub(crate) type DeviceId = [String; 3];

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[derive(Debug, PartialEq)]
pub struct SuppliedResource {
    /// Empty for a class that supplies none.
    pub(crate) name: String,
    selectors: Vec<String>,
}

impl SuppliedResource {
    pub(super) fn of(class: &DeviceClass) -> Self {
        let selectors = items(&class.spec["selectors"]).map(|selector| text(&selector["cel"]["expression"]));
        Self { name: text(&class.spec["extendedResourceName"]), selectors: selectors.collect() }
    }

    /// Selectors are not evaluated. Drivers' own classes name the driver in theirs.
    pub(crate) fn is_from(&self, driver: &str) -> bool {
        let mut literals = self.selectors.iter().flat_map(|selector| selector.split(['"', '\'']));
        self.selectors.is_empty() || literals.any(|literal| literal == driver)
    }
}

#[derive(Debug, PartialEq)]
pub struct DeviceSlice {
    pub(crate) node: String,
    pub(crate) devices: Vec<DeviceId>,
}

impl DeviceSlice {
    pub(super) fn of(ResourceSlice { spec, .. }: &ResourceSlice) -> Self {
        let id = |device: &Value| [&spec["driver"], &spec["pool"]["name"], &device["name"]].map(text);
        Self { node: text(&spec["nodeName"]), devices: items(&spec["devices"]).map(id).collect() }
    }
}

#[derive(Debug, PartialEq)]
pub struct AllocatedDevices(pub(crate) Vec<DeviceId>);

impl AllocatedDevices {
    pub(super) fn of(claim: &ResourceClaim) -> Self {
        let is_counted = claim.metadata.annotations.iter().any(|all| all.contains_key(FOR_EXTENDED_RESOURCES));
        let results = items(&claim.status["allocation"]["devices"]["results"]);
        let taken = results.filter(|result| !is_counted && result["adminAccess"] != true);
        Self(taken.map(|result| ["driver", "pool", "device"].map(|field| text(&result[field]))).collect())
    }
}
