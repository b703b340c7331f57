//! Why a node stays although it should go, or might.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_api::{NodeClaim, keys};
use tenon_model::Snapshot;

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
    },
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
}

impl Obstacle {
    pub(super) fn other(why: impl Into<String>) -> Self {
        Self::Other(why.into())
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
            Self::Budget { .. } => ObstacleKind::Budget,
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
            Self::Budget { pool, allowed, reason } => write!(
                formatter,
                "the budgets of NodePool {pool} allow {allowed} at a time for the reason {:?}",
                reason.budget()
            ),
            Self::RetryDelay(until) => {
                write!(formatter, "its last move was called off, and none is tried before {until}")
            }
            Self::Unplaced { workload, cause } => write!(formatter, "{workload} would have nowhere to go: {cause}"),
            Self::Other(why) => formatter.write_str(why),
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
