//! The status of pools, classes and profiles.
pub mod classes;
pub mod status;
pub mod unsupported;
