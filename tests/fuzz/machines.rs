//! What describes a machine: catalogs and user data.

use serde_json::json;
use tenon_ec2::node_class::{AmiFamily, EC2NodeClassSpec};
use tenon_ec2::user_data::{self, ClusterInfo, NodeSettings};
use tenon_ec2::{Catalog, Estimates, Zone};
use tenon_provider::{Effect, LaunchRequest, Taint};

use crate::fixtures::*;
use crate::{fuzz, mutate};

const NODE_CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config: {maxPods: 42, allowedUnsafeSysctls: [net.core.somaxconn], kubeReserved: {cpu: 100m}}
    flags: ['--node-labels=a=b,c=d', '--register-with-taints=e=f:NoSchedule']
  containerd:
    config: |
      [plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runsc]
      runtime_type = \"io.containerd.runsc.v1\"
";

const BOTTLEROCKET: &str = "[settings.kubernetes]
max-pods = 42
allowed-unsafe-sysctls = [\"net.core.somaxconn\"]
[settings.kubernetes.node-taints]
a = [\"b:NoSchedule\"]
";

fn class_with(family: &str, own: &str) -> EC2NodeClassSpec {
    serde_json::from_value(plain_class()["spec"].take().set("amiFamily", family).set("userData", own)).unwrap()
}

#[test]
fn a_catalog_that_is_accepted_can_be_sized_and_written_back() {
    let head = |text: &str| text.lines().take(6).map(|line| format!("{line}\n")).collect::<String>();
    let samples =
        [include_str!("../fixtures/catalog.csv"), include_str!("../../providers/ec2/data/catalog.csv")].map(head);
    let zones = [Zone { name: "us-east-1a".into(), id: None }];
    fuzz(
        1,
        |rng| mutate::text(rng, &samples),
        |text| {
            let Ok(catalog) = Catalog::parse(text) else { return false };
            tenon_ec2::instance_types(&catalog.shapes, &class_with("AL2023", ""), &zones, Estimates::default())
                .unwrap();
            assert_eq!(Catalog::parse(&catalog.to_csv(|_| false)).unwrap(), catalog);
            true
        },
    );
}

#[test]
fn user_data_that_is_accepted_still_joins_the_node() {
    let shape = Catalog::built_in().unwrap().shape("m5.large").unwrap().clone();
    let cluster = ClusterInfo { name: "ours".into(), ..Default::default() };
    let request = LaunchRequest {
        claim_name: "claim".into(),
        claim_uid: "uid".into(),
        attempt: 0,
        node_pool: "default".into(),
        offerings: Vec::new(),
        labels: [("team".into(), "a".into())].into(),
        taints: vec![Taint::new("dedicated", Effect::NoSchedule)],
        setup: serde_json::from_value(json!({"runtimes": [], "unsafeSysctls": ["kernel.shm*"]})).unwrap(),
        devices: Vec::new(),
    };
    let render = |class: &EC2NodeClassSpec| user_data::render(&cluster, class, &shape, Estimates::default(), &request);
    let script = "#!/bin/bash\necho hello\n";
    let owns = [("AL2023", NODE_CONFIG), ("AL2", script), ("Bottlerocket", BOTTLEROCKET)];
    let mut samples = owns.map(|(family, own)| render(&class_with(family, own)).unwrap()).to_vec();
    samples.extend(owns.map(|(_, own)| own.to_owned()));
    fuzz(
        5,
        |rng| mutate::text(rng, &samples),
        |text| {
            let classes = owns.map(|(family, _)| class_with(family, text));
            for class in classes.iter().filter(|class| user_data::validate(class).is_ok()) {
                user_data::allowed_sysctls(class);
                // Reading back takes a NodeConfig that names a cluster to mean AL2023, though AL2 would ignore it.
                if class.family() == AmiFamily::AL2 && text.contains("application/node.eks.aws") {
                    continue;
                }
                let Some(Ok(settings)) = render(class).ok().map(|rendered| NodeSettings::read(&rendered)) else {
                    continue;
                };
                assert!(settings.taints.iter().any(|taint| taint.key == Taint::UNREGISTERED), "{:?}", class.family());
            }
            NodeSettings::read(text).is_ok()
        },
    );
}
