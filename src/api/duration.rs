//! Durations as Karpenter's manifests and flags spell them. Resources keep the text, so that its
//! spelling survives a round trip.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

pub const PATTERN: &str = "^([0-9]+[smh])+$";
pub const PATTERN_OR_NEVER: &str = "^(([0-9]+[smh])+|Never)$";

/// Parses a Go duration such as `1h30m` or `500ms`.
pub fn parse(text: &str) -> Result<Duration, String> {
    let invalid = || format!("{text:?} is not a duration such as 30s, 5m or 1h30m");
    let parsed: kube::core::Duration = text.parse().map_err(|_| invalid())?;
    if parsed.is_negative() { Err(invalid()) } else { Ok(parsed.into()) }
}

pub fn parse_or_never(text: &str) -> Result<Option<Duration>, String> {
    if text == "Never" { Ok(None) } else { parse(text).map(Some) }
}

/// Whether `duration` has gone by between `since` and `now`.
pub fn has_passed(duration: Duration, since: Timestamp, now: Timestamp) -> bool {
    Duration::try_from(now.duration_since(since)).unwrap_or_default() >= duration
}
