//! Decides when a new node's startup hold may end.

use tenon_provider::{Resources, Taint};

use super::daemons::Daemons;
use crate::cluster::{Node, Snapshot};

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    /// The node cannot run its daemons yet. There is no time limit on this.
    Booting(String),
    /// These DaemonSets belong on the node and have no pod bound there.
    Daemons(Vec<String>),
    Open,
}

/// Judges the held nodes of one snapshot.
pub struct Gatekeeper<'a> {
    snapshot: &'a Snapshot,
    daemons: Daemons<'a>,
}

impl<'a> Gatekeeper<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, daemons: Daemons::new(snapshot) }
    }

    pub fn gate(&self, node: &'a Node) -> Gate {
        let (Some(record), Some(claim)) = (&node.record, &node.claim) else {
            return Gate::Booting("the node has not joined".to_owned());
        };
        if !record.ready {
            return Gate::Booting("the node is not Ready".to_owned());
        }
        // A daemon gets no pod behind a taint that it does not tolerate.
        let is_temporary = |taint: &&Taint| {
            taint.is_transient() || claim.spec.node.startup_taints.iter().any(|startup| startup.same_slot(taint))
        };
        if let Some(taint) = record.taints.iter().find(is_temporary) {
            return Gate::Booting(format!("the taint {taint} has not been removed"));
        }
        let missing: Vec<String> =
            self.daemons.expected_on(node).into_iter().map(|daemon| self.snapshot.daemons[daemon].id()).collect();
        if missing.is_empty() { Gate::Open } else { Gate::Daemons(missing) }
    }
}

/// A device that the node's pods were planned to use, and that its plugin has yet to advertise.
pub fn missing_device(node: &Node) -> Option<String> {
    let requests = Resources::parse(&node.claim.as_ref()?.spec.resources.as_ref()?.requests).ok()?;
    let record = node.record.as_ref()?;
    requests.extended().find(|(name, _)| record.allocatable.get(name) == 0).map(|(name, _)| name.to_owned())
}
