//! What becomes of a node when its capacity reservation ends.

use kube::ResourceExt;
use serde_json::{Value, json};
use tenon_model::{Node, Snapshot};
use tenon_provider::{CapacityType, Instance, InstanceState, NoticeKind, labels};

use super::deletion::{Cause, Deletion};

/// EC2 ends the instances of a capacity block, so they are drained first, whatever the budgets.
pub fn expiry(snapshot: &Snapshot, node: &Node) -> Option<Deletion> {
    let claim = node.claim.as_ref().filter(|claim| !claim.is_deleting())?;
    let id = claim.labels().get(labels::RESERVATION_ID)?;
    let mut classes = snapshot.pools.iter().filter_map(|pool| pool.class_facts());
    classes
        .any(|class| class.expiring_reservations.contains(id))
        .then_some(Deletion(Cause::Notice(NoticeKind::ScheduledChange)))
}

/// The instances of any other go on running, on demand. This is a merge patch that says so, for the Node and the claim.
pub fn relabelling(node: &Node, instance: &Instance) -> Option<Value> {
    let claim = node.claim.as_ref().filter(|claim| claim.labels().contains_key(labels::RESERVATION_ID))?;
    let has_left = instance.state == InstanceState::Running && instance.offering.variant().reservation.is_none();
    (has_left && !claim.is_deleting()).then(|| {
        json!({"metadata": {"labels": {
            labels::CAPACITY_TYPE: CapacityType::OnDemand.as_str(),
            labels::RESERVATION_ID: null,
            labels::RESERVATION_TYPE: null,
            labels::RESERVATION_INTERRUPTIBLE: null,
        }}})
    })
}
