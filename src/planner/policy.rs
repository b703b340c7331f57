//! The reasons to disrupt a node, and which of them the user has turned on.

use tenon_api::node_pool::BudgetReason;

/// What the user has turned on and off.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Disruptions for these reasons are reported, and not carried out.
    pub report_only: Vec<Reason>,
    pub spot_to_spot: bool,
    pub node_repair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Empty,
    DaemonRepair,
    Underutilized,
    Drifted,
    Expired,
    Rebooted,
}

impl Reason {
    pub const ALL: [Self; 6] =
        [Self::Empty, Self::DaemonRepair, Self::Underutilized, Self::Drifted, Self::Expired, Self::Rebooted];

    /// As the claim's `DisruptionReason` condition spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::DaemonRepair => "DaemonRepair",
            Self::Underutilized => "Underutilized",
            Self::Drifted => "Drifted",
            Self::Expired => "Expired",
            Self::Rebooted => "Rebooted",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.as_str().eq_ignore_ascii_case(text))
    }

    pub fn budget(self) -> BudgetReason {
        match self {
            Self::Empty => BudgetReason::Empty,
            Self::Underutilized => BudgetReason::Underutilized,
            Self::DaemonRepair | Self::Drifted | Self::Expired | Self::Rebooted => BudgetReason::Drifted,
        }
    }
}
