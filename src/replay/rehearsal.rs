//! Plays the real decisions forward on a cluster as it is, with no change in load, until it has settled.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use tenon_api::{NodeClaim, duration};
use tenon_cluster::Cluster;
use tenon_model::{Pod, Snapshot};
use tenon_planner::disruption::{Budgets, ObstacleKind, Reason};
use tenon_planner::{Config, commitments};
use tenon_provider::Price;

use super::controller::{Controller, Rests};
use super::world::{Delays, World};
use super::{BUSY_PAUSE, Replay};

/// Every weekly schedule has opened by then.
const HORIZON: Duration = Duration::from_secs(8 * 86_400);
/// Beyond the pools' own waits. Searches in a calm fleet are spaced out by its size too.
const MARGIN: Duration = Duration::from_secs(60);
const MARGIN_PER_NODE: Duration = Duration::from_millis(600);
/// No move waits for longer than this, and a drain that does is blocked.
const STUCK: Duration = Duration::from_secs(3600);
/// The scheduler breaks ties at random, and in a small fleet that can tip the size of a node. So it is played this
/// many times, unless the first few agree.
const PLAYS: u64 = 9;
const AGREEING_PLAYS: usize = 3;
/// In a larger one, such chances even out.
const SMALL_FLEET: usize = 100;

pub struct Rehearsal {
    pub before: Snapshot,
    pub after: Arc<Snapshot>,
    /// The claims that were launched, and then those that ended, each as it last was and with the time.
    pub launched: Vec<(Timestamp, NodeClaim)>,
    pub ended: Vec<(Timestamp, NodeClaim)>,
    /// The workload pods that lost their node. One that did so twice is here twice, under two names.
    pub moved: Vec<Arc<Pod>>,
    /// False if it was stopped first.
    pub has_settled: bool,
    /// The final bill of each play, lowest first.
    pub bills: Vec<Price>,
}

/// The play with the median bill. `watch` is told after each pass how many nodes have gone, and may stop the rehearsal.
pub fn rehearse(
    cluster: Cluster,
    now: Timestamp,
    config: &Config,
    delays: Delays,
    mut watch: impl FnMut(usize) -> ControlFlow<()>,
) -> Result<Rehearsal> {
    let spare = (cluster.nodes.values().count() <= SMALL_FLEET).then(|| cluster.clone());
    let first = play(cluster, now, config, delays, 0, &mut watch)?;
    let Some(cluster) = spare.filter(|_| first.has_settled && !first.moved.is_empty()) else { return Ok(first) };
    let mut plays = vec![first];
    for seed in 1..PLAYS {
        if plays.len() == AGREEING_PLAYS && plays.iter().all(|play| play.bills == plays[0].bills) {
            break;
        }
        match play(cluster.clone(), now, config, delays, seed, &mut watch)? {
            next if next.has_settled => plays.push(next),
            _ => break,
        }
    }
    plays.sort_by_key(|play| (play.bills.clone(), play.moved.len()));
    let bills = plays.iter().flat_map(|play| &play.bills).copied().collect();
    Ok(Rehearsal { bills, ..plays.swap_remove(plays.len() / 2) })
}

/// `seed` decides only the scheduler's ties.
fn play(
    cluster: Cluster,
    now: Timestamp,
    config: &Config,
    delays: Delays,
    seed: u64,
    mut watch: impl FnMut(usize) -> ControlFlow<()>,
) -> Result<Rehearsal> {
    let (before, end) = (cluster.snapshot(now), now.checked_add(HORIZON)?);
    let waits = before.pools.iter().filter_map(|pool| pool.empty_after).max().unwrap_or_default();
    let margin = MARGIN.saturating_add(MARGIN_PER_NODE * u32::try_from(before.nodes.len())?);
    let quiet = waits.max(config.batch_max).saturating_add(config.settle_time * 2 + delays.boot + margin);
    let world = World::of_cluster(cluster, now, delays, config.planner.seed.wrapping_add(seed))?;
    let controller = Controller::new(&world, config, Rests::default());
    let mut replay = Replay { controller, changed: now, world };
    let has_settled = loop {
        let looked = replay.world.now;
        replay.step(end)?;
        let is_still = |time: Duration| duration::has_passed(time, replay.changed, looked);
        let is_over = (is_still(quiet) && replay.world.has_no_move() && replay.controller.has_searched())
            || is_still(quiet.saturating_add(STUCK));
        if is_over {
            let Some(opening) = next_opening(&replay.world.snapshot()).filter(|time| *time < end) else { break true };
            replay.world.now = replay.world.now.max(opening.checked_add(BUSY_PAUSE)?);
            replay.changed = replay.world.now;
        }
        if replay.world.now >= end || watch(replay.world.ended.len()).is_break() {
            break false;
        }
    };
    let (after, world) = (replay.world.snapshot(), replay.world);
    let moved = world.tenants.map(|tenants| tenants.moved).unwrap_or_default();
    let bills = vec![commitments::bill(&after, after.nodes.iter())];
    Ok(Rehearsal { before, after, launched: world.launched, ended: world.ended, moved, has_settled, bills })
}

/// When the first pause or budget that holds a node back lets it go.
fn next_opening(snapshot: &Snapshot) -> Option<Timestamp> {
    let budgets = Budgets::new(snapshot);
    let openings = snapshot.nodes.iter().filter_map(|node| match ObstacleKind::stored(node.claim.as_ref()?)? {
        ObstacleKind::Paused => Some(snapshot.pause_of(node)?.spec.until.0),
        ObstacleKind::Budget => {
            let (pool, reasons) = (snapshot.pool_of(node)?, [Reason::Empty, Reason::Underutilized, Reason::Drifted]);
            reasons.into_iter().filter_map(|reason| Some(budgets.opening(pool, reason)?.0)).min()
        }
        _ => None,
    });
    openings.min()
}
