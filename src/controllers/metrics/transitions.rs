//! Counts what happens to claims and pods, by comparing each look at the cache with the last.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_cluster::{Cache, Cluster};
use tenon_planner::disruption::Reason;
use tenon_provider::labels::{CAPACITY_TYPE, NODE_POOL, ZONE};

use super::{Labels, Metrics, labels};
use crate::clock::rest_after;

/// Well under the seconds for which a claim is marked before it is deleted.
const INTERVAL: Duration = Duration::from_millis(500);

type Claims = HashMap<String, Arc<NodeClaim>>;

pub async fn run(cache: Arc<Cache>, metrics: Arc<Metrics>) {
    let mut changes = cache.changes();
    let mut claims = cache.read(claims_by_uid);
    // When the pods that are bound already became Ready is not known.
    let mut timed: HashSet<String> = cache
        .read(|cluster| cluster.pods.values().filter(|pod| pod.node.is_some()).map(|pod| pod.uid.clone()).collect());
    let mut counted_moves = HashSet::new();
    start_decisions(&metrics);
    loop {
        let started = Instant::now();
        let latest = cache.read(|cluster| {
            time_pods(&metrics, cluster, &mut timed);
            claims_by_uid(cluster)
        });
        count_claims(&metrics, &claims, &latest);
        count_moves(&metrics, &claims, &latest, &mut counted_moves);
        claims = latest;
        tokio::time::sleep(INTERVAL.max(rest_after(started.elapsed()))).await;
        changes.changed().await.ok();
    }
}

fn claims_by_uid(cluster: &Cluster) -> Claims {
    cluster.claims.values().map(|claim| (claim.uid().unwrap_or_default(), claim.clone())).collect()
}

fn seconds_since(time: Timestamp) -> f64 {
    Timestamp::now().duration_since(time).as_secs_f64().max(0.0)
}

fn time_pods(metrics: &Metrics, cluster: &Cluster, timed: &mut HashSet<String>) {
    for pod in cluster.pods.values().filter(|pod| pod.ready) {
        if !timed.contains(&pod.uid) {
            timed.insert(pod.uid.clone());
            metrics.pod_startup.observe(seconds_since(pod.created));
        }
    }
    if timed.len() > 2 * cluster.pods.values().count() {
        let present: HashSet<&String> = cluster.pods.values().map(|pod| &pod.uid).collect();
        timed.retain(|uid| present.contains(uid));
    }
}

fn count_claims(metrics: &Metrics, before: &Claims, now: &Claims) {
    for (uid, claim) in now {
        let old = before.get(uid);
        if old.is_some_and(|old| Arc::ptr_eq(old, claim)) && !is_new_series(metrics, claim) {
            continue;
        }
        let has_joined = claim.is(keys::REGISTERED) && !old.is_some_and(|old| old.is(keys::REGISTERED));
        // Adding zero starts each series before its first event, which a rate would otherwise miss.
        metrics.nodes_created.get_or_create(&place(claim)).inc_by(has_joined.into());
        metrics.nodes_terminated.get_or_create(&place(claim)).inc_by(0);
        metrics.claims_terminated.get_or_create(&offering(claim)).inc_by(0);
        for reason in Reason::ALL {
            metrics.claims_disrupted.get_or_create(&cause(claim, reason.as_str())).inc_by(0);
        }
    }
    for claim in gone(before, now) {
        metrics.claims_terminated.get_or_create(&offering(claim)).inc();
        if let Some(reason) = disruption(claim) {
            metrics.claims_disrupted.get_or_create(&cause(claim, reason)).inc();
        }
        if claim.is(keys::REGISTERED) {
            metrics.nodes_terminated.get_or_create(&place(claim)).inc();
            let deleted = claim.metadata.deletion_timestamp.as_ref();
            metrics.node_termination.observe(deleted.map_or(0.0, |time| seconds_since(time.0)));
        }
    }
}

/// A move counts once, when its first node has gone. Only then is it certain, and its replacements known.
fn count_moves(metrics: &Metrics, before: &Claims, now: &Claims, counted: &mut HashSet<String>) {
    for claim in gone(before, now) {
        let (Some(reason), Some(id)) = (disruption(claim), claim.annotation(keys::MOVE)) else { continue };
        if counted.insert(id.to_owned()) {
            let replaces = |other: &Arc<NodeClaim>| {
                other.annotation(keys::REPLACES).is_some_and(|moves| moves.split(',').any(|one| one == id))
            };
            let nodes = before.values().filter(|other| other.annotation(keys::MOVE) == Some(id)).count();
            metrics.decisions.get_or_create(&decision(reason, before.values().any(replaces), nodes > 1)).inc();
        }
    }
    counted.retain(|id| now.values().any(|claim| claim.annotation(keys::MOVE) == Some(id)));
}

