//! A claim's contents, and its next step.
pub mod claims;
