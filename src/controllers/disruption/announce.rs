//! The events of a disruption pass, under Tenon's reasons and under Karpenter's.

use kube::Resource;
use tenon_api::{NodeClaim, keys};
use tenon_model::{Node, Snapshot, Stage};
use tenon_planner::disruption::{Judgement, ObstacleKind, Reason, Step, marks};

use crate::shared::context::Context;

/// Karpenter publishes most events on a Node and on its claim.
pub fn on_both(context: &Context, node: &Node, reason: &str, message: &str) {
    let objects =
        node.record.iter().map(|record| record.reference()).chain(node.claim.iter().map(|it| it.object_ref(&())));
    objects.for_each(|about| context.events.normal(about, reason, message));
}

pub fn beginning(context: &Context, node: &Node, reason: Reason, why: &str) {
    let verb = match reason {
        Reason::Empty => "Removing",
        Reason::Underutilized => "Consolidating",
        _ => "Replacing",
    };
    context.events.normal(node.reference(), reason.as_str(), &format!("{verb} the node: {why}"));
    if reason == Reason::Underutilized {
        context.events.normal(node.reference(), "ConsolidationApproved", why);
    }
}

pub fn findings(context: &Context, snapshot: &Snapshot, judgement: &Judgement) {
    let (events, decisions) = (&context.events, &judgement.decisions);
    for (reason, daemons) in
        [("DaemonTooBig", &decisions.hopeless_daemons), ("DaemonRefused", &decisions.refused_daemons)]
    {
        for (daemon, message) in daemons {
            events.warning(snapshot.daemons[*daemon].reference.clone(), reason, message);
        }
    }
    for (index, step) in &decisions.steps {
        if let Step::Report(message) = step {
            events.normal(snapshot.nodes[*index].reference(), keys::DISRUPTION_BLOCKED, message);
        }
    }
    for (node, message) in judgement.unrepaired.iter().map(|(index, message)| (&snapshot.nodes[*index], message)) {
        let others = node
            .claim
            .iter()
            .map(|it| it.object_ref(&()))
            .chain(snapshot.pool_of(node).map(|it| it.source.object_ref(&())));
        others.chain([node.reference()]).for_each(|about| events.warning(about, "NodeRepairBlocked", message));
    }
    let starting =
        snapshot.nodes.iter().filter(|node| node.stage == Stage::Starting && node.replaces().next().is_some());
    for claim in starting.flat_map(|node| &node.claim) {
        events.normal(
            claim.object_ref(&()),
            "DisruptionLaunching",
            "Launching it for the pods of nodes that are leaving",
        );
        events.normal(
            claim.object_ref(&()),
            "DisruptionWaitingReadiness",
            "Those nodes stay until it has passed its gates",
        );
    }
}

/// What is new among a claim's verdicts.
pub fn verdicts(context: &Context, snapshot: &Snapshot, claim: &NodeClaim, edited: &NodeClaim) {
    let is_news = |kind: &str| {
        edited.condition(kind).filter(|new| claim.condition(kind).is_none_or(|old| old.message != new.message))
    };
    if let Some(kept) = is_news(keys::DISRUPTION_BLOCKED).filter(|verdict| verdict.reason == marks::KEPT) {
        let node = snapshot
            .nodes
            .iter()
            .find(|node| node.claim.as_deref().is_some_and(|its| its.metadata.uid == claim.metadata.uid));
        if let Some(about) = node.map(Node::reference) {
            if ObstacleKind::stored(edited) == Some(ObstacleKind::ReportOnly) {
                let message = format!("The node would be consolidated: {}", kept.message);
                context.events.normal(about.clone(), keys::DISRUPTION_BLOCKED, &message);
            }
            context.events.seldom(about, "Unconsolidatable", &kept.message);
        }
    }
    if let Some(check) = is_news(keys::CONSISTENT).filter(|check| !check.message.is_empty()) {
        context.events.warning(claim.object_ref(&()), "FailedConsistencyCheck", &check.message);
    }
}
