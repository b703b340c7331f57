//! Decides whether a held node may open: first its declared gates and runtimes, then its other daemons.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{duration, keys, node_profile};
use tenon_model::{Boot, Node, NodeRecord, Phase, Pod, Runtime, SETTLING, Snapshot, Stage, sysctls};
use tenon_provider::setup::RuntimeKind;
use tenon_provider::{Effect, Resources, Taint};

use super::{let_in, placeholders};
use crate::node_options::daemons::Daemons;

/// A kubelet has corrected its pods' statuses this long after it reported a new boot.
pub(crate) const STATUS_LAG: Duration = Duration::from_secs(10);
const LONGEST_REPORT: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    /// The node cannot run its daemons yet, or a declared gate has not passed.
    Booting(String),
    /// All that is left is for the probes of these RuntimeClasses to succeed.
    Probing(Vec<String>, String),
    /// These belong on the node and have no pod bound there.
    Daemons(Vec<String>),
    Open,
}

/// Judges the held nodes of one snapshot.
pub struct GateChecker<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) daemons: Daemons<'a>,
    /// How long gates may keep their own dependencies from running.
    patience: Duration,
    is_trusting: bool,
    released_early: OnceCell<Option<(&'a str, String)>>,
    let_in: OnceCell<HashMap<&'a str, String>>,
}

impl<'a> GateChecker<'a> {
    pub fn new(snapshot: &'a Snapshot, patience: Duration) -> Self {
        Self {
            snapshot,
            daemons: Daemons::new(snapshot),
            patience,
            is_trusting: false,
            released_early: OnceCell::new(),
            let_in: OnceCell::new(),
        }
    }

    /// For a rehearsal, in which no agent runs: the gates, probes and headroom of profiles are taken to pass.
    pub fn trusting(self) -> Self {
        Self { is_trusting: true, ..self }
    }

    pub fn gate(&self, node: &'a Node) -> Gate {
        let Some(record) = &node.record else { return Gate::Booting("the node has not joined".to_owned()) };
        if let Some(cause) = failed_install(record) {
            return Gate::Booting(cause);
        }
        if !record.ready {
            return Gate::Booting("the node is not Ready".to_owned());
        }
        if self.early_release(node).is_some() {
            return Gate::Open;
        }
        if let Some(gate) = self.checks(node, record) {
            return gate;
        }
        let room = node.room_for_daemons();
        let mut expected = self.daemons.expected_on(node);
        // A node that has been in service may be full, and waiting would not change that.
        expected.retain(|daemon| {
            let daemon = &self.snapshot.daemons[*daemon];
            !daemon.is_static() && (node.stage == Stage::Starting || daemon.shape.requests.fits_in(&room))
        });
        let mut missing: Vec<String> =
            expected.iter().map(|daemon| format!("DaemonSet {}", self.snapshot.daemons[*daemon].id())).collect();
        if !self.is_trusting && !placeholders::is_kept(node, &placeholders::target(self.snapshot, &self.daemons, node))
        {
            missing.push("the daemon headroom".to_owned());
        }
        if missing.is_empty() { Gate::Open } else { Gate::Daemons(missing) }
    }

