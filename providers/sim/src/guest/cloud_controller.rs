//! What AWS's cloud controller does for a Node whose kubelet has `--cloud-provider=external`.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::qemu;
use crate::kubelet::Host;

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const POLL: Duration = Duration::from_secs(1);

pub async fn serve(admin: &Client, name: &str, host: &Host) -> Infallible {
    loop {
        if let Err(error) = initialize(Api::all(admin.clone()), name, host).await {
            tracing::debug!("could not initialize {name}: {error}");
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn initialize(nodes: Api<Node>, name: &str, host: &Host) -> kube::Result<()> {
    let Some(node) = nodes.get_opt(name).await? else { return Ok(()) };
    let taints = node.spec.into_iter().flat_map(|spec| spec.taints).flatten();
    let (own, others): (Vec<_>, Vec<_>) = taints.partition(|taint| taint.key == UNINITIALIZED);
    if own.is_empty() {
        return Ok(());
    }
    // The API server reaches a kubelet at its external address.
    let addresses = [("InternalIP", qemu::ADDRESS), ("ExternalIP", "127.0.0.1"), ("Hostname", name)]
        .map(|(kind, address)| json!({"type": kind, "address": address}));
    let version = node.metadata.resource_version;
    let status = json!({"metadata": {"resourceVersion": version}, "status": {"addresses": addresses}});
    let version =
        nodes.patch_status(name, &PatchParams::default(), &Patch::Merge(status)).await?.metadata.resource_version;
    let rest =
        json!({"metadata": {"resourceVersion": version, "labels": host.cloud_labels()}, "spec": {"taints": others}});
    nodes.patch(name, &PatchParams::default(), &Patch::Merge(rest)).await.map(drop)
}
