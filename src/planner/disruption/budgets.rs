//! How many more nodes each pool may disrupt.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Pool, Snapshot, Stage};

use super::Reason;
use super::obstacle::Obstacle;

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
}

impl<'a> Budgets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut pools: HashMap<&str, Tally> = HashMap::new();
        for node in &snapshot.nodes {
            let is_ready = node.record.as_ref().is_some_and(|record| record.ready);
            // A stalled node that is down may never have been up, and must not use the budget that would remove it.
            let is_in_use = |claim: &NodeClaim| {
                claim.is(keys::INITIALIZED) || (claim.is_stalled() && (is_ready || node.stage == Stage::Leaving))
            };
            let counts =
                node.claim.as_deref().is_some_and(|claim| is_in_use(claim) && !claim.is(keys::INSTANCE_TERMINATING));
            if let Some(pool) = node.pool_name().filter(|_| counts) {
                let tally = pools.entry(pool).or_default();
                tally.nodes += 1;
                tally.disrupted += usize::from(node.stage == Stage::Leaving || node.is_making_room() || !is_ready);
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
        pool.budgets.iter().filter_map(|budget| budget.allows(reason.budget(), nodes, time)).min()
    }

    /// How many more nodes may be disrupted now.
    pub fn left(&self, pool: &Pool, reason: Reason) -> usize {
        self.allowance(pool, reason).map_or(usize::MAX, |allowed| allowed.saturating_sub(self.tally(pool).disrupted))
    }

    /// `Err` says why no further node may be disrupted.
    pub fn check(&self, pool: &Pool, reason: Reason) -> Result<(), Obstacle> {
        match self.allowance(pool, reason) {
            Some(allowed) if self.tally(pool).disrupted >= allowed => {
                Err(Obstacle::Budget { pool: pool.name.clone(), allowed, reason })
            }
            _ => Ok(()),
        }
    }

    pub fn spend(&mut self, pool: &'a Pool) {
        self.pools.entry(&pool.name).or_default().disrupted += 1;
    }

    fn tally(&self, pool: &Pool) -> Tally {
        self.pools.get(pool.name.as_str()).copied().unwrap_or_default()
    }
}
