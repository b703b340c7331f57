//! Deletes nodes that have been broken for long, unless so many are that the cause lies elsewhere.

use std::time::Duration;

use tenon_api::duration;
use tenon_model::{Node, Stage};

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
        for (index, node, pool) in self.undecided() {
            let Some(symptom) = self.symptom(node, true) else { continue };
            let stop = self
                .epidemic(snapshot.nodes_of(pool))
                .map(|share| format!("{share} of NodePool {} are unhealthy", pool.name))
                .or_else(|| Some(format!("{} of the cluster are unhealthy", self.epidemic(snapshot.nodes.iter())?)));
            self.push(
                index,
                match stop {
                    Some(stop) => {
                        Step::Report(format!("The node should be replaced, as {symptom}. It stays for now: {stop}"))
                    }
                    None => Step::Force(symptom),
                },
            );
        }
    }

    fn symptom(&self, node: &Node, must_have_lasted: bool) -> Option<String> {
        SYMPTOMS.iter().find_map(|(kind, bad, minutes)| {
            let (status, since) = node.record.as_ref()?.conditions.get(*kind)?;
            let has_lasted = duration::has_passed(Duration::from_secs(minutes * 60), *since, self.snapshot.now);
            (status == bad && (has_lasted || !must_have_lasted))
                .then(|| format!("{kind} has been {bad} for {minutes} minutes"))
        })
    }

    fn epidemic<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Option<String> {
        let joined: Vec<&Node> = nodes.filter(|node| node.record.is_some() && node.stage != Stage::Starting).collect();
        let unhealthy = joined.iter().filter(|node| self.symptom(node, false).is_some()).count();
        (unhealthy > joined.len().div_ceil(STOP_SHARE)).then(|| format!("{unhealthy} of the {} nodes", joined.len()))
    }
}
