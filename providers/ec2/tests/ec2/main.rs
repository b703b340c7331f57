#![allow(clippy::unwrap_used, clippy::expect_used)]

mod allocatable;
mod bottlerocket;
mod catalog;
mod hostile_text;
mod images;
mod interruption;
mod kubelet;
mod machines;
mod own_settings;
mod user_data;

use serde_json::{Value, json};
use tenon_ec2::node_class::EC2NodeClassSpec;
use tenon_ec2::{Catalog, Shape};

fn shape(name: &str) -> Shape {
    Catalog::built_in().unwrap().shape(name).unwrap().clone()
}

/// An AL2023 class, with these fields added.
fn class(fields: Value) -> EC2NodeClassSpec {
    let mut spec = json!({"amiSelectorTerms": [{"alias": "al2023@latest"}], "subnetSelectorTerms": [], "securityGroupSelectorTerms": []});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(spec).unwrap()
}
