//! `tenon replay`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use tenon_manifests::{self as manifests, InputError, Loaded};
use tenon_replay::Figures;
use tenon_replay::load::{Days, Load};

use super::flags::delays::DelayArgs;
use super::flags::disruption::DisruptionArgs;
use super::flags::options::{CatalogArgs, Format, PlannerArgs, parse_duration};
use super::plan::SOME_UNPLACED;
use super::{print, table};

#[derive(clap::Args)]
// A replay makes thousands of plans.
#[command(mut_arg("time_limit", |limit| limit.default_value("20ms")))]
pub struct Args {
    /// Manifests with the pools, classes and DaemonSets: a file, a directory, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = clap::ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// A table of when pods start and end [default: make up days of load]
    #[arg(long, value_name = "CSV", conflicts_with_all = ["length", "services"])]
    load: Option<PathBuf>,
    /// How much load to make up. Less than 24h is a whole day, squeezed
    #[arg(long, default_value = "24h", value_parser = parse_length, value_name = "DURATION")]
    length: Duration,
    /// How many services to make up
    #[arg(long, default_value = "40", value_parser = clap::value_parser!(u16).range(1..=5000), value_name = "COUNT")]
    services: u16,
    #[arg(long, default_value = "1")]
    seed: u64,
    #[command(flatten)]
    delays: DelayArgs,
    /// Have every Deployment ask for surge
    #[arg(long)]
    surge: bool,
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    disruption: DisruptionArgs,
    #[command(flatten)]
    catalog: CatalogArgs,
    #[command(flatten)]
    planner: PlannerArgs,
}

fn parse_length(text: &str) -> Result<Duration, String> {
    let is_allowed = |length: &Duration| (60..=31 * 86_400).contains(&length.as_secs());
    Some(parse_duration(text)?).filter(is_allowed).ok_or_else(|| "write a length from 1m to 744h".to_owned())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut load = match &args.load {
        Some(path) => {
            let source = manifests::read_source(path)?;
            Load::parse(&source.text).map_err(|(line, cause)| InputError {
                file: source.name,
                line: Some(line),
                cause,
            })?
        }
        None => Days { length: args.length, services: args.services.into(), seed: args.seed }.load(),
    };
    load.apps.iter_mut().for_each(|app| app.surges = args.surge);
    let sources = manifests::read_sources(&args.files)?;
    let Loaded { mut cluster, mut notes, errors } =
        manifests::load(&sources, &args.catalog.load()?, args.planner.estimates());
    errors.iter().for_each(|error| eprintln!("error: {error}"));
    if !errors.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    notes.extend(args.catalog.notice().map(str::to_owned));
    if !cluster.declared.is_empty() || cluster.nodes.values().count() + cluster.profiles.values().count() > 0 {
        notes.push("a replay leaves out the manifests' workloads, Nodes and NodeProfiles".to_owned());
    }
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    let (mut config, features) = args.disruption.config(args.planner.options());
    cluster.features = features;
    config.planner.seed = args.seed;
    let figures = tenon_replay::replay(cluster, &load, &config, args.delays.delays())?;
    match args.output {
        Format::Json => print(&format!("{}\n", serde_json::to_string_pretty(&figures)?))?,
        Format::Table => print(&render(&figures))?,
    }
    Ok(if figures.pods_without_node > 0 { ExitCode::from(SOME_UNPLACED) } else { ExitCode::SUCCESS })
}

fn render(figures: &Figures) -> String {
    let rows = [
        ("Mean bill, $/h", format!("{:.2}", figures.mean_price_per_hour)),
        ("Mean price of a fresh plan, $/h", format!("{:.2}", figures.mean_fresh_price_per_hour)),
        ("Bill at the end, $/h", format!("{:.2}", figures.final_price_per_hour)),
        ("Mean nodes", format!("{:.1}", figures.mean_nodes)),
        ("Most nodes", figures.most_nodes.to_string()),
        ("Launches", figures.launches.to_string()),
        ("Evictions", figures.evictions.to_string()),
        ("Evictions of a pod that moved in the hour before", figures.repeat_evictions.to_string()),
        ("Pod-seconds of waiting", format!("{:.0}", figures.pod_seconds_waiting)),
        ("Seconds that lone replicas were down", format!("{:.0}", figures.lone_replica_seconds_down)),
        ("Writes for attrition", figures.attrition_writes.to_string()),
        ("Pods that found no node", figures.pods_without_node.to_string()),
    ];
    table::columns(&["FIGURE", "VALUE"], 1, rows.into_iter().map(|(name, value)| vec![name.to_owned(), value]))
}
