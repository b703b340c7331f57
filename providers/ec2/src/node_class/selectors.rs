//! Selector terms. A list's terms are ORed, and the fields of one term ANDed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Tags to match. The value `*` matches any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxProperties" = 20, "x-kubernetes-validations" = [
    {"rule": "self.all(k, k != '' && self[k] != '')", "message": "tag keys and values may not be empty"},
]))]
pub struct TagSelector(pub BTreeMap<String, String>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.id) || has(self.tags)", "message": "a term needs id or tags"},
]))]
pub struct SubnetTerm {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("subnet-[0-9a-z]+"))]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TagSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.id) || has(self.name) || has(self.tags)", "message": "a term needs id, name or tags"},
]))]
pub struct SecurityGroupTerm {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("sg-[0-9a-z]+"))]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TagSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.alias) || has(self.id) || has(self.name) || has(self.tags) || has(self.ssmParameter)",
     "message": "a term needs alias, id, name, tags or ssmParameter"},
    {"rule": "!(has(self.alias) || has(self.id)) || !(has(self.name) || has(self.owner) || has(self.tags) || (has(self.alias) && has(self.id)))",
     "message": "alias and id each stand alone in their term"},
]))]
pub struct AmiTerm {
    /// An EKS-optimised image, as `family@version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = [
        {"rule": "self.matches('^((al2|al2023|bottlerocket)@.+|windows20(19|22|25)@latest)$')",
         "message": "write family@version, with al2, al2023, bottlerocket, or a Windows family at latest"},
    ]))]
    pub alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("ami-[0-9a-z]+"))]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TagSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssm_parameter: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.id) || has(self.tags) || has(self.instanceMatchCriteria)",
     "message": "a term needs id, tags or instanceMatchCriteria"},
]))]
pub struct CapacityReservationTerm {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^cr-[0-9a-z]+$"))]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TagSelector>,
    #[serde(rename = "ownerID", skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[0-9]{12}$"))]
    pub owner_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_match_criteria: Option<InstanceMatchCriteria>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InstanceMatchCriteria {
    Open,
    Targeted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.id) != has(self.name)", "message": "set exactly one of id and name"},
]))]
pub struct PlacementGroupSelector {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^pg-[0-9a-z]+$"))]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
}
