//! Everything that Tenon knows of a cluster, one table for each kind.

mod activity;
mod class_facts;
pub mod device_claims;
pub(crate) mod device_selector;
pub mod devices;
pub(crate) mod memo;
pub mod observations;
mod pod_index;
pub mod pod_sources;
mod table;
pub mod templates;
pub mod volume_records;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{self as core, LimitRange};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tenon_api::profile_devices::DeclaredDevices;
use tenon_api::{
    CapacityBuffer, EC2NodeClass, NodeClaim, NodeOverlay, NodePool, NodeProfile, Pause, ProfileWithDevices,
    ZoneAvoidance,
};
use tenon_model::node::attach_limits::NodeSlots;
use tenon_model::pod::daemon;
use tenon_model::pod::placement::NAMESPACE_NAME;
use tenon_model::pod::requests::parse_map;
use tenon_model::pod::shared::Shared;
use tenon_model::{
    ClassProblem, DeletionCost, DeletionCosts, Discount, Features, FieldError, NodeRecord, Overlay, Pdb, Pod, Workload,
};
use tenon_provider::{InstanceType, Labels, OfferingId};

use class_facts::FactsByClass;
use device_claims::{Claim, Wish};
use devices::{ClassRow, DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice, Slice};
use memo::Memos;
use observations::{Observations, Subject};
use pod_index::PodIndex;
use pod_sources::{PodSource, Scalable, ScalableId};
use table::{Index, Table};
use volume_records::{AttachmentRecord, ClaimRecord, ClassRecord, VolumeRecord};

#[derive(Clone, Default)]
pub struct Cluster {
    pub pods: Table<Pod, PodIndex>,
    /// Of the pods that have one. It is current for every pod in `pods`.
    pub deletion_costs: DeletionCosts,
    pub nodes: Table<NodeRecord>,
    pub claims: Table<NodeClaim>,
    pub pools: Table<NodePool>,
    pub classes: Table<EC2NodeClass, FactsByClass>,
    pub profiles: Table<NodeProfile>,
    pub daemon_sets: Table<DaemonSet>,
    pub limit_ranges: Table<LimitRange>,
    pub runtime_classes: Table<RuntimeClass>,
    pub priority_classes: Table<PriorityClass>,
    pub pdbs: Table<Pdb>,
    pub namespaces: Table<(String, Labels)>,
    pub volume_claims: Table<ClaimRecord>,
    pub volumes: Table<VolumeRecord>,
    pub storage_classes: Table<ClassRecord>,
    pub node_slots: Table<NodeSlots>,
    pub attached: Table<AttachmentRecord>,
    pub device_classes: Table<ClassRow>,
    pub device_slices: Table<Slice>,
    pub device_claims: Table<Claim>,
    pub claim_templates: Table<Result<Wish, String>>,
    /// By NodeProfile. It is current for every one in `profiles`.
    pub declared_devices: BTreeMap<String, Vec<DeclaredDevices>>,
    pub buffers: Table<CapacityBuffer>,
    pub pod_templates: Table<PodSource>,
    /// The workloads that buffers name.
    pub scalables: BTreeMap<ScalableId, Scalable>,
    pub overlays: Table<OverlayRow>,
    pub discounts: Table<DiscountRow>,
    pub pauses: Table<Pause>,
    pub avoidances: Table<ZoneAvoidance>,
    pub pool_hashes: BTreeMap<String, PoolHash>,
    pub features: Features,
    pub memos: Memos,
    pub observations: Observations,
    pub is_from_files: bool,
    /// The API server's, which new nodes are taken to share.
    pub minor_version: Option<u32>,
    /// Where Tenon's own pods run. A pod elsewhere cannot pass for one.
    pub home_namespace: Option<String>,
    /// Pods that exist only as manifests.
    pub declared: Vec<Workload>,
    pub shared: Shared,
}

/// A NodePool's UID and generation, and Karpenter's hash of that template.
pub type PoolHash = (Option<String>, Option<i64>, Arc<str>);

/// An overlay with a mistake is kept, so that its condition can name that.
#[derive(PartialEq)]
pub struct OverlayRow {
    pub source: NodeOverlay,
    pub overlay: Result<Arc<Overlay>, FieldError>,
}

/// The same for a Discount.
#[derive(PartialEq)]
pub struct DiscountRow {
    pub source: tenon_api::Discount,
    pub discount: Result<Arc<Discount>, FieldError>,
}

