//! Asks the planner and carries out its answers, as the controllers do. It decides nothing.

mod claims;
mod moves;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use tenon_planner::disruption::Obstacle;
use tenon_planner::disruption::consolidation::{Pace, Search};
use tenon_planner::node_options::static_nodes;
use tenon_planner::provision::batch::Batch;
use tenon_planner::provision::look_ahead;
use tenon_planner::{Config, attrition, lifecycle};

use crate::world::World;

pub struct Controller<'a> {
    config: &'a Config,
    /// One moment on both clocks, since pacing takes the monotonic one.
    origin: (Timestamp, Instant),
    batch: Batch,
    pace: Pace,
    search: Search,
    /// The least time after a search that finds nothing.
    search_pause: Duration,
    next_search: Instant,
    kept: HashMap<String, Obstacle>,
    next_attrition: Instant,
    /// The version of the world in which attrition last had nothing to write.
    attrition_done: u64,
}

impl<'a> Controller<'a> {
    pub fn new(world: &World, config: &'a Config, search_pause: Duration) -> Self {
        let (now, (pace, search, kept)) = (Instant::now(), Default::default());
        let (origin, batch) = ((world.now, now), Batch::new(now));
        Self {
            config,
            origin,
            batch,
            pace,
            search,
            search_pause,
            next_search: now,
            kept,
            next_attrition: now,
            attrition_done: 0,
        }
    }

    fn instant(&self, world: &World) -> Instant {
        self.origin.1 + world.now.duration_since(self.origin.0).unsigned_abs()
    }

    /// One pass of each loop.
    pub fn pass(&mut self, world: &mut World) -> Result<()> {
        let snapshot = world.snapshot();
        world.update(|cluster| cluster.observations.note_activity(&snapshot));
        self.provision(world);
        self.advance_claims(world)?;
        self.consolidate(world);
        self.disrupt(world)?;
        self.wear_down(world)
    }

    /// Whether pods have arrived that it has yet to plan for, and their batch has closed.
    pub fn is_batch_due(&self, world: &World) -> bool {
        self.batch.is_open() && self.batch.due(self.config) <= self.instant(world)
    }

    /// Whether the last search for a move left nothing to try.
    pub fn has_searched(&self) -> bool {
        self.pace.is_settled()
    }

    /// How soon it needs another pass, if it knows.
    pub fn next_pass(&self, world: &World) -> Option<Duration> {
        let is_waiting = world.waiting().next().is_some();
        let batch = is_waiting.then(|| self.batch.due(self.config));
        let attrition = (self.attrition_done != world.version()).then_some(self.next_attrition);
        let now = self.instant(world);
        batch.into_iter().chain(attrition).min().map(|due| due.saturating_duration_since(now))
    }

    fn provision(&mut self, world: &mut World) {
        let (snapshot, now) = (world.snapshot(), self.instant(world));
        self.batch.observe(&snapshot, now);
        if now < self.batch.due(self.config) {
            return;
        }
        self.batch.close(now);
        for new in static_nodes::due(&snapshot) {
            world.create_claim(lifecycle::claims::for_static(&snapshot, &new));
        }
        let snapshot = world.snapshot();
        if !snapshot.pending.is_empty() {
            let mut plan = tenon_planner::plan(&snapshot, self.config.planner);
            let growths = look_ahead::enlarge(&snapshot, &mut plan, self.config);
            lifecycle::claims::for_plan(&snapshot, &plan, &growths).into_iter().for_each(|it| world.create_claim(it));
        }
    }

    fn wear_down(&mut self, world: &mut World) -> Result<()> {
        if self.instant(world) < self.next_attrition || self.attrition_done == world.version() {
            return Ok(());
        }
        self.next_attrition = self.instant(world) + attrition::PAUSE;
        let snapshot = world.snapshot();
        let writes = attrition::next_writes(&snapshot, &world.cluster().deletion_costs, self.config, |_| true);
        for (index, write) in &writes.nodes {
            world.write_node(&snapshot.nodes[*index].name, write)?;
        }
        writes.pods.iter().for_each(|(pod, cost)| world.set_deletion_cost(pod, *cost));
        world.figures.attrition_writes += writes.nodes.len() + writes.pods.len();
        if writes.nodes.is_empty() && writes.pods.is_empty() {
            self.attrition_done = world.version();
        }
        Ok(())
    }
}
