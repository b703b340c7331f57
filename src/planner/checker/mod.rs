//! Vets a plan against its snapshot, in integers. It shares label matching with the planner, and
//! none of the packing, assignment or overhead code.

mod topology;

use std::collections::BTreeMap;

use tenon_model::{NODES, NodeLabels, PodShape, Pool, Snapshot, Stage};
use tenon_provider::{OfferingId, Resources, Taint};

use crate::commitments::{Ledger, Usage};
use crate::node_options::NodeOption;
use crate::plan::{Plan, PlannedNode};

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

/// The first way in which the plan is wrong.
pub fn check(snapshot: &Snapshot, plan: &Plan) -> Result<(), String> {
    check_counts(snapshot, plan)?;
    check_assignments(snapshot, plan)?;
    let mut options = Vec::new();
    let mut previous: Option<&PlannedNode> = None;
    for node in &plan.nodes {
        let pool = snapshot.pools.get(node.pool).ok_or("a node is in no pool")?;
        options.push(check_node(snapshot, plan, pool, node).map_err(|cause| format!("{}: {cause}", node.offering))?);
        // Nodes of one pattern are adjacent and share their alternative types, so those are vetted once.
        let is_repeat = previous.is_some_and(|previous| {
            let shapes = |node: &PlannedNode| {
                node.pods
                    .iter()
                    .map(|(workload, count)| (&snapshot.pending[*workload].shape, *count))
                    .collect::<Vec<_>>()
            };
            (
                previous.pool,
                &previous.labels,
                &previous.instance_types,
                &previous.zones,
                previous.offering.capacity_type,
            ) == (node.pool, &node.labels, &node.instance_types, &node.zones, node.offering.capacity_type)
                && shapes(previous) == shapes(node)
        });
        if !is_repeat {
            check_stand_ins(snapshot, plan, pool, node)?;
        }
        previous = Some(node);
    }
    for (index, pool) in snapshot.pools.iter().enumerate() {
        check_limits(snapshot, pool, plan.nodes.iter().filter(|node| node.pool == index))?;
    }
    check_reservations(snapshot, plan)?;
    check_prices(snapshot, plan, &options)?;
    require!(plan.lower_bound <= plan.price(), "the lower bound is above the price");
    topology::check(snapshot, plan, options)
}

fn check_counts(snapshot: &Snapshot, plan: &Plan) -> Result<(), String> {
    let on_new = plan.nodes.iter().flat_map(|node| node.pods.iter().copied());
    let assigned = plan.seats.iter().map(|assignment| (assignment.workload, assignment.count));
    let unplaced = plan.unplaced.iter().map(|unplaced| (unplaced.workload, unplaced.count));
    let mut totals = vec![0_u64; snapshot.pending.len()];
    for (workload, count) in on_new.chain(assigned).chain(unplaced) {
        *totals.get_mut(workload).ok_or("the plan names an unknown workload")? += u64::from(count);
    }
    for (workload, total) in snapshot.pending.iter().zip(totals) {
        require!(
            total == u64::from(workload.count),
            "{} has {} pods, and the plan accounts for {total}",
            workload.id(),
            workload.count
        );
    }
    Ok(())
}

fn check_assignments(snapshot: &Snapshot, plan: &Plan) -> Result<(), String> {
    let mut by_node: BTreeMap<usize, Vec<(usize, u32)>> = BTreeMap::new();
    plan.seats.iter().for_each(|assignment| {
        by_node.entry(assignment.node).or_default().push((assignment.workload, assignment.count))
    });
    for (index, pods) in by_node {
        let node = snapshot.nodes.get(index).ok_or("an assignment is on an unknown node")?;
        require!(node.stage != Stage::Leaving, "{} is leaving", node.name);
        // Pods that are being deleted may already have been preempted for an assigned pod.
        let staying = node.pods.iter().filter(|pod| pod.deleted_at.is_none());
        let present: Vec<&PodShape> = staying.map(|pod| &*pod.shape).collect();
        check_pods(snapshot, node, &node.taints, &node.allocatable, &present, &pods)
            .map_err(|cause| format!("{}: {cause}", node.name))?;
    }
    Ok(())
}

