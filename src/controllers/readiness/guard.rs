//! Keeps each node with a profile in the state that the planner's guard wants it in.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenon_cluster::NodeChange;
use tenon_model::{Hold, NodeRecord, Snapshot};
use tenon_planner::NodeWrite;
use tenon_planner::readiness::guard::{self, RebootGuard, Verdict};
use tenon_planner::readiness::guard_writes;

use super::{headroom, probes};
use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::drain;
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
                || cluster.nodes.values().any(|node| node.boot.is_some() || node.is_held_for(&Hold::FOR_REBOOTS))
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
        let write = guard_writes::state(node, &record, &verdict, settings.brief_hold, now());
        if !write.is_empty() {
            let context = context.clone();
            tasks.spawn(&node.name, async move { write_state(&context, &record, &write).await });
            continue;
        }
        headroom::spawn_step(context, guard.checker(), node, tasks);
        match guard_writes::taints(&record, &verdict) {
            Some(write) => {
                let context = context.clone();
                tasks.spawn(&format!("taints of {}", node.name), async move {
                    let written = context.patch_node(&record, write.merged(&record)).await;
                    context.noting(&record, NodeChange::StartupTaints, written).map(|()| Next::Now)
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
                for (pod, outcome) in verdict.evictions.iter().zip(drain::evict_all(&context, &verdict.evictions).await)
                {
                    if let Some(refusal) = outcome? {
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

async fn write_state(context: &Context, record: &NodeRecord, write: &NodeWrite) -> Result<Next> {
    context.write_holds(record, write).await?;
    if record.hold().is_some() && context.latest(record)?.hold().is_none() {
        tracing::info!(node = record.name, "released");
    }
    Ok(Next::Now)
}
