//! Prometheus metrics: Karpenter's under its own names, and Tenon's under `tenon_`.
//!
//! Gauges are worked out from a snapshot at each scrape, so they vanish with their objects. Only
//! the leader has them, so a sum over the replicas counts nothing twice.

mod cloud;
mod gauges;
mod inventory;
mod process;
mod summary;
pub mod transitions;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tenon_cluster::Cache;
use tenon_model::Snapshot;
use tenon_planner as planner;

use crate::clock::now;
use cloud::CloudMetrics;
use gauges::ClusterGauges;
use summary::Summary;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key, value.to_owned())).collect()
}

fn add<M: prometheus_client::registry::Metric + Clone>(to: &mut Registry, name: &str, help: &str, new: M) -> M {
    to.register(name, help, new.clone());
    new
}

fn histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.005, 2.0, 15))
}

fn histograms() -> Histograms {
    Family::new_with_constructor(histogram)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Metrics {
    pub cloud: CloudMetrics,
    registry: Registry,
    lease: String,
    started: Instant,
    synced: Gauge,
    unsynced_time: Gauge,
    lease_held: Family<Labels, Gauge>,
    /// Set once the caches are full.
    cache: OnceLock<Arc<Cache>>,
    watch_failing: Family<Labels, Gauge>,
    leader: Gauge,
    /// Has a sample only while that is known.
    webhook_reachable: Family<Labels, Gauge>,
    /// Present while this replica leads.
    cluster: Mutex<Option<Arc<ClusterGauges>>>,
    nodes_created: Counters,
    nodes_terminated: Counters,
    claims_created: Counters,
    claims_terminated: Counters,
    claims_disrupted: Counters,
    claims_repaired: Counters,
    moves_failed: Counters,
    scheduling_time: Histograms,
    unschedulable: Family<Labels, Gauge>,
    decisions: Counters,
    events: Counters,
    plans: Counters,
    plan_time: Histogram,
    reconciles: Counters,
    reconcile_errors: Counters,
    reconcile_time: Histograms,
    queue_depth: Family<Labels, Gauge>,
    pod_startup: Summary,
    node_termination: Summary,
}

impl Metrics {
    pub fn new(lease: &str) -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(process::Process));
        let build =
            add(&mut registry, "karpenter_build_info", "1, with Tenon's version", Family::<Labels, Gauge>::default());
        let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        build
            .get_or_create(&labels([("version", concat!("tenon-", env!("CARGO_PKG_VERSION"))), ("goarch", &arch)]))
            .set(1);
        let mut counters = |name: &str, help: &str| add(&mut registry, name, help, Counters::default());
        Self {
            nodes_created: counters("karpenter_nodes_created", "Nodes that have joined"),
            nodes_terminated: counters("karpenter_nodes_terminated", "Nodes that have been terminated"),
            claims_created: counters("karpenter_nodeclaims_created", "Claims that Tenon has written"),
            claims_terminated: counters("karpenter_nodeclaims_terminated", "Claims that have gone"),
            claims_repaired: counters("karpenter_nodeclaims_unhealthy_disrupted", "Claims deleted by node repair"),
            moves_failed: counters("karpenter_voluntary_disruption_queue_failures", "Nodes whose move was called off"),
            claims_disrupted: counters("karpenter_nodeclaims_disrupted", "Claims deleted by a disruption"),
            decisions: counters("karpenter_voluntary_disruption_decisions", "Voluntary disruptions carried out"),
            events: counters("tenon_events", "Kubernetes events published"),
            plans: counters("tenon_plans", "Plans for pending pods, by how the search ended"),
            reconciles: counters("controller_runtime_reconcile", "Steps taken by each loop"),
            reconcile_errors: counters("controller_runtime_reconcile_errors", "Steps that failed"),
            reconcile_time: add(
                &mut registry,
                "controller_runtime_reconcile_time_seconds",
                "How long steps took",
                histograms(),
            ),
            scheduling_time: add(
                &mut registry,
                "karpenter_scheduler_scheduling_duration_seconds",
                "How long plans and searches took",
                histograms(),
            ),
            unschedulable: add(
                &mut registry,
                "karpenter_scheduler_unschedulable_pods_count",
                "Pods that the last plan had no place for",
                Family::default(),
            ),
            synced: add(
                &mut registry,
                "karpenter_cluster_state_synced",
                "1 while the caches are full and current",
                Gauge::default(),
            ),
            unsynced_time: add(
                &mut registry,
                "karpenter_cluster_state_unsynced_time_seconds",
                "For how long they have not been",
                Gauge::default(),
            ),
            lease_held: add(
                &mut registry,
                "leader_election_master_status",
                "1 on the replica that holds the Lease",
                Family::default(),
            ),
            cloud: CloudMetrics::new(&mut registry),
            lease: lease.to_owned(),
            started: Instant::now(),
            plan_time: add(&mut registry, "tenon_plan_duration_seconds", "How long those plans took", histogram()),
            queue_depth: add(&mut registry, "workqueue_depth", "Steps that are waiting or running", Family::default()),
            leader: add(&mut registry, "tenon_leader", "1 on the replica that acts", Gauge::default()),
            webhook_reachable: add(
                &mut registry,
                "tenon_webhook_reachable",
                "1 if the API server reaches the webhook",
                Family::default(),
            ),
            watch_failing: add(
                &mut registry,
                "tenon_watch_failing_seconds",
                "How long the watch on each resource has been failing",
                Family::default(),
            ),
            pod_startup: Summary::new("karpenter_pods_startup_duration_seconds", "From a pod's creation to Ready"),
            node_termination: Summary::new(
                "karpenter_nodes_termination_duration_seconds",
                "From a claim's deletion to the end of its node",
            ),
            registry,
            cache: OnceLock::new(),
            cluster: Mutex::default(),
        }
    }

    /// Why this replica's view of the cluster cannot be relied on, if it cannot.
    pub fn unreadiness(&self, watch_timeout: Duration) -> Option<String> {
        let Some(cache) = self.cache.get() else { return Some("the caches are not full".to_owned()) };
        cache.read(|cluster| {
            let resource = cluster.observations.failed_watch(watch_timeout, now())?;
            Some(format!("the watch on {resource} keeps failing"))
        })
    }

    pub fn set_filled(&self, cache: Arc<Cache>) {
        self.cache.get_or_init(|| cache);
    }

    fn measure_watches(&self) {
        self.lease_held.get_or_create(&labels([("name", &self.lease)])).set(self.leader.get());
        let Some(cache) = self.cache.get() else {
            self.unsynced_time.set(self.started.elapsed().as_secs().cast_signed());
            return;
        };
        cache.read(|cluster| {
            let failing = cluster.observations.watches().filter_map(|(_, since)| since).min();
            self.synced.set(failing.is_none().into());
            self.unsynced_time.set(failing.map_or(0, |since| now().duration_since(since).as_secs().max(0)));
            for (resource, since) in cluster.observations.watches() {
                let seconds = since.map_or(0, |since| now().duration_since(since).as_secs().max(0));
                self.watch_failing.get_or_create(&labels([("resource", resource)])).set(seconds);
            }
        });
    }

    pub fn lead(&self, cache: Arc<Cache>, options: Option<planner::Options>) {
        *locked(&self.cluster) = Some(Arc::new(ClusterGauges::new(cache, options)));
        self.leader.set(1);
    }

    pub fn stand_by(&self) {
        *locked(&self.cluster) = None;
        self.leader.set(0);
        self.queue_depth.clear();
        self.unschedulable.clear();
        self.set_webhook_reachable(None);
    }

    pub fn set_webhook_reachable(&self, is_reachable: Option<bool>) {
        match is_reachable {
            Some(is_reachable) => {
                _ = self.webhook_reachable.get_or_create(&labels([("webhook", "sysctls")])).set(is_reachable.into())
            }
            None => self.webhook_reachable.clear(),
        }
    }

    pub fn count_event(&self, kind: &str, reason: &str) {
        self.events.get_or_create(&labels([("type", kind), ("reason", reason)])).inc();
    }

    pub fn count_plan(&self, snapshot: &Snapshot, plan: &planner::Plan, took: Duration) {
        let outcome = match (plan.rejected.is_empty(), plan.timed_out) {
            (false, _) => "rejected",
            (true, true) => "timed_out",
            (true, false) => "finished",
        };
        for known in ["finished", "timed_out", "rejected"] {
            self.plans.get_or_create(&labels([("outcome", known)])).inc_by((known == outcome).into());
        }
        self.plan_time.observe(took.as_secs_f64());
        self.time_scheduling("provisioner", took);
        let unplaced = plan.unplaced.iter().filter(|unplaced| snapshot.pending[unplaced.workload].is_waiting());
        self.set_unschedulable(unplaced.map(|unplaced| i64::from(unplaced.count)).sum());
    }

    pub fn set_unschedulable(&self, pods: i64) {
        self.unschedulable.get_or_create(&labels([("controller", "provisioner")])).set(pods);
    }

    pub fn time_scheduling(&self, controller: &str, took: Duration) {
        self.scheduling_time.get_or_create(&labels([("controller", controller)])).observe(took.as_secs_f64());
    }

    pub fn count_step(&self, controller: &str, took: Duration, has_failed: bool) {
        let result = if has_failed { "error" } else { "success" };
        self.reconciles.get_or_create(&labels([("controller", controller), ("result", result)])).inc();
        let controller = labels([("controller", controller)]);
        self.reconcile_errors.get_or_create(&controller).inc_by(has_failed.into());
        self.reconcile_time.get_or_create(&controller).observe(took.as_secs_f64());
    }

    pub fn set_queue_depth(&self, controller: &str, depth: usize) {
        self.queue_depth.get_or_create(&labels([("name", controller)])).set(depth as i64);
    }

    /// May plan for a while, so it is not for an async thread.
    pub fn scrape(&self) -> Result<String, fmt::Error> {
        self.measure_watches();
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry)?;
        self.pod_startup.encode(&mut text)?;
        self.node_termination.encode(&mut text)?;
        let cluster = locked(&self.cluster).clone();
        if let Some(cluster) = cluster {
            prometheus_text::encode(&mut text, &cluster.read())?;
        }
        Ok(text)
    }
}
