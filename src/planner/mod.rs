//! Snapshot, time and seed in; a plan with its reasons out. No I/O, and no clock but the deadline.
//!
//! Equal pods are merged into *kinds*. Allocation seats them on nodes that exist or are on their
//! way, and puts the rest into *lots*, each with the new nodes that its topology rules allow. Lots
//! go to the pools, heaviest first, and are packed. A checker that shares none of this code then
//! vets the whole plan.

mod allocation;
mod blueprint;
mod checked;
pub mod checker;
pub mod claims;
mod daemons;
mod demand;
pub mod disruption;
pub mod explain;
pub mod gate;
pub mod guard;
pub mod headroom;
mod launch_options;
mod limits;
mod lots;
mod market;
mod model;
mod new_nodes;
mod options;
mod packing;
mod placeholders;
mod plan;
mod provision;
mod quotas;
pub mod review;
mod role;
mod seating;
pub mod sysctls;
mod tiers;
mod topology;
mod variety;

pub use allocation::{Seating, seat};
pub use checked::plan;
pub use options::Options;
pub use plan::{OversizedDaemon, Plan, PlannedNode, Seat, Unplaced};
