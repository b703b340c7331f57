//! The commands that answer for the whole fleet, and for its past.

pub mod history;
pub mod nodes;
pub mod rollout;
mod standing;
