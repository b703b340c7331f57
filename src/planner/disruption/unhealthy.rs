//! Deletes nodes that have been broken for long, unless so many are that the cause lies elsewhere.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon_api::duration;
use tenon_model::{Node, NodeRecord, Stage};

use super::obstacle::Obstacle;
use super::{Pass, Step};

/// Conditions, each with a status that is unhealthy and the minutes for which it is tolerated.
const SYMPTOMS: [(&str, &str, u64); 7] = [
    ("Ready", "False", 30),
    ("Ready", "Unknown", 30),
    ("AcceleratedHardwareReady", "False", 10),
    ("ContainerRuntimeReady", "False", 30),
    ("KernelReady", "False", 30),
    ("NetworkingReady", "False", 30),
    ("StorageReady", "False", 30),
];
/// Repair stops while more than one node in this many is unhealthy, rounded up.
const STOP_SHARE: usize = 5;

impl Pass<'_> {
    pub(super) fn remove_unhealthy(&mut self) {
        if !self.policy.node_repair {
            return;
        }
        let snapshot = self.snapshot;
        for (index, node) in snapshot.nodes.iter().enumerate() {
            // A claim that is being deleted is only hurried.
            let is_due = node
                .claim
                .as_ref()
                .is_some_and(|it| !it.is_deleting() || it.deadline().is_none_or(|end| snapshot.now < end));
            let record = node.record.as_ref().filter(|_| is_due && !snapshot.is_shifted(node));
            let Some(symptom) = record.and_then(|record| lasting_symptom(record, snapshot.now)) else { continue };
            let stop = match snapshot.pool_of(node) {
                Some(pool) => {
                    self.epidemic(snapshot.nodes_of(pool)).map(|share| format!("{share} of NodePool {}", pool.name))
                }
                None => self.epidemic(snapshot.nodes.iter()).map(|share| format!("{share} of the cluster")),
            };
            let pause = Obstacle::pause(snapshot, node).map(|pause| pause.to_string());
            let Some(stop) = pause.or(stop.map(|share| format!("{share} are unhealthy"))) else {
                self.push(index, Step::Force(symptom));
                continue;
            };
            let message = format!("The node should be replaced, as {symptom}. It stays for now: {stop}");
            if node.stage == Stage::Serving && node.move_id().is_none() {
                self.push(index, Step::Report(message.clone()));
            }
            self.unrepaired.push((index, message));
        }
    }

    fn epidemic<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Option<String> {
        let joined: Vec<&Node> = nodes.filter(|node| node.record.is_some()).collect();
        let unhealthy = joined
            .iter()
            .filter_map(|node| node.record.as_ref())
            .filter(|record| symptoms(record).next().is_some())
            .count();
        (unhealthy > joined.len().div_ceil(STOP_SHARE)).then(|| format!("{unhealthy} of the {} nodes", joined.len()))
    }
}

fn symptoms(node: &NodeRecord) -> impl Iterator<Item = (&'static str, &'static str, u64, Timestamp)> {
    SYMPTOMS.into_iter().filter_map(|(kind, bad, minutes)| {
        node.conditions.get(kind).filter(|(status, _)| status == bad).map(|(_, since)| (kind, bad, minutes, *since))
    })
}

pub(crate) fn lasting_symptom(node: &NodeRecord, now: Timestamp) -> Option<String> {
    let (kind, bad, minutes, _) = symptoms(node)
        .find(|(.., minutes, since)| duration::has_passed(Duration::from_secs(minutes * 60), *since, now))?;
    Some(format!("{kind} has been {bad} for {minutes} minutes"))
}
