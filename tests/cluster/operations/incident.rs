//! Pausing, leaving a zone, following a roll, and looking back.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{as_admin, tenon, tenon_json};
use crate::fixtures::*;
use crate::harness::{Running, Sandbox};
use crate::objects::Object;

async fn says(sandbox: &Sandbox, arguments: &str, code: i32, parts: &[&str]) {
    let last = std::sync::Mutex::new((0, String::new()));
    let holds = async || {
        let answer = tenon(sandbox, arguments);
        if std::mem::replace(&mut *last.lock().unwrap(), answer.clone()) != answer {
            println!("$ tenon {arguments}\n{}", answer.1);
        }
        answer.0 == code && parts.iter().all(|part| answer.1.contains(part))
    };
    sandbox.wait(&format!("`tenon {arguments}` exits with {code} and says {parts:?}"), holds).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_holds_a_roll_and_the_history_of_that_outlasts_the_controller() {
    let mut sandbox = Sandbox::start().await;
    sandbox.apply(&[class(), pool_of(&[S]), deployment("web", 1, "1500m")]);
    let old = sandbox.running("web", 1).await.remove(0);
    says(&sandbox, "rollout status", 0, &["default: 1 of 1 node up to date."]).await;
    says(&sandbox, "pause --for 2h --pool defualt", 1, &["there is no NodePool defualt"]).await;
    says(&sandbox, "pause --for 2h --reason INC-123", 0, &["In every pool, disruption is paused until"]).await;

    sandbox.apply(&[class().set("spec.amiSelectorTerms.0.alias", "al2023@v20260101")]);
    assert_eq!(tenon(&sandbox, "rollout status").0, 3);
    sandbox.claim_saying("DisruptionBlocked", "disruption is paused").await;
    says(&sandbox, "rollout status --wait --timeout 1s", 3, &["0 of 1 node up to date", "1 blocked for", "INC-123"])
        .await;
    says(&sandbox, &format!("explain node {}", old.node()), 0, &["(AMIDrift)", "That ends in 1h5", "`tenon resume`"])
        .await;
    says(
        &sandbox,
        "explain nodepool/default",
        0,
        &["has 1 node at $1.0000 an hour, 1 drifted", "Disruption is paused"],
    )
    .await;
    says(&sandbox, "nodes", 0, &["drifted: disruption is paused", "1 node with 1 pod: $1.0000 an hour"]).await;
    sandbox.apply(&[deployment("api", 1, "1500m")]);
    sandbox.running("api", 1).await;
    assert_eq!((sandbox.pods("web").await[0].name(), sandbox.events("Evicted").await.len()), (old.name(), 0));

    says(&sandbox, "resume --pool default", 0, &["There was nothing to end", "In every pool"]).await;
    says(&sandbox, "resume", 0, &["has ended"]).await;
    says(&sandbox, "rollout status --wait --timeout 2m", 0, &["2 of 2 nodes up to date"]).await;
    sandbox.event("Evicted", "as a pod of Deployment/web. Drifted (move default-").await;
    let line = format!("default/{} evicted from {}. Drifted (move default-", old.name(), old.node());
    says(
        &sandbox,
        "history deploy/web --since 1h",
        0,
        &[&line, "no longer selects the image", "Successor Ready after"],
    )
    .await;

    sandbox.controller = None;
    says(&sandbox, "pause --for 1s --timeout 1s", 1, &["no controller has confirmed it"]).await;
    sandbox.start_controller(&[]);
    sandbox.cloud(&["interrupt", sandbox.pods("api").await[0].node()]);
    says(&sandbox, "history -A", 0, &[&line, "Interrupted: ", "spot instance back"]).await;
    let of_node = tenon_json(&sandbox, &format!("history node {} --tenon-namespace kube-system", old.node()));
    assert_eq!(Vec::from_iter(of_node.items("").iter().map(|entry| entry.text("/what"))), ["Evicted", "NodeDeleted"]);
    says(&sandbox, "history deploy/web -n other", 0, &["nothing matches"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_zone_is_left_by_all_but_the_pods_that_cannot() {
    let sandbox = Sandbox::start().await;
    let in_a = pool_of(&[S]).requiring(ZONE, "In", &["us-east-1a"]);
    let [volume, claim] = bound_volume("data", Some("us-east-1a"));
    sandbox.apply(&[
        class(),
        in_a,
        volume,
        claim,
        deployment("web", 1, "1500m"),
        mounting(deployment("db", 1, "1500m"), "data"),
    ]);
    let (_, db) = (sandbox.running("web", 1).await, sandbox.running("db", 1).await.remove(0));
    sandbox.apply(&[pool_of(&[S]).set("spec.disruption.budgets", json!([{"nodes": "2"}]))]);
    let mut watch = as_admin(&sandbox, env!("CARGO_BIN_EXE_tenon"));
    let mut watch = Running(watch.args(["nodes", "--watch"]).stdout(Stdio::piped()).spawn().unwrap());

    says(&sandbox, "avoid zone us-east-1x --for 4h", 1, &["there are us-east-1a, us-east-1b"]).await;
    says(
        &sandbox,
        "avoid zone us-east-1a --for 4h --drain",
        0,
        &["replace its 2 nodes", "cannot leave:\n  default/db-"],
    )
    .await;
    says(&sandbox, "rollout status", 3, &["1 of 2 nodes up to date.\n  1 blocked", "would have nowhere to go"]).await;
    let zones = |selector: &str| {
        let fleet = tenon_json(&sandbox, &format!("nodes --pool default -l {selector}"));
        Vec::from_iter(fleet.items("/nodes").iter().map(|node| node["zone"].clone()))
    };
    assert_eq!(
        (zones(&format!("{ZONE}=us-east-1a")), zones(&format!("{ZONE}!=us-east-1a")).len()),
        (vec![Value::from("us-east-1a")], 1)
    );
    assert_eq!((sandbox.pods("db").await[0].name(), sandbox.instances().len()), (db.name(), 3));
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("drifted: ")));

    sandbox.kubectl("scale deployment db --replicas=2");
    says(
        &sandbox,
        "explain deploy/db",
        0,
        &["has 2 pods: 1 Ready, and 1 with no node", "the zone us-east-1a is avoided"],
    )
    .await;
    says(&sandbox, "resume --zone us-east-1a", 0, &["has ended"]).await;
    sandbox.running("db", 2).await;
    says(&sandbox, "rollout status", 0, &["3 of 3 nodes up to date"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_class_permission_or_crd_is_named_and_an_edit_that_strands_pods_fails() {
    let sandbox = Sandbox::start().await;
    let misnamed = pool("other").pod("nodeClassRef.name", "defualt");
    sandbox.apply(&[class(), pool_of(&[S]), misnamed, deployment("web", 2, "1500m"), pod("big", "3")]);
    sandbox.running("web", 2).await;
    says(&sandbox, "explain pod big", 0, &["comes first:\n  NodePool other: EC2NodeClass defualt does not exist"])
        .await;
    assert_eq!(tenon_json(&sandbox, "explain pod/big")["namespace"], "default");
    sandbox.kubectl("delete pod big");

    let edit = sandbox.dir.path().join("edit.json");
    std::fs::write(&edit, pool_of(&[S]).pod("taints", json!([{"key": "new", "effect": "NoSchedule"}])).to_string())
        .unwrap();
    let parts = ["2 nodes would drift", "(the taint new:NoSchedule)", "(2 pods): the nearest is NodePool"];
    says(&sandbox, &format!("plan --cluster -f {}", edit.display()), 3, &parts).await;
    says(&sandbox, "report --by namespace", 0, &["$1,460.00"]).await;

    let as_controller = format!("--kubeconfig {}", sandbox.dir.path().join("control-plane/tenon.kubeconfig").display());
    says(&sandbox, &format!("pause --for 1h {as_controller}"), 1, &[r#"cannot create resource "pauses""#]).await;
    says(&sandbox, &format!("history {as_controller}"), 1, &[r#"cannot list resource "configmaps""#]).await;
    sandbox.kubectl("delete crd pauses.tenon.sh");
    says(&sandbox, "pause --for 1h", 1, &["the cluster has no pauses CRD"]).await;
}
