//! When a node is held, and when it opens.
pub mod gate;
pub mod guard;
pub mod guard_writes;
pub mod headroom;
pub mod holds;
mod let_in;
mod placeholders;
pub mod queued_daemons;
pub mod sysctls;
