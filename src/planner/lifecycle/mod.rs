//! A claim's contents, and its next step.
//!
//! Tables lag, so what they suggest only becomes a deletion or a termination with a [`FreshRead`].

pub mod backoff;
pub mod claimless;
pub mod claims;
mod deletion;
pub mod drain;
pub mod evictions;
mod fresh;
pub mod interruption;
pub mod launch;
pub mod occasion;
pub mod orphans;
pub mod registration;
pub mod reservations;
pub mod startup;
mod steps;
pub mod termination;
pub mod useless;
pub mod waits;

pub use deletion::{Cause, Deletion, Doubt};
pub use fresh::FreshRead;
pub use steps::{Step, next_step};
