//! What a node's claim records of the disruptions that it takes part in.

use k8s_openapi::jiff::Timestamp;
use tenon_api::keys;
use tenon_provider::Taint;
use tenon_provider::condition::Truth;

use super::hold::Hold;
use super::record::NodeRecord;
use super::{Node, Stage};
use crate::pod::Pod;

impl Node {
    /// The reason that it is marked as leaving for.
    pub fn disruption_reason(&self) -> Option<&str> {
        let condition = self.claim.as_ref()?.condition(keys::DISRUPTION_REASON)?;
        (condition.status == Truth::True).then_some(&condition.reason)
    }

    /// The move that takes pods off it, until its claim is deleted.
    pub fn move_id(&self) -> Option<&str> {
        let claim = self.claim.as_ref().filter(|claim| !claim.is_deleting())?;
        let is_underway = self.is_making_room() || self.disruption_reason().is_some();
        is_underway.then(|| claim.annotation(keys::MOVE).unwrap_or(&self.name))
    }

    pub fn is_making_room(&self) -> bool {
        self.stage != Stage::Leaving && self.room.as_ref().is_some_and(|room| !room.pods.is_empty())
    }

    /// Whether one of its pods is planned for elsewhere.
    #[inline]
    pub fn displaces(&self, pod: &Pod) -> bool {
        let is_listed = || self.room.as_ref().is_some_and(|room| room.pods.contains(&pod.uid));
        (self.stage == Stage::Leaving || is_listed()) && !pod.is_node_bound()
    }

    /// Whether the successors of the pods that it loses cannot land on it.
    pub fn is_closed_for_move(&self) -> bool {
        let is_closed = |record: &NodeRecord| {
            if self.is_making_room() { record.cordoned } else { record.has_taint(Taint::DISRUPTED) }
        };
        self.record.as_deref().is_some_and(is_closed)
    }

    /// The moves whose pods it was launched for.
    pub fn replaces(&self) -> impl Iterator<Item = &str> {
        self.claim.iter().filter_map(|claim| claim.annotation(keys::REPLACES)).flat_map(|list| list.split(','))
    }

    /// Whether it has passed its gates, and is kept closed until it is its pods' turn to move.
    pub fn is_held_replacement(&self) -> bool {
        self.stage == Stage::Serving
            && self.record.as_ref().is_some_and(|record| record.ready && record.shown_hold() == Some(Hold::Replacement))
    }

    /// The released name of [`Self::is_held_replacement`].
    pub fn is_staged(&self) -> bool {
        self.is_held_replacement()
    }

    /// Since when no workload pod has arrived or left.
    pub fn quiet_since(&self) -> Timestamp {
        let stored = self.claim.iter().flat_map(|claim| {
            let recorded = claim.status.as_ref().and_then(|status| status.last_pod_event_time.as_ref());
            [claim.true_since(keys::INITIALIZED), recorded.map(|time| time.0)]
        });
        let arrivals = self.workload_pods().map(|pod| pod.bound);
        stored.chain(arrivals).chain([self.pods_changed]).flatten().max().unwrap_or_default()
    }
}
