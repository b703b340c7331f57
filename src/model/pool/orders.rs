//! The pauses and zone avoidances that have not ended.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{Pause, ZoneAvoidance};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub pauses: Vec<Arc<Pause>>,
    pub avoidances: Vec<Arc<ZoneAvoidance>>,
}

/// "until 2026-01-05 17:00 UTC". It is rounded up, so that all is over at the time that it gives.
pub fn until(end: Timestamp) -> String {
    let minute = Timestamp::from_second((end.as_second() + 59).div_euclid(60) * 60).unwrap_or(end);
    format!("until {}", minute.strftime("%Y-%m-%d %H:%M UTC"))
}

fn terms(end: Timestamp, reason: &str) -> String {
    if reason.is_empty() { until(end) } else { format!("{}, for {reason:?}", until(end)) }
}

pub fn describe_pause(pause: &Pause) -> String {
    format!("disruption is paused {}", terms(pause.spec.until.0, &pause.spec.reason))
}

pub fn describe_avoidance(avoidance: &ZoneAvoidance) -> String {
    let spec = &avoidance.spec;
    format!("the zone {} is avoided {}", spec.zone, terms(spec.until.0, &spec.reason))
}

impl Orders {
    /// The one that ends last. A node with no pool is covered only by a pause of the whole cluster.
    pub fn pause_of(&self, pool: Option<&str>) -> Option<&Pause> {
        self.pauses.iter().filter(|pause| pause.covers(pool)).max_by_key(|pause| pause.spec.until.0).map(|it| &**it)
    }

    pub fn drain_of(&self, zone: Option<&str>) -> Option<&ZoneAvoidance> {
        self.avoidances.iter().find(|it| it.spec.drain && Some(it.spec.zone.as_str()) == zone).map(|it| &**it)
    }
}
