//! Sends the planner's steps to the model, as the controllers would. It decides nothing.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::{NodeClaim, NodePool};
use tenon_manifests::Source;
use tenon_model::{NodeRecord, Pod, Snapshot};
use tenon_planner::disruption::Obstacle;
use tenon_planner::disruption::consolidation::Search;
use tenon_planner::lifecycle::{Deletion, FreshRead, backoff};
use tenon_planner::{Config, NodeWrite};

use super::cloud::Cloud;
use super::kubernetes::{Kubernetes, typed};
use super::tables::Tables;
use crate::fixtures::*;
use crate::world::{NOW, fixture_catalog};

pub const TICK: Duration = Duration::from_secs(5);
const LONGEST_TIMER: Duration = Duration::from_secs(3600);
/// Until demand has rested for this long, ever smaller savings become worth a move.
const LONGEST_REST: Duration = Duration::from_secs(64 * 3600);

/// A write met a conflict, or the controller was killed before it.
pub struct Stopped;
pub type Outcome<T = ()> = Result<T, Stopped>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub launches: usize,
    /// Those that a consolidation's own plan did not have.
    pub extra_launches: usize,
    pub evictions: usize,
    pub moves: usize,
    pub terminations: usize,
    pub failed_starts: usize,
    pub useless_nodes: usize,
    /// Holds that were lifted for the pod that would end them.
    pub let_in: usize,
    /// Launches that only a leaving node's share of the limit paid for.
    pub launches_at_limit: usize,
    /// Deletions that the tables called for, and a fresh read did not bear out.
    pub doubts: usize,
    pub adopted_in_use: usize,
    pub deletions_under_report_only: usize,
    /// Nodes that were bought with room for growth.
    pub enlarged: usize,
    pub spare_taints: usize,
    pub deletion_costs: usize,
    pub set_aside: usize,
    pub restored: usize,
    pub buffers_at_rest: usize,
    pub overlays: usize,
    pub claiming_pods: usize,
    pub scaled_down: usize,
    pub static_replacements: usize,
}

pub struct Driver {
    pub world: Kubernetes,
    pub cloud: Cloud,
    pub tables: Tables,
    pub rng: Rng,
    pub pool: Value,
    pub config: Config,
    /// How many more writes the controller gets to make before it is killed.
    pub writes_left: Option<usize>,
    /// The machines that nothing gives a reason to end or to evict from.
    pub untouchable: BTreeSet<String>,
    pub tally: Tally,
    pub search: Search,
    pub kept: HashMap<String, Obstacle>,
    pub is_exhausted: bool,
    pub serial: usize,
    ticks: usize,
}

impl Driver {
    pub fn new(rng: Rng, pool: Value, others: &[Value], config: Config) -> Self {
        let source = Source { name: "test".into(), text: list(&[&[class(), pool.clone()], others].concat()) };
        let loaded = tenon_manifests::load(&[source], &fixture_catalog(), Default::default());
        assert_eq!(loaded.errors, []);
        let mut world = Kubernetes::default();
        world.now = NOW.parse().unwrap();
        let (cloud, writes_left, untouchable, tally, search, kept) = Default::default();
        let tables = Tables::of(loaded.cluster);
        Self {
            world,
            cloud,
            tables,
            rng,
            pool,
            config,
            writes_left,
            untouchable,
            tally,
            search,
            kept,
            is_exhausted: false,
            serial: 0,
            ticks: 0,
        }
    }

    pub fn edit_pool(&mut self, path: &str, value: impl Into<Value>) {
        self.serial += 1;
        self.pool = self.pool.take().set(path, value).set("metadata.generation", self.serial);
        // What was read from a file has the highest version.
        let newest = self.pool.clone().set("metadata.resourceVersion", u64::MAX.to_string());
        assert!(self.tables.cluster.observe::<NodePool>(typed(newest)).unwrap());
    }

    /// Time passes for everything but Tenon.
    pub fn run_world(&mut self) {
        self.world.now += TICK;
        self.cloud.run(&mut self.world);
        self.world.run_kubelets();
        self.world.run_controllers();
        self.world.run_scheduler();
    }

    pub fn tick(&mut self) {
        self.run_world();
        self.advance_claims();
        self.guard();
        self.ticks += 1;
        if self.ticks.is_multiple_of(3) {
            self.sweep();
        }
        self.world.run_scheduler();
        let snapshot = self.snapshot();
        self.tables.cluster.observations.note_activity(&snapshot);
        self.provision();
        self.consolidate().ok();
        self.disrupt();
        self.wear_down().ok();
        if self.writes_left.take_if(|left| *left == 0).is_some() {
            self.restart();
        }
    }

    /// A new leader lists the claims afresh, and trusts its other watches.
    pub fn restart(&mut self) {
        (self.search, self.kept) = Default::default();
        self.tables.cluster.observations.edit_launches(|history| *history = Default::default());
        self.world.claims.values().for_each(|claim| self.tables.keep_claim(claim.clone()));
    }

    /// Until nothing has changed for longer than any timer runs.
    pub fn settle(&mut self) {
        let mut quiet = 0;
        for _ in 0..5_000 {
            let before = (self.world.pods.clone(), self.world.version, self.cloud.live().count());
            self.tick();
            let is_still =
                (&before.0, before.1, before.2) == (&self.world.pods, self.world.version, self.cloud.live().count());
            quiet = if is_still && (self.is_exhausted || quiet > 0 || self.tally.moves == 0) { quiet + 1 } else { 0 };
            match quiet {
                5 if self.pool["spec"]["template"]["spec"]["expireAfter"] == "Never" => self.world.now += LONGEST_REST,
                5 => self.world.now += LONGEST_TIMER,
                10.. if self.is_exhausted => return,
                _ => {}
            }
        }
        panic!("it never came to rest: {}", self.world);
    }

