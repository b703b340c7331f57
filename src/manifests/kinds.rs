//! The kinds that bear on a plan, and what to make of the others.

use std::any::TypeId;
use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use kube::Resource;
use kube::core::ClusterResourceScope;
use schemars::JsonSchema;
use serde_json::Value;
use tenon_api::{
    CapacityBuffer, Discount, EC2NodeClass, NodeClaim, NodeOverlay, NodePool, Pause, ProfileWithDevices, ZoneAvoidance,
};
use tenon_cluster::Stored;
use tenon_cluster::store::devices::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use tenon_model::pool::spec;
use tenon_model::{FieldError, Overlay};

use crate::destination::Destination;
use crate::spelling::nearest;
use crate::{edits, validate_class};

type Add = fn(&mut Destination, &Value) -> Result<(), FieldError>;

pub struct Kind {
    pub group: String,
    pub version: String,
    pub name: String,
    pub is_cluster_scoped: bool,
    pub schema: LazyLock<Value>,
    pub add: Add,
}

impl Kind {
    fn of<K: Resource<DynamicType = (), Scope: 'static> + JsonSchema>(add: Add) -> Self {
        Self {
            group: K::group(&()).into_owned(),
            version: K::version(&()).into_owned(),
            name: K::kind(&()).into_owned(),
            is_cluster_scoped: TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>(),
            schema: LazyLock::new(|| schemars::schema_for!(K).to_value()),
            add,
        }
    }

    fn stored<K: Stored + Resource<Scope: 'static> + JsonSchema>() -> Self {
        Self::of::<K>(|into, object| into.store::<K>(object, |_| Ok(())))
    }

    fn workload<K: Resource<DynamicType = (), Scope: 'static> + JsonSchema>() -> Self {
        Self::of::<K>(|into, object| into.declared.add(object))
    }

    pub fn is_custom(&self) -> bool {
        self.group.starts_with("karpenter.") || ["tenon.sh", "autoscaling.x-k8s.io"].contains(&self.group.as_str())
    }
}

static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    vec![
        Kind::of::<NodePool>(|into, object| {
            into.store_edit(object, |pool: &NodePool| spec::validate(&pool.spec), edits::pool)
        }),
        Kind::of::<EC2NodeClass>(|into, object| into.store_edit(object, validate_class, edits::class)),
        Kind::of::<HorizontalPodAutoscaler>(|into, object| into.declared.add_autoscaler(object)),
        Kind::stored::<NodeClaim>(),
        Kind::stored::<ProfileWithDevices>(),
        Kind::of::<NodeOverlay>(|into, object| into.store(object, |it: &NodeOverlay| Overlay::parse(it).map(drop))),
        Kind::stored::<Discount>(),
        Kind::stored::<Pause>(),
        Kind::stored::<ZoneAvoidance>(),
        Kind::stored::<CapacityBuffer>(),
        Kind::stored::<core::PodTemplate>(),
        Kind::stored::<ResourceClaimTemplate>(),
        Kind::stored::<DaemonSet>(),
        Kind::stored::<core::Node>(),
        Kind::stored::<core::Namespace>(),
        Kind::stored::<core::PersistentVolumeClaim>(),
        Kind::stored::<core::PersistentVolume>(),
        Kind::stored::<core::LimitRange>(),
        Kind::stored::<StorageClass>(),
        Kind::stored::<CSINode>(),
        Kind::stored::<VolumeAttachment>(),
        Kind::stored::<DeviceClass>(),
        Kind::stored::<ResourceSlice>(),
        Kind::stored::<ResourceClaim>(),
        Kind::stored::<RuntimeClass>(),
        Kind::stored::<PriorityClass>(),
        Kind::stored::<PodDisruptionBudget>(),
        Kind::workload::<core::Pod>(),
        Kind::workload::<core::ReplicationController>(),
        Kind::workload::<Deployment>(),
        Kind::workload::<ReplicaSet>(),
        Kind::workload::<StatefulSet>(),
        Kind::workload::<Job>(),
        Kind::workload::<CronJob>(),
    ]
});

/// `None` is a kind that has no bearing. One that is a slip for a kind that has is an error, since
/// passing over it would quietly change the plan.
pub fn find(api_version: &str, name: &str) -> Result<Option<&'static Kind>, FieldError> {
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let is_karpenters = group.starts_with("karpenter");
    if let Some(kind) = KINDS.iter().find(|kind| kind.group == group && kind.name == name) {
        return match is_karpenters && api_version != format!("{group}/{}", kind.version) {
            true => Err(FieldError::new(
                &["apiVersion"],
                format!("Tenon reads {group}/{}, not {api_version}", kind.version),
            )),
            false => Ok(Some(kind)),
        };
    }
    if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-') {
        return Err(FieldError::new(&["kind"], format!("{name:?} cannot be a kind: check it for stray characters")));
    }
    // Another project's group always has a dot, and may reuse any name.
    let is_ours = !group.contains('.') || is_karpenters || KINDS.iter().any(|kind| kind.group == group);
    let meant = nearest(name, KINDS.iter().map(|kind| kind.name.as_str())).filter(|_| is_ours);
    let advice = match KINDS.iter().find(|kind| Some(kind.name.as_str()) == meant) {
        Some(kind) if kind.group == group => format!(": did you mean {}?", kind.name),
        Some(kind) if kind.group.is_empty() => format!(": {} is in v1", kind.name),
        Some(kind) => format!(": {} is in the group {}", kind.name, kind.group),
        None if group.is_empty() && name != "List" && name.eq_ignore_ascii_case("List") => {
            ": did you mean List?".to_owned()
        }
        None if is_karpenters && matches!(name, "Provisioner" | "AWSNodeTemplate") => {
            ": NodePool and EC2NodeClass have replaced it".to_owned()
        }
        None if matches!(group, "apps" | "batch") && name != "ControllerRevision" => String::new(),
        None => return Ok(None),
    };
    Err(FieldError::new(&["kind"], format!("{api_version} has no kind {name:?}{advice}")))
}

/// What a user should know about an object that is passed over.
pub fn remark(object: &Value) -> Option<String> {
    let spec = &object["spec"];
    let makes_pods = spec["replicas"].as_u64().is_some_and(|replicas| replicas > 0)
        || spec["template"]["spec"]["containers"].is_array();
    makes_pods.then(|| "Tenon does not know what pods this kind makes, so none is counted".to_owned())
}
