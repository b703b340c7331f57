//! Why a node's pods are being taken off it.

use std::fmt;

use tenon_api::keys;
use tenon_model::Node;

use crate::policy::Reason;

/// For a node that somebody deleted, or that Tenon did for a cause other than a move.
pub const DELETED: &str = "Deleted";
pub const INTERRUPTED: &str = "Interrupted";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Occasion {
    /// A disruption's reason, `Interrupted`, `Deleted` or `Orphaned`.
    pub reason: String,
    pub why: String,
    pub move_id: Option<String>,
}

impl Occasion {
    pub fn of(node: &Node) -> Self {
        let claim = node.claim.as_deref();
        let annotation = |key: &str| claim?.annotation(key);
        let mark = claim
            .and_then(|claim| claim.condition(keys::DISRUPTION_REASON).filter(|_| claim.is(keys::DISRUPTION_REASON)));
        let is_deleted = claim.is_some_and(|it| it.is_deleting()) || node.record.as_ref().is_some_and(|it| it.deleting);
        let has_restarted = node.is_rebooted()
            || node.record.iter().flat_map(|record| &record.boot).any(|boot| boot.restart_before.is_some());
        let (reason, why) = match (mark, node.room.as_ref().filter(|_| node.is_making_room())) {
            _ if annotation(keys::INTERRUPTED).is_some() => (INTERRUPTED, "the cloud is ending its instance".into()),
            (Some(mark), _) => (mark.reason.as_str(), mark.message.clone()),
            (None, Some(room)) => {
                let daemons = Vec::from_iter(room.daemons.keys().map(String::as_str)).join(", ");
                (Reason::DaemonRepair.as_str(), format!("it has no room for DaemonSet {daemons}"))
            }
            _ if is_deleted => (DELETED, "its NodeClaim or its Node was deleted".into()),
            _ if has_restarted => (Reason::Rebooted.as_str(), "it has restarted".into()),
            _ => ("Orphaned", "no NodeClaim owns its instance".into()),
        };
        Self { reason: reason.to_owned(), why, move_id: annotation(keys::MOVE).map(str::to_owned) }
    }
}

impl fmt::Display for Occasion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.move_id {
            Some(id) => write!(formatter, "{} (move {id}): {}", self.reason, self.why),
            None => write!(formatter, "{}: {}", self.reason, self.why),
        }
    }
}