impl Cluster {
    /// What a class can launch, or why it cannot.
    pub fn instance_types(&self, class_name: &str) -> Result<Arc<[InstanceType]>, ClassProblem> {
        let class = self.classes.named(class_name).ok_or(ClassProblem::Missing)?;
        if class.metadata.deletion_timestamp.is_some() {
            return Err(ClassProblem::Deleting);
        }
        let resolution = self.observations.resolution(class_name).filter(|resolution| resolution.is_of(class));
        resolution.ok_or(ClassProblem::Unresolved)?.instance_types.clone().map_err(ClassProblem::NotReady)
    }

    /// `id` is `namespace/name`.
    pub(crate) fn daemon_set(&self, id: &str) -> Option<&Arc<DaemonSet>> {
        let (namespace, name) = id.split_once('/')?;
        self.daemon_sets.get(namespace, name)
    }

    /// Stores an object that came from a watch or a file. Returns whether anything changed that a decision reads.
    pub fn observe<K: Stored>(&mut self, object: K) -> Result<bool, FieldError> {
        let metadata = identity(&object);
        let is_news = object.note(self);
        let row = object.reduce(&mut self.shared)?;
        let is_heartbeat = K::is_heartbeat(&row, self);
        Ok((K::table(self).observe(&metadata, row) && !is_heartbeat) || is_news)
    }

    pub fn observe_deletion<K: Stored>(&mut self, object: &K) -> bool {
        K::table(self).observe_deletion(object.meta())
    }

    /// Whether a pod asks for an unsafe sysctl, or lately did.
    pub fn may_have_unsafe_sysctls(&self) -> bool {
        self.shared.shapes().any(|shape| shape.needed_sysctls().next().is_some())
    }

    /// Keeps plans away from an offering for a while.
    pub fn avoid(&mut self, offering: OfferingId, until: Timestamp) {
        self.observations.avoid(offering, until);
    }

    /// Forgets what was observed of objects that have gone. No snapshot changes by it.
    pub fn prune(&mut self, now: Timestamp) {
        let exists = |subject: Subject, name: &str| match subject {
            Subject::DaemonSet => {
                name.split_once('/').is_some_and(|(namespace, name)| self.daemon_sets.get(namespace, name).is_some())
            }
            Subject::Class => self.classes.named(name).is_some(),
            Subject::Node => self.nodes.named(name).is_some(),
            Subject::Pool => self.pools.named(name).is_some(),
        };
        self.observations.prune(exists, now);
        self.pool_hashes.retain(|name, _| self.pools.named(name).is_some());
        self.declared_devices.retain(|name, _| self.profiles.named(name).is_some());
        self.deletion_costs.retain(|(namespace, name), _| self.pods.get(namespace, name).is_some());
    }

    /// Stores the reply to one of Tenon's own writes.
    pub fn written<K: Stored>(&mut self, object: K) -> bool {
        let metadata = identity(&object);
        let is_news = K::table(self).is_ahead_of_watch(&metadata) && object.note(self);
        object.reduce(&mut self.shared).is_ok_and(|row| K::table(self).written(&metadata, row)) || is_news
    }
}

fn identity(object: &impl Resource) -> kube::api::ObjectMeta {
    let metadata = object.meta();
    kube::api::ObjectMeta {
        name: metadata.name.clone(),
        namespace: metadata.namespace.clone(),
        resource_version: metadata.resource_version.clone(),
        ..Default::default()
    }
}

/// A kind that the cluster keeps.
pub trait Stored: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {
    type Row: PartialEq;
    type Index: Index<Self::Row>;

    fn reduce(self, shared: &mut Shared) -> Result<Self::Row, FieldError>;

    fn table(cluster: &mut Cluster) -> &mut Table<Self::Row, Self::Index>;

    /// Keeps what its row has no field for. Returns whether that was news.
    fn note(&self, _cluster: &mut Cluster) -> bool {
        false
    }

    /// Whether the row differs from the stored one in nothing but a version that only writes need.
    fn is_heartbeat(_row: &Self::Row, _cluster: &Cluster) -> bool {
        false
    }
}

impl Stored for core::Node {
    type Row = NodeRecord;
    type Index = ();

    fn reduce(self, _: &mut Shared) -> Result<NodeRecord, FieldError> {
        NodeRecord::parse(&self)
    }

    fn table(cluster: &mut Cluster) -> &mut Table<NodeRecord> {
        &mut cluster.nodes
    }

    /// A thousand kubelets send three a second, and each would wake every loop.
    fn is_heartbeat(row: &NodeRecord, cluster: &Cluster) -> bool {
        let stored = cluster.nodes.named(&row.name);
        stored.is_some_and(|stored| *row == NodeRecord { version: row.version.clone(), ..(**stored).clone() })
    }
}

