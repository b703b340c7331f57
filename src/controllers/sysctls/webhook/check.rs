//! Finds out whether the API server can reach the webhook, by a dry run of a pod. Nothing else
//! would tell: the webhook fails open.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::PostParams;
use serde_json::json;

use crate::requests::timed;
use crate::shared::context::Context;
use crate::shared::own_pods;

/// A key of the pod's node selector, whose value the webhook changes.
pub const LABEL: &str = "tenon.sh/webhook-check";
pub const REACHED: &str = "reached";

const INTERVAL: Duration = Duration::from_secs(30);
/// A webhook that has just been registered takes a moment to be called.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const TRIES_BEFORE_WARNING: u32 = 4;

pub async fn run(context: Arc<Context>) {
    let mut failures = 0;
    loop {
        let outcome = is_reached(&context).await;
        context.metrics.set_webhook_reachable(outcome.as_ref().ok().copied());
        failures = if matches!(outcome, Ok(true)) { 0 } else { failures + 1 };
        match outcome {
            _ if failures != TRIES_BEFORE_WARNING => {}
            Ok(_) => tracing::warn!("the API server does not reach the webhook, so sysctls are not steered"),
            Err(error) => tracing::warn!("could not check the webhook, as a dry run was refused: {error:#}"),
        }
        let is_retry = (1..TRIES_BEFORE_WARNING).contains(&failures);
        tokio::time::sleep(if is_retry { FIRST_RETRY * failures } else { INTERVAL }).await;
    }
}

async fn is_reached(context: &Context) -> Result<bool> {
    let mut spec = own_pods::spec("check", &context.settings.pause_image);
    spec["nodeSelector"] = json!({LABEL: "sent"});
    // Any sysctl gets the webhook called, and Pod Security allows this one.
    spec["securityContext"]["sysctls"] = json!([{"name": "kernel.shm_rmid_forced", "value": "0"}]);
    let pod = own_pods::typed(&json!({"metadata": {"generateName": "tenon-webhook-check-"}, "spec": spec}))?;
    let pods = Api::<Pod>::default_namespaced(context.client.clone());
    let admitted = timed(pods.create(&PostParams { dry_run: true, ..Default::default() }, &pod)).await?;
    Ok(json!(admitted.spec)["nodeSelector"][LABEL] == REACHED)
}
