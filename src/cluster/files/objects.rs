//! Sorts the objects in users' files by kind, and says where each mistake is.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{self as core, LimitRange};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::workloads::Declared;
use super::yaml::{self, Outline};
use super::{InputError, Loaded, Source, validate_class};
use crate::api::{EC2NodeClass, NodeClaim, NodePool, NodeProfile};
use crate::cluster::{Cluster, FieldError, Stored, pool};

const CLUSTER_SCOPED: [&str; 11] = [
    "CSINode",
    "NodePool",
    "NodeClaim",
    "EC2NodeClass",
    "NodeProfile",
    "Node",
    "RuntimeClass",
    "PriorityClass",
    "Namespace",
    "PersistentVolume",
    "StorageClass",
];

#[derive(Default)]
pub struct Loader {
    cluster: Cluster,
    declared: Declared,
    kinds: BTreeSet<String>,
    /// How often each object was given, by kind, namespace and name.
    seen: HashMap<String, u32>,
    pub notes: Vec<String>,
    errors: Vec<InputError>,
}

pub(super) fn typed<T: DeserializeOwned>(object: &Value) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(object).map_err(|error| FieldError {
        path: error
            .path()
            .iter()
            .filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } => Some(key.clone()),
                _ => None,
            })
            .collect(),
        cause: error.inner().to_string(),
    })
}

impl Loader {
    pub fn saw_kind(&self, kind: &str) -> bool {
        self.kinds.contains(kind)
    }

    pub fn read(&mut self, source: &Source) {
        let documents = match yaml::documents(source) {
            Ok(documents) => documents,
            Err(error) => return self.errors.push(error),
        };
        let mut outline = None;
        for (index, document) in documents.into_iter().enumerate() {
            let mut objects = Vec::new();
            flatten(document, Vec::new(), &mut objects);
            for (place, mut object) in objects {
                if let Err(error) = self.add(&mut object) {
                    let outline = outline.get_or_insert_with(|| Outline::of(source));
                    let subject = describe(&object).map(|subject| format!("{subject}: ")).unwrap_or_default();
                    self.errors.push(InputError {
                        file: source.name.clone(),
                        line: outline.line(index, place.iter().chain(&error.path)),
                        cause: format!("{subject}{error}"),
                    });
                }
            }
        }
    }

    pub fn finish(mut self) -> Loaded {
        self.cluster.is_from_files = true;
        self.notes.extend(self.declared.add_to(&mut self.cluster));
        Loaded { cluster: self.cluster, notes: self.notes, errors: self.errors }
    }