fn check_node<'a>(
    snapshot: &Snapshot,
    plan: &Plan,
    pool: &'a Pool,
    node: &PlannedNode,
) -> Result<NodeOption<'a>, String> {
    require!(pool.blocker().is_none(), "its pool cannot launch");
    require!(!node.pods.is_empty(), "it has no pods");
    let mut workloads = node.pods.iter().filter_map(|(workload, _)| snapshot.pending.get(*workload));
    require!(
        workloads.all(|workload| snapshot.setback(pool, workload).is_none()),
        "it is for a workload that is backed off"
    );
    require!(!snapshot.unavailable.contains(&node.offering), "it is out of capacity");
    require!(
        pool.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value)),
        "it lacks a label of its pool"
    );
    require!(
        node.instance_types.contains(&node.offering.instance_type) && node.zones.contains(&node.offering.zone),
        "it is not among its own launch options"
    );
    let option = option(pool, node, &node.offering).ok_or("its class does not offer it")?;
    require!(pool.terms.closure(option.instance_type, option.offering).is_none(), "it is closed to its class");
    let daemons = check_new(snapshot, plan, &option, node)?;
    require!(*daemons == *node.daemons, "it lists the wrong daemons");
    Ok(option)
}

fn check_stand_ins(snapshot: &Snapshot, plan: &Plan, pool: &Pool, node: &PlannedNode) -> Result<(), String> {
    for instance_type in node.instance_types.iter().filter_map(|name| pool.instance_type(name)) {
        let offerings = instance_type.offerings.iter();
        for offering in offerings.filter(|offering| {
            offering.capacity_type == node.offering.capacity_type && node.zones.contains(&offering.zone)
        }) {
            let option = NodeOption { pool, labels: node.labels.clone(), instance_type, offering };
            check_new(snapshot, plan, &option, node)
                .map_err(|cause| format!("the stand-in {}: {cause}", instance_type.offering_id(offering)))?;
        }
    }
    Ok(())
}

fn option<'a>(pool: &'a Pool, node: &PlannedNode, id: &OfferingId) -> Option<NodeOption<'a>> {
    let instance_type = pool.instance_type(&id.instance_type)?;
    Some(NodeOption { pool, labels: node.labels.clone(), instance_type, offering: instance_type.offering(id)? })
}

/// Checks a node's pods on one offering, and returns the daemons that would run there.
fn check_new(snapshot: &Snapshot, plan: &Plan, option: &NodeOption, node: &PlannedNode) -> Result<Vec<usize>, String> {
    let pool = option.pool;
    for requirement in &pool.requirements {
        require!(option.satisfies(requirement), "its pool requires {requirement}");
    }
    let is_left_out = |daemon: usize| {
        plan.oversized_daemons.iter().any(|oversized| oversized.daemon == daemon && oversized.pool == node.pool)
    };
    let daemons: Vec<usize> = (0..snapshot.daemons.len())
        .filter(|index| snapshot.daemons[*index].lands_on(option, pool.taints()) && !is_left_out(*index))
        .collect();
    for daemon in daemons.iter().map(|index| &snapshot.daemons[*index]) {
        let mut peers = node.pods.iter().map(|(workload, _)| snapshot.pending[*workload].as_peer());
        require!(
            !peers.any(|peer| daemon.repels(peer, &snapshot.namespaces)),
            "{} repels one of its pods",
            daemon.describe()
        );
    }
    let present: Vec<&PodShape> = daemons.iter().map(|index| &snapshot.daemons[*index].shape).collect();
    let wanted: Resources = node.pods.iter().map(|(workload, _)| &snapshot.pending[*workload].shape.requests).sum();
    let allocatable = &mut snapshot.allocatable_for(option.instance_type, &wanted);
    allocatable.subtract(&pool.headroom());
    require!(
        pool.runtimes().iter().all(|runtime| runtime.runs_on(option.instance_type)),
        "it cannot have its pool's runtimes"
    );
    require!(
        present.iter().map(|shape| &shape.requests).sum::<Resources>().fits_in(allocatable),
        "its daemons do not fit"
    );
    check_pods(snapshot, option, pool.taints(), allocatable, &present, &node.pods)?;
    Ok(daemons)
}

