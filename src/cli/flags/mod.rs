//! The flags that commands share, and those of `tenon run`.
pub mod aws;
pub mod delays;
pub mod disruption;
pub mod features;
pub mod gates;
pub mod ignored;
pub mod options;
pub mod replica;
