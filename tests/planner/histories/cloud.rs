//! A model of the cloud, and of what its machines do to their Nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tenon_provider::{Effect, Instance, InstanceState, InstanceType, Labels, Offering, Resources, Taint, labels};

use super::kubernetes::Kubernetes;

pub const STARTUP_TAINT: &str = "example.com/agent-not-ready";
const BOOT_TIME: Duration = Duration::from_secs(15);
/// How long the cloud may not admit to a new instance.
const INVISIBILITY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    #[default]
    Works,
    DiesYoung,
    NeverJoins,
    /// Its agent never removes its startup taint.
    Sticks,
}

#[derive(Clone, PartialEq)]
pub struct Machine {
    pub instance: Instance,
    pub fate: Fate,
    pub is_silent: bool,
    pub has_notice: bool,
    /// Whether a workload's pod has ever been bound to it.
    pub was_used: bool,
    labels: Labels,
    taints: Vec<Taint>,
    allocatable: Resources,
    has_joined: bool,
}

#[derive(Default)]
pub struct Cloud {
    pub machines: BTreeMap<String, Machine>,
    pub sold_out: BTreeSet<String>,
    pub refuses: bool,
    /// That of the machines that are launched from now on.
    pub fate: Fate,
}

impl Cloud {
    /// `claim_uid` is empty for an instance of Karpenter's.
    pub fn launch(
        &mut self,
        claim_uid: &str,
        (known, offering): (&InstanceType, &Offering),
        labels: Labels,
        taints: Vec<Taint>,
        now: Timestamp,
    ) -> Instance {
        let instance = Instance {
            provider_id: format!("i-{:04}", self.machines.len()),
            offering: known.offering_id(offering),
            image_id: "ami-1".to_owned(),
            state: InstanceState::Running,
            claim_uid: claim_uid.to_owned(),
            batch: None,
            is_nameless: false,
            subnet_id: None,
            security_group_ids: Vec::new(),
            launched_at: now,
        };
        let labels = labels.into_iter().chain(known.all_labels(offering)).collect();
        let (fate, allocatable) = (self.fate, known.allocatable.clone());
        let machine = Machine {
            instance: instance.clone(),
            fate,
            is_silent: false,
            has_notice: false,
            was_used: false,
            labels,
            taints,
            allocatable,
            has_joined: false,
        };
        self.machines.insert(instance.provider_id.clone(), machine);
        instance
    }

    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.machines
            .values()
            .map(|machine| &machine.instance)
            .filter(|instance| instance.state != InstanceState::Terminated)
    }

    pub fn list(&self, now: Timestamp) -> Vec<Instance> {
        self.live().filter(|instance| instance.launched_at + INVISIBILITY <= now).cloned().collect()
    }

    pub fn state(&self, id: &str, now: Timestamp) -> Option<InstanceState> {
        let instance = &self.machines.get(id)?.instance;
        (instance.launched_at + INVISIBILITY <= now).then_some(instance.state)
    }

    pub fn is_running(&self, id: &str) -> bool {
        self.machines[id].instance.state == InstanceState::Running
    }

    pub fn terminate(&mut self, id: &str) {
        if self.is_running(id) {
            self.machines.get_mut(id).unwrap().instance.state = InstanceState::ShuttingDown;
        }
    }

    pub fn run(&mut self, world: &mut Kubernetes) {
        for (id, machine) in &mut self.machines {
            machine.was_used = machine.was_used || world.workload_of(id).next().is_some();
            let has_booted = machine.instance.launched_at + BOOT_TIME <= world.now;
            match (machine.instance.state, machine.fate) {
                (InstanceState::Running, Fate::DiesYoung) if !machine.has_joined => {
                    machine.instance.state = InstanceState::ShuttingDown
                }
                (InstanceState::Running, Fate::NeverJoins) if !machine.has_joined => {}
                (InstanceState::Running, _) if !machine.has_joined && has_booted => machine.join(world),
                (InstanceState::Running, fate) => {
                    world.set_ready(id, !machine.is_silent);
                    if fate != Fate::Sticks && world.can_untaint() {
                        world.set_taint(id, STARTUP_TAINT, false);
                    }
                }
                // Its Node is still Ready for a while, and is then deleted by the cloud's own controller.
                (InstanceState::Terminated, _) if world.nodes.get(id).is_some_and(|node| node.record.ready) => {
                    world.set_ready(id, false)
                }
                (InstanceState::Terminated, _) => world.delete_node(id),
                _ => machine.instance.state = InstanceState::Terminated,
            }
        }
    }
}

impl Machine {
    pub fn join(&mut self, world: &mut Kubernetes) {
        self.has_joined = true;
        let (id, mut room) = (&self.instance.provider_id, self.allocatable.to_quantities());
        // No kubelet reports the devices that slices list.
        room.retain(|name, _| !name.starts_with("devices:"));
        let taints = [&self.taints[..], &[Taint::new(Taint::UNREGISTERED, Effect::NoExecute)]].concat();
        let mut labels = self.labels.clone();
        labels.insert(labels::DO_NOT_SYNC_TAINTS.to_owned(), "true".to_owned());
        world.store_node(json!({
            "metadata": {"name": id, "uid": id, "labels": labels, "creationTimestamp": world.now},
            "spec": {"providerID": id, "taints": taints},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        }));
    }
}
