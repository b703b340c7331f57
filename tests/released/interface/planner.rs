//! `tenon::planner`, but for `disruption`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use tenon::{api, cluster, planner};
use tenon_provider as provider;

fn options_type() {
    all_fields! { planner::Options:
        time_limit: Duration, seed: u64, respect_preferences: bool, strict_min_values: bool,
        node_cost: provider::Price,
    }
    implements! { planner::Options: Clone, Copy, Debug, Send, Sync }
    let _: planner::Options = planner::Options::DEFAULT;
    let _: fn(planner::Options) -> planner::Options = planner::Options::greedy;
}

fn oversized_daemon_type() {
    all_fields! { planner::OversizedDaemon: daemon: usize, pool: usize, reason: String }
    implements! { planner::OversizedDaemon: Clone, Debug, Send, Sync }
}

fn plan_type() {
    all_fields! { planner::Plan:
        nodes: Vec<planner::PlannedNode>, seats: Vec<planner::Seat>, unplaced: Vec<planner::Unplaced>,
        lower_bound: provider::Price, greedy_price: provider::Price, timed_out: bool, rejected: Vec<String>,
        oversized_daemons: Vec<planner::OversizedDaemon>,
    }
    implements! { planner::Plan: Clone, Debug, Default, Send, Sync }
    let _: fn(&planner::Plan) -> provider::Price = planner::Plan::price;
}

fn planned_node_type() {
    all_fields! { planner::PlannedNode:
        pool: usize, offering: provider::OfferingId, price: provider::Price, labels: Arc<provider::Labels>,
        instance_types: Arc<[String]>, zones: Arc<[String]>, meets_min_values: bool, daemons: Arc<[usize]>,
        pods: Vec<(usize, u32)>, requests: provider::Resources,
    }
    implements! { planner::PlannedNode: Clone, Debug, Send, Sync }
}

fn seat_type() {
    all_fields! { planner::Seat: node: usize, workload: usize, count: u32 }
    implements! { planner::Seat: Clone, Debug, PartialEq, Send, Sync }
}

fn seating_type() {
    all_fields! { planner::Seating: seats: Vec<planner::Seat>, standing: Vec<u32> }
    implements! { planner::Seating: Send, Sync }
}

fn unplaced_type() {
    all_fields! { planner::Unplaced: workload: usize, count: u32, reason: String }
    implements! { planner::Unplaced: Clone, Debug, Send, Sync }
}

fn root_items() {
    let _: fn(&cluster::Snapshot, planner::Options) -> planner::Plan = planner::plan;
    let _: fn(&cluster::Snapshot) -> planner::Seating = planner::seat;
}

fn checker_items() {
    let _: fn(&cluster::Snapshot, &planner::Plan) -> Result<(), String> = planner::checker::check;
}

fn claims_items() {
    let _: fn(&planner::disruption::consolidation::Move, &str) -> Vec<api::NodeClaim> = planner::claims::for_move;
    let _: fn(&cluster::Snapshot, &planner::PlannedNode) -> api::NodeClaim = planner::claims::for_node;
    let _: for<'a> fn(&'a cluster::Snapshot, &planner::PlannedNode) -> Vec<&'a cluster::Node> =
        planner::claims::origins;
}

fn explain_obstacle_type() {
    all_fields! { planner::explain::Obstacle: cause: String, remedy: String }
    implements! { planner::explain::Obstacle: Clone, Debug, Send, Sync }
}

fn explain_items() {
    let _: fn(&cluster::Snapshot, &cluster::PodShape, planner::Options) -> Vec<planner::explain::Obstacle> =
        planner::explain::obstacles;
}

fn gate_gate_type() {
    variants! { planner::gate::Gate: Booting(String), Probing(Vec<String>, String), Daemons(Vec<String>), Open }
    implements! { planner::gate::Gate: Clone, Debug, PartialEq, Send, Sync }
}

