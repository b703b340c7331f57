//! Works out when each node's replacement has to start for all to be done in time, within budget.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_model::{Node, Pool, Snapshot};

use super::Reason;
use super::budgets::Budgets;

/// What one replacement is allowed, or a tenth of the lifetime if that is less.
const TURN: Duration = Duration::from_secs(10 * 60);
/// A node loses no more than one part in this many of its lifetime.
const LEAD_SHARE: u32 = 5;

/// Those of a pool's nodes whose turn has come, each with its expiry, the most urgent first.
///
/// Turns are handed out backwards from the last expiry, as many at a time as the budgets allow, and
/// none while a schedule allows nothing.
pub(super) fn due<'a>(
    snapshot: &Snapshot,
    budgets: &Budgets,
    pool: &Pool,
    nodes: impl Iterator<Item = (usize, &'a Node)>,
) -> Vec<(usize, Timestamp)> {
    let before = |time: Timestamp, span: Duration| time.checked_sub(span).unwrap_or(Timestamp::MIN);
    let timed = nodes.filter_map(|(index, node)| {
        let claim = node.claim.as_ref()?;
        Some((claim.expires()?, claim.lifetime()?, index))
    });
    let mut near: Vec<_> =
        timed.filter(|(expires, lifetime, _)| before(*expires, *lifetime / LEAD_SHARE * 2) <= snapshot.now).collect();
    near.sort_by_key(|(expires, _, index)| std::cmp::Reverse((*expires, *index)));
    let mut starts: Vec<Timestamp> = Vec::new();
    let mut due = Vec::new();
    for (expires, lifetime, index) in near {
        let turn = TURN.min(lifetime / 10).max(Duration::from_secs(1));
        let earliest = before(expires, lifetime / LEAD_SHARE);
        let mut start = before(expires, turn);
        while start > earliest.max(snapshot.now) {
            // The latest turns so far are the earliest, so only one can stand in the way.
            let allowed = budgets.allowance_at(pool, Reason::Expired, start).unwrap_or(usize::MAX);
            let rival = starts.len().checked_sub(allowed).map(|position| starts.get(position));
            match rival {
                Some(None) => start = before(start, turn),
                Some(Some(rival)) if start > before(*rival, turn) => start = before(*rival, turn),
                _ => break,
            }
        }
        starts.push(start);
        due.extend((start.max(earliest) <= snapshot.now).then_some((index, expires)));
    }
    due.reverse();
    due
}
