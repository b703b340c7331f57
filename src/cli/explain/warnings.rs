//! What only the running controller knows, as far as it has left a warning in the cluster.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client};
use tenon_api::duration;

use super::Answer;
use crate::cli::words::age;

/// The controller repeats a warning that still holds every ten minutes.
const RECENT: Duration = Duration::from_secs(11 * 60);

/// The newest recent warning about these objects, unless the answer has said as much. Events are
/// extra, so one who may not read them gets the answer without.
pub async fn latest_warning(client: &Client, answer: &Answer) -> Option<String> {
    let mut events = Vec::new();
    for uid in &answer.uids {
        let about = ListParams::default().fields(&format!("involvedObject.uid={uid},type=Warning"));
        events.extend(Api::<Event>::all(client.clone()).list(&about).await.ok()?);
    }
    let time = |event: &Event| {
        let observed = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
        let precise = observed.or(event.event_time.as_ref()).map(|time| time.0);
        precise.max(event.last_timestamp.as_ref().map(|time| time.0)).unwrap_or_default()
    };
    let source = |event: &Event| {
        let component = event.source.as_ref().and_then(|source| source.component.clone());
        component.or_else(|| event.reporting_component.clone()).unwrap_or_default()
    };
    let now = Timestamp::now();
    events.retain(|event| !duration::has_passed(RECENT, time(event), now));
    // The scheduler's own only repeats that the pod is pending, unless the answer has left it to the scheduler.
    events.retain(|event| answer.is_schedulers_turn || event.reason.as_deref() != Some("FailedScheduling"));
    let latest = events.iter().max_by_key(|event| (source(event) == "tenon", time(event)))?;
    let message = latest.message.as_deref()?;
    let is_said = message.split("; ").all(|part| answer.lines.iter().any(|line| line.contains(part)));
    (!is_said).then(|| format!("Latest warning, from {} {} ago: {message}", source(latest), age(time(latest), now)))
}
