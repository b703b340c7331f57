//! `tenon avoid zone`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use tenon_api::ZoneAvoidance;
use tenon_api::orders::ZoneAvoidanceSpec;
use tenon_model::pool::orders::describe_avoidance;
use tenon_model::{NodeLabels, Snapshot};
use tenon_planner::disruption::restraints::of_blockers;
use tenon_planner::disruption::{Reason, blockers};
use tenon_planner::{self as planner, Options};
use tenon_provider::labels;

use super::Terms;
use crate::cli::live::ViewArgs;
use crate::cli::plan::named::Unplaced;
use crate::cli::print;
use crate::cli::table::count;
use crate::cli::words::{indented, lines, sentence};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Launch no node in a zone, and list the pods that cannot leave it
    Zone(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Such as us-east-1c
    zone: String,
    /// Also replace the nodes that are there, within budgets and PDBs
    #[arg(long)]
    drain: bool,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    view: ViewArgs,
}

pub async fn run(Command::Zone(Args { zone, drain, terms, view }): Command) -> Result<()> {
    let view = view.open().await?;
    let mut snapshot = Snapshot::clone(&view.snapshot());
    let offered = snapshot.pools.iter().flat_map(|pool| pool.instance_types.iter()).flat_map(|known| &known.offerings);
    let in_use = snapshot.nodes.iter().filter_map(|node| node.label(labels::ZONE));
    let zones: BTreeSet<&str> = offered.map(|offering| offering.zone.as_str()).chain(in_use).collect();
    ensure!(
        zones.contains(zone.as_str()),
        "no pool or node has the zone {zone:?}: there are {}",
        Vec::from_iter(zones).join(", ")
    );

    let spec = ZoneAvoidanceSpec { zone: zone.clone(), until: terms.until()?, drain, reason: terms.reason.clone() };
    let avoidance = ZoneAvoidance::new("zone-", spec);
    let words = describe_avoidance(&avoidance);
    let name = terms.give(&view.client, avoidance, |avoidance| avoidance.status).await?;
    print(&lines([format!("{} That is ZoneAvoidance {name}.", sentence(&words))]))?;
    for pool in &mut snapshot.pools {
        std::sync::Arc::make_mut(&mut pool.terms).closed_zones.insert(zone.clone(), words.clone());
    }
    print(&lines(outlook(&snapshot, &zone, drain, view.config.planner.greedy())))
}

fn outlook(snapshot: &Snapshot, zone: &str, drain: bool, options: Options) -> Vec<String> {
    let there = (0..snapshot.nodes.len()).filter(|index| snapshot.nodes[*index].label(labels::ZONE) == Some(zone));
    let (own, others): (Vec<usize>, Vec<usize>) = there.partition(|index| snapshot.nodes[*index].claim.is_some());
    let mut said = vec![match drain {
        true => {
            format!("Tenon will replace its {} there: `tenon rollout status` follows that.", count(own.len(), "node"))
        }
        false => format!("Tenon keeps its {} there, and pods can still land on them.", count(own.len(), "node")),
    }];
    said.extend(
        (!others.is_empty()).then(|| format!("It leaves alone {} with no NodeClaim.", count(others.len(), "node"))),
    );

    let mut after = snapshot.with_leaving(&own);
    others.iter().for_each(|index| after.nodes[*index].allocatable.pods = 0);
    after.pending.retain(|workload| workload.leaving.is_some());
    let unplaced = Unplaced::all(&after, &planner::plan(&after, options), options);
    let mut held: BTreeMap<String, usize> = BTreeMap::new();
    for node in own.iter().map(|index| &snapshot.nodes[*index]) {
        of_blockers(node, blockers(snapshot, node, Reason::Drifted))
            .into_iter()
            .for_each(|it| *held.entry(it.name).or_default() += 1);
    }
    let held = held.into_iter().map(|(cause, nodes)| format!("{cause}, on {}", count(nodes, "node")));
    let stuck: Vec<String> = unplaced.iter().map(Unplaced::line).chain(held).collect();
    said.extend((!stuck.is_empty()).then(|| "These cannot leave:".to_owned()));
    said.into_iter().chain(indented(stuck)).collect()
}
