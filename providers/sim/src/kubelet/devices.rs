//! Stands in for the drivers of dynamic resource allocation, which publish a node's devices as ResourceSlices.

use anyhow::Result;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tenon_ec2::gpus;
use tenon_provider::Labels;

/// On a DeviceClass: the `driver` and `devices` of a slice that every node publishes, as JSON.
const SLICE: &str = "sandbox.tenon.sh/slice";

fn api(client: &Client, kind: &str) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk("resource.k8s.io", "v1", kind)))
}

/// A driver counts as installed if its DeviceClass is there when the node joins. No node may list those.
pub async fn publish(admin: &Client, own: &Client, (node, uid): (&str, &str), labels: &Labels) -> Result<()> {
    let classes = match api(admin, "DeviceClass").list(&Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => return Ok(()),
        classes => classes?,
    };
    for class in classes {
        let mut spec: Value = match class.annotations().get(SLICE) {
            Some(text) => serde_json::from_str::<serde_json::Map<_, _>>(text)?.into(),
            None if class.name_any() == gpus::DRIVER => {
                json!({"driver": gpus::DRIVER, "devices": gpus::devices(labels)})
            }
            None => continue,
        };
        if spec["devices"] == json!([]) {
            continue;
        }
        spec["nodeName"] = json!(node);
        spec["pool"] = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let (name, owner) = (
            format!("{node}-{}", class.name_any()),
            json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}),
        );
        let metadata = json!({"name": name, "ownerReferences": [owner]});
        let slice =
            json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": metadata, "spec": spec});
        // A node may patch only a slice that exists. After a reboot it does, and is the same.
        match api(own, "ResourceSlice").create(&PostParams::default(), &serde_json::from_value(slice)?).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            other => drop(other?),
        }
    }
    Ok(())
}