macro_rules! stored {
    ($kind:ty => $table:ident: $row:ty, indexed by $index:ty, $reduce:expr $(, noting $note:expr)?) => {
        impl Stored for $kind {
            type Row = $row;
            type Index = $index;

            fn reduce(mut self, shared: &mut Shared) -> Result<$row, FieldError> {
                self.metadata.managed_fields = None;
                let reduce: fn(Self, &mut Shared) -> Result<$row, FieldError> = $reduce;
                reduce(self, shared)
            }

            fn table(cluster: &mut Cluster) -> &mut Table<$row, $index> {
                &mut cluster.$table
            }

            $(fn note(&self, cluster: &mut Cluster) -> bool {
                $note(self, cluster)
            })?
        }
    };
    ($kind:ty => $table:ident: $row:ty, $reduce:expr) => {
        stored!($kind => $table: $row, indexed by (), $reduce);
    };
    ($kind:ty => $table:ident) => {
        stored!($kind => $table: $kind, |object, _| Ok(object));
    };
}

stored!(core::Pod => pods: Pod, indexed by PodIndex, |pod, shared| Pod::parse(&pod, shared), noting note_deletion_cost);
stored!(PodDisruptionBudget => pdbs: Pdb, |pdb, _| Pdb::parse(&pdb));
stored!(DaemonSet => daemon_sets: DaemonSet, |daemon_set, _| reduce_daemon_set(daemon_set));
stored!(LimitRange => limit_ranges: LimitRange, |range, _| check_limit_range(&range).map(|()| range));
stored!(RuntimeClass => runtime_classes: RuntimeClass, |class, _| check_overhead(&class).map(|()| class));
stored!(core::Namespace => namespaces: (String, Labels), |namespace, _| Ok(reduce_namespace(&namespace)));
stored!(core::PersistentVolumeClaim => volume_claims: ClaimRecord, |claim, _| Ok(ClaimRecord::of(claim)));
stored!(core::PersistentVolume => volumes: VolumeRecord, |volume, _| VolumeRecord::parse(&volume));
stored!(StorageClass => storage_classes: ClassRecord, |class, _| Ok(ClassRecord::of(&class)));
stored!(CSINode => node_slots: NodeSlots, |node, _| Ok(NodeSlots::of(&node)));
stored!(VolumeAttachment => attached: AttachmentRecord, |attachment, _| Ok(AttachmentRecord::of(attachment)));
stored!(DeviceClass => device_classes: ClassRow, |class, _| Ok(ClassRow::of(&class)));
stored!(ResourceSlice => device_slices: Slice, |slice, _| Slice::parse(&slice.spec));
stored!(ResourceClaim => device_claims: Claim, |claim, _| Claim::parse(&claim));
stored!(ResourceClaimTemplate => claim_templates: Result<Wish, String>, |it, _| Ok(Wish::parse(&it.spec["spec"])));
stored!(core::PodTemplate => pod_templates: PodSource, |it, _| Ok(PodSource::of(it)));
stored!(NodeOverlay => overlays: OverlayRow, |source, _| Ok(OverlayRow { overlay: Overlay::parse(&source).map(Arc::new), source }));
stored!(tenon_api::Discount => discounts: DiscountRow, |source, _| Ok(DiscountRow { discount: Discount::parse(&source).map(Arc::new), source }));
stored!(ProfileWithDevices => profiles: NodeProfile, indexed by (), |profile, _| Ok(profile.into()), noting note_devices);
stored!(CapacityBuffer => buffers);
stored!(Pause => pauses);
stored!(ZoneAvoidance => avoidances);
stored!(PriorityClass => priority_classes);
stored!(NodeClaim => claims);
stored!(NodePool => pools);
stored!(EC2NodeClass => classes: EC2NodeClass, indexed by FactsByClass, |class, _| Ok(class));
stored!(NodeProfile => profiles);

fn note_deletion_cost(pod: &core::Pod, cluster: &mut Cluster) -> bool {
    let key = (pod.namespace().unwrap_or_default(), pod.name_any());
    observations::set(&mut cluster.deletion_costs, key, DeletionCost::of(pod.annotations()))
}

fn note_devices(profile: &ProfileWithDevices, cluster: &mut Cluster) -> bool {
    let devices = Some(profile.spec.devices.clone()).filter(|devices| !devices.is_empty());
    observations::set(&mut cluster.declared_devices, profile.name_any(), devices)
}

/// Its status changes with every node, and says nothing that its pods do not.
fn reduce_daemon_set(mut daemon_set: DaemonSet) -> Result<DaemonSet, FieldError> {
    templates::validate(daemon::template(&daemon_set)?).map_err(|error| error.under(&["spec", "template", "spec"]))?;
    daemon_set.status = None;
    daemon_set.metadata.resource_version = None;
    Ok(daemon_set)
}

