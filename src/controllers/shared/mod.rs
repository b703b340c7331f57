//! What every loop uses.
pub mod context;
mod deletion;
pub mod drain;
pub mod events;
mod fresh;
pub mod history;
pub mod no_cloud;
pub mod node_edits;
pub mod own_pods;
pub mod settings;
pub mod tasks;
