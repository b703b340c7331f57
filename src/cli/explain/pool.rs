//! What a NodePool has, what it may launch, and what it may disrupt.

use anyhow::Result;
use kube::ResourceExt;
use tenon_api::keys;
use tenon_model::pool::orders::{describe_avoidance, describe_pause, until};
use tenon_model::{NODES, Node, Pool, Snapshot, Stage};
use tenon_planner::commitments;
use tenon_planner::disruption::{Budgets, Reason};
use tenon_planner::node_options::limits;
use tenon_provider::Resources;

use super::{Answer, Question, not_found};
use crate::cli::table::count;
use crate::cli::words::{exact_age, indented, sentence};

pub fn explain(question: &Question) -> Result<Answer> {
    let snapshot = question.snapshot;
    let known = || snapshot.pools.iter().map(|pool| ("", pool.name.as_str()));
    let pool = snapshot.pool(question.name).ok_or_else(|| not_found("NodePool", question, known()))?;
    let mut lines = vec![fleet(question, pool), launches(pool)];
    lines.extend(pool.orders.avoidances.iter().map(|avoidance| sentence(&describe_avoidance(avoidance))));
    lines.extend(pool.limits.iter().map(|(name, limit)| {
        let amount =
            |amount: i64| if name == NODES { amount.to_string() } else { Resources::format_amount(name, amount) };
        format!("It uses {name} {} of its limit of {}.", amount(limits::in_use(snapshot, pool, name)), amount(*limit))
    }));
    let disruption = &pool.source.spec.disruption;
    lines.push(match pool.empty_after {
        Some(wait) => format!("It consolidates {:?}, after {}s.", disruption.consolidation_policy, wait.as_secs()),
        None => "It is never consolidated.".to_owned(),
    });
    lines.extend(pool.orders.pause_of(Some(&pool.name)).map(|pause| sentence(&describe_pause(pause))));
    lines.push("Its budgets allow:".to_owned());
    lines.extend(indented(
        [Reason::Empty, Reason::Underutilized, Reason::Drifted, Reason::DaemonRepair]
            .map(|it| budget(snapshot, pool, it)),
    ));
    lines.extend(pool.ignored_fields().iter().map(|remark| format!("Not honoured: {remark}.")));
    Ok(Answer { lines, uids: Vec::from_iter(pool.source.uid()), is_schedulers_turn: false })
}

fn fleet(question: &Question, pool: &Pool) -> String {
    let (snapshot, estimate) = (question.snapshot, question.estimate());
    let nodes = |test: &dyn Fn(&Node) -> bool| snapshot.nodes_of(pool).filter(|node| test(node)).count();
    let states = [
        (nodes(&|node| node.stage == Stage::Starting), "starting"),
        (nodes(&|node| node.stage == Stage::Leaving), "leaving"),
        (nodes(&|node| node.claim.iter().any(|claim| claim.is(keys::DRIFTED))), "drifted"),
    ];
    let states: String =
        states.iter().filter(|(nodes, _)| *nodes > 0).map(|(nodes, state)| format!(", {nodes} {state}")).collect();
    let price = commitments::bill(snapshot, snapshot.nodes_of(pool));
    format!("NodePool {} has {} at {price} an hour{estimate}{states}.", pool.name, count(nodes(&|_| true), "node"))
}

fn launches(pool: &Pool) -> String {
    match (pool.fault(), pool.replicas) {
        (Some(fault), _) => format!("It launches nothing: {fault}."),
        (None, Some(replicas)) => format!("It is static, and keeps {}.", count(replicas, "node")),
        (None, None) => {
            let types = pool.instance_types.iter().filter(|known| pool.allows_type(known)).count();
            let taints = Vec::from_iter(pool.taints().iter().map(ToString::to_string)).join(", ");
            let pods = if taints.is_empty() { String::new() } else { format!(", for pods that tolerate {taints}") };
            format!("It may launch {}{pods}.", count(types, "instance type"))
        }
    }
}

fn budget(snapshot: &Snapshot, pool: &Pool, reason: Reason) -> String {
    let budgets = Budgets::new(snapshot);
    let allowed = match (budgets.allowance(pool, reason), budgets.opening(pool, reason)) {
        (None, _) => "any number".to_owned(),
        (Some(0), Some((end, budget))) => {
            format!("none {}, in {}, by {budget}", until(end), exact_age(snapshot.now, end))
        }
        (Some(allowed), _) => format!("{allowed} at a time, and {} more now", budgets.left(pool, reason)),
    };
    format!("{}: {allowed}", reason.as_str())
}
