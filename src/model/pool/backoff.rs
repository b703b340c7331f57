//! A pool's wait after failed starts.

use k8s_openapi::jiff::Timestamp;

/// Slows down a pool whose new nodes keep failing.
#[derive(Clone, Debug, PartialEq)]
pub struct LaunchBackoff {
    /// Nodes that were launched together count once.
    pub rounds: u32,
    pub last_failure: Timestamp,
    /// The pool launches nothing before this.
    pub until: Timestamp,
    pub cause: String,
}
