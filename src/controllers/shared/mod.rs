//! What every loop uses.
pub mod context;
pub mod drain;
pub mod events;
pub mod no_cloud;
pub mod node_edits;
pub mod own_pods;
pub mod settings;
pub mod tasks;
