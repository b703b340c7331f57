//! The time as the loops keep it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// A loop rests this many times as long as its last pass took, so that its share of a core stays the
/// same as the cluster grows.
const REST_PER_WORK: u32 = 25;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub fn rest_after(work: Duration) -> Duration {
    work.saturating_mul(REST_PER_WORK).min(LONGEST_REST)
}

/// To the second, which is all that the API server keeps.
pub fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}
