//! Instances, with their claims and Nodes.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_api::{NodeClaim, keys};
use tenon_model::{NodeRecord, Pool};
use tenon_planner::NodeWrite;
use tenon_provider::{Effect, Instance, InstanceState, LaunchRequest, Price, Resources, Taint, labels};

use super::{Event, World, identity};

pub(super) struct Machine {
    pub price: Price,
    /// The Node, as it is or as it will join.
    pub object: Value,
    pub record: Option<Arc<NodeRecord>>,
    pub free: Resources,
}

impl World {
    pub fn price(&self) -> Price {
        self.machines.values().map(|machine| machine.price).sum()
    }

    pub fn machine_count(&self) -> usize {
        self.machines.len()
    }

    /// Whether no pod waits, and no node is coming or going.
    pub fn is_at_rest(&self) -> bool {
        self.waiting().next().is_none() && self.has_no_move()
    }

    pub fn has_no_move(&self) -> bool {
        let serves = |claim: &Arc<NodeClaim>| {
            claim.has_started() && !claim.is_deleting() && claim.annotation(keys::MOVE).is_none()
        };
        self.cluster.claims.values().all(serves)
    }

    pub fn create_claim(&mut self, mut claim: NodeClaim) {
        let name = format!("{}-{:06}", claim.pool_name().unwrap_or_default(), self.next_serial());
        claim.metadata.creation_timestamp = Some(Time(self.now));
        (claim.metadata.uid, claim.metadata.name) = (Some(name.clone()), Some(name));
        self.store_claim(claim);
    }

    fn store_claim(&mut self, claim: NodeClaim) {
        self.update(|cluster| cluster.claims.observe(&identity(None, &claim.name_any()), claim));
    }

    pub fn edit_claim(&mut self, claim: &NodeClaim, edit: impl FnOnce(&mut NodeClaim)) {
        if let Some(mut stored) = self.cluster.claims.named(&claim.name_any()).map(|stored| (**stored).clone()) {
            edit(&mut stored);
            self.store_claim(stored);
        }
    }

    /// The first offering always has capacity. Its Node has `taints`, since no agent is there to remove others.
    pub fn launch(&mut self, pool: &Pool, request: LaunchRequest, taints: &[Taint]) -> Result<Instance> {
        let sold = request.offerings.first().and_then(|id| {
            let known = pool.instance_type(&id.instance_type)?;
            Some((known, known.offering(id)?))
        });
        let (known, offering) = sold.with_context(|| format!("no offering can launch {}", request.claim_name))?;
        let name = format!("node-{:06}", self.next_serial());
        let mut labels = request.labels;
        labels.extend(known.all_labels(offering));
        labels.insert(labels::HOSTNAME.to_owned(), name.clone());
        labels.insert(labels::DO_NOT_SYNC_TAINTS.to_owned(), "true".to_owned());
        let taints = [taints, &[Taint::new(Taint::UNREGISTERED, Effect::NoExecute)]].concat();
        let object = json!({
            "metadata": {"name": name, "uid": name, "labels": labels},
            "spec": {"providerID": name, "taints": taints},
            "status": {
                "capacity": known.capacity.to_quantities(), "allocatable": known.allocatable.to_quantities(),
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        let machine = Machine { price: offering.price, object, record: None, free: known.allocatable.clone() };
        self.machines.insert(name.clone(), machine);
        self.figures.launches += 1;
        self.after(self.delays.boot, Event::Join(name.clone()));
        Ok(Instance {
            provider_id: name,
            offering: known.offering_id(offering),
            image_id: String::new(),
            state: InstanceState::Running,
            claim_uid: request.claim_uid,
            batch: None,
            is_nameless: false,
            subnet_id: None,
            security_group_ids: Vec::new(),
            launched_at: self.now,
        })
    }

    pub(super) fn join(&mut self, name: &str) -> Result<()> {
        self.arrivals += 1;
        self.patch_node(name, &json!({"metadata": {"creationTimestamp": self.now}}))
    }

    pub fn write_node(&mut self, name: &str, write: &NodeWrite) -> Result<()> {
        let record = self.cluster.nodes.named(name).filter(|_| !write.is_empty());
        record.map(|record| write.merged(record)).map_or(Ok(()), |patch| self.patch_node(name, &patch))
    }

    pub(super) fn patch_node(&mut self, name: &str, patch: &Value) -> Result<()> {
        let Some(machine) = self.machines.get_mut(name) else { return Ok(()) };
        json_patch::merge(&mut machine.object, patch);
        self.version += u64::from(self.cluster.observe(core::Node::deserialize(&machine.object)?)?);
        machine.record = self.cluster.nodes.named(name).cloned();
        Ok(())
    }

    /// Ends a claim, with its instance, its Node and the pods that are left on that.
    pub fn terminate(&mut self, claim: &NodeClaim) {
        let is_its = |node: &&Arc<NodeRecord>| node.provider_id.as_deref() == claim.provider_id();
        let joined = self.cluster.nodes.values().find(is_its).map(|node| node.name.clone());
        let name = joined.as_deref().or(claim.provider_id()).unwrap_or_default();
        // Pods with volumes, and those that are not bound, are not among a node's residents.
        let others = self.cluster.pods.index().others();
        let others = others.filter(|pod| pod.node.as_ref().or(pod.daemon_node.as_ref()).is_some_and(|its| its == name));
        for pod in self.cluster.pods.index().residents(name).iter().chain(others).cloned().collect::<Vec<_>>() {
            self.cluster.observations.note_eviction(&pod, self.now);
            self.remove_pod(&pod);
        }
        self.ended.extend(self.tenants.as_ref().map(|_| (self.now, claim.clone())));
        self.machines.remove(name);
        self.cluster.nodes.observe_deletion(&identity(None, name));
        self.update(|cluster| cluster.claims.observe_deletion(&identity(None, &claim.name_any())));
        self.cluster.prune(self.now);
    }
}
