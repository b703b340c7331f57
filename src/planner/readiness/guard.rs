//! Decides when a node with a profile is held after its first boot, and when it opens again.
//!
//! Each answer is the state that the Node should have, worked out from the one that it has. So a
//! reboot is noticed however long Tenon was away.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::node_profile::OnReboot;
use tenon_api::{duration, keys};
use tenon_model::{Boot, Hold, LeaseState, Node, NodeRecord, Owner, Phase, Pod, Profile, Snapshot, Stage};
use tenon_provider::Taint;

use super::gate::{Gate, GateChecker, STATUS_LAG, gate_pod, is_of_gate};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a held node waits for a daemon's pod, once the node could run it.
    pub daemon_timeout: Duration,
    /// How long pods wait for a held node before capacity is found elsewhere.
    pub brief_hold: Duration,
}

/// What one node should be like now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub boot: Option<Boot>,
    /// Whether its boot gate may cordon it.
    pub is_guarded: bool,
    /// The hold's reason, and what it waits for.
    pub hold: Option<(&'static str, String)>,
    /// The RuntimeClasses to probe.
    pub probes: Vec<String>,
    /// The startup taints that Tenon should have put back.
    pub taints: Vec<Taint>,
    pub evictions: Vec<Arc<Pod>>,
    /// Why it is open although it should be held.
    pub capped: Option<String>,
}

pub struct RebootGuard<'a> {
    checker: GateChecker<'a>,
    settings: Settings,
    /// How many more nodes may be held for a stale lease alone.
    suspicions_left: usize,
}

/// The holds that this module lifts. A claim's first hold ends with its other start-up steps.
pub(super) fn own_holds(node: &Node) -> Vec<Hold> {
    let has_no_other_start = node.claim.is_none() && node.record.as_ref().is_some_and(|record| record.boot.is_some());
    Hold::FOR_REBOOTS.into_iter().chain(has_no_other_start.then_some(Hold::Startup)).collect()
}

pub fn owns_hold(node: &Node, reason: &str) -> bool {
    Hold::parse(reason).is_some_and(|hold| own_holds(node).contains(&hold))
}

impl<'a> RebootGuard<'a> {
    pub fn new(snapshot: &'a Snapshot, settings: Settings) -> Self {
        // When most leases go stale together, the fault is more likely on the way to the API server.
        let records = || snapshot.nodes.iter().filter_map(|node| node.record.as_ref());
        let suspected = records().filter(|record| record.is_held_for(&[Hold::StaleLease])).count();
        let suspicions_left = records().count().div_ceil(2).saturating_sub(suspected);
        Self { checker: GateChecker::new(snapshot, settings.brief_hold), settings, suspicions_left }
    }

