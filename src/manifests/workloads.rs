//! Works out which pods the controllers and bare pods in users' files stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{self as core, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use tenon_cluster::Cluster;
use tenon_cluster::join::admission;
use tenon_cluster::store::pod_sources::{PodSource, scalable_of};
use tenon_cluster::store::templates;
use tenon_model::{FieldError, Owner, Pod, PodShape, VolumeUse, Workload};

use crate::typed::typed;

/// For one workload. Kubernetes itself is built for 150,000 pods.
const MAX_REPLICAS: u32 = 1_000_000;
const MAX_PODS: u32 = 10_000_000;

/// Namespace, kind and name.
type Key = (String, String, String);

#[derive(Default)]
pub struct Declared {
    entries: BTreeMap<Key, Entry>,
    /// The fewest replicas that an autoscaler allows each target.
    minimums: BTreeMap<Key, u32>,
    /// The sum of every count and minimum that was accepted.
    total: u32,
}

struct Entry {
    owner: Option<Key>,
    count: u32,
    template: PodTemplateSpec,
    /// A StatefulSet's volume claim templates.
    claims: Vec<core::PersistentVolumeClaim>,
    /// The whole object, for a Pod.
    pod: Option<core::Pod>,
}

impl Entry {
    /// The volumes of these replicas, each set with how many have it. Only a replica whose own
    /// claim is in the input differs from the rest.
    fn volume_sets(
        &self,
        (namespace, _, name): &Key,
        ordinals: Range<u32>,
        cluster: &Cluster,
    ) -> Vec<(Vec<VolumeUse>, u32)> {
        let own_claims = |ordinal: u32| {
            self.claims.iter().map(move |claim| VolumeUse {
                claim: format!("{}-{name}-{ordinal}", claim.metadata.name.as_deref().unwrap_or_default()),
                template: Some(claim.spec.as_ref().and_then(|spec| spec.storage_class_name.clone())),
            })
        };
        let volumes = |ordinal: u32| {
            self.template
                .spec
                .iter()
                .flat_map(|spec| VolumeUse::all_of(spec, name))
                .chain(own_claims(ordinal))
                .collect()
        };
        let (claimed, unclaimed): (Vec<u32>, Vec<u32>) = ordinals.partition(|ordinal| {
            own_claims(*ordinal).any(|volume| cluster.volume_claims.get(namespace, &volume.claim).is_some())
        });
        let rest = unclaimed.first().map(|ordinal| (volumes(*ordinal), unclaimed.len() as u32));
        claimed.into_iter().map(|ordinal| (volumes(ordinal), 1)).chain(rest).collect()
    }
}

fn field<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(object, |value, step| &value[step])
}

fn typed_field<T: serde::de::DeserializeOwned>(object: &Value, path: &[&str]) -> Result<T, FieldError> {
    typed(field(object, path)).map_err(|error| error.under(path))
}

fn count(object: &Value, path: &[&str]) -> Result<Option<u32>, FieldError> {
    match typed_field(object, path)? {
        Some(count) if count > MAX_REPLICAS => {
            Err(FieldError::new(path, format!("{count} is over the limit of {MAX_REPLICAS}")))
        }
        count => Ok(count),
    }
}

/// How many pods a Job spec runs at once.
fn job_width(object: &Value, spec: &[&str]) -> Result<u32, FieldError> {
    let parallelism = count(object, &[spec, &["parallelism"]].concat())?.unwrap_or(1);
    let completions: Option<u32> = typed_field(object, &[spec, &["completions"]].concat())?;
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let has_ended = conditions.any(|condition| {
        matches!(condition["type"].as_str(), Some("Complete" | "Failed")) && condition["status"] == "True"
    });
    let is_idle = has_ended || object["spec"]["suspend"] == true || field(object, spec)["suspend"] == true;
    Ok(if is_idle { 0 } else { parallelism.min(completions.unwrap_or(u32::MAX)) })
}

