//! What must hold whenever Tenon takes something away. These judge by the model, never by Tenon's tables.

use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, keys};
use tenon_model::{NodeRecord, Snapshot};
use tenon_planner::disruption::Reason;
use tenon_planner::lifecycle::Deletion;
use tenon_provider::Taint;

use super::driver::Driver;
use super::kubernetes::{Kind, Pod};
use crate::fixtures::*;

const MANUAL: &str = include_str!("../../../docs/disruption.md");

/// Each of these must open a line of the manual's list of what `--report-only` does not stop.
fn assert_listed(case: &str) {
    assert!(MANUAL.contains(&format!("\n- **{case}")), "the manual does not list {case:?}");
}

impl Driver {
    pub fn lags(&self) -> bool {
        !self.tables.frozen.is_empty()
    }

    pub fn waiting_pods(&self) -> usize {
        self.world.pods.values().filter(|pod| pod.node.is_none() && pod.pin.is_none()).count()
    }

    fn only_reports(&self) -> bool {
        self.config.policy.report_only == Reason::ALL
    }

    pub fn check_deletion(&mut self, claim: &NodeClaim, deletion: &Deletion) {
        let Some(claim) = self.world.claims.get(&claim.name_any()).filter(|claim| !claim.is_deleting()) else { return };
        let (id, cause) = (claim.provider_id().unwrap_or_default(), deletion.cause());
        assert!(!self.untouchable.contains(id), "adoption deleted the claim of {id}: {cause}");
        if !self.only_reports() {
            return;
        }
        let (machine, node) = (self.cloud.machines.get(id), self.world.nodes.get(id).map(|node| &node.record));
        let has_been_down = |node: &NodeRecord| {
            !node.ready && self.world.now.duration_since(node.conditions["Ready"].1).as_mins() >= 30
        };
        let is_closed = |node: &NodeRecord| node.cordoned || node.has_taint(Taint::UNREGISTERED);
        let is_unopened = !claim.is(keys::INITIALIZED) && node.is_none_or(is_closed);
        assert_listed(match node {
            _ if machine.is_some_and(|machine| machine.has_notice) => "An interrupted instance",
            _ if is_unopened && self.world.workload_of(id).next().is_none() => "A node that never opened",
            None => "A claim whose instance or Node is gone",
            Some(_) if !self.cloud.is_running(id) => "A claim whose instance or Node is gone",
            Some(node) if node.deleting => "A claim or Node that someone else deletes",
            Some(node) if self.config.policy.node_repair && has_been_down(node) => "An unhealthy node",
            Some(node) => panic!("the claim of {id} was deleted under --report-only: {cause}\n{node:?}"),
        });
        self.tally.deletions_under_report_only += 1;
    }

    /// For a pod that is about to be evicted or deleted.
    pub fn check_removal(&self, name: &str) {
        let node = &self.world.nodes[&self.world.pods[name].node.as_ref().unwrap().0].record;
        assert!(!self.untouchable.contains(&node.name), "adoption removed {name} from {}", node.name);
        assert!(node.cordoned || node.has_taint(Taint::DISRUPTED), "{name} was removed from an open node");
        let is_excluded = node.labels.contains_key(keys::EXCLUDE_FROM_LOAD_BALANCERS);
        assert!(is_excluded || !node.has_taint(Taint::DISRUPTED), "{name} was removed before the load balancers knew");
        match self.world.claim_of(&node.name) {
            None => assert_listed("An instance that no claim owns"),
            Some(claim) => {
                assert!(claim.is_deleting() || !self.only_reports(), "{name} was removed under --report-only")
            }
        }
    }

    pub fn check_voluntary_eviction(&self, name: &str) {
        assert!(
            self.world.pods.get(name).is_none_or(|pod| !pod.is_protected),
            "{name} was evicted against do-not-disrupt"
        );
    }

    pub fn check_termination(&self, id: &str) {
        assert!(!self.untouchable.contains(id), "adoption terminated {id}");
        let claim = self.world.claim_of(id);
        assert!(claim.is_none_or(NodeClaim::is_deleting), "{id} was terminated under a claim that stays");
        let Some(node) = self.world.nodes.get(id) else { return };
        // A pod that is still stopping is excused by a deadline, or by an end that nothing will confirm.
        let now = self.world.now;
        let cannot_wait = claim.and_then(NodeClaim::deadline).is_some_and(|deadline| deadline <= now);
        let is_hopeless = |pod: &Pod| !node.record.ready || pod.kind == Kind::Stuck;
        let is_drained = self.world.workload_of(id).all(|pod| {
            pod.kind == Kind::ToleratesAll || pod.ends.is_some_and(|end| cannot_wait || (is_hopeless(pod) && end < now))
        });
        assert!(is_drained, "{id} was terminated undrained");
    }

