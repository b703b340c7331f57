//! Everything that the controller would launch now: the nodes that static pools lack, and then those for pods.

use std::sync::Arc;

use tenon_model::{Node, Snapshot};
use tenon_provider::Price;

use crate::commitments;
use crate::lifecycle::claims;
use crate::node_options::static_nodes;
use crate::options::Options;
use crate::plan::{Plan, PlannedNode};
use crate::provision::{self, review};

pub fn forecast(snapshot: &Snapshot, options: Options) -> Plan {
    let mut due = static_nodes::due(snapshot);
    // Files may hold Nodes without their claims.
    for pool in
        snapshot.nodes.iter().filter(|node| node.claim.is_none()).filter_map(|node| review::pool_of(snapshot, node))
    {
        let last = due.iter().rposition(|new| new.planned.pool == snapshot.pool_index(pool));
        last.into_iter().for_each(|last| drop(due.remove(last)));
    }
    if due.is_empty() {
        return provision::plan(snapshot, options);
    }
    let mut later = snapshot.clone();
    for new in &due {
        let (pool, claim) = (&snapshot.pools[new.planned.pool], claims::for_static(snapshot, new));
        let mut node = Node::new(None, Some(Arc::new(claim)), Some(pool));
        node.attach(pool.profile.clone(), Some(pool));
        snapshot.attach_limits.grant(&mut node.allocatable, None, Some(&new.planned.offering.instance_type));
        node.settle(snapshot.now);
        later.nodes.push(node);
    }
    let mut plan = provision::plan(&later, options);
    let bare = |new: &static_nodes::StaticNode| {
        let mut requests = snapshot.pools[new.planned.pool].headroom();
        new.planned.daemons.iter().for_each(|daemon| requests.add(&snapshot.daemons[*daemon].shape.requests));
        PlannedNode { requests, ..new.planned.clone() }
    };
    let mut nodes: Vec<PlannedNode> = due.iter().map(bare).collect();
    for seat in plan.seats.extract_if(.., |seat| seat.node >= snapshot.nodes.len()) {
        let node = &mut nodes[seat.node - snapshot.nodes.len()];
        node.requests.add_times(&snapshot.pending[seat.workload].shape.requests, seat.count.into());
        node.pods.push((seat.workload, seat.count));
    }
    commitments::reprice(snapshot, &mut nodes);
    let price: Price = nodes.iter().map(|node| node.price).sum();
    nodes.append(&mut plan.nodes);
    let with_static = |figure: Price| [figure, price].into_iter().sum();
    Plan { nodes, lower_bound: with_static(plan.lower_bound), greedy_price: with_static(plan.greedy_price), ..plan }
}
