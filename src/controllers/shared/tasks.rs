//! Paces a loop, and runs its work: one task at a time for each object, with backoff.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenon_cluster::Cache;
use tokio::sync::{Semaphore, watch};
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::Instant;

use super::context::Context;
use crate::clock::rest_after;
use crate::leader::supervisor::Loop;
use crate::requests::is_stale;

const CONCURRENCY: usize = 32;
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// A watch can lag for many seconds in a burst. That is no failure, and must not earn a failure's backoff.
const MOST_CONFLICTS: u32 = 30;

/// When an object may next be worked on.
pub enum Next {
    Now,
    After(Duration),
}

pub struct Tasks {
    cache: Arc<Cache>,
    changes: watch::Receiver<()>,
    /// The shortest time between passes, which merges a burst of changes into one.
    pause: Duration,
    is_urgent: bool,
    last_pass: Instant,
    /// When the last pass asked for another, whether or not anything changes.
    alarm: Option<Instant>,
    running: JoinSet<Result<Next>>,
    keys: HashMap<Id, String>,
    states: HashMap<String, State>,
    permits: Arc<Semaphore>,
    owner: Option<Loop>,
}

#[derive(Default)]
struct State {
    /// `None` while its task runs.
    idle_until: Option<Instant>,
    failures: u32,
    /// Writes in a row that found the cache behind.
    conflicts: u32,
    /// Whether to look again as soon as it is idle.
    is_wanted: bool,
}

impl State {
    fn wait_after(&mut self, key: &str, outcome: Result<Next>) -> Duration {
        let was_stale = outcome.as_ref().is_err_and(is_stale);
        self.conflicts = if was_stale { self.conflicts.saturating_add(1) } else { 0 };
        match outcome {
            Ok(next) => {
                self.failures = 0;
                if let Next::After(wait) = next { wait } else { Duration::ZERO }
            }
            Err(_) if was_stale && self.conflicts <= MOST_CONFLICTS => {
                (Duration::from_millis(100) * self.conflicts.saturating_sub(1)).min(Duration::from_secs(1))
            }
            Err(error) => {
                tracing::warn!(object = key, "will retry: {error:#}");
                self.failures = self.failures.saturating_add(1);
                (Duration::from_millis(500) * 2_u32.pow(self.failures.min(8))).min(LONGEST_BACKOFF)
            }
        }
    }
}

impl Tasks {
    pub fn new(context: &Context, pause: Duration) -> Self {
        let mut changes = context.cache.changes();
        changes.mark_changed();
        Self {
            cache: context.cache.clone(),
            changes,
            pause,
            is_urgent: false,
            last_pass: Instant::now(),
            alarm: None,
            running: JoinSet::new(),
            keys: HashMap::new(),
            states: HashMap::new(),
            permits: Arc::new(Semaphore::new(CONCURRENCY)),
            owner: Loop::current(),
        }
    }

    /// For a loop that must keep to its pause, however long its passes take.
    pub fn urgent(self) -> Self {
        Self { is_urgent: true, ..self }
    }

    pub fn set_pause(&mut self, pause: Duration) {
        self.pause = pause;
    }

    pub fn look_again_in(&mut self, wait: Duration) {
        self.alarm = Some(Instant::now() + wait);
    }

    /// Waits for a reason to look again. A snapshot taken after this holds the writes of every
    /// task that counts as finished, so no step is decided twice.
    pub async fn next_pass(&mut self) {
        let rest = if self.is_urgent { self.pause } else { self.pause.max(rest_after(self.last_pass.elapsed())) };
        let look = self.alarm.take().into_iter().fold(self.cache.next_look(), Instant::min);
        // A task that ends is no reason by itself, or a loop whose tasks found nothing to do would spin.
        loop {
            let waits = self.states.values().filter(|state| state.is_wanted).filter_map(|state| state.idle_until);
            let due = waits.fold(look, Instant::min);
            tokio::select! {
                _ = self.changes.changed() => break,
                () = tokio::time::sleep_until(due) => break,
                Some(ended) = self.running.join_next_with_id() => self.finish(ended),
            }
        }
        tokio::time::sleep_until(self.last_pass + rest).await;
        while let Some(ended) = self.running.try_join_next_with_id() {
            self.finish(ended);
        }
        self.changes.mark_unchanged();
        let now = Instant::now();
        self.states.retain(|_, state| state.idle_until.is_none_or(|until| now < until + LONGEST_BACKOFF));
        self.states.values_mut().for_each(|state| state.is_wanted = false);
        self.last_pass = now;
        if let Some(owner) = &self.owner {
            owner.metrics.set_queue_depth(owner.name, self.running.len());
        }
    }

    /// If it is, another pass comes as soon as it has ended.
    pub fn is_running(&mut self, key: &str) -> bool {
        let running = self.states.get_mut(key).filter(|state| state.idle_until.is_none());
        running.map(|state| state.is_wanted = true).is_some()
    }

    /// Does nothing if the object is being worked on, or is waiting.
    pub fn spawn(&mut self, key: &str, work: impl Future<Output = Result<Next>> + Send + 'static) {
        if let Some(state) =
            self.states.get_mut(key).filter(|state| state.idle_until.is_none_or(|until| Instant::now() < until))
        {
            state.is_wanted = true;
            return;
        }
        self.states.entry(key.to_owned()).or_default().idle_until = None;
        let (permits, owner) = (self.permits.clone(), self.owner.clone());
        let task = self.running.spawn(async move {
            let _permit = permits.acquire().await?;
            let Some(Loop { name, term, metrics }) = owner else { return work.await };
            let started = Instant::now();
            let outcome = term.confine(work).await;
            metrics.count_step(name, started.elapsed(), outcome.as_ref().is_err_and(|error| !is_stale(error)));
            outcome
        });
        self.keys.insert(task.id(), key.to_owned());
    }

    fn finish(&mut self, ended: Result<(Id, Result<Next>), JoinError>) {
        let (id, outcome) = ended.unwrap_or_else(|error| (error.id(), Err(error.into())));
        let key = self.keys.remove(&id).unwrap_or_default();
        let state = self.states.entry(key.clone()).or_default();
        let wait = state.wait_after(&key, outcome);
        // A write that lost to a kubelet's heartbeat has no change to wake it.
        state.is_wanted |= !wait.is_zero() || state.conflicts > 0;
        state.idle_until = Some(Instant::now() + wait);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(codes: impl Iterator<Item = u16>) -> Vec<u128> {
        let mut state = State::default();
        let refusal = |code| kube::Error::Api(Box::new(kube::core::Status { code, ..Default::default() }));
        codes.map(|code| state.wait_after("object", Err(refusal(code).into())).as_millis()).collect()
    }

    #[test]
    fn conflicts_earn_a_backoff_only_when_they_never_end() {
        assert_eq!(
            waits([409, 409, 404, 409, 409, 409, 500, 500].into_iter()),
            [0, 100, 200, 300, 400, 500, 1000, 2000]
        );
        assert_eq!(waits(std::iter::repeat_n(409, 33))[29..], [1000, 1000, 2000, 4000]);
    }
}
