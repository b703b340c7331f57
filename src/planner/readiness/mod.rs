//! When a node is held, and when it opens.
pub mod gate;
pub mod guard;
pub mod headroom;
mod placeholders;
pub mod sysctls;
