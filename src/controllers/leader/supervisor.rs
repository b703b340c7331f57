//! Runs the loops of one term as leader, and none of their work after it.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::Term;
use crate::metrics::Metrics;

tokio::task_local! {
    static CURRENT: Loop;
}

/// What the steps of a loop run under.
#[derive(Clone)]
pub struct Loop {
    pub name: &'static str,
    pub term: Term,
    pub metrics: Arc<Metrics>,
}

impl Loop {
    /// The loop that is calling.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Clone::clone).ok()
    }
}

pub struct Supervisor {
    term: Term,
    metrics: Arc<Metrics>,
    running: JoinSet<&'static str>,
}

impl Supervisor {
    pub fn new(term: Term, metrics: Arc<Metrics>) -> Self {
        Self { term, metrics, running: JoinSet::new() }
    }

    pub fn spawn(&mut self, name: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        let scope = Loop { name, term: self.term.clone(), metrics: self.metrics.clone() };
        let work = self.term.clone().confine(CURRENT.scope(scope, work));
        self.running.spawn(async move {
            work.await;
            name
        });
    }

    /// Completes only if a loop has failed, and says how.
    pub async fn failure(&mut self) -> String {
        match self.running.join_next().await {
            Some(Ok(name)) => format!("the {name} loop stopped"),
            Some(Err(error)) => format!("a loop stopped: {error}"),
            None => std::future::pending().await,
        }
    }

    pub async fn stop(mut self) {
        self.term.end();
        self.running.shutdown().await;
    }
}
