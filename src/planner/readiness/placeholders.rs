//! Sizes the placeholder pods that keep room free for daemons.

use tenon_model::{Node, Snapshot, Stage};
use tenon_provider::Resources;

use crate::node_options::daemons::Daemons;

/// The room that a node's placeholders should keep: its profile's headroom, as far as its pods and
/// the daemons that are waiting leave that much. No pod is ever evicted for it.
pub fn target<'a>(snapshot: &'a Snapshot, daemons: &Daemons<'a>, node: &'a Node) -> Resources {
    let wanted = node.profile.as_ref().map(|profile| profile.headroom.clone()).unwrap_or_default();
    if wanted == Resources::default() || (node.stage == Stage::Leaving && node.placeholders().next().is_none()) {
        return Resources::default();
    }
    let mut room = node.room_for_daemons();
    for requests in claims_on_room(snapshot, daemons, node) {
        if requests.fits_in(&room) {
            room.subtract(requests);
        }
    }
    let mut target = Resources::default();
    wanted.iter().for_each(|(name, amount)| target.set(name, amount.min(room.get(name)).max(0)));
    if target.pods == 0 { Resources::default() } else { target }
}

/// Daemon pods that are waiting, and those that have yet to be created.
pub(super) fn claims_on_room<'a>(snapshot: &'a Snapshot, daemons: &Daemons<'a>, node: &'a Node) -> Vec<&'a Resources> {
    let expected = daemons.expected_on(node).into_iter().map(|daemon| &snapshot.daemons[daemon]);
    let uncreated = expected.filter(|daemon| !node.waiting_daemons.iter().any(|pod| daemon.owns(pod)));
    node.waiting_daemons
        .iter()
        .map(|pod| &pod.shape.requests)
        .chain(uncreated.map(|daemon| &daemon.shape.requests))
        .collect()
}

/// The requests of each placeholder. The first has all but the other pod slots.
pub fn placeholders(target: &Resources) -> impl Iterator<Item = Resources> {
    (0..target.pods).map(|slot| match slot {
        0 => Resources::new(target.cpu, target.memory, 1, target.storage),
        _ => Resources::new(0, 0, 1, 0),
    })
}

/// Whether the node's placeholders are bound, and keep exactly this much.
pub fn is_kept(node: &Node, target: &Resources) -> bool {
    node.kept_room() == *target
        && node.placeholders().all(|pod| pod.node.is_some() && pod.deleted_at.is_none() && !pod.finished)
}
