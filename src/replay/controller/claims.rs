//! Launches claims, starts their nodes and takes them down.

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::json;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Node, NodeRecord, Snapshot};
use tenon_planner::lifecycle::launch::{self, Supply};
use tenon_planner::lifecycle::startup::{Start, State};
use tenon_planner::lifecycle::termination::{self, Termination};
use tenon_planner::lifecycle::{Cause, Doubt, FreshRead, Step, drain, next_step, registration};
use tenon_planner::readiness::gate::GateChecker;
use tenon_planner::readiness::holds;
use tenon_provider::InstanceState;

use super::Controller;
use crate::world::World;

/// The model's tables never lag.
fn fresh_read(node: &Node) -> FreshRead {
    FreshRead { node: node.record.as_deref().cloned(), pods: node.pods.clone(), instance: Some(InstanceState::Running) }
}

pub(super) fn delete(world: &mut World, node: &Node, claim: &NodeClaim, cause: Cause) -> Result<(), Doubt> {
    let now = world.now;
    cause.confirm(claim, &fresh_read(node), now)?;
    world.edit_claim(claim, |claim| claim.metadata.deletion_timestamp = Some(Time(now)));
    Ok(())
}

/// Ends the holds of these nodes together, and steers to them the pods that they were planned for.
pub(super) fn open(world: &mut World, records: &[&NodeRecord]) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    let snapshot = world.snapshot();
    records.iter().try_for_each(|record| world.write_node(&record.name, &holds::open(record)))?;
    let mut seats = tenon_planner::assign(&snapshot).seats;
    seats.retain(|seat| records.iter().any(|record| record.name == snapshot.nodes[seat.node].name));
    // A pod that spreads may have to wait for one in another zone.
    let mut has_bound = true;
    while std::mem::take(&mut has_bound) {
        for seat in &mut seats {
            let (node, pods) = (&snapshot.nodes[seat.node].name, snapshot.pending[seat.workload].pods.iter());
            let bound = pods.filter(|pod| world.steer(pod, node)).take(seat.count as usize).count();
            seat.count -= bound as u32;
            has_bound |= bound > 0;
        }
    }
    Ok(())
}

impl Controller<'_> {
    pub(super) fn advance_claims(&self, world: &mut World) -> Result<()> {
        let (snapshot, mut states) = (world.snapshot(), Vec::new());
        let (checker, now) = (GateChecker::new(&snapshot, self.config.brief_hold).trusting(), world.now);
        for (node, claim) in snapshot.nodes.iter().filter_map(|node| Some((node, node.claim.as_deref()?))) {
            match (next_step(&checker, node, self.config), node.record.as_deref()) {
                (None, _) if launch::is_due(claim) => launch(world, &snapshot, node, claim)?,
                (Some(Step::AddFinalizer), _) => {
                    world.edit_claim(claim, |claim| claim.finalizers_mut().push(keys::FINALIZER.to_owned()));
                }
                (Some(Step::Register), Some(record)) => {
                    world.write_node(&node.name, &registration::adoption(claim, record).unwrap_or_default())?;
                    world.edit_claim(claim, |it| {
                        registration::record(record, None, it.status.get_or_insert_default(), now)
                    });
                    let mut daemons = snapshot.daemons.iter().filter(|daemon| daemon.lands_on(node, &node.taints));
                    daemons.try_for_each(|daemon| world.run_daemon(daemon, &node.name))?;
                }
                (Some(Step::Start(Start { label: Some(label), .. })), _) => world.write_node(&node.name, &label)?,
                (Some(Step::Start(Start { state, .. })), Some(record)) => {
                    if let State::Passed { hold: Some(hold), .. } = &state {
                        world.write_node(&node.name, hold)?;
                    }
                    states.push((claim, record, state));
                }
                (Some(Step::Delete(cause)), _) => _ = delete(world, node, claim, cause),
                (Some(Step::Terminate), _) => self.take_down(world, node, claim)?,
                // The other steps answer faults and startup taints, which the model does not have.
                _ => {}
            }
        }
        // A node that has started and is still cordoned has no room in the planner's eyes, so none would be steered to.
        let passed = states.iter().filter(|(.., state)| matches!(state, State::Passed { hold: None, .. }));
        open(world, &Vec::from_iter(passed.map(|(_, record, _)| *record)))?;
        for (claim, _, state) in states {
            world.edit_claim(claim, |claim| state.record(claim.status.get_or_insert_default(), now));
        }
        Ok(())
    }

    fn take_down(&self, world: &mut World, node: &Node, claim: &NodeClaim) -> Result<()> {
        let (config, now) = (self.config, world.now);
        let state = Termination { node, claim, attached: Vec::new(), refused: Default::default(), config, now };
        match state.next_step().unwrap_or_else(|| state.after_read(&fresh_read(node))) {
            termination::Step::RecordDeadline(deadline) => world.edit_claim(claim, |claim| {
                claim.annotations_mut().insert(keys::DEADLINE.to_owned(), deadline.to_string());
            }),
            termination::Step::Drain(drain::Step::Taint(write) | drain::Step::LeaveLoadBalancers(write)) => {
                world.write_node(&node.name, &write)?;
            }
            termination::Step::Drain(drain::Step::Remove(removals)) => {
                removals.overdue.iter().chain(&removals.evictions).for_each(|pod| world.evict(pod));
            }
            termination::Step::Wait | termination::Step::ShowVolumes(_) => {}
            termination::Step::AbandonLaunch | termination::Step::Terminate | termination::Step::AwaitEnd => {
                world.terminate(claim);
            }
        }
        Ok(())
    }
}

fn launch(world: &mut World, snapshot: &Snapshot, node: &Node, claim: &NodeClaim) -> Result<()> {
    let with_class = snapshot.pool_of(node).and_then(|pool| Some((pool, pool.class_facts()?)));
    let (pool, class) = with_class.with_context(|| format!("{} has no pool or no class", node.name))?;
    let supply = Supply { class, instance_types: pool.instance_types.clone(), terms: pool.terms.clone() };
    let mut request = supply.request(claim, &snapshot.unavailable);
    if request.offerings.is_empty() {
        world.terminate(claim);
        return Ok(());
    }
    request.labels.extend(claim.expected_labels());
    let instance = world.launch(pool, request, &claim.spec.node.taints)?;
    let mut object = json!(claim);
    json_patch::merge(&mut object, &supply.metadata(claim, &instance));
    let mut launched = NodeClaim::deserialize(object)?;
    supply.record(claim, &instance, launched.status.get_or_insert_default(), world.now);
    world.launched.extend(world.tenants.as_ref().map(|_| (world.now, launched.clone())));
    world.edit_claim(claim, |claim| *claim = launched);
    Ok(())
}
