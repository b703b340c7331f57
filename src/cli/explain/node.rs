//! Why a node is held, kept or going.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Hold, Node, NodeLabels, Snapshot, Stage};
use tenon_planner::provision::review::{self, Crowding};
use tenon_planner::readiness::gate::{Gate, GateChecker, missing_device};
use tenon_planner::readiness::guard::{self, RebootGuard};
use tenon_provider::{Resources, labels};

use super::{Answer, Question, fate, not_found};
use crate::cli::table::count;
use crate::cli::words::{age, some_of, usage};

/// The controller's own timeouts are not known here, so none is taken to have run out.
const NEVER: Duration = Duration::from_secs(365 * 86_400);
/// No gate is the cause of these.
const DISRUPTIONS_HOLDS: [Hold; 3] = [Hold::DaemonRepair, Hold::Replacement, Hold::Retiring];

pub fn explain(question: &Question) -> Result<Answer> {
    let nodes = &question.snapshot.nodes;
    let is_named =
        |node: &Node| node.name == question.name || node.claim.iter().any(|claim| claim.name_any() == question.name);
    let known = || nodes.iter().map(|node| ("", node.name.as_str()));
    let index = nodes.iter().position(is_named).ok_or_else(|| not_found("node", question, known()))?;
    let node = &nodes[index];
    let uids =
        node.record.iter().map(|record| record.uid.clone()).chain(node.claim.iter().flat_map(|claim| claim.uid()));
    Ok(Answer { lines: lines(question, index), uids: uids.collect(), is_schedulers_turn: false })
}

pub fn lines(question: &Question, index: usize) -> Vec<String> {
    let (snapshot, node) = (question.snapshot, &question.snapshot.nodes[index]);
    let mut lines = vec![summary(question, node)];
    if node.record.is_some() {
        let used: Resources = node.pods.iter().map(|pod| &pod.shape.requests).sum();
        let workloads = node.workload_pods().count();
        let (pods, daemons) = (count(workloads, "pod"), count(node.pods.len() - workloads, "daemon"));
        lines.push(format!("Its {pods} and {daemons} request {}.", usage(&used, &node.allocatable)));
    }
    lines.extend(closure(snapshot, node));
    lines.extend(crowded_on(snapshot, index));
    lines.extend(fate::lines(question, index));
    lines
}

fn summary(question: &Question, node: &Node) -> String {
    let traits = [labels::INSTANCE_TYPE, labels::CAPACITY_TYPE, labels::ZONE].map(|key| node.label(key));
    let price =
        review::price_of(question.snapshot, node).map(|price| format!("{price} an hour{}", question.estimate()));
    let traits: Vec<&str> = traits.into_iter().chain([price.as_deref()]).flatten().collect();
    let traits = if traits.is_empty() { String::new() } else { format!(": {}", traits.join(", ")) };
    match node.pool_name() {
        Some(pool) => format!("Node {} is of NodePool {pool}{traits}.", node.name),
        None => format!("Node {} has no NodeClaim{traits}.", node.name),
    }
}

/// Why ordinary pods cannot land on it, if they cannot. A disruption is left to `fate`.
pub fn closure(snapshot: &Snapshot, node: &Node) -> Vec<String> {
    let name = &node.name;
    let mut lines = Vec::new();
    match (&node.claim, &node.record) {
        (Some(claim), _) if node.stage == Stage::Starting => {
            let created = claim.creation_timestamp().map_or(snapshot.now, |time| time.0);
            let (waited, cause) = (age(created, snapshot.now), start(snapshot, node, claim));
            lines.push(format!("{name} has been starting for {waited}: {cause}."));
        }
        (_, Some(record)) => lines.extend(match record.hold() {
            Some(reason) => Some(format!("{name} is held ({reason}): {}.", hold(snapshot, node, reason))),
            None if record.cordoned => {
                Some(format!("{name} has a cordon that is not Tenon's. To lift it: kubectl uncordon {name}"))
            }
            None => (!record.ready).then(|| format!("{name} is not Ready.")),
        }),
        (_, None) => {}
    }
    let hold = node.record.as_ref().and_then(|record| record.shown_hold());
    if hold.is_some_and(|reason| !DISRUPTIONS_HOLDS.contains(&reason)) && node.stage != Stage::Leaving {
        lines.extend(remedy(snapshot, node).map(|remedy| format!("  To change it: {remedy}.")));
    }
    lines.extend(node.refusal.iter().map(|refusal| format!("The API server refuses Tenon's changes to it: {refusal}")));
    lines
}

fn start(snapshot: &Snapshot, node: &Node, claim: &NodeClaim) -> String {
    if claim.provider_id().is_none() {
        let said = claim.condition(keys::LAUNCHED).map(|launched| &launched.message).filter(|said| !said.is_empty());
        return said
            .map_or("its instance is yet to be launched".to_owned(), |said| format!("it is not launched: {said}"));
    }
    if node.record.is_none() {
        return "its instance is launched, and has not joined the cluster".to_owned();
    }
    match (GateChecker::new(snapshot, NEVER).gate(node), missing_device(node)) {
        (Gate::Booting(cause) | Gate::Probing(_, cause), _) => format!("it is held because {cause}"),
        (Gate::Daemons(missing), _) => format!("it is held until a pod is bound for {}", some_of(&missing)),
        (Gate::Open, Some(device)) => format!("it is held until a device plugin advertises {device}"),
        (Gate::Open, None) => "it has passed its gates, and is about to open".to_owned(),
    }
}

fn hold(snapshot: &Snapshot, node: &Node, reason: &str) -> String {
    let verdict = RebootGuard::new(snapshot, guard::Settings { daemon_timeout: NEVER, brief_hold: NEVER }).judge(node);
    match (Hold::parse(reason), verdict.hold) {
        (Some(Hold::DaemonRepair), _) => "the room that its pods free is kept for a daemon".to_owned(),
        (Some(Hold::Replacement), _) => "it is a replacement, and opens when it is its pods' turn to move".to_owned(),
        (Some(Hold::Retiring), _) => "it is due to be replaced, and takes no pod that could delay that".to_owned(),
        (Some(Hold::Headroom), _) => "its daemon headroom is being restored".to_owned(),
        (_, Some((_, cause))) => cause,
        (_, None) => "nothing that it waited for is missing now".to_owned(),
    }
}

fn remedy(snapshot: &Snapshot, node: &Node) -> Option<String> {
    let (name, record) = (&node.name, node.record.as_ref()?);
    let pods_there = format!("`kubectl get pods -A --field-selector spec.nodeName={name}`");
    match GateChecker::new(snapshot, NEVER).gate(node) {
        Gate::Booting(_) if !record.ready => Some(format!("see its conditions, in `kubectl describe node {name}`")),
        Gate::Booting(_) => Some(format!("look at the agent that it waits for, in {pods_there}")),
        Gate::Probing(..) => Some(format!("look at the probe pod's events, from {pods_there}")),
        Gate::Daemons(_) => {
            Some("see `tenon explain daemonset`; the hold ends by itself at --daemon-timeout".to_owned())
        }
        Gate::Open => None,
    }
}

/// A line for each daemon that a node has no room for.
fn crowded_on(snapshot: &Snapshot, node: usize) -> Vec<String> {
    let crowded = review::crowded_daemons(snapshot).into_iter().filter(|crowding| crowding.node == node);
    let line = |crowding: Crowding| {
        format!(
            "It has no room for DaemonSet {}: {}.",
            snapshot.daemons[crowding.daemon].id(),
            crowding.describe(snapshot)
        )
    };
    crowded.map(line).collect()
}
