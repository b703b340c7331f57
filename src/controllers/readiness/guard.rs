//! Keeps each node with a profile in the state that the planner's guard wants it in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tenon_api::keys;
use tenon_api::node_profile::OnReboot;
use tenon_cluster::NodeChange;
use tenon_model::{Boot, Node, NodeRecord, Phase, Snapshot};
use tenon_planner::readiness::guard::{self, RebootGuard, Verdict, is_for_reboots};

use super::{headroom, hold, probes};
use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::drain;
use crate::shared::node_edits::{Edit, with_edits};
use crate::shared::tasks::{Next, Tasks};

/// Every millisecond here is one in which a pod can land on a node that has restarted.
const PAUSE: Duration = Duration::from_millis(20);
const PAUSE_WHILE_UNNEEDED: Duration = Duration::from_millis(250);
const EVICTION_PAUSE: Next = Next::After(Duration::from_millis(500));

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, PAUSE).urgent();
    loop {
        tasks.next_pass().await;
        let is_needed = context.cache.read(|cluster| {
            cluster.profiles.values().next().is_some()
                || cluster.nodes.values().any(|node| node.boot.is_some() || node.hold().is_some_and(is_for_reboots))
                || cluster.pods.index().others().any(|pod| pod.role.is_some())
        });
        tasks.set_pause(if is_needed { PAUSE } else { PAUSE_WHILE_UNNEEDED });
        if is_needed {
            spawn_steps(&context, &context.cache.snapshot(), &mut tasks);
        }
    }
}

/// Each kind of step has its own backoff, so that one that is refused holds up no other.
fn spawn_steps(context: &Arc<Context>, snapshot: &Arc<Snapshot>, tasks: &mut Tasks) {
    let settings = guard::Settings {
        daemon_timeout: context.settings.decisions.daemon_timeout,
        brief_hold: context.settings.decisions.brief_hold,
    };
    let mut guard = RebootGuard::new(snapshot, settings);
    for node in &snapshot.nodes {
        let Some(record) = node.record.clone().filter(|record| !record.deleting) else { continue };
        let verdict = guard.judge(node);
        report(context, &record, &verdict);
        probes::spawn_steps(context, snapshot, node, &verdict.probes, tasks);
        if let Some((patch, releases)) = change(context, node, &record, &verdict) {
            let context = context.clone();
            tasks.spawn(&node.name, async move { write(&context, &record, patch, releases).await });
            continue;
        }
        headroom::spawn_step(context, guard.checker(), node, tasks);
        match record
            .boot
            .clone()
            .filter(|boot| boot.taints != verdict.taints || (!boot.tainted && !verdict.taints.is_empty()))
        {
            Some(boot) => {
                let (context, wanted) = (context.clone(), verdict.taints.clone());
                tasks.spawn(&format!("taints of {}", node.name), async move {
                    set_taints(&context, &record, boot, wanted).await
                });
            }
            None if context.is_refused(&record, NodeChange::StartupTaints) && !node.is_rebooted() => {
                context.note_refusal(&record, NodeChange::StartupTaints, None)
            }
            None => {}
        }
        if !verdict.evictions.is_empty() {
            let context = context.clone();
            tasks.spawn(&format!("pods of {}", node.name), async move {
                for pod in &verdict.evictions {
                    if let Some(refusal) = drain::evict(&context, pod).await? {
                        context.events.warning(
                            pod.reference(),
                            "EvictionBlocked",
                            &format!("Its node has restarted, and it cannot be evicted yet: {refusal}"),
                        );
                    }
                }
                Ok(EVICTION_PAUSE)
            });
        }
    }
}

fn report(context: &Context, record: &NodeRecord, verdict: &Verdict) {
    if let Some((_, cause)) = &verdict.hold {
        let boot = record.boot_id.get(..8).unwrap_or(&record.boot_id);
        context.events.normal(record.reference(), "Held", &format!("Holding the node, on boot {boot}: {cause}"));
    }
    if let Some(why) = &verdict.capped {
        context.events.warning(record.reference(), "HoldCapped", &format!("Not holding the node: {why}"));
    }
}

/// The patch that the Node needs, if any, and whether its hold ends with it.
fn change(context: &Context, node: &Node, record: &NodeRecord, verdict: &Verdict) -> Option<(Value, bool)> {
    let mut patch = json!({});
    // A cordon that was there first is someone else's to lift.
    let may_hold = !record.cordoned || record.hold().is_some();
    if let Some((reason, _)) = verdict.hold.as_ref().filter(|_| may_hold) {
        let is_new_boot = verdict.boot.as_ref().map(|boot| &boot.id) != record.boot.as_ref().map(|boot| &boot.id);
        let is_doomed = verdict.boot.as_ref().is_some_and(|boot| boot.phase == Phase::Rebooted)
            && node.profile.as_ref().is_some_and(|profile| profile.on_reboot == OnReboot::Replace);
        let stored = record.annotations.get(keys::BRIEF_UNTIL).and_then(|text| text.parse().ok());
        let kept = stored.filter(|_| !is_new_boot && record.hold().is_some_and(|old| guard::owns_hold(node, old)));
        let until = kept.unwrap_or(if is_doomed { now() } else { now() + context.settings.decisions.brief_hold });
        if !record.cordoned || record.hold() != Some(reason) || stored != Some(until) {
            patch = hold::closing(reason, Some(until));
        }
    }
    let mut annotate = |key: &str, value: Option<String>| patch["metadata"]["annotations"][key] = json!(value);
    if verdict.boot != record.boot {
        annotate(keys::BOOT, verdict.boot.as_ref().map(|boot| json!(boot).to_string()));
    }
    if verdict.is_guarded != record.is_annotated(keys::GUARDED) {
        annotate(keys::GUARDED, verdict.is_guarded.then(|| "true".to_owned()));
    }
    if record.annotations.contains_key(keys::ENDED_BOOT) && !record.is_between_boots() {
        annotate(keys::ENDED_BOOT, None);
    }
    let releases = verdict.hold.is_none() && record.hold().is_some_and(|reason| guard::owns_hold(node, reason));
    (releases || patch != json!({})).then_some((patch, releases))
}

async fn write(context: &Context, record: &NodeRecord, patch: Value, releases: bool) -> Result<Next> {
    if releases {
        context.noting(record, NodeChange::Cordon, hold::release_with(context, record, patch).await)?;
        tracing::info!(node = record.name, "released");
    } else {
        context.noting(record, NodeChange::Cordon, context.patch_node(record, patch).await)?;
    }
    Ok(Next::Now)
}

/// The taints and the record of them go in one patch, so that none is put back twice or forgotten.
async fn set_taints(
    context: &Context,
    record: &NodeRecord,
    boot: Boot,
    wanted: Vec<tenon_provider::Taint>,
) -> Result<Next> {
    let added = wanted.iter().filter(|_| !boot.tainted).cloned().map(Edit::AddTaint);
    let removed = boot.taints.iter().filter(|taint| !wanted.contains(taint)).cloned().map(Edit::RemoveTaint);
    let edits: Vec<Edit> = added.chain(removed).collect();
    let boot = Boot { tainted: boot.tainted || !wanted.is_empty(), taints: wanted, ..boot };
    let patch = with_edits(record, json!({"metadata": {"annotations": {keys::BOOT: json!(boot).to_string()}}}), &edits);
    context.noting(record, NodeChange::StartupTaints, context.patch_node(record, patch).await).map(|()| Next::Now)
}
