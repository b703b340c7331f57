//! `tenon sandbox`.

mod guests;
mod machines;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;
use tenon_sim::cloud::{self, Fault, Machine, Request};
use tenon_sim::sandbox::{self, Options};

use super::flags::options::{CatalogArgs, Format, parse_duration};
use super::{print, stop_signal, table};

/// The sandbox runs the controller with the chart's permissions, so a missing one fails the tests.
const RBAC: &str = include_str!("../../../deploy/rbac.yaml");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start an empty cluster, and run it until signalled. DIR/kubeconfig appears once it is ready
    Up(Up),
    /// List every instance ever launched
    Instances {
        #[command(flatten)]
        sandbox: Dir,
        #[arg(short, long, default_value = "table")]
        output: Format,
    },
    /// Print the user data that an instance was launched with
    UserData {
        instance: String,
        #[command(flatten)]
        sandbox: Dir,
    },
    /// Terminate an instance behind the controller's back
    Terminate {
        instance: String,
        #[command(flatten)]
        sandbox: Dir,
    },
    /// Make launches of an instance type fail for lack of capacity
    SellOut {
        instance_type: String,
        #[command(flatten)]
        sandbox: Dir,
    },
    /// Make the next launch happen, and then drop its connection without a reply
    LoseReply(Dir),
    /// Make the next launch happen, and leave its caller waiting for the reply
    StallReply(Dir),
    #[command(flatten)]
    Machine(machines::Command),
}

#[derive(clap::Args)]
pub struct Dir {
    /// Where the sandbox keeps its kubeconfig, logs and state
    #[arg(long)]
    pub dir: PathBuf,
}

#[derive(clap::Args)]
pub struct Up {
    #[command(flatten)]
    sandbox: Dir,
    #[command(flatten)]
    catalog: CatalogArgs,
    /// How long a machine takes from launch to joining
    #[arg(long, default_value = "2s", value_parser = parse_duration, value_name = "DURATION")]
    boot_time: Duration,
    /// The most that a machine takes on top of that, at random, so that nodes join at different times
    #[arg(long, default_value = "0s", value_parser = parse_duration, value_name = "DURATION")]
    boot_jitter: Duration,
    #[command(flatten)]
    guests: guests::Flags,
    /// Leave it to you to start `tenon run --provider sim --sandbox-dir DIR`
    #[arg(long)]
    no_controller: bool,
    /// Also run kubelets for the Nodes that a kwok provider creates
    #[arg(long)]
    kwok: bool,
    /// Where to look for etcd and the Kubernetes servers, before PATH
    #[arg(long, env = "TENON_BIN_DIR", value_name = "DIR")]
    bin_dir: Option<PathBuf>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Up(args) => up(args).await,
        Command::Instances { sandbox, output } => {
            print(&instances(&cloud::call::<Vec<Machine>>(&sandbox.dir, &Request::List).await?, output)?)
        }
        Command::UserData { instance, sandbox } => {
            let text: Option<String> = cloud::call(&sandbox.dir, &Request::UserData { id: instance.clone() }).await?;
            print(&text.with_context(|| format!("there is no instance {instance}"))?)
        }
        Command::Terminate { instance, sandbox } => {
            let found: Option<Machine> = cloud::call(&sandbox.dir, &Request::Get { id: instance.clone() }).await?;
            let id = found.with_context(|| format!("there is no instance {instance}"))?.id;
            cloud::call(&sandbox.dir, &Request::Terminate { id }).await
        }
        Command::SellOut { instance_type, sandbox } => {
            cloud::call(&sandbox.dir, &Request::Inject(Fault::SellOut(instance_type))).await
        }
        Command::Machine(command) => machines::run(command).await,
        Command::LoseReply(sandbox) => cloud::call(&sandbox.dir, &Request::Inject(Fault::LoseReply)).await,
        Command::StallReply(sandbox) => cloud::call(&sandbox.dir, &Request::Inject(Fault::StallReply)).await,
    }
}

async fn up(args: Up) -> Result<()> {
    let logs = tracing_subscriber::fmt().with_env_filter("tenon=info").with_target(false);
    logs.with_ansi(std::io::stderr().is_terminal()).with_writer(std::io::stderr).init();
    let mut objects: Vec<DynamicObject> = serde_json::from_value(serde_json::to_value(tenon_api::all_crds())?)?;
    objects.extend(serde_saphyr::from_multiple(RBAC)?.into_iter().map(offer_to_helm));
    let options = Options {
        dir: std::path::absolute(&args.sandbox.dir)?,
        bin_dir: args.bin_dir,
        catalog: args.catalog.load()?,
        boot_time: args.boot_time..=args.boot_time + args.boot_jitter,
        objects,
        serves_kwok: args.kwok,
        controller: (!args.no_controller).then(std::env::current_exe).transpose()?,
    };
    if let Some(notice) = args.catalog.notice() {
        tracing::info!("{notice}");
    }
    sandbox::run_with(options, args.guests.options()?, stop_signal()?).await
}

/// Lets `helm install tenon --namespace kube-system` take over an object, rather than refuse it.
fn offer_to_helm(mut object: DynamicObject) -> DynamicObject {
    object.labels_mut().insert("app.kubernetes.io/managed-by".to_owned(), "Helm".to_owned());
    let release = [("meta.helm.sh/release-name", "tenon"), ("meta.helm.sh/release-namespace", "kube-system")];
    object.annotations_mut().extend(release.map(|(key, value)| (key.to_owned(), value.to_owned())));
    object
}

fn instances(machines: &[Machine], format: Format) -> Result<String> {
    if format == Format::Json {
        return Ok(serde_json::to_string_pretty(machines)? + "\n");
    }
    let rows = machines.iter().map(|Machine { id, offering, state, price_per_hour, .. }| {
        let state = serde_json::json!(state).as_str().unwrap_or_default().to_owned();
        let capacity_type = offering.capacity_type.as_str().to_owned();
        vec![
            id.clone(),
            offering.instance_type.clone(),
            offering.zone.clone(),
            capacity_type,
            state,
            price_per_hour.to_string(),
        ]
    });
    Ok(table::columns(&["ID", "TYPE", "ZONE", "CAPACITY", "STATE", "PER HOUR"], 5, rows))
}
