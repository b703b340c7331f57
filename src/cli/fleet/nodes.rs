//! `tenon nodes`.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::Serialize;
use tenon_model::pool::orders::{describe_avoidance, describe_pause};
use tenon_model::{Node, NodeLabels, Snapshot};
use tenon_planner::disruption::Budgets;
use tenon_provider::quantity::QuantityMap;
use tenon_provider::{CPU, MEMORY, Price, Resources, labels};

use super::standing;
use crate::cli::flags::options::Format;
use crate::cli::live::{self, View, ViewArgs};
use crate::cli::table::{self, BAR_LEGEND, count};
use crate::cli::words::{age, cost, plain, require_pool, sentence};
use crate::cli::{prices, print, print_aside, print_styled};

const REDRAW: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// Only the nodes of this NodePool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Only the Nodes with these labels, as for kubectl
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Print again whenever something changes
    #[arg(short, long)]
    watch: bool,
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    view: ViewArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fleet {
    nodes: Vec<Row>,
    price_per_hour: Price,
    pending_pods: u32,
    /// Pauses and avoided zones.
    orders: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    node_pool: Option<String>,
    instance_type: Option<String>,
    zone: Option<String>,
    capacity_type: Option<String>,
    created: Option<Timestamp>,
    allocatable: QuantityMap,
    requests: QuantityMap,
    pods: usize,
    price_per_hour: Option<Price>,
    state: String,
    #[serde(skip)]
    bars: [String; 2],
}

pub async fn run(args: Args) -> Result<()> {
    let view = args.view.open().await?;
    view.notice
        .into_iter()
        .map(str::to_owned)
        .chain(live::absence(&view.client).await)
        .for_each(|it| print_aside("note", &it));
    let mut shown = String::new();
    loop {
        let (snapshot, selected) = (view.snapshot(), selected(&view, args.selector.as_deref()).await?);
        args.pool.iter().try_for_each(|pool| require_pool(&snapshot, pool))?;
        let fleet = Fleet::new(&view, &snapshot, |node| {
            args.pool.as_deref().is_none_or(|pool| node.pool_name() == Some(pool))
                && selected.as_ref().is_none_or(|names| names.contains(&node.name))
        });
        let json = serde_json::to_string_pretty(&fleet)? + "\n";
        let is_screen = args.watch && args.output == Format::Table && std::io::stdout().is_terminal();
        match args.output {
            _ if json == shown && !is_screen => {}
            Format::Json => print(&json)?,
            Format::Table => {
                print(if is_screen {
                    CLEAR_SCREEN
                } else if shown.is_empty() {
                    ""
                } else {
                    "\n"
                })?;
                print_styled(&fleet.render(snapshot.now))?;
            }
        }
        if !args.watch {
            return Ok(());
        }
        shown = json;
        tokio::time::sleep(REDRAW).await;
    }
}

/// The API server reads the selector, so that it means what it does to kubectl.
async fn selected(view: &View<'_>, selector: Option<&str>) -> Result<Option<HashSet<String>>> {
    let Some(selector) = selector else { return Ok(None) };
    let listed =
        Api::<core::Node>::all(view.client.clone()).list_metadata(&ListParams::default().labels(selector)).await;
    Ok(Some(
        listed.with_context(|| format!("selecting nodes by {selector:?}"))?.iter().map(|it| it.name_any()).collect(),
    ))
}

impl Fleet {
    fn new(view: &View, snapshot: &Snapshot, is_wanted: impl Fn(&Node) -> bool) -> Self {
        let budgets = Budgets::new(snapshot);
        let priced = snapshot.nodes.iter().zip(prices::of_nodes(snapshot, &view.catalog));
        let row = |(node, price)| Row::new(node, price, standing::of(snapshot, &budgets, node, &view.config.policy));
        let mut nodes: Vec<Row> = priced.filter(|(node, _)| is_wanted(node)).map(row).collect();
        nodes.sort_by_cached_key(|row| (row.node_pool.clone(), row.created, row.name.clone()));
        let orders = view.read(|cluster| cluster.orders(snapshot.now));
        let pauses = orders.pauses.iter().map(|pause| match pause.spec.node_pools.as_slice() {
            [] => describe_pause(pause),
            pools => format!("in NodePool {}, {}", pools.join(", "), describe_pause(pause)),
        });
        Self {
            price_per_hour: nodes.iter().flat_map(|row| row.price_per_hour).sum(),
            nodes,
            pending_pods: snapshot.pending.iter().filter(|pods| pods.is_waiting()).map(|pods| pods.count).sum(),
            orders: pauses.chain(orders.avoidances.iter().map(|it| describe_avoidance(it))).collect(),
        }
    }

    fn render(&self, now: Timestamp) -> String {
        let header = ["NAME", "POOL", "TYPE", "ZONE", "CAPACITY", "AGE", "CPU", "MEMORY", "PODS", "PER HOUR", "STATE"];
        let rows = self.nodes.iter().map(|row| {
            let traits = [&row.node_pool, &row.instance_type, &row.zone, &row.capacity_type].map(Clone::clone);
            let first = [Some(row.name.clone())].into_iter().chain(traits).chain([row.created.map(|it| age(it, now))]);
            let last =
                [Some(row.pods.to_string()), row.price_per_hour.map(|it| it.to_string()), Some(row.state.clone())];
            first.chain(row.bars.clone().map(Some)).chain(last).map(|cell| cell.unwrap_or("-".to_owned())).collect()
        });
        let table = match self.nodes.is_empty() {
            true => String::new(),
            false => table::shaded(table::aligned(&header, 5..10, rows) + BAR_LEGEND) + "\n",
        };
        let unpriced = self.nodes.iter().filter(|row| row.price_per_hour.is_none()).count();
        let unpriced = if unpriced > 0 {
            format!(", without {} of no known price", count(unpriced, "node"))
        } else {
            String::new()
        };
        let pods: usize = self.nodes.iter().map(|row| row.pods).sum();
        format!(
            "{table}{} with {}: {}{unpriced}. {} pending.\n{}",
            count(self.nodes.len(), "node"),
            count(pods, "pod"),
            cost(self.price_per_hour),
            count(self.pending_pods, "pod"),
            self.orders.iter().map(|order| plain(&sentence(order)) + "\n").collect::<String>()
        )
    }
}

impl Row {
    fn new(node: &Node, price_per_hour: Option<Price>, state: String) -> Self {
        let label = |key: &str| node.label(key).map(str::to_owned);
        let requests: Resources = node.pods.iter().map(|pod| &pod.shape.requests).sum();
        let workloads: Resources = node.workload_pods().map(|pod| &pod.shape.requests).sum();
        let bar = |name: &str| {
            let share = |amount: i64| amount as f64 / node.allocatable.get(name).max(1) as f64;
            table::bar(share(requests.get(name) - workloads.get(name)), share(requests.get(name)))
        };
        let claimed = node.claim.as_ref().and_then(|claim| claim.creation_timestamp()).map(|time| time.0);
        Self {
            name: node.name.clone(),
            node_pool: node.pool_name().map(str::to_owned),
            instance_type: label(labels::INSTANCE_TYPE),
            zone: label(labels::ZONE),
            capacity_type: label(labels::CAPACITY_TYPE),
            created: claimed.or(node.record.as_ref().map(|record| record.created)),
            allocatable: node.allocatable.to_quantities(),
            requests: requests.to_quantities(),
            pods: node.pods.len(),
            price_per_hour,
            state,
            bars: [CPU, MEMORY].map(bar),
        }
    }
}
