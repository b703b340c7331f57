//! The chart runs the image in `TENON_IMAGE` on a real kubelet, against the AWS front.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::{command, succeeded};
use crate::machine::Machine;
use crate::objects::Object;
use crate::rig::{Rig, case};

const LEASE: &str = "-n ops get lease karpenter-leader-election -o json";

/// The chart's own values, but for what one node with no link to the API server's network cannot do.
fn deploy(rig: &Rig, tag: &str) {
    let mut client = command("tenon");
    let variables =
        rig.front.aim(&mut client).get_envs().map(|(name, value)| (name.to_str(), value.and_then(|it| it.to_str())));
    let of_aws = variables.filter(|(name, _)| name.is_some_and(|name| name.starts_with("AWS_")));
    let env: Vec<Value> = of_aws.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let values = json!({
        "controller": {"image": {"repository": "localhost/tenon", "tag": tag}, "env": env},
        "imagePullPolicy": "Never",
        "settings": {"clusterName": "sandbox"},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": []}},
        "webhook": {"enabled": false},
    });
    let file = rig.dir.path().join("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = command("helm");
    helm.env("KUBECONFIG", rig.dir.path().join("kubeconfig")).env("HOME", rig.dir.path());
    helm.args("upgrade --install tenon deploy/chart --namespace ops --create-namespace -f".split(' ')).arg(file);
    succeeded(helm.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap());
}

/// Until two replicas of this tag are Ready and one of them holds the Lease. The leader comes first.
async fn replicas(rig: &Rig, tag: &str) -> Vec<Value> {
    let probe = async || {
        let lease: Value =
            serde_json::from_slice(&rig.try_kubectl(&Vec::from_iter(LEASE.split(' ')), "").stdout).ok()?;
        let leads = |pod: &Value| lease.text("/spec/holderIdentity").starts_with(pod.name());
        let mut pods = rig.list("Pod").await;
        pods.retain(|pod| pod.label("app.kubernetes.io/name") == "tenon");
        pods.sort_by_key(|pod| !leads(pod));
        let serves =
            |pod: &Value| pod.has("Ready") && !pod.is_deleting() && pod.text("/spec/containers/0/image").ends_with(tag);
        (pods.len() == 2 && pods.iter().all(serves) && leads(&pods[0])).then_some(pods)
    };
    rig.until(&format!("two replicas of {tag} are Ready, and one leads"), probe).await
}

async fn provisions(rig: &Rig, machine: &Machine, replicas: &[Value], pool: &str) {
    rig.apply(&case(pool, &["m5.large"], 1));
    rig.outcome(pool, 1).await;
    for pod in replicas {
        let output = machine.output_of(pod);
        assert!(output.contains("the caches are full") && !output.contains("forbidden"), "{output}");
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_image_provisions_fails_over_and_upgrades() {
    let archive = PathBuf::from(std::env::var("TENON_IMAGE").expect("run `make test-image`"));
    let rig = Rig::without_controller(&[]).await;
    let machine = Machine::isolated(&rig, &[rig.front.port], &[("tenon:old", &archive), ("tenon:new", &archive)]);
    // The sandbox's own roles have the chart's names.
    rig.kubectl("delete clusterroles,clusterrolebindings,roles,rolebindings -A -l app.kubernetes.io/name=tenon");
    deploy(&rig, "old");
    rig.apply(&[plain_class()]);
    let first = replicas(&rig, "old").await;
    provisions(&rig, &machine, &first, "installed").await;

    rig.kubectl(&format!("-n ops delete pod {}", first[0].name()));
    let second = replicas(&rig, "old").await;
    assert_ne!(second[0].name(), first[0].name());
    provisions(&rig, &machine, &second, "failed-over").await;

    deploy(&rig, "new");
    provisions(&rig, &machine, &replicas(&rig, "new").await, "upgraded").await;
    rig.one_instance_for_each_claim().await;
    assert_eq!((rig.front.list("instances").len(), rig.front.calls("TerminateInstances").len()), (3, 0));
    rig.front.assert_well_behaved();
}
