//! Notices kubelets that have gone quiet, well before Kubernetes marks their nodes NotReady.
//!
//! Silence is measured on this process's clock, and only while the API server answers: a lease
//! that could not be renewed says nothing of its node.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tenon_model::LeaseState;
use tokio::time::{Instant, MissedTickBehavior};

use crate::shared::context::Context;

const TICK: Duration = Duration::from_secs(1);
const ANSWER_TIME: Duration = Duration::from_secs(3);

struct Renewals {
    version: Option<String>,
    last: Instant,
    /// Since it was first seen, or was last stale.
    count: u32,
    is_stale: bool,
}

/// Leases change all the time, so they are only watched while some node's reboots are guarded.
pub async fn run(context: Arc<Context>) {
    loop {
        if is_needed(&context) {
            watch(&context).await;
            publish(&context, BTreeMap::new());
        }
        tokio::time::sleep(TICK).await;
    }
}

fn is_needed(context: &Context) -> bool {
    context.cache.read(|cluster| cluster.nodes.values().any(|node| node.is_annotated(tenon_api::keys::GUARDED)))
}

async fn watch(context: &Context) {
    let api = Api::<Lease>::namespaced(context.no_retry_client.clone(), "kube-node-lease");
    let mut events = watcher(api.clone(), watcher::Config::default()).default_backoff().boxed();
    let mut leases: HashMap<String, Renewals> = HashMap::new();
    let mut last_trouble = Instant::now();
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = ticks.tick() => {
                if !is_needed(context) {
                    return;
                }
                if !find_stale(&api, &mut leases, last_trouble, context.settings.lease_timeout).await {
                    last_trouble = Instant::now();
                }
                publish(context, leases.iter().map(|(name, lease)| (name.clone(), lease.contact())).collect());
            }
            Some(event) = events.next() => match event {
                Ok(watcher::Event::Apply(lease) | watcher::Event::InitApply(lease)) => note(&mut leases, &lease),
                Ok(watcher::Event::Delete(lease)) => drop(leases.remove(&lease.name_any())),
                Ok(_) => {}
                Err(_) => last_trouble = Instant::now(),
            },
        }
    }
}

fn note(leases: &mut HashMap<String, Renewals>, lease: &Lease) {
    let (version, last) = (lease.resource_version(), Instant::now());
    let known = leases.entry(lease.name_any()).or_insert(Renewals {
        version: version.clone(),
        last,
        count: 0,
        is_stale: false,
    });
    if known.version != version {
        *known = Renewals { version, last, count: known.count.saturating_add(1), is_stale: false };
    }
}

/// Reads the quietest lease afresh, which shows that the API server answers and that the watch is
/// not behind. Returns whether it does.
async fn find_stale(
    api: &Api<Lease>,
    leases: &mut HashMap<String, Renewals>,
    last_trouble: Instant,
    timeout: Duration,
) -> bool {
    let quietest = leases.iter().filter(|(_, lease)| !lease.is_stale).min_by_key(|(_, lease)| lease.last);
    let Some((name, known)) = quietest.filter(|(_, lease)| lease.last.elapsed() > timeout / 2) else { return true };
    let Ok(Ok(fresh)) = tokio::time::timeout(ANSWER_TIME, api.get_opt(name)).await else { return false };
    match fresh {
        None => drop(leases.remove(&name.clone())),
        Some(fresh) if fresh.resource_version() != known.version => note(leases, &fresh),
        Some(_) => {
            for lease in leases.values_mut().filter(|lease| lease.last.max(last_trouble).elapsed() > timeout) {
                (lease.is_stale, lease.count) = (true, 0);
            }
        }
    }
    true
}

impl Renewals {
    /// By its second renewal, a kubelet that has started afresh has reported its boot ID.
    fn contact(&self) -> LeaseState {
        match self.count {
            _ if self.is_stale => LeaseState::Stale,
            0 | 1 => LeaseState::Unproven,
            _ => LeaseState::Steady,
        }
    }
}

fn publish(context: &Context, lease_states: BTreeMap<String, LeaseState>) {
    context.cache.update(|cluster| cluster.observations.set_lease_states(lease_states));
}
