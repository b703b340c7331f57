//! Plans for the pods of one set of nodes, and judges the answer.

use std::collections::HashSet;

use tenon_api::{Operator, Requirement, duration, keys};
use tenon_model::{Node, Pool, Snapshot, Stage, Workload, buffer};
use tenon_provider::{CapacityType, InstanceType, Offering, Price, labels};

use super::sets::Set;
use super::{Move, buffer_room, digest, last_movers};
use crate::disruption::obstacle::Obstacle;
use crate::disruption::{Policy, blocker, domains, drifted, limit};
use crate::options::Options;
use crate::plan::{Plan, PlannedNode};
use crate::provision::pack::variety::Shortfall;
use crate::provision::{assign, buffers, plan_below};
use crate::{commitments, cost};

/// With fewer types to choose from, one spot node would be traded for a cheaper one that is sooner interrupted.
const SPOT_TO_SPOT_TYPES: u8 = 15;

pub struct Trial {
    pub plan: Plan,
    /// What it saves beyond what it must.
    pub gain: i64,
    /// The most that any plan could gain.
    pub best_case: i64,
}

/// A copy of the cluster that sets of nodes are taken out of and put back into.
pub struct Simulation {
    snapshot: Snapshot,
    /// The pending pods that have no room.
    waiting: Vec<Workload>,
    spot_to_spot: bool,
}

/// A node that is about to go, or whose own pods have not settled, is not counted on for room. While demand
/// follows a trend few ever settle, so then only a spare one has to.
fn takes_pods(snapshot: &Snapshot, node: &Node) -> bool {
    let Some(pool) = snapshot.pool_of(node) else { return node.is_open() };
    let is_excused = || !node.is_spare() && pool.demand.trend(snapshot.now).is_some();
    node.is_open()
        && node.claim.as_ref().is_some_and(|claim| !claim.is(keys::DRIFTED))
        && pool.empty_after.is_none_or(|wait| {
            node.workload_pods().next().is_some()
                && (is_excused() || duration::has_passed(wait, node.quiet_since(), snapshot.now))
        })
}

/// Changes with whatever could change a trial's answer, apart from the set itself.
pub fn digest_of(snapshot: &Snapshot) -> u64 {
    let rooms = snapshot
        .nodes
        .iter()
        .map(|node| digest((&node.name, node.free(), takes_pods(snapshot, node), node.taints.len())));
    let pools = snapshot.pools.iter().map(|pool| {
        let offerings = pool
            .instance_types
            .iter()
            .flat_map(|known| known.offerings.iter().map(|offering| offering.price.0 ^ known.allocatable.memory));
        digest((
            &pool.name,
            pool.source.metadata.generation,
            pool.blocker(),
            pool.headroom(),
            pool.guesses().prices.len(),
            format!(
                "{:?}",
                (&pool.terms.placement, pool.terms.refused.len(), &pool.terms.closed_zones, &pool.terms.shifted_zones)
            ),
            pool.commitments.iter().map(|it| digest(format!("{it:?}"))).fold(0, u64::wrapping_add),
            pool.history.setbacks.values().filter(|setback| snapshot.now < setback.backoff.until).count(),
            offerings.fold(0, i64::wrapping_add),
        ))
    });
    let daemons = snapshot.daemons.iter().map(|daemon| digest(&daemon.shape));
    let pending = snapshot.pending.iter().map(|workload| digest((&workload.shape.requests, workload.count)));
    digest((rooms.chain(pools).chain(daemons).chain(pending).collect::<Vec<_>>(), &snapshot.unavailable))
}

