//! Keeps room free for future daemons.

use tenon_model::Node;
use tenon_provider::Resources;

use super::gate::GateChecker;
pub use super::placeholders::{is_kept, placeholders};

/// The room that a node's placeholders should keep.
pub fn target<'a>(checker: &GateChecker<'a>, node: &'a Node) -> Resources {
    super::placeholders::target(checker.snapshot, &checker.daemons, node)
}