    pub fn snapshot(&mut self) -> Snapshot {
        self.tables.watch(&self.world);
        self.tables.cluster.snapshot(self.world.now)
    }

    pub fn pods_on(&self, node: &str) -> Vec<Arc<Pod>> {
        let pods = self.world.pods.iter().filter(|(_, pod)| pod.is_on(node));
        pods.map(|(name, pod)| Arc::new(Pod::read(&pod.object(name)).unwrap())).collect()
    }

    pub fn read_afresh(&mut self, instance: Option<&str>) -> FreshRead {
        let Some(id) = instance else { return FreshRead::default() };
        let state = self.cloud.state(id, self.world.now);
        let Some(node) = self.world.nodes.get(id) else { return FreshRead { instance: state, ..FreshRead::default() } };
        self.tables.keep_node(id, Some(node));
        FreshRead { node: Some(node.record.clone()), pods: self.pods_on(id), instance: state }
    }

    pub fn may_write(&mut self) -> Outcome {
        let Some(left) = &mut self.writes_left else { return Ok(()) };
        *left = left.checked_sub(1).ok_or(Stopped)?;
        Ok(())
    }

    pub fn write_node(&mut self, node: &NodeRecord, write: &NodeWrite) -> Outcome {
        if write.is_empty() { Ok(()) } else { self.patch_node(node, &write.merged(node)) }
    }

    pub fn patch_node(&mut self, node: &NodeRecord, patch: &Value) -> Outcome {
        self.may_write()?;
        if self.world.nodes.get(&node.name).is_some_and(|real| real.record.version != node.version) {
            return Err(Stopped);
        }
        let existed = self.world.nodes.contains_key(&node.name);
        self.world.patch_node(&node.name, patch);
        self.tables.keep_node(&node.name, self.world.nodes.get(&node.name));
        existed.then_some(()).ok_or(Stopped)
    }

    /// Edits the claim as it is stored, whatever version Tenon has seen.
    pub fn amend(&mut self, claim: &NodeClaim, edit: impl FnOnce(&mut NodeClaim)) -> Outcome<NodeClaim> {
        self.may_write()?;
        let Some(mut stored) = self.world.claims.get(&claim.name_any()).cloned() else {
            self.tables.cluster.claims.forget("", &claim.name_any());
            return Err(Stopped);
        };
        edit(&mut stored);
        let stored = self.world.store_claim(stored);
        self.tables.keep_claim(stored.clone());
        Ok(stored)
    }

    /// The metadata is written before the status, so a kill can come between them.
    pub fn save(&mut self, claim: &NodeClaim, edit: impl FnOnce(&mut NodeClaim)) -> Outcome<NodeClaim> {
        let (mut edited, mut saved) = (claim.clone(), claim.clone());
        edit(&mut edited);
        let is_stale = self
            .world
            .claims
            .get(&claim.name_any())
            .is_some_and(|real| real.resource_version() != claim.resource_version());
        if is_stale && edited != *claim {
            return Err(Stopped);
        }
        if edited.metadata != claim.metadata {
            saved = self.amend(claim, |stored| stored.metadata = edited.metadata)?;
        }
        if edited.status != claim.status {
            saved = self.amend(claim, |stored| stored.status = edited.status)?;
        }
        Ok(saved)
    }

    pub fn delete_claim(&mut self, claim: &NodeClaim, deletion: &Deletion) -> Outcome {
        let (snapshot, config) = (self.tables.cluster.snapshot(self.world.now), &self.config);
        let observations = &mut self.tables.cluster.observations;
        observations.edit_launches(|history| backoff::after_deletion(history, &snapshot, claim, deletion, config));
        self.may_write()?;
        self.check_deletion(claim, deletion);
        self.tally.failed_starts += usize::from(deletion.is_failed_start(claim));
        match self.world.delete_claim(&claim.name_any()) {
            Some(deleted) => self.tables.keep_claim(deleted),
            None => _ = self.tables.cluster.claims.forget("", &claim.name_any()),
        }
        Ok(())
    }

    /// Returns whether the Eviction API took the request.
    pub fn evict(&mut self, pod: &Pod) -> Outcome<bool> {
        self.may_write()?;
        if self.world.pods.get(&pod.name).is_none_or(|real| real.ends.is_some()) {
            return Ok(true);
        }
        self.check_removal(&pod.name);
        let is_evicted = self.world.evict(&pod.name);
        self.tally.evictions += usize::from(is_evicted);
        if is_evicted {
            self.tables.cluster.observations.note_eviction(pod, self.world.now);
        }
        Ok(is_evicted)
    }

    pub fn terminate(&mut self, instance: &str) -> Outcome {
        self.may_write()?;
        if self.cloud.is_running(instance) {
            self.check_termination(instance);
            self.tally.terminations += 1;
            self.cloud.terminate(instance);
        }
        Ok(())
    }

    pub fn remove_node(&mut self, node: &NodeRecord) -> Outcome {
        assert!(!self.cloud.is_running(&node.name), "the Node of {} was removed while it ran", node.name);
        self.patch_node(node, &json!({"metadata": {"finalizers": null, "deletionTimestamp": self.world.now}}))?;
        self.may_write()?;
        for pod in self.pods_on(&node.name).iter().filter(|pod| pod.deleted_at.is_none()) {
            self.tables.cluster.observations.note_eviction(pod, self.world.now);
        }
        self.world.pods.retain(|_, pod| !pod.is_workload_of(&node.name));
        self.world.run_controllers();
        Ok(())
    }
}
