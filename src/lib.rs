//! Tenon, a Kubernetes node provisioner.
//!
//! [`cluster`] turns watches or files into a snapshot, and [`planner`] turns a snapshot into a plan. The
//! `tenon-*` crates behind these paths are not public: docs/architecture.md has their layout.

pub mod cli;
mod hand_back;
mod released;

pub use released::{api, cluster, planner};
