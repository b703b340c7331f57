//! `tenon plan`.

mod fleet;
mod moves;
mod moves_text;
pub mod named;
mod report;
mod text;

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use tenon_cluster::Cluster;
use tenon_manifests::Loaded;
use tenon_model::{NodeLabels, Pool};
use tenon_planner::node_options::static_nodes;
use tenon_planner::{self as planner, Config};
use tenon_provider::labels;

use super::flags::delays::DelayArgs;
use super::flags::disruption::DisruptionArgs;
use super::flags::options::{Format, parse_duration};
use super::input::{Input, InputArgs};
use super::progress::Progress;
use super::table::count;
use super::{print, print_aside, print_styled};
use fleet::Fleet;
use moves::Moves;
use report::Report;

pub const SOME_UNPLACED: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    input: InputArgs,
    /// Play the controller's decisions forward: the nodes that go, the pods that are evicted, and the final bill
    #[arg(long)]
    moves: bool,
    /// Stop playing them after this long, and say how far they had got
    #[arg(long, default_value = "5m", requires = "moves", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten, next_help_heading = "The controller's settings")]
    disruption: DisruptionArgs,
    #[command(flatten)]
    delays: DelayArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Input { loaded: Loaded { mut cluster, mut notes, errors }, catalog, notice } = args.input.read()?;
    let errors: Vec<String> = errors.iter().map(ToString::to_string).collect();
    let (config, _) = args.disruption.config(args.input.planner.options());
    notes.extend(args.disruption.features.assume(&mut cluster));
    let snapshot = cluster.snapshot(Timestamp::now());
    if !errors.is_empty() && snapshot.pending.is_empty() && snapshot.nodes.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    notes.extend(notice.map(str::to_owned));
    notes.extend(cluster.unsupported(&snapshot.pools));
    let short = |pool: &Pool| Some(format!("NodePool {}: {}", pool.name, static_nodes::shortfall(&snapshot, pool)?));
    notes.extend(snapshot.pools.iter().filter_map(short));
    let has_errors = !errors.is_empty();
    let has_unplaced = if args.moves {
        let claimless = snapshot.nodes.iter().filter(|it| it.claim.is_none() && it.label(labels::NODE_POOL).is_some());
        if let nodes @ 1.. = claimless.count() {
            notes.push(format!(
                "the input lacks the NodeClaims of {}, and only a node with one is moved",
                count(nodes, "node")
            ));
        }
        let moves = rehearse(&args, cluster, &config, notes, errors)?;
        show(args.output, &moves, &moves.warnings, moves_text::render)?;
        !moves.unplaced.is_empty()
    } else {
        let progress = Progress::of("Planning");
        let (plan, fleet) = (planner::forecast(&snapshot, config.planner), Fleet::new(&snapshot, &config));
        let report = Report::new(&snapshot, &plan, fleet, &catalog, config.planner, notes, errors);
        drop(progress);
        show(args.output, &report, &report.warnings, text::render)?;
        // An edit is also judged by whether the pods that run today would have a place under it.
        let strands = args.input.is_edit() && report.cluster.iter().any(|fleet| !fleet.fresh.unplaced.is_empty());
        !plan.unplaced.is_empty() || strands
    };
    Ok(match (has_errors, has_unplaced) {
        (true, _) => ExitCode::FAILURE,
        (false, true) => ExitCode::from(SOME_UNPLACED),
        (false, false) => ExitCode::SUCCESS,
    })
}

fn rehearse(args: &Args, cluster: Cluster, config: &Config, notes: Vec<String>, errors: Vec<String>) -> Result<Moves> {
    let (progress, started) = (Progress::of("Playing the moves"), Instant::now());
    let watch = |gone: usize| {
        progress.say(&format!("Playing the moves: {} gone...", count(gone, "node")));
        if started.elapsed() < args.timeout { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let rehearsal = tenon_replay::rehearse(cluster, Timestamp::now(), config, args.delays.delays(), watch)?;
    Ok(Moves::new(&rehearsal, config.planner, notes, errors))
}

fn show<T: Serialize>(format: Format, report: &T, notes: &[String], render: fn(&T) -> String) -> Result<()> {
    notes.iter().for_each(|note| print_aside("note", note));
    match format {
        Format::Json => print(&format!("{}\n", serde_json::to_string_pretty(report)?)),
        Format::Table => print_styled(&render(report)),
    }
}
