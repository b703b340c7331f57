//! Snapshot, time and seed in; a plan with its reasons out.

pub use tenon_planner::lifecycle::claims;
pub use tenon_planner::provision::review;
pub use tenon_planner::readiness::sysctls;
pub use tenon_planner::{
    Assignment as Seat, Assignments as Seating, Config, Options, OversizedDaemon, Plan, PlannedNode, Unplaced,
    assign as seat, checker, plan,
};

pub mod disruption {
    pub use tenon_planner::disruption::{
        Blocker, Decisions, Drift, Judgement, ObstacleKind, Policy, Reason, Settings, Step, Wave, blocker, decide,
        decide_with, disruptable, judge,
    };

    pub mod consolidation {
        pub use tenon_planner::disruption::consolidation::{Move, Outcome, Search, applies_to, is_underway};
    }

    pub mod marks {
        pub use tenon_planner::disruption::marks::{
            BLOCKED, KEPT, WAITING, apply, begin, conditions, move_id, set_drift,
        };
    }
}

pub mod explain {
    pub use tenon_planner::provision::explain::{Obstacle, obstacles};
}

pub mod gate {
    pub use tenon_planner::readiness::gate::{Gate, GateChecker as Gatekeeper, missing_device, probe_name};
}

pub mod guard {
    pub use tenon_planner::readiness::guard::{RebootGuard as Guard, Settings, Verdict, owns_hold};
}

pub mod headroom {
    pub use tenon_planner::readiness::headroom::{is_kept, placeholders, target};
}
