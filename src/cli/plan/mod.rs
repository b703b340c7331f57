//! `tenon plan`.

mod fleet;
mod named;
mod report;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use tenon_ec2::Catalog;
use tenon_manifests::{self as manifests, Loaded, Source};
use tenon_model::Pool;
use tenon_planner as planner;
use tenon_planner::node_options::static_nodes;

use super::flags::features::FeatureArgs;
use super::flags::options::{CatalogArgs, Format, KubeArgs, PlannerArgs};
use super::{block_on, live, print, print_styled};
use fleet::Fleet;
use report::Report;

pub const SOME_UNPLACED: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A manifest, a directory of them, or - for standard input [default: read the current cluster]
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = clap::ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Lay the files over the current cluster, to see what applying them would do. Nothing is written
    #[arg(long)]
    cluster: bool,
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    catalog: CatalogArgs,
    #[command(flatten)]
    planner: PlannerArgs,
    #[command(flatten)]
    features: FeatureArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let sources = manifests::read_sources(&args.files)?;
    let is_live = args.cluster || sources.is_empty();
    let (catalog, notice) = match is_live {
        true => block_on(live::catalog(&args.catalog, &args.kube))?,
        false => (args.catalog.load()?, args.catalog.notice()),
    };
    let Loaded { mut cluster, mut notes, errors } = match is_live {
        true => block_on(read_cluster(&args, &sources, &catalog))?,
        false => manifests::load(&sources, &catalog, args.planner.estimates()),
    };
    for error in &errors {
        eprintln!("error: {error}");
    }
    notes.extend(args.features.assume(&mut cluster));
    let snapshot = cluster.snapshot(Timestamp::now());
    if !errors.is_empty() && snapshot.pending.is_empty() && snapshot.nodes.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let plan = planner::forecast(&snapshot, args.planner.options());
    notes.extend(notice.map(str::to_owned));
    notes.extend(cluster.unsupported(&snapshot.pools));
    let short = |pool: &Pool| Some(format!("NodePool {}: {}", pool.name, static_nodes::shortfall(&snapshot, pool)?));
    notes.extend(snapshot.pools.iter().filter_map(short));
    let fleet = Fleet::new(&snapshot, args.planner.options());
    let report =
        Report::new(&snapshot, &plan, fleet, &catalog, notes, errors.iter().map(ToString::to_string).collect());
    for warning in &report.warnings {
        eprintln!("note: {warning}");
    }
    match args.output {
        Format::Json => print(&format!("{}\n", serde_json::to_string_pretty(&report)?))?,
        Format::Table => print_styled(&text::render(&report))?,
    }
    Ok(match (errors.is_empty(), plan.unplaced.is_empty()) {
        (false, _) => ExitCode::FAILURE,
        (true, false) => ExitCode::from(SOME_UNPLACED),
        (true, true) => ExitCode::SUCCESS,
    })
}

async fn read_cluster(args: &Args, sources: &[Source], catalog: &Catalog) -> Result<Loaded> {
    let (_, cluster) = live::read(&args.kube).await?;
    Ok(manifests::load_over(cluster, sources, catalog, args.planner.estimates()))
}
