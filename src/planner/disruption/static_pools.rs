//! Takes a static pool down to its size, and replaces its nodes one for one.

use std::cmp::Ordering;
use std::sync::Arc;

use kube::ResourceExt;
use tenon_api::keys;
use tenon_model::snapshot::displaced;
use tenon_model::{Node, Pod, Pool, Snapshot, Stage};
use tenon_provider::Resources;

use super::Pass;
use super::blockers::is_protected;
use super::obstacle::{Delay, Obstacle};
use crate::cost;
use crate::node_options::static_nodes::{self, Choices};

/// What is lost with a node: first by kind, and then by its pods and the share of its life that is left.
fn loss(snapshot: &Snapshot, node: &Node) -> ([bool; 5], f64) {
    let claim = node.claim.as_deref();
    let is_kept = is_protected(snapshot, node) || node.pods.iter().any(|pod| pod.is_protected(snapshot.now));
    let is_launched = claim.is_some_and(|claim| claim.provider_id().is_some());
    let is_empty = node.is_empty();
    let is_current = is_empty && claim.is_some_and(|claim| !claim.is(keys::DRIFTED));
    let life_left = claim.and_then(|claim| {
        let age = snapshot.now.duration_since(claim.creation_timestamp()?.0).as_secs_f64();
        Some((1.0 - age / claim.lifetime()?.as_secs_f64().max(1.0)).clamp(0.0, 1.0))
    });
    let pods = cost::disruption(node) - 1.0;
    ([is_launched, is_kept, !is_empty, node.stage == Stage::Serving, is_current], pods * life_left.unwrap_or(1.0))
}

/// Whether a marked node of a static pool has to wait for the node that takes its place.
pub(super) fn awaits_replacement(snapshot: &Snapshot, node: &Node) -> bool {
    let Some(pool) = snapshot.pool_of(node).filter(|pool| pool.replicas.is_some() && node.stage == Stage::Leaving)
    else {
        return false;
    };
    match static_nodes::replacement_of(snapshot, node) {
        Some(new) => new.stage == Stage::Starting,
        None => static_nodes::lacking(snapshot, pool) > 0,
    }
}

/// Whether a marked node's pods have yet to get their room, which no plan for pods would launch.
pub(super) fn is_being_replaced(snapshot: &Snapshot, node: &Node) -> bool {
    awaits_replacement(snapshot, node) && static_nodes::replacement_of(snapshot, node).is_none()
}

/// Whether its replacement would hold its pods. If other pods that were waiting take that room, the pool has as much
/// as before, and a pool that always has a queue would otherwise never be rolled.
pub(super) fn has_equal_replacement(snapshot: &Snapshot, node: &Node) -> bool {
    let is_static = snapshot.pool_of(node).is_some_and(|pool| pool.replicas.is_some());
    static_nodes::replacement_of(snapshot, node).filter(|_| is_static).is_some_and(|new| {
        let daemons = new.pods.iter().filter(|pod| pod.is_node_bound());
        let requests: Resources = daemons.chain(displaced(node)).map(|pod| &pod.shape.requests).sum();
        requests.fits_in(&new.allocatable)
            && displaced(node).all(|pod| pod.shape.is_admitted(new, snapshot.pool_of(new).map_or(&[], Pool::taints)))
    })
}

impl Pass<'_> {
    /// No budget applies, as the user has asked for it.
    pub(super) fn remove_surplus(&mut self) {
        let snapshot = self.snapshot;
        for (pool, replicas) in snapshot.pools.iter().filter_map(|pool| Some((pool, pool.replicas?))) {
            let surplus = snapshot.staying_in(pool).count().saturating_sub(replicas);
            if surplus == 0 || pool.invalid.is_some() || pool.orders.pause_of(Some(&pool.name)).is_some() {
                continue;
            }
            let own = snapshot.nodes.iter().enumerate().filter(|(_, node)| node.pool_name() == Some(&pool.name));
            let mut nodes: Vec<_> = own
                .filter(|(_, node)| node.stage != Stage::Leaving)
                .map(|(at, node)| (loss(snapshot, node), at))
                .collect();
            nodes.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
            // One that is being deleted as unhealthy lowers the count too.
            if nodes.iter().all(|(_, index)| !self.is_forced_out(*index)) {
                for (_, index) in nodes.into_iter().take(surplus) {
                    self.judged.insert(index);
                    self.surplus.push((index, format!("NodePool {} has more than its {replicas} replicas", pool.name)));
                }
            }
        }
    }

    /// Why a node of a static pool cannot be marked as leaving now.
    pub(super) fn static_obstacle(&mut self, index: usize, pool: &Pool) -> Option<Delay> {
        let (snapshot, node) = (self.snapshot, &self.snapshot.nodes[index]);
        if Some(snapshot.staying_in(pool).count()) > pool.replicas {
            return Some(Delay::Later);
        }
        if !self.has_room_for_replacement(pool) {
            return Some(Delay::Stuck(Obstacle::Other(format!(
                "limits.nodes of NodePool {} leaves no room for a replacement",
                pool.name
            ))));
        }
        let mut choices = match Choices::new(snapshot, &self.daemons, pool) {
            Ok(choices) => choices,
            Err(cause) => return Some(Delay::Stuck(Obstacle::Other(format!("NodePool {}: {cause}", pool.name)))),
        };
        let leaving = Node { stage: Stage::Leaving, ..node.clone() };
        let pods: Vec<&Arc<Pod>> = displaced(&leaving).collect();
        // Pods that no replacement could hold need room elsewhere.
        choices.take(&pods).is_none().then(|| self.simulate(index, None))?
    }

    pub(super) fn has_room_for_replacement(&self, pool: &Pool) -> bool {
        let snapshot = self.snapshot;
        let begun = self.begun.iter().filter(|index| snapshot.nodes[**index].pool_name() == Some(&pool.name)).count();
        static_nodes::room(snapshot, pool) > static_nodes::lacking(snapshot, pool) + begun
    }
}
