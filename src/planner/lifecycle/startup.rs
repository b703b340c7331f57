//! Keeps a new node cordoned until its daemons have their room, and then releases it.
//!
//! A cordon is the one gate that daemon pods pass and others do not. Behind a taint, daemons would
//! get no pod until it lifted, and would then race the waiting workloads for the room.

use std::collections::HashSet;
use std::fmt;

use k8s_openapi::jiff::Timestamp;
use tenon_api::node_claim::NodeClaimStatus;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{DEVICES, Hold, Node, NodeRecord, Snapshot};
use tenon_provider::condition::Truth;
use tenon_provider::{Effect, Taint, labels};

use crate::config::Config;
use crate::node_write::{Edit, NodeWrite};
use crate::readiness::gate::{Gate, GateChecker, missing_devices};
use crate::readiness::{holds, queued_daemons};

#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    /// Some daemons select this label, so it is written first, and ends the step unless it is refused.
    pub label: Option<NodeWrite>,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Waiting {
        reason: &'static str,
        message: String,
        for_daemons: bool,
    },
    Passed {
        /// The hold of a replacement, which opens when it is its pods' turn to move. Any other node opens now.
        hold: Option<NodeWrite>,
        /// Names the daemons that it was no longer held for.
        late: Option<String>,
    },
}

/// What keeps a node from being `Initialized`, and need not keep pods off it.
pub(super) enum Lack {
    Device(String),
    /// The devices of this driver.
    Driver(String),
    /// A startup taint that blocks no pod.
    SoftTaint(Taint),
}

impl Lack {
    pub fn of(snapshot: &Snapshot, node: &Node, record: &NodeRecord) -> Option<Self> {
        let is_dynamic =
            |name: &String| snapshot.pool_of(node).is_some_and(|pool| pool.dynamic_resources.contains(name));
        let is_soft = |taint: &&Taint| taint.effect == Effect::PreferNoSchedule && node.is_temporary(taint);
        let device = missing_devices(node).into_iter().find(|name| !is_dynamic(name));
        let driver = || snapshot.pool_of(node)?.devices.unpublished.get(&node.name).cloned().map(Self::Driver);
        device
            .map(Self::Device)
            .or_else(driver)
            .or_else(|| record.taints.iter().find(is_soft).cloned().map(Self::SoftTaint))
    }

    /// A device is waited for as long as a daemon is, and after that for as long as no other pod wants the node.
    pub fn lets_open(&self, snapshot: &Snapshot, node: &Node, record: &NodeRecord, config: &Config) -> bool {
        if let Self::SoftTaint(_) = self {
            return true;
        }
        let mut room = node.free();
        node.allocatable
            .extended()
            .filter(|(name, _)| name.starts_with(DEVICES))
            .for_each(|(name, _)| room.set(name, 0));
        missing_devices(node).iter().for_each(|device| room.set(device, 0));
        let ready = record.conditions.get("Ready").map(|(_, since)| *since).unwrap_or_default();
        let mut waiting = snapshot.pending.iter().filter(|workload| workload.is_waiting());
        duration::has_passed(config.daemon_timeout, ready, snapshot.now)
            && waiting.any(|pods| pods.shape.requests.fits_in(&room) && pods.shape.is_admitted(node, &node.taints))
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device(device) => write!(formatter, "the node does not advertise {device}"),
            Self::Driver(driver) => write!(formatter, "the driver {driver} has not published the node's devices"),
            Self::SoftTaint(taint) => write!(formatter, "the taint {taint} has not been removed"),
        }
    }
}

/// The names of the nodes that may open before their daemon pods are bound, once those are nominated.
pub fn to_open_ahead<'a>(checker: &GateChecker<'a>) -> HashSet<&'a str> {
    let lacks_nothing =
        |node: &&Node| node.record.as_ref().is_some_and(|record| Lack::of(checker.snapshot, node, record).is_none());
    queued_daemons::to_nominate_for(checker).into_iter().filter(lacks_nothing).map(|node| node.name.as_str()).collect()
}

