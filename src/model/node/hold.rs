//! The reasons for which Tenon cordons a node.

use tenon_api::keys;

/// In order of precedence: of a node's holds, the first is the one that it shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    Reboot,
    NotReady,
    StaleLease,
    Startup,
    DaemonRepair,
    Retiring,
    Replacement,
    Headroom,
}

impl Hold {
    pub const ALL: [Self; 8] = [
        Self::Reboot,
        Self::NotReady,
        Self::StaleLease,
        Self::Startup,
        Self::DaemonRepair,
        Self::Retiring,
        Self::Replacement,
        Self::Headroom,
    ];
    /// The node has restarted, or may be doing so.
    pub const FOR_REBOOTS: [Self; 3] = [Self::Reboot, Self::NotReady, Self::StaleLease];
    /// The node is to lose pods, so no pending pod may count on its room.
    pub const FOR_DISRUPTION: [Self; 2] = [Self::DaemonRepair, Self::Retiring];

    /// As it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reboot => keys::HOLD_REBOOT,
            Self::NotReady => keys::HOLD_NOT_READY,
            Self::StaleLease => keys::HOLD_STALE_LEASE,
            Self::Startup => keys::HOLD_STARTUP,
            Self::DaemonRepair => keys::HOLD_DAEMON_REPAIR,
            Self::Retiring => keys::HOLD_RETIRING,
            Self::Replacement => keys::HOLD_REPLACEMENT,
            Self::Headroom => keys::HOLD_HEADROOM,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|hold| hold.as_str() == text)
    }
}
