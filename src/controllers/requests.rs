//! Sends requests to the API server, and reads why they failed.

use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::StreamExt;

/// The client has no read timeout, and one hung request must not stall a claim for ever.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub const CONCURRENT_WRITES: usize = 16;

pub async fn timed<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, request).await.context("the API server did not answer in time")??)
}

/// Runs all the writes, whatever becomes of each, and returns the first error.
pub async fn all(writes: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await.into_iter().collect()
}

pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

/// Why a write failed.
pub enum Failure {
    /// The cache was behind.
    Stale,
    /// An admission check or RBAC turned it down, in these words.
    Refused(String),
    Unknown,
}

impl Failure {
    pub fn of(error: &anyhow::Error) -> Self {
        let Some(kube::Error::Api(status)) = error.downcast_ref() else { return Self::Unknown };
        match status.code {
            400 | 403 | 422 => Self::Refused(status.message.clone()),
            // A webhook may deny with any code, and then only the API server's words tell.
            _ if status.message.contains("denied the request") => Self::Refused(status.message.clone()),
            404 | 409 => Self::Stale,
            _ => Self::Unknown,
        }
    }
}

pub fn is_stale(error: &anyhow::Error) -> bool {
    matches!(Failure::of(error), Failure::Stale)
}

pub fn refusal(error: &anyhow::Error) -> Option<String> {
    match Failure::of(error) {
        Failure::Refused(message) => Some(message),
        Failure::Stale | Failure::Unknown => None,
    }
}
