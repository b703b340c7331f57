//! Times the commands that read a whole cluster, on a real API server, at a tenth of 1,000 nodes and then at that.
#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

#[path = "../tests/fixtures/mod.rs"]
mod fixtures;
#[allow(dead_code)]
#[path = "../tests/cluster/harness.rs"]
mod harness;
mod memory;
#[allow(dead_code)]
#[path = "../tests/cluster/objects.rs"]
mod objects;

use fixtures::*;
use harness::{Sandbox, command};

const SIZES: [usize; 2] = [100, 1000];
const PODS_PER_NODE: usize = 20;
const REPEATS: usize = 3;

/// No kubelet runs them, so nothing but the command is at work while it is timed.
fn machine(index: usize) -> Vec<Value> {
    let (name, mut rng) = (format!("node-{index}"), fastrand::Rng::with_seed(index as u64));
    let labels =
        json!({"karpenter.sh/nodepool": "default", TYPE: "m5.4xlarge", ZONE: "us-east-1a", CAPACITY_TYPE: "on-demand"});
    let (id, room) =
        (format!("aws:///us-east-1a/i-{index}"), json!({"cpu": "15890m", "memory": "57Gi", "pods": "234"}));
    let initialized = json!({"type": "Initialized", "status": "True", "reason": "Initialized", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let claim =
        object("karpenter.sh/v1", "NodeClaim", &name).set("spec", pool("default")["spec"]["template"]["spec"].take());
    let node = object("v1", "Node", &name)
        .set("spec.providerID", &*id)
        .set("status", json!({"capacity": room, "allocatable": room}));
    let both = [claim.set("status", json!({"providerID": id, "conditions": [initialized]})), node];
    let pods = (0..PODS_PER_NODE).map(|place| {
        let app = rng.usize(..400);
        // The garbage collector leaves alone a pod whose owner is of a kind that it does not know.
        let owner = json!([{"apiVersion": "example.com/v1", "kind": "App", "name": format!("app-{app}"), "uid": format!("{app}"), "controller": true}]);
        let pod = tolerant(with_memory(pod(&format!("{name}-{place}"), &format!("{}m", 100 + app % 12 * 50)), &format!("{}Mi", 256 << (app % 4))));
        let pod = pod.set("metadata.labels.app", format!("app-{app}")).set("metadata.ownerReferences", owner);
        pod.set("metadata.annotations.karpenter~sh/do-not-disrupt", (app == 0).to_string()).pod("nodeName", &*name)
    });
    both.map(|object| object.set("metadata.labels", labels.clone())).into_iter().chain(pods).collect()
}

async fn create(client: Client, objects: Vec<Value>) -> Result<()> {
    for object in objects {
        let typed: DynamicObject = serde_json::from_value(object.clone())?;
        let kind = ApiResource::from_gvk(&GroupVersionKind::try_from(typed.types.clone().unwrap_or_default())?);
        let api: Api<DynamicObject> = if kind.kind == "Pod" {
            Api::default_namespaced_with(client.clone(), &kind)
        } else {
            Api::all_with(client.clone(), &kind)
        };
        let name = api.create(&PostParams::default(), &typed).await?.metadata.name.unwrap_or_default();
        if kind.kind == "NodeClaim" {
            api.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({"status": object["status"]})))
                .await?;
        }
    }
    Ok(())
}

/// The median seconds, and the peak megabytes.
fn measure(sandbox: &Sandbox, arguments: &str) -> Result<(f64, f64)> {
    let (mut times, mut peak) = (Vec::new(), 0.0_f64);
    for _ in 0..REPEATS {
        let (started, mut tenon) = (Instant::now(), command(env!("CARGO_BIN_EXE_tenon")));
        tenon.args(arguments.split(' ')).env("KUBECONFIG", sandbox.dir.path().join("kubeconfig"));
        let mut child = tenon.stdout(Stdio::null()).spawn()?;
        while let Ok(megabytes) = memory::peak_mb(&child.id().to_string()) {
            peak = peak.max(megabytes);
            std::thread::sleep(Duration::from_millis(10));
        }
        ensure!(child.wait()?.success(), "`tenon {arguments}` failed");
        times.push(started.elapsed());
    }
    times.sort();
    Ok((times[REPEATS / 2].as_secs_f64(), peak))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (sandbox, mut made) = (Sandbox::without_controller(&[]).await, 0);
    sandbox.apply(&[plain_class(), pool("default").set("spec.disruption", json!({"consolidateAfter": "0s"}))]);
    println!("| Nodes | Pods | Command | Seconds | Peak memory |\n|--:|--:|---|--:|--:|");
    for size in SIZES {
        let machines = futures::stream::iter(std::mem::replace(&mut made, size)..size);
        machines
            .map(|index| create(sandbox.client.clone(), machine(index)))
            .buffer_unordered(16)
            .try_collect::<()>()
            .await?;
        let is_quiet = async || {
            let nodes = sandbox.list("Node").await;
            nodes.iter().all(|node| objects::Object::has_taint(node, "node.kubernetes.io/unreachable"))
        };
        sandbox.wait("Kubernetes has given up on the kubelets", is_quiet).await;
        for arguments in ["nodes", "report --by namespace"] {
            let (seconds, megabytes) = measure(&sandbox, arguments)?;
            println!("| {size} | {} | `{arguments}` | {seconds:.1} | {megabytes:.0} MB |", size * PODS_PER_NODE);
        }
    }
    Ok(())
}
