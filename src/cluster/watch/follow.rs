//! Follows one resource for ever, and records whether its watch works.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::{self, DefaultBackoff, Event};
use tokio::sync::oneshot;

use super::cache::Cache;
use super::raw::Raw;

/// A page is in memory whole, so this bounds what a listing adds to the peak.
const PAGE_SIZE: u32 = 250;
/// A watch that has resumed says nothing until an object changes, and neither does one that hangs.
/// After this much silence, a fresh listing tells them apart.
const LONGEST_DOUBT: Duration = Duration::from_secs(5);

/// `filled` is told when the first listing ends.
pub(super) async fn follow(
    api: Api<Raw>,
    resource: String,
    cache: Arc<Cache>,
    apply: fn(&Cache, Event<Raw>),
    filled: oneshot::Sender<()>,
) {
    let start = || watcher::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE)).boxed();
    let record = |since: Option<Timestamp>| cache.update(|cluster| cluster.observations.set_watch(&resource, since));
    let (mut events, mut backoff, mut filled) = (start(), DefaultBackoff::default(), Some(filled));
    let (mut failing_since, mut is_listing) = (None, true);
    record(None);
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            () = tokio::time::sleep(LONGEST_DOUBT), if failing_since.is_some() && !is_listing => {
                (events, is_listing) = (start(), true);
                continue;
            }
        };
        match event {
            None => return,
            Some(Ok(event)) => {
                is_listing = matches!(event, Event::Init | Event::InitApply(_));
                apply(&cache, event);
                if !is_listing && failing_since.take().is_some() {
                    backoff.reset();
                    record(None);
                }
                if let Some(filled) = filled.take_if(|_| !is_listing) {
                    filled.send(()).ok();
                }
            }
            Some(Err(error)) => {
                tracing::warn!("the watch on {resource} failed, and will retry: {error}");
                record(Some(*failing_since.get_or_insert_with(Timestamp::now)));
                tokio::time::sleep(backoff.next().unwrap_or(LONGEST_DOUBT)).await;
            }
        }
    }
}
