//! Drops the nodes of a plan that a larger one makes needless.

use k8s_openapi::jiff::Timestamp;
use tenon_model::{Preference, Snapshot};
use tenon_provider::{Price, Resources, labels};

use crate::checker;
use crate::node_options::NodeOption;
use crate::plan::{Growth, Plan, PlannedNode};

/// Each try has the whole plan checked.
const MOST_TRIES: usize = 4;

/// A plan in which one node is larger, and has the pods of others.
pub struct Merger {
    pub plan: Plan,
    /// Its node is a position in the plan as it was.
    pub growth: Growth,
    dropped: Vec<usize>,
}

impl Merger {
    /// `with_room` gives a node's larger self, and until when its room is kept.
    pub fn around(
        snapshot: &Snapshot,
        plan: &Plan,
        index: usize,
        with_room: impl Fn(&PlannedNode) -> Option<(PlannedNode, Timestamp)>,
        may_go: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let mut planned = plan.nodes[index].clone();
        let (node, until) = with_room(&planned)?;
        let growth = Growth { node: index, price: Price(node.price.0 - planned.price.0), until };
        let mut best = Self::checked(snapshot, plan, node, growth, Vec::new())?;
        for other in candidates(snapshot, plan, index).into_iter().filter(|at| may_go(*at)).take(MOST_TRIES) {
            let (host, spared) = (&best.plan.nodes[best.position_of(index)], &plan.nodes[other]);
            let room = &NodeOption::of(snapshot, host)?.instance_type.allocatable;
            let Some(merged) = merged(snapshot, &planned, spared, room) else { continue };
            let Some((node, until)) = with_room(&merged) else { continue };
            let added = node.price.0 - host.price.0 - spared.price.0;
            let growth = Growth { node: index, price: Price((best.growth.price.0 + added).max(0)), until };
            if added <= 0
                && let Some(cheaper) =
                    Self::checked(snapshot, plan, node, growth, [&best.dropped[..], &[other]].concat())
            {
                (best, planned) = (cheaper, merged);
            }
        }
        Some(best)
    }

    /// Limits and topology rules may forbid what the pods alone allow.
    fn checked(
        snapshot: &Snapshot,
        plan: &Plan,
        node: PlannedNode,
        growth: Growth,
        dropped: Vec<usize>,
    ) -> Option<Self> {
        let mut plan = plan.clone();
        plan.nodes[growth.node] = node;
        plan.nodes =
            plan.nodes.into_iter().enumerate().filter(|(at, _)| !dropped.contains(at)).map(|(_, it)| it).collect();
        checker::check(snapshot, &plan).is_ok().then_some(Self { plan, growth, dropped })
    }

    /// Where a node of the plan as it was stands now.
    pub fn position_of(&self, index: usize) -> usize {
        index - self.dropped.iter().filter(|at| **at < index).count()
    }
}

fn preferences<'a>(snapshot: &'a Snapshot, node: &'a PlannedNode) -> impl Iterator<Item = &'a Preference> {
    node.pods.iter().flat_map(|(workload, _)| &snapshot.pending[*workload].shape.placement.preferences)
}

/// The checker knows nothing of preferences. A node's zones account for those over zones, and for no others.
fn is_indifferent(snapshot: &Snapshot, node: &PlannedNode) -> bool {
    preferences(snapshot, node).all(|it| matches!(it, Preference::Spread(spread) if spread.key == labels::ZONE))
}

/// The other nodes whose pods might as well run beside those of this one, the cheapest first.
fn candidates(snapshot: &Snapshot, plan: &Plan, index: usize) -> Vec<usize> {
    let host = &plan.nodes[index];
    if !is_indifferent(snapshot, host) {
        return Vec::new();
    }
    let is_alike = |other: &PlannedNode| {
        (other.pool, &other.labels, other.offering.capacity_type, other.offering.variant())
            == (host.pool, &host.labels, host.offering.capacity_type, host.offering.variant())
            && (other.zones.contains(&host.offering.zone) || preferences(snapshot, other).next().is_none())
            && is_indifferent(snapshot, other)
    };
    let mut others: Vec<usize> =
        (0..plan.nodes.len()).filter(|at| *at != index && is_alike(&plan.nodes[*at])).collect();
    others.sort_by_key(|at| plan.nodes[*at].price);
    others
}

/// `host` with the pods of `other` too, if they fit in `room` beside its own.
fn merged(snapshot: &Snapshot, host: &PlannedNode, other: &PlannedNode, room: &Resources) -> Option<PlannedNode> {
    let mut merged = host.clone();
    for (workload, count) in &other.pods {
        merged.requests.add_times(&snapshot.pending[*workload].shape.requests, (*count).into());
        match merged.pods.iter_mut().find(|(known, _)| known == workload) {
            Some((_, total)) => *total += count,
            None => merged.pods.push((*workload, *count)),
        }
    }
    merged.requests.fits_in(room).then_some(merged)
}
