//! Has the real kube-scheduler judge the planner on random cases: it must bind each pod where the
//! planner put it, and leave Pending each pod that the planner says can go nowhere.
//!
//! Cases share a cluster. Each gets its own topology keys, which hides its nodes from the others'
//! rules. A pod is held to a node by a resource that only that node has, since a selector would
//! change which nodes its spread counts.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch};
use serde_json::{Value, json};
use tenon::cluster::Snapshot;
use tenon::cluster::files::{self, Source};
use tenon::planner::{self, Options, PlannedNode};

use crate::cases::{Case, RACK, namespaces, node};
use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::objects::Object;

const BATCH: u64 = 100;

/// What the planner says of a case. Like the controller, it plans again after each round of launches.
struct Verdict {
    seed: u64,
    /// For each round, its new nodes and its pods.
    rounds: Vec<(Vec<Value>, Vec<Value>)>,
    nowhere: Vec<Value>,
}

fn holding_to(pod: &Value, resource: &str) -> Value {
    pod.clone().pod(&format!("containers.0.resources.limits.test/{resource}"), 1)
}

/// The Node, and its CSINode if a driver has a limit.
fn launch(snapshot: &Snapshot, planned: &PlannedNode, name: &str) -> Vec<Value> {
    let pool = &snapshot.pools[planned.pool];
    let instance_type = pool.instance_type(&planned.offering.instance_type).unwrap();
    let mut labels = instance_type.all_labels(instance_type.offering(&planned.offering).unwrap());
    labels.extend((*planned.labels).clone());
    let limit = snapshot.attach_limits.expected(&format!("attachable-volumes-csi-{DRIVER}"), &instance_type.name);
    let node = node(name, json!(labels), json!(pool.taints()), json!(instance_type.allocatable.to_quantities()));
    [node].into_iter().chain(limit.map(|limit| csi_node(name, limit))).collect()
}

fn claim_of(node: &Value) -> Value {
    let initialized = json!({"type": "Initialized", "status": "True", "lastTransitionTime": "2000-01-01T00:00:00Z"});
    object("karpenter.sh/v1", "NodeClaim", node.name())
        .set("metadata.labels", node["metadata"]["labels"].clone())
        .set("spec", pool("default")["spec"]["template"]["spec"].clone())
        .set("status", json!({"providerID": node["spec"]["providerID"], "conditions": [initialized]}))
}

fn ask_planner(case: &Case, catalog: &tenon_ec2::Catalog) -> Verdict {
    let mut known = [case.offer.as_slice(), &namespaces(), &case.cluster].concat();
    let (mut pending, mut rounds) = (case.pending.clone(), Vec::new());
    loop {
        let loaded = files::load(
            &[Source { name: "case".into(), text: list(&[known.as_slice(), &pending].concat()) }],
            catalog,
            Default::default(),
        );
        assert_eq!(loaded.errors, []);
        let snapshot = loaded.cluster.snapshot(k8s_openapi::jiff::Timestamp::now());
        let plan = planner::plan(&snapshot, Options { time_limit: Duration::from_secs(3600), ..Options::DEFAULT });
        assert_eq!(plan.rejected, [""; 0], "seed {}", case.seed);
        let mut homes: Vec<(usize, String)> =
            plan.seats.iter().map(|seat| (seat.workload, snapshot.nodes[seat.node].name.clone())).collect();
        let mut nodes = Vec::new();
        for (index, planned) in plan.nodes.iter().enumerate() {
            let name = format!("c{}-new-{}-{index}", case.seed, rounds.len());
            homes.extend(planned.pods.iter().map(|(workload, _)| (*workload, name.clone())));
            let launched = launch(&snapshot, planned, &name);
            known.push(claim_of(&launched[0]));
            nodes.extend(launched);
            let pods = planned.pods.iter().map(|(workload, _)| &snapshot.pending[*workload].name);
            nodes.extend(pods.filter_map(|pod| case.published_disk(pod, &name)));
        }
        if homes.is_empty() {
            return Verdict {
                seed: case.seed,
                rounds,
                nowhere: pending.iter().map(|pod| holding_to(pod, &format!("c{}", case.seed))).collect(),
            };
        }
        let mut pods = Vec::new();
        for (workload, home) in homes {
            let pod =
                pending.remove(pending.iter().position(|pod| pod.name() == snapshot.pending[workload].name).unwrap());
            pods.push(holding_to(&pod, &home));
            known.push(as_stored(pod).pod("nodeName", home));
        }
        known.extend(nodes.clone());
        rounds.push((nodes, pods));
    }
}

/// The API server turns a limit on a device into a request too.
fn as_stored(mut pod: Value) -> Value {
    let resources = &mut pod["spec"]["containers"][0]["resources"];
    let limits = resources.get("limits").and_then(Value::as_object).cloned().unwrap_or_default();
    resources["requests"].as_object_mut().unwrap().extend(limits);
    pod
}

