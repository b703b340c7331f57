//! `tenon explain`. It puts the controller's questions to the same planner, and only reads.

mod daemon_set;
mod fate;
mod node;
mod pod;
mod pool;
mod warnings;
mod workload;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde_json::json;
use tenon_model::{Pod, Snapshot};
use tenon_planner::Config;

use super::flags::options::Format;
use super::live::{self, ViewArgs};
use super::subject::{Kind, Subject};
use super::{print, words};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, deployment, statefulset, job, daemonset, node or nodepool, as KIND NAME or KIND/NAME
    #[arg(num_args = 1..=2, required = true, value_name = "KIND/NAME")]
    subject: Vec<String>,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    view: ViewArgs,
}

#[derive(Clone, Copy)]
struct Question<'a> {
    pods: &'a [Arc<Pod>],
    snapshot: &'a Snapshot,
    config: &'a Config,
    prices_are_estimates: bool,
    kind: Kind,
    namespace: &'a str,
    name: &'a str,
}

impl Question<'_> {
    /// To follow a price.
    fn estimate(&self) -> &'static str {
        if self.prices_are_estimates { " (an estimate, as no --catalog is given)" } else { "" }
    }
}

struct Answer {
    lines: Vec<String>,
    /// The objects whose events bear on it.
    uids: Vec<String>,
    /// Whether nothing of Tenon's is in the way, so that the scheduler's own events may hold the cause.
    is_schedulers_turn: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let (subject, view) = (Subject::parse(&args.subject)?, args.view.open().await?);
    let explain = match subject.kind {
        Kind::Pod => pod::explain,
        Kind::Deployment | Kind::StatefulSet | Kind::Job => workload::explain,
        Kind::DaemonSet => daemon_set::explain,
        Kind::Node => node::explain,
        Kind::NodePool => pool::explain,
    };
    let question = Question {
        snapshot: &view.snapshot(),
        pods: &view.read(|cluster| Vec::from_iter(cluster.pods.values().cloned())),
        config: &view.config,
        prices_are_estimates: view.notice.is_some(),
        kind: subject.kind,
        namespace: args.namespace.as_deref().unwrap_or(view.client.default_namespace()),
        name: &subject.name,
    };
    let answer = explain(&question)?;
    let (warning, absence) = (warnings::latest_warning(&view.client, &answer).await, live::absence(&view.client).await);
    match args.output {
        Format::Table => print(&words::lines(answer.lines.into_iter().chain(warning).chain(absence))),
        Format::Json => {
            let object = json!({
                "kind": format!("{:?}", subject.kind), "name": subject.name,
                "namespace": subject.kind.is_namespaced().then_some(question.namespace),
                "lines": answer.lines, "warning": warning, "controller": absence,
            });
            print(&(serde_json::to_string_pretty(&object)? + "\n"))
        }
    }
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
    let place = if !question.kind.is_namespaced() {
        String::new()
    } else {
        format!(" in the namespace {}", question.namespace)
    };
    let advice = if alike.is_empty() { String::new() } else { format!("; there is {}", words::some_of(&alike)) };
    anyhow!("there is no {kind} {}{place}{advice}", question.name)
}