    fn add(&mut self, object: &mut Value) -> Result<(), FieldError> {
        let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            return Err(FieldError::new(&[], "this is not a Kubernetes object: it needs apiVersion and kind"));
        };
        let (api_version, kind) = (api_version.to_owned(), kind.to_owned());
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let add: fn(&mut Self, &Value) -> Result<(), FieldError> = match (group, kind.as_str()) {
            ("karpenter.sh", "NodePool") => {
                |loader, object| loader.checked(object, |pool: &NodePool| pool::validate(&pool.spec))
            }
            ("karpenter.k8s.aws", "EC2NodeClass") => {
                |loader, object| loader.checked::<EC2NodeClass>(object, validate_class)
            }
            ("karpenter.sh", "NodeClaim") => Self::store::<NodeClaim>,
            ("tenon.sh", "NodeProfile") => Self::store::<NodeProfile>,
            ("apps", "DaemonSet") => Self::store::<DaemonSet>,
            ("", "Node") => Self::store::<core::Node>,
            ("", "Namespace") => Self::store::<core::Namespace>,
            ("", "PersistentVolumeClaim") => Self::store::<core::PersistentVolumeClaim>,
            ("", "PersistentVolume") => Self::store::<core::PersistentVolume>,
            ("storage.k8s.io", "StorageClass") => Self::store::<StorageClass>,
            ("storage.k8s.io", "CSINode") => Self::store::<CSINode>,
            ("", "LimitRange") => Self::store::<LimitRange>,
            ("node.k8s.io", "RuntimeClass") => Self::store::<RuntimeClass>,
            ("scheduling.k8s.io", "PriorityClass") => Self::store::<PriorityClass>,
            ("policy", "PodDisruptionBudget") => Self::store::<PodDisruptionBudget>,
            ("autoscaling", "HorizontalPodAutoscaler") => |loader, object| loader.declared.add_autoscaler(object),
            ("", "Pod" | "ReplicationController")
            | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet")
            | ("batch", "Job" | "CronJob") => |loader, object| loader.declared.add(object),
            _ if is_misspelt_workload(group, &kind) => {
                return Err(FieldError::new(&["kind"], format!("{api_version} has no kind {kind:?}")));
            }
            _ => return Ok(()),
        };
        self.kinds.insert(kind.clone());
        if group.starts_with("karpenter.") && !api_version.ends_with("/v1") {
            return Err(FieldError::new(&["apiVersion"], format!("Tenon reads {group}/v1, not {api_version}")));
        }
        complete_metadata(object, &kind)?;
        add(self, object)?;
        let subject = describe(object).unwrap_or_default();
        let times = self.seen.entry(subject.clone()).or_default();
        *times += 1;
        if *times == 2 {
            self.notes.push(format!("{subject} is given more than once, and the last counts"));
        }
        Ok(())
    }

    fn store<K: Stored>(&mut self, object: &Value) -> Result<(), FieldError> {
        self.checked::<K>(object, |_| Ok(()))
    }

    fn checked<K: Stored>(
        &mut self,
        object: &Value,
        check: impl Fn(&K) -> Result<(), FieldError>,
    ) -> Result<(), FieldError> {
        let object: K = typed(object)?;
        check(&object)?;
        self.cluster.observe(object).map(drop)
    }
}

/// Passing over such an object would quietly leave its pods out of the plan.
fn is_misspelt_workload(group: &str, kind: &str) -> bool {
    const WORKLOADS: [&str; 7] = ["Pod", "Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Job", "CronJob"];
    match group {
        "apps" | "batch" => kind != "ControllerRevision",
        // A custom resource's group always has a dot, and may reuse any name.
        _ => !group.contains('.') && WORKLOADS.iter().any(|known| known.eq_ignore_ascii_case(kind)),
    }
}

/// Unwraps lists, pairing each object with its place in the document.
fn flatten(mut value: Value, place: Vec<String>, objects: &mut Vec<(Vec<String>, Value)>) {
    let list_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let (items, place) = match (list_kind.as_ref().and_then(|_| value.get_mut("items")).map(Value::take), &mut value) {
        (Some(Value::Array(items)), _) => (items, [place, vec!["items".to_owned()]].concat()),
        (_, Value::Array(items)) => (std::mem::take(items), place),
        (_, Value::Null) => return,
        _ => return objects.push((place, value)),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The API server leaves the kind off the items of a PodList and the like.
        if let (Some(kind), Some(fields)) = (list_kind.as_ref().filter(|kind| !kind.is_empty()), item.as_object_mut()) {
            fields.entry("kind").or_insert_with(|| kind.as_str().into());
            fields.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
        }
        flatten(item, [place.clone(), vec![index.to_string()]].concat(), objects);
    }
}

/// Fills in what kubectl and the API server would.
fn complete_metadata(object: &mut Value, kind: &str) -> Result<(), FieldError> {
    let nameless = || FieldError::new(&["metadata", "name"], "is missing");
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut).ok_or_else(nameless)?;
    let name = ["name", "generateName"].iter().find_map(|field| metadata.get(*field).filter(|name| !name.is_null()));
    metadata.insert("name".to_owned(), name.cloned().ok_or_else(nameless)?);
    // Files have no order of versions: the last copy wins.
    metadata.remove("resourceVersion");
    if CLUSTER_SCOPED.contains(&kind) {
        metadata.remove("namespace");
    } else if metadata.get("namespace").is_none_or(|namespace| namespace.is_null() || namespace == "") {
        metadata.insert("namespace".to_owned(), "default".into());
    }
    Ok(())
}

fn describe(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let namespace = metadata["namespace"].as_str().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    Some(format!("{} {namespace}{}", object["kind"].as_str()?, metadata["name"].as_str()?))
}
