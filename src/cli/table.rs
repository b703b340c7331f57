//! Output for people.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Table, presets};
use tenon_provider::{Price, Resources};

use super::report::{NewNode, Report};

const HOURS_PER_MONTH: f64 = 730.0;

/// Plain columns in the manner of kubectl. Those from `first_number` on are aligned right.
pub fn columns(header: &[&str], first_number: usize, rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 3));
        column.set_cell_alignment(if index < first_number { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt() + "\n"
}

pub fn render(report: &Report) -> String {
    let mut text = String::new();
    if !report.nodes.is_empty() {
        text += &node_table(&report.nodes);
        text += &summary(report);
    }
    let seated: u32 = report.existing_nodes.iter().flat_map(|node| &node.pods).map(|pods| pods.count).sum();
    if seated > 0 {
        text += &format!(
            "{} on {} that the cluster has already.\n",
            count(seated.into(), "pod"),
            count(report.existing_nodes.len() as u64, "node")
        );
    }
    if !report.unplaced.is_empty() {
        text += if text.is_empty() { "No place for:\n" } else { "\nNo place for:\n" };
    }
    for unplaced in &report.unplaced {
        let pods = &unplaced.pods;
        text +=
            &format!("  {}/{} ({}): {}\n", pods.namespace, pods.name, count(pods.count.into(), "pod"), unplaced.reason);
    }
    if text.is_empty() { "No pod needs a node.\n".to_owned() } else { text }
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn pod_count<'a>(nodes: impl IntoIterator<Item = &'a NewNode>) -> u64 {
    nodes.into_iter().flat_map(|node| &node.pods).map(|pods| u64::from(pods.count)).sum()
}

fn node_table(nodes: &[NewNode]) -> String {
    let mut kinds: BTreeMap<_, Vec<&NewNode>> = BTreeMap::new();
    for node in nodes {
        let kind = (
            &node.node_pool,
            std::cmp::Reverse(node.price_per_hour),
            &node.offering.instance_type,
            node.offering.capacity_type,
        );
        kinds.entry(kind).or_default().push(node);
    }
    let rows = kinds.into_iter().map(|((pool, _, instance_type, capacity_type), nodes)| {
        let (mut used, mut allocatable) = (Resources::default(), Resources::default());
        for node in &nodes {
            used.add(&Resources::parse(&node.requests).unwrap_or_default());
            allocatable.add(&Resources::parse(&node.allocatable).unwrap_or_default());
        }
        let share = |used: i64, of: i64| format!("{:.0}%", 100.0 * used as f64 / of.max(1) as f64);
        vec![
            pool.clone(),
            instance_type.clone(),
            capacity_type.as_str().to_owned(),
            nodes.len().to_string(),
            pod_count(nodes.iter().copied()).to_string(),
            share(used.cpu, allocatable.cpu),
            share(used.memory, allocatable.memory),
            nodes.iter().map(|node| node.price_per_hour).sum::<Price>().to_string(),
        ]
    });
    columns(&["POOL", "TYPE", "CAPACITY", "NODES", "PODS", "CPU", "MEMORY", "PER HOUR"], 3, rows)
}

fn summary(report: &Report) -> String {
    let (price, bound) = (f64::from(report.price_per_hour), f64::from(report.lower_bound_per_hour));
    format!(
        "\n{} on {}: {} an hour, ${:.2} a month.\nNo plan costs less than {} an hour, which is {:.1}% below this one.\n",
        count(pod_count(&report.nodes), "pod"),
        count(report.nodes.len() as u64, "new node"),
        report.price_per_hour,
        price * HOURS_PER_MONTH,
        report.lower_bound_per_hour,
        100.0 * (1.0 - bound / price),
    )
}
