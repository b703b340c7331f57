//! Labels nodes with the sysctls that they allow, as pods come to want them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tenon_cluster::{Cluster, NodeChange};
use tenon_planner::readiness::sysctls;

use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

const PAUSE: Duration = Duration::from_millis(100);
const PAUSE_WHILE_UNWANTED: Duration = Duration::from_secs(1);

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, PAUSE);
    let mut heeded = BTreeSet::new();
    loop {
        tasks.next_pass().await;
        let is_wanted = context.cache.read(Cluster::may_have_unsafe_sysctls);
        tasks.set_pause(if is_wanted { PAUSE } else { PAUSE_WHILE_UNWANTED });
        let snapshot = context.cache.snapshot();
        let labelling = sysctls::decide(&snapshot, &heeded);
        heeded = labelling.heeded;
        for (pod, name) in labelling.homeless {
            let message = format!("No node allows the unsafe sysctl {name}: add it to a NodeProfile's unsafeSysctls");
            context.events.warning(pod.reference(), "SysctlNotAllowed", &message);
        }
        for (index, labels) in labelling.labels {
            let Some(record) = snapshot.nodes[index].record.clone() else { continue };
            let context = context.clone();
            tasks.spawn(&snapshot.nodes[index].name, async move {
                let written = context.patch_node(&record, json!({"metadata": {"labels": labels}})).await;
                context.noting(&record, NodeChange::SysctlLabels, written).map(|()| Next::Now)
            });
        }
    }
}
