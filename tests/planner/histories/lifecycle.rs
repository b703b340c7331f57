//! The driver's part for claims: launching, starting, terminating, and the sweep for orphans.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, keys, with_finalizer};
use tenon_model::{Node, NodeRecord, Snapshot};
use tenon_planner::Plan;
use tenon_planner::lifecycle::launch::{self, Setback, Supply};
use tenon_planner::lifecycle::orphans::{self, Collection, Loss};
use tenon_planner::lifecycle::startup::{Start, State};
use tenon_planner::lifecycle::termination::{self, Ending, Termination};
use tenon_planner::lifecycle::{
    Cause, Deletion, Doubt, Step, backoff, claimless, claims, drain, interruption, next_step, registration, useless,
};
use tenon_planner::node_options::static_nodes;
use tenon_planner::provision::look_ahead;
use tenon_planner::readiness::gate::GateChecker;
use tenon_planner::readiness::guard::{self, RebootGuard};
use tenon_planner::readiness::{guard_writes, holds};
use tenon_provider::{Instance, NoticeKind, OfferingId, ProviderError};

use super::driver::{Driver, Outcome};
use super::kubernetes::{Kind, typed};

const AVOID_FOR: Duration = Duration::from_secs(180);

impl Driver {
    pub fn provision(&mut self) {
        let snapshot = self.snapshot();
        self.tables.cluster.observations.edit_launches(|history| backoff::review(history, &snapshot));
        let snapshot = self.snapshot();
        for new in static_nodes::due(&snapshot) {
            self.tally.static_replacements += usize::from(new.replaces.is_some());
            self.create(&snapshot, claims::for_static(&snapshot, &new)).ok();
        }
        let (snapshot, mut plan) = loop {
            let snapshot = self.snapshot();
            if snapshot.pending.is_empty() {
                return;
            }
            let plan = tenon_planner::plan(&snapshot, self.config.planner);
            assert_eq!(plan.rejected, [""; 0]);
            if !self.learn(&snapshot, &plan) {
                break (snapshot, plan);
            }
        };
        let growths = look_ahead::enlarge(&snapshot, &mut plan, &self.config);
        self.tally.enlarged += growths.len();
        for (node, claim) in plan.nodes.iter().zip(claims::for_plan(&snapshot, &plan, &growths)) {
            let is_extra =
                claims::origins(&snapshot, node).iter().any(|old| old.disruption_reason() == Some("Underutilized"));
            self.tally.extra_launches += usize::from(is_extra);
            self.create(&snapshot, claim).ok();
        }
    }

    /// Returns whether the plan is out of date.
    fn learn(&mut self, snapshot: &Snapshot, plan: &Plan) -> bool {
        let (config, found, mut is_stale) = (&self.config, useless::find(snapshot, plan, &self.config), false);
        self.tally.useless_nodes += found.len();
        self.tables.cluster.observations.edit_launches(|history| {
            is_stale = useless::watch_unbound(history, snapshot, plan, config);
            for it in found {
                let (node, workload) = (&snapshot.nodes[it.node], snapshot.pending[it.workload].id());
                is_stale |= backoff::after_useless(history, snapshot, node, &workload, "in vain", config);
            }
        });
        is_stale
    }

    pub fn create(&mut self, snapshot: &Snapshot, mut claim: NodeClaim) -> Outcome {
        self.may_write()?;
        self.serial += 1;
        claim.metadata.name = Some(format!("claim-{:04}", self.serial));
        (claim.metadata.uid, claim.metadata.creation_timestamp) =
            (claim.metadata.name.clone(), Some(Time(self.world.now)));
        self.tables.keep_claim(self.world.store_claim(claim));
        self.check_limit(snapshot);
        Ok(())
    }

