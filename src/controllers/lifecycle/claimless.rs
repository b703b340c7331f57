//! Carries out the end of a deleted Node that has no claim.

use std::time::Duration;

use anyhow::Result;
use kube::Api;
use tenon_api::NodeClaim;
use tenon_planner::lifecycle::claimless;
use tenon_planner::lifecycle::termination::Ending;

use crate::clock::now;
use crate::requests::timed;
use crate::shared::context::Context;
use crate::shared::drain;
use crate::shared::tasks::Next;

const DRAIN_POLL: Next = Next::After(Duration::from_secs(2));
const INSTANCE_POLL: Next = Next::After(Duration::from_secs(5));

pub async fn advance(context: &Context, name: &str, provider_id: &str) -> Result<Next> {
    let fresh = context.read_afresh(provider_id, Some(name)).await?;
    let Some(node) = &fresh.node else { return Ok(DRAIN_POLL) };
    if let Some(step) = claimless::drain(&fresh, drain::refused(context, Some(node)), now()) {
        let obstacle = drain::take(context, node, step).await?.map(|obstacle| format!(": {obstacle}"));
        let message = format!("It is being deleted and has no claim, so it is drained{}", obstacle.unwrap_or_default());
        context.events.warning(node.reference(), "Orphaned", &message);
        return Ok(DRAIN_POLL);
    }
    let instances = context.metrics.cloud.call("List", context.provider.list()).await?;
    let claims = timed(Api::<NodeClaim>::all(context.client.clone()).list(&Default::default())).await?;
    match claimless::ending(provider_id, &instances, claims.items.iter()) {
        Ending::Terminate => context.metrics.cloud.call("Delete", context.provider.terminate(provider_id)).await?,
        Ending::Wait => {}
        Ending::Finish => context.remove_node(node).await?,
    }
    Ok(INSTANCE_POLL)
}
