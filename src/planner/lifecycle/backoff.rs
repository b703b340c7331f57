//! Leaves growing gaps between the launches of a pool whose new nodes keep failing.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_model::{LaunchBackoff, Pool, Snapshot};
use tenon_provider::condition::Truth;

use super::deletion::Deletion;
use crate::config::Config;

const LONGEST_GAP: Duration = Duration::from_secs(30 * 60);

/// The pool's backoff once a claim has been deleted. The first round costs no wait: it may have been a bad machine.
pub fn after_deletion(
    last: Option<&LaunchBackoff>,
    claim: &NodeClaim,
    deletion: &Deletion,
    config: &Config,
    now: Timestamp,
) -> Option<LaunchBackoff> {
    let created = claim.creation_timestamp().map_or(now, |time| time.0);
    if !deletion.is_failed_start(claim) || last.is_some_and(|last| created < last.last_failure) {
        return last.cloned();
    }
    let unit = config.registration_timeout.min(config.initialization_timeout) / 4;
    let rounds = last.map_or(0, |last| last.rounds).saturating_add(1);
    let gap = unit.saturating_mul(2_u32.saturating_pow(rounds - 1) - 1).min(LONGEST_GAP);
    Some(LaunchBackoff { rounds, last_failure: now, until: now + gap, cause: deletion.cause().to_string() })
}

/// It ends once one of the pool's nodes has opened. After a restart it is taken up from the pool's condition.
pub fn review(last: Option<&LaunchBackoff>, snapshot: &Snapshot, pool: &Pool) -> Option<LaunchBackoff> {
    let shown = pool.source.status.as_ref().and_then(|status| status.conditions.get(keys::REGISTRATION_HEALTHY));
    let recorded = shown.filter(|condition| condition.status == Truth::False).map(|condition| {
        let since = condition.last_transition_time.0;
        LaunchBackoff { rounds: 1, last_failure: since, until: since, cause: condition.message.clone() }
    });
    let opened = snapshot.nodes_of(pool).filter_map(|node| node.claim.as_ref()?.true_since(keys::INITIALIZED)).max();
    last.cloned().or(recorded).filter(|backoff| opened < Some(backoff.last_failure))
}
