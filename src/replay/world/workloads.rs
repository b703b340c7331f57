//! What the Deployment, ReplicaSet, Job and disruption controllers do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tenon_api::keys;
use tenon_model::{DeletionCost, Pod};

use super::World;
use crate::load::{App, Change, MAX_UNAVAILABLE_PERCENT};

/// A rolling update's default, for both its surge and what may be down.
const ROLLING_PERCENT: u32 = 25;

pub(super) struct Workload {
    pub app: App,
    pub replicas: u32,
    pub pods: BTreeMap<String, Arc<Pod>>,
    /// When each pod was evicted that has no successor yet.
    pub vacancies: Vec<Timestamp>,
    /// By name, the pods that stand in for an evicted one, with the time of that.
    pub successors: HashMap<String, Timestamp>,
    version: u32,
    /// The newest is last.
    sets: Vec<ReplicaSet>,
}

struct ReplicaSet {
    version: u32,
    prototype: Pod,
    wanted: u32,
}

impl Workload {
    pub fn new(app: App) -> Self {
        let (pods, vacancies, successors, sets) = Default::default();
        Self { app, replicas: 0, pods, vacancies, successors, version: 0, sets }
    }

    fn pods_of<'a>(&'a self, set: &'a ReplicaSet) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods.values().filter(|pod| pod.owner == set.prototype.owner && !pod.is_set_aside())
    }

    pub fn ready(&self) -> u32 {
        self.pods.values().filter(|pod| pod.ready).count() as u32
    }

    fn desired_healthy(&self) -> u32 {
        self.replicas - (self.replicas * MAX_UNAVAILABLE_PERCENT).div_ceil(100)
    }

    pub fn disruptions_allowed(&self) -> u32 {
        self.ready().saturating_sub(self.desired_healthy())
    }

    /// One step of a rolling update, or just the new count if there is none.
    fn size_sets(&mut self) {
        let ready: Vec<u32> =
            self.sets.iter().map(|set| self.pods_of(set).filter(|pod| pod.ready).count() as u32).collect();
        let Some((new, old)) = self.sets.split_last_mut() else { return };
        let old_total: u32 = old.iter().map(|set| set.wanted).sum();
        let most = self.replicas + (self.replicas * ROLLING_PERCENT).div_ceil(100);
        new.wanted = new.wanted.max(most.saturating_sub(old_total)).min(self.replicas);
        let least_ready = self.replicas - self.replicas * ROLLING_PERCENT / 100;
        let mut surplus = (old_total + ready[old.len()].min(new.wanted)).saturating_sub(least_ready);
        for set in old {
            let cut = surplus.min(set.wanted);
            (set.wanted, surplus) = (set.wanted - cut, surplus - cut);
        }
    }
}

impl World {
    pub fn change(&mut self, change: &Change) {
        let workload = &mut self.workloads[change.app];
        (workload.replicas, workload.version) = (change.replicas, change.version);
        self.unsettled.insert(change.app);
    }

    pub(super) fn reconcile(&mut self, index: usize) -> Result<()> {
        let Workload { app, version, sets, .. } = &self.workloads[index];
        if sets.last().is_none_or(|newest| newest.version != *version) {
            let (version, kind) = (*version, if app.runs_for.is_some() { "Job" } else { "ReplicaSet" });
            let (mut template, owner) = (app.pod_template(version), format!("{}-{version}", app.name));
            template["metadata"]["labels"][keys::TEMPLATE_HASH] = json!(version.to_string());
            let prototype = self.prototype(template, kind, &owner)?;
            self.workloads[index].sets.push(ReplicaSet { version, prototype, wanted: 0 });
        }
        self.workloads[index].size_sets();
        for position in 0..self.workloads[index].sets.len() {
            self.scale(index, position);
        }
        let workload = &mut self.workloads[index];
        workload.vacancies.clear();
        workload.sets.retain(|set| set.wanted > 0 || set.version == workload.version);
        if let Some(mut pdb) = workload.app.pdb() {
            pdb["status"] = json!({
                "currentHealthy": workload.ready(), "desiredHealthy": workload.desired_healthy(),
                "expectedPods": workload.replicas, "disruptionsAllowed": workload.disruptions_allowed(),
            });
            self.version += u64::from(self.cluster.observe(PodDisruptionBudget::deserialize(pdb)?)?);
        }
        Ok(())
    }

    fn scale(&mut self, index: usize, position: usize) {
        let workload = &self.workloads[index];
        let set = &workload.sets[position];
        let (wanted, mut pods) = (set.wanted as usize, workload.pods_of(set).cloned().collect::<Vec<_>>());
        if pods.len() > wanted {
            self.rng.shuffle(&mut pods);
            let mut neighbours: HashMap<&Option<String>, usize> = HashMap::new();
            workload.pods.values().for_each(|pod| *neighbours.entry(&pod.node).or_default() += 1);
            // As `ActivePodsWithRanks` has it, with ages compared by their logarithm.
            pods.sort_by_cached_key(|pod| {
                let cost = match self.cluster.deletion_costs.get(&(pod.namespace.clone(), pod.name.clone())) {
                    Some(DeletionCost::Tenons(cost) | DeletionCost::Users(cost)) => *cost,
                    None => 0,
                };
                let age = self.now.duration_since(pod.ready_changed.unwrap_or(pod.created)).as_nanos().checked_ilog2();
                (pod.node.is_some(), pod.ready, cost, Reverse(neighbours[&pod.node]), age)
            });
            pods[..pods.len() - wanted].iter().for_each(|pod| self.remove_pod(pod));
            return;
        }
        let prototype = set.prototype.clone();
        for _ in pods.len()..wanted {
            let name = self.create_pod(index, &prototype);
            let workload = &mut self.workloads[index];
            workload.successors.extend(workload.vacancies.pop().map(|evicted| (name, evicted)));
        }
    }
}
