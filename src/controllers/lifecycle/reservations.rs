//! Carries out what follows from the end of a capacity reservation.

use std::collections::HashMap;

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use tenon_api::NodeClaim;
use tenon_model::{Node, Snapshot};
use tenon_planner::lifecycle::reservations;
use tenon_provider::Instance;

use crate::requests::all;
use crate::shared::context::Context;

pub async fn end_blocks(context: &Context) -> Result<()> {
    let snapshot = context.cache.snapshot();
    let ending =
        snapshot.nodes.iter().filter_map(|node| node.claim.as_ref().zip(reservations::expiry(&snapshot, node)));
    all(ending.map(|(claim, deletion)| context.delete_claim(claim, deletion)).collect()).await
}

pub async fn relabel(context: &Context, snapshot: &Snapshot, instances: &[Instance]) -> Result<()> {
    let by_id: HashMap<&str, &Instance> = instances.iter().map(|it| (it.provider_id.as_str(), it)).collect();
    let patch = |node: &Node| reservations::relabelling(node, by_id.get(node.claim.as_ref()?.provider_id()?)?);
    let writes = snapshot.nodes.iter().filter_map(|node| Some((node, node.claim.as_ref()?, patch(node)?)));
    let writes = writes.map(|(node, claim, patch)| async move {
        // The claim comes last, as its label is what asks for this.
        if let Some(record) = &node.record {
            context.patch::<core::Node>(&record.name, patch.clone()).await?;
        }
        context.patch::<NodeClaim>(&claim.name_any(), patch).await.map(drop)
    });
    all(writes.collect()).await
}
