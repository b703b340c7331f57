//! Records each eviction and each deleted claim. Recording never blocks or fails a controller.

mod pages;
mod successors;

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use tenon_api::history::{Entry, What};
use tenon_cluster::Cache;
use tenon_model::{Node, Pod};
use tenon_planner::lifecycle::Cause;
use tenon_planner::lifecycle::occasion::{DELETED, INTERRUPTED, Occasion};
use tokio::sync::Notify;

use pages::Pages;
use successors::Successors;

/// Merges a wave's entries into one write, and is all that a crash can lose.
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// About what the pages hold.
const MOST_UNWRITTEN: usize = 8000;
const LONGEST_WHY: usize = 300;

#[derive(Default)]
pub struct History {
    state: Mutex<State>,
    pages: tokio::sync::Mutex<Pages>,
    news: Notify,
}

#[derive(Default)]
struct State {
    unwritten: VecDeque<Entry>,
    successors: Successors,
    /// Why Tenon deleted the claims that are still draining, by node. A claim does not say.
    causes: HashMap<String, String>,
}

fn entry(what: What, node: &Node, occasion: Occasion) -> Entry {
    Entry {
        time: Timestamp::now(),
        what,
        node: node.name.clone(),
        node_pool: node.pool_name().unwrap_or_default().to_owned(),
        reason: occasion.reason,
        why: occasion.why[..occasion.why.floor_char_boundary(LONGEST_WHY)].to_owned(),
        move_id: occasion.move_id.unwrap_or_default(),
        ..Entry::default()
    }
}

impl History {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, entry: Entry) {
        let mut state = self.state();
        if state.unwritten.len() < MOST_UNWRITTEN {
            state.unwritten.push_back(entry);
        }
        self.news.notify_one();
    }

    pub fn occasion(&self, node: &Node) -> Occasion {
        let occasion = Occasion::of(node);
        let cause = self.state().causes.get(&node.name).filter(|_| occasion.reason == DELETED).cloned();
        Occasion { why: cause.unwrap_or(occasion.why), ..occasion }
    }

    /// Daemons are left out: they go with every node.
    pub fn record_pod(&self, what: What, pod: &Pod, node: &Node) {
        if pod.is_node_bound() {
            return;
        }
        let (namespace, uid, owner) = (pod.namespace.clone(), pod.uid.clone(), pod.owner_name());
        let entry = Entry { namespace, pod: pod.name.clone(), uid, owner, ..entry(what, node, self.occasion(node)) };
        // The successor of a pod that was set aside is Ready before that is evicted.
        let ready = Entry { time: entry.time, what: What::SuccessorReady, uid: pod.uid.clone(), ..Entry::default() };
        self.state().successors.expect(pod, entry.time);
        [entry].into_iter().chain(pod.is_set_aside().then_some(ready)).for_each(|entry| self.push(entry));
    }

    pub fn record_node(&self, node: &Node, cause: &Cause) {
        let reason = if matches!(cause, Cause::Notice(_)) { INTERRUPTED } else { DELETED };
        let occasion = match cause {
            Cause::Emptied(_) | Cause::Disrupted(_) => Occasion::of(node),
            _ => Occasion { reason: reason.to_owned(), why: cause.to_string(), move_id: None },
        };
        self.state().causes.insert(node.name.clone(), cause.to_string());
        self.push(entry(What::NodeDeleted, node, occasion));
    }

    pub async fn flush(&self, client: &Client) -> Result<()> {
        let mut pages = self.pages.lock().await;
        loop {
            let entries = Vec::from(self.state().unwritten.clone());
            if entries.is_empty() {
                return Ok(());
            }
            let written = pages.append(client, &entries).await?;
            self.state().unwritten.drain(..written);
        }
    }

    pub async fn keep(&self, client: &Client, cache: &Cache) {
        loop {
            if self.state().is_idle() {
                self.news.notified().await;
            }
            tokio::time::sleep(PAUSE).await;
            let outcomes = cache.read(|cluster| {
                let mut state = self.state();
                state.causes.retain(|node, _| cluster.nodes.named(node).is_some());
                state.successors.outcomes(cluster, Timestamp::now())
            });
            outcomes.into_iter().for_each(|entry| self.push(entry));
            if let Err(error) = self.flush(client).await {
                tracing::warn!("could not write the history, and will retry: {error:#}");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

impl State {
    fn is_idle(&self) -> bool {
        self.unwritten.is_empty() && self.successors.is_empty()
    }
}