fn gate_gatekeeper_type<'a>() {
    implements! { planner::gate::Gatekeeper<'a>: Send }
    let _: fn(&'a cluster::Snapshot, Duration) -> planner::gate::Gatekeeper<'a> = planner::gate::Gatekeeper::new;
    let _: fn(&planner::gate::Gatekeeper<'a>, &'a cluster::Node) -> planner::gate::Gate =
        planner::gate::Gatekeeper::gate;
    let _: for<'s> fn(&'s planner::gate::Gatekeeper<'a>, &cluster::Node) -> Option<&'s str> =
        planner::gate::Gatekeeper::waiver;
}

fn gate_items() {
    let _: fn(&cluster::Node) -> Option<String> = planner::gate::missing_device;
    let _: fn(&cluster::NodeRecord, &cluster::Runtime) -> String = planner::gate::probe_name;
}

fn guard_guard_type<'a>() {
    implements! { planner::guard::Guard<'a>: Send }
    let _: fn(&'a cluster::Snapshot, planner::guard::Settings) -> planner::guard::Guard<'a> =
        planner::guard::Guard::new;
    let _: for<'s> fn(&'s planner::guard::Guard<'a>) -> &'s planner::gate::Gatekeeper<'a> =
        planner::guard::Guard::keeper;
    let _: fn(&mut planner::guard::Guard<'a>, &'a cluster::Node) -> planner::guard::Verdict =
        planner::guard::Guard::judge;
}

fn guard_settings_type() {
    all_fields! { planner::guard::Settings: daemon_timeout: Duration, brief_hold: Duration }
    implements! { planner::guard::Settings: Clone, Copy, Debug, Send, Sync }
}

fn guard_verdict_type() {
    all_fields! { planner::guard::Verdict:
        boot: Option<cluster::Boot>, is_guarded: bool, hold: Option<(&'static str, String)>, probes: Vec<String>,
        taints: Vec<provider::Taint>, evictions: Vec<Arc<cluster::Pod>>, capped: Option<String>,
    }
    implements! { planner::guard::Verdict: Clone, Debug, Default, PartialEq, Send, Sync }
}

fn guard_items() {
    let _: fn(&cluster::Node, &str) -> bool = planner::guard::owns_hold;
}

fn headroom_items() {
    let _: fn(&cluster::Node, &provider::Resources) -> bool = planner::headroom::is_kept;
    fn placeholders(target: &provider::Resources) -> impl Iterator<Item = provider::Resources> {
        planner::headroom::placeholders(target)
    }
    let _: for<'a> fn(&planner::gate::Gatekeeper<'a>, &'a cluster::Node) -> provider::Resources =
        planner::headroom::target;
}

fn review_comparison_type() {
    all_fields! { planner::review::Comparison:
        nodes: usize, price: provider::Price, fixed_nodes: usize, fixed_price: provider::Price,
        emptied: cluster::Snapshot, plan: planner::Plan,
    }
    implements! { planner::review::Comparison: Send, Sync }
    let _: fn(&cluster::Snapshot, planner::Options) -> planner::review::Comparison = planner::review::Comparison::new;
    let _: fn(&planner::review::Comparison) -> provider::Price = planner::review::Comparison::fresh_price;
    let _: fn(&planner::review::Comparison) -> provider::Price = planner::review::Comparison::lower_bound;
}

fn review_crowding_type() {
    all_fields! { planner::review::Crowding: node: usize, daemon: usize, room: provider::Resources, preempts: bool }
    implements! { planner::review::Crowding: Send, Sync }
    let _: fn(&planner::review::Crowding, &cluster::Snapshot) -> String = planner::review::Crowding::describe;
}

fn review_fit_type() {
    variants! { planner::review::Fit: Fits, NeverLands, TooBig(String) }
    implements! { planner::review::Fit: Clone, Debug, PartialEq, Send, Sync }
}

fn review_repair_type() {
    all_fields! { planner::review::Repair: replaced: Vec<usize>, after: cluster::Snapshot, plan: planner::Plan }
    implements! { planner::review::Repair: Send, Sync }
    let _: fn(&cluster::Snapshot, &[planner::review::Crowding], planner::Options) -> Option<planner::review::Repair> =
        planner::review::Repair::new;
}

fn review_items() {
    let _: fn(&cluster::Snapshot) -> Vec<planner::review::Crowding> = planner::review::crowded_daemons;
    let _: fn(&cluster::Snapshot, usize) -> Vec<planner::review::Fit> = planner::review::daemon_fits;
    let _: for<'a> fn(&'a cluster::Snapshot, &cluster::Node) -> Option<&'a cluster::Pool> = planner::review::pool_of;
    let _: fn(&cluster::Snapshot, &cluster::Node) -> Option<provider::Price> = planner::review::price_of;
}

fn sysctls_labelling_type() {
    all_fields! { planner::sysctls::Labelling:
        labels: BTreeMap<usize, BTreeMap<String, &'static str>>, homeless: Vec<(Arc<cluster::Pod>, String)>,
        heeded: BTreeSet<String>,
    }
    implements! { planner::sysctls::Labelling: Debug, Default, Send, Sync }
}

fn sysctls_items() {
    let _: fn(&cluster::Snapshot, &BTreeSet<String>) -> planner::sysctls::Labelling = planner::sysctls::decide;
}
