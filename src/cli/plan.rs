//! `tenon plan`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use tenon_ec2::Catalog;

use super::options::{CatalogArgs, Format, KubeArgs, PlannerArgs};
use super::report::Report;
use super::{block_on, print, table};
use crate::cluster::files::{self, Loaded};
use crate::cluster::watch::Watches;
use crate::planner;

const SOME_UNPLACED: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A manifest, a directory of them, or - for standard input [default: read the current cluster]
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-")]
    files: Vec<PathBuf>,
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    catalog: CatalogArgs,
    #[command(flatten)]
    planner: PlannerArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let catalog = args.catalog.load()?;
    let Loaded { cluster, mut notes, errors } = match args.files.is_empty() {
        true => block_on(read_cluster(&args, &catalog))?,
        false => files::load(&files::read_sources(&args.files)?, &catalog, args.planner.estimates()),
    };
    for error in &errors {
        eprintln!("error: {error}");
    }
    let snapshot = cluster.snapshot(Timestamp::now());
    if !errors.is_empty() && snapshot.pending.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let plan = planner::plan(&snapshot, args.planner.options());
    notes.extend(args.catalog.notice().map(str::to_owned));
    notes.extend(cluster.unsupported(&snapshot.pools));
    let report = Report::new(&snapshot, &plan, &catalog, notes, errors.iter().map(ToString::to_string).collect());
    for warning in &report.warnings {
        eprintln!("note: {warning}");
    }
    match args.output {
        Format::Json => print(&format!("{}\n", serde_json::to_string_pretty(&report)?))?,
        Format::Table => print(&table::render(&report))?,
    }
    Ok(match (errors.is_empty(), plan.unplaced.is_empty()) {
        (false, _) => ExitCode::FAILURE,
        (true, false) => ExitCode::from(SOME_UNPLACED),
        (true, true) => ExitCode::SUCCESS,
    })
}

async fn read_cluster(args: &Args, catalog: &Catalog) -> Result<Loaded> {
    let watches = Watches::start(Client::try_from(args.kube.config().await?)?, false).await?;
    let mut cluster = Default::default();
    watches.cache().update(|live| {
        cluster = std::mem::take(live);
        true
    });
    let notes = files::resolve_offline(&mut cluster, catalog, args.planner.estimates());
    Ok(Loaded { cluster, notes, errors: Vec::new() })
}
