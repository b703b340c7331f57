//! What follows from the cloud's notice about an instance. No budget applies.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_provider::{NoticeKind, OfferingId, labels};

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
    let is_interruptible = claim.labels().get(labels::RESERVATION_INTERRUPTIBLE).is_some_and(|value| value == "true");
    let is_taken_back =
        notice == NoticeKind::SpotInterruption || (is_interruptible && notice == NoticeKind::ScheduledChange);
    Reaction {
        avoid: claim.offering().filter(|_| is_taken_back),
        ends_drain: notice == NoticeKind::Impaired && claim.deadline().is_none_or(|deadline| now < deadline),
        is_imminent: (is_taken_back || notice == NoticeKind::Stopping) && claim.annotation(keys::INTERRUPTED).is_none(),
        deletion: (is_final && !claim.is_deleting()).then_some(Deletion(Cause::Notice(notice))),
    }
}
