//! Joins the stored objects into a snapshot.

pub mod admission;
mod attachments;
pub mod buffers;
mod daemons;
mod devices;
mod discounts;
mod ignored_fields;
mod local_disks;
mod orders;
pub mod overlays;
mod pending;
mod pools;
mod profiles;
mod runtimes;
mod variants;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use ahash::{HashMap, HashMapExt, HashSet, HashSetExt};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::{NodeProfile, duration, keys};
use tenon_model::snapshot::workloads;
use tenon_model::{
    AttachLimits, ClassProblem, Daemon, Node, NodeRecord, Pod, Pool, Profile, Role, Snapshot, Storm, Workload,
};
use tenon_provider::condition::Truth;
use tenon_provider::{InstanceType, labels};

use crate::store::Cluster;
use attachments::Attachments;
use local_disks::LocalDisks;
use volumes::Storage;

/// A pod that the scheduler has not tried after this long shows that it is behind.
const SCHEDULER_LAG: Duration = Duration::from_secs(3);

impl Cluster {
    pub fn snapshot(&self, now: Timestamp) -> Snapshot {
        let mut pools = pools::bare(self);
        overlays::apply(&mut pools, self);
        discounts::apply(&mut pools, self, now);
        let orders = Arc::new(self.orders(now));
        for pool in &mut pools {
            pool.terms = self.terms(&pool.source.spec.template.spec.node_class_ref.name, now);
            pool.orders = orders.clone();
        }
        let mut nodes = self.join_nodes_and_claims(&pools);
        let attach_limits = self.attach_limits();
        for node in &mut nodes {
            node.pods = self.pods.index().residents(&node.name).to_vec();
            let own_type =
                node.claim.as_ref().map(|claim| claim.labels().get(labels::INSTANCE_TYPE).map_or("", String::as_str));
            attach_limits.grant(
                &mut node.allocatable,
                self.node_slots.named(&node.name).map(|slots| &**slots),
                own_type,
            );
        }
        let disks = LocalDisks::new(self);
        disks.grant(&mut nodes, now);
        devices::extended::grant(&mut nodes, self, now);
        let mut attachments = Attachments::new(Storage { cluster: self, limits: &attach_limits, disks: &disks });
        let mut unschedulable = Vec::new();
        let mut index: Option<HashMap<String, usize>> = None;
        let mut find = |nodes: &[Node], name: &String| {
            let by_name = || nodes.iter().enumerate().map(|(index, node)| (node.name.clone(), index)).collect();
            index.get_or_insert_with(by_name).get(name).copied()
        };
        let mut rejected = Vec::new();
        let mut untried = Vec::new();
        for pod in self.pods.index().others() {
            let is_ours = pod.role.is_some() && self.home_namespace.as_ref().is_none_or(|home| *home == pod.namespace);
            if is_ours {
                if let Some(home) = pod.daemon_node.as_ref().and_then(|name| find(&nodes, name)) {
                    nodes[home].own_pods.push(pod.clone());
                }
                // A probe is gone before any planned pod needs its room.
                if pod.role == Some(Role::Probe) || pod.node.is_none() {
                    continue;
                }
            } else if pod.rejection.is_some() && pod.deleted_at.is_none() {
                rejected.push(pod.clone());
            }
            if pod.finished {
                continue;
            }
            let home = pod.node.as_ref().or(pod.daemon_node.as_ref()).and_then(|name| find(&nodes, name));
            match home {
                Some(home) if pod.node.is_some() => attachments.bind(pod, &mut nodes[home]),
                _ if pod.node.is_some() || pod.deleted_at.is_some() => {}
                Some(home) => nodes[home].waiting_daemons.push(pod.clone()),
                None if pod.unschedulable && !pod.is_node_bound() => unschedulable.push(pod),
                None => untried.extend(Some(pod).filter(|pod| pod.is_queued(now))),
            }
        }
        for (node, slot) in attachments.left_behind() {
            if let Some(allocatable) = find(&nodes, node).map(|node| &mut nodes[node].allocatable) {
                allocatable.set(&slot, allocatable.get(&slot) - 1);
            }
        }
        let scheduler_lags = untried.iter().any(|pod| duration::has_passed(SCHEDULER_LAG, pod.created, now));
        if scheduler_lags {
            unschedulable.extend(pending::backlog(&unschedulable, untried));
        }
        nodes.iter_mut().for_each(|node| node.settle(now));
        let mut unschedulable: Vec<Arc<Pod>> = unschedulable.into_iter().map(|pod| attachments.pending(pod)).collect();
        let mut pending: Vec<Workload> = self.declared.iter().cloned().chain(self.buffer_pods()).collect();
        if self.features.resource_claims {
            devices::resolve(self, &mut pools, &mut nodes, &mut unschedulable, &mut pending, now);
        }
        pending.extend(workloads(unschedulable.iter()));
        let daemons =
            self.daemon_sets.values().filter(|set| set.metadata.deletion_timestamp.is_none()).filter_map(|set| {
                let newest =
                    self.pods.index().newest_of_daemon_set(set.namespace().unwrap_or_default(), set.name_any());
                // The template was checked when it was stored.
                daemons::daemon(set, newest, self).ok()
            });
        let mut snapshot = Snapshot {
            now,
            daemons: daemons.collect(),
            pools,
            nodes,
            pending,
            namespaces: self.namespaces.values().map(|namespace| (**namespace).clone()).collect(),
            attach_limits,
            scheduler_lags,
            storms: Storm::among(&rejected, now),
            rejected,
            pdbs: self.pdbs.values().cloned().collect(),
            unavailable: self.observations.unavailable(now).cloned().collect(),
        };
        for pool in &snapshot.pools {
            let pods = snapshot.static_pods(pool);
            snapshot.daemons.extend(pods.iter().map(|pod| Daemon::of_static_pod(pod, &pool.name)));
        }
        self.observations.show_activity(&mut snapshot);
        pending::heed_storms(&mut snapshot);
        pending::heed_refusals(&mut snapshot, self.observations.launches());
        pending::add_displaced(&mut snapshot);
        snapshot
    }

