//! Where a workload's pods are, why some are pending, and which nodes it keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use tenon_model::{Node, NodeLabels, Pod, Stage};
use tenon_planner::disruption::restraints::of_blockers;
use tenon_planner::disruption::{Reason, blockers};
use tenon_planner::lifecycle::occasion::Occasion;
use tenon_provider::labels;

use super::{Answer, Question, not_found, pod};
use crate::cli::table::count;
use crate::cli::words::{indented, some_of};

pub fn explain(question: &Question) -> Result<Answer> {
    let (snapshot, kind) = (question.snapshot, format!("{:?}", question.kind));
    let live = || question.pods.iter().filter(|pod| !pod.finished && pod.deleted_at.is_none());
    let owner = format!("{kind}/{}", question.name);
    let pods: Vec<&Arc<Pod>> =
        live().filter(|pod| pod.namespace == question.namespace && pod.owner_name() == owner).collect();
    if pods.is_empty() {
        let named = |pod: &Pod| Some(pod.owner_name().strip_prefix(&format!("{kind}/"))?.to_owned());
        let known: BTreeSet<(&str, String)> = live().filter_map(|pod| Some((&*pod.namespace, named(pod)?))).collect();
        return Err(not_found(
            &format!("pod of a {kind}"),
            question,
            known.iter().map(|(space, name)| (*space, &**name)),
        ));
    }
    let names: BTreeSet<&String> = pods.iter().flat_map(|pod| &pod.node).collect();
    let homes: Vec<&Node> = snapshot.nodes.iter().filter(|node| names.contains(&node.name)).collect();
    let (ready, waiting) = (pods.iter().filter(|pod| pod.ready).count(), pods.iter().filter(|pod| pod.node.is_none()));
    let (id, all) = (format!("{}/{}", question.namespace, question.name), count(pods.len(), "pod"));
    let mut lines =
        vec![format!("{kind} {id} has {all}: {ready} Ready, and {} with no node.", waiting.clone().count())];
    if !homes.is_empty() {
        let list = |key: &str| {
            let values: BTreeSet<&str> = homes.iter().map(|node| node.label(key).unwrap_or("none")).collect();
            Vec::from_iter(values).join(", ")
        };
        lines.push(format!(
            "They are on {}, of NodePool {}, in {}.",
            count(homes.len(), "node"),
            list(labels::NODE_POOL),
            list(labels::ZONE)
        ));
    }
    let leaving = homes.iter().filter(|node| node.stage == Stage::Leaving);
    lines.extend(leaving.map(|node| format!("Node {} is leaving. {}.", node.name, Occasion::of(node))));
    let (ids, mut kept) =
        (BTreeSet::from_iter(pods.iter().map(|pod| pod.id())), BTreeMap::<String, Vec<String>>::new());
    for node in homes.iter().filter(|node| node.claim.is_some()) {
        let found = of_blockers(node, blockers(snapshot, node, Reason::Underutilized)).into_iter();
        let own = found.filter(|restraint| restraint.pod.as_ref().is_some_and(|pod| ids.contains(pod)));
        own.for_each(|restraint| kept.entry(restraint.name).or_default().push(node.name.clone()));
    }
    lines.extend(
        kept.iter().map(|(cause, nodes)| format!("It keeps {} from being consolidated: {cause}.", some_of(nodes))),
    );
    let Some(oldest) = waiting.min_by_key(|pod| pod.created) else {
        return Ok(Answer { lines, uids: Vec::new(), is_schedulers_turn: false });
    };
    let answer = pod::explain(&Question { name: &oldest.name, ..*question })?;
    lines.extend(indented(answer.lines));
    Ok(Answer { lines, ..answer })
}