impl Declared {
    pub fn add(&mut self, object: &Value) -> Result<(), FieldError> {
        let metadata: ObjectMeta = typed_field(object, &["metadata"])?;
        let kind = object["kind"].as_str().unwrap_or_default();
        let (count, path): (u32, &[&str]) = match kind {
            "Pod" => (u32::from(!matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))), &[]),
            "Job" => (job_width(object, &["spec"])?, &["spec", "template"]),
            "CronJob" => {
                (job_width(object, &["spec", "jobTemplate", "spec"])?, &["spec", "jobTemplate", "spec", "template"])
            }
            _ => (count(object, &["spec", "replicas"])?.unwrap_or(1), &["spec", "template"]),
        };
        let template: PodTemplateSpec = typed_field::<Option<_>>(object, path)?.unwrap_or_default();
        let spec = template.spec.as_ref().filter(|spec| !spec.containers.is_empty());
        let checked = spec.ok_or_else(|| FieldError::new(&["containers"], "is missing")).and_then(templates::validate);
        checked.map_err(|error| error.under(&["spec"]).under(path))?;

        let namespace = metadata.namespace.clone().unwrap_or_default();
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let entry = Entry {
            owner: owner.map(|owner| (namespace.clone(), owner.kind.clone(), owner.name.clone())),
            count,
            template,
            claims: typed_field::<Option<_>>(object, &["spec", "volumeClaimTemplates"])?.unwrap_or_default(),
            pod: (kind == "Pod").then(|| typed(object)).transpose()?,
        };
        self.tally(count)?;
        self.entries.insert((namespace, kind.to_owned(), metadata.name.unwrap_or_default()), entry);
        Ok(())
    }

    fn tally(&mut self, count: u32) -> Result<(), FieldError> {
        if self.total + count > MAX_PODS {
            return Err(FieldError::new(&["spec"], format!("takes the input over the limit of {MAX_PODS} pods")));
        }
        self.total += count;
        Ok(())
    }

    pub fn add_autoscaler(&mut self, object: &Value) -> Result<(), FieldError> {
        let text = |path: &[&str]| typed_field::<String>(object, path);
        let target = (
            text(&["metadata", "namespace"])?,
            text(&["spec", "scaleTargetRef", "kind"])?,
            text(&["spec", "scaleTargetRef", "name"])?,
        );
        let minimum = count(object, &["spec", "minReplicas"])?.unwrap_or(1);
        self.tally(minimum)?;
        self.minimums.insert(target, minimum);
        Ok(())
    }

    /// The outermost owner that the input holds, so that a Deployment, its ReplicaSet and its pods
    /// count once between them.
    fn root<'a>(&'a self, mut key: &'a Key) -> &'a Key {
        // Real chains are two long. The limit is for a file in which they loop.
        for _ in 0..4 {
            let Some(owner) = self.entries.get(key).and_then(|entry| entry.owner.as_ref()) else { break };
            let deployment = owner.2.rsplit_once('-').filter(|_| owner.1 == "ReplicaSet");
            let deployment =
                deployment.map(|(name, _hash)| (owner.0.clone(), "Deployment".to_owned(), name.to_owned()));
            match self.entries.get_key_value(owner).or_else(|| self.entries.get_key_value(&deployment?)) {
                Some((found, _)) => key = found,
                None => break,
            }
        }
        key
    }

    /// Whether a real cluster's pod belongs to a workload that the files declare anew.
    fn supersedes(&self, pod: &Pod) -> bool {
        let has =
            |kind: &str, name: &str| self.entries.contains_key(&(pod.namespace.clone(), kind.into(), name.into()));
        // A Deployment's ReplicaSets and a CronJob's Jobs are named after it, with a suffix.
        let has_parent = |kind: &str, name: &str| name.rsplit_once('-').is_some_and(|(parent, _)| has(kind, parent));
        has("Pod", &pod.name)
            || match &pod.owner {
                Owner::StatefulSet(name) => has("StatefulSet", name),
                Owner::Job(name) | Owner::Other(name) if has("Job", name) || has_parent("CronJob", name) => true,
                Owner::Other(name) => {
                    has("ReplicaSet", name) || has("ReplicationController", name) || has_parent("Deployment", name)
                }
                _ => false,
            }
    }

    /// Pods on Nodes that are in the input stay there. All others are planned afresh. Returns notes.
    pub fn add_to(self, cluster: &mut Cluster) -> Vec<String> {
        for id in cluster.buffers.values().filter_map(|buffer| scalable_of(buffer)) {
            let source = self.entries.get(&id).map(|entry| {
                let replicas = Some(entry.count.max(self.minimums.get(&id).copied().unwrap_or(0)));
                PodSource { template: entry.template.clone(), replicas, generation: None }
            });
            cluster.scalables.extend(source.map(|source| (id, Ok(Some(source)))));
        }
        let superseded: Vec<Arc<Pod>> = cluster.pods.values().filter(|pod| self.supersedes(pod)).cloned().collect();
        superseded.iter().for_each(|pod| _ = cluster.pods.forget(&pod.namespace, &pod.name));
        let mut running: BTreeMap<&Key, u32> = BTreeMap::new();
        for (key, entry) in self.entries.iter().filter(|(_, entry)| entry.count > 0) {
            let is_placed = |pod: &&core::Pod| {
                pod.spec.iter().flat_map(|spec| &spec.node_name).any(|node| cluster.nodes.named(node).is_some())
            };
            if let Some(pod) = entry.pod.as_ref().filter(is_placed).cloned()
                && cluster.observe(pod).is_ok()
            {
                *running.entry(self.root(key)).or_default() += 1;
            }
        }
        let mut notes = BTreeSet::new();
        let attach_limits = cluster.attach_limits();
        for (key, entry) in self.entries.iter().filter(|(key, _)| self.root(key) == *key) {
            let (namespace, _, name) = key;
            let wanted = entry.count.max(self.minimums.get(key).copied().unwrap_or(0));
            let count = wanted.saturating_sub(running.get(key).copied().unwrap_or(0));
            let Some(template) = entry.template.spec.as_ref().filter(|_| count > 0) else { continue };
            match &entry.owner {
                Some((_, kind, name)) if kind == "DaemonSet" && cluster.daemon_sets.get(namespace, name).is_none() => {
                    notes.insert(format!(
                        "the input has pods of DaemonSet {namespace}/{name} but not the DaemonSet, so it is not counted"
                    ));
                    continue;
                }
                Some((_, kind, _)) if kind == "DaemonSet" || kind == "Node" => continue,
                _ => {}
            }
            notes.extend(missing_runtime_class(template, cluster));
            // Every quantity was checked when the object was read.
            let labels = Arc::new(
                entry.template.metadata.as_ref().and_then(|metadata| metadata.labels.clone()).unwrap_or_default(),
            );
            let Ok(shape) = PodShape::parse(&admission::admit(template, namespace, cluster), &labels) else { continue };
            for (volumes, count) in entry.volume_sets(key, wanted - count..wanted, cluster) {
                let is_known = |volume: &&VolumeUse| {
                    volume.template.is_some() || cluster.volume_claims.get(namespace, &volume.claim).is_some()
                };
                notes.extend(volumes.iter().filter(|volume| !is_known(volume)).map(|volume| {
                    format!(
                        "the input has no PersistentVolumeClaim {namespace}/{}, so its zone is not counted",
                        volume.claim
                    )
                }));
                let workload = Workload {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    labels: labels.clone(),
                    shape: Arc::new(cluster.with_volumes(&shape, namespace, &volumes, &attach_limits)),
                    count,
                    pods: Vec::new(),
                    nominated: None,
                    leaving: None,
                };
                cluster.declared.push(workload);
            }
        }
        let daemon_templates = cluster.daemon_sets.values().filter_map(|set| set.spec.as_ref()?.template.spec.as_ref());
        notes.extend(daemon_templates.filter_map(|template| missing_runtime_class(template, cluster)));
        notes.into_iter().collect()
    }
}

fn missing_runtime_class(template: &core::PodSpec, cluster: &Cluster) -> Option<String> {
    let name = template.runtime_class_name.as_ref().filter(|name| cluster.runtime_classes.named(name).is_none())?;
    Some(format!("the input has no RuntimeClass {name}, so its overhead and node selector are not counted"))
}
