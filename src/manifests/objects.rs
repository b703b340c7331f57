//! Takes in the objects of users' files, and says where each mistake is.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use tenon_cluster::Cluster;
use tenon_model::FieldError;

use crate::destination::Destination;
use crate::text::Source;
use crate::yaml::{self, Document};
use crate::{InputError, Loaded, kinds, spelling};

#[derive(Default)]
pub struct Loader {
    destination: Destination,
    /// Kinds that were given, readable or not.
    kinds: HashSet<String>,
    /// How often each object was given, by kind, namespace and name.
    seen: HashMap<String, u32>,
    /// Each kind and field that has had a note. A cluster's dump would repeat one for every pod.
    noted: HashSet<(String, Option<String>)>,
    pub notes: Vec<String>,
    errors: Vec<InputError>,
}

impl Loader {
    /// Files are laid over `cluster`: an object in them takes the place of its namesake.
    pub fn over(cluster: Cluster) -> Self {
        Self { destination: Destination { cluster, ..Destination::default() }, ..Self::default() }
    }

    pub fn saw_kind(&self, kind: &str) -> bool {
        self.kinds.contains(kind)
    }

    pub fn read(&mut self, source: &Source) {
        for document in yaml::documents(source) {
            match document {
                Ok(document) => self.read_document(source, document),
                Err(error) => self.errors.push(error),
            }
        }
    }

    fn read_document(&mut self, source: &Source, Document { value, place, repeated_keys }: Document) {
        let mut objects = Vec::new();
        flatten(value, Vec::new(), &mut objects);
        for (within, mut object) in objects {
            let repeated = repeated_keys.iter().filter_map(|path| path.strip_prefix(within.as_slice()));
            let outcome = self.add(&mut object, repeated.collect());
            let locate = |error: &FieldError| InputError {
                file: source.name.clone(),
                line: place.line(within.iter().chain(&error.path)),
                cause: describe(&object).map_or_else(|| error.to_string(), |subject| format!("{subject}: {error}")),
            };
            match outcome {
                Err(error) => self.errors.push(locate(&error)),
                Ok(remarks) => {
                    let is_new = |remark: &&FieldError| {
                        self.noted.insert((object["kind"].to_string(), remark.path.last().cloned()))
                    };
                    self.notes.extend(remarks.iter().filter(is_new).map(|remark| locate(remark).to_string()));
                }
            }
        }
    }

    pub fn finish(mut self) -> Loaded {
        let Destination { mut cluster, declared } = self.destination;
        self.notes.extend(declared.add_to(&mut cluster));
        Loaded { cluster, notes: self.notes, errors: self.errors }
    }

    /// Returns remarks on what was odd, but no reason to leave the object out.
    fn add(&mut self, object: &mut Value, repeated_keys: Vec<&[String]>) -> Result<Vec<FieldError>, FieldError> {
        if let Some(path) = repeated_keys.iter().find(|path| matches!(path, [key] if key == "kind")) {
            let cause = "is given twice: is a --- missing between two objects?".to_owned();
            return Err(FieldError { path: path.to_vec(), cause });
        }
        if is_helms_own(object) {
            return Ok(Vec::new());
        }
        let (Some(api_version), Some(name)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            return Err(FieldError::new(&[], "this is not a Kubernetes object: it needs apiVersion and kind"));
        };
        self.kinds.extend((api_version.starts_with("karpenter")).then(|| name.to_owned()));
        let Some(kind) = kinds::find(api_version, name)? else {
            return Ok(kinds::remark(object).map(|remark| FieldError::new(&[], remark)).into_iter().collect());
        };
        drop_nulls(object);
        let mut findings = spelling::check(object, &kind.schema, kind.is_custom());
        // The first version of an autoscaler has a field that the second dropped.
        findings.oddities.retain(|oddity| oddity.path != ["spec", "targetCPUUtilizationPercentage"]);
        for path in repeated_keys {
            let repeat = |cause: &str| FieldError { path: path.to_vec(), cause: cause.to_owned() };
            match kind.is_custom() || spelling::is_planned(path) {
                true => findings.mistakes.push(repeat("is given twice")),
                false => findings.oddities.push(repeat("is given twice, and the last counts")),
            }
        }
        let completed = complete_metadata(object, kind.is_cluster_scoped);
        findings.mistakes.into_iter().next().map_or(completed, Err)?;
        (kind.add)(&mut self.destination, object)?;
        let subject = describe(object).unwrap_or_default();
        let times = self.seen.entry(subject.clone()).or_default();
        *times += 1;
        if *times == 2 {
            self.notes.push(format!("{subject} is given more than once, and the last counts"));
        }
        Ok(findings.oddities)
    }
}

/// `helm template` also prints what it pulled, and pods that only `helm test` would run.
fn is_helms_own(object: &Value) -> bool {
    let hooks = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
    (object["Pulled"].is_string() && object["kind"].is_null())
        || hooks.is_some_and(|hooks| hooks.split(',').all(|hook| hook.trim().starts_with("test")))
}

/// Templates leave keys without values, which the API server takes as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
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
fn complete_metadata(object: &mut Value, is_cluster_scoped: bool) -> Result<(), FieldError> {
    let nameless = || FieldError::new(&["metadata", "name"], "is missing");
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut).ok_or_else(nameless)?;
    let name = ["name", "generateName"].iter().find_map(|field| metadata.get(*field).filter(|name| *name != ""));
    metadata.insert("name".to_owned(), name.cloned().ok_or_else(nameless)?);
    // The last copy wins, over earlier ones and over the cluster's.
    metadata.insert("resourceVersion".to_owned(), u64::MAX.to_string().into());
    if is_cluster_scoped {
        metadata.remove("namespace");
    } else if metadata.get("namespace").is_none_or(|namespace| namespace == "") {
        metadata.insert("namespace".to_owned(), "default".into());
    }
    Ok(())
}

fn describe(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let namespace = metadata["namespace"].as_str().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    Some(format!("{} {namespace}{}", object["kind"].as_str()?, metadata["name"].as_str()?))
}
