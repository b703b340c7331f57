//! How seldom the loops run. The controller's own pace would take hours over a week of load.

use std::time::Duration;

const MOST_SEARCHES: u32 = 1000;
const MOST_ROUTINE_PASSES: u32 = 10_000;
const LONGEST_BUSY_REST: Duration = Duration::from_secs(10);

/// The default is the controller's own pace.
#[derive(Clone, Copy, Default)]
pub struct Rests {
    /// After a search that finds nothing.
    pub search: Duration,
    /// Between the passes in which every loop runs.
    pub routine: Duration,
}

impl Rests {
    pub fn over(length: Duration) -> Self {
        Self { search: length / MOST_SEARCHES, routine: length / MOST_ROUTINE_PASSES }
    }

    /// While pods wait, or nodes come or go, and nothing has happened that calls for an answer.
    pub fn busy(self) -> Duration {
        self.routine.min(LONGEST_BUSY_REST)
    }
}
