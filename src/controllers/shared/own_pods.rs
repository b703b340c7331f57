//! The pods that Tenon runs itself. Each belongs to a Node, and goes with it.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};
use tenon_api::keys;
use tenon_model::{NodeRecord, Pod};

use super::context::Context;
use super::drain;
use crate::requests::{refusal, status_code, timed};

pub fn template(node: &NodeRecord, role: &str, name: &str, image: &str) -> Value {
    json!({
        "metadata": {
            "name": name,
            "labels": {keys::ROLE: role},
            "annotations": {keys::SAFE_TO_EVICT: "true"},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid, "controller": true}],
        },
        "spec": spec(role, image),
    })
}

/// One that the restricted Pod Security level allows, and that no taint keeps away.
pub fn spec(container: &str, image: &str) -> Value {
    json!({
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 1,
        "tolerations": [{"operator": "Exists"}],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": container,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            // A LimitRange would otherwise fill these in.
            "resources": {"requests": {"cpu": "0", "memory": "0"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}

/// By way of text, because each other way to read a pod adds a megabyte of code.
pub fn typed(pod: &Value) -> serde_json::Result<core::Pod> {
    serde_json::from_str(&pod.to_string())
}

pub async fn create(context: &Context, node: &NodeRecord, pod: Value) -> Result<()> {
    let pods = Api::<core::Pod>::default_namespaced(context.client.clone());
    let outcome = timed(pods.create(&PostParams::default(), &typed(&pod)?)).await;
    if let Some(message) = outcome.as_ref().err().and_then(refusal) {
        context.events.warning(
            node.reference(),
            "WriteRefused",
            &format!("Could not create Tenon's pod for it: {message}"),
        );
    }
    match outcome {
        Err(error) if status_code(&error) == Some(409) => {}
        other => {
            let created = other?;
            context.cache.update(|cluster| cluster.written(created));
        }
    }
    Ok(())
}

pub async fn delete(context: &Context, pod: &Pod) -> Result<()> {
    let pods = Api::<core::Pod>::namespaced(context.client.clone(), &pod.namespace);
    let reply = timed(pods.delete_opt(&pod.name, &drain::this_pod(pod))).await?;
    context.cache.update(|cluster| match reply.and_then(|reply| reply.left()) {
        // A pod that has finished, or was never bound, goes at once.
        Some(deleting) if !pod.finished && pod.node.is_some() => cluster.written(deleting),
        _ => cluster.pods.forget(&pod.namespace, &pod.name),
    });
    Ok(())
}
