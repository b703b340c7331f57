//! The volumes of classes that provision nothing. A daemon publishes a node's own disks once the node is up,
//! so each is planned as a slot on that node.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::jiff::Timestamp;
use tenon_api::{Operator, Requirement};
use tenon_model::node::attach_limits::slot;
use tenon_model::{AttachLimits, Node, NodeLabels, NodeSelector};
use tenon_provider::labels;

use crate::store::Cluster;
use crate::store::volume_records::VolumeRecord;

pub(super) struct LocalDisks<'a>(BTreeMap<&'a str, Vec<&'a VolumeRecord>>);

/// No driver's name has a slash.
fn slot_of(class: &str) -> String {
    slot(&format!("local/{class}"))
}

impl<'a> LocalDisks<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let classes =
            cluster.storage_classes.values().filter(|class| class.volume.driver.is_none() && class.waits_for_pod);
        let of_class = |name: &str| {
            cluster
                .volumes
                .values()
                .filter(|volume| volume.class.as_deref() == Some(name))
                .map(|volume| &**volume)
                .collect()
        };
        Self(classes.map(|class| (class.name.as_str(), of_class(&class.name))).collect())
    }

    fn volumes(&self, class: &str) -> impl Iterator<Item = &'a VolumeRecord> + Clone {
        self.0.get(class).into_iter().flatten().copied()
    }

    /// By hostname.
    fn count(&self, class: &str, counts: impl Fn(&VolumeRecord) -> bool) -> HashMap<&'a str, i64> {
        let mut by_host = HashMap::new();
        for (host, volume) in self.volumes(class).filter_map(|volume| Some((volume.host.as_deref()?, volume))) {
            *by_host.entry(host).or_default() += i64::from(counts(volume));
        }
        by_host
    }

    /// `None` for a class that is not of nodes' own disks. One with no volume yet is taken to be.
    pub fn slot(&self, class: &str) -> Option<String> {
        let volumes = self.0.get(class)?;
        (volumes.is_empty() || volumes.iter().any(|volume| volume.host.is_some())).then(|| slot_of(class))
    }

    /// A new node is expected to have as many disks as any of its type has published.
    pub fn teach(&self, limits: &mut AttachLimits, cluster: &Cluster) {
        for class in self.0.keys() {
            let (published, mut by_type) = (self.count(class, |_| true), BTreeMap::new());
            for node in cluster.nodes.values() {
                let count = node.labels.get(labels::HOSTNAME).and_then(|host| published.get(host.as_str()));
                if let Some((instance_type, count)) = node.labels.get(labels::INSTANCE_TYPE).zip(count) {
                    let most = by_type.entry(instance_type.clone()).or_default();
                    *most = (*count).max(*most);
                }
            }
            limits.expect(slot_of(class), by_type);
        }
    }

    /// Replaces that expectation with the disks that are free, unless a node has yet to publish its own.
    pub fn grant(&self, nodes: &mut [Node], now: Timestamp) {
        for class in self.0.keys() {
            let (resource, free) = (slot_of(class), self.count(class, |volume| volume.claim.is_none()));
            for node in nodes.iter_mut() {
                let count = node.label(labels::HOSTNAME).and_then(|host| free.get(host)).copied();
                if count.is_some() || !node.is_new(now) {
                    node.allocatable.set(&resource, count.unwrap_or(0));
                }
            }
        }
    }

    /// The volume that the scheduler has chosen for a claim which does not show it yet.
    pub fn chosen_for(&self, class: &str, namespace: &str, claim: &str) -> Option<&'a VolumeRecord> {
        self.volumes(class).find(|volume| volume.claim.as_ref().is_some_and(|its| its.0 == namespace && its.1 == claim))
    }

    /// Where the free volumes of this size that are no node's own can be reached, if there are any.
    pub fn shared(&self, class: &str, bytes: i64) -> Option<NodeSelector> {
        let free = self.volumes(class).filter(|volume| volume.host.is_none() && volume.claim.is_none());
        let fitting = free.filter(|volume| volume.bytes >= bytes);
        let terms =
            fitting.flat_map(|volume| volume.reachable_from.clauses.first().cloned().unwrap_or(vec![Vec::new()]));
        Some(terms.collect::<Vec<_>>())
            .filter(|terms| !terms.is_empty())
            .map(|terms| NodeSelector { clauses: vec![terms] })
    }

    /// Rules out the nodes whose free disks are all smaller than this.
    pub fn large_enough(&self, class: &str, bytes: i64) -> Option<Requirement> {
        let is_free = |volume: &VolumeRecord| volume.claim.is_none();
        self.volumes(class).find(|volume| is_free(volume) && volume.bytes < bytes)?;
        let fitting = self.count(class, |volume| is_free(volume) && volume.bytes >= bytes);
        let mut hosts: Vec<&str> = fitting.into_iter().filter(|(_, count)| *count == 0).map(|(host, _)| host).collect();
        hosts.sort_unstable();
        Some(Requirement::new(labels::HOSTNAME, Operator::NotIn, hosts))
    }
}
