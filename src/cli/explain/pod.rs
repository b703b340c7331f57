//! Why a pod is pending, and where it will go.

use anyhow::Result;
use tenon_model::{Node, Pod, Snapshot, Stage};
use tenon_planner::provision::explain;
use tenon_planner::{self as planner, Plan, Unplaced};

use super::{Answer, Question, daemon_set, node, not_found};
use crate::cli::table::count;
use crate::cli::words::{age, indented, requests, some_of};

/// Only so many pools come with advice.
const NEAREST_POOLS: usize = 2;

pub fn explain(question: &Question) -> Result<Answer> {
    let (pods, snapshot) = (question.pods, question.snapshot);
    let known = || pods.iter().map(|pod| (pod.namespace.as_str(), pod.name.as_str()));
    let pod = pods.iter().find(|pod| pod.namespace == question.namespace && pod.name == question.name);
    let pod = pod.ok_or_else(|| not_found("pod", question, known()))?;
    let home = pod.node.as_ref().or(pod.daemon_node.as_ref());
    let home = snapshot.nodes.iter().position(|node| Some(&node.name) == home);
    let (id, node_name) = (pod.id(), pod.node.as_deref().unwrap_or_default());
    let (mut lines, mut is_schedulers_turn) = (Vec::new(), false);
    if let Some(rejection) = &pod.rejection {
        lines.push(format!("Pod {id} was rejected by {node_name} with {}: {}", rejection.reason, rejection.message));
        lines.extend(rejection.forbidden_sysctl().map(|name| {
            format!(
                "To change it: list {name} in a NodeProfile's unsafeSysctls, and check that the webhook is reached."
            )
        }));
    } else if pod.finished {
        lines.push(format!("Pod {id} has {}, and needs no node.", pod.phase.to_lowercase()));
    } else if pod.node.is_some() {
        let state = if pod.deleted_at.is_some() { "being deleted" } else { pod.phase };
        lines.push(format!("Pod {id} is {state} on {node_name}, and requests {}.", requests(&pod.shape.requests)));
        lines.extend(home.into_iter().flat_map(|home| node::lines(question, home)));
    } else {
        let (waited, requests) = (age(pod.created, snapshot.now), requests(&pod.shape.requests));
        lines.push(format!("Pod {id} has had no node for {waited}. It requests {requests}."));
        let cause;
        (cause, is_schedulers_turn) = match home {
            Some(home) => (daemon_set::waiting_on(question, pod, home), has_room_on(snapshot, pod, home)),
            None => pending(question, pod),
        };
        lines.extend(cause);
    }
    Ok(Answer { lines, uids: Vec::from_iter((!pod.ready).then(|| pod.uid.clone())), is_schedulers_turn })
}

fn has_room_on(snapshot: &Snapshot, pod: &Pod, home: usize) -> bool {
    let node = &snapshot.nodes[home];
    node.stage == Stage::Serving && pod.shape.requests.fits_in(&node.room_for_daemons())
}

/// Also returns whether it is the scheduler's turn.
fn pending(question: &Question, pod: &Pod) -> (Vec<String>, bool) {
    let snapshot = question.snapshot;
    let Some(workload) = snapshot.pending.iter().position(|pods| pods.pods.iter().any(|one| one.uid == pod.uid)) else {
        let cause = match &pod.shape.blocker {
            _ if pod.deleted_at.is_some() => "it is being deleted",
            _ if pod.is_node_bound() => "it is for one node, which is gone",
            Some(blocker) => blocker,
            None if pod.uses_default_scheduler => "the scheduler has not marked it Unschedulable",
            None => "it names a scheduler of its own, which has not marked it Unschedulable",
        };
        let is_untried = pod.shape.blocker.is_none() && pod.deleted_at.is_none() && !pod.is_node_bound();
        return (vec![format!("Nothing is launched for it: {cause}.")], is_untried);
    };
    let plan = planner::forecast(snapshot, question.config.planner);
    let unplaced = plan.unplaced.iter().find(|unplaced| unplaced.workload == workload);
    let mut lines = Vec::new();
    let (alike, left_out) = (snapshot.pending[workload].count, unplaced.map_or(0, |unplaced| unplaced.count));
    if (1..alike).contains(&left_out) {
        lines.push(format!("It is one of {alike} pods alike, and {left_out} of them can have no place."));
    }
    lines.extend(unplaced.into_iter().flat_map(|unplaced| no_place(question, unplaced)));
    let (room, is_schedulers_turn) = free_room(snapshot, &plan, workload);
    lines.extend(room);
    lines.extend(launches(question, &plan, workload));
    (lines, is_schedulers_turn)
}

