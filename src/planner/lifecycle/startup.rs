//! Keeps a new node cordoned until its daemons are bound, and then releases it.
//!
//! A cordon is the one gate that daemon pods pass and others do not. Behind a taint, daemons would
//! get no pod until it lifted, and would then race the waiting workloads for the room.

use k8s_openapi::jiff::Timestamp;
use tenon_api::node_claim::NodeClaimStatus;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Hold, Node, NodeRecord, Snapshot};
use tenon_provider::condition::Truth;
use tenon_provider::labels;

use crate::config::Config;
use crate::node_write::{Edit, NodeWrite};
use crate::readiness::gate::{Gate, missing_device};
use crate::readiness::holds;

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
        let missing = match gate {
            Gate::Booting(cause) | Gate::Probing(_, cause) => {
                return Self { label: None, state: waiting("NodeStarting", cause, false) };
            }
            Gate::Daemons(missing) => missing,
            Gate::Open => Vec::new(),
        };
        let timeout = snapshot.daemon_timeout(node, config.daemon_timeout);
        let since = claim.status.as_ref().and_then(|status| status.conditions.since(keys::DAEMONS_BOUND, Truth::False));
        let state = if !missing.is_empty()
            && !since.is_some_and(|since| duration::has_passed(timeout, since, snapshot.now))
        {
            waiting("WaitingForDaemons", "waiting for daemon pods to be bound".to_owned(), true)
        } else if let Some(device) = missing_device(node) {
            waiting("ResourceNotRegistered", format!("the node does not advertise {device}"), !missing.is_empty())
        } else {
            let awaits_turn = config.holds_replacements && node.replaces().next().is_some() && record.hold().is_some();
            State::Passed {
                hold: awaits_turn.then(|| holds::change(record, &[Hold::Startup], Some(Hold::Replacement), None)),
                late: (!missing.is_empty()).then(|| {
                    format!("Released without a pod of {}: none was bound in {timeout:?}", missing.join(", "))
                }),
            }
        };
        let label = || NodeWrite::of_edits(vec![Edit::Label(labels::INITIALIZED.to_owned(), "true".to_owned())]);
        Self { label: (!record.labels.contains_key(labels::INITIALIZED)).then(label), state }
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
