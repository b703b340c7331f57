//! The planner, from manifests to plan, with no cluster.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod assignment;
mod attrition;
mod backlog;
mod backoff;
mod checker;
mod consolidation;
mod constraints;
mod daemons;
mod disruption;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod histories;
mod holds;
mod leaving;
mod lifecycle;
mod look_ahead;
mod packing;
mod payback;
mod pools;
mod preferences;
mod profiles;
mod replacement;
mod room;
mod surge;
mod termination;
mod topology;
mod variety;
mod volumes;
mod waits;
mod world;
