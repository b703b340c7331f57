//! The limits that all pools share: the places of each reservation, and what is left of each commitment.

use std::collections::BTreeMap;

use tenon_model::{Node, Snapshot};
use tenon_provider::labels;

use super::NodeOption;
use super::commitments::Ledger;

pub struct Allowances<'a> {
    reservations: Vec<&'a str>,
    /// Of the commitments, and then of the reservations.
    pub left: Vec<i64>,
    pub ledger: Ledger,
}

fn reservation_of(node: &Node) -> Option<&String> {
    let labels =
        node.claim.as_ref().map_or(node.record.as_ref().map(|it| &it.labels), |it| it.metadata.labels.as_ref());
    labels?.get(labels::RESERVATION_ID)
}

/// A node that is leaving keeps its place until it has gone.
pub fn free_places(snapshot: &Snapshot) -> BTreeMap<&str, i64> {
    let mut free: BTreeMap<&str, i64> = BTreeMap::new();
    for (id, places) in snapshot.pools.iter().flat_map(|pool| &pool.terms.placement.reservations) {
        let fewest = free.entry(id).or_insert(i64::MAX);
        *fewest = i64::from(places.count).min(*fewest);
    }
    if !free.is_empty() {
        for id in snapshot.nodes.iter().filter_map(reservation_of) {
            free.get_mut(id.as_str()).into_iter().for_each(|left| *left = (*left - 1).max(0));
        }
    }
    free
}

/// Whether the option is in a reservation that has no place left.
pub fn is_full(free: &BTreeMap<&str, i64>, option: &NodeOption) -> bool {
    option.instance_type.is_reserved()
        && option.instance_type.variant().reservation.is_some_and(|id| free.get(id).is_none_or(|left| *left < 1))
}

impl<'a> Allowances<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self::without(snapshot, |_| false)
    }

    /// As if some more nodes were leaving.
    pub fn without(snapshot: &'a Snapshot, leaves: impl Fn(&Node) -> bool) -> Self {
        let (ledger, free) = (Ledger::without(snapshot, leaves), free_places(snapshot));
        let left = ledger.left.iter().chain(free.values()).copied().collect();
        Self { reservations: free.into_keys().collect(), left, ledger }
    }

    /// Each commitment that could still cover some of the option, with what it would take.
    pub fn covers<'o>(&'o self, option: &'o NodeOption) -> impl Iterator<Item = (usize, i64)> + 'o {
        let open = option.pool.commitments.iter().enumerate().filter(|(at, _)| self.left.get(*at) > Some(&0));
        open.filter_map(|(at, discount)| Some((at, discount.usage(option.instance_type, option.offering)?)))
    }

    /// The same for its reservation.
    pub fn place(&self, option: &NodeOption) -> Option<(usize, i64)> {
        let id = Some(option.instance_type).filter(|known| known.is_reserved())?.variant().reservation?;
        Some((self.ledger.left.len() + self.reservations.binary_search(&id).ok()?, 1))
    }
}
