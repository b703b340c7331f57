//! `tenon run`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenon_controllers::{Replica, Settings, Steering};
use tenon_ec2::Ec2Provider;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::flags::aws::{self, AwsArgs};
use super::flags::disruption::DisruptionArgs;
use super::flags::gates::GateArgs;
use super::flags::ignored::IgnoredFlags;
use super::flags::options::{CatalogArgs, KubeArgs, PlannerArgs, parse_duration};
use super::flags::replica::ReplicaArgs;
use super::stop_signal;

#[derive(Clone, Copy, clap::ValueEnum)]
enum ProviderName {
    /// Launch EC2 instances
    Aws,
    /// Launch into a sandbox's simulated cloud
    Sim,
    /// Launch nothing: only gate nodes and steer sysctls, on any cluster
    None,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, env = "TENON_PROVIDER", default_value = "aws")]
    provider: ProviderName,
    /// The directory of the sandbox, for --provider sim
    #[arg(long, env = "TENON_SANDBOX_DIR", value_name = "DIR")]
    sandbox_dir: Option<std::path::PathBuf>,
    /// How long a Ready node is held for a daemon's pod to be bound
    #[arg(long, env = "TENON_DAEMON_TIMEOUT", default_value = "1m", value_parser = parse_duration, value_name = "DURATION")]
    daemon_timeout: Duration,
    /// How long an instance has to join the cluster before it is terminated
    #[arg(long, env = "TENON_REGISTRATION_TIMEOUT", default_value = "15m", value_parser = parse_duration, value_name = "DURATION")]
    registration_timeout: Duration,
    /// How often to look for instances without claims, and claims without instances
    #[arg(long, env = "TENON_SWEEP_INTERVAL", default_value = "30s", value_parser = parse_duration, value_name = "DURATION")]
    sweep_interval: Duration,
    /// How long a watch may keep failing before disruption stops and /readyz fails
    #[arg(long, env = "TENON_WATCH_TIMEOUT", default_value = "1m", value_parser = parse_duration, value_name = "DURATION")]
    watch_timeout: Duration,
    /// How pods are directed to the new nodes that were planned for them
    #[arg(long, env = "TENON_STEERING", default_value = "nominate")]
    steering: Steering,
    /// Size DaemonSets that have no pod yet by a dry-run pod create, which needs the permission in deploy/optional
    #[arg(long, env = "TENON_DRY_RUN_DAEMONS")]
    dry_run_daemons: bool,
    /// error, warn, info or debug
    #[arg(long, env = "LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
    #[command(flatten)]
    replica: ReplicaArgs,
    #[command(flatten)]
    aws: AwsArgs,
    #[command(flatten)]
    gates: GateArgs,
    #[command(flatten)]
    disruption: DisruptionArgs,
    #[command(flatten)]
    catalog: CatalogArgs,
    #[command(flatten)]
    planner: PlannerArgs,
    #[command(flatten)]
    kube: KubeArgs,
    #[command(flatten)]
    ignored: IgnoredFlags,
}

impl Args {
    fn settings(&self) -> Settings {
        let (mut decisions, features) = self.disruption.config(self.planner.options());
        decisions.daemon_timeout = self.daemon_timeout;
        decisions.registration_timeout = self.registration_timeout;
        decisions.initialization_timeout = self.gates.initialization_timeout;
        decisions.binding_timeout = self.gates.binding_timeout;
        decisions.brief_hold = self.gates.brief_hold;
        decisions.holds_replacements = self.steering != Steering::Off;
        Settings {
            decisions,
            features,
            steering: self.steering,
            dry_run_daemons: self.dry_run_daemons,
            sweep_interval: self.sweep_interval.max(Duration::from_millis(100)),
            watch_timeout: self.watch_timeout,
            lease_timeout: self.gates.lease_timeout,
            pause_image: self.gates.pause_image.clone(),
        }
    }
}

pub async fn run(args: Args) -> Result<()> {
    let levels =
        Targets::new().with_default(args.log_level.min(LevelFilter::WARN)).with_target("tenon", args.log_level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true))
        .with(levels)
        .init();
    for flag in &args.ignored.0 {
        tracing::warn!("Karpenter's setting --{flag} is accepted, and has no effect");
    }
    let settings = args.settings();
    let provider = match args.provider {
        ProviderName::Aws => Some(
            aws::provider(&args.aws, &args.catalog, args.planner.estimates(), settings.features, &args.kube).await?,
        ),
        ProviderName::Sim => Some(sim(&args).await?),
        ProviderName::None => None,
    };
    let config = args.kube.config().await?;
    let webhook = args.gates.webhook(&config.cluster_url).await?;
    let election = args.replica.election(provider.is_some());
    let ports = args.replica.ports(matches!(args.provider, ProviderName::Sim));
    Replica { config, provider, settings, election, ports }.run(webhook, stop_signal()?).await
}

#[cfg(feature = "sandbox")]
async fn sim(args: &Args) -> Result<Arc<Ec2Provider>> {
    // The sandbox writes its kubeconfig into its directory.
    let beside_kubeconfig = || Some(args.kube.path()?.parent()?.to_owned());
    let dir = args
        .sandbox_dir
        .clone()
        .or_else(beside_kubeconfig)
        .ok_or_else(|| anyhow::anyhow!("--provider sim needs --sandbox-dir"))?;
    Ok(Arc::new(tenon_sim::SimProvider::connect(dir, args.planner.estimates()).await?))
}

#[cfg(not(feature = "sandbox"))]
async fn sim(_: &Args) -> Result<Arc<Ec2Provider>> {
    anyhow::bail!("this build has no simulator: build it with the feature `sandbox`")
}
