//! Acts on what the cloud says about instances.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::Resource;
use tenon_api::keys;
use tenon_planner::lifecycle::interruption;
use tenon_provider::{Message, Notice, NoticeKind};

use crate::clock::now;
use crate::shared::context::Context;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub async fn run(context: Arc<Context>) {
    let mut backoff = FIRST_BACKOFF;
    loop {
        match context.provider.receive().await {
            Ok(messages) => {
                backoff = FIRST_BACKOFF;
                let outcomes =
                    futures::future::join_all(messages.iter().map(|message| handle(&context, message))).await;
                for error in outcomes.into_iter().filter_map(Result::err) {
                    tracing::warn!("could not act on an interruption, which will be delivered again: {error:#}");
                }
            }
            Err(error) => {
                tracing::warn!("could not receive interruptions, and will retry: {error}");
                tokio::time::sleep(backoff).await;
                backoff = LONGEST_BACKOFF.min(backoff * 2);
            }
        }
    }
}

async fn handle(context: &Context, message: &Message) -> Result<()> {
    context.metrics.cloud.count_message(message, context.provider.delivery(&message.receipt));
    for notice in &message.notices {
        act_on(context, notice).await?;
    }
    context.provider.acknowledge(&message.receipt).await?;
    context.metrics.cloud.count_deletion(message);
    Ok(())
}

async fn act_on(context: &Context, notice: &Notice) -> Result<()> {
    let is_its = |id: &str| id.rsplit('/').next() == Some(&notice.instance_id);
    let claim = context
        .cache
        .read(|cluster| cluster.claims.values().find(|claim| claim.provider_id().is_some_and(is_its)).cloned());
    let Some(claim) = claim else { return Ok(()) };
    if notice.kind == NoticeKind::RebalanceRecommendation {
        let message = "Its spot instance is more likely than usual to be interrupted";
        context.events.normal(claim.object_ref(&()), "SpotRebalanceRecommendation", message);
    }
    let reaction = interruption::react(&claim, notice.kind, now());
    if let Some(offering) = reaction.avoid {
        context.avoid(&[offering]);
    }
    if reaction.ends_drain {
        context.annotate_claim(&claim, keys::DEADLINE, Some(now().to_string())).await?;
    }
    if reaction.is_imminent {
        context.annotate_claim(&claim, keys::INTERRUPTED, Some(now().to_string())).await?;
    }
    match reaction.deletion {
        Some(deletion) => context.delete_claim(&claim, deletion).await,
        None => Ok(()),
    }
}
