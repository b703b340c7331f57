//! Finds when the pod that takes an evicted one's place is Ready.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;
use tenon_api::history::{Entry, What};
use tenon_cluster::Cluster;
use tenon_model::{Owner, Pod};

const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

/// By namespace and controller.
#[derive(Default)]
pub struct Successors(HashMap<String, HashMap<String, Vacancies>>);

#[derive(Default)]
struct Vacancies {
    /// Each evicted pod's UID and time, oldest first.
    open: VecDeque<(String, Timestamp)>,
    /// The pods that cannot be the successor of any of those.
    counted: HashSet<String>,
}

impl Successors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn expect(&mut self, pod: &Pod, time: Timestamp) {
        if pod.owner != Owner::None && !pod.is_set_aside() {
            let vacancies = self.0.entry(pod.namespace.clone()).or_default().entry(pod.workload().into()).or_default();
            vacancies.open.push_back((pod.uid.clone(), time));
            vacancies.counted.insert(pod.uid.clone());
        }
    }

    /// Replicas are alike, so the first new one that is Ready stands for the first that was evicted.
    pub fn outcomes(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut note =
            |what, time, (uid, _): (String, Timestamp)| entries.push(Entry { time, what, uid, ..Entry::default() });
        for (namespace, owners) in &mut self.0 {
            for pod in cluster.pods.in_namespace(namespace).filter(|pod| pod.ready && pod.deleted_at.is_none()) {
                let Some(Vacancies { open, counted }) = owners.get_mut(pod.workload()) else { continue };
                // A pod's age is in whole seconds, and it may be made before the eviction's reply arrives.
                let is_later = |(_, time): &mut (String, Timestamp)| {
                    pod.created.as_second() >= time.as_second() - 1 && counted.insert(pod.uid.clone())
                };
                open.pop_front_if(is_later).into_iter().for_each(|vacancy| note(What::SuccessorReady, now, vacancy));
            }
            for Vacancies { open, .. } in owners.values_mut() {
                while let Some(vacancy) = open.pop_front_if(|(_, time)| duration::has_passed(LONGEST_WAIT, *time, now))
                {
                    note(What::NoSuccessor, now, vacancy);
                }
            }
            owners.retain(|_, vacancies| !vacancies.open.is_empty());
        }
        self.0.retain(|_, owners| !owners.is_empty());
        entries
    }
}
