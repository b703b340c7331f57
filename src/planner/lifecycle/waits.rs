//! The waits that only someone else can end. A condition on the claim or the Node has the details of each.

use tenon_api::keys;
use tenon_model::{Node, Stage};

use super::claimless;
use crate::disruption::{ObstacleKind, marks};

/// A wait that the user has asked for, with a budget, a pause or `--report-only`, is left out.
pub fn cause(node: &Node) -> Option<&'static str> {
    let Some(claim) = &node.claim else { return claimless::due(node).map(|_| "Draining") };
    let is_blocked = claim.condition(keys::DISRUPTION_BLOCKED).is_some_and(|shown| shown.reason == marks::BLOCKED);
    let is_asked_for = matches!(
        ObstacleKind::stored(claim),
        Some(ObstacleKind::Budget | ObstacleKind::ReportOnly | ObstacleKind::Paused)
    );
    match node.stage {
        Stage::Starting => None,
        Stage::Leaving => Some("Draining"),
        Stage::Serving if node.record.as_ref().is_some_and(|record| !record.ready) => Some("NotReady"),
        Stage::Serving if claim.is_stalled() => Some(keys::STARTUP_STALLED),
        Stage::Serving => (is_blocked && !is_asked_for).then_some("DisruptionBlocked"),
    }
}
