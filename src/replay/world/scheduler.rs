//! kube-scheduler's default profile, as far as the pods of a load exercise it.

use std::sync::Arc;

use ahash::{HashMap, HashMapExt, HashSet, HashSetExt};
use fastrand::Rng;
use tenon_model::{NodeRecord, Pod};
use tenon_provider::{Effect, Resources, labels};

use super::World;
use crate::load::Spread;

const TAINT_WEIGHT: i64 = 3;
const SPREAD_WEIGHT: i64 = 2;
/// The labels and skews that the scheduler spreads a ReplicaSet by if it asks for nothing itself.
pub(super) const DEFAULT_SPREADS: [(&str, usize); 2] = [(labels::HOSTNAME, 3), (labels::ZONE, 5)];

pub(super) struct Site<'a> {
    pub record: &'a NodeRecord,
    pub free: &'a Resources,
}

fn label<'a>(record: &'a NodeRecord, key: &str) -> &'a str {
    record.labels.get(key).map_or("", String::as_str)
}

impl World {
    /// A pod that is bound may be what a spread was waiting for, so this goes round until none is.
    pub(super) fn schedule(&mut self) {
        let mut has_bound = true;
        while std::mem::take(&mut has_bound) {
            let mut refused = HashSet::new();
            for (workload, name) in self.queue.clone() {
                let Some(pod) = self.workloads[workload].pods.get(&name).cloned() else { continue };
                match (!refused.contains(&workload)).then(|| self.choose(workload, &pod)).flatten() {
                    Some(node) => {
                        self.bind(workload, &pod, &node);
                        has_bound = true;
                    }
                    None => {
                        refused.insert(workload);
                        if !pod.unschedulable {
                            self.arrivals += 1;
                            self.store_pod(Pod { unschedulable: true, ..(*pod).clone() });
                        }
                    }
                }
            }
        }
    }

    pub(super) fn can_run(&self, workload: usize, pod: &Pod, node: &str) -> bool {
        self.feasible(workload, pod).iter().any(|site| site.record.name == node)
    }

    fn sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.machines.values().filter_map(|it| Some(Site { record: it.record.as_deref()?, free: &it.free }))
    }

    /// How many of these pods each domain has.
    fn counts<'p>(&self, pods: impl Iterator<Item = &'p Arc<Pod>>, key: &str) -> HashMap<&str, usize> {
        let mut counts = HashMap::new();
        for record in pods.filter_map(|pod| self.machines.get(pod.node.as_ref()?)?.record.as_deref()) {
            *counts.entry(label(record, key)).or_default() += 1;
        }
        counts
    }

    fn feasible(&self, workload: usize, pod: &Pod) -> Vec<Site<'_>> {
        let admits = |Site { record, free }: &Site| {
            pod.shape.requests.fits_in(free) && !record.cordoned && pod.shape.repelled_by(&record.taints).is_none()
        };
        let mut sites: Vec<Site> = self.sites().filter(admits).collect();
        if self.workloads[workload].app.spread == Some(Spread::Required) && !sites.is_empty() {
            let counts = self.counts(self.workloads[workload].pods.values(), labels::ZONE);
            let count = |site: &Site| counts.get(label(site.record, labels::ZONE)).copied().unwrap_or(0);
            let least = self.sites().map(|site| count(&site)).min();
            sites.retain(|site| Some(count(site)) == least);
        }
        sites
    }

    fn choose(&mut self, workload: usize, pod: &Pod) -> Option<String> {
        let (rng, sites, workload) = (self.rng.fork(), self.feasible(workload, pod), &self.workloads[workload]);
        let spreads: &[(&str, usize)] = match workload.app.spread {
            Some(Spread::Preferred) => &[(labels::ZONE, 1)],
            None if workload.app.runs_for.is_none() => &DEFAULT_SPREADS,
            _ => &[],
        };
        let peers = workload.pods.values().filter(|other| workload.app.spread.is_some() || other.owner == pod.owner);
        self.best(rng, pod, &sites, spreads, &Vec::from_iter(peers))
    }

    /// `spreads` has the labels and skews by which the pod would rather keep away from its peers.
    pub(super) fn best(
        &self,
        mut rng: Rng,
        pod: &Pod,
        sites: &[Site],
        spreads: &[(&str, usize)],
        peers: &[&Arc<Pod>],
    ) -> Option<String> {
        let is_avoided = |site: &Site| {
            let soft = site.record.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
            soft.filter(|taint| !pod.shape.tolerates(taint)).count() as i64
        };
        let most_taints = sites.iter().map(is_avoided).max()?.max(1);
        let scores = sites.iter().zip(self.spread_scores(sites, spreads, peers)).map(|(site, spread)| {
            let taints = 100 - 100 * is_avoided(site) / most_taints;
            (room_score(site, &pod.shape.requests) + SPREAD_WEIGHT * spread + TAINT_WEIGHT * taints, rng.u32(..), site)
        });
        scores.max_by_key(|(score, draw, _)| (*score, *draw)).map(|(.., site)| site.record.name.clone())
    }

    /// `PodTopologySpread`, from 0 to 100.
    fn spread_scores(&self, sites: &[Site], spreads: &[(&str, usize)], peers: &[&Arc<Pod>]) -> Vec<i64> {
        let mut crowding = vec![0.0; sites.len()];
        for (key, skew) in spreads {
            let counts = self.counts(peers.iter().copied(), key);
            let domains: Vec<&str> = sites.iter().map(|site| label(site.record, key)).collect();
            let weight = (domains.iter().collect::<HashSet<_>>().len() as f64 + 2.0).ln();
            for (total, domain) in crowding.iter_mut().zip(domains) {
                *total += counts.get(domain).copied().unwrap_or(0) as f64 * weight + (skew - 1) as f64;
            }
        }
        let crowding: Vec<i64> = crowding.into_iter().map(|total| total.round() as i64).collect();
        let (least, most) = (crowding.iter().min().unwrap_or(&0), crowding.iter().max().unwrap_or(&0));
        crowding.iter().map(|own| (100 * (most + least - own)).checked_div(*most).unwrap_or(100)).collect()
    }
}

/// `NodeResourcesFit` with `LeastAllocated`, and `NodeResourcesBalancedAllocation`.
fn room_score(Site { record, free }: &Site, requests: &Resources) -> i64 {
    let left = |amount: fn(&Resources) -> i64| {
        (amount(free) - amount(requests)) as f64 / amount(&record.allocatable).max(1) as f64
    };
    let (cpu, memory) = (left(|it| it.cpu), left(|it| it.memory));
    ((100.0 * cpu) as i64 + (100.0 * memory) as i64) / 2 + (100.0 - 50.0 * (cpu - memory).abs()) as i64
}