fn no_place(question: &Question, unplaced: &Unplaced) -> Vec<String> {
    let snapshot = question.snapshot;
    let obstacles = explain::nearest_first(snapshot, &snapshot.pending[unplaced.workload], question.config.planner);
    // The reason may be one that holds in every pool, such as a rule about other pods.
    if obstacles.is_empty() || !obstacles.iter().all(|(_, obstacle)| unplaced.reason.contains(&obstacle.cause)) {
        return vec![format!("No node can be launched for it: {}.", unplaced.reason)];
    }
    let each = obstacles.iter().enumerate().flat_map(|(rank, (pool, obstacle))| {
        let remedy = (rank < NEAREST_POOLS).then(|| format!("  To change it: {}.", obstacle.remedy));
        [format!("NodePool {}: {}.", snapshot.pools[*pool].name, obstacle.cause)].into_iter().chain(remedy)
    });
    let order = if obstacles.len() > 1 { ". The nearest comes first" } else { "" };
    [format!("No node has room for it, and no NodePool can launch one{order}:")]
        .into_iter()
        .chain(indented(each))
        .collect()
}

fn free_room(snapshot: &Snapshot, plan: &Plan, workload: usize) -> (Vec<String>, bool) {
    let assignments = plan.seats.iter().filter(|assignment| assignment.workload == workload);
    let nodes: Vec<&Node> = assignments.map(|assignment| &snapshot.nodes[assignment.node]).collect();
    let Some(first) = nodes.first() else { return (Vec::new(), false) };
    let mut is_schedulers_turn = false;
    let names: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
    let mut lines = vec![format!("There is room for it on {}, so no further node is launched.", some_of(&names))];
    lines.extend(node::closure(snapshot, first));
    if lines.len() == 1 && first.stage == Stage::Serving {
        let overlooked: Vec<_> = first.overlooked_taints().cloned().collect();
        let labels = first.record.iter().flat_map(|record| {
            first.expected_labels.iter().filter(|(key, value)| record.labels.get(*key) != Some(value))
        });
        let unset: Vec<String> = labels.map(|(key, value)| format!("{key}={value}")).collect();
        lines.push(match snapshot.pending[workload].shape.repelled_by(&overlooked) {
            Some(taint) => {
                format!("{} has the taint {taint}. If that is to stay, list it in the pool's taints.", first.name)
            }
            None if !unset.is_empty() => format!("Nothing has set {} on {} yet.", some_of(&unset), first.name),
            None => {
                is_schedulers_turn = true;
                "It is the scheduler's turn.".to_owned()
            }
        });
    }
    (lines, is_schedulers_turn)
}

fn launches(question: &Question, plan: &Plan, workload: usize) -> Option<String> {
    let mut nodes = plan.nodes.iter().filter(|node| node.pods.iter().any(|(planned, _)| *planned == workload));
    let node = nodes.next()?;
    let others = match nodes.count() {
        0 => String::new(),
        more => format!(", and {} for pods like it", count(more, "more node")),
    };
    Some(format!(
        "It needs a new node. The plan is {} ({}, {}) from NodePool {} at {} an hour{}{others}.",
        node.offering.instance_type,
        node.offering.capacity_type.as_str(),
        node.offering.zone,
        question.snapshot.pools[node.pool].name,
        node.price,
        question.estimate()
    ))
}
