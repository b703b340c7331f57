//! Which loops run. Their names label their metrics.

use std::sync::Arc;

use super::context::Context;
use super::supervisor::Supervisor;
use super::{
    classes, daemon_sizes, disruption, guard, interruptions, launch_batches, leases, lifecycle, nominations, orphans,
    provisioner, status, storms, sysctl_labels, unsupported,
};

pub fn spawn(context: &Arc<Context>, loops: &mut Supervisor) {
    loops.spawn("status", status::run(context.clone()));
    loops.spawn("guard", guard::run(context.clone()));
    loops.spawn("leases", leases::run(context.clone()));
    loops.spawn("sysctllabels", sysctl_labels::run(context.clone()));
    loops.spawn("storms", storms::run(context.clone()));
    if context.is_without_pools {
        return;
    }
    loops.spawn("unsupported", unsupported::run(context.clone()));
    loops.spawn("nodeclass", classes::run(context.clone()));
    loops.spawn("provisioner", provisioner::run(context.clone()));
    loops.spawn("daemonsizes", daemon_sizes::run(context.clone()));
    loops.spawn("steering", nominations::withdraw_stale(context.clone()));
    loops.spawn("nodeclaim.launch", launch_batches::run(context.clone()));
    loops.spawn("nodeclaim.lifecycle", lifecycle::run(context.clone()));
    loops.spawn("disruption", disruption::run(context.clone()));
    loops.spawn("garbagecollection", orphans::run(context.clone()));
    loops.spawn("interruption", interruptions::run(context.clone()));
}
