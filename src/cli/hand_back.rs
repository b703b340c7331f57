//! `tenon hand-back`.

use std::time::Duration;

use anyhow::{Result, bail};

use super::flags::options::{KubeArgs, parse_duration};
use crate::hand_back::{self, Report, lease};

const MOST_NAMES: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// List the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// The Lease that a running controller would hold, in any namespace
    #[arg(long, env = "LEADER_ELECTION_NAME", default_value = "karpenter-leader-election", value_name = "NAME")]
    leader_election_name: String,
    /// How long to wait for that Lease to be given up, or to run out
    #[arg(long, default_value = "1m", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    kube: KubeArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let client = kube::Client::try_from(args.kube.config().await?)?;
    if !args.dry_run {
        lease::await_vacancy(&client, &args.leader_election_name, args.timeout).await?;
    }
    let report = hand_back::run(client, args.dry_run).await;
    super::print(&summary(&report, args.dry_run))?;
    for pod in &report.stranded {
        eprintln!("warning: the pending pod {pod} selects a sysctl label that no new node will have: recreate it");
    }
    if !report.failures.is_empty() {
        bail!("the hand-back is incomplete, and is safe to repeat:\n  {}", report.failures.join("\n  "));
    }
    Ok(())
}

fn summary(report: &Report, is_dry_run: bool) -> String {
    let mut text = String::new();
    for ((kind, what), names) in &report.changes {
        let (shown, others) = names.split_at(names.len().min(MOST_NAMES));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        text += &format!("{kind} {}{more}: {what}\n", shown.join(", "));
    }
    text + match (report.failures.is_empty(), report.changes.is_empty(), is_dry_run) {
        (false, ..) => "",
        (_, true, _) => "Nothing of Tenon's is left to take back.\n",
        (_, _, true) => "This was a dry run: nothing has changed.\n",
        (_, _, false) => "Handed back.\n",
    }
}
