//! `tenon.sh/v1alpha1` Discount: what an account really pays.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_provider::condition::Conditions;

use crate::requirement::Requirement;

/// Lower prices for some machines: for all of them, or as far as a commitment reaches.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenon.sh",
    version = "v1alpha1",
    kind = "Discount",
    category = "karpenter",
    status = "DiscountStatus",
    derive = "PartialEq",
    doc = "A negotiated discount, or this cluster's share of a Savings Plan or of Reserved Instances.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Used", type_ = "string", json_path = ".status.used"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct DiscountSpec {
    /// On the labels of the machine and its offering. None selects every machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub requirements: Vec<Requirement>,
    /// How much less than the live price is paid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<f64>,
    /// Dollars an hour by instance type, in place of the percentage. With no percentage, only these types count.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 5000))]
    pub rates: BTreeMap<String, f64>,
    /// What is paid whether it is used or not. It covers on-demand instances, at the rates above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commitment: Option<Commitment>,
    /// From then on, it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends: Option<Time>,
}

/// Exactly one of the two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Commitment {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dollars_per_hour: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiscountStatus {
    /// How much of the commitment the cluster's nodes use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