impl Simulation {
    /// The pods that are pending already keep their room. Those of buffers join each trial.
    pub fn new(cluster: &Snapshot, policy: &Policy) -> Self {
        let mut snapshot = cluster.clone();
        let assignments = assign::assign(cluster);
        let (homes, seated) = (buffers::homes_in(cluster, &assignments), buffers::seated(cluster, &assignments));
        let unseated =
            cluster.pending.iter().zip(assignments.standing).filter(|(it, standing)| *standing > 0 && !it.is_buffer());
        let waiting = unseated.map(|(workload, _)| workload.clone()).collect();
        for assignment in assignments.seats.into_iter().filter(|seat| !cluster.pending[seat.workload].is_buffer()) {
            let requests = &cluster.pending[assignment.workload].shape.requests;
            snapshot.nodes[assignment.node].allocatable.add_times(requests, -i64::from(assignment.count));
        }
        snapshot.pending = seated;
        // A saving cannot rest on an estimate.
        snapshot.unavailable.extend(cluster.pools.iter().flat_map(|pool| pool.guesses().prices.iter().cloned()));
        // Just after an edit, their claims do not say so yet.
        let outdated: HashSet<usize> = drifted(cluster).into_iter().map(|(index, _)| index).collect();
        let nodes = snapshot.nodes.iter_mut().enumerate();
        for (index, node) in nodes.filter(|(index, node)| outdated.contains(index) || !takes_pods(cluster, node)) {
            match homes.contains(&index) {
                true => node.taints.push(buffer::only_buffers()),
                false => node.allocatable.pods = 0,
            }
        }
        Self { snapshot, waiting, spot_to_spot: policy.spot_to_spot }
    }

    fn without<T>(&mut self, set: &Set, look: impl FnOnce(&Self) -> T) -> T {
        set.members.iter().for_each(|member| self.snapshot.set_leaving(member.node));
        let seen = look(self);
        set.members.iter().for_each(|member| self.snapshot.nodes[member.node].stage = Stage::Serving);
        self.snapshot.pending.retain(Workload::is_buffer);
        seen
    }

    /// `Err` says why the set cannot go at any price.
    pub fn try_out(&mut self, set: &Set, options: Options) -> Result<Trial, Obstacle> {
        let trial = self.plan_for(set, options)?;
        let is_narrow =
            |node: &PlannedNode| is_spot_to_spot(set, node) && node.instance_types.len() < SPOT_TO_SPOT_TYPES.into();
        if set.members.len() > 1 || trial.gain <= 0 || !trial.plan.nodes.iter().any(is_narrow) {
            return Ok(trial);
        }
        let variety = Requirement {
            min_values: Some(SPOT_TO_SPOT_TYPES),
            ..Requirement::new(labels::INSTANCE_TYPE, Operator::Exists, [""; 0])
        };
        self.snapshot.pools.iter_mut().for_each(|pool| pool.requirements.push(variety.clone()));
        let varied = self.plan_for(set, Options { strict_min_values: true, ..options });
        self.snapshot.pools.iter_mut().for_each(|pool| drop(pool.requirements.pop()));
        varied.map_err(|_| {
            Obstacle::Other(format!("fewer than {SPOT_TO_SPOT_TYPES} cheaper spot types could hold its pods"))
        })
    }

    fn plan_for(&mut self, set: &Set, options: Options) -> Result<Trial, Obstacle> {
        self.without(set, |Self { snapshot, waiting, spot_to_spot }| {
            let mut nodes = set.members.iter().map(|member| &snapshot.nodes[member.node]);
            // A PDB may spare what each node ends by itself, and not what all of them do.
            if let Some(blocker) =
                nodes.clone().filter(|_| set.members.len() > 1).find_map(|node| blocker(snapshot, node))
            {
                return Err(Obstacle::Blocked(blocker));
            }
            let allowance = set.members.iter().map(|member| member.allowance).sum::<i64>() - prepaid(snapshot, set);
            if allowance <= 0 {
                return Err(Obstacle::other("a commitment pays for it, and would go unused"));
            }
            let mut plan = plan_below(snapshot, options, Price(allowance));
            let needs_new_nodes = !plan.nodes.is_empty() || !plan.unplaced.is_empty();
            if needs_new_nodes && set.members.iter().any(|member| member.is_price_guessed) {
                return Err(Obstacle::other("its price is an estimate, and its pods do not fit in free room"));
            }
            if let Some(unplaced) = plan.unplaced.first() {
                return Err(Obstacle::unplaced(snapshot, unplaced));
            }
            let gain = allowance - plan.nodes.iter().map(|node| cost::of_node(node.price, options)).sum::<i64>();
            let best_case = allowance - plan.lower_bound.0;
            let hazard = || {
                limit::rival(snapshot, &plan, waiting.iter())
                    .or_else(|| last_movers::crowded_out(snapshot, &plan))
                    .or_else(|| nodes.find_map(|node| domains::deadlock(snapshot, &plan, node)))
            };
            if let Some(obstacle) = (gain > 0).then(hazard).flatten() {
                return Err(obstacle);
            }
            let refill = if gain > 0 { buffer_room::refill_cost(snapshot, &plan, options) } else { 0 };
            if refill >= gain.max(1) {
                return Err(Obstacle::other(
                    "its pods would take a buffer's room, and a node for that costs the saving",
                ));
            }
            let gain = gain - refill;
            if best_case > 0 && !spot_to_spot && plan.nodes.iter().any(|node| is_spot_to_spot(set, node)) {
                return Err(Obstacle::other(
                    "replacing it with other spot nodes needs the feature gate SpotToSpotConsolidation",
                ));
            }
            // The saving must hold whichever alternative types are launched, so they share out the gain.
            let stretch = 1.0 + gain as f64 / plan.price().0.max(1) as f64;
            for node in plan.nodes.iter_mut().filter(|_| gain > 0) {
                keep_cheaper(
                    node,
                    &snapshot.pools[node.pool],
                    Price((node.price.0 as f64 * stretch) as i64).max(node.price),
                )?;
            }
            Ok(Trial { plan, gain, best_case })
        })
    }

