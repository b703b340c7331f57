use serde_json::json;

use crate::fixtures::*;
use crate::{plan_text, tenon};

fn counts<const N: usize>(pairs: [(&str, u64); N]) -> Vec<(String, u64)> {
    pairs.map(|(name, count)| (name.to_owned(), count)).into()
}

#[test]
fn the_json_has_the_documented_fields() {
    let manifests =
        list(&[class(), pool("default"), daemon_set("cni", "100m"), deployment("web", 3, "1"), pod("big", "99")]);
    let run =
        tenon(&[("in.json", manifests.as_bytes())], &["plan", "-f", "in.json", "--catalog", CATALOG, "-o", "json"]);
    let plan = run.json();
    let node = json!({
        "nodePool": "default", "instanceType": M, "zone": "us-east-1a", "capacityType": "on-demand", "pricePerHour": 2.0,
        "daemonSets": ["default/cni"], "pods": [{"namespace": "default", "name": "web", "count": 3}],
    });
    for (field, value) in node.as_object().unwrap() {
        assert_eq!(plan["nodes"][0][field], *value, "{field}");
    }
    let unplaced = &plan["unplaced"][0];
    assert_eq!(
        (&unplaced["namespace"], &unplaced["name"], &unplaced["count"]),
        (&json!("default"), &json!("big"), &json!(1))
    );
    assert!(unplaced["reason"].as_str().unwrap().contains("cpu 99"));
    assert_eq!((run.code, &plan["pricePerHour"], &plan["warnings"]), (3, &json!(2.0), &json!([])));
    assert!((1.5..=2.0).contains(&plan["lowerBoundPerHour"].as_f64().unwrap()));
}

#[test]
fn every_workload_kind_counts_and_other_kinds_are_passed_over() {
    let as_kind = |kind: &str, name: &str, replicas| deployment(name, replicas, "100m").set("kind", kind);
    let cron = |name: &str| {
        object("batch/v1", "CronJob", name)
            .set("spec.jobTemplate.spec", job(name, "100m").set("spec.parallelism", 2)["spec"].clone())
    };
    let autoscaler =
        json!({"minReplicas": 6, "maxReplicas": 9, "scaleTargetRef": {"kind": "Deployment", "name": "scaled"}});
    let run = plan_text(&list(&[
        pod("bare", "100m"),
        pod("done", "100m").set("status.phase", "Succeeded"),
        deployment("unsized", 0, "100m").set("spec.replicas", json!(null)),
        deployment("off", 0, "100m"),
        deployment("scaled", 1, "100m"),
        object("autoscaling/v2", "HorizontalPodAutoscaler", "scaled").set("spec", autoscaler),
        as_kind("StatefulSet", "stateful", 3),
        as_kind("ReplicaSet", "replicas", 4),
        job("job", "100m").set("spec.parallelism", 9).set("spec.completions", 5),
        cron("cron"),
        cron("suspended").set("spec.suspend", true),
        object("v1", "ConfigMap", "other").set("data", json!({"cpu": "lots"})),
        object("example.com/v1", "Deployment", "namesake"),
    ]));
    let expected =
        [("bare", 1), ("cron", 2), ("job", 5), ("replicas", 4), ("scaled", 6), ("stateful", 3), ("unsized", 1)];
    assert_eq!((run.code, run.placed()), (0, counts(expected)));
}

#[test]
fn a_deployment_its_replica_set_and_its_pods_count_once() {
    let owned = |object: serde_json::Value, kind: &str, name: &str| {
        object.set(
            "metadata.ownerReferences",
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": true}]),
        )
    };
    let replica_set = owned(deployment("web-5d9c", 2, "1").set("kind", "ReplicaSet"), "Deployment", "web");
    let pods = ["web-5d9c-a", "web-5d9c-b"]
        .map(|name| owned(pod(name, "1"), "ReplicaSet", "web-5d9c").pod("nodeName", "elsewhere"));
    for owners in [vec![deployment("web", 2, "1"), replica_set], vec![deployment("web", 2, "1")]] {
        assert_eq!(plan_text(&list(&[owners.as_slice(), &pods].concat())).placed(), counts([("web", 2)]));
    }
}

