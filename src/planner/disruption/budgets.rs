//! How many more nodes each pool may disrupt.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Budget, Node, Pool, Snapshot, Stage};

use super::Reason;
use super::obstacle::Obstacle;

/// Windows that follow on each other for longer than this are taken to have no end.
const MOST_WINDOWS: usize = 10;

pub struct Budgets<'a> {
    snapshot: &'a Snapshot,
    pools: HashMap<&'a str, Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// Initialised nodes whose instances are not yet terminating.
    nodes: usize,
    /// Those of them that are leaving, making room or not Ready.
    disrupted: usize,
    /// Those that are leaving or making room.
    leaving: usize,
    /// Those that are leaving because they expire.
    expiring: usize,
}

fn is_ready(node: &Node) -> bool {
    node.record.as_ref().is_some_and(|record| record.ready)
}

impl<'a> Budgets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut pools: HashMap<&str, Tally> = HashMap::new();
        for node in &snapshot.nodes {
            let is_ready = is_ready(node);
            // A stalled node that is down may never have been up, and must not use the budget that would remove it.
            let is_in_use = |claim: &NodeClaim| {
                claim.is(keys::INITIALIZED) || (claim.is_stalled() && (is_ready || node.stage == Stage::Leaving))
            };
            let counts =
                node.claim.as_deref().is_some_and(|claim| is_in_use(claim) && !claim.is(keys::INSTANCE_TERMINATING));
            if counts {
                let tally = pools.entry(node.pool_name().unwrap_or_default()).or_default();
                let is_leaving = node.stage == Stage::Leaving || node.is_making_room();
                tally.nodes += 1;
                tally.disrupted += usize::from(is_leaving || !is_ready);
                tally.leaving += usize::from(is_leaving);
                tally.expiring += usize::from(node.disruption_reason() == Some(Reason::Expired.as_str()));
            }
        }
        Self { snapshot, pools }
    }

    /// How many nodes the budgets allow at once. `None` is no limit.
    pub fn allowance(&self, pool: &Pool, reason: Reason) -> Option<usize> {
        self.allowance_at(pool, reason, self.snapshot.now)
    }

    pub fn allowance_at(&self, pool: &Pool, reason: Reason, time: Timestamp) -> Option<usize> {
        let nodes = self.tally(pool).nodes;
        let allows = |budget: &Budget| budget.allows(reason.budget(), nodes, time);
        match (reason == Reason::DaemonRepair).then(|| pool.repair_budget()?.ok()).flatten() {
            Some(own) => allows(&own),
            None => pool.budgets.iter().filter_map(allows).min(),
        }
    }

    /// While schedules allow no disruption: when they next allow one, and the budget that ends then.
    pub fn opening(&self, pool: &Pool, reason: Reason) -> Option<(Timestamp, String)> {
        let (nodes, mut time, mut last) = (self.tally(pool).nodes, self.snapshot.now, None::<usize>);
        for _ in 0..MOST_WINDOWS {
            let is_shut = |budget: &Budget| budget.allows(reason.budget(), nodes, time) == Some(0);
            let Some(shut) = pool.budgets.iter().position(is_shut) else {
                let (index, budget) = last.and_then(|at| Some((at, pool.source.spec.disruption.budgets.get(at)?)))?;
                let (schedule, lasts) = budget.schedule.as_ref().zip(budget.duration.as_ref())?;
                return Some((time, format!("budget {} ({schedule}, for {lasts})", index + 1)));
            };
            (time, last) = (pool.budgets[shut].window_end(time)?, Some(shut));
        }
        None
    }

    /// How many more nodes may be disrupted now.
    pub fn left(&self, pool: &Pool, reason: Reason) -> usize {
        self.allowance(pool, reason).map_or(usize::MAX, |allowed| allowed.saturating_sub(self.tally(pool).disrupted))
    }

    /// `Err` says why this node may not be disrupted. One that is down takes nothing more out of service,
    /// so the others that are down do not count against it.
    pub fn check(&self, node: &Node, pool: &Pool, reason: Reason) -> Result<(), Obstacle> {
        let Tally { disrupted, leaving, .. } = self.tally(pool);
        match self.allowance(pool, reason) {
            Some(allowed) if allowed <= if is_ready(node) { disrupted } else { leaving } => {
                let opening = (allowed == 0).then(|| self.opening(pool, reason)).flatten();
                Err(Obstacle::Budget { pool: pool.name.clone(), allowed, reason, opening })
            }
            _ => Ok(()),
        }
    }

    /// One overdue node at a time may always go.
    pub fn check_overdue(&self, node: &Node) -> Result<(), Obstacle> {
        let tally = self.pools.get(node.pool_name().unwrap_or_default());
        match self.snapshot.pool_of(node) {
            _ if tally.is_none_or(|tally| tally.expiring == 0) => Ok(()),
            Some(pool) => self.check(node, pool, Reason::Expired),
            None => Err(Obstacle::other("claims that have no NodePool expire one at a time")),
        }
    }

    pub fn spend(&mut self, node: &'a Node, reason: Reason) {
        let tally = self.pools.entry(node.pool_name().unwrap_or_default()).or_default();
        let was_counted = !is_ready(node) && node.claim.as_ref().is_some_and(|claim| claim.is(keys::INITIALIZED));
        tally.disrupted += usize::from(!was_counted);
        tally.leaving += 1;
        tally.expiring += usize::from(reason == Reason::Expired);
    }

    fn tally(&self, pool: &Pool) -> Tally {
        self.pools.get(pool.name.as_str()).copied().unwrap_or_default()
    }
}