    pub fn advance_claims(&mut self) {
        let snapshot = self.snapshot();
        let checker = GateChecker::new(&snapshot, self.config.brief_hold);
        for (node, claim) in snapshot.nodes.iter().filter_map(|node| Some((node, &**node.claim.as_ref()?))) {
            let outcome = match (next_step(&checker, node, &self.config), node.record.as_deref()) {
                (Some(Step::AddFinalizer), _) => self.set_finalizer(claim, true),
                (Some(Step::Register), Some(record)) => self.register(claim, record),
                (Some(Step::Start(start)), Some(record)) => self.start(claim, record, start),
                (Some(Step::LetIn(write, _)), Some(record)) => {
                    self.tally.let_in += 1;
                    self.write_node(record, &write)
                }
                (Some(Step::HoldAgain(write)), Some(record)) => self.write_node(record, &write),
                (Some(Step::OpenWithout(_)), Some(record)) => self.open(record),
                (Some(Step::Delete(cause)), _) => self.delete_if_confirmed(claim, cause),
                (Some(Step::Terminate), _) => self.take_down(node, claim),
                (None, _) if launch::is_due(claim) => self.launch(&snapshot, claim),
                _ => Ok(()),
            };
            outcome.ok();
        }
        snapshot.nodes.iter().filter_map(claimless::due).for_each(|id| _ = self.take_down_claimless(id));
    }

    fn take_down_claimless(&mut self, id: &str) -> Outcome {
        let (fresh, now) = (self.read_afresh(Some(id)), self.world.now);
        let Some(node) = &fresh.node else { return Ok(()) };
        if let Some(step) = claimless::drain(&fresh, Default::default(), now) {
            return self.drain(node, step);
        }
        match claimless::ending(id, &self.cloud.list(now), self.world.claims.values()) {
            Ending::Terminate => self.terminate(id),
            Ending::Wait => Ok(()),
            Ending::Finish => self.remove_node(node),
        }
    }

    fn set_finalizer(&mut self, claim: &NodeClaim, is_present: bool) -> Outcome {
        self.save(claim, |claim| {
            *claim.finalizers_mut() = with_finalizer(claim.finalizers(), keys::FINALIZER, is_present)
        })
        .map(drop)
    }

    fn launch(&mut self, snapshot: &Snapshot, claim: &NodeClaim) -> Outcome {
        let (pool, now, uid) = (&snapshot.pools[0], self.world.now, claim.uid().unwrap());
        let class = self.tables.cluster.classes.index().of("default").unwrap().clone();
        let supply = Supply { class, instance_types: pool.instance_types.clone(), terms: pool.terms.clone() };
        let request = supply.request(claim, &snapshot.unavailable);
        if request.offerings.is_empty() {
            return self.delete_claim(claim, &supply.dead_end(claim));
        }
        self.may_write()?;
        let earlier = self.cloud.machines.values().find(|machine| machine.instance.claim_uid == uid);
        let in_stock = request.offerings.iter().find(|id| !self.cloud.sold_out.contains(&id.instance_type));
        let instance = match (earlier, in_stock) {
            (Some(machine), _) => machine.instance.clone(),
            (None, _) if self.cloud.refuses => {
                return self.set_back(&supply, claim, &ProviderError::Refused("denied".into()));
            }
            (None, None) => {
                request.offerings.iter().for_each(|id| self.tables.cluster.avoid(id.clone(), now + AVOID_FOR));
                let problem = ProviderError::NoCapacity { offerings: request.offerings, message: "sold out".into() };
                return self.set_back(&supply, claim, &problem);
            }
            (None, Some(id)) => {
                self.tally.launches += 1;
                let known = pool.instance_type(&id.instance_type).unwrap();
                self.cloud.launch(&uid, (known, known.offering(id).unwrap()), request.labels, request.taints, now)
            }
        };
        let claim = self.amend(claim, |stored| {
            let mut object = json!(stored);
            json_patch::merge(&mut object, &supply.metadata(claim, &instance));
            *stored = typed(object);
        })?;
        self.save(&claim, |edited| supply.record(&claim, &instance, edited.status.get_or_insert_default(), now))
            .map(drop)
    }

    fn set_back(&mut self, supply: &Supply, claim: &NodeClaim, problem: &ProviderError) -> Outcome {
        let unavailable: BTreeSet<OfferingId> =
            self.tables.cluster.observations.unavailable(self.world.now).cloned().collect();
        match supply.setback(claim, Some(problem), &unavailable) {
            Setback::Delete(deletion) => self.delete_claim(claim, &deletion),
            _ => Ok(()),
        }
    }

    fn register(&mut self, claim: &NodeClaim, record: &NodeRecord) -> Outcome {
        let now = self.world.now;
        self.write_node(record, &registration::adoption(claim, record).unwrap_or_default())?;
        self.save(claim, |claim| registration::record(record, None, claim.status.get_or_insert_default(), now))
            .map(drop)
    }

