//! A plan's report, to be read at a glance.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use tenon_provider::quantity::QuantityMap;
use tenon_provider::{CPU, MEMORY, Price, Resources};

use super::fleet::{Drifted, Fleet, KeptNode, Replacement};
use super::named::{NewNode, Unplaced};
use super::report::{CommitmentUse, Report};
use crate::cli::table::{self, BAR_LEGEND, columns, count};
use crate::cli::words::{cost, indented, lines, plain, some_of};

const ALARM: Style = AnsiColor::Red.on_default().bold();

pub fn render(report: &Report) -> String {
    let mut sections = Vec::new();
    if !report.nodes.is_empty() {
        sections.push(node_table(&report.nodes));
        sections.push(format!(
            "{} on {}: {}.\n{}",
            count(pod_count(&report.nodes), "pod"),
            count(report.nodes.len(), "new node"),
            cost(report.price_per_hour),
            distance(report.price_per_hour, report.lower_bound_per_hour)
        ));
    }
    let assigned: u32 = report.existing_nodes.iter().flat_map(|node| &node.pods).map(|pods| pods.count).sum();
    if assigned > 0 {
        let nodes = count(report.existing_nodes.len(), "node");
        sections.push(format!("The free room of {nodes} is enough for {}.\n", count(assigned, "pod")));
    }
    sections.extend(no_place(&report.unplaced));
    if sections.is_empty() {
        sections.push("No pod is waiting for a node.\n".to_owned());
    }
    sections.extend(commitments(&report.commitments));
    if let Some(fleet) = &report.cluster {
        sections.extend(drift(&fleet.drift));
        sections.extend(comparison(fleet));
        sections.push(stuck_daemons(fleet));
        sections.extend(fleet.repair.iter().flat_map(|repair| replacement(fleet, repair)));
    }
    sections.join("\n")
}

fn commitments(all: &[CommitmentUse]) -> Option<String> {
    let line = |it: &CommitmentUse| {
        format!("Discount {}: {} is used today, and {} with this plan.\n", plain(&it.name), it.today, it.planned)
    };
    let lines: String = all.iter().map(line).collect();
    (!lines.is_empty()).then(|| lines + "Prices are what is paid beyond these commitments.\n")
}

fn pod_count<'a>(nodes: impl IntoIterator<Item = &'a NewNode>) -> u64 {
    nodes.into_iter().flat_map(|node| &node.pods).map(|pods| u64::from(pods.count)).sum()
}

fn distance(price: Price, bound: Price) -> String {
    let gap = 100.0 * (1.0 - bound.0 as f64 / price.0.max(1) as f64);
    match gap < 0.05 {
        true => "No plan costs less.\n".to_owned(),
        false => format!("No plan costs less than {bound} an hour, so at most {gap:.1}% is left to save.\n"),
    }
}

pub fn change(from: Price, to: Price) -> String {
    match 100.0 * (to.0 as f64 / from.0.max(1) as f64 - 1.0) {
        _ if from == to => "the same as today".to_owned(),
        _ if from.0 == 0 => "for the priced nodes".to_owned(),
        percent => format!("{:.1}% {} than today", percent.abs(), if percent < 0.0 { "less" } else { "more" }),
    }
}

fn node_table(nodes: &[NewNode]) -> String {
    let mut kinds: BTreeMap<_, Vec<&NewNode>> = BTreeMap::new();
    for node in nodes {
        let bought = [Some(node.capacity_type), node.tenancy].into_iter().flatten().collect::<Vec<_>>().join(", ");
        let kind = (&node.node_pool, Reverse(node.price_per_hour), &node.instance_type, bought);
        kinds.entry(kind).or_default().push(node);
    }
    let rows = kinds.into_iter().map(|((pool, _, instance_type, capacity_type), nodes)| {
        vec![
            pool.clone(),
            instance_type.clone(),
            capacity_type,
            nodes.len().to_string(),
            pod_count(nodes.iter().copied()).to_string(),
            bar(&nodes, CPU),
            bar(&nodes, MEMORY),
            nodes.iter().map(|node| node.price_per_hour).sum::<Price>().to_string(),
        ]
    });
    let table = columns(&["POOL", "TYPE", "CAPACITY", "NODES", "PODS", "CPU", "MEMORY", "PER HOUR"], 3, rows);
    table::shaded(table + BAR_LEGEND)
}

/// How the nodes' allocatable amount of a resource is spent, and the share that is requested.
fn bar(nodes: &[&NewNode], resource: &str) -> String {
    let total = |of: fn(&NewNode) -> &QuantityMap| -> f64 {
        let amounts =
            nodes.iter().filter_map(|node| Resources::parse_amount(resource, &of(node).get(resource)?.0).ok());
        amounts.fold(0.0, |total, amount| total + amount as f64)
    };
    let allocatable = total(|node| &node.allocatable).max(1.0);
    table::bar(total(|node| &node.daemon_requests) / allocatable, total(|node| &node.requests) / allocatable)
}

pub fn no_place(unplaced: &[Unplaced]) -> Option<String> {
    let lines = lines(indented(unplaced.iter().map(Unplaced::line)));
    (!lines.is_empty()).then(|| format!("{ALARM}No place for:{ALARM:#}\n{lines}"))
}