#[test]
fn assumptions_are_stated() {
    let run = plan_text(&list(&[pod("web", "1"), deployment("idle", 2, "0")]));
    for note in [
        "no CPU or memory is requested by 2 pods",
        "no NodePool, so this assumes Karpenter's getting-started pool",
        "prices are estimates",
    ] {
        assert!(run.stderr.contains(note) && run.json()["warnings"].to_string().contains(note), "{}", run.stderr);
    }
}

#[test]
fn fields_that_are_not_honoured_are_named() {
    let run = plan_text(&list(&[
        pool("default").set("spec.replicas", 1),
        plain_class().set("spec.amiSelectorTerms.0.alias", "bottlerocket@latest").set("spec.kubelet.podsPerCore", 2),
        profile("default", "missing").set("spec.unsafeSysctls", json!(["vm.swappiness"])),
    ]));
    for note in ["spec.replicas", "podsPerCore", "vm.swappiness", "RuntimeClass missing does not exist"] {
        assert!(run.stderr.contains(note), "{note} is not in {}", run.stderr);
    }
}

const YAML: &str = "# Source: chart/templates/empty.yaml
---
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      volumes: [{name: keys, secret: {defaultMode: 0400}}]
      containers:
        - &main
          name: main
          resources: {requests: {cpu: 0.5, memory: 1e9}}
        - <<: *main
          name: twin
";

#[test]
fn files_are_read_as_people_save_them() {
    let clean = plan_text(YAML).json();
    assert_eq!(clean["nodes"][0]["requests"], json!({"cpu": "3", "memory": "5859375Ki", "pods": "3"}));
    let utf16: Vec<u8> = format!("\u{feff}{YAML}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [YAML.replace('\n', "\r\n").into_bytes(), format!("\u{feff}{YAML}").into_bytes(), utf16] {
        let files = [("dir/deep/web.yml", contents.as_slice()), ("dir/notes.txt", b"{"), ("dir/.git/x.yaml", b"{")];
        assert_eq!(tenon(&files, &["plan", "-f", "dir", "-o", "json"]).json(), clean);
    }
}

#[test]
fn what_helm_leaves_in_its_output_changes_nothing() {
    let test_pod = pod("test", "1").set("metadata.annotations.helm~sh/hook", "test");
    let untidy = YAML
        .replace(
            "metadata: {name: web}",
            "metadata:\n  name: web\n  labels: {app: web, app: web, empty: }\n  annotations:",
        )
        .replace("      containers:", "      tolerations:\n      nodeSelector: {unset: null}\n      containers:");
    let rendered = format!(
        "Pulled: example.com/chart:1\nDigest: sha256:1\n---\n{untidy}...\n%YAML 1.1\n---\n{test_pod}\n\u{feff}--- # the end\n"
    );
    let run = plan_text(&rendered);
    assert_eq!((run.code, &run.json()["nodes"]), (0, &plan_text(YAML).json()["nodes"]), "{}", run.stderr);
}

#[test]
fn a_catalog_saved_by_a_spreadsheet_gives_the_same_plan() {
    let clean = std::fs::read_to_string(CATALOG).unwrap().replace(",15,2\n", ",15,1.75\n");
    let rows =
        clean.replace(',', ";").replace("1.75", "1,75").replace("name;arch", "Name;ARCH").replace('\n', "\r\n;;;\r\n");
    let saved: Vec<u8> = format!("\u{feff}Prices;;;\r\n\r\n{rows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let manifests = list(&[class(), pool("default"), pod("web", "3")]);
    for catalog in [clean.as_bytes(), &saved] {
        let files = [("in.json", manifests.as_bytes()), ("types.csv", catalog)];
        assert_eq!(
            tenon(&files, &["plan", "-f", "in.json", "--catalog", "types.csv", "-o", "json"]).json()["pricePerHour"],
            1.75
        );
    }
}
