//! Runs the search for cheaper nodes beside everything else, and starts the move that it finds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenon_api::duration;
use tenon_model::{Node, Snapshot, Stage};
use tenon_planner::disruption::consolidation::{self, Findings, Move, Search};
use tenon_planner::disruption::{Obstacle, Reason, marks};
use tenon_planner::lifecycle::claims;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::{announce, settings};
use crate::clock::now;
use crate::provisioning;
use crate::shared::context::Context;
use crate::shared::tasks::Tasks;

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// A search that finds nothing is followed by a rest this many times as long.
const REST_PER_SEARCH: u32 = 20;
/// A large fleet has sets enough for hours. While it is calm, the rest is longer, up to so much for each node.
const CALM_REST_PER_SEARCH: u32 = 150;
const CALM_REST_PER_NODE: Duration = Duration::from_millis(150);
const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Consolidator {
    /// Why nodes stay, by name, until that is written on their claims.
    pub kept: HashMap<String, Obstacle>,
    search: Search,
    running: Option<JoinHandle<(Search, Findings, Duration)>>,
    found: Option<Move>,
    rests_until: Option<Instant>,
    calm_rests_until: Option<Instant>,
    /// Since when a search has been due, and has waited for the cluster to calm down.
    put_off_since: Option<Instant>,
    is_settled: bool,
}

/// The longest that a search rests, or is put off.
fn patience(context: &Context) -> Duration {
    context.settings.decisions.settle_time.saturating_mul(2).clamp(SHORTEST_REST, Duration::from_secs(30))
}

impl Consolidator {
    /// Never waits for the search or for the provisioner. Returns whether it may have written anything.
    pub async fn advance(&mut self, context: &Arc<Context>, snapshot: &Arc<Snapshot>, tasks: &mut Tasks) -> bool {
        if let Some(running) = self.running.take_if(|running| running.is_finished()) {
            let (search, findings, took) = running.await.unwrap_or_else(|error| {
                tracing::error!("the search for cheaper nodes failed, which is a bug: {error}");
                Default::default()
            });
            if findings.is_exhausted && !self.is_settled {
                tracing::debug!("no node can be consolidated for now");
            }
            let rest = (took * REST_PER_SEARCH).clamp(SHORTEST_REST, patience(context));
            self.rests_until = findings.found.is_none().then(|| Instant::now() + rest);
            let most = CALM_REST_PER_NODE.saturating_mul(u32::try_from(snapshot.nodes.len()).unwrap_or(u32::MAX));
            self.calm_rests_until = self.rests_until.map(|_| Instant::now() + most.min(took * CALM_REST_PER_SEARCH));
            (self.search, self.found, self.is_settled) = (search, findings.found, findings.is_exhausted);
            self.kept.extend(findings.kept);
        }
        if self.found.is_some() {
            let Ok(_launching) = context.launching.try_lock() else { return false };
            if let Some(found) = self.found.take()
                && let Err(error) = begin(context, &found).await
            {
                tracing::warn!("could not start a consolidation: {error:#}");
                self.rests_until = Some(Instant::now() + context.settings.decisions.settle_time.max(SHORTEST_REST));
            }
            return true;
        }
        if self.running.is_none() && self.is_due(context, snapshot) {
            let (mut search, snapshot) = (std::mem::take(&mut self.search), snapshot.clone());
            let config = context.settings.decisions.clone();
            self.running = Some(tokio::task::spawn_blocking(move || {
                let started = Instant::now();
                let findings = search.resume(&snapshot, &config);
                (search, findings, started.elapsed())
            }));
        }
        if self.running.is_some() && !self.is_settled {
            tasks.look_again_in(POLL);
        }
        false
    }

    /// One move after a burst or a scale-down evicts fewer pods than several during it. A cluster
    /// that is never calm is searched all the same, less often.
    fn is_due(&mut self, context: &Context, snapshot: &Snapshot) -> bool {
        let is_ahead = |until: Option<Instant>| until.is_some_and(|until| Instant::now() < until);
        let is_unsettled = |node: &Node| {
            node.stage == Stage::Starting
                || !duration::has_passed(context.settings.decisions.settle_time, node.quiet_since(), snapshot.now)
        };
        let is_calm = !snapshot
            .nodes
            .iter()
            .filter(|node| node.claim.is_some() && node.stage != Stage::Leaving)
            .any(is_unsettled);
        self.calm_rests_until.take_if(|_| !is_calm);
        if is_ahead(self.rests_until) || is_ahead(self.calm_rests_until) || consolidation::is_underway(snapshot) {
            return false;
        }
        if !is_calm {
            self.is_settled = false;
            if self.put_off_since.get_or_insert_with(Instant::now).elapsed() < patience(context) {
                return false;
            }
        }
        self.put_off_since = None;
        true
    }
}

/// If this stops halfway, provisioning launches for the nodes that are marked, and the move is then
/// called off unless it still saves.
async fn begin(context: &Context, found: &Move) -> Result<()> {
    let snapshot = context.cache.snapshot();
    let Some(nodes) = found.nodes_in(&snapshot, settings(context)) else { return Ok(()) };
    let Some(id) = nodes.first().and_then(|node| node.claim.as_ref()).map(|claim| marks::move_id(claim, now())) else {
        return Ok(());
    };
    let why = found.describe();
    for (node, claim) in nodes.iter().filter_map(|node| Some((node, node.claim.as_ref()?))) {
        let mut marked = (**claim).clone();
        marks::begin(&mut marked, &id, Reason::Underutilized, &why, now());
        context.save_claim(claim, &marked).await?;
        announce(context, node, Reason::Underutilized, &why);
    }
    provisioning::create_all(context, claims::for_move(found, &id)).await
}
