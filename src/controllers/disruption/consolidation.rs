//! Runs the search for cheaper nodes beside everything else, and starts the move that it finds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tenon_model::Snapshot;
use tenon_planner::disruption::consolidation::{Findings, Move, Pace, Search};
use tenon_planner::disruption::{Obstacle, Reason, marks};
use tenon_planner::lifecycle::claims;
use tokio::task::JoinHandle;

use super::{announce, settings};
use crate::clock::now;
use crate::provisioning;
use crate::shared::context::Context;
use crate::shared::tasks::Tasks;

const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Consolidator {
    /// Why nodes stay, by name, until that is written on their claims.
    pub kept: HashMap<String, Obstacle>,
    search: Search,
    running: Option<JoinHandle<(Search, Findings, Duration)>>,
    found: Option<Move>,
    pace: Pace,
}

impl Consolidator {
    /// Never waits for the search or for the provisioner. Returns whether it may have written anything.
    pub async fn advance(&mut self, context: &Arc<Context>, snapshot: &Arc<Snapshot>, tasks: &mut Tasks) -> bool {
        let config = &context.settings.decisions;
        if let Some(running) = self.running.take_if(|running| running.is_finished()) {
            let (search, findings, took) = running.await.unwrap_or_else(|error| {
                tracing::error!("the search for cheaper nodes failed, which is a bug: {error}");
                Default::default()
            });
            context.metrics.time_scheduling("disruption", took);
            if findings.is_exhausted && !self.pace.is_settled() {
                tracing::debug!("no node can be consolidated for now");
            }
            self.pace.after_search(&findings, took, snapshot.nodes.len(), config, Instant::now());
            (self.search, self.found) = (search, findings.found);
            self.kept.extend(findings.kept);
        }
        if self.found.is_some() {
            let Ok(_launching) = context.launching.try_lock() else { return false };
            if let Some(found) = self.found.take()
                && let Err(error) = begin(context, &found).await
            {
                tracing::warn!("could not start a consolidation: {error:#}");
                self.pace.after_failure(config, Instant::now());
            }
            return true;
        }
        if self.running.is_none() && self.pace.is_due(snapshot, config, Instant::now()) {
            let (mut search, snapshot) = (std::mem::take(&mut self.search), snapshot.clone());
            let config = config.clone();
            self.running = Some(tokio::task::spawn_blocking(move || {
                let started = Instant::now();
                let findings = search.resume(&snapshot, &config);
                (search, findings, started.elapsed())
            }));
        }
        if self.running.is_some() && !self.pace.is_settled() {
            tasks.look_again_in(POLL);
        }
        false
    }
}

/// If this stops halfway, provisioning launches for the nodes that are marked, and the move is then
/// called off unless it still saves.
async fn begin(context: &Context, found: &Move) -> Result<()> {
    let snapshot = context.cache.snapshot();
    let (why, fresh) = (found.describe(), found.nodes_in(&snapshot, settings(context)));
    for node in found.nodes.iter().map(|index| found.snapshot.nodes[*index].reference()) {
        context.events.seldom(node.clone(), "ConsolidationCandidate", &why);
        if fresh.is_none() {
            context.events.seldom(node, "ConsolidationRejected", "The cluster has changed since the move was planned");
        }
    }
    let Some(nodes) = fresh else { return Ok(()) };
    let Some(id) = nodes.first().and_then(|node| node.claim.as_ref()).map(|claim| marks::move_id(claim, now())) else {
        return Ok(());
    };
    for (node, claim) in nodes.iter().filter_map(|node| Some((node, node.claim.as_ref()?))) {
        let mut marked = (**claim).clone();
        marks::begin(&mut marked, &id, Reason::Underutilized, &why, now());
        context.save_claim(claim, &marked).await?;
        announce::beginning(context, node, Reason::Underutilized, &why);
    }
    provisioning::create_all(context, claims::for_move(found, &id)).await
}
