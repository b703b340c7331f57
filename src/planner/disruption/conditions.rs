//! The conditions of a claim that only Karpenter's tools read.

use std::time::Duration;

use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Node, Snapshot};
use tenon_provider::Resources;
use tenon_provider::condition::{Conditions, Truth};

/// The share of its expected capacity that a Node must have.
const CONSISTENT_SHARE: f64 = 0.9;

/// Why a Node is not what its claim expected, if it is not.
fn inconsistency(node: &Node) -> Option<String> {
    let (claim, record) = node.claim.as_ref().filter(|claim| claim.is(keys::INITIALIZED)).zip(node.record.as_ref())?;
    let expected = &claim.status.as_ref()?.capacity;
    claim.spec.resources.as_ref()?.requests.keys().find_map(|name| {
        let (expected, found) =
            (Resources::parse_amount(name, &expected.get(name)?.0).ok()?, record.capacity.get(name));
        ((found as f64) < expected as f64 * CONSISTENT_SHARE).then(|| {
            let [expected, found] = [expected, found].map(|amount| Resources::format_amount(name, amount));
            format!("The Node has {found} of {name}, and {expected} was expected")
        })
    })
}

/// All of a claim's conditions, if one of these is out of date.
pub(super) fn updated(snapshot: &Snapshot, node: &Node, claim: &NodeClaim) -> Option<Conditions> {
    let is_initialized = claim.is(keys::INITIALIZED);
    let has_rested = |wait: Duration| wait.is_zero() || duration::has_passed(wait, node.quiet_since(), snapshot.now);
    let is_consolidatable =
        is_initialized && snapshot.pool_of(node).and_then(|pool| pool.empty_after).is_some_and(has_rested);
    let (problem, shown) = (inconsistency(node), claim.condition(keys::CONSISTENT).map(|shown| shown.status));
    let is_consistency_shown =
        !is_initialized || shown == Some(if problem.is_some() { Truth::False } else { Truth::True });
    if is_consistency_shown && is_consolidatable == claim.condition(keys::CONSOLIDATABLE).is_some() {
        return None;
    }
    let mut conditions = claim.status.as_ref()?.conditions.clone();
    match is_consolidatable {
        true => conditions.set_true(keys::CONSOLIDATABLE, snapshot.now),
        false => conditions.remove(keys::CONSOLIDATABLE),
    }
    if is_initialized {
        conditions.set_unless(keys::CONSISTENT, "ConsistencyCheckFailed", problem.as_deref(), snapshot.now);
    }
    Some(conditions)
}
