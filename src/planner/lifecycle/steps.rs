//! The next step of one claim: register, start, and in the end terminate.

use std::time::Duration;

use kube::ResourceExt;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Hold, Node, NodeRecord};

use super::deletion::Cause;
use super::startup::{self, Lack, Start, State};
use crate::config::Config;
use crate::node_write::NodeWrite;
use crate::readiness::gate::{Gate, GateChecker};
use crate::readiness::holds;

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    Register,
    Start(Start),
    /// Lift its hold for the moment that this pod needs to be bound.
    LetIn(NodeWrite, String),
    HoldAgain(NodeWrite),
    /// Open it for good, although it still lacks this.
    OpenWithout(String),
    /// Delete the claim, if a fresh read confirms this.
    Delete(Cause),
    /// It has been deleted, and [`super::termination`] says what comes next.
    Terminate,
}

pub fn next_step<'a>(checker: &GateChecker<'a>, node: &'a Node, config: &Config) -> Option<Step> {
    let (claim, now) = (node.claim.as_ref()?, checker.snapshot.now);
    let created = claim.creation_timestamp().map_or(now, |time| time.0);
    let has_finalizer = claim.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER);
    if claim.is_deleting() {
        return has_finalizer.then_some(Step::Terminate);
    }
    if !has_finalizer {
        return Some(Step::AddFinalizer);
    }
    if claim.provider_id().is_none() {
        return duration::has_passed(LAUNCH_TIMEOUT, created, now)
            .then_some(Step::Delete(Cause::NotLaunched(LAUNCH_TIMEOUT)));
    }
    let timeout = config.registration_timeout;
    match &node.record {
        None if claim.is(keys::REGISTERED) => Some(Step::Delete(Cause::NodeGone)),
        None => duration::has_passed(timeout, claim.true_since(keys::LAUNCHED).unwrap_or(created), now)
            .then_some(Step::Delete(Cause::NeverJoined(timeout))),
        Some(record) if record.deleting => Some(Step::Delete(Cause::NodeDeleted)),
        Some(_) if !claim.is(keys::REGISTERED) => Some(Step::Register),
        Some(record) if !claim.is(keys::INITIALIZED) => start(checker, node, claim, record, config),
        Some(_) => None,
    }
}

fn start<'a>(
    checker: &GateChecker<'a>,
    node: &'a Node,
    claim: &NodeClaim,
    record: &NodeRecord,
    config: &Config,
) -> Option<Step> {
    let (snapshot, gate, timeout) = (checker.snapshot, checker.gate(node), config.initialization_timeout);
    let is_late =
        claim.true_since(keys::REGISTERED).is_some_and(|joined| duration::has_passed(timeout, joined, snapshot.now));
    let is_idle = node.workload_pods().next().is_none();
    let may_open = record.is_held_for(&[Hold::Startup]) && holds::would_open(record);
    let is_ajar = record.annotations.contains_key(keys::OPEN_FOR);
    match ((may_open || is_ajar) && !(is_late && is_idle)).then(|| checker.let_in(node)).flatten() {
        Some(pod) if may_open => return Some(Step::LetIn(holds::let_in(record, Some(pod)), pod.to_owned())),
        None if is_ajar => return Some(Step::HoldAgain(holds::let_in(record, None))),
        _ => {}
    }
    let lack = match (&gate, Lack::of(snapshot, node, record)) {
        (Gate::Booting(cause) | Gate::Probing(_, cause), _) => Some(cause.clone()),
        (_, Some(lack))
            if may_open
                && startup::has_passed(snapshot, node, &gate, config)
                && lack.lets_open(snapshot, node, record, config) =>
        {
            return Some(Step::OpenWithout(lack.to_string()));
        }
        (_, lack) => lack.map(|lack| lack.to_string()),
    };
    // A replacement would meet the same refusal.
    let Some(lack) = lack.filter(|_| is_late && node.refusal.is_none()) else {
        return Some(Step::Start(Start::new(snapshot, node, claim, record, gate, config)));
    };
    let cause = Cause::NeverOpened(timeout, lack);
    // Any other node has been open to pods, perhaps for months under Karpenter, which never times this out.
    if record.is_held_for(&[Hold::Startup]) && is_idle {
        return Some(Step::Delete(cause));
    }
    let message = cause.to_string();
    let is_shown =
        claim.is_stalled() && claim.condition(keys::INITIALIZED).is_some_and(|shown| shown.message == message);
    let state = State::Waiting { reason: keys::STARTUP_STALLED, message, for_daemons: false };
    (!is_shown).then_some(Step::Start(Start { label: None, state }))
}
