//! Writes Karpenter's hashes on pools and their claims.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use tenon_api::{NodeClaim, NodePool};
use tenon_planner::disruption::hashes::{self, Stamps};

use crate::requests::all;
use crate::shared::context::Context;
use crate::shared::tasks::{Next, Tasks};

pub async fn run(context: Arc<Context>) {
    let mut tasks = Tasks::new(&context, Duration::from_secs(1));
    loop {
        tasks.next_pass().await;
        let snapshot = context.cache.snapshot();
        for pool in snapshot.pools.iter().filter(|pool| pool.source.spec.template.spec.node_class_ref.is_ec2()) {
            let (context, source, stamps) = (context.clone(), pool.source.clone(), hashes::due(&snapshot, pool));
            if !stamps.claims.is_empty() || stamps.pool.is_some() {
                tasks.spawn(&pool.name, async move { write(&context, &source, stamps).await.map(|()| Next::Now) });
            }
        }
    }
}

async fn write(context: &Context, pool: &NodePool, stamps: Stamps) -> Result<()> {
    let writes = stamps.claims.iter().map(|(claim, annotations)| async move {
        let patch = json!({"metadata": {"uid": claim.uid(), "annotations": annotations}});
        context.patch::<NodeClaim>(&claim.name_any(), patch).await.map(drop)
    });
    all(writes.collect()).await?;
    if let Some(annotations) = stamps.pool {
        let patch = json!({"metadata": {"resourceVersion": pool.resource_version(), "annotations": annotations}});
        context.patch::<NodePool>(&pool.name_any(), patch).await?;
    }
    Ok(())
}
