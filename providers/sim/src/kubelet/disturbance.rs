//! What a test can do to a simulated machine.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Something that happens to one machine. A restart cuts short the one before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Disturbance {
    /// With `announced`, its kubelet reports NotReady first, as in a graceful shutdown.
    Reboot {
        down: Duration,
        announced: bool,
    },
    RestartKubelet {
        down: Duration,
    },
    Runtime {
        handler: String,
        state: RuntimeState,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RuntimeState {
    Missing,
    /// Listed, and unable to start a pod.
    Broken,
    Working,
}
