//! Whether a node is going or staying, and why. The controller records most of that on its claim.

use std::time::Duration;

use tenon_api::node_pool::ConsolidationPolicy;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Node, Snapshot, Stage};
use tenon_planner::disruption::{self, Budgets, Obstacle, ObstacleKind, Reason, Step, consolidation, marks};
use tenon_planner::provision::buffers;
use tenon_provider::condition::Truth;

use super::Question;
use crate::cli::table::count;
use crate::cli::words::{age, exact_age};

/// What is said of a node that stays, and the kind of obstacle behind it.
type Verdict = (String, Option<ObstacleKind>);

fn remedy(kind: ObstacleKind) -> Option<&'static str> {
    Some(match kind {
        ObstacleKind::DoNotDisrupt => "remove that annotation",
        ObstacleKind::Pdb => "loosen the PDB, or get more of its pods Ready",
        ObstacleKind::SeveralPdbs => "let only one PDB select the pod",
        ObstacleKind::Toleration => "narrow those pods' tolerations",
        ObstacleKind::Budget => "wait, or raise the pool's spec.disruption.budgets",
        ObstacleKind::ReportOnly => "take that reason out of --report-only",
        ObstacleKind::Paused => "wait, or run `tenon resume`",
        _ => return None,
    })
}

pub fn lines(question: &Question, index: usize) -> Vec<String> {
    let (snapshot, node) = (question.snapshot, &question.snapshot.nodes[index]);
    let Some(claim) = &node.claim else { return vec!["Tenon never removes or replaces it.".to_owned()] };
    match node.stage {
        Stage::Starting => Vec::new(),
        Stage::Leaving => departure(snapshot, node, claim),
        Stage::Serving => {
            let (verdict, kind) = verdict(question, index, claim);
            let remedy = kind.and_then(remedy).map(|remedy| format!("  To change it: {remedy}."));
            let (wait, others) = (opening(snapshot, node, kind), other_obstacles(snapshot, node, claim, &verdict));
            outdated(snapshot, claim).into_iter().chain([verdict]).chain(wait).chain(remedy).chain(others).collect()
        }
    }
}

fn reason_of(node: &Node, claim: &NodeClaim) -> Reason {
    match claim.is(keys::DRIFTED) {
        true => Reason::Drifted,
        false if node.waiting_daemons.iter().any(|pod| pod.unschedulable) => Reason::DaemonRepair,
        false if node.is_empty() => Reason::Empty,
        false => Reason::Underutilized,
    }
}

fn opening(snapshot: &Snapshot, node: &Node, kind: Option<ObstacleKind>) -> Option<String> {
    let reason = reason_of(node, node.claim.as_ref()?);
    let end = match kind? {
        ObstacleKind::Paused => snapshot.pause_of(node)?.spec.until.0,
        ObstacleKind::Budget => Budgets::new(snapshot).opening(snapshot.pool_of(node)?, reason)?.0,
        _ => return None,
    };
    Some(format!("  That ends in {}.", exact_age(snapshot.now, end)))
}

/// The controller stops at the first, and the user would otherwise find the others one at a time.
fn other_obstacles(snapshot: &Snapshot, node: &Node, claim: &NodeClaim, said: &str) -> Vec<String> {
    let (reason, budgets) = (reason_of(node, claim), Budgets::new(snapshot));
    let pool = snapshot.pool_of(node).filter(|pool| budgets.allowance(pool, reason) == Some(0));
    let shut = pool.and_then(|pool| budgets.check(node, pool, reason).err());
    let blockers = disruption::blockers(snapshot, node, reason).into_iter().map(Obstacle::Blocked);
    let all = Obstacle::pause(snapshot, node).into_iter().chain(shut).chain(blockers);
    let each = all.filter(|obstacle| !said.contains(&obstacle.to_string())).flat_map(|obstacle| {
        let remedy = obstacle.kind().and_then(remedy).map(|remedy| format!("  To change it: {remedy}."));
        [format!("Also in the way: {obstacle}.")].into_iter().chain(remedy)
    });
    each.collect()
}

fn outdated(snapshot: &Snapshot, claim: &NodeClaim) -> Vec<String> {
    let drift = claim.condition(keys::DRIFTED).filter(|_| claim.is(keys::DRIFTED));
    let drift = drift.map(|drift| format!("It has drifted ({}): {}.", drift.reason, drift.message));
    let expiry = claim.expires().map(|end| match snapshot.now < end {
        true => format!("It expires in {}.", age(snapshot.now, end)),
        false => format!("It expired {} ago.", age(end, snapshot.now)),
    });
    drift.into_iter().chain(expiry).collect()
}

