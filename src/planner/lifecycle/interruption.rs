//! What follows from the cloud's notice about an instance. No budget applies.

use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, keys};
use tenon_provider::{NoticeKind, OfferingId};

use super::deletion::{Cause, Deletion};

#[derive(Debug, PartialEq)]
pub struct Reaction {
    pub avoid: Option<OfferingId>,
    /// Whether its drain has to end now, as its pods cannot be waited for.
    pub ends_drain: bool,
    /// Whether to record that even the pods which cannot be evicted are about to need a node.
    pub is_imminent: bool,
    /// This makes its pods pending, so their replacement is launched at the notice, beside the drain.
    pub deletion: Option<Deletion>,
}

pub fn react(claim: &NodeClaim, notice: NoticeKind, now: Timestamp) -> Reaction {
    let is_final = notice != NoticeKind::RebalanceRecommendation;
    Reaction {
        avoid: claim.offering().filter(|_| notice == NoticeKind::SpotInterruption),
        ends_drain: notice == NoticeKind::Impaired && claim.deadline().is_none_or(|deadline| now < deadline),
        is_imminent: matches!(notice, NoticeKind::SpotInterruption | NoticeKind::Stopping)
            && claim.annotation(keys::INTERRUPTED).is_none(),
        deletion: (is_final && !claim.is_deleting()).then_some(Deletion(Cause::Notice(notice))),
    }
}
