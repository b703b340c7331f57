//! The gauges that describe the cluster at the moment of a scrape.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kube::ResourceExt;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tenon_api::{EC2NodeClass, keys};
use tenon_cluster::Cache;
use tenon_model::{NODES, Node, Pod, Snapshot, Stage};
use tenon_planner as planner;
use tenon_planner::disruption::{Budgets, Reason, blocker, consolidation};
use tenon_planner::lifecycle::waits;
use tenon_planner::provision::review::{self, Comparison};
use tenon_provider::condition::Conditions;
use tenon_provider::{Price, Resources};

use super::inventory::{Inventory, as_reported};
use super::locked;

/// The fresh plan is made during a scrape, which Prometheus gives 10 s.
const FRESH_PLAN_TIME: Duration = Duration::from_millis(500);
/// It is reused for this long, while the fleet's price stays the same.
const FRESH_PLAN_LIFETIME: Duration = Duration::from_secs(120);

type Labels = Vec<(String, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

pub struct ClusterGauges {
    cache: Arc<Cache>,
    /// `None` for a controller that launches nothing.
    options: Option<planner::Options>,
    prices: Mutex<Option<Prices>>,
}

#[derive(Clone, Copy)]
struct Prices {
    at: Instant,
    fleet: Price,
    fresh: Price,
    bound: Price,
}

#[derive(Default)]
struct Sheet(Registry);

impl Sheet {
    fn family(&mut self, name: &str, help: &str) -> impl Fn(Labels, f64) + use<> {
        let family = Gauges::default();
        self.0.register(name, help, family.clone());
        move |labels, value| _ = family.get_or_create(&labels).inc_by(value)
    }

    fn single(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }
}

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn add_resource(add: &impl Fn(Labels, f64), labels: &Labels, name: &str, amount: i64) {
    let (resource, amount) = as_reported(name, amount);
    add(labels.iter().cloned().chain([("resource_type".to_owned(), resource)]).collect(), amount);
}

impl ClusterGauges {
    pub fn new(cache: Arc<Cache>, options: Option<planner::Options>) -> Self {
        let options =
            options.map(|options| planner::Options { time_limit: options.time_limit.min(FRESH_PLAN_TIME), ..options });
        Self { cache, options, prices: Mutex::default() }
    }

    pub fn read(&self) -> Registry {
        let (snapshot, mut sheet) = (self.cache.snapshot(), Sheet::default());
        let pods: Vec<Arc<Pod>> = self.cache.read(|cluster| cluster.pods.values().cloned().collect());
        node_states(&mut sheet, &snapshot);
        waiting_pods(&mut sheet, &snapshot);
        // Karpenter may be running too, and its dashboards would count these twice.
        let Some(options) = self.options else { return sheet.0 };
        pools(&mut sheet, &snapshot);
        sheet.0.register_collector(Box::new(Inventory { snapshot: snapshot.clone(), pods }));
        eligible_nodes(&mut sheet, &snapshot);
        allowed_disruptions(&mut sheet, &snapshot);
        pool_prices(&mut sheet, &snapshot);
        orders_and_rolls(&mut sheet, &snapshot);
        let classes: Vec<_> = self.cache.read(|cluster| cluster.classes.values().cloned().collect());
        conditions(&mut sheet, &snapshot, &classes);
        let joined = snapshot
            .nodes
            .iter()
            .filter(|node| node.record.is_some() || node.claim.iter().any(|it| it.provider_id().is_some()));
        sheet.single(
            "karpenter_cluster_state_node_count",
            "Nodes, and claims that have an instance",
            joined.count() as f64,
        );
        let queued = snapshot.pending.iter().filter(|pods| pods.is_waiting()).map(|pods| f64::from(pods.count));
        sheet.family("karpenter_scheduler_queue_depth", "Pods that the next plan is for")(
            pairs([("controller", "provisioner")]),
            queued.sum(),
        );
        waiting_nodes(&mut sheet, &snapshot);
        let Prices { fleet, fresh, bound, .. } = self.prices(&snapshot, options);
        sheet.single("tenon_fleet_dollars_per_hour", "What the pools' nodes cost", fleet.into());
        sheet.single("tenon_fleet_planned_dollars_per_hour", "What a fresh plan for their pods costs", fresh.into());
        sheet.single("tenon_fleet_lower_bound_dollars_per_hour", "What no plan for their pods can beat", bound.into());
        sheet.0
    }

    fn prices(&self, snapshot: &Snapshot, options: planner::Options) -> Prices {
        let fleet = planner::commitments::bill(snapshot, snapshot.nodes.iter());
        let mut cached = locked(&self.prices);
        cached.take_if(|prices| prices.fleet != fleet || prices.at.elapsed() > FRESH_PLAN_LIFETIME);
        // Nodes that are starting have no pods yet, so a plan made then is not worth keeping.
        let is_settled = snapshot.pending.iter().all(|pods| pods.is_buffer())
            && snapshot.nodes.iter().all(|node| node.stage == Stage::Serving);
        let prices = cached.unwrap_or_else(|| {
            let comparison = Comparison::new(snapshot, options);
            Prices { at: Instant::now(), fleet, fresh: comparison.fresh_price(), bound: comparison.lower_bound() }
        });
        *cached = cached.or(is_settled.then_some(prices));
        prices
    }
}

fn pools(sheet: &mut Sheet, snapshot: &Snapshot) {
    let usage = sheet.family("karpenter_nodepools_usage", "The capacity of a pool's nodes");
    let limit = sheet.family("karpenter_nodepools_limit", "A pool's limits");
    let blocked = sheet.family("tenon_nodepool_blocked", "1 for a pool that cannot launch");
    let backed_off =
        sheet.family("tenon_pods_backed_off", "Pending pods for which a pool's launches keep coming to nothing");
    for pool in &snapshot.pools {
        let labels = pairs([("nodepool", &pool.name)]);
        let has_failed = |id: &str| pool.history.setbacks.get(id).is_some_and(|setback| setback.backoff.rounds > 1);
        let failing =
            snapshot.pending.iter().filter(|workload| !pool.history.setbacks.is_empty() && has_failed(&workload.id()));
        backed_off(labels.clone(), failing.map(|workload| f64::from(workload.count)).sum());
        let capacity: Resources = snapshot.nodes_of(pool).map(|node| &node.capacity).sum();
        let nodes = (NODES, snapshot.nodes_of(pool).count() as i64);
        capacity.iter().chain([nodes]).for_each(|(name, amount)| add_resource(&usage, &labels, name, amount));
        for (name, amount) in &pool.limits {
            add_resource(&limit, &labels, name, *amount);
            add_resource(&usage, &labels, name, 0);
        }
        blocked(labels, f64::from(pool.invalid.is_some() || pool.class_problem.is_some()));
    }
}

fn pool_prices(sheet: &mut Sheet, snapshot: &Snapshot) {
    let price = sheet.family("tenon_nodepool_dollars_per_hour", "What a pool's nodes cost");
    snapshot.pools.iter().for_each(|pool| price(pairs([("nodepool", &pool.name)]), 0.0));
    let priced = || snapshot.nodes.iter().filter(|node| review::price_of(snapshot, node).is_some());
    for (node, share) in priced().zip(planner::commitments::shares(snapshot, priced())) {
        review::pool_of(snapshot, node).into_iter().for_each(|it| price(pairs([("nodepool", &it.name)]), share.into()));
    }
}

fn orders_and_rolls(sheet: &mut Sheet, snapshot: &Snapshot) {
    let paused = sheet.family("tenon_nodepool_paused", "1 for a pool in which disruption is paused");
    let drifted = sheet.family("tenon_nodepool_drifted_nodes", "A pool's nodes that have drifted, and have not gone");
    for pool in &snapshot.pools {
        let labels = pairs([("nodepool", &pool.name)]);
        paused(labels.clone(), f64::from(pool.orders.pause_of(Some(&pool.name)).is_some()));
        let claims = snapshot.nodes_of(pool).flat_map(|node| &node.claim);
        drifted(labels, claims.filter(|claim| claim.is(keys::DRIFTED)).count() as f64);
    }
    let avoided = sheet.family("tenon_zone_avoided", "How many ZoneAvoidances are in force for a zone");
    let avoidances = snapshot.pools.first().into_iter().flat_map(|pool| &pool.orders.avoidances);
    avoidances.for_each(|it| avoided(pairs([("zone", &it.spec.zone)]), 1.0));
}

fn allowed_disruptions(sheet: &mut Sheet, snapshot: &Snapshot) {
    let allowed =
        sheet.family("karpenter_nodepools_allowed_disruptions", "How many nodes a pool's budgets allow at once");
    let budgets = Budgets::new(snapshot);
    for pool in &snapshot.pools {
        for reason in [Reason::Empty, Reason::Underutilized, Reason::Drifted] {
            let count = budgets.allowance(pool, reason).map_or(f64::from(i32::MAX), |count| count as f64);
            allowed(pairs([("nodepool", &pool.name), ("reason", reason.as_str())]), count);
        }
    }
}

fn conditions(sheet: &mut Sheet, snapshot: &Snapshot, classes: &[Arc<EC2NodeClass>]) {
    let mut of_kind = |kind: &str, objects: Vec<(String, &Conditions)>| {
        let mut family =
            |what: &str, help: &str| sheet.family(&format!("operator_{kind}_status_condition_{what}"), help);
        let (count, age) =
            (family("count", "1 for each condition"), family("current_status_seconds", "Since it changed"));
        for (name, condition) in objects.iter().flat_map(|(name, all)| all.0.iter().map(move |it| (name, it))) {
            let status = format!("{:?}", condition.status);
            let labels =
                pairs([("name", name), ("type", &condition.kind), ("status", &status), ("reason", &condition.reason)]);
            age(labels.clone(), snapshot.now.duration_since(condition.last_transition_time.0).as_secs_f64().max(0.0));
            count(labels, 1.0);
        }
    };
    let (claims, pools) =
        (snapshot.nodes.iter().flat_map(|node| &node.claim), snapshot.pools.iter().map(|it| &it.source));
    of_kind("nodeclaim", claims.filter_map(|it| Some((it.name_any(), &it.status.as_ref()?.conditions))).collect());
    of_kind("nodepool", pools.filter_map(|it| Some((it.name_any(), &it.status.as_ref()?.conditions))).collect());
    of_kind(
        "ec2nodeclass",
        classes.iter().filter_map(|it| Some((it.name_any(), &it.status.as_ref()?.conditions))).collect(),
    );
}

fn node_states(sheet: &mut Sheet, snapshot: &Snapshot) {
    let stages = sheet.family("tenon_nodes", "A pool's nodes that are starting, serving or leaving");
    let held = sheet.family("tenon_node_held", "1 for each node that Tenon has cordoned");
    for pool in &snapshot.pools {
        for (stage, name) in [(Stage::Starting, "starting"), (Stage::Serving, "serving"), (Stage::Leaving, "leaving")] {
            let count = snapshot.nodes_of(pool).filter(|node| node.stage == stage).count();
            stages(pairs([("nodepool", &pool.name), ("stage", name)]), count as f64);
        }
    }
    for node in &snapshot.nodes {
        if let Some(reason) = node.record.as_ref().and_then(|record| record.hold()) {
            let pool = node.pool_name().unwrap_or_default();
            held(pairs([("node_name", &node.name), ("nodepool", pool), ("reason", reason)]), 1.0);
        }
    }
}

fn waiting_nodes(sheet: &mut Sheet, snapshot: &Snapshot) {
    let waiting = sheet.family("tenon_node_waiting", "1 for each node that waits for something with no end of its own");
    for (node, cause) in snapshot.nodes.iter().filter_map(|node| Some((node, waits::cause(node)?))) {
        waiting(
            pairs([("node_name", &node.name), ("nodepool", node.pool_name().unwrap_or_default()), ("cause", cause)]),
            1.0,
        );
    }
}

fn eligible_nodes(sheet: &mut Sheet, snapshot: &Snapshot) {
    let eligible = sheet.family("karpenter_voluntary_disruption_eligible_nodes", "Nodes with a reason to be disrupted");
    let serving = snapshot.nodes.iter().filter(|node| node.stage == Stage::Serving);
    let count =
        |test: &dyn Fn(&Node) -> bool| serving.clone().filter(|node| node.claim.is_some() && test(node)).count();
    let is = |node: &Node, condition: &str| node.claim.as_ref().is_some_and(|claim| claim.is(condition));
    let counts = [
        ("empty", count(&|node| node.claim.iter().any(|claim| claim.annotation(keys::EMPTY_SINCE).is_some()))),
        ("drifted", count(&|node| is(node, keys::DRIFTED))),
        (
            "underutilized",
            count(&|node| consolidation::applies_to(snapshot, node) && blocker(snapshot, node).is_none()),
        ),
        ("daemon_repair", count(&|node| node.waiting_daemons.iter().any(|pod| pod.unschedulable))),
    ];
    counts.into_iter().for_each(|(reason, count)| eligible(pairs([("reason", reason)]), count as f64));
}

fn waiting_pods(sheet: &mut Sheet, snapshot: &Snapshot) {
    let pending =
        snapshot.pending.iter().filter(|workload| workload.leaving.is_none()).flat_map(|workload| &workload.pods);
    let oldest = pending.clone().map(|pod| pod.created).min();
    let age = oldest.map_or(0.0, |created| snapshot.now.duration_since(created).as_secs_f64().max(0.0));
    sheet.single("tenon_pods_pending", "Pods that the scheduler has found no node for", pending.count() as f64);
    sheet.single("tenon_pods_pending_oldest_seconds", "The age of the oldest of them", age);

    let stuck = sheet.family("tenon_daemon_pods_stuck", "A DaemonSet's pods that cannot be bound to a serving node");
    let serving = snapshot.nodes.iter().filter(|node| node.stage == Stage::Serving);
    let waiting: Vec<_> = serving.flat_map(|node| &node.waiting_daemons).filter(|pod| pod.unschedulable).collect();
    for daemon in snapshot.daemons.iter().filter(|daemon| !daemon.is_static()) {
        stuck(pairs([("daemonset", &daemon.id())]), waiting.iter().filter(|pod| daemon.owns(pod)).count() as f64);
    }
}