    /// What a class can launch for a pool or without one: in every variant, and as overlays and discounts have it.
    pub fn launchable_types(
        &self,
        class: &str,
        pool: Option<&str>,
        now: Timestamp,
    ) -> Result<Arc<[InstanceType]>, ClassProblem> {
        let plain = self.instance_types(class)?;
        let mut pools = pools::bare(self);
        overlays::apply(&mut pools, self);
        discounts::apply(&mut pools, self, now);
        let is_its = |known: &Pool| {
            Some(known.name.as_str()) == pool && known.source.spec.template.spec.node_class_ref.name == class
        };
        let of_class = || variants::by_class(self).get(class).map_or(plain, |(types, _)| types.clone());
        Ok(pools.into_iter().find(is_its).map_or_else(of_class, |pool| pool.instance_types))
    }

    pub fn attach_limits(&self) -> AttachLimits {
        let instance_type = |node: &str| self.nodes.named(node)?.labels.get(labels::INSTANCE_TYPE);
        let reported = self.node_slots.values().map(|slots| (&**slots, instance_type(&slots.node)));
        let mut limits = AttachLimits::learn(reported, tenon_ec2::ebs::attachments);
        LocalDisks::new(self).teach(&mut limits, self);
        limits
    }

    fn join_nodes_and_claims(&self, pools: &[Pool]) -> Vec<Node> {
        let mut by_provider_id: HashMap<&str, &Arc<NodeRecord>> =
            self.nodes.values().filter_map(|record| Some((record.provider_id.as_deref()?, record))).collect();
        let mut claimed = HashSet::new();
        let mut nodes = Vec::with_capacity(by_provider_id.len());
        // A claim of some other kind of class belongs to some other controller.
        for claim in self.claims.values().filter(|claim| claim.spec.node.node_class_ref.is_ec2()) {
            let record = claim.provider_id().and_then(|id| by_provider_id.remove(id));
            claimed.extend(record.map(Arc::as_ptr));
            let pool = pools.iter().find(|pool| Some(pool.name.as_str()) == claim.pool_name());
            let mut node = Node::new(record.cloned(), Some(claim.clone()), pool);
            node.attach(pool.and_then(|pool| pool.profile.clone()), pool);
            nodes.push(node);
        }
        let mut merged: HashMap<Vec<bool>, Option<Arc<Profile>>> = HashMap::new();
        for record in self.nodes.values().filter(|record| !claimed.contains(&Arc::as_ptr(record))) {
            let selects = |profile: &Arc<NodeProfile>| {
                let selector = profile.spec.node_selector.as_ref();
                selector
                    .is_some_and(|selector| selector.iter().all(|(key, value)| record.labels.get(key) == Some(value)))
            };
            let profile = merged.entry(self.profiles.values().map(selects).collect()).or_insert_with(|| {
                let sources = self.profiles.values().filter(|profile| selects(profile)).map(|profile| &**profile);
                profiles::merge(sources, self, |_| Ok(())).map(Arc::new)
            });
            let mut node = Node::new(Some(record.clone()), None, None);
            node.attach(profile.clone(), None);
            nodes.push(node);
        }
        for node in &mut nodes {
            node.contact = self.observations.lease_state(&node.name);
            node.network =
                node.claim.as_ref().and_then(|claim| self.observations.network(claim.provider_id()?)).cloned();
            let recorded = node
                .claim
                .as_ref()
                .and_then(|claim| claim.condition(keys::WRITES_ACCEPTED))
                .filter(|condition| condition.status == Truth::False);
            let recent = self.observations.refusals(&node.name).map(|(_, refusal)| refusal).next();
            node.refusal = recent.or(recorded.map(|condition| &condition.message)).cloned();
        }
        nodes
    }
}
