//! Steers pods with unsafe sysctls, and clears up after those that are rejected.
pub mod node_labels;
pub mod storms;
pub mod webhook;