/// An object as it goes into the shared cluster.
fn isolated(object: &Value, seed: u64) -> DynamicObject {
    let mut object = object.clone().set("metadata.labels.differential", "yes");
    if object["kind"] == "Node" {
        for resource in [format!("c{seed}"), object.name().to_owned()] {
            object = object
                .set(&format!("status.capacity.test/{resource}"), 100)
                .set(&format!("status.allocatable.test/{resource}"), 100);
        }
    }
    let keys = [(ZONE, "zone"), (HOSTNAME, "host"), (RACK, "rack")];
    serde_json::from_str(
        &keys.iter().fold(object.to_string(), |text, (key, short)| text.replace(key, &format!("c{seed}.test/{short}"))),
    )
    .unwrap()
}

fn api(sandbox: &Sandbox, api_version: &str, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    namespace.map_or_else(
        || Api::all_with(sandbox.client.clone(), &resource),
        |namespace| Api::namespaced_with(sandbox.client.clone(), namespace, &resource),
    )
}

/// Cases go side by side, and each case's objects in order.
async fn create<'a>(sandbox: &Sandbox, cases: impl Iterator<Item = (u64, &'a [Value])>) {
    let create_all = async |(seed, objects): (u64, &[Value])| {
        for object in objects {
            let namespace = Some(object.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty());
            let api = api(sandbox, object.text("/apiVersion"), object.text("/kind"), namespace);
            api.create(&Default::default(), &isolated(object, seed))
                .await
                .unwrap_or_else(|error| panic!("{object}: {error}"));
            // The API server drops both of these from a new pod. With no kubelet, a deleted one stays.
            if object["kind"] == "Pod" && object["status"].is_object() {
                let status = Patch::Merge(json!({"status": object["status"]}));
                api.patch_status(object.name(), &Default::default(), &status).await.unwrap();
            }
            if object.is_deleting() {
                api.delete(object.name(), &DeleteParams::default().grace_period(3600)).await.unwrap();
            }
        }
    };
    futures::stream::iter(cases).for_each_concurrent(8, create_all).await;
}

/// The pods that the scheduler has placed, and those that it has refused.
async fn judgements(sandbox: &Sandbox) -> (BTreeSet<String>, BTreeSet<String>) {
    let pods = sandbox.list("Pod").await;
    // A pod whose volume has to be provisioned gets no further than this, since nothing provisions here.
    let claims = sandbox.list("PersistentVolumeClaim").await;
    let chosen = claims
        .iter()
        .filter(|claim| !claim.text("/metadata/annotations/volume.kubernetes.io~1selected-node").is_empty());
    let placed =
        pods.iter().filter(|pod| !pod.node().is_empty()).chain(chosen).map(|object| object.name().to_owned()).collect();
    (
        placed,
        pods.iter().filter(|pod| pod.condition("PodScheduled").is_some()).map(|pod| pod.name().to_owned()).collect(),
    )
}

/// Waits until the scheduler has seen every node and pod that exists, by having it place a pod that
/// needs a newer node and a newer running pod.
async fn catch_up(sandbox: &Sandbox, name: &str) {
    let seed = u64::MAX;
    let marker = node(name, json!({}), json!([]), json!({"pods": 9}));
    let tolerant = |name: &str| {
        pod(name, "0").set("metadata.namespace", "default").pod("tolerations", json!([{"operator": "Exists"}]))
    };
    let first = format!("{name}-first");
    let follower = together(holding_to(&tolerant(name), name), term(&first, HOSTNAME));
    let objects = [marker, tolerant(&first).pod("nodeName", name), follower];
    create(sandbox, [(seed, objects.as_slice())].into_iter()).await;
    let pods = api(sandbox, "v1", "Pod", Some("default"));
    sandbox.wait("the scheduler has caught up", async || !json!(pods.get(name).await.unwrap()).node().is_empty()).await;
}

