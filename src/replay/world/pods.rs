//! What the API server and the kubelets do to pods. A pod that is deleted has gone at once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_api::duration;
use tenon_model::{Daemon, DeletionCost, NodeSelector, Pod, PodShape};

use super::{Event, World, identity};
use crate::load::NAMESPACE;

const REPEAT_WITHIN: Duration = Duration::from_secs(3600);

impl World {
    /// A pod of this template, which has yet to be given a name.
    pub(super) fn prototype(&mut self, mut template: Value, kind: &str, owner: &str) -> Result<Pod> {
        template["metadata"]["namespace"] = json!(NAMESPACE);
        template["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": kind, "name": owner, "uid": owner, "controller": true}]);
        Ok(Pod::parse(&core::Pod::deserialize(template)?, &mut self.cluster.shared)?)
    }

    /// The name leads back to the workload.
    pub(super) fn create_pod(&mut self, workload: usize, prototype: &Pod) -> String {
        let name = format!("{workload}-{}", self.next_serial());
        self.store_pod(Pod { name: name.clone(), uid: name.clone(), created: self.now, ..prototype.clone() });
        self.queue.push((workload, name.clone()));
        name
    }

    fn workload_of(&self, pod: &Pod) -> Option<usize> {
        pod.name.split_once('-').filter(|_| !pod.is_node_bound() && self.tenants.is_none())?.0.parse().ok()
    }

    pub(super) fn store_pod(&mut self, pod: Pod) {
        let (key, workload) = (identity(Some(&pod.namespace), &pod.name), self.workload_of(&pod));
        let name = pod.name.clone();
        self.update(|cluster| cluster.pods.observe(&key, pod));
        if let Some((workload, stored)) = workload.zip(self.cluster.pods.get(NAMESPACE, &name)) {
            self.workloads[workload].pods.insert(name, stored.clone());
        }
    }

    pub(super) fn remove_pod(&mut self, pod: &Pod) {
        if !self.cluster.pods.observe_deletion(&identity(Some(&pod.namespace), &pod.name)) {
            return;
        }
        self.version += 1;
        self.cluster.deletion_costs.remove(&(pod.namespace.clone(), pod.name.clone()));
        match &pod.node {
            Some(node) => self.machines.get_mut(node).into_iter().for_each(|it| it.free.add(&pod.shape.requests)),
            None => {
                self.queue.retain(|(_, name)| *name != pod.name);
                self.figures.count_unbound(pod, self.now);
            }
        }
        self.note_departure(pod);
        if let Some(workload) = self.workload_of(pod) {
            self.workloads[workload].pods.remove(&pod.name);
            self.workloads[workload].successors.remove(&pod.name);
            self.unsettled.insert(workload);
        }
    }

    pub(super) fn bind(&mut self, workload: usize, pod: &Pod, node: &str) {
        self.machines.get_mut(node).into_iter().for_each(|machine| machine.free.subtract(&pod.shape.requests));
        self.store_pod(Pod { node: Some(node.to_owned()), bound: Some(self.now), unschedulable: false, ..pod.clone() });
        self.queue.retain(|(_, name)| *name != pod.name);
        self.figures.pod_seconds_waiting += self.now.duration_since(pod.created).as_secs_f64();
        self.after(self.delays.pod_start, Event::Ready(workload, pod.name.clone()));
        if let Some(time) = self.workloads[workload].app.runs_for {
            self.after(time, Event::Finish(workload, pod.name.clone()));
        }
    }

    /// A nomination, which holds if the pod may run there.
    pub fn steer(&mut self, pod: &Pod, node: &str) -> bool {
        if self.tenants.is_some() {
            return self.bind_tenant(pod, node);
        }
        let is_waiting = |workload: &usize| self.queue.iter().any(|(own, name)| own == workload && *name == pod.name);
        let workload = self.workload_of(pod).filter(is_waiting).filter(|it| self.can_run(*it, pod, node));
        workload.map(|workload| self.bind(workload, pod, node)).is_some()
    }

    pub(super) fn set_ready(&mut self, index: usize, name: &str) {
        let workload = &self.workloads[index];
        let Some(pod) = workload.pods.get(name) else { return };
        if let Some(evicted) = workload.successors.get(name).filter(|_| workload.replicas == 1 && workload.ready() == 0)
        {
            self.figures.lone_replica_seconds_down += self.now.duration_since(*evicted).as_secs_f64();
        }
        self.store_pod(Pod { ready: true, ready_changed: Some(self.now), phase: "Running", ..(**pod).clone() });
        self.unsettled.insert(index);
    }

    pub(super) fn finish(&mut self, index: usize, name: &str) {
        let workload = &mut self.workloads[index];
        if let Some(pod) = workload.pods.get(name).cloned() {
            workload.replicas = workload.replicas.saturating_sub(1);
            self.remove_pod(&pod);
        }
    }

    /// Refused where a PDB allows nothing.
    pub fn evict(&mut self, pod: &Pod) {
        if self.tenants.is_some() {
            return self.evict_tenant(pod);
        }
        if let Some(workload) = self.workload_of(pod).map(|index| &mut self.workloads[index]) {
            let Some(pod) = workload.pods.get(&pod.name) else { return };
            if pod.ready && workload.app.has_pdb && workload.disruptions_allowed() == 0 {
                return;
            }
            let before = workload.successors.get(&pod.name);
            let is_repeat = before.is_some_and(|before| !duration::has_passed(REPEAT_WITHIN, *before, self.now));
            self.figures.evictions += 1;
            self.figures.repeat_evictions += usize::from(is_repeat);
            self.cluster.observations.note_eviction(pod, self.now);
            workload.vacancies.push(self.now);
        }
        self.remove_pod(pod);
    }

    /// Applies a merge patch to a pod's labels, which its ReplicaSet selects by.
    pub fn relabel(&mut self, pod: &Pod, patch: &Value) -> Result<()> {
        let (index, mut labels) = (self.workload_of(pod), json!(pod.labels));
        json_patch::merge(&mut labels, patch);
        let edited = Pod { labels: Arc::new(Deserialize::deserialize(labels)?), ..pod.clone() };
        if edited.is_set_aside() {
            self.cluster.observations.note_eviction(&edited, self.now);
            match index {
                Some(index) => self.workloads[index].vacancies.push(self.now),
                None => self.succeed(pod),
            }
        }
        self.store_pod(edited);
        self.unsettled.extend(index);
        Ok(())
    }

    pub fn set_deletion_cost(&mut self, pod: &Pod, cost: Option<i32>) {
        let (costs, key) = (&mut self.cluster.deletion_costs, (pod.namespace.clone(), pod.name.clone()));
        match cost {
            Some(cost) => costs.insert(key, DeletionCost::Tenons(cost)),
            None => costs.remove(&key),
        };
    }

    /// Its pod is Ready at once, if it fits.
    pub fn run_daemon(&mut self, daemon: &Daemon, node: &str) -> Result<()> {
        let pod = self.daemon_pod(daemon, node)?;
        if let Some(machine) = self.machines.get_mut(node).filter(|machine| pod.shape.requests.fits_in(&machine.free)) {
            machine.free.subtract(&pod.shape.requests);
            self.store_pod(pod);
        }
        Ok(())
    }

    pub(super) fn daemon_pod(&mut self, daemon: &Daemon, node: &str) -> Result<Pod> {
        let prototype = self.prototype(json!({"spec": {"containers": []}}), "DaemonSet", &daemon.name)?;
        let name = format!("{}-{node}", daemon.name);
        let shape = PodShape { selector: NodeSelector::default(), ..daemon.shape.clone() };
        let (labels, shape) = self.cluster.shared.share(daemon.labels.clone(), shape);
        Ok(Pod {
            namespace: daemon.namespace.clone(),
            uid: name.clone(),
            name,
            created: self.now,
            labels,
            shape,
            node: Some(node.to_owned()),
            daemon_node: Some(node.to_owned()),
            ready: true,
            phase: "Running",
            ..prototype
        })
    }

    /// The pods that have no node.
    pub fn waiting(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let tenants = self.tenants.iter().flat_map(|tenants| &tenants.queue);
        let tenants = tenants.filter_map(|(namespace, name)| self.cluster.pods.get(namespace, name));
        self.queue.iter().filter_map(|(workload, name)| self.workloads[*workload].pods.get(name)).chain(tenants)
    }
}
