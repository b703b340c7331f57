//! `tenon history`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client};
use serde::Serialize;
use tenon_api::duration;
use tenon_api::history::{ENTRIES, Entry, LABEL, What};

use crate::cli::flags::options::{Format, KubeArgs, parse_duration};
use crate::cli::subject::{Kind, Subject};
use crate::cli::table::count;
use crate::cli::words::{age, lines};
use crate::cli::{live, print, print_aside};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, deployment, statefulset, job, node or nodepool, as KIND/NAME or KIND NAME [default: everything]
    #[arg(num_args = 0..=2, value_name = "KIND/NAME")]
    subject: Vec<String>,
    /// [default: the kubeconfig's for a pod or a workload, and otherwise all]
    #[arg(short, long)]
    namespace: Option<String>,
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only what is newer than this, such as 24h
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// Where Tenon runs, for those who may not list ConfigMaps everywhere
    #[arg(long, value_name = "NAMESPACE")]
    tenon_namespace: Option<String>,
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    #[serde(flatten)]
    entry: Entry,
    #[serde(skip_serializing_if = "Option::is_none")]
    successor_ready_after_seconds: Option<i64>,
    /// Whether the controller gave up waiting for one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_successor: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let subject = (!args.subject.is_empty()).then(|| Subject::parse(&args.subject)).transpose()?;
    if subject.as_ref().is_some_and(|subject| subject.kind == Kind::DaemonSet) {
        bail!("a DaemonSet's pods go with their nodes, and have no history: ask about a node");
    }
    let (client, now) = (Client::try_from(args.kube.config().await?)?, Timestamp::now());
    let is_namespaced = subject.as_ref().is_some_and(|it| it.kind.is_namespaced()) && !args.all_namespaces;
    let namespace = args.namespace.as_deref().or(is_namespaced.then(|| client.default_namespace()));
    let mut records = join(read(&client, args.tenon_namespace.as_deref()).await?);
    let oldest = records.first().map(|record| record.entry.time);
    records.retain(|Record { entry, .. }| {
        namespace.is_none_or(|namespace| entry.namespace == namespace)
            && subject.as_ref().is_none_or(|subject| is_about(subject, entry))
            && args.since.is_none_or(|since| !duration::has_passed(since, entry.time, now))
    });
    if records.is_empty() {
        let reach = oldest.map(|oldest| format!("nothing matches, in a history that goes back {}", age(oldest, now)));
        print_aside("note", &reach.unwrap_or("there is no history: Tenon has evicted and deleted nothing here".into()));
    }
    live::absence(&client).await.iter().for_each(|absence| print_aside("note", absence));
    match args.output {
        Format::Json => print(&(serde_json::to_string_pretty(&records)? + "\n")),
        Format::Table => print(&lines(records.iter().map(Record::line))),
    }
}

async fn read(client: &Client, namespace: Option<&str>) -> Result<Vec<Entry>> {
    let api: Api<ConfigMap> =
        namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
    let advice = if namespace.is_none() { ", for which --tenon-namespace needs fewer rights" } else { "" };
    let pages = api.list(&ListParams::default().labels(LABEL)).await;
    let pages = pages.with_context(|| format!("listing the ConfigMaps of the history{advice}"))?;
    let texts = pages.iter().filter_map(|page| page.data.as_ref()?.get(ENTRIES));
    let lines: Vec<&str> = texts.flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()).collect();
    let entries: Vec<Entry> = lines.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
    if let unread @ 1.. = lines.len() - entries.len() {
        print_aside("note", &format!("{} of the history cannot be read", count(unread, "line")));
    }
    Ok(entries)
}

/// Oldest first, each with what became of its successor.
fn join(entries: Vec<Entry>) -> Vec<Record> {
    let (outcomes, mut entries): (Vec<Entry>, Vec<Entry>) =
        entries.into_iter().partition(|entry| matches!(entry.what, What::SuccessorReady | What::NoSuccessor));
    let outcomes: HashMap<&String, &Entry> = outcomes.iter().map(|outcome| (&outcome.uid, outcome)).collect();
    entries.sort_by_key(|entry| entry.time);
    let record = |entry: Entry| {
        let outcome = |what: What| outcomes.get(&entry.uid).filter(|outcome| outcome.what == what);
        Record {
            successor_ready_after_seconds: outcome(What::SuccessorReady)
                .map(|it| it.time.duration_since(entry.time).as_secs()),
            no_successor: outcome(What::NoSuccessor).is_some(),
            entry,
        }
    };
    entries.into_iter().map(record).collect()
}

fn is_about(subject: &Subject, entry: &Entry) -> bool {
    match subject.kind {
        Kind::Pod => entry.pod == subject.name,
        Kind::Node => entry.node == subject.name,
        Kind::NodePool => entry.node_pool == subject.name,
        _ => entry.owner == subject.to_string(),
    }
}

impl Record {
    fn line(&self) -> String {
        let Entry { time, what, namespace, pod, node, reason, why, move_id, .. } = &self.entry;
        let deed = match what {
            What::NodeDeleted => format!("node {node} deleted"),
            What::Deleted => format!("{namespace}/{pod} deleted from {node} at the deadline of its drain"),
            _ => format!("{namespace}/{pod} evicted from {node}"),
        };
        let id = if move_id.is_empty() { String::new() } else { format!(" (move {move_id})") };
        let successor = match self.successor_ready_after_seconds {
            Some(seconds) => format!(" Successor Ready after {seconds}s."),
            None if self.no_successor => " No successor was Ready in 15 minutes.".to_owned(),
            None => String::new(),
        };
        format!("{}  {deed}. {reason}{id}: {why}.{successor}", time.strftime("%Y-%m-%d %H:%M:%SZ"))
    }
}
