//! Which pods stand in for one that Tenon has lately evicted.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;

use super::Pod;
use super::owner::Owner;

const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// A successor has a name of its own, so only its age gives it away. This allows for clocks that differ.
const SECONDS_TO_SUCCESSOR: std::ops::RangeInclusive<i64> = -2..=10;

/// The times of evictions, by `namespace/workload`, or for a StatefulSet by `namespace/pod`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecentEvictions(BTreeMap<String, Vec<Timestamp>>);

fn keeps_its_name(pod: &Pod) -> bool {
    matches!(pod.owner, Owner::StatefulSet(_))
}

fn key(pod: &Pod) -> String {
    if keeps_its_name(pod) { pod.id() } else { format!("{}/{}", pod.namespace, pod.workload()) }
}

impl RecentEvictions {
    pub fn note(&mut self, pod: &Pod, now: Timestamp) {
        let times = self.0.entry(key(pod)).or_default();
        if times.last().is_none_or(|last| last.as_second() != now.as_second()) {
            times.push(now);
        }
    }

    pub fn prune(&mut self, now: Timestamp) {
        self.0.values_mut().for_each(|times| times.retain(|time| !duration::has_passed(REMEMBERED_FOR, *time, now)));
        self.0.retain(|_, times| !times.is_empty());
    }

    pub fn is_successor(&self, pod: &Pod, now: Timestamp) -> bool {
        let follows = |evicted: &Timestamp| {
            !duration::has_passed(REMEMBERED_FOR, *evicted, now)
                && (keeps_its_name(pod)
                    || SECONDS_TO_SUCCESSOR.contains(&pod.created.duration_since(*evicted).as_secs()))
        };
        // This spares most pods the lookup.
        let is_too_old = !keeps_its_name(pod) && duration::has_passed(2 * REMEMBERED_FOR, pod.created, now);
        !self.0.is_empty() && !is_too_old && self.0.get(&key(pod)).is_some_and(|times| times.iter().any(follows))
    }
}
