//! `tenon report`.

mod allocation;
mod figures;
mod formats;

use std::process::ExitCode;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use tenon_manifests::Loaded;
use tenon_planner::Config;
use tenon_planner::disruption::savings::Savings;

use super::flags::features::FeatureArgs;
use super::input::{Input, InputArgs};
use super::progress::Progress;
use super::{print, print_aside};
use allocation::Grouping;
use figures::Report;

#[derive(clap::Args)]
pub struct Args {
    /// What a row is: pool, namespace, or label:KEY for a label of pods, or else of their namespaces or nodes
    #[arg(long, default_value = "pool", value_name = "GROUPING")]
    by: Grouping,
    #[arg(short, long, default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    features: FeatureArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    /// One page with charts, which needs no network
    Html,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Input { loaded: Loaded { mut cluster, mut notes, errors }, catalog, notice } = args.input.read()?;
    let (progress, mut config) = (Progress::of("Planning"), Config::new(args.input.planner.options()));
    args.features.apply(&mut config.policy, &mut Default::default());
    notes.extend(args.features.assume(&mut cluster));
    notes.extend(notice.map(str::to_owned));
    notes.extend((!errors.is_empty()).then(|| "this report leaves out the input that has errors".to_owned()));
    let snapshot = cluster.snapshot(Timestamp::now());
    anyhow::ensure!(!snapshot.nodes.is_empty(), "there is no Node to report on: `tenon plan` prices manifests");
    let report = Report::new(&snapshot, &Savings::new(&snapshot, &config), &catalog, &args.by, notes, notice.is_some());
    drop(progress);
    report.notes.iter().for_each(|note| print_aside("note", note));
    print(&match args.output {
        Format::Table => formats::table(&report),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        Format::Csv => formats::csv(&report)?,
        Format::Html => formats::html(&report)?,
    })?;
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