/// Returns the disagreements.
async fn judge(sandbox: &Sandbox, cases: &[Case], verdicts: &[Verdict]) -> Vec<String> {
    let batch = cases[0].seed;
    // A claim that its controller sees before its volume waits 15 s for the next look.
    for is_namespaced in [false, true] {
        let part = |case: &Case| {
            case.cluster
                .iter()
                .filter(|object| object["metadata"]["namespace"].is_string() == is_namespaced)
                .cloned()
                .collect()
        };
        let parts: Vec<(u64, Vec<Value>)> = cases.iter().map(|case| (case.seed, part(case))).collect();
        create(sandbox, parts.iter().map(|(seed, objects)| (*seed, objects.as_slice()))).await;
    }
    sandbox.volumes_bound().await;
    let mut disagreements = Vec::new();
    for round in 0..verdicts.iter().map(|verdict| verdict.rounds.len()).max().unwrap_or(0) {
        let taking_part = || verdicts.iter().filter_map(|verdict| Some((verdict.seed, verdict.rounds.get(round)?)));
        create(sandbox, taking_part().map(|(seed, (nodes, _))| (seed, nodes.as_slice()))).await;
        catch_up(sandbox, &format!("marker-{batch}-{round}")).await;
        create(sandbox, taking_part().map(|(seed, (_, pods))| (seed, pods.as_slice()))).await;
        let started = Instant::now();
        let refused = async || {
            let (placed, _) = judgements(sandbox).await;
            let pods = taking_part().flat_map(|(_, (_, pods))| pods).filter(|pod| !placed.contains(pod.name()));
            let refused: Vec<String> = pods.map(|pod| format!("{} was planned, and not bound", pod.name())).collect();
            (refused.is_empty() || started.elapsed() > Duration::from_secs(setting("TENON_WAIT", 30)))
                .then_some(refused)
        };
        disagreements.extend(sandbox.until("the planned pods are bound", refused).await);
    }
    catch_up(sandbox, &format!("marker-{batch}-last")).await;
    create(sandbox, verdicts.iter().map(|verdict| (verdict.seed, verdict.nowhere.as_slice()))).await;
    let nowhere = || verdicts.iter().flat_map(|verdict| &verdict.nowhere);
    let all_tried = async || {
        Some(judgements(sandbox).await)
            .filter(|(placed, tried)| nowhere().all(|pod| placed.contains(pod.name()) || tried.contains(pod.name())))
    };
    let (placed, _) = sandbox.until("the other pods have been tried", all_tried).await;
    disagreements.extend(
        nowhere()
            .filter(|pod| placed.contains(pod.name()))
            .map(|pod| format!("{} could go nowhere, and was bound", pod.name())),
    );
    disagreements
}

async fn clear(sandbox: &Sandbox) {
    let (now, ours) = (DeleteParams::default().grace_period(0), ListParams::default().labels("differential"));
    let clear = async |kind: &str, namespace| {
        drop(api(sandbox, "v1", kind, namespace).delete_collection(&now, &ours).await.unwrap())
    };
    tokio::join!(clear("Pod", Some("default")), clear("Pod", Some("other")), clear("Node", None));
    tokio::join!(clear("PersistentVolumeClaim", Some("default")), clear("PersistentVolumeClaim", Some("other")));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_scheduler_agrees_with_the_planner() {
    let first = setting("TENON_FIRST_SEED", 0);
    let end = first + setting("TENON_CASES", BATCH);
    let catalog = files::read_catalog(CATALOG.as_ref()).unwrap();
    let sandbox = Sandbox::without_controller(&[]).await;
    sandbox.apply(&namespaces());
    sandbox
        .wait("the namespace takes pods", async || sandbox.kubectl("get serviceaccounts -n other").contains("default"))
        .await;

    let started = Instant::now();
    let (mut planned, mut nowhere, mut disagreements) = (0, 0, Vec::new());
    for start in (first..end).step_by(BATCH as usize) {
        let cases: Vec<Case> = (start..end.min(start + BATCH)).map(Case::new).collect();
        let verdicts: Vec<Verdict> = cases.iter().map(|case| ask_planner(case, &catalog)).collect();
        planned += verdicts.iter().flat_map(|verdict| &verdict.rounds).map(|(_, pods)| pods.len()).sum::<usize>();
        nowhere += verdicts.iter().map(|verdict| verdict.nowhere.len()).sum::<usize>();
        let found = judge(&sandbox, &cases, &verdicts).await;
        for pod in sandbox
            .list("Pod")
            .await
            .iter()
            .filter(|pod| found.iter().any(|line| line.starts_with(&format!("{} ", pod.name()))))
        {
            eprintln!("{} on {:?}: {}", pod.name(), pod.node(), pod.text("/status/conditions/0/message"));
        }
        for case in cases.iter().filter(|case| found.iter().any(|line| line.starts_with(&format!("c{}-", case.seed)))) {
            eprintln!(
                "case {}: {}",
                case.seed,
                list(&[case.offer.as_slice(), &namespaces(), &case.cluster, &case.pending].concat())
            );
        }
        eprintln!("judged the cases from {start} on, {:.0?} in", started.elapsed());
        disagreements.extend(found);
        clear(&sandbox).await;
    }
    println!(
        "{} cases: {planned} pods planned, {nowhere} with nowhere to go, {} disagreements",
        end - first,
        disagreements.len()
    );
    assert_eq!(disagreements, [""; 0]);
    assert!(planned > 0 && nowhere > 0);
}
