//! The one way in which a claim is deleted, and the one for a Node.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::{Resource, ResourceExt};
use serde_json::json;
use tenon_api::{NodeClaim, keys, with_finalizer};
use tenon_model::{Node, NodeRecord};
use tenon_planner::lifecycle::{Cause, Deletion, Doubt, backoff};
use tenon_provider::NoticeKind;

use super::context::Context;
use super::drain;
use crate::clock::now;
use crate::requests::all;

impl Context {
    /// Returns the doubt, if a fresh read raised one and the claim stays.
    pub async fn delete_if_confirmed(&self, node: &Node, claim: &NodeClaim, cause: Cause) -> Result<Option<Doubt>> {
        match self.confirm(node, claim, cause).await? {
            Ok(deletion) => self.delete_claim(claim, deletion).await.map(|()| None),
            Err(doubt) => Ok(Some(doubt)),
        }
    }

    pub async fn confirm(&self, node: &Node, claim: &NodeClaim, cause: Cause) -> Result<Result<Deletion, Doubt>> {
        let (why, fresh) = (cause.to_string(), self.read_machine(node, claim).await?);
        Ok(cause.confirm(claim, &fresh, now()).inspect_err(|doubt| {
            tracing::debug!(
                nodeclaim = claim.name_any(),
                ?doubt,
                "keeping the claim, as a fresh read does not show that {why}"
            );
        }))
    }

    /// For a machine that has ended. Kubernetes takes up to a minute to collect the pods that were left on it,
    /// and the node that is there for their successors would look unneeded meanwhile.
    pub async fn remove_node(&self, node: &NodeRecord) -> Result<()> {
        let left = self.pods_on(&node.name).await?;
        let finalizers = with_finalizer(&node.finalizers, keys::FINALIZER, false);
        if finalizers != node.finalizers {
            self.patch_node(node, json!({"metadata": {"finalizers": finalizers}})).await?;
        }
        self.delete::<core::Node>(&node.name, Some(node.uid.clone())).await?;
        let workloads = left.iter().filter(|pod| !pod.is_node_bound());
        // To end with its node is as bad as an eviction, so the successor is spared in the same way.
        for pod in workloads.clone().filter(|pod| pod.deleted_at.is_none()) {
            self.cache.update(|cluster| cluster.observations.note_eviction(pod, now()));
        }
        all(workloads.map(|pod| drain::delete(self, pod, 0)).collect()).await
    }

    pub async fn delete_claim(&self, claim: &NodeClaim, deletion: Deletion) -> Result<()> {
        // First, or the pods that the deletion frees could be planned for in the same pool.
        if deletion.is_failed_start(claim) {
            let (snapshot, config) = (self.cache.snapshot(), &self.settings.decisions);
            self.edit_launches(|history| backoff::after_deletion(history, &snapshot, claim, &deletion, config));
        }
        let record = self.cache.read(|cluster| {
            let id = claim.provider_id()?;
            cluster.nodes.values().find(|node| node.provider_id.as_deref() == Some(id)).cloned()
        });
        self.delete::<NodeClaim>(&claim.name_any(), claim.uid()).await?;
        let cause = deletion.cause();
        if claim.provider_id().is_some() && !claim.is_deleting() {
            self.history.record_node(&Node::new(record, Some(claim.clone().into()), None), cause);
        }
        tracing::info!(nodeclaim = claim.name_any(), "deleted the claim: {cause}");
        let notice = match cause {
            Cause::Notice(NoticeKind::SpotInterruption) => Some("SpotInterrupted"),
            Cause::Notice(NoticeKind::Stopping) => Some("InstanceStopping"),
            Cause::Notice(_) => Some("InstanceUnhealthy"),
            _ => None,
        };
        if let Some(reason) = notice.or(counted_as(cause)).filter(|_| !claim.is_deleting()) {
            self.metrics.count_forced(claim, reason);
        }
        let reason = match cause {
            // Its cause starts with the Node's condition.
            Cause::Unhealthy(why) => {
                self.metrics.count_repair(claim, why.split(' ').next().unwrap_or_default());
                return Ok(());
            }
            // These have had an event of their own.
            Cause::NoCapacity(_) | Cause::Emptied(_) | Cause::Disrupted(_) | Cause::Unneeded(_) => return Ok(()),
            Cause::Surplus(why) => {
                self.events.normal(claim.object_ref(&()), "ScaledDown", &format!("Deleting the claim: {why}"));
                return Ok(());
            }
            Cause::ClassNotReady(_) => "NodeClassNotReady",
            _ => notice.unwrap_or("Deleting"),
        };
        self.events.warning(claim.object_ref(&()), reason, &format!("Deleting the claim: {cause}"));
        Ok(())
    }
}

/// The reason under which Karpenter counts such a claim as disrupted.
fn counted_as(cause: &Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Unhealthy(_) => "unhealthy",
        Cause::NotLaunched(_) => "launch_timeout",
        Cause::NeverJoined(_) => "registration_timeout",
        Cause::NoCapacity(_) | Cause::Unlaunchable => "insufficient_capacity",
        Cause::ClassNotReady(_) => "nodeclass_not_ready",
        Cause::InstanceGone => "garbage_collected",
        _ => return None,
    })
}
