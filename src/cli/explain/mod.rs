//! `tenon explain`. It puts the controller's questions to the same planner, and only reads.

mod controller;
mod daemon_set;
mod fate;
mod node;
mod pod;
mod words;

use anyhow::{Result, anyhow, bail};
use k8s_openapi::jiff::Timestamp;
use tenon_cluster::Cluster;
use tenon_manifests as manifests;
use tenon_model::Snapshot;
use tenon_planner::Options;

use super::flags::features::FeatureArgs;
use super::flags::options::{CatalogArgs, KubeArgs, PlannerArgs};
use super::{live, print};

#[derive(clap::Args)]
pub struct Args {
    /// pod, node or daemonset. As in kubectl, short names and KIND/NAME work too
    kind: String,
    /// A node may also be given by its NodeClaim's name
    name: Option<String>,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    catalog: CatalogArgs,
    #[command(flatten)]
    planner: PlannerArgs,
    #[command(flatten)]
    features: FeatureArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

struct Question<'a> {
    cluster: &'a Cluster,
    snapshot: &'a Snapshot,
    options: Options,
    namespace: &'a str,
    name: &'a str,
}

struct Answer {
    lines: Vec<String>,
    /// The objects whose events bear on it.
    uids: Vec<String>,
    /// Whether nothing of Tenon's is in the way, so that the scheduler's own events may hold the cause.
    is_schedulers_turn: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let (kind, name) = match (args.kind.split_once('/'), &args.name) {
        (Some(both), None) => both,
        (None, Some(name)) => (args.kind.as_str(), name.as_str()),
        _ => bail!("give a kind and a name, as in `tenon explain pod web-0`"),
    };
    let explain = match kind.to_lowercase().split('.').next().unwrap_or_default() {
        "pod" | "pods" | "po" => pod::explain,
        "node" | "nodes" | "no" | "nodeclaim" | "nodeclaims" => node::explain,
        "daemonset" | "daemonsets" | "ds" => daemon_set::explain,
        _ => bail!("{kind:?} cannot be explained: ask about a pod, node or daemonset"),
    };
    let (client, cluster) = live::read(&args.kube).await?;
    let (catalog, _) = live::catalog(&args.catalog, &args.kube).await?;
    let mut cluster = manifests::load_over(cluster, &[], &catalog, args.planner.estimates()).cluster;
    controller::heed_class_status(&mut cluster);
    args.features.assume(&mut cluster);
    let question = Question {
        cluster: &cluster,
        snapshot: &cluster.snapshot(Timestamp::now()),
        options: args.planner.options(),
        namespace: args.namespace.as_deref().unwrap_or(client.default_namespace()),
        name,
    };
    let answer = explain(&question)?;
    let warning = controller::latest_warning(&client, &answer).await;
    let mut lines = answer.lines;
    lines.extend(warning);
    lines.extend(controller::absence(&client).await);
    print(&(lines.join("\n") + "\n"))
}

/// `known` has the namespace and name of every object of the kind.
fn not_found<'a>(kind: &str, question: &Question, known: impl Iterator<Item = (&'a str, &'a str)>) -> anyhow::Error {
    let alike = known.filter(|(_, name)| name.contains(question.name));
    let alike: Vec<String> = alike
        .map(|(namespace, name)| match namespace.is_empty() || namespace == question.namespace {
            true => name.to_owned(),
            false => format!("{name} -n {namespace}"),
        })
        .collect();
    let place = if kind == "node" { String::new() } else { format!(" in the namespace {}", question.namespace) };
    let advice = if alike.is_empty() { String::new() } else { format!("; there is {}", words::some_of(&alike)) };
    anyhow!("there is no {kind} {}{place}{advice}", question.name)
}
