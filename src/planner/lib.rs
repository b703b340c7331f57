//! Snapshot, time and seed in; a plan with its reasons out. No I/O, and no clock but the deadline.
//!
//! Equal pods are merged into *groups*. Allocation assigns them to nodes that exist or are on their
//! way, and puts the rest into *units*, each with the new nodes that its topology rules allow. Units
//! go to the pools, heaviest first, and are packed. A checker that shares none of this code then
//! vets the whole plan.

pub mod attrition;
mod census;
pub mod checker;

mod config;
mod cost;
pub mod disruption;
mod forecast;
pub mod lifecycle;
pub mod node_options;
mod node_write;
mod options;
pub mod plan;
mod policy;
pub mod provision;
pub mod readiness;

pub use config::Config;
pub use forecast::forecast;
pub use node_options::commitments;
pub use node_write::{Edit, NodeWrite};
pub use options::Options;
pub use plan::{Assignment, Growth, OversizedDaemon, Plan, PlannedNode, Unplaced};
pub use provision::assign::{Assignments, assign};
pub use provision::plan;