    pub fn checker(&self) -> &GateChecker<'a> {
        &self.checker
    }

    /// The released name of [`Self::checker`].
    pub fn keeper(&self) -> &GateChecker<'a> {
        self.checker()
    }

    pub fn judge(&mut self, node: &'a Node) -> Verdict {
        let Some(record) = &node.record else { return Verdict::default() };
        let Some(profile) = node.profile.as_ref().filter(|profile| profile.has_checks() || profile.guards_reboots())
        else {
            // The record stays until the taints that it lists are gone.
            return Verdict { boot: record.boot.clone().filter(|boot| !boot.taints.is_empty()), ..Verdict::default() };
        };
        let is_starting = node.claim.as_ref().is_some_and(|claim| !claim.is(keys::INITIALIZED));
        let mut boot = self.follow(node, record, profile, is_starting);
        let mut verdict = Verdict { is_guarded: profile.guards_reboots(), ..Verdict::default() };
        let is_recorded = record.boot.as_ref().is_some_and(|stored| stored.id == boot.id);
        let reason = if boot.phase == Phase::First { Hold::Startup.as_str() } else { Hold::Reboot.as_str() };
        match boot.phase {
            Phase::Cleared => {}
            _ if !is_recorded => verdict.hold = Some((reason, "its gates have to pass on this boot".to_owned())),
            Phase::Rebooted if profile.on_reboot == OnReboot::Replace => {
                verdict.hold = Some((reason, "it has restarted, and its profile has onReboot: Replace".to_owned()));
                // Tenon's own nodes are drained once their replacements are open.
                if node.claim.is_none() {
                    verdict.evictions = self.evictable(node).filter(|pod| !pod.is_node_bound()).cloned().collect();
                }
            }
            _ => verdict.hold = self.try_gates(node, profile, &mut boot, &mut verdict).map(|cause| (reason, cause)),
        }
        if is_starting {
            return Verdict {
                boot: Some(Boot { phase: Phase::First, passed: None, ..boot }),
                hold: None,
                capped: None,
                ..verdict
            };
        }
        if boot.phase == Phase::Cleared {
            verdict.evictions = self.early_pods(node, profile, &boot).collect();
            boot.restart_before.take_if(|_| verdict.evictions.is_empty());
            if verdict.is_guarded {
                self.suspect(node, record, &mut verdict);
            }
        }
        let is_doomed = boot.phase == Phase::Rebooted && profile.on_reboot == OnReboot::Replace;
        if let Some(pod) = verdict.hold.as_ref().filter(|_| !is_doomed).and_then(|_| self.checker.let_in(node)) {
            verdict.capped = Some(format!("only its cordon keeps out {pod}, which tolerates its taints"));
            verdict.hold = None;
        }
        verdict.evictions.retain(|_| self.checker.snapshot.pause_of(node).is_none());
        Verdict { boot: Some(boot), ..verdict }
    }

    /// The stored record, brought up to the boot that the kubelet reports.
    fn follow(&self, node: &Node, record: &NodeRecord, profile: &Profile, is_starting: bool) -> Boot {
        let now = self.checker.snapshot.now;
        let new = Boot { id: record.boot_id.clone(), seen: whole_seconds(now), ..Boot::default() };
        let starts = profile.gates.iter().filter_map(|gate| gate_pod(node, gate)?.started);
        let Some(mut boot) = record.boot.clone() else {
            // A node that is in use when it first gets a profile is taken as it is.
            let is_new =
                is_starting || (node.claim.is_none() && profile.has_checks() && node.workload_pods().next().is_none());
            return Boot {
                phase: if is_new { Phase::First } else { Phase::Cleared },
                latest_start: starts.max(),
                ..new
            };
        };
        if boot.id.is_empty() || record.boot_id.is_empty() {
            boot.id = if boot.id.is_empty() { new.id } else { boot.id };
        } else if boot.id != record.boot_id {
            let phase = if boot.phase == Phase::First { Phase::First } else { Phase::Rebooted };
            boot = Boot { phase, earlier_start: boot.latest_start.max(boot.earlier_start), taints: boot.taints, ..new };
        } else if record.ready && !record.is_between_boots() {
            // A pod's status can get ahead of its node's, so a fresh start may belong to a boot that is yet to show.
            // The first start of a boot is taken at once: without it, the next boot could not be told from this one.
            let is_awaited = boot.phase != Phase::Cleared || boot.latest_start <= boot.earlier_start;
            let is_certain = |started: &Timestamp| is_awaited || duration::has_passed(STATUS_LAG, *started, now);
            boot.latest_start = boot.latest_start.max(starts.filter(is_certain).max());
        }
        let is_over = match boot.phase {
            Phase::First => node.claim.is_some() && !is_starting,
            _ => !profile.guards_reboots(),
        };
        if is_over {
            boot.phase = Phase::Cleared;
        }
        boot
    }

    /// Clears the boot, or says what it waits for.
    fn try_gates(&self, node: &'a Node, profile: &Profile, boot: &mut Boot, verdict: &mut Verdict) -> Option<String> {
        let now = self.checker.snapshot.now;
        let missing = match self.checker.gate(node) {
            Gate::Booting(cause) => {
                verdict.taints = self.taints(node, profile, boot);
                return Some(cause);
            }
            Gate::Probing(classes, cause) => {
                verdict.probes = classes;
                return Some(cause);
            }
            Gate::Daemons(missing) => missing,
            Gate::Open => Vec::new(),
        };
        verdict.capped = self
            .checker
            .early_release(node)
            .map(|pod| format!("its gate may depend on {pod}, which has nowhere else to run"));
        let passed = *boot.passed.get_or_insert(whole_seconds(now));
        if boot.phase == Phase::Rebooted && profile.on_reboot == OnReboot::Restart && verdict.capped.is_none() {
            let last_ready = profile
                .gates
                .iter()
                .filter_map(|gate| gate_pod(node, gate))
                .map(|pod| pod.ready_changed.max(pod.started))
                .max();
            boot.restart_before = boot.restart_before.or(last_ready.flatten());
        }
        // Daemons are restarted behind the cordon, where no other pod can take their room.
        verdict.evictions = self.early_pods(node, profile, boot).filter(|pod| pod.is_node_bound()).collect();
        let is_restarting = !verdict.evictions.is_empty()
            || node.pods.iter().any(|pod| pod.is_node_bound() && pod.deleted_at.is_some());
        let cause = match missing.is_empty() {
            _ if !boot.taints.is_empty() && node.refusal.is_none() => "its startup taints are being removed".to_owned(),
            _ if is_restarting => "daemons that started ahead of its gates are being restarted".to_owned(),
            false => format!("no pod is bound for {}", missing.join(", ")),
            true => String::new(),
        };
        let timeout = self.checker.snapshot.daemon_timeout(node, self.settings.daemon_timeout);
        if cause.is_empty() || duration::has_passed(timeout, passed, now) {
            (boot.phase, boot.passed) = (Phase::Cleared, None);
            return None;
        }
        Some(cause)
    }

    /// A taint is put back once for each boot, and not for an agent that may be up already.
    fn taints(&self, node: &Node, profile: &Profile, boot: &Boot) -> Vec<Taint> {
        let failing = profile
            .gates
            .iter()
            .filter(|gate| boot.phase == Phase::Rebooted && self.checker.obstacle(node, gate, boot).is_some());
        let wanted = failing.filter_map(|gate| {
            let taint = gate.startup_taint.as_ref()?;
            let may_be_up = gate_pod(node, gate).is_some_and(|pod| pod.started > boot.earlier_start);
            (boot.taints.contains(taint) || !(boot.tainted || may_be_up)).then(|| taint.clone())
        });
        wanted.collect()
    }

    fn evictable(&self, node: &'a Node) -> impl Iterator<Item = &'a Arc<Pod>> {
        let now = self.checker.snapshot.now;
        node.pods
            .iter()
            .filter(move |pod| pod.deleted_at.is_none() && pod.owner != Owner::Node && !pod.is_protected(now))
    }

    /// The pods that came up ahead of a gate.
    fn early_pods(&self, node: &'a Node, profile: &Profile, boot: &Boot) -> impl Iterator<Item = Arc<Pod>> {
        let is_exempt = |pod: &Pod| {
            pod.is_node_bound() && (pod.host_network || profile.gates.iter().any(|gate| is_of_gate(pod, gate)))
        };
        let is_early =
            move |pod: &&Arc<Pod>| pod.started.is_some() && pod.started < boot.restart_before && !is_exempt(pod);
        self.evictable(node).filter(is_early).cloned()
    }

    /// Holds a node that may be restarting.
    fn suspect(&mut self, node: &Node, record: &NodeRecord, verdict: &mut Verdict) {
        let is_suspected = record.is_held_for(&[Hold::StaleLease]);
        let silent = (Hold::StaleLease.as_str(), "its kubelet has not been renewing its lease".to_owned());
        if record.is_between_boots() {
            verdict.hold = Some((Hold::Reboot.as_str(), "it has restarted, and its kubelet is not back".to_owned()));
        } else if !record.ready {
            verdict.hold = Some((Hold::NotReady.as_str(), "it is not Ready".to_owned()));
        } else if is_suspected && node.contact != LeaseState::Steady {
            // A kubelet that comes back renews its lease before it reports its boot ID.
            verdict.hold = Some(silent);
        } else if node.contact == LeaseState::Stale && node.stage != Stage::Leaving {
            match self.suspicions_left.checked_sub(1) {
                Some(left) => (self.suspicions_left, verdict.hold) = (left, Some(silent)),
                None => {
                    verdict.capped =
                        Some("its lease is stale, but half of the nodes are held for that already".to_owned())
                }
            }
        }
    }
}

/// The API server keeps pods' times to the second.
fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
