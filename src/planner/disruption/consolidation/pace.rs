//! When to search for a move.

use std::time::{Duration, Instant};

use tenon_api::duration;
use tenon_model::{Node, Snapshot, Stage};

use super::{Findings, is_underway};
use crate::config::Config;
use crate::disruption::empty;

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// A search that finds nothing is followed by a rest this many times as long.
const REST_PER_SEARCH: u32 = 20;
/// A large fleet has sets enough for hours. While it is calm, the rest is longer, up to so much for each node.
const CALM_REST_PER_SEARCH: u32 = 300;
const CALM_REST_PER_NODE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Pace {
    rests_until: Option<Instant>,
    calm_rests_until: Option<Instant>,
    /// Since when a search has been due, and has waited for the cluster to calm down.
    put_off_since: Option<Instant>,
    first_look: Option<Instant>,
    is_settled: bool,
}

/// The longest that a search rests, or is put off.
fn patience(config: &Config) -> Duration {
    config.settle_time.saturating_mul(2).clamp(SHORTEST_REST, Duration::from_secs(30))
}

impl Pace {
    /// Whether the last search left nothing to try, and the cluster has been calm since.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    pub fn after_search(&mut self, findings: &Findings, took: Duration, nodes: usize, config: &Config, now: Instant) {
        let rest = (took * REST_PER_SEARCH).clamp(SHORTEST_REST, patience(config));
        self.rests_until = findings.found.is_none().then(|| now + rest);
        let most = CALM_REST_PER_NODE.saturating_mul(u32::try_from(nodes).unwrap_or(u32::MAX));
        self.calm_rests_until = self.rests_until.map(|_| now + most.min(took * CALM_REST_PER_SEARCH));
        self.is_settled = findings.is_exhausted;
    }

    pub fn after_failure(&mut self, config: &Config, now: Instant) {
        self.rests_until = Some(now + config.settle_time.max(SHORTEST_REST));
    }

    /// One move after a burst or a scale-down evicts fewer pods than several during it. A cluster
    /// that is never calm is searched all the same, less often.
    pub fn is_due(&mut self, snapshot: &Snapshot, config: &Config, now: Instant) -> bool {
        let is_ahead = |until: Option<Instant>| until.is_some_and(|until| now < until);
        // Nodes that emptied while no controller ran have yet to be marked.
        let is_new = now.duration_since(*self.first_look.get_or_insert(now)) < config.settle_time;
        let unmarked = is_new.then_some(snapshot.now);
        let repair_time = config.settle_time.saturating_add(patience(config));
        let is_unsettled = |node: &Node| {
            node.stage == Stage::Starting
                || !duration::has_passed(config.settle_time, node.quiet_since(), snapshot.now)
                // The scheduler would send the successors of a move there, and so keep it.
                || empty::goes_within(patience(config), snapshot, node, config.settle_time, unmarked)
                // Its repair is about to move pods, into the room that a move would count on.
                || node.waiting_daemons.iter().any(|pod| !duration::has_passed(repair_time, pod.created, snapshot.now))
        };
        let mut staying = snapshot.nodes.iter().filter(|node| node.claim.is_some() && node.stage != Stage::Leaving);
        let is_calm = !staying.any(is_unsettled);
        self.calm_rests_until.take_if(|_| !is_calm);
        if is_ahead(self.rests_until) || is_ahead(self.calm_rests_until) || is_underway(snapshot) {
            return false;
        }
        if !is_calm {
            self.is_settled = false;
            // Where demand follows a trend, no calm is to be expected.
            let has_trend = snapshot.pools.iter().any(|pool| pool.demand.trend(snapshot.now).is_some());
            if now < *self.put_off_since.get_or_insert(now) + if has_trend { SHORTEST_REST } else { patience(config) } {
                return false;
            }
        }
        self.put_off_since = None;
        true
    }
}
