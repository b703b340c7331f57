//! The pods of a cluster that was running. Their controllers are not known, so each that goes is followed by its like.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use tenon_model::{Owner, Pdb, Pod};
use tenon_provider::Resources;

use super::{Event, World, identity};

/// A namespace and a name.
pub(super) type Key = (String, String);

#[derive(Default)]
pub struct Tenants {
    pub(super) queue: BTreeSet<Key>,
    /// The pods whose being Ready gives their PDBs a disruption back.
    repaying: HashSet<Key>,
    /// Every workload pod that was evicted, or that ended with its node.
    pub moved: Vec<Arc<Pod>>,
}

fn key(pod: &Pod) -> Key {
    (pod.namespace.clone(), pod.name.clone())
}

impl World {
    pub(super) fn enqueue(&mut self, pod: Pod) {
        self.tenants.iter_mut().for_each(|tenants| _ = tenants.queue.insert(key(&pod)));
        self.store_pod(Pod { unschedulable: true, nominated: None, ..pod });
    }

    pub(super) fn create_like(&mut self, old: &Pod) -> Key {
        let uid = format!("{}-new-{}", old.workload(), self.next_serial());
        let name = if matches!(old.owner, Owner::StatefulSet(_)) { old.name.clone() } else { uid.clone() };
        let (node, bound, started, ready_changed, deleted_at) = Default::default();
        let (created, ready, phase) = (self.now, false, "Pending");
        let pod =
            Pod { name, uid, created, ready, phase, node, bound, started, ready_changed, deleted_at, ..old.clone() };
        let key = key(&pod);
        self.enqueue(pod);
        key
    }

    pub(super) fn succeed(&mut self, old: &Pod) {
        let key = self.create_like(old);
        self.tenants.iter_mut().for_each(|tenants| tenants.repaying.extend(old.ready.then(|| key.clone())));
    }

    /// After a pod has been taken out of the tables.
    pub(super) fn note_departure(&mut self, pod: &Pod) {
        let Some(tenants) = &mut self.tenants else { return };
        tenants.queue.remove(&key(pod));
        // One that was being deleted has its successor already, unless that needs its name.
        if !pod.keeps_its_node() || pod.finished {
            return;
        }
        tenants.moved.extend(pod.deleted_at.is_none().then(|| Arc::new(pod.clone())));
        if pod.ready && pod.deleted_at.is_none() {
            self.allow_disruptions(pod, -1);
        }
        if pod.owner != Owner::None && !pod.is_set_aside() {
            self.succeed(pod);
        }
    }

    fn pdbs_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Pdb> {
        self.cluster.pdbs.in_namespace(&pod.namespace).filter(|pdb| pdb.covers(pod)).map(|pdb| &**pdb)
    }

    fn allow_disruptions(&mut self, pod: &Pod, more: i32) {
        for mut pdb in self.pdbs_of(pod).cloned().collect::<Vec<_>>() {
            pdb.disruptions_allowed += more;
            self.update(|cluster| cluster.pdbs.observe(&identity(Some(&pdb.namespace), &pdb.name), pdb));
        }
    }

    pub(super) fn evict_tenant(&mut self, pod: &Pod) {
        let stored = self.cluster.pods.get(&pod.namespace, &pod.name).filter(|stored| stored.uid == pod.uid).cloned();
        if let Some(pod) = stored.filter(|pod| !Pdb::refuse(&Vec::from_iter(self.pdbs_of(pod)), pod)) {
            self.cluster.observations.note_eviction(&pod, self.now);
            self.remove_pod(&pod);
        }
    }

    pub(super) fn start_tenant(&mut self, key: &Key) {
        let Some(pod) = self.cluster.pods.get(&key.0, &key.1).filter(|pod| pod.node.is_some()).cloned() else { return };
        if self.tenants.as_mut().is_some_and(|tenants| tenants.repaying.remove(key)) {
            self.allow_disruptions(&pod, 1);
        }
        self.store_pod(Pod { ready: true, ready_changed: Some(self.now), phase: "Running", ..Pod::clone(&pod) });
    }

    /// Returns false if the pod is not waiting, or does not fit.
    pub(super) fn bind_tenant(&mut self, pod: &Pod, node: &str) -> bool {
        let stored = self.cluster.pods.get(&pod.namespace, &pod.name).filter(|it| it.uid == pod.uid).cloned();
        // The planner has seen to devices and volumes, which a new machine of the model does not list.
        let Resources { cpu, memory, pods, .. } = pod.shape.requests;
        let machine = self.machines.get_mut(node).filter(|it| Resources::new(cpu, memory, pods, 0).fits_in(&it.free));
        let (Some(pod), Some(machine), Some(tenants)) = (stored, machine, &mut self.tenants) else { return false };
        if !tenants.queue.remove(&key(&pod)) {
            return false;
        }
        machine.free.subtract(&pod.shape.requests);
        self.after(self.delays.pod_start, Event::Start(key(&pod)));
        self.store_pod(Pod {
            node: Some(node.to_owned()),
            bound: Some(self.now),
            unschedulable: false,
            ..Pod::clone(&pod)
        });
        true
    }
}