fn start_decisions(metrics: &Metrics) {
    for reason in Reason::ALL {
        for (replaces, is_multi) in [(false, false), (false, true), (true, false), (true, true)] {
            metrics.decisions.get_or_create(&decision(reason.as_str(), replaces, is_multi)).inc_by(0);
        }
    }
}

impl Metrics {
    /// `reason` is that of the move that it is for.
    pub fn count_creation(&self, claim: &NodeClaim, reason: Option<&str>) {
        let (reason, is_relaxed) =
            (reason.map_or("provisioned".to_owned(), snake_case), claim.annotation(keys::MIN_VALUES_RELAXED));
        let labels = labels([
            ("reason", &reason),
            ("nodepool", label(claim, NODE_POOL)),
            ("min_values_relaxed", is_relaxed.unwrap_or("false")),
        ]);
        self.claims_created.get_or_create(&labels).inc();
    }

    pub fn count_repair(&self, claim: &NodeClaim, condition: &str) {
        let image = claim.status.as_ref().and_then(|status| status.image_id.as_deref()).unwrap_or_default();
        let (pool, capacity_type) = (label(claim, NODE_POOL), label(claim, CAPACITY_TYPE));
        let labels = labels([
            ("condition", &snake_case(condition)),
            ("nodepool", pool),
            ("capacity_type", capacity_type),
            ("image_id", image),
        ]);
        self.claims_repaired.get_or_create(&labels).inc();
    }

    pub fn count_abandoned(&self, claim: &NodeClaim, replaces: bool) {
        disruption(claim)
            .into_iter()
            .for_each(|reason| _ = self.moves_failed.get_or_create(&decision(reason, replaces, false)).inc());
    }

    /// For a claim that is deleted with no mark to say why.
    pub fn count_forced(&self, claim: &NodeClaim, reason: &str) {
        self.claims_disrupted.get_or_create(&cause(claim, reason)).inc_by(disruption(claim).is_none().into());
    }
}

fn gone<'a>(before: &'a Claims, now: &'a Claims) -> impl Iterator<Item = &'a Arc<NodeClaim>> {
    before.iter().filter(|(uid, _)| !now.contains_key(*uid)).map(|(_, claim)| claim)
}

fn is_new_series(metrics: &Metrics, claim: &NodeClaim) -> bool {
    metrics.nodes_created.get(&place(claim)).is_none()
}

fn label<'a>(claim: &'a NodeClaim, key: &str) -> &'a str {
    claim.labels().get(key).map_or("", String::as_str)
}

fn place(claim: &NodeClaim) -> Labels {
    labels([("nodepool", label(claim, NODE_POOL)), ("zone", label(claim, ZONE))])
}

fn offering(claim: &NodeClaim) -> Labels {
    [place(claim), labels([("capacity_type", label(claim, CAPACITY_TYPE))])].concat()
}

fn cause(claim: &NodeClaim, reason: &str) -> Labels {
    let (pool, capacity_type) = (label(claim, NODE_POOL), label(claim, CAPACITY_TYPE));
    labels([("reason", &snake_case(reason)), ("nodepool", pool), ("capacity_type", capacity_type)])
}

fn decision(reason: &str, replaces: bool, is_multi: bool) -> Labels {
    let consolidation = match Reason::parse(reason) {
        Some(Reason::Empty) => "empty",
        Some(Reason::Underutilized) if is_multi => "multi",
        Some(Reason::Underutilized) => "single",
        _ => "",
    };
    let decision = if replaces { "replace" } else { "delete" };
    labels([("decision", decision), ("reason", &snake_case(reason)), ("consolidation_type", consolidation)])
}

/// Why it is leaving.
fn disruption(claim: &NodeClaim) -> Option<&str> {
    Some(&claim.condition(keys::DISRUPTION_REASON).filter(|_| claim.is(keys::DISRUPTION_REASON))?.reason)
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        snake.extend((letter.is_ascii_uppercase() && !snake.is_empty()).then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