pub fn drift(all: &[Drifted]) -> Option<String> {
    let line = |drift: &Drifted| format!("{} would drift: {}.", count(drift.nodes.len(), "node"), drift.message);
    (!all.is_empty()).then(|| lines(all.iter().map(line)))
}

/// By what keeps them.
fn kept(nodes: &[KeptNode]) -> String {
    let mut causes: BTreeMap<String, Vec<&KeptNode>> = BTreeMap::new();
    nodes.iter().for_each(|node| causes.entry(some_of(&node.causes)).or_default().push(node));
    lines(indented(causes.into_iter().map(|(cause, nodes)| {
        let price: Price = nodes.iter().map(|node| node.price_per_hour).sum();
        let names = some_of(&Vec::from_iter(nodes.iter().map(|node| node.name.clone())));
        format!("{names} at {price} an hour: {}", if cause.is_empty() { "no plan is cheaper" } else { &cause })
    })))
}

fn comparison(fleet: &Fleet) -> Vec<String> {
    let unpriced = match fleet.unpriced_nodes.len() {
        0 => String::new(),
        nodes => format!("Not priced: {} in no NodePool, or of a type that the catalog lacks.\n", count(nodes, "node")),
    };
    if fleet.priced_nodes == 0 {
        return Vec::from_iter((!unpriced.is_empty()).then_some(unpriced));
    }
    let fresh = &fleet.fresh;
    let mut text = format!("Today, on {}: {}.\n", count(fleet.priced_nodes, "node"), cost(fleet.price_per_hour));
    text += &format!(
        "Planned from nothing, on {}: {}, {}.\n",
        count(fresh.nodes.len() + fresh.fixed_nodes, "node"),
        cost(fresh.price_per_hour),
        match fresh.unplaced.is_empty() {
            true => change(fleet.price_per_hour, fresh.price_per_hour),
            false => "without the pods below".to_owned(),
        }
    );
    if !fresh.nodes.is_empty() {
        text += &distance(fresh.price_per_hour, fresh.lower_bound_per_hour);
    }
    let mut table = if fresh.nodes.is_empty() { String::new() } else { node_table(&fresh.nodes) };
    if fresh.fixed_nodes > 0 {
        table +=
            &format!("And {} that cannot be emptied:\n{}", count(fresh.fixed_nodes, "node"), kept(&fresh.kept_nodes));
    }
    let reachable = &fleet.reachable;
    let is_blocked = fresh.unplaced.is_empty()
        && reachable.kept_nodes.len() > fresh.fixed_nodes
        && fresh.price_per_hour < reachable.price_per_hour;
    let blocked = is_blocked.then(|| {
        let (price, change) = (cost(reachable.price_per_hour), change(fleet.price_per_hour, reachable.price_per_hour));
        format!(
            "Tenon can reach {price}, {change}. The rest is blocked, as these stay:\n{}",
            kept(&reachable.kept_nodes)
        )
    });
    let table = Some(table).filter(|table| !table.is_empty());
    [text + &unpriced].into_iter().chain(table).chain(no_place(&fresh.unplaced)).chain(blocked).collect()
}

fn stuck_daemons(fleet: &Fleet) -> String {
    if fleet.stuck_daemons.is_empty() {
        return "Every DaemonSet has room on every node that it belongs on.\n".to_owned();
    }
    let replaced = fleet.repair.as_ref().map_or(&[][..], |repair| &repair.replaced_nodes);
    let mut text = String::new();
    for stuck in &fleet.stuck_daemons {
        let nodes = count(stuck.nodes.len(), "node");
        text += &format!(
            "{ALARM}DaemonSet {} has no room on {nodes}{ALARM:#}: {}.\n",
            plain(&stuck.daemon_set),
            plain(&stuck.reason)
        );
        if !stuck.preempts_on.is_empty() {
            text +=
                &format!("  On {} the scheduler would preempt pods for it.\n", count(stuck.preempts_on.len(), "node"));
        }
        let left =
            stuck.nodes.iter().filter(|node| !replaced.contains(node) && !stuck.preempts_on.contains(node)).count();
        if left > 0 {
            text += &format!(
                "  On {} it would stay Pending: no NodePool can replace them with room for it.\n",
                count(left, "node")
            );
        }
    }
    text
}

fn replacement(fleet: &Fleet, repair: &Replacement) -> Vec<String> {
    let text = format!(
        "To make room, Tenon would move pods off {} or replace {}, as budgets and PDBs allow.\n\
         Replacing all at once takes {}, and then the cluster costs {}, {}.\n\
         With --moves, this names the pods that would move, and the nodes that are blocked.\n",
        count(repair.replaced_nodes.len(), "node"),
        if repair.replaced_nodes.len() == 1 { "it" } else { "them" },
        count(repair.nodes.len(), "new node"),
        cost(repair.price_per_hour),
        change(fleet.price_per_hour, repair.price_per_hour)
    );
    let table = (!repair.nodes.is_empty()).then(|| node_table(&repair.nodes));
    [text].into_iter().chain(table).chain(no_place(&repair.unplaced)).collect()
}
