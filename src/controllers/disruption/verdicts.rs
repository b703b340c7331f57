//! Keeps on each claim what the last pass found: whether it has drifted, and why it stays.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Node, Snapshot, Stage, digests};
use tenon_planner::disruption::{Decisions, Step, consolidation, marks};
use tenon_provider::condition::Truth;

use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

/// A pool's edit can bear on every claim at once, and none of these writes is urgent.
const MOST_WRITES: usize = 16;
/// `lastPodEventTime` only has to outlast a restart, so it may lag by this much.
const POD_EVENT_LAG: Duration = Duration::from_secs(10);

pub fn spawn_writes(
    context: &Arc<Context>,
    snapshot: &Snapshot,
    decisions: &Decisions,
    kept: &mut HashMap<String, String>,
    tasks: &mut Tasks,
) {
    let drifts: HashMap<usize, _> = decisions.drift.iter().map(|(index, drift)| (*index, drift.as_ref())).collect();
    let mut blocked: HashMap<usize, (&str, &str)> =
        decisions.waiting.iter().map(|(index, why)| (*index, (marks::WAITING, why.as_str()))).collect();
    let mut busy = Vec::new();
    for (index, step) in &decisions.steps {
        match step {
            Step::Report(why) => drop(blocked.entry(*index).or_insert((marks::BLOCKED, why))),
            _ => busy.push(*index),
        }
    }
    let mut unwritten = HashMap::new();
    let mut writes = 0;
    for (index, node) in snapshot.nodes.iter().enumerate() {
        let Some(claim) = node.claim.as_ref().filter(|claim| node.stage != Stage::Starting && !claim.is_deleting())
        else {
            continue;
        };
        let why_kept = kept.remove(&node.name);
        let shown =
            claim.condition(keys::DISRUPTION_BLOCKED).map(|shown| (shown.reason.as_str(), shown.message.as_str()));
        let of_search = || {
            let last = shown.filter(|(reason, _)| *reason == marks::KEPT);
            why_kept
                .as_deref()
                .map(|why| (marks::KEPT, why))
                .or(last)
                .filter(|_| consolidation::applies_to(snapshot, node))
        };
        let verdict = blocked.get(&index).copied().or_else(of_search);
        let drift = drifts.get(&index).copied().filter(|drift| {
            let shown = claim.condition(keys::DRIFTED).map(|shown| (shown.reason.as_str(), &shown.message));
            shown != drift.map(|drift| (drift.reason, &drift.message))
        });
        let is_unstamped = drifts.contains_key(&index)
            && [keys::POOL_DIGEST, keys::CLASS_DIGEST].iter().any(|key| digests::stored(claim, key).is_none());
        let pod_event = unrecorded_pod_event(snapshot, node, claim);
        if verdict == shown && drift.is_none() && !is_unstamped && pod_event.is_none() {
            continue;
        }
        if writes < MOST_WRITES && !busy.contains(&index) {
            writes += 1;
            let (context, claim, mut edited) = (context.clone(), claim.clone(), (**claim).clone());
            snapshot
                .pool_of(node)
                .filter(|_| is_unstamped)
                .into_iter()
                .for_each(|pool| digests::stamp(&mut edited, pool));
            drift.into_iter().for_each(|drift| marks::set_drift(&mut edited, drift, now()));
            match verdict {
                Some((reason, why)) => {
                    marks::conditions(&mut edited).set(keys::DISRUPTION_BLOCKED, Truth::True, reason, why, now())
                }
                None => marks::conditions(&mut edited).remove(keys::DISRUPTION_BLOCKED),
            }
            if let Some(time) = pod_event {
                edited.status.get_or_insert_default().last_pod_event_time = Some(Time(time));
            }
            tasks.spawn(&format!("verdicts of {}", claim.name_any()), async move {
                context.save_claim(&claim, &edited).await.map(|_| Next::Now)
            });
        }
        unwritten.extend(why_kept.map(|why| (node.name.clone(), why)));
    }
    *kept = unwritten;
}

fn unrecorded_pod_event(snapshot: &Snapshot, node: &Node, claim: &NodeClaim) -> Option<Timestamp> {
    snapshot.pool_of(node)?.empty_after.filter(|wait| *wait > POD_EVENT_LAG)?;
    let recorded = claim.status.as_ref()?.last_pod_event_time.as_ref().map(|time| time.0);
    node.pods_changed.filter(|changed| {
        recorded
            .is_none_or(|recorded| recorded < *changed && duration::has_passed(POD_EVENT_LAG, recorded, snapshot.now))
    })
}
