//! Which loops run. Their names label their metrics.

use std::sync::Arc;

use crate::leader::supervisor::Supervisor;
use crate::lifecycle::{self, interruptions, orphans};
use crate::pools::{classes, extras, hashes, status};
use crate::provisioning::{self, daemon_sizes, launch_batches};
use crate::readiness::{guard, leases, nominations};
use crate::shared::context::Context;
use crate::sysctls::{node_labels, storms};
use crate::{attrition, disruption};

pub fn spawn(context: &Arc<Context>, loops: &mut Supervisor) {
    loops.spawn("status", status::run(context.clone()));
    loops.spawn("guard", guard::run(context.clone()));
    loops.spawn("leases", leases::run(context.clone()));
    loops.spawn("sysctllabels", node_labels::run(context.clone()));
    loops.spawn("storms", storms::run(context.clone()));
    let own = context.clone();
    loops.spawn("history", async move { own.history.keep(&own.client, &own.cache).await });
    if context.is_without_pools {
        return;
    }
    loops.spawn("extras", extras::run(context.clone()));
    loops.spawn("nodepool.hash", hashes::run(context.clone()));
    loops.spawn("nodeclass", classes::run(context.clone()));
    loops.spawn("provisioner", provisioning::run(context.clone()));
    loops.spawn("daemonsizes", daemon_sizes::run(context.clone()));
    loops.spawn("steering", nominations::withdraw_stale(context.clone()));
    loops.spawn("nodeclaim.launch", launch_batches::run(context.clone()));
    loops.spawn("nodeclaim.lifecycle", lifecycle::run(context.clone()));
    loops.spawn("disruption", disruption::run(context.clone()));
    loops.spawn("attrition", attrition::run(context.clone()));
    loops.spawn("garbagecollection", orphans::run(context.clone()));
    loops.spawn("interruption", interruptions::run(context.clone()));
}