    fn start(&mut self, claim: &NodeClaim, record: &NodeRecord, start: Start) -> Outcome {
        match (&start.label, &start.state) {
            (Some(label), _) => return self.write_node(record, label),
            (None, State::Passed { hold: Some(hold), .. }) => self.write_node(record, hold)?,
            (None, State::Passed { .. }) => self.open(record)?,
            (None, State::Waiting { .. }) => {}
        }
        let now = self.world.now;
        self.save(claim, |claim| start.state.record(claim.status.get_or_insert_default(), now)).map(drop)
    }

    /// Nominations keep a node's room for the pending pods that are planned for it.
    pub fn open(&mut self, record: &NodeRecord) -> Outcome {
        let snapshot = self.snapshot();
        let assignments = tenon_planner::assign(&snapshot).seats;
        self.write_node(record, &holds::open(record))?;
        let is_open = self
            .world
            .nodes
            .get(&record.name)
            .is_some_and(|node| holds::would_open(record) && node.hard_taints().next().is_none());
        for assignment in assignments.iter().filter(|it| is_open && snapshot.nodes[it.node].name == record.name) {
            let pods = snapshot.pending[assignment.workload].pods.iter().filter(|pod| pod.node.is_none());
            for pod in pods.take(assignment.count as usize) {
                let fits = pod.shape.requests.fits_in(&self.world.free(&record.name));
                let real = self.world.pods.get_mut(&pod.name).filter(|real| real.kind != Kind::Unbindable);
                if let Some(real) = real.filter(|real| real.node.is_none() && fits) {
                    real.node = Some((record.name.clone(), snapshot.now));
                }
            }
        }
        Ok(())
    }

    pub fn guard(&mut self) {
        if self.tables.cluster.profiles.values().next().is_none() {
            return;
        }
        let (snapshot, brief_hold) = (self.snapshot(), self.config.brief_hold);
        let mut guard =
            RebootGuard::new(&snapshot, guard::Settings { daemon_timeout: self.config.daemon_timeout, brief_hold });
        for (node, record) in snapshot.nodes.iter().filter_map(|node| Some((node, node.record.as_deref()?))) {
            let write = guard_writes::state(node, record, &guard.judge(node), brief_hold, snapshot.now);
            if !record.deleting && !write.is_empty() && self.write_node(record, &write).is_ok() {
                self.check_holds_of_others(record);
            }
        }
    }

    pub fn confirm(&mut self, claim: &NodeClaim, cause: Cause) -> Result<Deletion, Doubt> {
        let fresh = self.read_afresh(claim.provider_id());
        cause.confirm(claim, &fresh, self.world.now).inspect_err(|_| self.tally.doubts += 1)
    }

    fn delete_if_confirmed(&mut self, claim: &NodeClaim, cause: Cause) -> Outcome {
        self.confirm(claim, cause).map_or(Ok(()), |deletion| self.delete_claim(claim, &deletion))
    }

    pub fn notify(&mut self, instance: &str, notice: NoticeKind) -> Outcome {
        self.cloud.machines.get_mut(instance).unwrap().has_notice = true;
        let claim = self.tables.cluster.claims.values().find(|claim| claim.provider_id() == Some(instance)).cloned();
        let Some(claim) = claim else { return Ok(()) };
        let reaction = interruption::react(&claim, notice, self.world.now);
        reaction.avoid.into_iter().for_each(|offering| self.tables.cluster.avoid(offering, self.world.now + AVOID_FOR));
        if reaction.ends_drain {
            self.set_deadline(&claim, self.world.now)?;
        }
        if reaction.is_imminent {
            let now = self.world.now.to_string();
            self.amend(&claim, |claim| _ = claim.annotations_mut().insert(keys::INTERRUPTED.to_owned(), now))?;
        }
        reaction.deletion.map_or(Ok(()), |deletion| self.delete_claim(&claim, &deletion))
    }

    fn set_deadline(&mut self, claim: &NodeClaim, deadline: Timestamp) -> Outcome {
        self.amend(claim, |claim| _ = claim.annotations_mut().insert(keys::DEADLINE.to_owned(), deadline.to_string()))
            .map(drop)
    }

