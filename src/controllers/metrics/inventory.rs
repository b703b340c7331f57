//! The series that there are for each node and each pod. They are written out one by one, since holding
//! them all would take more memory than the whole cache.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use tenon_model::{Node, NodeLabels, NodeRecord, Owner, Pod, Snapshot};
use tenon_provider::labels::{self, ARCH, CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, ZONE};
use tenon_provider::{CPU, Resources};

type Measure = fn(&Node, &NodeRecord) -> Resources;

const OF_NODES: [(&str, &str, Measure); 3] = [
    ("karpenter_nodes_allocatable", "What a node offers to pods.", |_, record| record.allocatable.clone()),
    ("karpenter_nodes_total_pod_requests", "What a node's pods request, daemons included.", |node, _| {
        node.pods.iter().map(|pod| &pod.shape.requests).sum()
    }),
    ("karpenter_nodes_total_daemon_requests", "What a node's daemon pods request.", |node, _| {
        node.pods.iter().filter(|pod| matches!(pod.owner, Owner::DaemonSet(_))).map(|pod| &pod.shape.requests).sum()
    }),
];

#[derive(Debug)]
pub struct Inventory {
    pub snapshot: Arc<Snapshot>,
    pub pods: Vec<Arc<Pod>>,
}

/// A resource's label value and its amount: CPU in cores, and all else as it is counted.
pub fn as_reported(name: &str, amount: i64) -> (String, f64) {
    (name.to_lowercase().replace('-', "_"), amount as f64 / if name == CPU { 1000.0 } else { 1.0 })
}

impl Collector for Inventory {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.node_resources(&mut encoder)?;
        self.pod_states(&mut encoder)
    }
}

impl Inventory {
    fn node_resources(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        for (name, help, measure) in OF_NODES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for node in &self.snapshot.nodes {
                let Some(record) = &node.record else { continue };
                let (mut labels, amounts) = (node_labels(node, record), measure(node, record));
                // Two names may be reported as one, and a series must not appear twice.
                let mut totals: BTreeMap<String, f64> = BTreeMap::new();
                for (resource, amount) in
                    record.allocatable.iter().map(|(name, _)| as_reported(name, amounts.get(name)))
                {
                    *totals.entry(resource).or_default() += amount;
                }
                for (resource, total) in totals {
                    labels.push(("resource_type".to_owned(), resource));
                    family.encode_family(&labels)?.encode_gauge(&total)?;
                    labels.pop();
                }
            }
        }
        Ok(())
    }

    fn pod_states(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let mut family =
            encoder.encode_descriptor("karpenter_pods_state", "1 for each pod.", None, MetricType::Gauge)?;
        let nodes: HashMap<&String, &Node> = self.snapshot.nodes.iter().map(|node| (&node.name, node)).collect();
        for pod in &self.pods {
            let node = pod.node.as_ref().and_then(|name| nodes.get(name));
            let label = |key: &str| node.and_then(|node| node.label(key)).unwrap_or_default();
            let labels: [(&str, &str); 13] = [
                ("name", &pod.name),
                ("namespace", &pod.namespace),
                ("owner", if matches!(pod.owner, Owner::None | Owner::Node) { "" } else { pod.workload() }),
                ("node", pod.node.as_deref().unwrap_or_default()),
                ("phase", pod.phase),
                ("scheduled", truth(pod.node.is_some())),
                ("ready", truth(pod.ready)),
                ("managed", truth(!label(NODE_POOL).is_empty())),
                ("nodepool", label(NODE_POOL)),
                ("zone", label(ZONE)),
                ("arch", label(ARCH)),
                ("capacity_type", label(CAPACITY_TYPE)),
                ("instance_type", label(INSTANCE_TYPE)),
            ];
            family.encode_family(&labels)?.encode_gauge(&1.0_f64)?;
        }
        Ok(())
    }
}

fn truth(holds: bool) -> &'static str {
    if holds { "true" } else { "false" }
}

/// Each well-known label, under the last part of its key in snake case.
fn node_labels(node: &Node, record: &NodeRecord) -> Vec<(String, String)> {
    let known = record.labels.iter().filter(|(key, _)| labels::is_well_known(key) && labels::normalise(key) == *key);
    let known =
        known.filter(|(key, _)| ![labels::HOSTNAME, labels::REGISTERED, labels::INITIALIZED].contains(&key.as_str()));
    let name = |key: &str| key.rsplit('/').next().unwrap_or(key).to_lowercase().replace(['-', '.'], "_");
    let mut all: BTreeMap<String, String> = known.map(|(key, value)| (name(key), value.clone())).collect();
    // One name that Prometheus refuses would lose the whole scrape.
    all.retain(|name, _| name.starts_with(|first: char| first.is_ascii_lowercase()) && name != "resource_type");
    all.insert("node_name".to_owned(), node.name.clone());
    all.insert("managed".to_owned(), truth(node.claim.is_some()).to_owned());
    all.into_iter().collect()
}
