//! Keeps on each claim what the last pass found: whether it has drifted, and why it stays.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Node, Snapshot, Stage, digests};
use tenon_provider::condition::Truth;

use super::obstacle::{Obstacle, ObstacleKind};
use super::{Judgement, Step, conditions, consolidation, marks};

/// A pool's edit can bear on every claim at once, and none of these writes is urgent.
const MOST_WRITES: usize = 16;
/// `lastPodEventTime` only has to outlast a restart, so it may lag by this much.
const POD_EVENT_LAG: Duration = Duration::from_secs(10);

/// The reason and the message of a claim's `DisruptionBlocked` condition, and the kind of its obstacle.
type Verdict<'a> = (&'a str, &'a str, Option<ObstacleKind>);

/// The claims that are out of date, each with what it should be. `kept` has the search's reasons, by node
/// name, and is left with those that are not on record yet.
pub fn updates(
    snapshot: &Snapshot,
    judgement: &Judgement,
    kept: &mut HashMap<String, Obstacle>,
) -> Vec<(Arc<NodeClaim>, NodeClaim)> {
    let decisions = &judgement.decisions;
    let drifts: HashMap<usize, _> = decisions.drift.iter().map(|(index, drift)| (*index, drift.as_ref())).collect();
    let mut blocked: HashMap<usize, (&str, &str)> =
        decisions.waiting.iter().map(|(index, why)| (*index, (marks::WAITING, why.as_str()))).collect();
    let mut busy = HashSet::new();
    for (index, step) in &decisions.steps {
        match step {
            Step::Report(why) => _ = blocked.entry(*index).or_insert((marks::BLOCKED, why)),
            _ => _ = busy.insert(*index),
        }
    }
    let homes = &judgement.buffer_homes;
    let (mut unwritten, mut updates) = (HashMap::new(), Vec::new());
    for (index, node) in snapshot.nodes.iter().enumerate() {
        let Some(claim) = node.claim.as_ref().filter(|claim| node.stage != Stage::Starting && !claim.is_deleting())
        else {
            continue;
        };
        let why_kept = kept.remove(&node.name).map(|obstacle| (obstacle.to_string(), obstacle));
        let shown = shown(claim);
        let of_search = || {
            let found = why_kept.as_ref().map(|(why, obstacle)| (marks::KEPT, why.as_str(), obstacle.kind()));
            found
                .or(shown.filter(|(reason, ..)| *reason == marks::KEPT))
                .filter(|_| consolidation::applies_to(snapshot, node) || homes.contains(&index))
        };
        let verdict =
            blocked.get(&index).map(|(reason, why)| (*reason, *why, judgement.obstacle(index))).or_else(of_search);
        let drift = drifts.get(&index).copied().filter(|drift| {
            let shown = claim.condition(keys::DRIFTED).map(|shown| (shown.reason.as_str(), &shown.message));
            shown != drift.map(|drift| (drift.reason, &drift.message))
        });
        let is_unstamped = drifts.contains_key(&index)
            && ([keys::POOL_DIGEST, keys::CLASS_DIGEST].iter().any(|key| digests::stored(claim, key).is_none())
                || snapshot.pool_of(node).is_some_and(|pool| digests::lacks_authorities(claim, pool)));
        let pod_event = unrecorded_pod_event(snapshot, node, claim);
        let is_copied = protection_is_copied(node, claim);
        let is_noted = is_copied == claim.annotation(keys::PROTECTION_COPIED).is_some();
        let conditions = conditions::updated(snapshot, node, claim).filter(|_| node.stage == Stage::Serving);
        if verdict == shown
            && drift.is_none()
            && !is_unstamped
            && pod_event.is_none()
            && is_noted
            && conditions.is_none()
        {
            continue;
        }
        if updates.len() < MOST_WRITES && !busy.contains(&index) {
            let mut edited = (**claim).clone();
            if let Some(conditions) = conditions {
                *marks::conditions(&mut edited) = conditions;
            }
            if let Some(pool) = snapshot.pool_of(node).filter(|_| is_unstamped) {
                digests::stamp(&mut edited, pool);
            }
            if let Some(drift) = drift {
                marks::set_drift(&mut edited, drift, snapshot.now);
            }
            show(&mut edited, verdict, snapshot.now);
            marks::annotate(&mut edited, keys::PROTECTION_COPIED, is_copied.then(|| "true".to_owned()));
            if let Some(time) = pod_event {
                edited.status.get_or_insert_default().last_pod_event_time = Some(Time(time));
            }
            updates.push((claim.clone(), edited));
        }
        unwritten.extend(why_kept.map(|(_, obstacle)| (node.name.clone(), obstacle)));
    }
    *kept = unwritten;
    updates
}

fn protection_is_copied(node: &Node, claim: &NodeClaim) -> bool {
    let on_node = node.record.as_ref().is_some_and(|record| record.is_annotated(keys::DO_NOT_DISRUPT));
    claim.annotation(keys::DO_NOT_DISRUPT).is_some() && (on_node || claim.annotation(keys::PROTECTION_COPIED).is_some())
}

fn shown(claim: &NodeClaim) -> Option<Verdict<'_>> {
    let condition = claim.condition(keys::DISRUPTION_BLOCKED)?;
    Some((&condition.reason, &condition.message, ObstacleKind::stored(claim)))
}

fn show(claim: &mut NodeClaim, verdict: Option<Verdict>, now: Timestamp) {
    marks::annotate(claim, keys::BLOCKED_BY, verdict.and_then(|(.., kind)| kind?.as_stored()));
    match verdict {
        Some((reason, why, _)) => marks::conditions(claim).set(keys::DISRUPTION_BLOCKED, Truth::True, reason, why, now),
        None => marks::conditions(claim).remove(keys::DISRUPTION_BLOCKED),
    }
}

fn unrecorded_pod_event(snapshot: &Snapshot, node: &Node, claim: &NodeClaim) -> Option<Timestamp> {
    snapshot.pool_of(node)?.empty_after.filter(|wait| *wait > POD_EVENT_LAG)?;
    let recorded = claim.status.as_ref()?.last_pod_event_time.as_ref().map(|time| time.0);
    node.pods_changed.filter(|changed| {
        recorded
            .is_none_or(|recorded| recorded < *changed && duration::has_passed(POD_EVENT_LAG, recorded, snapshot.now))
    })
}
