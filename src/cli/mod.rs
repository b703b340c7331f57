//! The `tenon` command.

mod catalog;
mod explain;
mod flags;
mod fleet;
mod hand_back;
mod input;
mod live;
mod orders;
mod plan;
mod prices;
mod progress;
mod replay;
mod report;
mod run;
#[cfg(feature = "sandbox")]
mod sandbox;
mod subject;
mod table;
mod words;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

/// A Kubernetes node provisioner that reads Karpenter's manifests.
#[derive(Parser)]
#[command(name = "tenon", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller
    Run(Box<run::Args>),
    /// Show what the cluster costs today and what Tenon would save, by pool, namespace or label. It only reads
    Report(report::Args),
    /// Work out the cheapest nodes for some manifests, or for the current cluster's pending pods
    ///
    /// Exits with 0 if every pod has a place, 3 if some have none, and 1 on an error.
    Plan(Box<plan::Args>),
    /// Run days of changing load through Tenon's decisions in seconds, and total what they cost
    ///
    /// Exits with 0 if every pod found a node, 3 if some found none, and 1 on an error.
    Replay(replay::Args),
    /// Say why a pod is pending or a node is held, kept or going, or sum up a workload or a pool
    Explain(explain::Args),
    /// List the nodes, each with its use, its price and why it stays
    Nodes(fleet::nodes::Args),
    /// Follow the replacement of drifted nodes
    #[command(subcommand)]
    Rollout(fleet::rollout::Command),
    /// List the pods that Tenon has evicted and the nodes that it has deleted, and why
    History(fleet::history::Args),
    /// Stop every disruption that Tenon would choose, expiry included, for a time
    Pause(orders::pause::Args),
    /// End the pauses, or the avoidance of a zone
    Resume(orders::pause::ResumeArgs),
    /// Keep out of a zone for a time
    #[command(subcommand)]
    Avoid(orders::avoid::Command),
    /// Print the instance types and prices of your AWS region, as a catalog CSV
    Catalog(catalog::Args),
    /// Lift Tenon's holds and remove what it has put on the cluster, before going back to Karpenter
    HandBack(hand_back::Args),
    /// Run a real control plane with a simulated cloud, on this machine
    #[cfg(feature = "sandbox")]
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) => {
            error.print().ok();
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let outcome = match command {
        Command::Plan(args) => plan::run(*args),
        Command::Report(args) => report::run(args),
        Command::Nodes(args) => block_on(fleet::nodes::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Rollout(command) => block_on(fleet::rollout::run(command)),
        Command::History(args) => block_on(fleet::history::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Pause(args) => block_on(orders::pause::pause(args)).map(|()| ExitCode::SUCCESS),
        Command::Resume(args) => block_on(orders::pause::resume(args)).map(|()| ExitCode::SUCCESS),
        Command::Avoid(command) => block_on(orders::avoid::run(command)).map(|()| ExitCode::SUCCESS),
        Command::Replay(args) => replay::run(args),
        Command::Explain(args) => block_on(explain::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Run(args) => block_on(run::run(*args)).map(|()| ExitCode::SUCCESS),
        #[cfg(feature = "sandbox")]
        Command::Sandbox(command) => block_on(sandbox::run(command)).map(|()| ExitCode::SUCCESS),
        Command::Catalog(args) => block_on(catalog::run(args)).map(|()| ExitCode::SUCCESS),
        Command::HandBack(args) => block_on(hand_back::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Crds => print_crds().map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => print_completions(shell).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        print_aside("error", &describe(&error));
        ExitCode::FAILURE
    })
}

/// The client would follow the API server's words with a dump of its whole reply.
fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            causes.push(status.message.clone());
            break;
        }
        causes.push(cause.to_string());
    }
    causes.join(": ")
}

fn print_crds() -> Result<()> {
    print(&serde_saphyr::to_string_multiple(&tenon_api::all_crds())?)
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tenon", &mut script);
    print(&String::from_utf8(script)?)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // By default a large machine would get a thread, and its heap, for each core.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A solver that is still running has no one left to answer.
    runtime.shutdown_background();
    outcome
}

fn print(text: &str) -> Result<()> {
    write(std::io::stdout().lock(), text)
}

/// A note or an error, which may quote the cluster or a file.
fn print_aside(kind: &str, text: &str) {
    eprint!("{kind}: {}", words::lines(text.lines().map(str::to_owned)));
}

/// Keeps the colours only for a terminal, and as NO_COLOR and CLICOLOR_FORCE say.
fn print_styled(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text)
}

/// A reader such as `head` may close the stream early.
fn write(mut stream: impl Write, text: &str) -> Result<()> {
    match stream.write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Catches the stop signals from now on. The future completes at the first.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate, mut hang_up) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}
