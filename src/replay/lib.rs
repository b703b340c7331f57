//! Runs a changing load through the real decisions, against a model of Kubernetes, in virtual time.

mod controller;
mod figures;
pub mod load;
mod rehearsal;
mod world;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_cluster::{ClassResolution, Cluster};
use tenon_model::Pod;
use tenon_model::snapshot::workloads;
use tenon_planner::Config;

use controller::{Controller, Rests};
pub use figures::Figures;
use figures::LONGEST_WAIT;
use load::Load;
pub use rehearsal::{Rehearsal, rehearse};
pub use world::Delays;
use world::World;

/// Between passes while anything is changing. Afterwards they get rarer, as the controllers' do.
const BUSY_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const FRESH_PLANS: u32 = 47;

struct Replay<'a> {
    world: World,
    controller: Controller<'a>,
    changed: Timestamp,
}

/// Takes the pools, classes and DaemonSets from `cluster`, and nothing else. The clock starts once the
/// first pods run.
pub fn replay(cluster: Cluster, load: &Load, config: &Config, delays: Delays) -> Result<Figures> {
    let world = World::new(stage(cluster), load, delays, config.planner.seed);
    let controller = Controller::new(&world, config, Rests::over(load.length));
    let mut replay = Replay { controller, changed: world.now, world };
    let mut changes = load.changes.iter().peekable();
    while let Some(change) = changes.next_if(|change| change.at.is_zero()) {
        replay.world.change(change);
    }
    let patience = replay.world.now.checked_add(delays.boot + LONGEST_WAIT)?;
    replay.world.run()?;
    while replay.world.waiting().next().is_some() && replay.world.now < patience {
        replay.step(patience)?;
    }
    replay.run_until(replay.world.now.checked_add(delays.pod_start)?)?;

    let (start, mut samples) = (replay.world.now, (0..FRESH_PLANS).peekable());
    let sample_time = |index: u32| load.length * (2 * index + 1) / (2 * FRESH_PLANS);
    replay.world.figures = Figures::default();
    loop {
        let times = [changes.peek().map(|change| change.at), samples.peek().copied().map(sample_time)];
        let next = times.into_iter().flatten().fold(load.length, Duration::min);
        replay.run_until(start.checked_add(next)?)?;
        if samples.next_if(|index| sample_time(*index) == next).is_some() {
            replay.world.figures.mean_fresh_price_per_hour += replay.fresh_price(config) / f64::from(FRESH_PLANS);
        }
        while let Some(change) = changes.next_if(|change| change.at == next) {
            replay.world.change(change);
        }
        if next == load.length {
            return Ok(replay.finish(load.length));
        }
    }
}

/// Each plan looks at every type, so those that no pool allows are dropped once.
fn stage(cluster: Cluster) -> Cluster {
    let Cluster { pools, classes, daemon_sets, priority_classes, observations, .. } = cluster;
    let mut cluster = Cluster { pools, classes, daemon_sets, priority_classes, observations, ..Cluster::default() };
    let pools = cluster.snapshot(Timestamp::default()).pools;
    for class in cluster.classes.values() {
        let Ok(types) = cluster.instance_types(&class.name_any()) else { continue };
        let allowed = types.iter().filter(|known| pools.iter().any(|pool| pool.allows_type(known))).cloned();
        cluster.observations.set_resolution(class.name_any(), ClassResolution::new(class, Ok(allowed.collect())));
    }
    cluster
}

impl Replay<'_> {
    fn run_until(&mut self, end: Timestamp) -> Result<()> {
        while self.world.now < end {
            self.step(end)?;
        }
        Ok(())
    }

    /// One pass of everything, and then the time until the next is due.
    fn step(&mut self, latest: Timestamp) -> Result<()> {
        let (before, world) = (self.world.version(), &mut self.world);
        world.run()?;
        let (seen, rest) = (world.version(), self.controller.rest_left(world));
        if rest.is_zero() {
            self.controller.pass(world)?;
        }
        let asked = self.controller.next_pass(world);
        let has_written = world.version() != seen;
        world.run()?;
        if world.version() != before {
            self.changed = world.now;
        }
        let still = world.now.duration_since(self.changed).unsigned_abs();
        let idle = if has_written { BUSY_PAUSE } else { (still / 2).clamp(4 * BUSY_PAUSE, LONGEST_PAUSE) };
        let pause = asked.map_or(idle, |asked| asked.clamp(BUSY_PAUSE, idle));
        let look = world.now.checked_add(if !rest.is_zero() && world.is_at_rest() { rest } else { pause })?;
        let next = world.next_event().map_or(look, |event| event.min(look)).min(latest);
        let (seconds, price, nodes) =
            (next.duration_since(world.now).as_secs_f64(), world.price(), world.machine_count());
        world.figures.mean_price_per_hour += seconds * f64::from(price);
        world.figures.mean_nodes += seconds * nodes as f64;
        world.figures.most_nodes = world.figures.most_nodes.max(nodes);
        world.now = next;
        Ok(())
    }

    fn fresh_price(&mut self, config: &Config) -> f64 {
        let mut snapshot = (*self.world.snapshot()).clone();
        let pods = self.world.cluster().pods.values().filter(|pod| !pod.is_node_bound());
        let unbound: Vec<_> = pods.map(|pod| Arc::new(Pod { node: None, ..(**pod).clone() })).collect();
        (snapshot.nodes, snapshot.pending) = (Vec::new(), workloads(unbound.iter()));
        tenon_planner::plan(&snapshot, config.planner).price().into()
    }

    fn finish(self, length: Duration) -> Figures {
        let rounded = |mean: f64| (mean * 1e6).round() / 1e6;
        let mut figures = self.world.figures.clone();
        self.world.waiting().for_each(|pod| figures.count_unbound(pod, self.world.now));
        Figures {
            mean_price_per_hour: rounded(figures.mean_price_per_hour / length.as_secs_f64()),
            mean_fresh_price_per_hour: rounded(figures.mean_fresh_price_per_hour),
            mean_nodes: rounded(figures.mean_nodes / length.as_secs_f64()),
            final_price_per_hour: self.world.price().into(),
            ..figures
        }
    }
}
