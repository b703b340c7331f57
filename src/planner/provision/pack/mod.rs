//! Buys new nodes for the pods that no free room takes.
pub mod alternatives;
pub mod new_nodes;
pub mod problem;
pub mod tiers;
pub mod variety;
