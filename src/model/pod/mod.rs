//! A stored pod, reduced to what Tenon needs.

pub mod claims;
pub mod daemon;
pub mod deletion_cost;
pub mod label_index;
pub mod moved;
pub mod owner;
pub mod pdb;
pub mod placement;
pub mod refusal;
pub mod rejection;
pub mod requests;
pub mod selector;
pub mod shape;
pub mod shared;
pub mod storms;
mod surge;
pub mod sysctls;
pub mod volume_use;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::{duration, keys};
use tenon_provider::Labels;

use crate::error::FieldError;
use deletion_cost::DeletionCost;
use owner::Owner;
use placement::Peer;
use rejection::Rejection;
use selector::NodeSelector;
use shape::PodShape;
use shared::Shared;
use volume_use::VolumeUse;

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub labels: Arc<Labels>,
    pub shape: Arc<PodShape>,
    pub volumes: Vec<VolumeUse>,
    pub owner: Owner,
    /// The node that it is bound to.
    pub node: Option<String>,
    /// For a daemon pod, a helper or a placeholder, the node that it is for, bound or not.
    pub daemon_node: Option<String>,
    pub nominated: Option<String>,
    /// Whether that nomination is Tenon's rather than the scheduler's.
    pub is_steered: bool,
    /// Kept while it is unbound, for writes that must not overtake the scheduler's.
    pub version: Option<String>,
    /// Whether the scheduler has tried it and found no node.
    pub unschedulable: bool,
    pub ready: bool,
    /// Succeeded or Failed, and so holding nothing.
    pub finished: bool,
    /// When its grace period ends, once it is being deleted.
    pub deleted_at: Option<Timestamp>,
    /// Until when it asks not to be disrupted.
    pub protected_until: Option<Timestamp>,
    pub critical: bool,
    pub uses_default_scheduler: bool,
    pub host_network: bool,
    /// When the first of its running containers started, on its node's clock.
    pub started: Option<Timestamp>,
    /// When it last became Ready or stopped being so, on its node's clock.
    pub ready_changed: Option<Timestamp>,
    pub phase: &'static str,
    pub rejection: Option<Box<Rejection>>,
    pub role: Option<Role>,
    /// When it was bound.
    pub bound: Option<Timestamp>,
    pub grace_seconds: u32,
    /// Its user's, and never the one that attrition gives it.
    pub deletion_cost: i32,
    /// For a daemon pod that is unschedulable, the scheduler's words.
    pub refusal: Option<Box<str>>,
}

/// What one of Tenon's own pods is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Probe,
    Headroom,
}

impl Pod {
    /// Reduces a pod that was read straight from the API server.
    pub fn read(pod: &core::Pod) -> Result<Self, FieldError> {
        Self::parse(pod, &mut Shared::default())
    }

