//! The driver's part for moves.

use std::sync::Arc;

use tenon_model::{Node, Pod, Snapshot, Stage};
use tenon_planner::disruption::{self, Reason, Settings, Step, Wave, marks, verdicts, waves};
use tenon_planner::lifecycle::{Cause, claims};
use tenon_planner::{Edit, NodeWrite, attrition};

use super::driver::{Driver, Outcome};

impl Driver {
    pub fn consolidate(&mut self) -> Outcome {
        let snapshot = self.snapshot();
        let findings = self.search.resume(&snapshot, &self.config);
        self.is_exhausted = findings.is_exhausted;
        self.kept.extend(findings.kept);
        let Some(found) = findings.found else { return Ok(()) };
        assert!(found.plan.price() < found.price);
        let nodes =
            found.nodes_in(&snapshot, Settings::of(&self.config)).expect("a move was out of date on its own snapshot");
        let id = marks::move_id(nodes[0].claim.as_ref().unwrap(), snapshot.now);
        for claim in nodes.iter().flat_map(|node| &node.claim) {
            self.save(claim, |claim| marks::begin(claim, &id, Reason::Underutilized, &found.describe(), snapshot.now))?;
        }
        self.check_budget(Reason::Underutilized);
        self.tally.moves += 1;
        claims::for_move(&found, &id).into_iter().try_for_each(|claim| self.create(&snapshot, claim))
    }

    pub fn disrupt(&mut self) {
        let snapshot = self.snapshot();
        let judgement = disruption::judge(&snapshot, &self.config);
        let mut draining = Vec::new();
        let mut busy = Vec::new();
        for (index, node) in snapshot.nodes.iter().enumerate() {
            if let Some((write, record)) = marks::taint(node, snapshot.now).zip(node.record.as_ref()) {
                self.write_node(record, &write).ok();
                busy.push(index);
            }
        }
        for (claim, why) in
            judgement.surplus.iter().filter_map(|(at, why)| Some((snapshot.nodes[*at].claim.as_ref()?, why)))
        {
            let deletion = self.confirm(claim, Cause::Surplus(why.clone())).unwrap();
            self.tally.scaled_down += usize::from(self.delete_claim(claim, &deletion).is_ok());
        }
        for (index, step) in &judgement.decisions.steps {
            match step {
                Step::Report(_) => {}
                Step::Evict => draining.push(&snapshot.nodes[*index]),
                Step::Begin(..) | Step::MakeRoom(..) | Step::Force(_) => _ = self.take(&snapshot.nodes[*index], step),
                // A node has one task at a time.
                _ if busy.contains(index) => {}
                _ => _ = self.take(&snapshot.nodes[*index], step),
            }
        }
        for (claim, edited) in verdicts::updates(&snapshot, &judgement, &mut self.kept) {
            self.save(&claim, |claim| *claim = edited).ok();
        }
        judgement.surge.restore.iter().try_for_each(|pod| self.set_aside(pod, false)).ok();
        self.run_wave(&snapshot, &draining, &judgement.decisions.wave, &judgement.surge.set_aside).ok();
    }

    fn set_aside(&mut self, pod: &Pod, is_aside: bool) -> Outcome {
        self.may_write()?;
        let is_due = |real: &&mut super::kubernetes::Pod| real.ends.is_none() && real.aside.is_some() != is_aside;
        if let Some(real) = self.world.pods.get_mut(&pod.name).filter(is_due) {
            real.aside = is_aside.then_some(self.world.now);
            *(if is_aside { &mut self.tally.set_aside } else { &mut self.tally.restored }) += 1;
            if is_aside {
                self.tables.cluster.observations.note_eviction(pod, self.world.now);
            }
        }
        Ok(())
    }

