//! Asks the planner and carries out its answers, as the controllers do. It decides nothing.

mod claims;
mod moves;
mod rests;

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
pub use rests::Rests;

pub struct Controller<'a> {
    config: &'a Config,
    /// One moment on both clocks, since pacing takes the monotonic one.
    origin: (Timestamp, Instant),
    batch: Batch,
    pace: Pace,
    search: Search,
    kept: HashMap<String, Obstacle>,
    rests: Rests,
    last_pass: Instant,
    next_routine: Instant,
    next_search: Instant,
    next_batch_look: Instant,
    next_attrition: Instant,
    /// The version of the world in which attrition last had nothing to write.
    attrition_done: u64,
    /// The world's count of arrivals at the last pass.
    arrivals: u64,
    /// Whether that pass took a step which another may follow.
    has_acted: bool,
}

impl<'a> Controller<'a> {
    pub fn new(world: &World, config: &'a Config, rests: Rests) -> Self {
        let (now, (pace, search, kept)) = (Instant::now(), Default::default());
        Self {
            config,
            origin: (world.now, now),
            batch: Batch::new(now),
            pace,
            search,
            kept,
            rests,
            last_pass: now,
            next_routine: now,
            next_search: now,
            next_batch_look: now,
            next_attrition: now,
            attrition_done: 0,
            arrivals: 0,
            has_acted: false,
        }
    }

    fn instant(&self, world: &World) -> Instant {
        self.origin.1 + world.now.duration_since(self.origin.0).unsigned_abs()
    }

    /// How much longer it rests from the world as it is.
    pub fn rest_left(&self, world: &World) -> Duration {
        let now = self.instant(world);
        let is_batch_due = self.batch.is_open() && self.batch.due(self.config) <= now;
        let until = match world.is_at_rest() {
            true => self.next_routine,
            false if self.has_acted || self.arrivals != world.arrivals() || is_batch_due => now,
            false => self.next_routine.min(self.last_pass + self.rests.busy()),
        };
        until.saturating_duration_since(now)
    }

    /// One pass of the loops that have work in hand, and of the others too if they have rested.
    pub fn pass(&mut self, world: &mut World) -> Result<()> {
        let (snapshot, now) = (world.note_activity(), self.instant(world));
        let has_arrivals = std::mem::replace(&mut self.arrivals, world.arrivals()) != world.arrivals();
        let (is_routine, before) = (self.next_routine <= now, world.version());
        if has_arrivals || self.batch.is_open() || self.next_batch_look <= now {
            self.provision(world);
        }
        self.advance_claims(world)?;
        if is_routine {
            self.consolidate(world);
        }
        self.has_acted = world.version() != before;
        if is_routine || snapshot.nodes.iter().any(|node| node.move_id().is_some() || node.is_held_replacement()) {
            self.has_acted |= self.disrupt(world, is_routine)?;
        }
        if is_routine {
            self.wear_down(world)?;
            self.next_routine = now + self.rests.routine;
        }
        self.last_pass = now;
        Ok(())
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
        self.next_batch_look = now + self.rests.busy();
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
        // It stands for the passes that the controller would make until the next.
        let (snapshot, time) = (world.snapshot(), self.rests.routine.max(attrition::PAUSE));
        let writes = attrition::writes_within(time, &snapshot, &world.cluster().deletion_costs, self.config, |_| true);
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
