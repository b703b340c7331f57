//! Carries the planner's decisions out on the model, and checks each against the users' limits.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_api::{NodeClaim, NodePool, keys};
use tenon_ec2::Catalog;
use tenon_manifests::{self as manifests, Source};
use tenon_model::Snapshot;
use tenon_planner::disruption::consolidation::Search;
use tenon_planner::disruption::{self, Policy, Reason, Settings, Step, marks};
use tenon_planner::lifecycle::claims;
use tenon_planner::readiness::gate::{Gate, GateChecker};
use tenon_planner::{self as planner, Options};
use tenon_provider::Resources;

use super::kubernetes::{Kubernetes, Node, typed};
use crate::fixtures::*;
use crate::world::NOW;

const TICK: Duration = Duration::from_secs(5);
const LONGEST_TIMER: Duration = Duration::from_secs(3600);
const BOOT_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub launches: usize,
    /// Those that a consolidation's own plan did not have.
    pub extra_launches: usize,
    pub evictions: usize,
    pub moves: usize,
}

pub struct Driver {
    pub world: Kubernetes,
    pub rng: Rng,
    pub pool: Value,
    pub settings: Settings,
    /// By claim name.
    pub instances: BTreeSet<String>,
    pub sold_out: BTreeSet<String>,
    /// How many more writes the controller gets to make before it is killed.
    pub writes_left: Option<usize>,
    pub tally: Tally,

    search: Search,
    is_exhausted: bool,
    serial: usize,
}

impl Driver {
    pub fn new(seed: u64, catalog: &Catalog, class: Value, pool: Value, planner: Options) -> Self {
        let loaded = manifests::load(
            &[Source { name: "test".into(), text: list(&[class, pool.clone()]) }],
            catalog,
            Default::default(),
        );
        assert_eq!(loaded.errors, []);
        Self {
            world: Kubernetes::new(loaded.cluster, NOW.parse().unwrap()),
            rng: Rng::with_seed(seed),
            pool,
            settings: Settings { settle_time: 2 * TICK, planner },
            instances: BTreeSet::new(),
            sold_out: BTreeSet::new(),
            writes_left: None,
            tally: Tally::default(),

            search: Search::default(),
            is_exhausted: false,
            serial: 0,
        }
    }

    pub fn edit_pool(&mut self, path: &str, value: impl Into<Value>) {
        self.serial += 1;
        self.pool = self.pool.take().set(path, value).set("metadata.generation", self.serial);
        // What was read from a file has the highest version.
        let newest = self.pool.clone().set("metadata.resourceVersion", u64::MAX.to_string());
        assert!(self.world.cluster.observe::<NodePool>(typed(newest)).unwrap());
    }

    pub fn tick(&mut self) {
        self.world.now += TICK;
        self.advance_claims();
        self.world.run_kubelets();
        self.world.run_controllers();
        self.world.run_scheduler();
        self.provision();
        self.consolidate();
        self.disrupt();
        if self.writes_left.take_if(|left| *left == 0).is_some() {
            self.search = Search::default();
        }
    }

    /// Until nothing has changed for longer than any timer runs.
    pub fn settle(&mut self) {
        let mut quiet = 0;
        for _ in 0..20_000 {
            let before = (self.world.pods.clone(), self.world.nodes.clone(), self.world.claims.clone());
            self.tick();
            let is_still =
                (&before.0, &before.1, &before.2) == (&self.world.pods, &self.world.nodes, &self.world.claims);
            quiet = if is_still && (self.is_exhausted || quiet > 0 || self.tally.moves == 0) { quiet + 1 } else { 0 };
            match quiet {
                5 => self.world.now += LONGEST_TIMER,
                10.. if self.is_exhausted => return,
                _ => {}
            }
        }
        panic!("it never came to rest: {:#?}", self.world.claims);
    }

