//! Gathers new nodes that have passed their gates, and opens them together.
//!
//! Each opening makes the scheduler try every pending pod again. In a large burst that takes seconds,
//! delays the daemons of the other new nodes, and clears the nominations that are written meanwhile.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenon_model::{Hold, Node, Snapshot, Stage};
use tenon_planner::lifecycle::startup::Start;
use tenon_provider::labels;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::steering::{self, Opening};
use crate::requests::is_stale;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

/// While other nodes have joined and are still held, a group waits this long for each to become ready.
const LINGER: Duration = Duration::from_secs(1);
const LONGEST_LINGER: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Opener {
    size: usize,
    /// When the first and the latest node of the group became ready.
    window: Option<(Instant, Instant)>,
    groups: u64,
}

/// `None` for a starting node that cannot open with others. It goes its own way, with its own backoff.
pub fn of(context: &Context, node: &Node, start: &Start, is_ahead: bool) -> Option<Opening> {
    let record = node.record.clone().filter(|_| node.refusal.is_none())?;
    let is_held = record.shown_hold() == Some(Hold::Startup) && steering::applies_to(context, &record);
    let queued_daemons = if is_ahead { node.waiting_daemons.clone() } else { Vec::new() };
    (is_held && (start.is_ready() || (is_ahead && start.label.is_none())))
        .then_some(Opening { node: record, queued_daemons })
}

impl Opener {
    pub fn advance(&mut self, context: &Arc<Context>, snapshot: &Snapshot, ready: Vec<Opening>, tasks: &mut Tasks) {
        let now = Instant::now();
        let has_grown = ready.len() > std::mem::replace(&mut self.size, ready.len());
        if ready.is_empty() {
            self.window = None;
            return;
        }
        let (first, latest) = self.window.get_or_insert((now, now));
        *latest = if has_grown { now } else { *latest };
        let is_joining = |node: &&Node| {
            node.stage == Stage::Starting
                && node
                    .record
                    .as_ref()
                    .is_some_and(|record| record.cordoned || !record.labels.contains_key(labels::REGISTERED))
        };
        let expects_more =
            !snapshot.pending.is_empty() && snapshot.nodes.iter().filter(is_joining).count() > ready.len();
        let lingers = expects_more && now < (*latest + LINGER).min(*first + LONGEST_LINGER);
        let Some(turn) = context.opening.clone().try_lock_owned().ok().filter(|_| !lingers) else {
            return tasks.look_again_in(POLL);
        };
        self.groups += 1;
        let context = context.clone();
        tasks.spawn(&format!("opening {}", self.groups), async move { open(&context, turn, &ready).await });
    }
}

async fn open(context: &Context, turn: OwnedMutexGuard<()>, openings: &[Opening]) -> Result<Next> {
    let outcomes = steering::open_all(context, turn, openings).await?;
    if let Some(error) = outcomes.into_iter().filter_map(Result::err).find(|error| !is_stale(error)) {
        // Each group is a task of its own, so keeping the turn is what spaces the attempts.
        let _turn = context.opening.lock().await;
        tokio::time::sleep(AFTER_FAILURE).await;
        return Err(error);
    }
    Ok(Next::Now)
}
