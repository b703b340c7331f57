//! Works out the pods that each CapacityBuffer keeps room for.

use kube::ResourceExt;
use tenon_api::CapacityBuffer;
use tenon_model::Workload;
use tenon_model::pod::requests::parse_map;
use tenon_provider::Resources;

use super::admission;
use crate::store::pod_sources::{PodSource, SCALABLE_KINDS, scalable_of};
use crate::store::{Cluster, templates};

/// Kubernetes itself is built for 150,000 pods.
const MOST_PODS: i64 = 100_000;
const FAILED: &str = "ResolutionFailed";

pub struct ResolvedBuffer {
    pub pods: Workload,
    /// Of its PodTemplate.
    pub generation: Option<i64>,
}

/// Why a buffer keeps no room.
pub struct Unresolved {
    /// As its condition has it.
    pub reason: &'static str,
    pub message: String,
}

fn failed(cause: impl ToString) -> Unresolved {
    Unresolved { reason: FAILED, message: cause.to_string() }
}

impl Cluster {
    pub(super) fn buffer_pods(&self) -> impl Iterator<Item = Workload> {
        let live = self
            .buffers
            .values()
            .filter(|it| self.features.capacity_buffer && it.metadata.deletion_timestamp.is_none());
        live.filter_map(|buffer| Some(self.resolve_buffer(buffer).ok()?.pods)).filter(|pods| pods.count > 0)
    }

    pub fn resolve_buffer(&self, buffer: &CapacityBuffer) -> Result<ResolvedBuffer, Unresolved> {
        let (namespace, source) = (buffer.namespace().unwrap_or_default(), self.source_of(buffer)?);
        let spec = source.template.spec.as_ref().ok_or_else(|| failed("its template has no spec"))?;
        let labels = source.template.metadata.as_ref().and_then(|it| it.labels.clone()).unwrap_or_default();
        let pods = templates::validate(spec).and_then(|()| {
            Workload::of_buffer(&namespace, &buffer.name_any(), labels, admission::admit(spec, &namespace, self))
        });
        let mut pods = pods.map_err(|error| failed(format!("in its template, {error}")))?;
        pods.count = count(buffer, source, &pods.shape.requests)?;
        Ok(ResolvedBuffer { pods, generation: source.generation })
    }

    fn source_of(&self, buffer: &CapacityBuffer) -> Result<&PodSource, Unresolved> {
        let namespace = buffer.namespace().unwrap_or_default();
        let missing = |reason, kind: &str, name: &str| Unresolved {
            reason,
            message: format!("there is no {kind} {namespace}/{name}"),
        };
        match (&buffer.spec.pod_template_ref, &buffer.spec.scalable_ref, scalable_of(buffer)) {
            (Some(_), Some(_), _) => Err(failed("podTemplateRef and scalableRef exclude each other")),
            (None, None, _) => Err(failed("it has neither podTemplateRef nor scalableRef")),
            (Some(template), ..) => match self.pod_templates.get(&namespace, &template.name) {
                Some(source) => Ok(source),
                None => Err(missing("PodTemplateNotFound", "PodTemplate", &template.name)),
            },
            (_, _, None) => {
                Err(failed(format!("scalableRef must be in the group apps, and one of {}", SCALABLE_KINDS.join(", "))))
            }
            (_, _, Some(id)) => match self.scalables.get(&id) {
                Some(Ok(Some(source))) => Ok(source),
                Some(Err(cause)) => Err(failed(cause)),
                Some(Ok(None)) | None => Err(missing("ScalableRefNotFound", &id.1, &id.2)),
            },
        }
    }
}

fn count(buffer: &CapacityBuffer, source: &PodSource, requests: &Resources) -> Result<u32, Unresolved> {
    let spec = &buffer.spec;
    if let Some((field, _)) = [("replicas", spec.replicas), ("percentage", spec.percentage)]
        .iter()
        .find(|(_, it)| *it < Some(0) && it.is_some())
    {
        return Err(failed(format!("spec.{field} cannot be negative")));
    }
    let scale = source.replicas.filter(|replicas| *replicas > 0);
    let share = spec.percentage.zip(scale).map(|(percent, of)| (i64::from(percent) * i64::from(of) + 99) / 100);
    let limits = parse_map(Some(&spec.limits), &["spec", "limits"]).map_err(failed)?;
    // Tenon counts a pod as a request for one of `pods`, which its template does not say.
    let limited = requests.iter().filter(|(name, _)| *name != tenon_provider::PODS && spec.limits.contains_key(*name));
    let most = limited.map(|(name, request)| limits.get(name) / request).min();
    match spec.replicas.map(i64::from).max(share).into_iter().chain(most).min().unwrap_or(0) {
        count @ ..=MOST_PODS => Ok(count.max(0) as u32),
        count => Err(failed(format!("its {count} pods are over the limit of {MOST_PODS}"))),
    }
}
