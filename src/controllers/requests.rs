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

/// Whether a write failed only because the cache was behind.
pub fn is_stale(error: &anyhow::Error) -> bool {
    matches!(status_code(error), Some(404 | 409))
}

/// The API server's words, if an admission check or RBAC turned the write down.
pub fn refusal(error: &anyhow::Error) -> Option<String> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status))
            if [400, 403, 422].contains(&status.code) || status.message.contains("denied the request") =>
        {
            Some(status.message.clone())
        }
        _ => None,
    }
}