    fn may_write(&mut self) -> bool {
        self.writes_left.as_mut().is_none_or(|left| left.checked_sub(1).map(|rest| *left = rest).is_some())
    }

    /// Annotations are written before the status, so a kill can come between them.
    fn save(&mut self, edited: NodeClaim) -> bool {
        let name = edited.name_any();
        if self.world.claims[&name].metadata != edited.metadata && self.may_write() {
            self.world.claims.get_mut(&name).unwrap().metadata = edited.metadata.clone();
        }
        if self.world.claims[&name] != edited && self.may_write() {
            self.world.claims.insert(name.clone(), edited.clone());
        }
        self.world.claims[&name] == edited
    }

    pub fn create(&mut self, snapshot: &Snapshot, mut claim: NodeClaim) {
        if !self.may_write() {
            return;
        }
        self.serial += 1;
        claim.metadata.name = Some(format!("node-{:04}", self.serial));
        claim.metadata.creation_timestamp = Some(Time(self.world.now));
        self.world.claims.insert(claim.name_any(), claim);
        let cpus =
            |claim: &NodeClaim| snapshot.pools[0].instance_type(&claim.labels()[TYPE]).unwrap().capacity.cpu / 1000;
        let used: i64 = self.world.claims.values().map(cpus).sum();
        assert!(
            self.pool["spec"]["limits"]["cpu"].as_i64().is_none_or(|limit| used <= limit),
            "the pool is over its limit"
        );
    }

    pub fn delete(&mut self, name: &str) {
        self.world.claims.get_mut(name).unwrap().metadata.deletion_timestamp.get_or_insert(Time(self.world.now));
    }

    /// The machine goes at once, with whatever is on it.
    pub fn terminate(&mut self, name: &str) {
        self.instances.remove(name);
        self.world.nodes.remove(name);
    }

    fn provision(&mut self) {
        let snapshot = self.world.snapshot();
        if snapshot.pending.is_empty() {
            return;
        }
        let plan = planner::plan(&snapshot, self.settings.planner);
        assert_eq!(plan.rejected, [""; 0]);
        for node in &plan.nodes {
            let is_extra =
                claims::origins(&snapshot, node).iter().any(|old| old.disruption_reason() == Some("Underutilized"));
            self.tally.extra_launches += usize::from(is_extra);
            self.create(&snapshot, claims::for_node(&snapshot, node));
        }
    }

    fn advance_claims(&mut self) {
        let snapshot = self.world.snapshot();
        let checker = GateChecker::new(&snapshot, Duration::MAX);
        for node in &snapshot.nodes {
            let (name, now) = (&node.name, snapshot.now);
            let mut claim = self.world.claims[name].clone();
            if claim.is_deleting() {
                self.drain(name);
                continue;
            } else if claim.provider_id().is_none() {
                self.launch(&snapshot, &mut claim);
            } else if !self.instances.contains(name) {
                self.delete(name);
                continue;
            } else if node.record.is_none() && claim.true_since(keys::LAUNCHED).unwrap() + BOOT_TIME <= now {
                let allocatable = Resources::parse(&claim.status.as_ref().unwrap().allocatable).unwrap();
                let joined = Node {
                    labels: json!(claim.labels()),
                    allocatable,
                    hold: Some(keys::HOLD_STARTUP),
                    is_tainted: false,
                };
                self.world.nodes.insert(name.clone(), joined);
                marks::conditions(&mut claim).set_true(keys::REGISTERED, now);
            } else if node.record.is_some() && !claim.is(keys::INITIALIZED) {
                let is_late = claim.true_since(keys::REGISTERED).is_none_or(|since| since + 12 * TICK <= now);
                if checker.gate(node) == Gate::Open || is_late {
                    marks::conditions(&mut claim).set_true(keys::INITIALIZED, now);
                    match node.replaces().next() {
                        Some(_) => self.set_hold(name, Some(keys::HOLD_REPLACEMENT)),
                        None => self.open(name),
                    }
                }
            }
            if !self.world.claims[name].is_deleting() {
                self.save(claim);
            }
        }
    }