    fn take_down(&mut self, node: &Node, claim: &NodeClaim) -> Outcome {
        let (config, now) = (self.config.clone(), self.world.now);
        let state =
            Termination { node, claim, attached: Vec::new(), refused: Default::default(), config: &config, now };
        let (step, record) = match state.next_step() {
            Some(step) => (step, node.record.as_deref().cloned()),
            None => {
                let fresh = self.read_afresh(claim.provider_id());
                (state.after_read(&fresh), fresh.node)
            }
        };
        match step {
            termination::Step::AbandonLaunch => {
                for instance in
                    self.cloud.list(now).iter().filter(|it| Some(&it.claim_uid) == claim.metadata.uid.as_ref())
                {
                    self.collect(instance)?;
                }
                self.set_finalizer(claim, false)
            }
            termination::Step::RecordDeadline(deadline) => self.set_deadline(claim, deadline),
            termination::Step::Drain(step) => self.drain(&record.unwrap(), step),
            termination::Step::Wait | termination::Step::ShowVolumes(_) => Ok(()),
            termination::Step::Terminate | termination::Step::AwaitEnd => {
                let id = claim.provider_id().unwrap();
                if termination::ending(claim, self.cloud.state(id, now), now) == Ending::Terminate {
                    self.terminate(id)?;
                }
                let claim = self.save(claim, |claim| {
                    termination::record_termination(false, claim.status.get_or_insert_default(), now)
                })?;
                if termination::ending(&claim, self.cloud.state(id, now), now) != Ending::Finish {
                    return Ok(());
                }
                record.map_or(Ok(()), |record| self.remove_node(&record))?;
                self.set_finalizer(&claim, false)
            }
        }
    }

    fn drain(&mut self, node: &NodeRecord, step: drain::Step) -> Outcome {
        let removals = match step {
            drain::Step::Taint(write) | drain::Step::LeaveLoadBalancers(write) => return self.write_node(node, &write),
            drain::Step::Remove(removals) => removals,
        };
        for pod in &removals.overdue {
            self.may_write()?;
            if self.world.pods.contains_key(&pod.name) {
                self.check_removal(&pod.name);
                let end = self.world.now + Duration::from_secs(removals.grace_seconds.into());
                let ends = &mut self.world.pods.get_mut(&pod.name).unwrap().ends;
                *ends = Some(ends.map_or(end, |earlier| earlier.min(end)));
            }
        }
        removals.evictions.iter().try_for_each(|pod| self.evict(pod).map(drop))
    }

    pub fn sweep(&mut self) {
        let (instances, snapshot) = (self.cloud.list(self.world.now), self.snapshot());
        let mut unowned = orphans::unowned(&instances, snapshot.nodes.iter().filter_map(|node| node.claim.as_deref()));
        unowned.retain(|instance| orphans::is_collectable(instance, orphans::node_of(&snapshot, instance)));
        for orphan in orphans::unowned(unowned, self.world.claims.values()) {
            self.collect(orphan).ok();
        }
        let listed: HashSet<&str> = instances.iter().map(|instance| instance.provider_id.as_str()).collect();
        for node in &snapshot.nodes {
            let Some(id) = orphans::unlisted(node, &listed, snapshot.now) else { continue };
            let outcome = match (
                orphans::loss(node, self.cloud.state(id, snapshot.now), snapshot.now),
                &node.claim,
                &node.record,
            ) {
                (Some(Loss::DeleteClaim(cause)), Some(claim), _) => self.delete_if_confirmed(claim, cause),
                (Some(Loss::EndDrain), Some(claim), _) => self.set_deadline(claim, snapshot.now),
                (Some(Loss::RemoveNode), _, Some(record)) => self.remove_node(record),
                _ => Ok(()),
            };
            outcome.ok();
        }
    }

    fn collect(&mut self, orphan: &Instance) -> Outcome {
        let fresh = self.read_afresh(Some(&orphan.provider_id));
        match orphans::collect(orphan, &fresh, Default::default(), self.world.now) {
            Collection::Leave => Ok(()),
            Collection::Drain(step) => self.drain(&fresh.node.unwrap(), step),
            Collection::Terminate => self.terminate(&orphan.provider_id),
        }
    }
}
