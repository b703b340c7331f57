//! A running cluster, with each node in one of the states that Karpenter can be stopped in.

use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, as_owner, keys};
use tenon_planner::disruption::marks;
use tenon_provider::condition::Truth;
use tenon_provider::{Effect, Labels, Taint, labels};

use super::cloud::{Fate, STARTUP_TAINT};
use super::driver::Driver;
use super::kubernetes::typed;
use crate::fixtures::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Initialized,
    /// Karpenter sets no time limit on becoming Initialized, so these three can last.
    StartupTaintLeft,
    DeviceMissing,
    NeverReadyAgain,
    /// Its Node is labelled, and its claim does not say so yet.
    HalfRegistered,
    Cordoned,
    Marked(&'static str),
    WithoutFinalizer,
    Draining,
    Terminating,
    InstanceGone,
    NodeDeleted,
    Unregistered,
    Booting,
    NeverJoined,
    Unlaunched,
    /// Its instance has joined, and was never written on its claim.
    Unrecorded,
}

const IN_SERVICE: [State; 10] = [
    State::Initialized,
    State::StartupTaintLeft,
    State::DeviceMissing,
    State::NeverReadyAgain,
    State::HalfRegistered,
    State::Cordoned,
    State::Marked("Empty"),
    State::Marked("Underutilized"),
    State::Marked("Drifted"),
    State::WithoutFinalizer,
];
const ENDING: [State; 4] = [State::Draining, State::Terminating, State::InstanceGone, State::NodeDeleted];
const STARTING: [State; 5] =
    [State::Unregistered, State::Booting, State::NeverJoined, State::Unlaunched, State::Unrecorded];

impl Driver {
    /// Gives the apps nodes of Karpenter's, and stops it.
    pub fn run_karpenter(&mut self) {
        let mut states = Vec::new();
        for _ in 0..self.rng.usize(2..7) {
            let state = self.rng.choice([&IN_SERVICE[..], &IN_SERVICE, &ENDING, &STARTING].concat()).unwrap();
            states.push((state, self.launch_as_karpenter(state)));
        }
        // The nodes that are starting do nothing meanwhile.
        self.cloud.machines.values_mut().for_each(|machine| machine.fate = Fate::NeverJoins);
        (0..3).for_each(|_| self.run_world());
        self.world.now += Duration::from_secs([60, 20 * 60, 86_400][self.rng.usize(..3)]);
        for (state, mut claim) in states {
            let id = claim.provider_id().unwrap_or_default().to_owned();
            self.leave_in(state, &id, &mut claim);
            self.world.store_claim(claim);
            if IN_SERVICE.contains(&state) && self.world.workload_of(&id).next().is_some() {
                self.untouchable.insert(id);
            }
        }
        self.tally.adopted_in_use = self.untouchable.len();
    }

    fn launch_as_karpenter(&mut self, state: State) -> NodeClaim {
        let (snapshot, now) = (self.tables.cluster.snapshot(self.world.now), self.world.now);
        let pool = &snapshot.pools[0];
        self.serial += 1;
        let name = format!("theirs-{}", self.serial);
        let metadata = json!({"name": name, "uid": name, "labels": pool.labels, "finalizers": [keys::FINALIZER], "creationTimestamp": now});
        let mut claim: NodeClaim = typed(
            object("karpenter.sh/v1", "NodeClaim", &name)
                .set("metadata", metadata)
                .set("spec", json!(pool.source.spec.template.spec)),
        );
        if state == State::Unlaunched {
            return claim;
        }
        let known = pool.instance_type([S, M, L][self.rng.usize(..3)]).unwrap();
        let offering = known.offerings.iter().find(|offering| offering.capacity_type.as_str() == "on-demand").unwrap();
        let id = self.cloud.launch("", (known, offering), pool.labels.clone(), Vec::new(), now).provider_id;
        claim.labels_mut().extend(known.all_labels(offering));
        let status = claim.status.get_or_insert_default();
        (status.capacity, status.allocatable) = (known.capacity.to_quantities(), known.allocatable.to_quantities());
        status.provider_id = Some(id.clone());
        status.conditions.set_true(keys::LAUNCHED, now);
        if !matches!(state, State::Booting | State::NeverJoined) {
            self.cloud.machines.get_mut(&id).unwrap().join(&mut self.world);
        }
        if !STARTING.contains(&state) {
            status.node_name = Some(id.clone());
            [keys::REGISTERED, keys::INITIALIZED].iter().for_each(|kind| status.conditions.set_true(kind, now));
            let registered: Labels = [(labels::REGISTERED.to_owned(), "true".to_owned())].into();
            let metadata =
                json!({"labels": registered, "finalizers": [keys::FINALIZER], "ownerReferences": [as_owner(&claim)]});
            self.world.patch_node(&id, &json!({"metadata": metadata, "spec": {"taints": null}}));
        }
        self.world.store_claim(claim)
    }

    fn leave_in(&mut self, state: State, id: &str, claim: &mut NodeClaim) {
        let now = self.world.now;
        let Some(machine) = self.cloud.machines.get_mut(id) else { return };
        machine.fate = if state == State::NeverJoined { Fate::NeverJoins } else { Fate::Works };
        if matches!(
            state,
            State::StartupTaintLeft | State::DeviceMissing | State::NeverReadyAgain | State::HalfRegistered
        ) {
            marks::conditions(claim).set(keys::INITIALIZED, Truth::Unknown, "AwaitingReconciliation", "", now);
        }
        if matches!(state, State::Draining | State::Terminating) {
            claim.metadata.deletion_timestamp = Some(typed(json!(now)));
        }
        match state {
            State::StartupTaintLeft => {
                machine.fate = Fate::Sticks;
                claim.spec.node.startup_taints = vec![Taint::new(STARTUP_TAINT, Effect::NoSchedule)];
                self.world.set_taint(id, STARTUP_TAINT, true);
            }
            State::DeviceMissing => {
                claim.spec.resources = Some(typed(json!({"requests": {"example.com/device": "1"}})))
            }
            State::NeverReadyAgain => machine.is_silent = true,
            State::HalfRegistered => marks::conditions(claim).remove(keys::REGISTERED),
            State::Cordoned => _ = self.world.patch_node(id, &json!({"spec": {"unschedulable": true}})),
            State::Marked(reason) => {
                marks::conditions(claim).set(keys::DISRUPTION_REASON, Truth::True, reason, "", now);
                self.world.set_taint(id, Taint::DISRUPTED, self.rng.bool());
            }
            State::WithoutFinalizer => claim.finalizers_mut().clear(),
            State::Draining => self.world.set_taint(id, Taint::DISRUPTED, self.rng.bool()),
            State::Terminating => {
                marks::conditions(claim).set_true(keys::INSTANCE_TERMINATING, now);
                self.cloud.terminate(id);
            }
            State::InstanceGone => self.cloud.terminate(id),
            State::NodeDeleted => self.world.delete_node(id),
            State::Unrecorded => claim.status = None,
            State::Initialized | State::Unregistered | State::Booting | State::NeverJoined | State::Unlaunched => {}
        }
    }
}