    fn launch(&mut self, snapshot: &Snapshot, claim: &mut NodeClaim) {
        let (id, name) = (claim.offering().unwrap(), claim.name_any());
        let instance_type = snapshot.pools[0].instance_type(&id.instance_type).unwrap();
        if !self.instances.contains(&name) && self.sold_out.contains(&id.instance_type) {
            for offering in &instance_type.offerings {
                self.world.cluster.avoid(instance_type.offering_id(offering), snapshot.now + Duration::from_secs(180));
            }
            return self.delete(&name);
        }
        self.tally.launches += usize::from(self.instances.insert(name.clone()));
        let status = claim.status.get_or_insert_default();
        (status.capacity, status.allocatable) =
            (instance_type.capacity.to_quantities(), instance_type.allocatable.to_quantities());
        status.provider_id = Some(name);
        status.conditions.set_true(keys::LAUNCHED, snapshot.now);
    }

    fn drain(&mut self, name: &str) {
        self.world.nodes.get_mut(name).into_iter().for_each(|node| node.is_tainted = true);
        let on_node = self.world.pods.iter().filter(|(_, pod)| pod.is_on(name) && pod.pin.is_none());
        let pods: Vec<_> = on_node.map(|(name, pod)| (name.clone(), pod.clone())).collect();
        if pods.is_empty() || !self.instances.contains(name) {
            self.terminate(name);
            self.world.claims.remove(name);
        }
        for (name, pod) in pods {
            if !pod.is_protected && self.world.disruptions_allowed(&pod.app) != Some(0) {
                self.world.pods.get_mut(&name).unwrap().is_deleting = true;
            }
        }
    }

    fn set_hold(&mut self, name: &str, hold: Option<&'static str>) {
        self.world.nodes.get_mut(name).into_iter().for_each(|node| node.hold = hold);
    }

    /// Nominations keep a node's room for the pending pods that are planned for it.
    fn open(&mut self, name: &str) {
        let snapshot = self.world.snapshot();
        for assignment in planner::assign(&snapshot)
            .seats
            .into_iter()
            .filter(|assignment| snapshot.nodes[assignment.node].name == name)
        {
            for pod in snapshot.pending[assignment.workload]
                .pods
                .iter()
                .filter(|pod| pod.node.is_none())
                .take(assignment.count as usize)
            {
                self.world.pods.get_mut(&pod.name).unwrap().node = Some((name.to_owned(), snapshot.now));
            }
        }
        self.set_hold(name, None);
    }

