//! Where a DaemonSet runs, where it does not, and what Tenon does about that.

use anyhow::Result;
use tenon_model::{Daemon, Node, Pod, Snapshot, Stage};
use tenon_planner::node_options::daemons::Fit;
use tenon_planner::provision::review::{self, Crowding};

use super::{Answer, Question, fate, node, not_found};
use crate::cli::table::count;
use crate::cli::words::{indented, requests, some_of};

/// How many of the nodes that lack its pod are gone into.
const EXAMPLES: usize = 3;

pub fn explain(question: &Question) -> Result<Answer> {
    let snapshot = question.snapshot;
    let is_named = |daemon: &Daemon| daemon.namespace == question.namespace && daemon.name == question.name;
    let known = || {
        snapshot
            .daemons
            .iter()
            .filter(|daemon| !daemon.is_static())
            .map(|daemon| (daemon.namespace.as_str(), daemon.name.as_str()))
    };
    let index = snapshot.daemons.iter().position(is_named).ok_or_else(|| not_found("DaemonSet", question, known()))?;
    let daemon = &snapshot.daemons[index];
    let homes = snapshot.nodes.iter().enumerate().filter(|(_, node)| daemon.lands_on(*node, &node.taints));
    let (served, lacking): (Vec<_>, Vec<_>) = homes.partition(|(_, node)| node.pods.iter().any(|pod| daemon.owns(pod)));
    let source = if daemon.is_measured { "as its pods show" } else { "by its template" };
    let mut lines = vec![
        format!("DaemonSet {} requests {} on each node, {source}.", daemon.id(), requests(&daemon.shape.requests)),
        format!(
            "It belongs on {}, and has a pod bound on {}.",
            count(served.len() + lacking.len(), "node"),
            served.len()
        ),
    ];
    lines.extend(new_nodes(snapshot, index));
    for (home, _) in lacking.iter().take(EXAMPLES) {
        lines.extend(absence(question, index, *home));
    }
    let rest: Vec<String> = lacking.iter().skip(EXAMPLES).map(|(_, node)| node.name.clone()).collect();
    lines.extend((!rest.is_empty()).then(|| format!("It also has no pod on {}.", some_of(&rest))));
    Ok(Answer {
        lines,
        uids: Vec::from_iter(daemon.reference.uid.clone().filter(|_| !lacking.is_empty())),
        is_schedulers_turn: false,
    })
}

fn new_nodes(snapshot: &Snapshot, index: usize) -> Vec<String> {
    let (mut lines, mut fitting) = (Vec::new(), Vec::new());
    for (pool, fit) in snapshot.pools.iter().zip(review::daemon_fits(snapshot, index)) {
        match (fit, snapshot.daemons[index].shape.repelled_by(pool.taints())) {
            (Fit::Fits, _) => fitting.push(pool.name.clone()),
            (Fit::TooBig(reason), _) => lines.extend([
                format!("It is left out of new nodes, as {reason}."),
                "  To change it: lower its requests, or allow larger instance types.".to_owned(),
            ]),
            (Fit::NeverLands, Some(taint)) => {
                lines.push(format!("It keeps off NodePool {}, whose taint {taint} it does not tolerate.", pool.name));
            }
            (Fit::NeverLands, None) if pool.instance_types.is_empty() => {}
            (Fit::NeverLands, None) => lines.push(format!("It selects no node of NodePool {}.", pool.name)),
        }
    }
    let room = (!fitting.is_empty()).then(|| format!("New nodes keep room for it in NodePool {}.", some_of(&fitting)));
    room.into_iter().chain(lines).collect()
}

/// For a daemon's pod that is not bound.
pub fn waiting_on(question: &Question, pod: &Pod, home: usize) -> Vec<String> {
    let snapshot = question.snapshot;
    let Some(index) = snapshot.daemons.iter().position(|daemon| daemon.owns(pod)) else {
        return vec![format!("It can only run on {}.", snapshot.nodes[home].name)];
    };
    [absence(question, index, home), new_nodes(snapshot, index)].concat()
}

/// Why a node that it belongs on has no pod of it.
fn absence(question: &Question, index: usize, home: usize) -> Vec<String> {
    let (snapshot, node) = (question.snapshot, &question.snapshot.nodes[home]);
    let crowded = review::crowded_daemons(snapshot);
    let (cause, details) = match crowded.iter().find(|crowding| (crowding.node, crowding.daemon) == (home, index)) {
        Some(crowding) => (format!("has no room for it: {}", crowding.describe(snapshot)), cure(question, crowding)),
        None if node.stage == Stage::Leaving => ("is leaving".to_owned(), fate::lines(question, home)),
        None if node.stage == Stage::Starting => ("is not open yet".to_owned(), node::closure(snapshot, node)),
        None => (uncrowded(&snapshot.daemons[index], node), Vec::new()),
    };
    [format!("Node {} {cause}.", node.name)].into_iter().chain(indented(details)).collect()
}

fn cure(question: &Question, crowding: &Crowding) -> Vec<String> {
    let snapshot = question.snapshot;
    let pool = snapshot.pool_of(&snapshot.nodes[crowding.node]).map(|pool| snapshot.pool_index(pool));
    if crowding.preempts {
        vec!["The scheduler can preempt pods of lower priority for it.".to_owned()]
    } else if pool.is_some_and(|pool| review::daemon_fits(snapshot, crowding.daemon)[pool] != Fit::Fits) {
        vec!["Nothing is disrupted for it, as a new node would have no room either.".to_owned()]
    } else {
        fate::lines(question, crowding.node)
    }
}

fn uncrowded(daemon: &Daemon, node: &Node) -> String {
    let rival = node.pods.iter().find_map(|pod| Some((pod, daemon.shape.port_shared_with(&pod.shape)?)));
    match (rival, node.waiting_daemons.iter().find(|pod| daemon.owns(pod))) {
        (Some((rival, port)), _) => {
            format!("has room for it, but {} takes the host port {port}, which it needs", rival.id())
        }
        (None, Some(pod)) => format!("has room for it, and the scheduler has yet to bind {}", pod.name),
        (None, None) => "has room for it, and the DaemonSet has made no pod for it".to_owned(),
    }
}
