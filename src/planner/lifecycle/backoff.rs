//! Leaves growing gaps between the launches for a workload whose new nodes keep failing, or do not help it.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{LaunchBackoff, LaunchHistory, Node, Pool, PoolHistory, Setback, Snapshot};
use tenon_provider::condition::Truth;

use super::deletion::Deletion;
use crate::config::Config;

const LONGEST_GAP: Duration = Duration::from_secs(30 * 60);
/// A setback that nothing has followed is forgotten this long after its wait.
const MEMORY: Duration = Duration::from_secs(60 * 60);

pub fn after_deletion(
    history: &mut LaunchHistory,
    snapshot: &Snapshot,
    claim: &NodeClaim,
    deletion: &Deletion,
    config: &Config,
) {
    let pool = claim.pool_name().and_then(|name| snapshot.pool(name));
    let Some(pool) = pool.filter(|_| deletion.is_failed_start(claim)) else { return };
    let (own, cause) = (of_pool(history, pool), deletion.cause().to_string());
    own.failed_start = Some((snapshot.now, cause.clone()));
    for workload in claim.planned_pods().into_keys() {
        let next = next(own.setbacks.get(&workload), claim, &cause, config, snapshot.now);
        own.setbacks.extend(next.map(|setback| (workload, setback)));
    }
}

/// The cause may lie with the pod, so every pool waits. The others wait half as long, and so have the next try.
/// Returns whether a wait has begun.
pub fn after_useless(
    history: &mut LaunchHistory,
    snapshot: &Snapshot,
    node: &Node,
    workload: &str,
    cause: &str,
    config: &Config,
) -> bool {
    let Some((claim, own)) = node.claim.as_ref().zip(snapshot.pool_of(node)) else { return false };
    let last = of_pool(history, own).setbacks.get(workload);
    let Some(next) = next(last, claim, cause, config, snapshot.now) else { return false };
    for pool in &snapshot.pools {
        let mut setback = Setback { was_useless: true, ..next.clone() };
        if pool.name != own.name {
            setback.backoff.until = snapshot.now + next.backoff.until.duration_since(snapshot.now) / 2;
        }
        let setbacks = &mut of_pool(history, pool).setbacks;
        if pool.name == own.name
            || setbacks.get(workload).is_none_or(|known| known.backoff.until <= setback.backoff.until)
        {
            setbacks.insert(workload.to_owned(), setback);
        }
    }
    next.backoff.until > snapshot.now
}

/// Whether a claim has been counted, or one that was launched with it.
pub(super) fn is_counted(last: &Setback, claim: &NodeClaim) -> bool {
    let created = claim.creation_timestamp().map(|time| time.0.as_second());
    last.claim == claim.name_any() || created.is_some_and(|created| created < last.backoff.last_failure.as_second())
}

/// The first round costs no wait: it may have been a bad machine, or have taught Tenon something.
fn next(last: Option<&Setback>, claim: &NodeClaim, cause: &str, config: &Config, now: Timestamp) -> Option<Setback> {
    if last.is_some_and(|last| is_counted(last, claim)) {
        return None;
    }
    let unit = config.registration_timeout.min(config.initialization_timeout) / 4;
    let rounds = last.map_or(0, |last| last.backoff.rounds).saturating_add(1);
    let gap = unit.saturating_mul(2_u32.saturating_pow(rounds - 1) - 1).min(LONGEST_GAP);
    let backoff = LaunchBackoff { rounds, last_failure: now, until: now + gap, cause: cause.to_owned() };
    Some(Setback { backoff, claim: claim.name_any(), was_useless: false })
}

/// Ends the setbacks that a later node has disproved, and remembers each pool's static pods.
pub fn review(history: &mut LaunchHistory, snapshot: &Snapshot) {
    for pool in &snapshot.pools {
        let own = of_pool(history, pool);
        own.static_pods = snapshot.static_pods(pool);
        let initialized = |node: &Node| node.claim.as_ref()?.true_since(keys::INITIALIZED);
        own.failed_start.take_if(|(time, _)| snapshot.nodes_of(pool).any(|node| is_since(initialized(node), *time)));
        own.setbacks.retain(|workload, Setback { backoff, claim, was_useless }| {
            let disproves = |node: &Node| {
                let is_later = is_since(initialized(node), backoff.last_failure)
                    || node.claim.as_ref().is_some_and(|its| its.metadata.name.as_ref() == Some(claim));
                // No pod shows that the node of a buffer or a static pool works.
                let is_bare = || !is_of_pods(workload) && is_since(initialized(node), backoff.last_failure);
                is_later && (*was_useless || node.pool_name() == Some(&pool.name)) && (node.runs(workload) || is_bare())
            };
            !duration::has_passed(MEMORY, backoff.until, snapshot.now) && !snapshot.nodes.iter().any(disproves)
        });
    }
    let pods = || snapshot.pending.iter().flat_map(|workload| &workload.pods);
    history.unbound.retain(|_, unbound| pods().any(|pod| pod.uid == unbound.pod_uid && pod.node.is_none()));
}

fn is_of_pods(workload: &str) -> bool {
    !workload.ends_with(')')
}

/// The API server keeps times to the second.
fn is_since(time: Option<Timestamp>, since: Timestamp) -> bool {
    time.is_some_and(|time| time.as_second() >= since.as_second())
}

/// After a restart, a failed start is taken up from the pool's condition.
fn of_pool<'a>(history: &'a mut LaunchHistory, pool: &Pool) -> &'a mut PoolHistory {
    let version = pool.version();
    let first =
        || Arc::new(PoolHistory { version: version.clone(), failed_start: shown_failure(pool), ..Default::default() });
    let own = Arc::make_mut(history.pools.entry(pool.name.clone()).or_insert_with(first));
    if own.version != version {
        *own = PoolHistory { version, ..Default::default() };
    }
    own
}

fn shown_failure(pool: &Pool) -> Option<(Timestamp, String)> {
    let status = pool.source.status.as_ref()?;
    let condition = status.conditions.get(keys::REGISTRATION_HEALTHY).filter(|shown| shown.status == Truth::False)?;
    let is_current = condition.observed_generation == pool.source.metadata.generation
        && status.node_class_observed_generation == pool.class.as_ref()?.metadata.generation;
    is_current.then(|| (condition.last_transition_time.0, condition.message.clone()))
}
