//! Searches for moves, marks nodes and evicts their pods.

use std::time::Instant;

use anyhow::Result;
use tenon_model::Node;
use tenon_planner::disruption::{self, Reason, Settings, Step, marks, surge, verdicts};
use tenon_planner::lifecycle::{self, Cause};

use super::{Controller, claims};
use crate::world::World;

impl Controller<'_> {
    pub(super) fn consolidate(&mut self, world: &mut World) {
        let (snapshot, now) = (world.snapshot(), self.instant(world));
        if now < self.next_search || !self.pace.is_due(&snapshot, self.config, now) {
            return;
        }
        let (started, findings) = (Instant::now(), self.search.resume(&snapshot, self.config));
        // With no time limit a replay is the same on every machine.
        let took = started.elapsed().min(self.config.planner.time_limit * 2);
        self.pace.after_search(&findings, took, snapshot.nodes.len(), self.config, now);
        // They decide nothing, and only a rehearsal shows them.
        self.kept.extend(findings.kept.into_iter().filter(|_| world.tenants.is_some()));
        let Some(found) = findings.found else {
            self.next_search = now + self.rests.search;
            return;
        };
        let nodes = found.nodes_in(&snapshot, Settings::of(self.config)).unwrap_or_default();
        let leaving: Vec<_> = nodes.iter().flat_map(|node| &node.claim).collect();
        let Some(id) = leaving.first().map(|claim| marks::move_id(claim, world.now)) else { return };
        for claim in leaving {
            world.edit_claim(claim, |it| marks::begin(it, &id, Reason::Underutilized, &found.describe(), snapshot.now));
        }
        lifecycle::claims::for_move(&found, &id).into_iter().for_each(|claim| world.create_claim(claim));
    }

    /// Returns whether it took a step. Only a routine pass records verdicts. Rounds of drift and repair go by them,
    /// but a load has neither, and every pass of a rehearsal is routine.
    pub(super) fn disrupt(&mut self, world: &mut World, is_routine: bool) -> Result<bool> {
        let snapshot = world.snapshot();
        let judgement = disruption::judge(&snapshot, self.config);
        let updates = is_routine.then(|| verdicts::updates(&snapshot, &judgement, &mut self.kept));
        for (claim, edited) in updates.into_iter().flatten() {
            world.edit_claim(&claim, |claim| *claim = edited);
        }
        let before = world.version();
        for (node, write) in snapshot.nodes.iter().filter_map(|node| Some((node, marks::taint(node, snapshot.now)?))) {
            world.write_node(&node.name, &write)?;
        }
        for (node, why) in judgement.surplus.iter().map(|(index, why)| (&snapshot.nodes[*index], why)) {
            node.claim.iter().for_each(|claim| _ = claims::delete(world, node, claim, Cause::Surplus(why.clone())));
        }
        let (steps, wave) = (&judgement.decisions.steps, &judgement.decisions.wave);
        let (draining, others): (Vec<_>, Vec<_>) = steps.iter().partition(|(_, step)| *step == Step::Evict);
        others.iter().try_for_each(|(index, step)| self.take(world, &snapshot.nodes[*index], step))?;
        let opens = wave.opens.iter().filter_map(|index| snapshot.nodes[*index].record.as_deref());
        claims::open(world, &opens.collect::<Vec<_>>())?;
        if draining.iter().all(|(index, _)| snapshot.nodes[*index].is_closed_for_move()) {
            draining.iter().try_for_each(|(index, step)| self.take(world, &snapshot.nodes[*index], step))?;
            wave.pods.iter().for_each(|pod| world.evict(pod));
            let now = world.now;
            judgement.surge.set_aside.iter().try_for_each(|pod| world.relabel(pod, &surge::aside_labels(pod, now)))?;
        }
        judgement
            .surge
            .restore
            .iter()
            .try_for_each(|pod| world.relabel(pod, &surge::restored_labels(pod.set_aside_from())))?;
        Ok(world.version() != before)
    }

    fn take(&self, world: &mut World, node: &Node, step: &Step) -> Result<()> {
        let Some(claim) = node.claim.as_ref().filter(|_| !matches!(step, Step::Report(_))) else { return Ok(()) };
        let doubt = Cause::of_step(node, step).and_then(|cause| claims::delete(world, node, claim, cause).err());
        let Some(step) = doubt.map_or(Some(step.clone()), |doubt| doubt.next_step(node)) else { return Ok(()) };
        let now = world.now;
        world.edit_claim(claim, |claim| marks::apply(claim, &step, Settings::of(self.config), now));
        match (&step, &node.record) {
            (Step::Open, Some(record)) => claims::open(world, &[record]),
            (_, Some(record)) => world.write_node(&node.name, &marks::holds(record, &step)),
            (_, None) => Ok(()),
        }
    }
}