    pub fn adopt(&mut self, set: &Set, trial: Trial) -> Move {
        Move {
            snapshot: self.without(set, |simulation| simulation.snapshot.clone()),
            nodes: set.members.iter().map(|member| member.node).collect(),
            plan: trial.plan,
            price: Price(
                set.members.iter().map(|member| member.price).sum::<i64>()
                    - self.without(set, |it| prepaid(&it.snapshot, set)),
            ),
        }
    }
}

/// The part of a leaving set's price that would still be paid without it.
fn prepaid(snapshot: &Snapshot, set: &Set) -> i64 {
    if commitments::all(snapshot).is_empty() {
        return 0;
    }
    let nodes: Vec<&Node> = set.members.iter().map(|member| &snapshot.nodes[member.node]).collect();
    let listed: Price = nodes.iter().filter_map(|node| snapshot.price_of(node)).sum();
    listed.0 - commitments::added_by(snapshot, &nodes, |_| true).0
}

fn is_spot_to_spot(set: &Set, node: &PlannedNode) -> bool {
    node.offering.capacity_type == CapacityType::Spot
        && set.members.iter().all(|member| member.capacity_type == CapacityType::Spot)
}

/// Drops the zones and alternative types in which the node would cost more than `most`.
fn keep_cheaper<'a>(node: &mut PlannedNode, pool: &'a Pool, most: Price) -> Result<(), Obstacle> {
    let capacity_type = node.offering.capacity_type;
    let Some((planned, bought)) = pool.nearest_offering(&node.offering) else { return Ok(()) };
    // What a commitment pays of the planned offering, it would of another that it covers.
    let covers = |known, offering| pool.commitments.iter().map(move |it| it.usage(known, offering).is_some());
    let costs = |known, offering: &'a Offering| match covers(known, offering).eq(covers(planned, bought)) {
        true => Price(offering.price.0 - (bought.price.0 - node.price.0)),
        false => offering.price,
    };
    let is_cheap = |known: &'a InstanceType, zone: &String| {
        let mut there = known.offerings.iter().filter(|it| it.zone == *zone && it.capacity_type == capacity_type);
        there.all(|offering| costs(known, offering) <= most)
    };
    node.zones = node.zones.iter().filter(|zone| is_cheap(planned, zone)).cloned().collect();
    let types = node.instance_types.iter().filter_map(|name| pool.instance_type(name));
    let types: Vec<&InstanceType> = types.filter(|known| node.zones.iter().all(|zone| is_cheap(known, zone))).collect();
    let mut shortfall = Shortfall::beside(pool, planned);
    types.iter().for_each(|known| _ = shortfall.add(known));
    node.instance_types = types.iter().map(|known| known.name.clone()).collect();
    match shortfall.unmet() {
        Some((key, least)) => Err(Obstacle::Other(format!(
            "the cheaper types fall short of the {least} values of {key} that minValues asks for"
        ))),
        None => Ok(()),
    }
}
