//! Runs one workload under Tenon, and under Karpenter's kwok build if one is given, each on a fresh
//! control plane, and prints the medians side by side.

mod controller;
mod day;
#[path = "../memory/mod.rs"]
mod memory;
mod observer;
mod run;
mod workload;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use tenon_replay::load::Days;

use controller::Controller;
use workload::Workload;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sequel {
    /// Scale every Deployment to a third
    ScaleDown,
    /// Add a DaemonSet of 500m and 512Mi
    AddDaemon,
    /// Leave the cluster alone, and measure what the controller does
    Idle,
}

#[derive(Parser)]
struct Args {
    /// A CSV with one Deployment in each row: name, cpu_milli, memory_mib, gpus, replicas
    #[arg(long, required_unless_present = "day")]
    table: Option<PathBuf>,
    /// In place of a burst, run a made-up day that is squeezed into this long
    #[arg(long, conflicts_with_all = ["table", "then", "start_from"], value_parser = tenon::api::duration::parse)]
    day: Option<Duration>,
    /// The day of the first run. Each further run takes the next
    #[arg(long, default_value = "1")]
    seed: u64,
    #[arg(long, default_value = "40")]
    services: usize,
    /// From a launch until the node joins
    #[arg(long, default_value = "5s")]
    boot_time: String,
    #[arg(long, default_value = "0s")]
    consolidate_after: String,
    #[arg(long)]
    catalog: PathBuf,
    /// Give half of the Deployments a hostname spread, and the others of up to 20 pods anti-affinity
    #[arg(long)]
    spread: bool,
    /// Allow only instance types with at most this many CPUs
    #[arg(long)]
    max_cpus: Option<u32>,
    /// The pool's disruption budget
    #[arg(long, default_value = "100%")]
    budget: String,
    /// Start from these nodes, written as `tenon plan -o json` writes them
    #[arg(long, conflicts_with = "peer")]
    start_from: Option<PathBuf>,
    /// Bring the replicas up in this many equal steps, each once the last runs
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Run Tenon with `--steering bind`
    #[arg(long)]
    bind: bool,
    /// What to do once the burst has settled
    #[arg(long)]
    then: Vec<Sequel>,
    /// The fleet has settled once no claim or pod has changed for this long
    #[arg(long, default_value = "45s", value_parser = tenon::api::duration::parse)]
    quiet: Duration,
    /// A fleet that is still changing after this long is measured as soon as every pod runs
    #[arg(long, default_value = "20m", value_parser = tenon::api::duration::parse)]
    settle_limit: Duration,
    /// A stage that takes longer fails the run
    #[arg(long, default_value = "30m", value_parser = tenon::api::duration::parse)]
    timeout: Duration,
    #[arg(long, default_value = "3")]
    runs: usize,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_tenon"))]
    tenon: PathBuf,
    /// A Karpenter binary with the kwok provider
    #[arg(long, requires = "peer_crds")]
    peer: Option<PathBuf>,
    /// Run this controller alone
    #[arg(long, requires_if("karpenter", "peer"))]
    only: Option<Controller>,
    /// Files or directories with its CRDs, KWOKNodeClass among them
    #[arg(long)]
    peer_crds: Vec<PathBuf>,
    /// Keep each controller's log in this directory
    #[arg(long)]
    logs: Option<PathBuf>,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// Each figure's name, in the order in which it was measured, with its value.
type Figures = Vec<(String, f64)>;

fn median(runs: &[Figures], name: &str) -> Option<f64> {
    let mut values: Vec<f64> =
        runs.iter().flatten().filter(|(known, _)| known == name).map(|(_, value)| *value).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let workload = Workload::read(&args)?;
    let mut results: BTreeMap<Controller, Vec<Figures>> = BTreeMap::new();
    for seed in (args.seed..).take(args.runs) {
        let controllers = [Controller::Tenon].into_iter().chain(args.peer.as_ref().map(|_| Controller::Karpenter));
        for controller in controllers.filter(|controller| args.only.is_none_or(|only| only == *controller)) {
            eprintln!("{controller:?}:");
            let figures = match args.day {
                Some(length) => {
                    let load = Days { length, services: args.services, seed }.load();
                    day::run(&args, &workload, &load, controller).await?
                }
                None => run::run(&args, &workload, controller).await?,
            };
            results.entry(controller).or_default().push(figures);
        }
    }
    println!("| Median of {} | Tenon | Karpenter | Ratio |\n|---|--:|--:|--:|", args.runs);
    let cell = |value: Option<f64>| {
        value.filter(|value| value.is_finite()).map_or(String::new(), |value| format!("{value:.3}"))
    };
    for (name, _) in results.values().flatten().next().into_iter().flatten() {
        let [ours, theirs] =
            [Controller::Tenon, Controller::Karpenter].map(|controller| median(results.get(&controller)?, name));
        let ratio = ours.zip(theirs).map(|(ours, theirs)| ours / theirs);
        println!("| {name} | {} | {} | {} |", cell(ours), cell(theirs), cell(ratio));
    }
    Ok(())
}
