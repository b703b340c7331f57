//! The planner, from manifests to plan, with no cluster.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod assignment;
mod attrition;
mod backlog;
mod backoff;
mod buffers;
mod checker;
mod commitments;
mod compatibility;
mod consolidation;
mod constraints;
mod daemons;
mod demand;
mod devices;
mod disruption;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod histories;
mod holds;
mod leaving;
mod lifecycle;
mod look_ahead;
mod orders;
mod overlays;
mod packing;
mod payback;
mod pools;
mod preferences;
mod profiles;
mod reasons;
mod replacement;
mod reservations;
mod room;
mod rounds;
mod static_pools;
mod surge;
mod termination;
mod topology;
mod variants;
mod variety;
mod volumes;
mod waits;
mod world;
