//! Makes a world of a cluster that is running.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_cluster::Cluster;
use tenon_model::{LearnedSize, Node, NodeRecord, Pod, Snapshot, Stage, Workload};
use tenon_planner::provision::review;

use super::machines::Machine;
use super::{Delays, NEWEST, World, identity};
use crate::load::Load;

impl World {
    pub fn of_cluster(mut cluster: Cluster, now: Timestamp, delays: Delays, seed: u64) -> Result<Self> {
        let snapshot = cluster.snapshot(now);
        // The model's own daemon pods have not been through the cluster's webhooks.
        let sizes = snapshot.daemons.iter().filter(|daemon| daemon.is_measured).filter_map(|daemon| {
            let (revision, requests) = (daemon.revision.clone()?, daemon.shape.requests.to_quantities());
            Some((daemon.id(), LearnedSize { revision, requests }))
        });
        cluster.observations.learn_daemon_sizes(sizes.collect());
        let declared = std::mem::take(&mut cluster.declared);
        let mut world =
            Self { now, tenants: Some(Default::default()), ..Self::new(cluster, &Load::default(), delays, seed) };
        snapshot.nodes.iter().try_for_each(|node| world.adopt_node(&snapshot, node))?;
        for pod in world.cluster.pods.values().filter(|pod| !pod.finished).cloned().collect::<Vec<_>>() {
            if pod.deleted_at.is_some() {
                world.remove_pod(&pod);
            } else if pod.node.is_none() && pod.shape.blocker.is_none() && pod.uses_default_scheduler {
                world.enqueue(Pod::clone(&pod));
            }
        }
        declared.iter().try_for_each(|workload| world.declare(workload))?;
        let snapshot = world.snapshot();
        snapshot.nodes.iter().try_for_each(|node| world.roll_out_daemons(&snapshot, node))?;
        Ok(world)
    }

    fn adopt_node(&mut self, snapshot: &Snapshot, node: &Node) -> Result<()> {
        let Some(record) = &node.record else {
            // Its pods are planned for again.
            node.claim
                .iter()
                .for_each(|it| self.update(|all| all.claims.observe_deletion(&identity(None, &it.name_any()))));
            return Ok(());
        };
        let mut object = as_object(record);
        if node.stage == Stage::Starting {
            object["spec"]["taints"] = json!(Vec::from_iter(record.taints.iter().filter(|it| !node.is_temporary(it))));
            object["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
            object["status"]["allocatable"] = json!(node.allocatable.to_quantities());
        }
        let price = review::price_of(snapshot, node).unwrap_or_default();
        self.machines.insert(node.name.clone(), Machine { price, object, record: None, free: node.free() });
        self.patch_node(&node.name, &json!({}))
    }

    fn declare(&mut self, workload: &Workload) -> Result<()> {
        let prototype = self.prototype(json!({"spec": {"containers": []}}), "ReplicaSet", &workload.name)?;
        let (namespace, labels, shape) = (workload.namespace.clone(), workload.labels.clone(), workload.shape.clone());
        let prototype = Pod { namespace, labels, shape, ..prototype };
        (0..workload.count).for_each(|_| _ = self.create_like(&prototype));
        Ok(())
    }

    /// What the DaemonSet controller does about a DaemonSet that is new, or has grown.
    fn roll_out_daemons(&mut self, snapshot: &Snapshot, node: &Node) -> Result<()> {
        let daemons = snapshot.daemons.iter().filter(|it| !it.is_static() && it.lands_on(node, &node.taints));
        for daemon in daemons.filter(|_| node.stage != Stage::Leaving) {
            let old: Option<&Arc<Pod>> = node.pods.iter().chain(&node.waiting_daemons).find(|pod| daemon.owns(pod));
            if old.is_none_or(|old| !daemon.is_measured && !daemon.shape.requests.fits_in(&old.shape.requests)) {
                old.into_iter().for_each(|old| self.remove_pod(old));
                let pod = self.daemon_pod(daemon, &node.name)?;
                self.enqueue(Pod { node: None, ready: false, phase: "Pending", ..pod });
            }
        }
        Ok(())
    }
}

fn as_object(record: &NodeRecord) -> Value {
    let conditions = record.conditions.iter();
    let conditions =
        conditions.map(|(kind, (status, since))| json!({"type": kind, "status": status, "lastTransitionTime": since}));
    json!({
        "metadata": {
            "name": record.name, "uid": record.uid, "resourceVersion": NEWEST, "labels": record.labels,
            "annotations": record.annotations, "finalizers": record.finalizers, "ownerReferences": record.owners,
            "creationTimestamp": record.created, "deletionTimestamp": record.deleting.then_some(record.created),
        },
        "spec": {"providerID": record.provider_id, "taints": record.taints, "unschedulable": record.cordoned},
        "status": {
            "capacity": record.capacity.to_quantities(), "allocatable": record.allocatable.to_quantities(),
            "conditions": conditions.collect::<Value>(),
            "nodeInfo": {"bootID": record.boot_id, "kubeletVersion": record.kubelet_minor.map(|it| format!("v1.{it}.0"))},
        },
    })
}
