//! The kinds of dynamic resource allocation, and the devices that drivers publish.
//!
//! They are read as JSON, since the oldest Kubernetes that Tenon supports has no types for their `v1`.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tenon_api::profile_devices::Attribute;
use tenon_model::{FieldError, NodeSelector};
use tenon_provider::quantity;

use super::device_selector::{Seen, Selector, Verdict, Verdicts, selectors};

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
kind!(ResourceClaimTemplate, "resourceclaimtemplates", NamespaceResourceScope);

/// A quantity, in thousandths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Quantity")]
pub(crate) struct Amount(pub i64);

impl TryFrom<Quantity> for Amount {
    type Error = quantity::QuantityError;

    fn try_from(text: Quantity) -> Result<Self, Self::Error> {
        quantity::parse_milli(&text.0).map(Self)
    }
}

pub(super) fn read<T: for<'a> Deserialize<'a> + Default>(value: &Value, path: &[&str]) -> Result<T, FieldError> {
    let read = serde_path_to_error::deserialize::<_, Option<T>>(value).map_err(|error| FieldError::new(path, error));
    read.map(Option::unwrap_or_default)
}

/// One that is absent reaches every node.
pub(super) fn reach(selector: Option<&core::NodeSelector>, path: &[&str]) -> Result<NodeSelector, FieldError> {
    let mut reach = NodeSelector::default();
    selector.map_or(Ok(()), |selector| reach.require_any(selector)).map_err(|error| error.under(path))?;
    Ok(reach)
}

#[derive(Debug, PartialEq)]
pub struct ClassRow {
    /// The extended resource that it supplies, or empty.
    pub(crate) resource: String,
    pub(crate) selectors: Vec<Selector>,
}

impl ClassRow {
    pub(super) fn of(DeviceClass { spec, .. }: &DeviceClass) -> Self {
        let resource = spec["extendedResourceName"].as_str().unwrap_or_default().to_owned();
        Self { resource, selectors: selectors(&spec["selectors"]) }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Device {
    #[serde(skip)]
    pub driver: String,
    #[serde(skip)]
    pub pool: String,
    pub name: String,
    pub attributes: BTreeMap<String, Attribute>,
    pub capacity: BTreeMap<String, Capacity>,
    pub allow_multiple_allocations: bool,
    pub consumes_counters: Vec<CounterSet>,
    taints: Vec<Value>,
    #[serde(skip)]
    pub verdicts: Verdicts,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Capacity {
    pub value: Amount,
    request_policy: RequestPolicy,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestPolicy {
    default: Option<Amount>,
    valid_values: Vec<Amount>,
    valid_range: BTreeMap<String, Amount>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct CounterSet {
    #[serde(alias = "counterSet")]
    pub name: String,
    pub counters: BTreeMap<String, Capacity>,
}

impl Capacity {
    /// What a share takes, once the policy has rounded it up. `None` if the policy allows none so large.
    pub fn taken_by(&self, asked: Option<Amount>) -> Option<i64> {
        let RequestPolicy { default, valid_values, valid_range } = &self.request_policy;
        let Some(Amount(asked)) = asked else { return Some(default.unwrap_or(self.value).0) };
        if !valid_values.is_empty() {
            return valid_values.iter().map(|value| value.0).filter(|value| *value >= asked).min();
        }
        let [least, step, most] = ["min", "step", "max"].map(|key| valid_range.get(key).map(|amount| amount.0));
        let (least, step) = (least.unwrap_or(0), step.unwrap_or(1).max(1));
        let taken = asked.max(least).checked_add(least.saturating_sub(asked.max(least)).rem_euclid(step))?;
        most.is_none_or(|most| taken <= most).then_some(taken)
    }
}

impl Device {
    /// A name with no domain is in its driver's.
    pub fn qualify<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.driver, name))
    }

    pub fn find<'a, T>(&self, among: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
        among.iter().find(|(known, _)| self.qualify(known) == self.qualify(name)).map(|(_, found)| found)
    }

    pub fn passes(&self, selector: &Selector) -> Verdict {
        self.verdicts.get(selector, || {
            let attributes = self.attributes.iter().map(|(name, value)| (self.qualify(name), value)).collect();
            let capacity = self.capacity.iter().map(|(name, it)| (self.qualify(name), it.value.0)).collect();
            Seen { driver: &self.driver, is_shared: self.allow_multiple_allocations, attributes, capacity }
                .evaluate(selector)
        })
    }

    pub fn passes_all<'a>(&self, selectors: impl IntoIterator<Item = &'a Selector>) -> bool {
        selectors.into_iter().all(|selector| self.passes(selector) == Ok(true))
    }

    pub fn id(&self) -> [&str; 3] {
        [&self.driver, &self.pool, &self.name]
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Slice {
    pub(crate) driver: String,
    pub(crate) pool: SlicePool,
    /// The node that owns it.
    pub(crate) node: Option<String>,
    /// For one that no node owns.
    pub(crate) reach: NodeSelector,
    /// Less those that are tainted, or that each select their own nodes.
    pub(crate) devices: Vec<Arc<Device>>,
    pub(crate) counters: Vec<CounterSet>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SlicePool {
    pub name: String,
    pub generation: i64,
    pub resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: String,
    pool: SlicePool,
    node_name: Option<String>,
    node_selector: Option<core::NodeSelector>,
    per_device_node_selection: bool,
    devices: Vec<Device>,
    shared_counters: Vec<CounterSet>,
}

impl Slice {
    pub(crate) fn parse(spec: &Value) -> Result<Self, FieldError> {
        let spec: SliceSpec = read(spec, &["spec"])?;
        let is_usable = |device: &Device| {
            !spec.per_device_node_selection && device.taints.iter().all(|taint| taint["effect"] == "None")
        };
        let place =
            |device: Device| Arc::new(Device { driver: spec.driver.clone(), pool: spec.pool.name.clone(), ..device });
        Ok(Self {
            devices: spec.devices.into_iter().filter(is_usable).map(place).collect(),
            reach: reach(spec.node_selector.as_ref(), &["spec", "nodeSelector"])?,
            node: spec.node_name.filter(|name| !name.is_empty()),
            counters: spec.shared_counters,
            driver: spec.driver,
            pool: spec.pool,
        })
    }
}
