//! Tenon against the files of Karpenter's AWS provider, in the checkout that `TENON_KARPENTER` names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};
use tenon_ec2::node_class::EC2NodeClassSpec;
use tenon_ec2::{Catalog, Estimates, allocatable, shape_labels};
use tenon_provider::{Labels, Resources};

use super::rig::Rig;
use crate::fixtures::*;
use crate::harness::{command, succeeded};
use crate::objects::Object;

const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";

fn checkout() -> PathBuf {
    std::env::var_os("TENON_KARPENTER").expect("TENON_KARPENTER must name a checkout").into()
}

/// Each example by its name, with this account's names in place of its placeholders.
fn examples() -> BTreeMap<String, String> {
    let ours = [("KarpenterNodeRole-${CLUSTER_NAME}", "node"), ("${CLUSTER_NAME}", "test"), ("my-cluster", "sandbox")];
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        let text = ours.iter().fold(std::fs::read_to_string(&path).unwrap(), |text, (from, to)| text.replace(from, to));
        (path.file_stem().unwrap().to_string_lossy().into_owned(), text)
    };
    std::fs::read_dir(checkout().join("examples/v1")).unwrap().map(read).collect()
}

async fn examples_launch(mut rig: Rig) {
    rig.front.ask("add_image", json!({"name": "first", "ImageId": "ami-123"}));
    rig.front.ask("add_image", json!({"name": "second", "ImageId": "ami-456", "arch": "arm64"}));
    rig.restart(&["--aws-feature-gates=NodeClassCEL=true"]);
    let mut pools = Vec::new();
    for (index, (example, text)) in examples().into_iter().enumerate() {
        let try_out =
            |text: &str| rig.try_kubectl(&["apply", "--dry-run=server", "--validate=strict", "-f", "-"], text);
        // No CRD, Karpenter's included, takes a version in a reference's group.
        let corrected = text.replace("group: karpenter.k8s.aws/v1", "group: karpenter.k8s.aws");
        if corrected != text {
            assert!(String::from_utf8_lossy(&try_out(&text).stderr).contains("nodeClassRef.group"));
            println!("{example} is refused until its nodeClassRef.group is corrected");
        }
        succeeded(try_out(&corrected));
        let file = rig.dir.path().join("example.yaml");
        std::fs::write(&file, format!("{corrected}\n---\n{}", deployment("web", 1, "500m"))).unwrap();
        let plan: Value =
            serde_json::from_str(&succeeded(rig.tenon(&["plan", "-o=json", "-f", file.to_str().unwrap()]))).unwrap();
        let is_about_object =
            |note: &&Value| ["NodePool ", "EC2NodeClass "].iter().any(|kind| note.text("").starts_with(kind));
        assert_eq!(plan.items("/warnings").iter().find(is_about_object), None, "{example}");
        // The examples share names, and here they share a cluster.
        let mut objects: Vec<Value> = Vec::new();
        for object in serde_saphyr::from_multiple::<Value>(&corrected).unwrap() {
            let name = format!("e{index}-{}", object.name());
            let mut object = object.set("metadata.name", name.as_str());
            if object["kind"] == "NodePool" {
                let class = format!("e{index}-{}", object.text("/spec/template/spec/nodeClassRef/name"));
                objects.push(deployment(&name, 1, "500m").pod("nodeSelector", json!({"karpenter.sh/nodepool": name})));
                object = object.pod("nodeClassRef.name", class);
                pools.push((text.contains("windows2025@"), name));
            }
            objects.push(object);
        }
        rig.apply(&objects);
    }
    // As under Karpenter, that image needs a later Kubernetes than the sandbox has.
    let too_new = pools.extract_if(.., |(is_too_new, _)| *is_too_new).count();
    let says_so = |class: &&Value| class["status"].to_string().contains("needs Kubernetes 1.35");
    let all_say_so = async || rig.get("ec2nodeclasses").items("/items").iter().filter(says_so).count() == too_new;
    rig.wait("the classes of Windows 2025 say what they need", all_say_so).await;
    for (_, pool) in &pools {
        rig.running(pool, 1).await;
    }
    for object in rig.get("nodepools,ec2nodeclasses").items("/items") {
        assert!(object.has("FieldsHonoured"), "{object}");
    }
    println!("{} pools of the examples run a pod", pools.len());
    rig.one_instance_for_each_claim().await;
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a checkout: make test-upstream"]
async fn the_examples_launch_under_our_crds() {
    examples_launch(Rig::offering(".*", &[]).await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a checkout: make test-upstream"]
async fn the_examples_launch_under_karpenters_crds() {
    let rig = Rig::offering(".*", &[]).await;
    let theirs = checkout().join("pkg/apis/crds");
    for verb in ["delete", "create"] {
        succeeded(rig.try_kubectl(&[verb, "-f", theirs.to_str().unwrap()], ""));
    }
    rig.kubectl("wait crd --all --for=condition=Established");
    let is_served = async || rig.try_kubectl(&["get", "nodepools,nodeclaims,ec2nodeclasses"], "").status.success();
    rig.wait("the kinds are served", is_served).await;
    examples_launch(rig).await;
}

/// The labels and the resources that the instance-type reference gives each type.
fn reference() -> BTreeMap<String, [Labels; 2]> {
    let text = std::fs::read_to_string(checkout().join("website/content/en/docs/reference/instance-types.md")).unwrap();
    let table = |text: &str| -> Labels {
        let rows = text.lines().filter_map(|line| line.strip_prefix(" |")?.strip_suffix('|')?.split_once('|'));
        rows.skip(2).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    };
    let read = |section: &str| {
        let (name, tables) = section.split_once('`').unwrap();
        let (labels, resources) = tables.split_once("#### Resources").unwrap();
        (name.to_owned(), [labels, resources].map(table))
    };
    text.split("\n### `").skip(1).map(read).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a checkout: make test-upstream"]
async fn allocatable_and_labels_match_the_instance_type_reference() {
    let rig = Rig::offering(".*", &[]).await;
    let csv = succeeded(rig.front.aim(command(env!("CARGO_BIN_EXE_tenon")).arg("catalog")).output().unwrap());
    let (catalog, reference) = (Catalog::parse(&csv).unwrap(), reference());
    let class: EC2NodeClassSpec = serde_json::from_value(plain_class()["spec"].take()).unwrap();
    let (mut compared, mut sized_alike, mut labelled_alike, mut without_branches) = (0, 0, 0, 0);

    for (name, [labels, resources]) in &reference {
        let Some(shape) = catalog.shape(name) else {
            println!("{name}: moto does not describe it");
            continue;
        };
        compared += 1;
        let mut theirs = Resources::default();
        resources.iter().for_each(|(key, text)| theirs.set(key, Resources::parse_amount(key, text).unwrap()));
        let ours = allocatable::size(shape, &class, Estimates::default()).unwrap().allocatable;
        // For its newest types, the reference lacks a figure that Karpenter's code has.
        if !resources.contains_key(POD_ENI) && ours.get(POD_ENI) > 0 {
            println!("{name}: the reference has no pod-eni, and Tenon {}", ours.get(POD_ENI));
            without_branches += 1;
            theirs.set(POD_ENI, ours.get(POD_ENI));
        }
        assert_eq!(ours.get(POD_ENI), theirs.get(POD_ENI), "{name}");
        match ours == theirs {
            true => sized_alike += 1,
            false => println!("{name}: allocatable is {ours}, not {theirs}"),
        }
        let ours = shape_labels(shape);
        let differing: Vec<_> = labels
            .iter()
            .filter(|(key, value)| *key != "kubernetes.io/os" && ours.get(*key) != Some(value))
            .map(|(key, value)| format!("{key} is {:?}, not {value:?}", ours.get(key)))
            .collect();
        match differing.is_empty() {
            true => labelled_alike += 1,
            false => println!("{name}: {}", differing.join("; ")),
        }
    }
    println!(
        "{compared} of {} types compared: {sized_alike} have the same allocatable and {labelled_alike} the same labels",
        reference.len()
    );

    println!("{without_branches} have no pod-eni in the reference alone");
    assert!(compared * 100 > reference.len() * 95 && sized_alike * 100 >= compared * 99);
}
