//! Leaves growing gaps between the launches of a pool whose new nodes keep failing.

use std::time::Duration;

use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_model::{LaunchBackoff, Pool, Snapshot};
use tenon_provider::condition::Truth;

use crate::clock::now;
use crate::shared::context::Context;

const LONGEST_GAP: Duration = Duration::from_secs(30 * 60);

/// Counts a claim that failed to start. The first round costs no wait: it may have been a bad machine.
pub fn record_failure(context: &Context, claim: &NodeClaim, cause: &str) {
    let (Some(pool), Some(created), now) = (claim.pool_name(), claim.creation_timestamp(), now()) else { return };
    let unit =
        context.settings.decisions.registration_timeout.min(context.settings.decisions.initialization_timeout) / 4;
    context.cache.update(|cluster| {
        let last = cluster.observations.backoff(pool);
        if last.is_some_and(|last| created.0 < last.last_failure) {
            return false;
        }
        let rounds = last.map_or(0, |last| last.rounds) + 1;
        let gap = unit.saturating_mul(2_u32.saturating_pow(rounds - 1) - 1).min(LONGEST_GAP);
        let brake = LaunchBackoff { rounds, last_failure: now, until: now + gap, cause: cause.to_owned() };
        cluster.observations.set_backoff(pool, Some(brake))
    });
}

/// Lets go once one of the pool's nodes has opened, and returns why it still applies.
/// After a restart it is taken up again from the pool's condition.
pub fn review(context: &Context, snapshot: &Snapshot, pool: &Pool) -> Option<String> {
    let shown = pool.source.status.as_ref().and_then(|status| status.conditions.get(keys::REGISTRATION_HEALTHY));
    let recorded = shown.filter(|condition| condition.status == Truth::False).map(|condition| {
        let since = condition.last_transition_time.0;
        LaunchBackoff { rounds: 1, last_failure: since, until: since, cause: condition.message.clone() }
    });
    let opened = snapshot.nodes_of(pool).filter_map(|node| node.claim.as_ref()?.true_since(keys::INITIALIZED)).max();
    let mut cause = None;
    context.cache.update(|cluster| {
        let before = cluster.observations.backoff(&pool.name).cloned();
        let brake = before.or(recorded).filter(|brake| opened < Some(brake.last_failure));
        cause = brake.as_ref().map(|brake| brake.cause.clone());
        cluster.observations.set_backoff(&pool.name, brake)
    });
    cause
}
