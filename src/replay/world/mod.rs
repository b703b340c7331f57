//! A model of Kubernetes and of the cloud, which keeps its objects in Tenon's own tables.

mod adoption;
mod machines;
mod neighbours;
mod pods;
mod roster;
mod scheduler;
mod tenant_scheduler;
mod tenants;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use tenon_api::NodeClaim;
use tenon_cluster::Cluster;
use tenon_model::Snapshot;

use crate::figures::Figures;
use crate::load::Load;
use machines::Machine;
use tenants::Tenants;
use workloads::Workload;

/// A Monday's midnight, which is where budgets' schedules begin.
const START: Timestamp = Timestamp::constant(1_767_571_200, 0);

/// The version of all that the model writes, which so takes the place of what a real cluster had.
const NEWEST: &str = "18446744073709551615";

#[derive(Clone, Copy, Debug)]
pub struct Delays {
    /// From a launch until the Node joins.
    pub boot: Duration,
    /// From a pod's binding until it is Ready.
    pub pod_start: Duration,
}

enum Event {
    Join(String),
    Ready(usize, String),
    Finish(usize, String),
    Start(tenants::Key),
}

pub struct World {
    pub now: Timestamp,
    pub figures: Figures,
    /// The pods, where they are those of a real cluster and not of a load. Only then are the next two kept.
    pub tenants: Option<Tenants>,
    pub launched: Vec<(Timestamp, NodeClaim)>,
    pub ended: Vec<(Timestamp, NodeClaim)>,
    cluster: Cluster,
    /// Counts the changes to `cluster`.
    version: u64,
    /// Counts the Nodes that have joined, and the pods that the scheduler has found none for.
    arrivals: u64,
    snapshot: Option<(u64, Arc<Snapshot>)>,
    delays: Delays,
    /// By name, which is also the Node's and the provider ID.
    machines: BTreeMap<String, Machine>,
    workloads: Vec<Workload>,
    /// Those whose controller has something to look at.
    unsettled: BTreeSet<usize>,
    /// The pods that have no node, each with its workload, oldest first.
    queue: Vec<(usize, String)>,
    /// The version that the scheduler last looked at.
    scheduled: u64,
    events: BTreeMap<(Timestamp, u64), Event>,
    serial: u64,
    rng: Rng,
}

fn identity(namespace: Option<&str>, name: &str) -> ObjectMeta {
    let (namespace, name) = (namespace.map(str::to_owned), Some(name.to_owned()));
    ObjectMeta { namespace, name, resource_version: Some(NEWEST.to_owned()), ..ObjectMeta::default() }
}

impl World {
    pub fn new(cluster: Cluster, load: &Load, delays: Delays, seed: u64) -> Self {
        let (figures, machines, unsettled, queue, events) = Default::default();
        Self {
            now: START,
            figures,
            tenants: None,
            launched: Vec::new(),
            ended: Vec::new(),
            cluster,
            version: 1,
            arrivals: 0,
            snapshot: None,
            delays,
            machines,
            workloads: load.apps.iter().cloned().map(Workload::new).collect(),
            unsettled,
            queue,
            scheduled: 0,
            events,
            serial: 0,
            rng: Rng::with_seed(seed),
        }
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// `edit` returns whether it changed anything.
    pub fn update(&mut self, edit: impl FnOnce(&mut Cluster) -> bool) {
        self.version += u64::from(edit(&mut self.cluster));
    }

    pub fn snapshot(&mut self) -> Arc<Snapshot> {
        self.snapshot.take_if(|(version, snapshot)| (*version, snapshot.now) != (self.version, self.now));
        self.snapshot.get_or_insert_with(|| (self.version, Arc::new(self.cluster.snapshot(self.now)))).1.clone()
    }

    /// Has the cluster note what its pods have done, and returns it as it then is.
    pub fn note_activity(&mut self) -> Arc<Snapshot> {
        let mut snapshot = self.snapshot();
        if self.cluster.observations.note_activity(&snapshot) {
            // With no other holder, it is edited in place.
            self.snapshot = None;
            self.cluster.observations.show_activity(Arc::make_mut(&mut snapshot));
            self.version += 1;
            self.snapshot = Some((self.version, snapshot.clone()));
        }
        snapshot
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn after(&mut self, delay: Duration, event: Event) {
        let key = (self.now.checked_add(delay).unwrap_or(Timestamp::MAX), self.next_serial());
        self.events.insert(key, event);
    }

    pub fn next_event(&self) -> Option<Timestamp> {
        self.events.keys().next().map(|(time, _)| *time)
    }

    /// Does all that is due and that takes no time.
    pub fn run(&mut self) -> Result<()> {
        while let Some(due) = self.events.first_entry().filter(|first| first.key().0 <= self.now) {
            match due.remove() {
                Event::Join(machine) => self.join(&machine)?,
                Event::Ready(workload, pod) => self.set_ready(workload, &pod),
                Event::Finish(workload, pod) => self.finish(workload, &pod),
                Event::Start(pod) => self.start_tenant(&pod),
            }
        }
        while let Some(workload) = self.unsettled.pop_first() {
            self.reconcile(workload)?;
        }
        if self.scheduled != self.version {
            self.schedule();
            self.schedule_tenants();
            self.scheduled = self.version;
        }
        Ok(())
    }
}
