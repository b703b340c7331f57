//! The verbs of `tenon sandbox` that start and disturb machines.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tenon_provider::NoticeKind;
use tenon_sim::cloud::{self, Disturbance, Request, RuntimeState};

use super::Dir;
use crate::cli::flags::options::parse_duration;
use crate::cli::print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Restart a machine. It keeps its Node, and gets a new boot ID
    Reboot {
        node: String,
        /// Report NotReady first, as in a graceful shutdown
        #[arg(long)]
        not_ready: bool,
        #[command(flatten)]
        restart: Restart,
    },
    /// Restart a machine's kubelet, and nothing else
    RestartKubelet {
        node: String,
        #[command(flatten)]
        restart: Restart,
    },
    /// Give notice that a machine will be taken back, as for a spot instance
    Interrupt {
        node: String,
        /// How long it goes on running
        #[arg(long, default_value = "2m", value_parser = parse_duration, value_name = "DURATION")]
        notice: Duration,
        #[command(flatten)]
        sandbox: Dir,
    },
    /// Restart kube-apiserver, and wait until it is back
    RestartApiServer(Restart),
    /// Install, break or remove a runtime handler on a machine
    Runtime {
        node: String,
        handler: String,
        state: State,
        #[command(flatten)]
        sandbox: Dir,
    },
    /// Start a machine that Tenon does not manage, and print its node's name
    Join {
        instance_type: String,
        #[arg(long = "label", value_name = "KEY=VALUE")]
        labels: Vec<String>,
        #[arg(long = "allow-sysctl", value_name = "PATTERN")]
        unsafe_sysctls: Vec<String>,
        /// A runtime handler that it has
        #[arg(long = "handler", value_name = "NAME")]
        handlers: Vec<String>,
        #[command(flatten)]
        sandbox: Dir,
    },
}

#[derive(clap::Args)]
pub struct Restart {
    /// How long it stays down, unless it is restarted again first
    #[arg(long, default_value = "0s", value_parser = parse_duration, value_name = "DURATION")]
    down: Duration,
    #[command(flatten)]
    sandbox: Dir,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum State {
    Missing,
    Broken,
    Working,
}

pub async fn run(command: Command) -> Result<()> {
    let (sandbox, node, disturbance) = match command {
        Command::Reboot { node, not_ready, restart } => {
            (restart.sandbox, node, Disturbance::Reboot { down: restart.down, announced: not_ready })
        }
        Command::RestartKubelet { node, restart } => {
            (restart.sandbox, node, Disturbance::RestartKubelet { down: restart.down })
        }
        Command::Runtime { node, handler, state, sandbox } => {
            let state = match state {
                State::Missing => RuntimeState::Missing,
                State::Broken => RuntimeState::Broken,
                State::Working => RuntimeState::Working,
            };
            (sandbox, node, Disturbance::Runtime { handler, state })
        }
        Command::Interrupt { node, notice, sandbox } => {
            let request =
                Request::Notify { node: node.clone(), kind: NoticeKind::SpotInterruption, ends_in: Some(notice) };
            ensure!(cloud::call::<bool>(&sandbox.dir, &request).await?, "no machine of the sandbox is the node {node}");
            return Ok(());
        }
        Command::RestartApiServer(Restart { down, sandbox }) => {
            let is_back: bool = cloud::call(&sandbox.dir, &Request::RestartApiServer { down }).await?;
            ensure!(is_back, "the API server did not come back");
            return Ok(());
        }
        Command::Join { instance_type, labels, unsafe_sysctls, handlers, sandbox } => {
            let pair = |label: &String| label.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
            let labels = labels
                .iter()
                .map(|label| pair(label).with_context(|| format!("{label:?} is not KEY=VALUE")))
                .collect::<Result<_>>()?;
            let unknown = format!("the sandbox does not sell {instance_type}");
            let name: Option<String> =
                cloud::call(&sandbox.dir, &Request::Join { instance_type, labels, unsafe_sysctls, handlers }).await?;
            return print(&format!("{}\n", name.context(unknown)?));
        }
    };
    let kind = if matches!(disturbance, Disturbance::Reboot { .. }) { "machine" } else { "simulated machine" };
    let is_running: bool = cloud::call(&sandbox.dir, &Request::Disturb { node: node.clone(), disturbance }).await?;
    ensure!(is_running, "no {kind} of the sandbox is the node {node}");
    Ok(())
}
