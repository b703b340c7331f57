//! What each decision writes on a claim. A claim's annotations are stored before its status, so
//! a crash between the two leaves either no mark or one that is called off.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, keys};
use tenon_model::{DaemonRoom, Hold, Node, NodeRecord, Stage};
use tenon_provider::condition::{Conditions, Truth};

use super::drift::Drift;
use super::{Reason, Settings, Step};
use crate::node_write::{Edit, NodeWrite};
use crate::readiness::holds;

/// The reasons of the `DisruptionBlocked` condition: it should go and cannot, it is going and
/// waits, and consolidation has no use for it.
pub const BLOCKED: &str = keys::BLOCKED;
pub const WAITING: &str = "Waiting";
pub const KEPT: &str = "Kept";
/// After a move is called off, its node is left alone for this many settle times. Whatever the
/// cause, it then cannot launch a replacement again and again.
const RETRY_DELAY: u32 = 30;

pub fn apply(claim: &mut NodeClaim, step: &Step, settings: Settings, now: Timestamp) {
    match step {
        Step::SetEmpty(is_empty) => annotate(claim, keys::EMPTY_SINCE, is_empty.then(|| now.to_string())),
        Step::Begin(reason, why) => begin(claim, &move_id(claim, now), *reason, why, now),
        Step::MakeRoom(room, _) => {
            annotate(claim, keys::ROOM, Some(json!(room).to_string()));
            annotate(claim, keys::MOVE, Some(move_id(claim, now)));
        }
        Step::EndRoom => {
            let made = DaemonRoom::of(claim).map(|room| json!(DaemonRoom { pods: Vec::new(), ..room }).to_string());
            annotate(claim, keys::ROOM, made);
            annotate(claim, keys::MOVE, None);
        }
        Step::Evict if claim.is(keys::DISRUPTION_REASON) && claim.condition(keys::DRAINED).is_none() => {
            conditions(claim).set(keys::DRAINED, Truth::Unknown, "Draining", "", now);
        }
        Step::Abandon(_) => abandon(claim, settings.settle_time, now),
        Step::Force(_) => annotate(claim, keys::DEADLINE, Some(now.to_string())),
        _ => {}
    }
}

/// Unique to one attempt, and named for its first node.
pub fn move_id(claim: &NodeClaim, now: Timestamp) -> String {
    format!("{}.{}", claim.name_any(), now.as_second())
}

pub fn begin(claim: &mut NodeClaim, id: &str, reason: Reason, why: &str, now: Timestamp) {
    annotate(claim, keys::MOVE, Some(id.to_owned()));
    conditions(claim).set(keys::DISRUPTION_REASON, Truth::True, reason.as_str(), why, now);
    if matches!(reason, Reason::Empty | Reason::Underutilized) {
        conditions(claim).set_true(keys::CONSOLIDATABLE, now);
    }
    annotate(claim, keys::BLOCKED_BY, None);
    conditions(claim).remove(keys::DISRUPTION_BLOCKED);
}

fn abandon(claim: &mut NodeClaim, settle_time: Duration, now: Timestamp) {
    let reason = claim.condition(keys::DISRUPTION_REASON).and_then(|condition| Reason::parse(&condition.reason));
    if reason != Some(Reason::Empty) && claim.annotation(keys::MOVE).is_some() {
        let until = now.checked_add(settle_time.saturating_mul(RETRY_DELAY)).ok();
        annotate(claim, keys::KEPT_UNTIL, until.map(|until| until.to_string()));
    }
    if DaemonRoom::of(claim).is_some_and(|room| !room.pods.is_empty()) {
        annotate(claim, keys::ROOM, None);
    }
    annotate(claim, keys::EMPTY_SINCE, None);
    annotate(claim, keys::MOVE, None);
    conditions(claim).remove(keys::DISRUPTION_REASON);
    conditions(claim).remove(keys::DRAINED);
}

pub fn set_drift(claim: &mut NodeClaim, drift: Option<&Drift>, now: Timestamp) {
    match drift {
        Some(drift) => conditions(claim).set(keys::DRIFTED, Truth::True, drift.reason, &drift.message, now),
        None => conditions(claim).remove(keys::DRIFTED),
    }
}

pub(super) fn annotate(claim: &mut NodeClaim, key: &str, value: Option<String>) {
    match value {
        Some(value) => claim.annotations_mut().insert(key.to_owned(), value),
        None => claim.annotations_mut().remove(key),
    };
}

pub fn conditions(claim: &mut NodeClaim) -> &mut Conditions {
    &mut claim.status.get_or_insert_default().conditions
}

/// The change that a step makes to its Node's holds.
pub fn holds(node: &NodeRecord, step: &Step) -> NodeWrite {
    match step {
        Step::Hold => holds::add(node, Hold::DaemonRepair),
        Step::Retire => holds::add(node, Hold::Retiring),
        Step::Release => holds::lift(node, &Hold::FOR_DISRUPTION),
        _ => NodeWrite::default(),
    }
}

/// The claim's mark is the record, and the Node's taint follows it. Termination sees to a claim that is deleted.
pub fn taint(node: &Node, now: Timestamp) -> Option<NodeWrite> {
    let (claim, record) = (node.claim.as_ref()?, node.record.as_ref()?);
    let mut write = NodeWrite::of_disruption(record, node.stage == Stage::Leaving, now);
    let excluded = record.labels.get(keys::EXCLUDE_FROM_LOAD_BALANCERS);
    if !write.is_empty() && node.stage != Stage::Leaving && excluded.is_some_and(|by| by == keys::EXCLUDED_BY_DRAIN) {
        write.edits.push(Edit::RemoveLabel(keys::EXCLUDE_FROM_LOAD_BALANCERS.to_owned()));
    }
    (!claim.is_deleting() && !record.deleting && !write.is_empty()).then_some(write)
}
