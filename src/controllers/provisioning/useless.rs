//! Records the launches that did not help, and says why.

use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::ListParams;
use tenon_model::{Pod, Snapshot};
use tenon_planner::Plan;
use tenon_planner::lifecycle::{backoff, useless};

use crate::requests::timed;
use crate::shared::context::Context;

/// Returns whether it learned something that the plan was made without.
pub async fn learn(context: &Context, snapshot: &Snapshot, plan: &Plan) -> bool {
    let config = &context.settings.decisions;
    let mut has_refusal = false;
    context.edit_launches(|history| has_refusal = useless::watch_unbound(history, snapshot, plan, config));
    let mut found = useless::find(snapshot, plan, config);
    // A workload's nodes count as one round.
    found.sort_by_key(|useless| useless.workload);
    found.dedup_by_key(|useless| useless.workload);
    let mut has_wait = false;
    for useless::UselessNode { node, workload, cause } in found {
        let (node, workload) = (&snapshot.nodes[node], &snapshot.pending[workload]);
        let pod = workload.pods.first();
        let cause = match (cause, pod) {
            (Some(cause), _) => cause,
            (None, None) => continue,
            (None, Some(pod)) => format!(
                "the scheduler does not use {}{}",
                node.name,
                schedulers_words(context, pod).await.unwrap_or_default()
            ),
        };
        context.edit_launches(|history| {
            has_wait |= backoff::after_useless(history, snapshot, node, &workload.id(), &cause, config)
        });
        context.events.warning(
            pod.map_or_else(|| node.reference(), |pod| pod.reference()),
            "UselessLaunch",
            &format!(
                "A node was launched for {} in vain: {cause}",
                pod.map_or_else(|| workload.id(), |_| "it".to_owned())
            ),
        );
    }
    has_refusal || has_wait
}

/// The tables do not keep them, as they change with every node.
async fn schedulers_words(context: &Context, pod: &Pod) -> Option<String> {
    let named = ListParams::default().fields(&format!("metadata.name={}", pod.name));
    let pods = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
    let conditions = timed(pods.list(&named)).await.ok()?.items.pop()?.status?.conditions?;
    let words = conditions.into_iter().find(|condition| condition.type_ == "PodScheduled")?.message?;
    Some(format!(", and says: {words}"))
}
