//! Cures nodes on which a DaemonSet's pod cannot fit.
//!
//! Each cure is tried once for a daemon of one size: first a few pods are moved, then the node is
//! replaced, and on a replacement nothing more is done. So a cause that neither cures cannot loop.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::{duration, keys};
use tenon_model::{DaemonRoom, Node, Pod, Pool, SchedulerRefusal};
use tenon_provider::Resources;

use super::blockers::{BlockerPolicy, some_of};
use super::obstacle::{Delay, Obstacle};
use super::replace::last_report;
use super::{Pass, Reason, Step, local_data, retry_delay, room};
use crate::node_options::daemons::Fit;

impl<'a> Pass<'a> {
    pub(super) fn begin_repairs(&mut self) {
        let (snapshot, settle_time) = (self.snapshot, self.settings.settle_time);
        let mut nodes = self.undecided();
        nodes.retain(|(_, node, _)| {
            !node.waiting_daemons.is_empty() && node.record.as_ref().is_some_and(|record| record.ready)
        });
        self.put_undrainable_last(&mut nodes, |(index, ..)| *index);
        for (index, node, pool) in nodes {
            // DaemonSets that arrive together get one cure between them, and the scheduler gets its
            // chance to preempt.
            let has_settled =
                node.waiting_daemons.iter().all(|pod| duration::has_passed(settle_time, pod.created, snapshot.now));
            self.note_incurable_daemons(node, pool, has_settled);
            let stuck = self.stuck_daemons(node, pool);
            if stuck.is_empty() {
                continue;
            }
            if !has_settled {
                self.held.insert(index);
                continue;
            }
            let names: Vec<String> = stuck.iter().map(|daemon| snapshot.daemons[*daemon].id()).collect();
            let problem = format!("no room for DaemonSet {}", some_of(&names));
            let report = |why: Obstacle| (format!("The node has {problem}, and stays for now: {why}"), why.kind());
            let message = match self.cure(index, pool, &stuck, format!("it has {problem}")) {
                Ok(step) => {
                    self.held.insert(index);
                    self.begin(index, Reason::DaemonRepair, step);
                    continue;
                }
                Err(Delay::Finishing(why)) => {
                    self.hold(index, Step::Hold);
                    Some(report(why))
                }
                Err(Delay::Stuck(why)) => Some(report(why)),
                Err(Delay::Later) => last_report(node),
            };
            message.into_iter().for_each(|report| self.report(index, report));
        }
    }

    fn cure(&mut self, index: usize, pool: &Pool, stuck: &[usize], why: String) -> Result<Step, Delay> {
        let (snapshot, node) = (self.snapshot, &self.snapshot.nodes[index]);
        if !pool.repairs_daemons() {
            return Err(Delay::Stuck(Obstacle::other("its NodeProfile has daemonRepair: Disabled")));
        }
        let sizes: BTreeMap<String, String> = stuck
            .iter()
            .map(|daemon| &snapshot.daemons[*daemon])
            .map(|daemon| (daemon.id(), daemon.shape.requests.to_string()))
            .collect();
        let is_covered_by =
            |known: &BTreeMap<String, String>| sizes.iter().all(|(id, size)| known.get(id) == Some(size));
        let planned_for =
            node.claim.as_ref().and_then(|claim| serde_json::from_str(claim.annotation(keys::REPAIRED_FOR)?).ok());
        if planned_for.is_some_and(|known| is_covered_by(&known)) {
            return Err(Delay::Stuck(Obstacle::Other(self.why_nothing_lasts(node, stuck))));
        }
        let mut earlier = node.room.as_ref().map(|room| room.daemons.clone()).unwrap_or_default();
        let may_start = self.halt(node, Reason::DaemonRepair).is_none()
            && BlockerPolicy::NODE_ONLY.blocker(snapshot, node).is_none()
            && !is_covered_by(&earlier)
            && retry_delay(snapshot, node).is_none();
        if let Some(pods) = may_start.then(|| room::pods_to_move(snapshot, node, self.shortfall(node, pool))).flatten()
        {
            self.check_turn(node, pool, Reason::DaemonRepair).map_err(Delay::Stuck)?;
            earlier.extend(sizes);
            let room = DaemonRoom {
                since: snapshot.now,
                daemons: earlier,
                pods: pods.iter().map(|pod| pod.uid.clone()).collect(),
            };
            let names: Vec<String> = pods.iter().map(|pod| pod.id()).collect();
            match self.simulate(index, Some(&room)) {
                None => return Ok(Step::MakeRoom(room, format!("Moving {}, as {why}", some_of(&names)))),
                Some(Delay::Later) => return Err(Delay::Later),
                Some(_) => {}
            }
        }
        let delay = local_data(node).map(Delay::Stuck).or_else(|| self.obstacle(index, pool, Reason::DaemonRepair));
        delay.map_or(Ok(Step::Begin(Reason::DaemonRepair, why)), Err)
    }