/// Whether the node's daemons are bound, or are no longer waited for.
pub(super) fn has_passed(snapshot: &Snapshot, node: &Node, gate: &Gate, config: &Config) -> bool {
    let status = node.claim.as_ref().and_then(|claim| claim.status.as_ref());
    let since = status.and_then(|status| status.conditions.since(keys::DAEMONS_BOUND, Truth::False));
    let timeout = snapshot.daemon_timeout(node, config.daemon_timeout);
    match gate {
        Gate::Booting(_) | Gate::Probing(..) => false,
        Gate::Daemons(_) => since.is_some_and(|since| duration::has_passed(timeout, since, snapshot.now)),
        Gate::Open => true,
    }
}

impl Start {
    pub(super) fn new(
        snapshot: &Snapshot,
        node: &Node,
        claim: &NodeClaim,
        record: &NodeRecord,
        gate: Gate,
        config: &Config,
    ) -> Self {
        let waiting = |reason: &'static str, message: String, for_daemons: bool| {
            // Once a node counts as started it goes on doing so, or a budget could lose sight of it.
            State::Waiting {
                reason: if claim.is_stalled() { keys::STARTUP_STALLED } else { reason },
                message,
                for_daemons,
            }
        };
        let (has_passed, lack) = (has_passed(snapshot, node, &gate, config), Lack::of(snapshot, node, record));
        let missing = match gate {
            Gate::Booting(cause) | Gate::Probing(_, cause) => {
                return Self { label: None, state: waiting("NodeStarting", cause, false) };
            }
            Gate::Daemons(missing) => missing,
            Gate::Open => Vec::new(),
        };
        let timeout = snapshot.daemon_timeout(node, config.daemon_timeout);
        let state = if !has_passed {
            waiting("WaitingForDaemons", "waiting for daemon pods to be bound".to_owned(), true)
        } else if let Some(lack) = &lack {
            let reason = match lack {
                Lack::Device(_) => "ResourceNotRegistered",
                Lack::Driver(_) => "DRADriverPoolsNotPublished",
                Lack::SoftTaint(_) => "StartupTaintsExist",
            };
            waiting(reason, lack.to_string(), !missing.is_empty())
        } else {
            let is_static = snapshot.pool_of(node).is_some_and(|pool| pool.replicas.is_some());
            let awaits_turn =
                config.holds_replacements && !is_static && node.replaces().next().is_some() && record.hold().is_some();
            State::Passed {
                hold: awaits_turn.then(|| holds::change(record, &[Hold::Startup], Some(Hold::Replacement), None)),
                late: (!missing.is_empty()).then(|| {
                    format!("Released without a pod of {}: none was bound in {timeout:?}", missing.join(", "))
                }),
            }
        };
        let label = || NodeWrite::of_edits(vec![Edit::Label(labels::INITIALIZED.to_owned(), "true".to_owned())]);
        let is_due = !missing.is_empty() || !matches!(lack, Some(Lack::SoftTaint(_)));
        Self { label: (is_due && !record.labels.contains_key(labels::INITIALIZED)).then(label), state }
    }

    /// Whether all that the node lacks is an ordinary opening.
    pub fn is_ready(&self) -> bool {
        *self == Self { label: None, state: State::Passed { hold: None, late: None } }
    }
}

impl State {
    /// `DaemonsBound` turns False when the wait for daemons starts, which is that wait's clock.
    pub fn record(&self, status: &mut NodeClaimStatus, now: Timestamp) {
        match self {
            Self::Waiting { reason, message, for_daemons } => {
                status.conditions.set(keys::INITIALIZED, Truth::Unknown, reason, message, now);
                match for_daemons {
                    true => status.conditions.set(keys::DAEMONS_BOUND, Truth::False, "Waiting", "", now),
                    false => status.conditions.remove(keys::DAEMONS_BOUND),
                }
            }
            Self::Passed { late, .. } => {
                status.conditions.set_unless(keys::DAEMONS_BOUND, "TimedOut", late.as_deref(), now);
                status.conditions.set_true(keys::INITIALIZED, now);
            }
        }
    }
}
