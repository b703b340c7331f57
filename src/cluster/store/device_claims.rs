//! What a ResourceClaim asks for, and what it has been given.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;
use tenon_model::{FieldError, NodeSelector};

use super::device_selector::{Selector, selectors};
use super::devices::{Amount, ResourceClaim, reach, read};

/// On a claim that the scheduler made for a pod's extended resources, which its requests count already.
const FOR_EXTENDED_RESOURCES: &str = "resource.kubernetes.io/extended-resource-claim";
/// The API server takes no more results, requests or constraints in one claim.
pub(crate) const MOST_DEVICES: usize = 32;

/// The spec of a claim or a template.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wish {
    pub(crate) requests: Vec<Request>,
    /// Each attribute that must be equal, with the positions of the requests that it binds.
    pub(crate) matching: Vec<(String, Vec<usize>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Request {
    pub class: String,
    pub selectors: Vec<Selector>,
    /// `None` is all that match.
    pub count: Option<usize>,
    /// It takes nothing from other claims.
    pub is_admin: bool,
    pub capacity: BTreeMap<String, Amount>,
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Request {
    /// An error starts with the field, under the request.
    fn parse(request: &Value) -> Result<Self, String> {
        let exactly = &request["exactly"];
        if !items(&request["firstAvailable"]).is_empty() {
            return Err("firstAvailable is not supported".to_owned());
        }
        let class = exactly["deviceClassName"].as_str().ok_or("exactly.deviceClassName is missing")?.to_owned();
        let count = match (exactly["allocationMode"].as_str(), &exactly["count"]) {
            (Some("All"), _) => None,
            (None | Some("ExactCount"), Value::Null) => Some(1),
            (None | Some("ExactCount"), count) => Some(
                (count.as_u64().and_then(|count| count.try_into().ok()).filter(|it| (1..=MOST_DEVICES).contains(it)))
                    .ok_or_else(|| format!("exactly.count is {count}, and must be from 1 to {MOST_DEVICES}"))?,
            ),
            (Some(other), _) => return Err(format!("exactly.allocationMode {other:?} is not supported")),
        };
        let capacity = read(&exactly["capacity"]["requests"], &["exactly", "capacity", "requests"]);
        let (selectors, is_admin) = (selectors(&exactly["selectors"]), exactly["adminAccess"] == true);
        Ok(Self { class, selectors, count, is_admin, capacity: capacity.map_err(|error| error.to_string())? })
    }
}

impl Wish {
    /// An error names the field that cannot be planned.
    pub(super) fn parse(spec: &Value) -> Result<Self, String> {
        let [requests, constraints] = ["requests", "constraints"].map(|list| items(&spec["devices"][list]));
        if requests.len().max(constraints.len()) > MOST_DEVICES {
            return Err(format!("devices has more than {MOST_DEVICES} requests or constraints"));
        }
        let request = |(at, request)| Request::parse(request).map_err(|why| format!("devices.requests[{at}].{why}"));
        let constraint = |(at, constraint): (usize, &Value)| {
            let attribute = constraint["matchAttribute"].as_str();
            let attribute =
                attribute.ok_or_else(|| format!("devices.constraints[{at}].distinctAttribute is not supported"))?;
            let named = items(&constraint["requests"]);
            let bound = (0..requests.len()).filter(|at| named.is_empty() || named.contains(&requests[*at]["name"]));
            Ok((attribute.to_owned(), bound.collect()))
        };
        Ok(Self {
            requests: requests.iter().enumerate().map(request).collect::<Result<_, String>>()?,
            matching: constraints.iter().enumerate().map(constraint).collect::<Result<_, String>>()?,
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Claim {
    pub(crate) wish: Result<Wish, String>,
    /// The UID of the pod that it was made for, from a template.
    pub(crate) owner: Option<String>,
    pub(crate) is_for_extended_resources: bool,
    /// Once it is allocated, the nodes that reach its devices.
    pub(crate) reach: Option<NodeSelector>,
    pub(crate) taken: Vec<Taken>,
    /// The UIDs of the pods that use it.
    pub(crate) users: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Taken {
    driver: String,
    pool: String,
    device: String,
    admin_access: bool,
    pub consumed_capacity: BTreeMap<String, Amount>,
}

impl Taken {
    pub fn id(&self) -> [&str; 3] {
        [&self.driver, &self.pool, &self.device]
    }
}

impl Claim {
    pub(super) fn parse(claim: &ResourceClaim) -> Result<Self, FieldError> {
        let (allocation, path) = (&claim.status["allocation"], ["status", "allocation"]);
        let selector: Option<core::NodeSelector> = read(&allocation["nodeSelector"], &path)?;
        let mut taken: Vec<Taken> = read(&allocation["devices"]["results"], &path)?;
        taken.retain(|taken| !taken.admin_access);
        let owner = claim.owner_references().iter().find(|owner| owner.kind == "Pod" && owner.controller == Some(true));
        Ok(Self {
            wish: Wish::parse(&claim.spec),
            owner: owner.map(|owner| owner.uid.clone()),
            is_for_extended_resources: claim.annotations().contains_key(FOR_EXTENDED_RESOURCES),
            reach: allocation.is_object().then(|| reach(selector.as_ref(), &path)).transpose()?,
            taken,
            users: items(&claim.status["reservedFor"])
                .iter()
                .filter_map(|it| Some(it["uid"].as_str()?.to_owned()))
                .collect(),
        })
    }
}
