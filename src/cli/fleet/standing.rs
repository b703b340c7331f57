//! Why a node is where it is, in a few words.

use tenon_api::{NodeClaim, keys};
use tenon_model::{Node, Snapshot, Stage};
use tenon_planner::disruption::restraints::{Restraint, of_blockers, restraints};
use tenon_planner::disruption::{Budgets, Obstacle, ObstacleKind, Policy, Reason, blockers};
use tenon_planner::lifecycle::occasion::Occasion;

use crate::cli::words::some_of;

fn names(restraints: Vec<Restraint>) -> Option<String> {
    let names: Vec<String> = restraints.into_iter().map(|restraint| restraint.name).collect();
    (!names.is_empty()).then(|| some_of(&names))
}

fn recorded(claim: &NodeClaim) -> Option<&str> {
    Some(&claim.condition(keys::DISRUPTION_BLOCKED)?.message)
}

/// What keeps a drifted node from being replaced, other than waiting for its turn.
pub fn drift_blocker(snapshot: &Snapshot, budgets: &Budgets, node: &Node) -> Option<String> {
    let (claim, pool) = (node.claim.as_ref()?, snapshot.pool_of(node)?);
    let is_shut = budgets.allowance(pool, Reason::Drifted) == Some(0);
    let shut = || budgets.check(node, pool, Reason::Drifted).err().filter(|_| is_shut);
    let is_lasting = matches!(ObstacleKind::stored(claim), Some(ObstacleKind::ReportOnly | ObstacleKind::Unplaced));
    let of_controller =
        || Some(recorded(claim).filter(|_| is_lasting)?.rsplit("It stays for now: ").next()?.to_owned());
    (Obstacle::pause(snapshot, node).or_else(shut).map(|obstacle| obstacle.to_string()))
        .or_else(|| names(of_blockers(node, blockers(snapshot, node, Reason::Drifted))))
        .or_else(of_controller)
}

pub fn of(snapshot: &Snapshot, budgets: &Budgets, node: &Node, policy: &Policy) -> String {
    let Some(claim) = &node.claim else { return "not in a NodePool".to_owned() };
    match (node.stage, &node.record) {
        (Stage::Leaving, _) => format!("leaving: {}", Occasion::of(node).reason),
        (Stage::Starting, _) | (_, None) => "starting".to_owned(),
        (_, Some(record)) if !record.ready => "not Ready".to_owned(),
        (_, Some(record)) if let Some(hold) = record.hold() => format!("held: {hold}"),
        _ if claim.is(keys::DRIFTED) => {
            format!("drifted: {}", drift_blocker(snapshot, budgets, node).unwrap_or("waits for its turn".to_owned()))
        }
        _ if snapshot.pause_of(node).is_some() => "paused".to_owned(),
        _ => names(restraints(snapshot, budgets, node, policy))
            .or_else(|| recorded(claim).map(str::to_owned))
            .unwrap_or_else(|| if node.is_empty() { "empty" } else { "in use" }.to_owned()),
    }
}
