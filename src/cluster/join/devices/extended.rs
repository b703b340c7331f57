//! Gives nodes the extended resources that a DeviceClass supplies, which no kubelet advertises.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;
use tenon_model::Node;
use tenon_provider::Resources;

use crate::store::Cluster;

pub(in crate::join) fn supplied(cluster: &Cluster) -> BTreeSet<String> {
    cluster.device_classes.values().map(|class| class.resource.clone()).filter(|name| !name.is_empty()).collect()
}

pub(in crate::join) fn grant(nodes: &mut [Node], cluster: &Cluster, now: Timestamp) {
    for class in cluster.device_classes.values().filter(|class| !class.resource.is_empty()) {
        let claims = cluster.device_claims.values().filter(|claim| !claim.is_for_extended_resources);
        let taken: HashSet<[&str; 3]> = claims.flat_map(|claim| &claim.taken).map(|taken| taken.id()).collect();
        let mut published: HashMap<&str, HashSet<[&str; 3]>> = HashMap::new();
        for (node, slice) in cluster.device_slices.values().filter_map(|slice| Some((slice.node.as_ref()?, slice))) {
            for device in slice.devices.iter().filter(|device| device.passes_all(&class.selectors)) {
                published.entry(node).or_default().insert(device.id());
            }
        }
        let has_no_plugin =
            |node: &&mut Node| node.record.iter().all(|record| record.allocatable.get(&class.resource) == 0);
        for node in nodes.iter_mut().filter(has_no_plugin) {
            let status = node.claim.as_ref().and_then(|claim| claim.status.as_ref());
            let at_launch = status.and_then(|status| Resources::parse(&status.allocatable).ok()).unwrap_or_default();
            let built_in = Some(at_launch.get(&class.resource)).filter(|count| *count > 0);
            let free = match published.get(node.name.as_str()) {
                // A driver may publish each part of a device as well as the whole.
                Some(devices) => {
                    (devices.len() as i64).min(built_in.unwrap_or(i64::MAX))
                        - devices.intersection(&taken).count() as i64
                }
                None if node.is_new(now) => built_in.unwrap_or(node.allocatable.get(&class.resource)),
                None => 0,
            };
            node.allocatable.set(&class.resource, free.max(0));
        }
    }
}
