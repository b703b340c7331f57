//! What a cloud says in advance, or in passing, about its instances.

use k8s_openapi::jiff::Timestamp;

/// One delivery from the cloud's queue. It comes again unless it is acknowledged.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub receipt: String,
    /// Empty for a message that is about nothing of Tenon's, or that cannot be read.
    pub notices: Vec<Notice>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// The last part of the instance's provider ID.
    pub instance_id: String,
    pub kind: NoticeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum NoticeKind {
    /// The instance will be taken back in two minutes, and its offering is short of capacity.
    SpotInterruption,
    /// Maintenance or retirement is scheduled, or its capacity reservation ends.
    ScheduledChange,
    /// It is stopping or terminating, or already has.
    Stopping,
    /// Its status checks have been failing, so its pods cannot be waited for.
    Impaired,
    /// It is more likely than usual to be interrupted. This alone disrupts nothing.
    RebalanceRecommendation,
}

/// What the metrics say of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delivery {
    pub message_type: &'static str,
    pub sent: Option<Timestamp>,
}

impl NoticeKind {
    /// As Karpenter's metrics name the message that usually brings it.
    pub fn message_type(self) -> &'static str {
        match self {
            Self::SpotInterruption => "spot_interrupted",
            Self::ScheduledChange => "scheduled_change",
            Self::Stopping => "instance_stopped",
            Self::Impaired => "instance_status",
            Self::RebalanceRecommendation => "rebalance_recommendation",
        }
    }
}