    /// What a Ready node still has to pass on this boot.
    fn checks(&self, node: &'a Node, record: &NodeRecord) -> Option<Gate> {
        let boot = record.boot.as_ref().filter(|boot| boot.id == record.boot_id && !record.is_between_boots());
        let is_put_back = |taint: &Taint| boot.is_some_and(|boot| boot.taints.iter().any(|ours| ours.same_slot(taint)));
        // A daemon gets no pod behind a taint that it does not tolerate.
        let in_the_way =
            |taint: &&Taint| (node.is_temporary(taint) && !is_put_back(taint)) || self.keeps_daemons_out(node, taint);
        if let Some(taint) =
            record.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule).find(in_the_way)
        {
            return Some(Gate::Booting(format!("the taint {taint} has not been removed")));
        }
        let profile = node.profile.as_ref().filter(|profile| profile.has_checks() && !self.is_trusting)?;
        let Some(boot) = boot else { return Some(Gate::Booting("the kubelet has not reported this boot".to_owned())) };
        let failing = profile.gates.iter().find_map(|gate| self.obstacle(node, gate, boot));
        let failing = failing.or_else(|| profile.runtimes.iter().find_map(|runtime| runtime_obstacle(runtime, record)));
        if let Some(cause) = failing {
            return Some(Gate::Booting(cause));
        }
        let unproven: Vec<&Runtime> = profile
            .runtimes
            .iter()
            .filter(|runtime| probe_of(node, runtime).is_none_or(|pod| pod.phase != "Succeeded"))
            .collect();
        let first = unproven.first()?;
        let state = match probe_of(node, first) {
            Some(pod) if pod.finished => pod
                .rejection
                .as_ref()
                .map_or("has failed".to_owned(), |rejection| format!("was rejected with {}", rejection.reason)),
            _ => "has not succeeded".to_owned(),
        };
        let cause = format!("the probe pod of RuntimeClass {} (handler {}) {state}", first.class, first.setup.handler);
        Some(Gate::Probing(unproven.iter().map(|runtime| runtime.class.clone()).collect(), cause))
    }

    /// Whether a taint that nobody declared keeps a daemon off a node that has only just joined.
    fn keeps_daemons_out(&self, node: &'a Node, taint: &Taint) -> bool {
        let joined = node.claim.as_ref().and_then(|claim| claim.true_since(keys::REGISTERED));
        node.stage == Stage::Starting
            && joined.is_some_and(|joined| !duration::has_passed(SETTLING, joined, self.snapshot.now))
            && node.overlooked_taints().any(|overlooked| overlooked == taint)
            && self
                .daemons
                .expected_on(node)
                .iter()
                .any(|daemon| !self.snapshot.daemons[*daemon].shape.tolerates(taint))
    }

    /// Why a declared gate does not pass on this boot.
    pub(crate) fn obstacle(&self, node: &Node, gate: &node_profile::Gate, boot: &Boot) -> Option<String> {
        let id = &gate.daemon_set;
        let Some(daemon) = self.snapshot.daemons.iter().find(|daemon| daemon.id() == *id) else {
            return Some(format!("DaemonSet {id}, a gate, does not exist"));
        };
        if !daemon.shape.selector.matches(node) {
            return None;
        }
        let Some(pod) = gate_pod(node, gate) else {
            return Some(format!("DaemonSet {id} has no Ready pod on the node"));
        };
        // The container may have been restarted unseen just before the machine was.
        let is_recent = |started: Timestamp| {
            boot.phase != Phase::Rebooted
                || started >= boot.seen
                || duration::has_passed(STATUS_LAG, boot.seen, self.snapshot.now)
        };
        let is_evidence =
            (boot.earlier_start.is_none() || pod.started > boot.earlier_start) && pod.started.is_none_or(is_recent);
        (!is_evidence).then(|| format!("the pod of DaemonSet {id} has not been Ready since the node restarted"))
    }

    /// A pod that this node's cordon is lifted for, while its taints keep the others out.
    pub fn let_in(&self, node: &Node) -> Option<&str> {
        self.let_in.get_or_init(|| let_in::find(self.snapshot)).get(node.name.as_str()).map(String::as_str)
    }

    /// The pod for whose sake this node opens although a gate has not passed.
    pub fn early_release(&self, node: &Node) -> Option<&str> {
        self.released_early
            .get_or_init(|| self.find_early_release())
            .as_ref()
            .filter(|(name, _)| *name == node.name)
            .map(|(_, pod)| pod.as_str())
    }

    /// The released name of [`Self::early_release`].
    pub fn waiver(&self, node: &Node) -> Option<&str> {
        self.early_release(node)
    }

    /// One node at a time opens, and only while a pod that its gate may depend on fits no open node.
    fn find_early_release(&self) -> Option<(&'a str, String)> {
        let snapshot = self.snapshot;
        snapshot.nodes.iter().find_map(|node| {
            let (record, profile) = (node.record.as_ref()?, node.profile.as_ref()?);
            let boot = record.boot.as_ref().filter(|boot| boot.phase != Phase::Cleared && boot.id == record.boot_id)?;
            if !record.ready
                || record.hold().is_none()
                || failed_install(record).is_some()
                || node.stage == Stage::Leaving
                || !duration::has_passed(self.patience, boot.seen, snapshot.now)
            {
                return None;
            }
            let failing: Vec<_> =
                profile.gates.iter().filter(|gate| self.obstacle(node, gate, boot).is_some()).collect();
            let is_needed =
                |pod: &Pod| failing.iter().any(|gate| pod.critical || gate.depends_on.contains(&pod.namespace));
            let mut waiting = snapshot
                .pending
                .iter()
                .filter_map(|workload| workload.pods.first())
                .filter(|pod| pod.node.is_none() && is_needed(pod));
            let fits = |pod: &Pod, node: &Node, taints: &[Taint]| {
                pod.shape.is_admitted(node, taints) && pod.shape.requests.fits_in(&node.free())
            };
            let is_ours =
                |taint: &&Taint| taint.key == Taint::CORDON || boot.taints.iter().any(|ours| ours.same_slot(taint));
            let remaining: Vec<Taint> = record.taints.iter().filter(|taint| !is_ours(taint)).cloned().collect();
            let pod = waiting.find(|pod| {
                fits(pod, node, &remaining)
                    && !snapshot.nodes.iter().any(|other| other.is_open() && fits(pod, other, &other.taints))
            })?;
            Some((node.name.as_str(), pod.id()))
        })
    }
}