fn check_pods(
    snapshot: &Snapshot,
    node: &impl NodeLabels,
    taints: &[Taint],
    allocatable: &Resources,
    present: &[&PodShape],
    added: &[(usize, u32)],
) -> Result<(), String> {
    let mut totals: BTreeMap<&str, i128> = BTreeMap::new();
    let mut neighbours = present.to_vec();
    for (index, count) in added {
        let (workload, shape) = (&snapshot.pending[*index], &*snapshot.pending[*index].shape);
        require!(*count > 0, "{} is listed with no pods", workload.id());
        require!(shape.blocker.is_none(), "{} cannot be scheduled", workload.id());
        require!(shape.selector.matches(node), "{} does not select it", workload.id());
        require!(shape.volume_selector.matches(node), "{} cannot reach its volumes from it", workload.id());
        require!(shape.repelled_by(taints).is_none(), "{} does not tolerate it", workload.id());
        if !shape.host_ports.is_empty() {
            require!(
                *count == 1 && !neighbours.iter().any(|other| other.shares_a_port_with(shape)),
                "a host port of {} is taken",
                workload.id()
            );
            neighbours.push(shape);
        }
        for (name, amount) in shape.requests.iter() {
            *totals.entry(name).or_default() += i128::from(amount) * i128::from(*count);
        }
    }
    for (name, added) in totals {
        let total = added + present.iter().map(|shape| i128::from(shape.requests.get(name))).sum::<i128>();
        require!(
            total <= i128::from(allocatable.get(name)),
            "its pods need {name} {total} of {}",
            allocatable.get(name)
        );
    }
    Ok(())
}

/// Each new node is charged its largest alternative type. A pool that is already over a limit may stay so.
fn check_limits<'a>(
    snapshot: &Snapshot,
    pool: &Pool,
    nodes: impl Iterator<Item = &'a PlannedNode> + Clone,
) -> Result<(), String> {
    for (name, limit) in &pool.limits {
        let amount = |capacity: &Resources| i128::from(if name == NODES { 1 } else { capacity.get(name) });
        let capacities: BTreeMap<&String, i128> =
            pool.instance_types.iter().map(|known| (&known.name, amount(&known.capacity))).collect();
        let largest = |node: &PlannedNode| {
            node.instance_types.iter().filter_map(|name| capacities.get(name).copied()).max().unwrap_or(0)
        };
        let added: i128 = nodes.clone().map(largest).sum();
        let staying = snapshot.staying_in(pool);
        let existing: i128 = staying.map(|node| amount(&node.capacity)).sum();
        require!(
            added == 0 || added + existing <= i128::from(*limit),
            "NodePool {} would exceed its limit on {name}",
            pool.name
        );
    }
    Ok(())
}

fn check_prices(snapshot: &Snapshot, plan: &Plan, options: &[NodeOption]) -> Result<(), String> {
    let usages: Vec<Usage> = options.iter().map(|it| Usage::new(snapshot, it.instance_type, it.offering)).collect();
    for (node, price) in plan.nodes.iter().zip(Ledger::new(snapshot).charge(&usages)) {
        require!(price == node.price, "{}: its price is {price}, not {}", node.offering, node.price);
    }
    Ok(())
}

fn check_reservations(snapshot: &Snapshot, plan: &Plan) -> Result<(), String> {
    let mut added: BTreeMap<&str, (usize, &Pool)> = BTreeMap::new();
    for (id, node) in plan.nodes.iter().filter_map(|node| Some((node.offering.variant().reservation?, node))) {
        added.entry(id).or_insert((0, &snapshot.pools[node.pool])).0 += 1;
    }
    for (id, (added, pool)) in added {
        let offerings = snapshot.nodes.iter().filter_map(|node| node.offering());
        let existing = offerings.filter(|offering| offering.variant().reservation == Some(id)).count();
        let places = pool.terms.placement.reservations.get(id).map_or(0, |places| places.count as usize);
        require!(existing + added <= places, "the reservation {id} has only {places} places");
    }
    Ok(())
}