    fn why_nothing_lasts(&self, node: &Node, stuck: &[usize]) -> String {
        let lowest = stuck.iter().map(|daemon| self.snapshot.daemons[*daemon].shape.priority).min().unwrap_or(0);
        let cause = node.workload_pods().find(|pod| pod.shape.priority > lowest).map(|pod| {
            format!(
                ": {} has a higher priority and can preempt it, so give the DaemonSet a priorityClassName",
                pod.id()
            )
        });
        format!(
            "it is already a replacement with room planned for that pod, so another would fare no better{}",
            cause.unwrap_or_default()
        )
    }

    /// The daemons that a new node would run and that need room on this one: those with no pod
    /// bound here, and those whose rollout surges a second.
    pub(super) fn wanting_room(&self, node: &'a Node, pool: &Pool) -> Vec<usize> {
        let absent: Vec<usize> = self.daemons.absent_from(node).collect();
        let wants = |daemon: &usize| match self.waiting_pod(node, *daemon) {
            Some(pod) => self.is_about_room(node, *daemon, pod),
            None => absent.contains(daemon),
        };
        (0..self.snapshot.daemons.len())
            .filter(wants)
            .filter(|daemon| self.daemons.fits_in(pool)[*daemon] == Fit::Fits)
            .collect()
    }

    /// What those daemons lack. Pods that are being deleted are about to give their room back.
    pub(super) fn shortfall(&self, node: &'a Node, pool: &Pool) -> Resources {
        let mut free = node.room_for_daemons();
        let leaving = node.pods.iter().filter(|pod| pod.is_stopping(self.snapshot.now) && pod.role.is_none());
        free.add(&leaving.map(|pod| &pod.shape.requests).sum());
        let mut lacking = Resources::default();
        for (name, amount) in self.daemons.requests(&self.wanting_room(node, pool)).iter() {
            lacking.set(name, amount.saturating_sub(free.get(name)).max(0));
        }
        lacking
    }

    /// The daemons that lack room, and that the scheduler has given up on without preempting for them.
    fn stuck_daemons(&self, node: &'a Node, pool: &Pool) -> Vec<usize> {
        if self.shortfall(node, pool) == Resources::default() {
            return Vec::new();
        }
        let mut stuck = self.wanting_room(node, pool);
        stuck.retain(|daemon| {
            self.waiting_pod(node, *daemon).is_some_and(|pod| pod.unschedulable && pod.nominated.is_none())
        });
        stuck
    }

    fn waiting_pod(&self, node: &'a Node, daemon: usize) -> Option<&'a Arc<Pod>> {
        node.waiting_daemons.iter().find(|pod| self.snapshot.daemons[daemon].owns(pod))
    }

    fn note_incurable_daemons(&mut self, node: &'a Node, pool: &Pool, has_settled: bool) {
        for daemon in 0..self.snapshot.daemons.len() {
            let Some(pod) = self.waiting_pod(node, daemon).filter(|pod| pod.unschedulable) else { continue };
            let is_refused = has_settled && !self.is_about_room(node, daemon, pod);
            let (list, reason) = match (&self.daemons.fits_in(pool)[daemon], &pod.refusal) {
                (Fit::TooBig(reason), _) => (&mut self.decisions.hopeless_daemons, reason.clone()),
                (_, Some(refusal)) if is_refused => (
                    &mut self.decisions.refused_daemons,
                    format!("No node is disrupted for its pod {}, as room would not help: {refusal}", pod.name),
                ),
                _ => continue,
            };
            if list.iter().all(|(known, _)| *known != daemon) {
                list.push((daemon, reason));
            }
        }
    }

    /// The taint that the scheduler saw may have been Tenon's own, so only those that will last count.
    fn is_about_room(&self, node: &Node, daemon: usize, pod: &Pod) -> bool {
        match pod.refusal.as_deref().map(SchedulerRefusal::parse) {
            None | Some(SchedulerRefusal::NoRoom) => true,
            Some(SchedulerRefusal::Taint) => self.snapshot.daemons[daemon].shape.repelled_by(&node.taints).is_none(),
            Some(SchedulerRefusal::Unknown) => false,
        }
    }
}