fn verdict(question: &Question, index: usize, claim: &NodeClaim) -> Verdict {
    let (snapshot, node) = (question.snapshot, &question.snapshot.nodes[index]);
    let recorded = claim.condition(keys::DISRUPTION_BLOCKED);
    let kind = recorded.and(ObstacleKind::stored(claim));
    if let Some(room) = node.room.as_ref().filter(|_| node.is_making_room()) {
        let wait = recorded.map(|wait| format!(": {}", wait.message)).unwrap_or_default();
        return (
            format!("Tenon is moving {} off it, to make room for daemons{wait}.", count(room.pods.len(), "pod")),
            kind,
        );
    }
    match recorded {
        Some(blocked) if blocked.reason != marks::KEPT => (format!("{}.", blocked.message), kind),
        kept => foreseen(question, index)
            .or_else(|| kept.map(|kept| (format!("It is not consolidated: {}.", kept.message), kind)))
            .unwrap_or_else(|| (by_policy(snapshot, node, claim), None)),
    }
}

/// What the controller will find once the settle time has passed.
fn foreseen(question: &Question, index: usize) -> Option<Verdict> {
    let mut config = question.config.clone();
    config.settle_time = Duration::ZERO;
    let judgement = disruption::judge(question.snapshot, &config);
    if let Some((_, why)) = judgement.surplus.iter().find(|(node, _)| *node == index) {
        return Some((format!("It is due to go: {why}."), None));
    }
    judgement.decisions.steps.iter().filter(|(node, _)| *node == index).find_map(|(_, step)| match step {
        Step::Report(message) => Some((format!("{message}."), judgement.obstacle(index))),
        Step::Begin(_, why) => Some((format!("It is due to go: {why}."), None)),
        Step::MakeRoom(room, _) => Some((format!("Moving {} will make room.", count(room.pods.len(), "pod")), None)),
        _ => None,
    })
}

fn by_policy(snapshot: &Snapshot, node: &Node, claim: &NodeClaim) -> String {
    let Some(pool) = snapshot.pool_of(node) else { return "Its NodePool is gone.".to_owned() };
    let policy = &pool.source.spec.disruption;
    match (pool.empty_after, claim.time(keys::EMPTY_SINCE)) {
        _ if disruption::disruptable(snapshot, node).is_none() => {
            "It is left alone, as Tenon could not launch its like: `tenon plan` names the setting.".to_owned()
        }
        _ if pool.replicas.is_some() => {
            "It is one of the replicas of a static pool, and is never consolidated.".to_owned()
        }
        _ if node.is_empty() && keeps_buffer(snapshot, node) => {
            "It stays, as a CapacityBuffer counts on its room.".to_owned()
        }
        (None, _) => "It is not consolidated: its pool's consolidateAfter is Never.".to_owned(),
        (Some(wait), Some(since)) => {
            let (empty, wait) = (age(since, snapshot.now), wait.as_secs());
            format!("It has been empty for {empty}, and its pool's consolidateAfter is {wait}s.")
        }
        _ if consolidation::applies_to(snapshot, node) => "Consolidation has yet to judge it.".to_owned(),
        _ if node.workload_pods().next().is_none() => "It is empty, and goes unless a pod needs it.".to_owned(),
        _ if policy.consolidation_policy == ConsolidationPolicy::WhenEmpty => {
            "It stays while it has pods: its pool's consolidationPolicy is WhenEmpty.".to_owned()
        }
        _ => "Nothing calls for it to go.".to_owned(),
    }
}

fn keeps_buffer(snapshot: &Snapshot, node: &Node) -> bool {
    buffers::homes(snapshot).iter().any(|home| snapshot.nodes[*home].name == node.name)
}

fn departure(snapshot: &Snapshot, node: &Node, claim: &NodeClaim) -> Vec<String> {
    let cause = match claim.condition(keys::DISRUPTION_REASON).filter(|_| claim.is(keys::DISRUPTION_REASON)) {
        Some(mark) => {
            let since = age(mark.last_transition_time.0, snapshot.now);
            format!("It has been leaving for {since} ({}): {}.", mark.reason, mark.message)
        }
        None => "It is leaving, because its NodeClaim or its Node was deleted.".to_owned(),
    };
    let unfinished = |kind: &str| {
        let step = claim.condition(kind).filter(|step| step.status != Truth::True && !step.message.is_empty())?;
        Some(step.message.trim_end_matches('.'))
    };
    let wait = claim.condition(keys::DISRUPTION_BLOCKED).filter(|wait| wait.reason == marks::WAITING);
    let state = if claim.is(keys::INSTANCE_TERMINATING) {
        "Its instance is terminating.".to_owned()
    } else if let Some(step) = unfinished(keys::DRAINED).or(unfinished(keys::VOLUMES_DETACHED)) {
        format!("It is being drained: {step}.")
    } else if let Some(wait) = wait.filter(|_| !claim.is_deleting()) {
        format!("It is waiting: {}.", wait.message)
    } else {
        format!("It has {} left to move.", count(node.workload_pods().count(), "pod"))
    };
    let deadline = claim.deadline().filter(|deadline| snapshot.now < *deadline);
    let deadline = deadline.map(|deadline| format!("In {} it goes, whatever is left.", age(snapshot.now, deadline)));
    [cause, state].into_iter().chain(deadline).collect()
}
