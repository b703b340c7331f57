//! Shows on each Pause and ZoneAvoidance whether it is in force, which the commands that make them wait for.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tenon_api::orders::{IN_FORCE, OrderStatus};
use tenon_cluster::Stored;
use tenon_provider::condition::Truth;

use crate::clock::now;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

pub fn review(context: &Arc<Context>, tasks: &mut Tasks) {
    let (pauses, avoidances): (Vec<_>, Vec<_>) = context
        .cache
        .read(|cluster| (cluster.pauses.values().cloned().collect(), cluster.avoidances.values().cloned().collect()));
    pauses.iter().for_each(|it| show(context, tasks, it, it.status.clone(), it.spec.until.0));
    avoidances.iter().for_each(|it| show(context, tasks, it, it.status.clone(), it.spec.until.0));
}

fn show<K: Stored>(
    context: &Arc<Context>,
    tasks: &mut Tasks,
    order: &Arc<K>,
    old: Option<OrderStatus>,
    end: Timestamp,
) {
    let mut status = old.clone().unwrap_or_default();
    let (truth, reason) = if Timestamp::now() < end { (Truth::True, IN_FORCE) } else { (Truth::False, "Ended") };
    status.conditions.set(IN_FORCE, truth, reason, "", now());
    status.conditions.observe(order.meta().generation);
    if old.as_ref() != Some(&status) {
        let (context, order) = (context.clone(), order.clone());
        tasks.spawn(&format!("{} {}", K::kind(&()), order.name_any()), async move {
            context.set_status(&*order, old.as_ref(), &status).await.map(|_| Next::Now)
        });
    }
}
