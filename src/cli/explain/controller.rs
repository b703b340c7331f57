//! What only the running controller knows, as far as it has left a record in the cluster.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tenon_api::{duration, keys};
use tenon_cluster::{ClassResolution, Cluster};
use tenon_controllers::{Election, is_tenons};
use tenon_provider::condition::Truth;

use super::Answer;
use super::words::age;

/// The controller repeats a warning that still holds every ten minutes.
const RECENT: Duration = Duration::from_secs(11 * 60);
/// Leaves room for the difference between this machine's clock and the leader's.
const SILENCE: Duration = Duration::from_secs(60);

/// The catalog cannot show that a class's subnets or images are missing, but its status does.
pub fn heed_class_status(cluster: &mut Cluster) {
    for class in cluster.classes.values() {
        let conditions = || class.status.iter().flat_map(|status| &status.conditions.0);
        let failing = conditions().filter(|condition| condition.status == Truth::False);
        let is_unready = failing.clone().any(|condition| condition.kind == "Ready");
        // Ready itself only names the conditions that it is derived from.
        let cause =
            failing.min_by_key(|condition| (condition.kind == keys::FIELDS_HONOURED, condition.kind == "Ready"));
        if let Some(cause) = cause.filter(|_| is_unready) {
            cluster
                .observations
                .set_resolution(class.name_any(), ClassResolution::new(class, Err(cause.message.clone())));
        }
    }
}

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

/// A line if the usual Lease shows that no replica of Tenon is acting.
pub async fn absence(client: &Client) -> Option<String> {
    let named = ListParams::default().fields(&format!("metadata.name={}", Election::KARPENTERS_LEASE));
    let leases = Api::<Lease>::all(client.clone()).list(&named).await.ok()?;
    let renewal = |lease: &Lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
    let lease = leases.iter().max_by_key(|lease| renewal(lease))?;
    let (renewed, now) = (renewal(lease)?, Timestamp::now());
    let id = format!("{}/{}", lease.namespace().unwrap_or_default(), lease.name_any());
    match lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty()) {
        Some(holder) if !duration::has_passed(SILENCE, renewed, now) => {
            (!is_tenons(holder)).then(|| format!("Tenon is not acting: {holder} holds the Lease {id}."))
        }
        _ => Some(format!("No controller is acting: the Lease {id} was last renewed {} ago.", age(renewed, now))),
    }
}
