//! Works out the pod that a DaemonSet would put on a node.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{Resource, ResourceExt};
use tenon_api::Requirement;
use tenon_model::pod::daemon::template;
use tenon_model::{Daemon, FieldError, NodeSelector, Pod, PodShape};
use tenon_provider::Resources;

use super::admission;
use crate::store::Cluster;

/// `newest` is the DaemonSet's newest pod. If it comes from the current template it gives the
/// size, since it has been through the cluster's webhooks too.
pub(crate) fn daemon(
    daemon_set: &DaemonSet,
    newest: Option<&Arc<Pod>>,
    cluster: &Cluster,
) -> Result<Daemon, FieldError> {
    let template = template(daemon_set)?;
    let namespace = daemon_set.namespace().unwrap_or_default();
    let mut spec = admission::admit(template, &namespace, cluster);
    // The DaemonSet controller picks nodes before admission, so tolerations added there come too late.
    spec.tolerations = Some(admission::daemon_tolerations(template));
    // Nor does it look at sysctls.
    spec.security_context = None;
    let metadata = daemon_set.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
    let labels = metadata.and_then(|metadata| metadata.labels.clone()).unwrap_or_default();
    let mut shape = PodShape::parse(&spec, &labels)?;
    if let Some(node) = template.node_name.as_ref().filter(|name| !name.is_empty()) {
        shape.selector.require(Requirement::equals(NodeSelector::NODE_NAME, node));
    }
    let generation = daemon_set.annotations().get("deprecated.daemonset.template.generation");
    let revision = generation.map(|generation| format!("{}/{generation}", daemon_set.uid().unwrap_or_default()));
    let live = newest.filter(|pod| generation.is_some() && pod.labels.get("pod-template-generation") == generation);
    let remembered = || {
        let learned = cluster.observations.daemon_sizes().get(&format!("{namespace}/{}", daemon_set.name_any()))?;
        Resources::parse(&learned.requests).ok().filter(|_| Some(&learned.revision) == revision.as_ref())
    };
    let measured = live.map(|pod| pod.shape.requests.clone()).or_else(remembered);
    let is_measured = measured.is_some();
    shape.requests = measured.unwrap_or(shape.requests);
    Ok(Daemon {
        namespace,
        name: daemon_set.name_any(),
        reference: daemon_set.object_ref(&()),
        labels,
        shape,
        revision,
        is_measured,
    })
}
