//! The cluster at one moment, in the form that the planner reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{Pause, keys};
use tenon_provider::{Effect, InstanceType, Labels, OfferingId, Price, Resources, Taint, labels};

use crate::node::attach_limits::AttachLimits;
use crate::node::room::DaemonRoom;
use crate::node::{Node, Stage};
use crate::pod::Pod;
use crate::pod::daemon::Daemon;
use crate::pod::owner::Owner;
use crate::pod::pdb::Pdb;
use crate::pod::placement::Peer;
use crate::pod::selector::NodeLabels;
use crate::pod::shape::PodShape;
use crate::pod::storms::Storm;
use crate::pool::history::Setback;
use crate::pool::{Pool, digests};

/// What the scheduler's default limit on requests lets it get through.
const PODS_PER_SECOND: u64 = 50;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub now: Timestamp,
    pub pools: Vec<Pool>,
    pub daemons: Vec<Daemon>,
    /// Every Node, and every claim that has no Node yet.
    pub nodes: Vec<Node>,
    /// Pods that need a place: those that the scheduler gave up on or is behind with, those on leaving nodes,
    /// and those of buffers.
    pub pending: Vec<Workload>,
    /// Whether pods are waiting that the scheduler should have tried by now. The room that they will take looks free.
    pub scheduler_lags: bool,
    pub pdbs: Vec<Arc<Pdb>>,
    /// Pods that a kubelet would not admit.
    pub rejected: Vec<Arc<Pod>>,
    pub storms: Vec<Storm>,
    /// Each namespace's labels.
    pub namespaces: BTreeMap<String, Labels>,
    pub attach_limits: AttachLimits,
    /// Offerings that recently had no capacity.
    pub unavailable: BTreeSet<OfferingId>,
}

/// Pods of one controller that are alike in every way that bears on their placement.
#[derive(Clone, Debug)]
pub struct Workload {
    pub namespace: String,
    /// The controller's name, or a bare pod's own.
    pub name: String,
    pub labels: Arc<Labels>,
    pub shape: Arc<PodShape>,
    pub count: u32,
    /// The pods themselves. Empty for a workload read from a file.
    pub pods: Vec<Arc<Pod>>,
    /// The node that they are nominated for.
    pub nominated: Option<String>,
    /// The leaving node that they run on.
    pub leaving: Option<String>,
}

impl Workload {
    /// Whether its pods are real, and have no node.
    pub fn is_waiting(&self) -> bool {
        self.leaving.is_none() && !self.is_buffer()
    }

    pub fn as_peer(&self) -> Peer<'_> {
        Peer { namespace: &self.namespace, labels: &self.labels }
    }

    /// `namespace/name`. A buffer may have the name of a workload, so its ID says what it is.
    pub fn id(&self) -> String {
        format!("{}/{}{}", self.namespace, self.name, if self.is_buffer() { " (buffer)" } else { "" })
    }
}

