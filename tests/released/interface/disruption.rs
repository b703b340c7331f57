//! `tenon::planner::disruption`.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tenon::{api, cluster, planner};
use tenon_provider as provider;

fn blocker_type() {
    variants! { planner::disruption::Blocker:
        NodeProtected, PodsProtected(Vec<String>), TolerateDisruption(Vec<String>), Pdb(String, Vec<String>),
        Unfinished(Vec<String>),
    }
    implements! { planner::disruption::Blocker: Clone, Debug, Display, PartialEq, Send, Sync }
}

fn decisions_type() {
    all_fields! { planner::disruption::Decisions:
        steps: Vec<(usize, planner::disruption::Step)>, hopeless_daemons: Vec<(usize, String)>,
        refused_daemons: Vec<(usize, String)>, drift: Vec<(usize, Option<planner::disruption::Drift>)>,
        waiting: Vec<(usize, String)>, wave: planner::disruption::Wave,
    }
    implements! { planner::disruption::Decisions: Debug, Default, Send, Sync }
}

fn drift_type() {
    all_fields! { planner::disruption::Drift: reason: &'static str, message: String }
    implements! { planner::disruption::Drift: Clone, Debug, PartialEq, Send, Sync }
}

fn policy_type() {
    all_fields! { planner::disruption::Policy:
        report_only: Vec<planner::disruption::Reason>, spot_to_spot: bool, node_repair: bool,
    }
    implements! { planner::disruption::Policy: Clone, Debug, Default, Send, Sync }
}

fn reason_type() {
    variants! { planner::disruption::Reason: Empty, DaemonRepair, Underutilized, Drifted, Expired, Rebooted }
    implements! { planner::disruption::Reason: Clone, Copy, Debug, Eq, PartialEq, Send, Sync }
    let _: [planner::disruption::Reason; 6] = planner::disruption::Reason::ALL;
    let _: fn(planner::disruption::Reason) -> &'static str = planner::disruption::Reason::as_str;
    let _: fn(&str) -> Option<planner::disruption::Reason> = planner::disruption::Reason::parse;
    let _: fn(planner::disruption::Reason) -> api::node_pool::BudgetReason = planner::disruption::Reason::budget;
}

fn settings_type() {
    all_fields! { planner::disruption::Settings: settle_time: Duration, planner: planner::Options }
    implements! { planner::disruption::Settings: Clone, Copy, Debug, Send, Sync }
}

fn step_type() {
    variants! { planner::disruption::Step:
        SetEmpty(bool), Begin(planner::disruption::Reason, String), Evict, Remove, Abandon(String), Hold, Release,
        Report(String), MakeRoom(cluster::Room, String), EndRoom, Retire, Open, Delete(String), Force(String),
    }
    implements! { planner::disruption::Step: Clone, Debug, PartialEq, Send, Sync }
}

fn wave_type() {
    all_fields! { planner::disruption::Wave: pods: Vec<Arc<cluster::Pod>>, opens: Vec<usize> }
    implements! { planner::disruption::Wave: Debug, Default, Send, Sync }
}

fn root_items() {
    let _: fn(&cluster::Snapshot, &cluster::Node) -> Option<planner::disruption::Blocker> =
        planner::disruption::blocker;
    let _: fn(&cluster::Snapshot, planner::disruption::Settings) -> planner::disruption::Decisions =
        planner::disruption::decide;
    let _: fn(
        &cluster::Snapshot,
        planner::disruption::Settings,
        &planner::disruption::Policy,
    ) -> planner::disruption::Decisions = planner::disruption::decide_with;
    let _: for<'a> fn(&'a cluster::Snapshot, &cluster::Node) -> Option<&'a cluster::Pool> =
        planner::disruption::disruptable;
}

fn consolidation_move_type() {
    all_fields! { planner::disruption::consolidation::Move:
        snapshot: cluster::Snapshot, nodes: Vec<usize>, plan: planner::Plan, price: provider::Price,
    }
    implements! { planner::disruption::consolidation::Move: Send, Sync }
    let _: fn(&planner::disruption::consolidation::Move) -> String = planner::disruption::consolidation::Move::describe;
    let _: for<'a> fn(
        &planner::disruption::consolidation::Move,
        &'a cluster::Snapshot,
        planner::disruption::Settings,
    ) -> Option<Vec<&'a cluster::Node>> = planner::disruption::consolidation::Move::nodes_in;
}

fn consolidation_outcome_type() {
    all_fields! { planner::disruption::consolidation::Outcome:
        found: Option<planner::disruption::consolidation::Move>, kept: Vec<(String, String)>, is_exhausted: bool,
    }
    implements! { planner::disruption::consolidation::Outcome: Default, Send, Sync }
}

fn consolidation_search_type() {
    implements! { planner::disruption::consolidation::Search: Default, Send, Sync }
    let _: fn(
        &mut planner::disruption::consolidation::Search,
        &cluster::Snapshot,
        planner::disruption::Settings,
        &planner::disruption::Policy,
    ) -> planner::disruption::consolidation::Outcome = planner::disruption::consolidation::Search::next;
}

fn consolidation_items() {
    let _: fn(&cluster::Snapshot, &cluster::Node) -> bool = planner::disruption::consolidation::applies_to;
    let _: fn(&cluster::Snapshot) -> bool = planner::disruption::consolidation::is_underway;
}

fn marks_items() {
    let _: &str = planner::disruption::marks::BLOCKED;
    let _: &str = planner::disruption::marks::KEPT;
    let _: &str = planner::disruption::marks::WAITING;
    let _: fn(&mut api::NodeClaim, &planner::disruption::Step, planner::disruption::Settings, Timestamp) =
        planner::disruption::marks::apply;
    let _: fn(&mut api::NodeClaim, &str, planner::disruption::Reason, &str, Timestamp) =
        planner::disruption::marks::begin;
    let _: fn(&mut api::NodeClaim) -> &mut provider::condition::Conditions = planner::disruption::marks::conditions;
    let _: fn(&api::NodeClaim, Timestamp) -> String = planner::disruption::marks::move_id;
    let _: fn(&mut api::NodeClaim, Option<&planner::disruption::Drift>, Timestamp) =
        planner::disruption::marks::set_drift;
}
