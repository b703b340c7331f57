//! One condition on one label, as pools, claims and pods state them.

use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_provider::labels;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.operator != 'In' || (has(self.values) && self.values.size() > 0)", "message": "In needs at least one value"},
    {"rule": "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && self.values.size() == 1 && int(self.values[0]) >= 0)",
     "message": "Gt, Lt, Gte and Lte need one whole number"},
    {"rule": "self.operator != 'In' || !has(self.minValues) || (has(self.values) && self.minValues <= self.values.size())",
     "message": "minValues is more than the number of values"},
]))]
pub struct Requirement {
    #[schemars(schema_with = "key_schema")]
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// The fewest distinct values that a claim must leave open.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 50))]
    pub min_values: Option<u8>,
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: key.to_owned(), operator, values: values.into_iter().map(Into::into).collect(), min_values: None }
    }

    pub fn equals(key: &str, value: &str) -> Self {
        Self::new(key, Operator::In, [value])
    }

    /// `value` is the label's value, or `None` where the label is absent.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.bound()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Gte => order().is_some_and(|order| order.is_ge()),
            Operator::Lte => order().is_some_and(|order| order.is_le()),
        }
    }

    pub fn is_comparison(&self) -> bool {
        matches!(self.operator, Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte)
    }

    /// The number that a comparison is against.
    pub fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?}", self.key, self.operator)?;
        match self.values.len() {
            0 => Ok(()),
            1..=6 => write!(formatter, " [{}]", self.values.join(", ")),
            count => write!(formatter, " [{}, and {} more]", self.values[..5].join(", "), count - 5),
        }
    }
}

/// A CEL test of whether `key` is outside Karpenter's domains, or well known within them.
pub(super) fn unrestricted_rule(key: &str) -> String {
    let mut known = tenon_ec2::label_keys();
    known.extend([labels::CAPACITY_TYPE, labels::NODE_POOL].map(str::to_owned));
    format!("{key} in {known:?} || !{key}.matches('^([^/]*[.])?karpenter[.](sh|k8s[.]aws)/')")
}

pub(super) const RESTRICTED: &str = "only well-known keys may be used under karpenter.sh and karpenter.k8s.aws";

fn key_schema(_: &mut SchemaGenerator) -> Schema {
    let rules: Value = json!([
        {"rule": unrestricted_rule("self"), "message": RESTRICTED},
        {"rule": "self != 'kubernetes.io/hostname'", "message": "kubernetes.io/hostname cannot be required"},
    ]);
    json_schema!({"type": "string", "maxLength": 316, "pattern": labels::KEY_PATTERN, "x-kubernetes-validations": rules})
}
