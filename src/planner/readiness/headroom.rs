//! Keeps placeholder pods in the room that is meant for future daemons.
//!
//! No workload can preempt them, and so neither can a daemon with no priority. Tenon makes them give
//! way itself, behind a cordon, where only daemons can take the room.

use std::sync::Arc;
use std::time::Duration;

use tenon_api::keys;
use tenon_model::{Hold, Node, NodeRecord, Pod, Stage};
use tenon_provider::Resources;

use super::gate::GateChecker;
use super::holds;
pub use super::placeholders::{is_kept, placeholders};
use crate::node_write::NodeWrite;

/// The room that a node's placeholders should keep.
pub fn target<'a>(checker: &GateChecker<'a>, node: &'a Node) -> Resources {
    super::placeholders::target(checker.snapshot, &checker.daemons, node)
}

/// A daemon that is not bound by then is pending for some other reason than room.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Add or lift its hold.
    Hold(NodeWrite),
    Delete(Vec<Arc<Pod>>),
    Create(Vec<Resources>),
}

pub fn next_step<'a>(checker: &GateChecker<'a>, node: &'a Node, record: &NodeRecord) -> Option<Step> {
    let (now, is_ours) = (checker.snapshot.now, record.is_held_for(&[Hold::Headroom]));
    let hold = || Step::Hold(holds::change(record, &[], Some(Hold::Headroom), Some(now + LONGEST_HOLD)));
    let release = || Step::Hold(holds::lift(record, &[Hold::Headroom]));
    if is_ours && !record.is_briefly_held(now) {
        return Some(release());
    }
    let has_joined = node.claim.as_ref().is_none_or(|claim| claim.is(keys::REGISTERED));
    if !record.ready || !has_joined || node.stage == Stage::Leaving {
        return None;
    }
    let target = target(checker, node);
    let mut lacking: Vec<Resources> = placeholders(&target).collect();
    let mut surplus = Vec::new();
    for pod in node.placeholders().filter(|pod| pod.deleted_at.is_none()) {
        match lacking.iter().position(|requests| *requests == pod.shape.requests && !pod.finished) {
            Some(position) => drop(lacking.remove(position)),
            None => surplus.push(pod.clone()),
        }
    }
    if !surplus.is_empty() {
        let is_wanted = node.profile.as_ref().is_some_and(|profile| profile.headroom != Resources::default());
        let frees_room = surplus.iter().any(|pod| pod.node.is_some() && !pod.finished);
        return Some(if is_wanted && frees_room && !record.cordoned { hold() } else { Step::Delete(surplus) });
    }
    if !lacking.is_empty() {
        return Some(Step::Create(lacking));
    }
    let is_awaited = |pod: &Arc<Pod>| pod.shape.requests.fits_in(&node.free());
    (is_ours && is_kept(node, &target) && !node.waiting_daemons.iter().any(is_awaited)).then(release)
}
