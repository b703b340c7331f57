//! Why a node stays although it should go, or might.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_api::{NodeClaim, keys};
use tenon_model::pool::orders;
use tenon_model::{Node, Snapshot};

use super::blockers::Blocker;
use crate::plan::Unplaced;
use crate::policy::Reason;

/// Why a disruption does not start in this pass.
pub(super) enum Delay {
    /// For pods that will finish by themselves.
    Finishing(Obstacle),
    Stuck(Obstacle),
    /// This pass has no time for it.
    Later,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Blocked(Blocker),
    ReportOnly(Reason),
    /// A consolidation that is only reported, with what it would do.
    ReportedMove(String),
    Budget {
        pool: String,
        allowed: usize,
        reason: Reason,
        /// Where a schedule allows none: until when, and which budget that is.
        opening: Option<(Timestamp, String)>,
    },
    /// A consolidation that would pay, and takes more nodes than may go together.
    BeyondBudget {
        pool: String,
        needed: usize,
        allowed: usize,
    },
    /// The budgets held it back, and have room again while the nodes before it are still going.
    NextRound {
        pool: String,
    },
    /// In the pause's own words.
    Paused(String),
    RetryDelay(Timestamp),
    Unplaced {
        workload: String,
        cause: String,
    },
    /// One that nothing has to tell from the others.
    Other(String),
}

/// What is stored on a claim beside the words, which may change from one release to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ObstacleKind {
    DoNotDisrupt,
    Pdb,
    SeveralPdbs,
    Toleration,
    Budget,
    ReportOnly,
    Unplaced,
    Paused,
}

impl Obstacle {
    pub(super) fn other(why: impl Into<String>) -> Self {
        Self::Other(why.into())
    }

    pub fn pause(snapshot: &Snapshot, node: &Node) -> Option<Self> {
        snapshot.pause_of(node).map(|pause| Self::Paused(orders::describe_pause(pause)))
    }

    pub(super) fn unplaced(snapshot: &Snapshot, unplaced: &Unplaced) -> Self {
        Self::Unplaced { workload: snapshot.pending[unplaced.workload].id(), cause: unplaced.reason.clone() }
    }

    pub fn kind(&self) -> Option<ObstacleKind> {
        Some(match self {
            Self::Blocked(Blocker::NodeProtected | Blocker::PodsProtected(_)) => ObstacleKind::DoNotDisrupt,
            Self::Blocked(Blocker::Pdb(_, pdbs)) if pdbs.len() > 1 => ObstacleKind::SeveralPdbs,
            Self::Blocked(Blocker::Pdb(..)) => ObstacleKind::Pdb,
            Self::Blocked(Blocker::TolerateDisruption(_)) => ObstacleKind::Toleration,
            Self::ReportOnly(_) | Self::ReportedMove(_) => ObstacleKind::ReportOnly,
            Self::Budget { .. } | Self::BeyondBudget { .. } | Self::NextRound { .. } => ObstacleKind::Budget,
            Self::Paused(_) => ObstacleKind::Paused,
            Self::Unplaced { .. } => ObstacleKind::Unplaced,
            Self::Blocked(Blocker::Unfinished(_)) | Self::RetryDelay(_) | Self::Other(_) => return None,
        })
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blocked(blocker) => blocker.fmt(formatter),
            Self::ReportOnly(reason) => write!(formatter, "--report-only is set for the reason {}", reason.as_str()),
            Self::ReportedMove(found) => write!(formatter, "{found}, but {}", Self::ReportOnly(Reason::Underutilized)),
            Self::Budget { pool, allowed, reason, opening } => {
                let reason = reason.budget();
                write!(
                    formatter,
                    "the budgets of NodePool {pool} allow {allowed} at a time for the reason {reason:?}"
                )?;
                opening.iter().try_for_each(|(end, budget)| write!(formatter, " {}, by {budget}", orders::until(*end)))
            }
            Self::BeyondBudget { pool, needed, allowed } => write!(
                formatter,
                "merging it with others needs {needed} nodes at once, and the budgets of NodePool {pool} allow {allowed}"
            ),
            Self::NextRound { pool } => {
                write!(formatter, "the budgets of NodePool {pool} let nodes go in rounds, and it is not in this one")
            }
            Self::RetryDelay(until) => {
                write!(formatter, "its last move was called off, and none is tried before {until}")
            }
            Self::Unplaced { workload, cause } => write!(formatter, "{workload} would have nowhere to go: {cause}"),
            Self::Paused(why) | Self::Other(why) => formatter.write_str(why),
        }
    }
}

impl ObstacleKind {
    pub fn stored(claim: &NodeClaim) -> Option<Self> {
        serde_json::from_value(claim.annotation(keys::BLOCKED_BY)?.into()).ok()
    }

    pub(super) fn as_stored(self) -> Option<String> {
        serde_json::json!(self).as_str().map(str::to_owned)
    }
}