    pub fn parse(pod: &core::Pod, shared: &mut Shared) -> Result<Self, FieldError> {
        let spec = pod.spec.as_ref().ok_or_else(|| FieldError::new(&["spec"], "is missing"))?;
        let status = pod.status.as_ref();
        let condition = |kind: &str| status?.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        let mut owner = Owner::of(&pod.metadata, spec);
        let mut shape = PodShape::parse(spec, pod.labels()).map_err(|error| error.under(&["spec"]))?;
        if let Some(status) = status.filter(|status| status.container_statuses.is_some()) {
            shape.requests = requests::held_by(spec, status).map_err(|error| error.under(&["spec"]))?;
        }
        let nominated = status.and_then(|status| status.nominated_node_name.clone()).filter(|name| !name.is_empty());
        let mut daemon_node = None;
        let role = match pod.labels().get(keys::ROLE).map(String::as_str).filter(|_| owner == Owner::Node) {
            Some(keys::ROLE_PROBE) => Some(Role::Probe),
            Some(keys::ROLE_HEADROOM) => Some(Role::Headroom),
            _ => None,
        };
        let ready_changed = condition("Ready").and_then(|found| Some(found.last_transition_time.as_ref()?.0));
        let ready = condition("Ready").is_some_and(|found| found.status == "True");
        let containers = status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let starts =
            containers.filter_map(|container| Some(container.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0));
        let is_helper = owner::is_helper(&pod.metadata, &shape);
        if matches!(owner, Owner::DaemonSet(_)) || role.is_some() || is_helper {
            // Without its pin to one node, a daemon pod's shape is the same as its siblings'.
            daemon_node = spec.node_name.clone().or_else(|| shape.selector.only_node().map(str::to_owned));
            shape.selector = NodeSelector::default();
        }
        if is_helper {
            owner = Owner::Node;
        }
        let scheduled = condition("PodScheduled");
        let unschedulable = scheduled.is_some_and(|found| found.reason.as_deref() == Some("Unschedulable"));
        Ok(Self {
            bound: scheduled
                .filter(|found| found.status == "True")
                .and_then(|found| Some(found.last_transition_time.as_ref()?.0)),
            grace_seconds: spec
                .termination_grace_period_seconds
                .map_or(30, |seconds| seconds.clamp(0, u32::MAX.into()) as u32),
            deletion_cost: match DeletionCost::of(pod.annotations()) {
                Some(DeletionCost::Users(cost)) => cost,
                Some(DeletionCost::Tenons(_)) | None => 0,
            },
            refusal: scheduled
                .filter(|_| unschedulable && daemon_node.is_some())
                .and_then(|found| found.message.as_deref())
                .map(Box::from),
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            created: pod.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            labels: shared.labels.share(pod.labels().clone()),
            shape: shared.shapes.share(shape),
            volumes: VolumeUse::all_of(spec, &pod.name_any()),
            owner,
            node: spec.node_name.clone().filter(|name| !name.is_empty()),
            daemon_node,
            is_steered: nominated.is_some() && pod.annotations().get(keys::NOMINATED) == nominated.as_ref(),
            nominated,
            version: pod.resource_version().filter(|_| spec.node_name.is_none()),
            unschedulable,
            ready,
            ready_changed,
            started: starts.min().or(ready_changed.filter(|_| ready)),
            host_network: spec.host_network == Some(true),
            phase: ["Running", "Succeeded", "Failed", "Unknown"]
                .into_iter()
                .find(|phase| status.and_then(|status| status.phase.as_deref()) == Some(phase))
                .unwrap_or("Pending"),
            rejection: Rejection::of(pod).map(Box::new),
            role,
            finished: matches!(status.and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed")),
            deleted_at: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            protected_until: protected_until(pod),
            uses_default_scheduler: spec.scheduler_name.as_deref().is_none_or(|name| name == "default-scheduler"),
            critical: matches!(
                spec.priority_class_name.as_deref(),
                Some("system-cluster-critical" | "system-node-critical")
            ),
        })
    }

    /// The name of its controller, or its own.
    pub fn workload(&self) -> &str {
        match &self.owner {
            Owner::DaemonSet(name) | Owner::Job(name) | Owner::StatefulSet(name) | Owner::Other(name) => name,
            Owner::None | Owner::Node => &self.name,
        }
    }

    /// Its controller's kind and name as people know them: a Deployment's, and not its ReplicaSet's.
    fn known_owner(&self) -> (&'static str, &str) {
        let hash = self.labels.get(keys::TEMPLATE_HASH).or_else(|| self.labels.get(keys::SET_ASIDE));
        let deployment = hash.and_then(|hash| self.workload().strip_suffix(hash.as_str())?.strip_suffix('-'));
        let kind = match self.owner {
            Owner::Other(_) if deployment.is_some() => "Deployment",
            Owner::Other(_) => "Controller",
            Owner::DaemonSet(_) => "DaemonSet",
            Owner::Job(_) => "Job",
            Owner::StatefulSet(_) => "StatefulSet",
            Owner::None | Owner::Node => "Pod",
        };
        (kind, deployment.filter(|_| kind == "Deployment").unwrap_or(self.workload()))
    }

    /// Such as `Deployment/web`. The kind is `Controller` for any that is not told apart.
    pub fn owner_name(&self) -> String {
        let (kind, name) = self.known_owner();
        format!("{kind}/{name}")
    }

    /// Such as `shop/web`.
    pub fn owner_id(&self) -> String {
        format!("{}/{}", self.namespace, self.known_owner().1)
    }

    /// Daemon, static and helper pods belong to their node, and never move to another.
    pub fn is_node_bound(&self) -> bool {
        matches!(self.owner, Owner::DaemonSet(_) | Owner::Node)
    }

    /// Whether it mirrors a pod that its kubelet runs from a file.
    pub fn is_static(&self) -> bool {
        self.owner == Owner::Node && self.daemon_node.is_none()
    }

    /// Whether its node is in use by it. A pod that is ending has its successor already, unless that needs its name.
    pub fn keeps_its_node(&self) -> bool {
        !self.is_node_bound() && (self.deleted_at.is_none() || matches!(self.owner, Owner::StatefulSet(_)))
    }

    /// Such a pod is not evicted, as its successor could come straight back. It ends with its node.
    pub fn tolerates_disruption(&self) -> bool {
        self.shape.tolerates_disruption()
    }

    pub fn is_protected(&self, now: Timestamp) -> bool {
        self.deleted_at.is_none() && self.protected_until.is_some_and(|until| now < until)
    }

    /// Whether it is being deleted and will soon have gone. One that is a minute past its grace period has a
    /// finalizer, or a kubelet that will never confirm its end.
    pub fn is_stopping(&self, now: Timestamp) -> bool {
        self.deleted_at.is_some_and(|end| now.duration_since(end).as_mins() < 1)
    }

    /// Whether nothing but the scheduler's queue keeps it from being tried. Volumes take their own time,
    /// and a pod that stays untried for long has some other trouble.
    pub fn is_queued(&self, now: Timestamp) -> bool {
        let is_stuck = duration::has_passed(Duration::from_secs(600), self.created, now);
        self.node.is_none() && !self.unschedulable && self.is_plain() && !is_stuck
    }

    /// Binding skips the scheduler's own steps, so it is only for pods that need none of them.
    pub fn can_skip_scheduler(&self) -> bool {
        self.is_plain() && self.nominated.is_none() && !self.shape.placement.has_rules()
    }

    fn is_plain(&self) -> bool {
        self.uses_default_scheduler && self.volumes.is_empty() && self.shape.blocker.is_none()
    }

    pub fn as_peer(&self) -> Peer<'_> {
        Peer { namespace: &self.namespace, labels: &self.labels }
    }

    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Pod".to_owned()),
            namespace: Some(self.namespace.clone()),
            name: Some(self.name.clone()),
            uid: Some(self.uid.clone()),
            ..Default::default()
        }
    }
}

/// The annotation is `true`, or a duration counted from the pod's start.
fn protected_until(pod: &core::Pod) -> Option<Timestamp> {
    let text = pod.annotations().get(keys::DO_NOT_DISRUPT)?;
    if text == "true" {
        return Some(Timestamp::MAX);
    }
    let lasts = duration::parse(text).ok().filter(|lasts| !lasts.is_zero())?;
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    Some(started.and_then(|started| started.0.checked_add(lasts).ok()).unwrap_or(Timestamp::MAX))
}