fn reduce_namespace(namespace: &core::Namespace) -> (String, Labels) {
    let mut labels = namespace.labels().clone();
    labels.insert(NAMESPACE_NAME.to_owned(), namespace.name_any());
    (namespace.name_any(), labels)
}

fn check_limit_range(range: &LimitRange) -> Result<(), FieldError> {
    for (index, item) in range.spec.iter().flat_map(|spec| &spec.limits).enumerate() {
        let maps = [
            ("defaultRequest", &item.default_request),
            ("default", &item.default),
            ("max", &item.max),
            ("min", &item.min),
        ];
        for (field, map) in maps {
            parse_map(map.as_ref(), &["spec", "limits", &index.to_string(), field])?;
        }
    }
    Ok(())
}

fn check_overhead(class: &RuntimeClass) -> Result<(), FieldError> {
    parse_map(class.overhead.as_ref().and_then(|overhead| overhead.pod_fixed.as_ref()), &["overhead", "podFixed"])
        .map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenon_model::LearnedSize;

    use super::*;
    use crate::{ClassResolution, NodeChange};

    fn named<K: Stored>(spec: serde_json::Value, namespace: Option<&str>) -> K {
        serde_json::from_value(json!({"metadata": {"name": "a", "namespace": namespace}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_refresh_that_finds_the_same_is_no_news() {
        let (mut cluster, class) = (Cluster::default(), EC2NodeClass::new("a", Default::default()));
        let answers = [Ok(Arc::from([])), Ok(Arc::from([])), Err("no subnet".to_owned())];
        let news =
            answers.map(|types| cluster.observations.set_resolution("a".into(), ClassResolution::new(&class, types)));
        assert_eq!(news, [true, false, true]);
    }

    #[test]
    fn a_heartbeat_is_no_news_and_its_version_is_kept_for_the_next_write() {
        let mut cluster = Cluster::default();
        let news = [(1, "True"), (2, "True"), (3, "False"), (4, "False")].map(|(version, status)| {
            let beat = Timestamp::from_second(300 * version).unwrap();
            let node = json!({
                "metadata": {"name": "a", "resourceVersion": version.to_string()},
                "status": {"conditions": [{"type": "Ready", "status": status, "lastHeartbeatTime": beat}]},
            });
            cluster.observe(serde_json::from_value::<core::Node>(node).unwrap()).unwrap()
        });
        assert_eq!(news, [true, false, true, false]);
        assert_eq!(cluster.nodes.named("a").unwrap().version, "4");
    }

    #[test]
    fn what_was_observed_of_an_object_goes_with_it() {
        let reference = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "a"});
        let pool: NodePool =
            named(json!({"template": {"spec": {"requirements": [], "nodeClassRef": reference}}}), None);
        let set: DaemonSet = named(json!({"selector": {}, "template": {"spec": {"containers": []}}}), Some("default"));
        let (node, class): (core::Node, _) = (named(json!({}), None), EC2NodeClass::new("a", Default::default()));
        let (mut cluster, now, types) = (Cluster::default(), Timestamp::default(), Arc::<[InstanceType]>::from([]));
        let stored = [
            cluster.observe(pool.clone()),
            cluster.observe(set.clone()),
            cluster.observe(node.clone()),
            cluster.observe(class.clone()),
        ];
        assert_eq!(stored, [const { Ok(true) }; 4]);

        let seen = &mut cluster.observations;
        seen.set_resolution("a".into(), ClassResolution::new(&class, Ok(types.clone())));
        seen.edit_launches(|history| _ = history.pools.insert("a".into(), Arc::default()));
        seen.learn_daemon_sizes(
            [("default/a".into(), LearnedSize { revision: "1".into(), requests: Default::default() })].into(),
        );
        seen.set_refusal("a", NodeChange::Cordon, Some("no".into()));
        seen.activity.nodes.insert("a".into(), (Vec::new(), Some(now)));
        let remaining = |cluster: &mut Cluster| {
            cluster.prune(now);
            let seen = &cluster.observations;
            let of_node = [seen.refusals("a").count() == 1, seen.pods_changed("a").is_some()];
            [
                [Arc::strong_count(&types) > 1, !seen.launches().pools.is_empty(), !seen.daemon_sizes().is_empty()]
                    .as_slice(),
                &of_node,
            ]
            .concat()
        };
        assert_eq!(remaining(&mut cluster), [true; 5]);
        cluster.observe_deletion(&pool);
        cluster.observe_deletion(&set);
        cluster.observe_deletion(&node);
        cluster.observe_deletion(&class);
        assert_eq!(remaining(&mut cluster), [false; 5]);
    }
}
