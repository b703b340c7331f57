//! `tenon rollout status`.

use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use tenon_api::keys;
use tenon_model::{Node, Pool, Snapshot, Stage};
use tenon_planner::disruption::{self, Budgets};

use super::standing;
use crate::cli::flags::options::{Format, parse_duration};
use crate::cli::live::{self, ViewArgs};
use crate::cli::table::count;
use crate::cli::words::{age, lines, require_pool};
use crate::cli::{print, print_aside};

const UNFINISHED: u8 = 3;
const POLL: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say how far the replacement of drifted nodes has got, and what blocks it
    ///
    /// Exits with 0 if no node is out of date, 3 if some are, and 1 on an error.
    Status(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Only this NodePool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Go on until no node is out of date, and print each change
    #[arg(short, long, alias = "watch")]
    wait: bool,
    /// Give up waiting after this long
    #[arg(long, requires = "wait", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
    #[arg(short, long, default_value = "table")]
    output: Format,
    #[command(flatten)]
    view: ViewArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Roll {
    node_pool: String,
    up_to_date: usize,
    out_of_date: usize,
    /// Those that are out of date and on their way out.
    leaving: usize,
    blocked: Vec<Blocked>,
    /// At the pace so far, for the nodes that are not blocked.
    seconds_left: Option<i64>,
    /// Why it is not known yet whether more are out of date.
    unknown: Option<String>,
}

#[derive(Serialize)]
struct Blocked {
    cause: String,
    nodes: Vec<String>,
    since: Timestamp,
}

pub async fn run(Command::Status(args): Command) -> Result<ExitCode> {
    let (view, started, mut shown) = (args.view.open().await?, Instant::now(), None);
    live::absence(&view.client).await.iter().for_each(|absence| print_aside("note", absence));
    loop {
        let snapshot = view.snapshot();
        args.pool.iter().try_for_each(|pool| require_pool(&snapshot, pool))?;
        let drifted: HashSet<&String> =
            disruption::drifted(&snapshot).iter().map(|(at, _)| &snapshot.nodes[*at].name).collect();
        let pools = snapshot.pools.iter().filter(|pool| args.pool.as_ref().is_none_or(|name| *name == pool.name));
        let rolls: Vec<Roll> = pools.map(|pool| Roll::new(&snapshot, pool, &drifted)).collect();
        let is_done = rolls.iter().all(Roll::is_done);
        let is_last = is_done || !args.wait || args.timeout.is_some_and(|limit| started.elapsed() >= limit);
        let counts = Some(Vec::from_iter(
            rolls.iter().map(|it| (it.up_to_date, it.out_of_date, it.blocked.len(), it.is_done())),
        ));
        match args.output {
            Format::Json if is_last => {
                print(&(serde_json::to_string_pretty(&serde_json::json!({"nodePools": rolls}))? + "\n"))?
            }
            Format::Table if rolls.is_empty() => print("There is no NodePool.\n")?,
            Format::Table if counts != shown => print(&lines(rolls.iter().flat_map(|roll| roll.lines(snapshot.now))))?,
            _ => {}
        }
        if is_last {
            return Ok(if is_done { ExitCode::SUCCESS } else { ExitCode::from(UNFINISHED) });
        }
        shown = counts;
        tokio::time::sleep(POLL).await;
    }
}

impl Roll {
    /// `drifted` has the nodes that have, although their claims may not say so yet.
    fn new(snapshot: &Snapshot, pool: &Pool, drifted: &HashSet<&String>) -> Self {
        let (budgets, now) = (Budgets::new(snapshot), snapshot.now);
        let drifted_at = |node: &Node| {
            node.claim.as_ref()?.true_since(keys::DRIFTED).or(drifted.contains(&node.name).then_some(now))
        };
        let (old, mut current): (Vec<&Node>, Vec<&Node>) =
            snapshot.nodes_of(pool).partition(|it| drifted_at(it).is_some());
        current.retain(|node| node.stage == Stage::Serving);
        let mut causes: BTreeMap<String, Vec<&Node>> = BTreeMap::new();
        for node in old.iter().filter(|node| node.stage == Stage::Serving) {
            standing::drift_blocker(snapshot, &budgets, node)
                .into_iter()
                .for_each(|it| causes.entry(it).or_default().push(node));
        }
        let began = old.iter().filter_map(|node| drifted_at(node)).min().unwrap_or(now);
        let launches = current.iter().filter_map(|node| node.claim.as_ref()?.creation_timestamp());
        let replaced = launches.filter(|created| created.0 >= began).count() as i64;
        let free = (old.len() - causes.values().map(Vec::len).sum::<usize>()) as i64;
        let blocked = causes.into_iter().map(|(cause, nodes)| Blocked {
            cause,
            since: nodes.iter().filter_map(|node| drifted_at(node)).min().unwrap_or(now),
            nodes: nodes.iter().map(|node| node.name.clone()).collect(),
        });
        Self {
            node_pool: pool.name.clone(),
            up_to_date: current.len(),
            out_of_date: old.len(),
            leaving: old.iter().filter(|node| node.stage == Stage::Leaving).count(),
            blocked: blocked.collect(),
            seconds_left: (now.duration_since(began).as_secs() * free).checked_div(replaced).filter(|_| free > 0),
            unknown: unknown(pool).filter(|_| snapshot.nodes_of(pool).next().is_some()),
        }
    }

    fn is_done(&self) -> bool {
        self.out_of_date == 0 && self.unknown.is_none()
    }

    fn lines(&self, now: Timestamp) -> Vec<String> {
        let (name, all) = (&self.node_pool, count(self.up_to_date + self.out_of_date, "node"));
        if let Some(why) = &self.unknown {
            return vec![format!("{name}: it is not known whether its {all} are up to date, as {why}.")];
        }
        let leaving = (self.leaving > 0).then(|| format!(", {} leaving", self.leaving));
        let left = self.seconds_left.map(|seconds| format!(", about {} left", count((seconds + 59) / 60, "minute")));
        let details: String = leaving.into_iter().chain(left).collect();
        let blocked = self
            .blocked
            .iter()
            .map(|it| format!("  {} blocked for {}: {}.", it.nodes.len(), age(it.since, now), it.cause));
        [format!("{name}: {} of {all} up to date{details}.", self.up_to_date)].into_iter().chain(blocked).collect()
    }
}

/// Straight after an edit of a class, its status still has the old images.
fn unknown(pool: &Pool) -> Option<String> {
    let stale = pool.class.as_ref().filter(|class| {
        let ready = class.status.as_ref().and_then(|status| status.conditions.get("Ready"));
        ready.is_none_or(|ready| ready.observed_generation != class.metadata.generation)
    });
    let stale = stale.map(|class| format!("the controller has yet to resolve EC2NodeClass {}", class.name_any()));
    stale.or_else(|| pool.invalid.as_ref().map(ToString::to_string)).or_else(|| pool.class_problem.clone())
}
