//! Binds the pods of a cluster that was running, which may ask for anything.

use std::cmp::Reverse;
use std::sync::Arc;

use ahash::HashSet;
use tenon_model::{Node, Owner, Pod, PodShape, Preference, Snapshot};

use super::World;
use super::neighbours::Neighbours;
use super::roster::Roster;
use super::scheduler::{DEFAULT_SPREADS, Site};

/// The model's machines list neither volumes nor devices.
fn needs_planner(shape: &PodShape) -> bool {
    shape.claims().next().is_some() || shape.requests.extended().next().is_some()
}

impl World {
    pub(super) fn schedule_tenants(&mut self) {
        if self.tenants.as_ref().is_none_or(|tenants| tenants.queue.is_empty()) {
            return;
        }
        let snapshot = self.snapshot();
        for node in &snapshot.nodes {
            node.waiting_daemons.iter().for_each(|pod| self.bind_daemon(pod, node));
        }
        self.bind_as_planned(&snapshot);
        self.bind_by_score();
    }

    fn bind_as_planned(&mut self, snapshot: &Snapshot) {
        if !snapshot.pending.iter().any(|workload| workload.is_waiting() && needs_planner(&workload.shape)) {
            return;
        }
        for seat in tenon_planner::assign(snapshot).seats {
            let (node, workload) = (&snapshot.nodes[seat.node], &snapshot.pending[seat.workload]);
            if needs_planner(&workload.shape) && node.is_open() {
                let pods = workload.pods.iter();
                pods.filter(|pod| self.bind_tenant(pod, &node.name)).take(seat.count as usize).for_each(drop);
            }
        }
    }

    fn bind_by_score(&mut self) {
        let snapshot = self.snapshot();
        let waiting =
            snapshot.pending.iter().enumerate().filter(|(_, it)| it.is_waiting() && !needs_planner(&it.shape));
        let mut queue =
            Vec::from_iter(waiting.flat_map(|(at, workload)| workload.pods.iter().map(move |pod| (at, pod))));
        if queue.is_empty() {
            return;
        }
        // Controllers race to create the successors of a wave. A StatefulSet first waits for the old pod to go.
        self.rng.shuffle(&mut queue);
        queue
            .sort_by_key(|(_, it)| (Reverse(it.shape.priority), it.created, matches!(it.owner, Owner::StatefulSet(_))));
        let (workloads, pods): (Vec<usize>, Vec<_>) = queue.into_iter().unzip();
        let (mut roster, mut queue) = (Roster::new(&snapshot, &pods), Vec::from_iter(workloads.iter().enumerate()));
        // A pod that is bound may be what a spread or an affinity was waiting for.
        let mut before = usize::MAX;
        while queue.len() < std::mem::replace(&mut before, queue.len()) {
            let mut refused = HashSet::default();
            queue.retain(|(place, workload)| {
                let chosen = (!refused.contains(workload)).then(|| self.choose_host(*place, &roster, &snapshot));
                let host = chosen.flatten().and_then(|name| roster.hosts.iter().position(|it| it.node.name == name));
                let Some(host) = host else {
                    refused.insert(*workload);
                    return true;
                };
                if self.bind_tenant(pods[*place], &roster.hosts[host].node.name) {
                    roster.bind(*place, host);
                }
                false
            });
        }
    }

    /// It preempts pods of lower priority, the least first, if that makes room.
    fn bind_daemon(&mut self, pod: &Pod, node: &Node) {
        let Some(mut room) = self.machines.get(&node.name).map(|machine| machine.free.clone()) else { return };
        let residents = self.cluster.pods.index().residents(&node.name).iter();
        let mut lesser: Vec<_> = residents.filter(|it| it.shape.priority < pod.shape.priority).cloned().collect();
        lesser.sort_by_key(|it| (it.shape.priority, Reverse(it.created)));
        lesser.retain(|victim| {
            let is_needed = !victim.is_node_bound() && !pod.shape.requests.fits_in(&room);
            room.add_times(&victim.shape.requests, is_needed.into());
            is_needed
        });
        if pod.shape.requests.fits_in(&room) {
            lesser.iter().for_each(|victim| self.remove_pod(victim));
            self.bind_tenant(pod, &node.name);
        }
    }

    fn choose_host(&mut self, place: usize, roster: &Roster, snapshot: &Snapshot) -> Option<String> {
        let (rng, pod, neighbours) = (self.rng.fork(), roster.queued(place), Neighbours::of(place, roster, snapshot));
        let sites = roster.hosts.iter().filter_map(|host| {
            let machine = self.machines.get(&host.node.name).filter(|it| pod.shape.requests.fits_in(&it.free))?;
            let record = machine.record.as_deref().filter(|record| record.ready && !record.cordoned)?;
            let mut room = machine.free.clone();
            room.subtract(&host.node.missing_headroom());
            let admits = pod.shape.requests.fits_in(&room) && pod.shape.is_admitted(host.node, &record.taints);
            (admits && neighbours.allow(host)).then_some(Site { record, free: &machine.free })
        });
        let (sites, placement) = (Vec::from_iter(sites), &pod.shape.placement);
        let preferred = placement.preferences.iter().filter_map(|preference| match preference {
            Preference::Spread(spread) => Some((spread.key.as_str(), spread.max_skew as usize)),
            _ => None,
        });
        let mut spreads: Vec<(&str, usize)> = preferred.collect();
        let has_no_spread = spreads.is_empty() && placement.spread.is_empty();
        if has_no_spread && matches!(pod.owner, Owner::Other(_) | Owner::StatefulSet(_)) {
            spreads.extend(DEFAULT_SPREADS);
        }
        let peers =
            roster.siblings(pod).iter().filter_map(|other| self.cluster.pods.get(&other.namespace, &other.name));
        let peers: Vec<&Arc<Pod>> = peers.filter(|other| other.owner == pod.owner).collect();
        self.best(rng, pod, &sites, &spreads, &peers)
    }
}