    /// Counts for itself, from the pool's manifest.
    fn check_budget(&self, reason: Reason) {
        let claims: Vec<&NodeClaim> = self.world.claims.values().filter(|claim| claim.is(keys::INITIALIZED)).collect();
        let is_making_room =
            |claim: &NodeClaim| claim.annotation(keys::ROOM).is_some_and(|room| !room.contains(r#""pods":[]"#));
        let disrupted = claims
            .iter()
            .filter(|claim| claim.is_deleting() || claim.is(keys::DISRUPTION_REASON) || is_making_room(claim))
            .count();
        let default = json!([{"nodes": "10%"}]);
        for budget in self.pool["spec"]["disruption"].get("budgets").unwrap_or(&default).as_array().unwrap() {
            let applies = budget["reasons"].as_array().is_none_or(|reasons| reasons.contains(&json!(reason.budget())));
            let nodes = budget["nodes"].as_str().unwrap();
            let allowed = nodes.strip_suffix('%').map_or_else(
                || nodes.parse().unwrap(),
                |share| (claims.len() * share.parse::<usize>().unwrap()).div_ceil(100),
            );
            assert!(
                !applies || disrupted <= allowed,
                "{disrupted} nodes are disrupted for {reason:?}, against {budget}"
            );
        }
    }

    fn consolidate(&mut self) {
        let snapshot = self.world.snapshot();
        let outcome = self.search.next(&snapshot, self.settings, &Policy::default());
        self.is_exhausted = outcome.is_exhausted;
        let Some(found) = outcome.found else { return };
        assert!(found.plan.price() < found.price);
        let nodes = found.nodes_in(&snapshot, self.settings).expect("a move was out of date on its own snapshot");
        let id = marks::move_id(nodes[0].claim.as_ref().unwrap(), snapshot.now);
        for node in nodes {
            let mut claim = self.world.claims[&node.name].clone();
            marks::begin(&mut claim, &id, Reason::Underutilized, &found.describe(), snapshot.now);
            self.save(claim);
        }
        self.check_budget(Reason::Underutilized);
        self.tally.moves += 1;
        claims::for_move(&found, &id).into_iter().for_each(|claim| self.create(&snapshot, claim));
    }

    fn disrupt(&mut self) {
        for (name, node) in &mut self.world.nodes {
            node.is_tainted =
                self.world.claims[name].is_deleting() || self.world.claims[name].is(keys::DISRUPTION_REASON);
        }
        let snapshot = self.world.snapshot();
        let decisions = disruption::decide(&snapshot, self.settings);
        for (index, drift) in &decisions.drift {
            let mut claim = self.world.claims[&snapshot.nodes[*index].name].clone();
            marks::set_drift(&mut claim, drift.as_ref(), snapshot.now);
            self.save(claim);
        }
        for (index, step) in &decisions.steps {
            let name = &snapshot.nodes[*index].name;
            let mut claim = self.world.claims[name].clone();
            marks::apply(&mut claim, step, self.settings, snapshot.now);
            if self.save(claim) && self.writes_left != Some(0) {
                self.take(name, step);
            }
        }
        decisions.wave.opens.iter().for_each(|index| self.open(&snapshot.nodes[*index].name));
        for name in decisions.wave.pods.iter().map(|pod| &pod.name) {
            let pod = self.world.pods[name].clone();
            let node = &self.world.nodes[&pod.node.as_ref().unwrap().0];
            assert!(node.is_tainted || node.hold.is_some(), "{name} was evicted from an open node");
            assert!(!pod.is_protected, "{name} was evicted against do-not-disrupt");
            assert!(
                !pod.is_ready || self.world.disruptions_allowed(&pod.app) != Some(0),
                "{name} was evicted against its PDB"
            );
            if self.may_write() {
                self.world.pods.get_mut(name).unwrap().is_deleting = true;
                self.tally.evictions += 1;
            }
        }
        if !decisions.wave.pods.is_empty() {
            let pending =
                |world: &Kubernetes| world.pods.values().filter(|pod| pod.node.is_none() && pod.pin.is_none()).count();
            let before = pending(&self.world);
            self.world.run_controllers();
            self.world.run_scheduler();
            assert!(before > 0 || pending(&self.world) == 0, "a pod was evicted with no room for its successor");
        }
    }

    fn take(&mut self, name: &str, step: &Step) {
        match step {
            Step::Begin(reason, _) => {
                let is_overdue = self.world.claims[name].expires().is_some_and(|expires| expires <= self.world.now);
                if !is_overdue {
                    self.check_budget(*reason);
                }
            }
            Step::MakeRoom(..) => self.check_budget(Reason::DaemonRepair),
            Step::Hold => self.set_hold(name, Some(keys::HOLD_DAEMON_REPAIR)),
            Step::Retire => self.set_hold(name, Some(keys::HOLD_RETIRING)),
            Step::Release => self.set_hold(name, None),
            Step::Open => self.open(name),
            Step::Remove | Step::Delete(_) => {
                assert!(
                    !self.world.pods.values().any(|pod| pod.is_on(name) && pod.pin.is_none()),
                    "{name} was removed with pods on it"
                );
                self.delete(name);
            }
            _ => {}
        }
    }
}