    pub fn wear_down(&mut self) -> Outcome {
        let snapshot = self.snapshot();
        let writes = attrition::next_writes(&snapshot, &self.tables.cluster.deletion_costs, &self.config, |_| true);
        let may_mark = self.config.policy.report_only.is_empty();
        for (index, write) in &writes.nodes {
            let record = snapshot.nodes[*index].record.as_ref().unwrap();
            let is_mark = write.edits.iter().any(|edit| matches!(edit, Edit::AddTaint(_)));
            assert!(may_mark || !is_mark, "{} was tainted under --report-only", record.name);
            self.tally.spare_taints += usize::from(self.write_node(record, write).is_ok() && is_mark);
        }
        for (pod, cost) in &writes.pods {
            assert!(may_mark || cost.is_none(), "{} got a cost under --report-only", pod.name);
            self.may_write()?;
            self.world.pods.get_mut(&pod.name).into_iter().for_each(|real| real.deletion_cost = *cost);
            self.tally.deletion_costs += 1;
        }
        Ok(())
    }

    fn mark(&mut self, node: &Node, step: &Step) -> Outcome {
        let (settings, now) = (Settings::of(&self.config), self.world.now);
        self.save(node.claim.as_ref().unwrap(), |claim| marks::apply(claim, step, settings, now)).map(drop)
    }

    fn take(&mut self, node: &Node, step: &Step) -> Outcome {
        let claim = node.claim.as_ref().unwrap();
        if let Some(cause) = Cause::of_step(node, step) {
            return match self.confirm(claim, cause) {
                Ok(deletion) => self.mark(node, step).and_then(|()| self.delete_claim(claim, &deletion)),
                Err(doubt) => doubt.next_step(node).map_or(Ok(()), |step| self.mark(node, &step)),
            };
        }
        self.mark(node, step)?;
        match (step, &node.record) {
            (Step::Begin(reason, _), _) if claim.expires().is_none_or(|expires| self.world.now < expires) => {
                self.check_budget(*reason)
            }
            (Step::Begin(..), _) => self.check_overdue(),
            (Step::MakeRoom(..), _) => self.check_budget(Reason::DaemonRepair),
            (Step::Open, Some(record)) => self.open(record)?,
            (_, Some(record)) => self.write_node(record, &marks::holds(record, step))?,
            (_, None) => {}
        }
        Ok(())
    }

    fn run_wave(&mut self, snapshot: &Snapshot, draining: &[&Node], wave: &Wave, aside: &[Arc<Pod>]) -> Outcome {
        wave.opens.iter().flat_map(|index| &snapshot.nodes[*index].record).try_for_each(|record| self.open(record))?;
        let has_any = |node: &Node, pods: &[Arc<Pod>]| pods.iter().any(|pod| pod.node.as_ref() == Some(&node.name));
        let pods = [wave.pods.as_slice(), aside].concat();
        let is_clear = |node: &&Node| {
            node.is_closed_for_move() && (!has_any(node, &pods) || waves::is_as_seen(node, &self.pods_on(&node.name)))
        };
        if pods.is_empty() || !draining.iter().all(is_clear) {
            return Ok(());
        }
        draining.iter().try_for_each(|node| self.mark(node, &Step::Evict))?;
        let leaving = draining.iter().filter(|node| node.stage == Stage::Leaving && has_any(node, &wave.pods));
        for record in leaving.filter_map(|node| node.record.as_deref()) {
            self.write_node(record, &NodeWrite::leaving_load_balancers(record))?;
        }
        // Pods that a drain has just evicted may rightly wait.
        self.world.run_controllers();
        let waiting = self.waiting_pods();
        for pod in &wave.pods {
            self.check_voluntary_eviction(&pod.name);
            assert!(self.evict(pod)? || self.lags(), "{} was evicted against its PDB", pod.name);
        }
        aside.iter().try_for_each(|pod| self.set_aside(pod, true))?;
        self.world.run_controllers();
        self.world.run_scheduler();
        assert!(
            waiting > 0 || self.waiting_pods() == 0 || self.lags(),
            "a pod was evicted with no room for its successor: {:?}\n{}",
            Vec::from_iter(pods.iter().map(|pod| &pod.name)),
            self.world
        );
        Ok(())
    }
}