    /// `before` is a Node that the reboot guard has just written to.
    pub fn check_holds_of_others(&self, before: &NodeRecord) {
        let stored = [keys::HOLD, keys::OTHER_HOLDS]
            .map(|key| before.annotations.get(key).cloned().unwrap_or_default())
            .join(",");
        let had_another = ["Replacement", "Retiring", "DaemonRepair"].iter().any(|reason| stored.contains(reason));
        assert!(
            !had_another || self.world.nodes[&before.name].record.cordoned,
            "{} lost its hold: {stored}",
            before.name
        );
    }

    pub fn cpus_in_use(&self, snapshot: &Snapshot, counts: impl Fn(&NodeClaim) -> bool) -> i64 {
        let cpus =
            |claim: &NodeClaim| Some(snapshot.pools[0].instance_type(claim.labels().get(TYPE)?)?.capacity.cpu / 1000);
        self.world.claims.values().filter(|claim| counts(claim)).filter_map(cpus).sum()
    }

    pub fn check_limit(&mut self, snapshot: &Snapshot) {
        let most = self.pool["spec"]["limits"]["nodes"].as_u64().unwrap_or(u64::MAX);
        assert!(self.world.claims.len() as u64 <= most, "the pool has more than {most} claims");
        let Some(limit) = self.pool["spec"]["limits"]["cpu"].as_i64() else { return };
        let stays = |claim: &NodeClaim| {
            let node = claim.provider_id().and_then(|id| self.world.nodes.get(id));
            !claim.is_deleting() && !claim.is(keys::DISRUPTION_REASON) && node.is_none_or(|node| !node.record.deleting)
        };
        assert!(self.cpus_in_use(snapshot, stays) <= limit, "the pool will be over its limit");
        self.tally.launches_at_limit += usize::from(self.cpus_in_use(snapshot, |_| true) > limit);
    }

    /// One overdue node may go whatever the budget says.
    pub fn check_overdue(&self) {
        let is_expiring = |claim: &&NodeClaim| {
            claim.condition(keys::DISRUPTION_REASON).is_some_and(|mark| mark.reason == "Expired")
                && !claim.is(keys::INSTANCE_TERMINATING)
        };
        if self.world.claims.values().filter(is_expiring).count() > 1 {
            self.check_budget(Reason::Expired);
        }
    }

    /// Counts for itself, from the pool's manifest.
    pub fn check_budget(&self, reason: Reason) {
        if self.lags() {
            return;
        }
        assert!(!self.config.policy.report_only.contains(&reason), "a move began under --report-only");
        let is_up = |claim: &NodeClaim| {
            self.world.nodes.get(claim.provider_id().unwrap()).is_some_and(|node| node.record.ready)
        };
        let is_counted = |claim: &NodeClaim| {
            let is_in_use = claim.is_stalled() && (is_up(claim) || claim.is(keys::DISRUPTION_REASON));
            (claim.is(keys::INITIALIZED) || is_in_use) && !claim.is(keys::INSTANCE_TERMINATING)
        };
        let claims: Vec<&NodeClaim> = self.world.claims.values().filter(|claim| is_counted(claim)).collect();
        let is_making_room =
            |claim: &NodeClaim| claim.annotation(keys::ROOM).is_some_and(|room| !room.contains(r#""pods":[]"#));
        let disrupted = claims
            .iter()
            .filter(|claim| claim.is_deleting() || claim.is(keys::DISRUPTION_REASON) || is_making_room(claim))
            .count();
        let default = json!([{"nodes": "10%"}]);
        for budget in self.pool["spec"]["disruption"].get("budgets").unwrap_or(&default).as_array().unwrap() {
            let applies = budget["reasons"].as_array().is_none_or(|reasons| reasons.contains(&json!(reason.budget())));
            let nodes = budget["nodes"].as_str().unwrap();
            let allowed = nodes.strip_suffix('%').map_or_else(
                || nodes.parse().unwrap(),
                |share| (claims.len() * share.parse::<usize>().unwrap()).div_ceil(100),
            );
            assert!(
                !applies || disrupted <= allowed,
                "{disrupted} nodes are disrupted for {reason:?}, against {budget}"
            );
        }
    }
}