impl Snapshot {
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }

    /// The position of one of this snapshot's own pools. They are in name order.
    pub fn pool_index(&self, pool: &Pool) -> usize {
        self.pools.partition_point(|known| known.name < pool.name)
    }

    pub fn pool_of(&self, node: &Node) -> Option<&Pool> {
        self.pool(node.pool_name()?)
    }

    pub fn nodes_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(|node| node.pool_name() == Some(&pool.name))
    }

    /// Those of its nodes that are not leaving.
    pub fn staying_in<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Node> {
        self.nodes_of(pool).filter(|node| node.stage != Stage::Leaving)
    }

    /// What the workloads on those nodes request.
    pub fn requests_in(&self, pool: &Pool) -> Resources {
        self.staying_in(pool).flat_map(Node::workload_pods).map(|pod| &pod.shape.requests).sum()
    }

    /// Why the pool launches nothing for this workload for now.
    pub fn setback<'a>(&self, pool: &'a Pool, workload: &Workload) -> Option<&'a Setback> {
        let setbacks = Some(&pool.history.setbacks).filter(|setbacks| !setbacks.is_empty())?;
        setbacks.get(&workload.id()).filter(|setback| self.now < setback.ends_for(&workload.shape))
    }

    /// The static pods to expect on a pool's new nodes: those of the newest that has shown its own.
    pub fn static_pods(&self, pool: &Pool) -> Vec<Arc<Pod>> {
        let class = pool.class_facts();
        let shown = self.nodes_of(pool).filter_map(|node| {
            let claim = node.claim.as_ref().filter(|_| node.record.is_some())?;
            let digests = digests::stored(claim, keys::CLASS_DIGEST).zip(class.as_ref());
            let has_shown = node.stage == Stage::Serving || node.static_pods().next().is_some();
            (has_shown && digests.is_none_or(|(launched, class)| launched == class.digest))
                .then_some((&claim.metadata.creation_timestamp, node))
        });
        match shown.max_by_key(|(created, _)| *created) {
            Some((_, node)) => node.static_pods().cloned().collect(),
            None => pool.history.static_pods.clone(),
        }
    }

    /// How much of a resource a new node of this type would offer, attachment slots included.
    pub fn allocatable(&self, instance_type: &InstanceType, resource: &str) -> i64 {
        match instance_type.allocatable.get(resource) {
            0 => self.attach_limits.expected(resource, &instance_type.name).unwrap_or(0),
            amount => amount,
        }
    }

    /// All that such a node would offer a pod with these requests.
    pub fn allocatable_for(&self, instance_type: &InstanceType, requests: &Resources) -> Resources {
        let mut allocatable = instance_type.allocatable.clone();
        requests.extended().for_each(|(name, _)| allocatable.set(name, self.allocatable(instance_type, name)));
        allocatable
    }

    /// The cluster as it would be if these nodes were leaving too.
    pub fn with_leaving(&self, nodes: &[usize]) -> Self {
        let mut snapshot = self.clone();
        nodes.iter().for_each(|index| snapshot.set_leaving(*index));
        snapshot
    }

    /// Makes a node's pods pending, as they would be if it were leaving.
    pub fn set_leaving(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        node.stage = Stage::Leaving;
        self.pending.extend(workloads(displaced(node)));
    }

    /// The same for some of its pods.
    pub fn set_making_room(&mut self, index: usize, room: DaemonRoom) {
        let node = &mut self.nodes[index];
        node.room = Some(Arc::new(room));
        node.taints.push(Taint::new(Taint::CORDON, Effect::NoSchedule));
        self.pending.extend(workloads(displaced(node)));
    }

    /// How long the scheduler may take to try each pending pod once. Any wait for it allows this on top.
    pub fn queue_time(&self) -> Duration {
        let queued = self.pending.iter().filter(|workload| workload.is_waiting());
        Duration::from_secs(queued.map(|workload| u64::from(workload.count)).sum::<u64>() / PODS_PER_SECOND)
    }

    /// How long a node is held for its daemons. In a burst their pods queue behind all the others, and
    /// opening the node then would give their room away.
    pub fn daemon_timeout(&self, node: &Node, configured: Duration) -> Duration {
        let is_untried = node.waiting_daemons.iter().any(|pod| pod.is_queued(self.now));
        if is_untried { Duration::MAX } else { configured.saturating_add(self.queue_time()) }
    }

    /// What one of Tenon's nodes costs today.
    pub fn price_of(&self, node: &Node) -> Option<Price> {
        let id = node.claim.as_ref()?.offering()?;
        Some(self.pool_of(node)?.nearest_offering(&id)?.1.price)
    }

    pub fn pause_of(&self, node: &Node) -> Option<&Pause> {
        self.pools.first()?.orders.pause_of(node.pool_name())
    }

    /// Whether a zonal shift has moved the cluster away from the node's zone.
    pub fn is_shifted(&self, node: &Node) -> bool {
        self.pools.iter().any(|pool| !pool.terms.shifted_zones.is_empty() && pool.is_shifted(node.label(labels::ZONE)))
    }
}

/// The pods of a node that will need room elsewhere.
pub fn displaced(node: &Node) -> impl Iterator<Item = &Arc<Pod>> {
    node.pods.iter().filter(|pod| node.displaces(pod)).filter(|pod| match pod.owner {
        // Its successor appears only once it has gone. Other controllers replace a pod at once.
        Owner::StatefulSet(_) => true,
        Owner::None => false,
        _ => pod.deleted_at.is_none() && !pod.is_set_aside(),
    })
}

pub fn workloads<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Vec<Workload> {
    let mut positions = HashMap::new();
    let mut workloads: Vec<Workload> = Vec::new();
    // Siblings come in runs, so most pods need no lookup.
    let mut last = None;
    for pod in pods {
        let nominated = pod.nominated.as_ref().filter(|_| pod.node.is_none());
        // Equal shapes and labels are one allocation, so their addresses can stand for them.
        let key =
            (&pod.namespace, pod.workload(), Arc::as_ptr(&pod.shape), Arc::as_ptr(&pod.labels), nominated, &pod.node);
        let mut look_up = || {
            *positions.entry(key).or_insert_with(|| {
                workloads.push(Workload {
                    namespace: pod.namespace.clone(),
                    name: pod.workload().to_owned(),
                    labels: pod.labels.clone(),
                    shape: pod.shape.clone(),
                    count: 0,
                    pods: Vec::new(),
                    nominated: nominated.cloned(),
                    leaving: pod.node.clone(),
                });
                workloads.len() - 1
            })
        };
        let position = match last {
            Some((known, position)) if known == key => position,
            _ => look_up(),
        };
        last = Some((key, position));
        workloads[position].count += 1;
        workloads[position].pods.push(pod.clone());
    }
    workloads
}
