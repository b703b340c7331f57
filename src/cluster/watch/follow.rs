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

/// How often an optional kind is asked for again.
const OPTIONAL_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Required,
    /// The cluster may lack the kind, or a role from an earlier release may not cover it. Either can change.
    Optional,
}

fn status_code(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

/// `filled` is told when the first listing ends.
pub(super) async fn follow(
    api: Api<Raw>,
    resource: String,
    need: Need,
    cache: Arc<Cache>,
    apply: fn(&Cache, Event<Raw>),
    filled: oneshot::Sender<()>,
) {
    let start = || watcher::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE)).boxed();
    let record = |since: Option<Timestamp>| cache.update(|cluster| cluster.observations.set_watch(&resource, since));
    let (mut events, mut backoff, mut filled) = (start(), DefaultBackoff::default(), Some(filled));
    let (mut failing_since, mut is_listing, mut has_warned) = (None, true, false);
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
            Some(Err(error)) if need == Need::Optional && matches!(status_code(&error), Some(403 | 404)) => {
                if status_code(&error) == Some(404) {
                    [Event::Init, Event::InitDone].into_iter().for_each(|event| apply(&cache, event));
                } else if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(
                        "this role may not list or watch {resource}, so Tenon plans with what it has of them"
                    );
                }
                failing_since = None;
                record(None);
                filled.take().map(|filled| filled.send(()));
                tokio::time::sleep(OPTIONAL_RETRY).await;
                (events, is_listing) = (start(), true);
            }
            Some(Err(error)) => {
                tracing::warn!("the watch on {resource} failed, and will retry: {error}");
                record(Some(*failing_since.get_or_insert_with(Timestamp::now)));
                tokio::time::sleep(backoff.next().unwrap_or(LONGEST_DOUBT)).await;
            }
        }
    }
}
