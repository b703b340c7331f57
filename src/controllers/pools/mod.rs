//! The status of pools, classes and profiles.
pub mod classes;
pub mod extras;
pub mod hashes;
mod orders;
pub mod status;
mod validation;