/// A Ready pod of a gate's DaemonSet.
pub(crate) fn gate_pod<'a>(node: &'a Node, gate: &node_profile::Gate) -> Option<&'a Arc<Pod>> {
    let pods = node.pods.iter().filter(|pod| pod.ready && pod.deleted_at.is_none() && is_of_gate(pod, gate));
    pods.max_by_key(|pod| pod.started)
}

pub(crate) fn is_of_gate(pod: &Pod, gate: &node_profile::Gate) -> bool {
    pod.is_node_bound() && gate.daemon_set.split_once('/') == Some((&pod.namespace, pod.workload()))
}

/// The words are the machine's, so they are cut short and quoted.
fn failed_install(record: &NodeRecord) -> Option<String> {
    let words: String = record.annotations.get(keys::INSTALL_FAILED)?.chars().take(LONGEST_REPORT).collect();
    Some(format!("a runtime's install failed, with {words:?}"))
}

/// Why a probe could not even start.
fn runtime_obstacle(runtime: &Runtime, record: &NodeRecord) -> Option<String> {
    let (class, handler) = (&runtime.class, &runtime.setup.handler);
    if let Some((key, value)) = runtime.selector.iter().find(|(key, value)| record.labels.get(*key) != Some(value)) {
        return Some(format!(
            "the node lacks the label {key}={value}, which RuntimeClass {class} (handler {handler}) selects"
        ));
    }
    match record.handlers.get(handler) {
        None if !record.handlers.is_empty() => {
            Some(format!("the container runtime has no handler {handler}, for RuntimeClass {class}"))
        }
        Some(false) if runtime.setup.kind == RuntimeKind::Sysbox => {
            Some(format!("the handler {handler} has no user namespaces, which Sysbox needs"))
        }
        _ => None,
    }
}

/// The name ties a probe to one boot of one node, and to what it runs.
pub fn probe_name(record: &NodeRecord, runtime: &Runtime) -> String {
    let subject = serde_json::json!([record.uid, record.boot_id, runtime.class, runtime.probe]);
    format!("tenon-probe-{}", sysctls::digest(&subject.to_string()))
}

fn probe_of<'a>(node: &'a Node, runtime: &Runtime) -> Option<&'a Arc<Pod>> {
    let name = probe_name(node.record.as_ref()?, runtime);
    node.own_pods.iter().find(|pod| pod.name == name)
}

/// A device that the node's pods were planned to use, and that its plugin has yet to advertise.
pub fn missing_device(node: &Node) -> Option<String> {
    missing_devices(node).into_iter().next()
}

pub(crate) fn missing_devices(node: &Node) -> Vec<String> {
    let planned = node.claim.as_ref().and_then(|claim| Resources::parse(&claim.spec.resources.as_ref()?.requests).ok());
    let Some((requests, record)) = planned.zip(node.record.as_ref()) else { return Vec::new() };
    requests.extended().filter(|(name, _)| record.allocatable.get(name) == 0).map(|(name, _)| name.to_owned()).collect()
}
