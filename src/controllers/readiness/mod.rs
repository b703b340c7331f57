//! Holds nodes until they are ready, and opens them to their pods.
pub mod guard;
mod headroom;
pub mod leases;
pub mod nominations;
pub mod opening;
mod probes;
pub mod startup;
pub mod steering;
