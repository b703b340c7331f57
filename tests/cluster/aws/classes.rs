//! What an EC2NodeClass resolves to, and what its instances are launched with.

use serde_json::{Value, json};
use tenon_ec2::user_data::NodeSettings;

use super::rig::{Rig, named, with_class};
use crate::fixtures::*;
use crate::objects::Object;

const HOSTILE: &str = "a \"b\" 'c' $(d) & <e>\n--tenon-boundary\n''' \"\"\" \\n";

fn column<'a>(class: &'a Value, list: &str, field: &str) -> Vec<&'a str> {
    class.items(&format!("/status/{list}")).iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_class_resolves_launches_and_cleans_up() {
    let mut rig = Rig::without_controller(&[]).await;
    let dns = object("v1", "Service", "kube-dns").set("metadata.namespace", "kube-system");
    rig.apply(&[plain_class(), dns.set("spec", json!({"clusterIP": "10.100.0.53", "ports": [{"port": 53}]}))]);
    rig.restart(&[]);
    selectors(&rig).await;
    mistakes(&rig).await;
    settings_reach_the_instance(&rig).await;
    profiles(&rig).await;
    rig.front.assert_well_behaved();
}

async fn selectors(rig: &Rig) {
    let class = rig.class_where("default", |class| class.has("Ready")).await;
    assert_eq!(column(&class, "subnets", "zone"), ["us-east-1a", "us-east-1a", "us-east-1b", "us-east-1c"]);
    assert_eq!((column(&class, "securityGroups", "name"), column(&class, "amis", "id").len()), (vec!["nodes"], 5));
    assert!(column(&class, "subnets", "zoneID").iter().all(|id| id.starts_with("use1-az")));

    let add = |image: Value| rig.front.ask("add_image", image);
    add(json!({"name": "team-old", "day": 1}));
    let newest = add(json!({"name": "team-new", "day": 2}));
    add(json!({"name": "team-deprecated", "day": 3, "DeprecationTime": "2026-01-04T00:00:00.000Z"}));
    add(json!({"name": "team-pending", "day": 4, "State": "pending"}));
    add(json!({"name": "team-of-a-stranger", "day": 5, "owner": "999999999999"}));
    let arm = add(json!({"name": "arm", "arch": "arm64", "Tags": [{"Key": "team", "Value": "a"}]}));
    rig.front.call("ssm", "PutParameter", json!({"Name": "/team/image", "Type": "String", "Value": arm}));
    rig.front.ask("allow", json!({"action": "ssm:GetParameter"}));
    let by_name = json!({
        "amiFamily": "AL2023", "amiSelectorTerms": [{"name": "team-*"}, {"tags": {"team": "*"}}],
        "subnetSelectorTerms": [{"id": rig.front.subnet("c")}, {"tags": {"Name": "a-*", "karpenter.sh/discovery": "*"}}],
        "securityGroupSelectorTerms": [{"name": "extra"}, {"tags": {"Name": "extra"}}],
    });
    let by_id = json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": newest}, {"ssmParameter": "/team/image"}, {"ssmParameter": "/gone"}]});
    rig.apply(&[named("by-name", by_name), named("by-id", by_id)]);
    for name in ["by-id", "by-name"] {
        let class = rig.class_where(name, |class| class.has("Ready")).await;
        assert_eq!(json!(column(&class, "amis", "id")), json!([newest, arm]), "{name}");
    }
    let class = rig.class_where("by-name", |_| true).await;
    assert_eq!(column(&class, "subnets", "id"), [rig.front.subnet("a-small"), rig.front.subnet("c")]);
    assert_eq!(column(&class, "securityGroups", "name"), ["extra"]);
    rig.kubectl("delete ec2nodeclass by-name by-id");
}

async fn mistakes(rig: &Rig) {
    let nothing = json!([{"tags": {"no": "such"}}]);
    let cases = [
        ("SubnetsReady", "matches no subnet", json!({"subnetSelectorTerms": nothing})),
        ("SubnetsReady", "matches no subnet", json!({"subnetSelectorTerms": [{"tags": {}}]})),
        ("SecurityGroupsReady", "matches no security group", json!({"securityGroupSelectorTerms": nothing})),
        ("AMIsReady", "matches no available image", json!({"amiSelectorTerms": [{"alias": "al2023@v1"}]})),
        ("AMIsReady", "AL2 images end at", json!({"amiSelectorTerms": [{"alias": "al2@latest"}]})),
        ("InstanceProfileReady", "spec.role missing", json!({"role": "missing"})),
        ("ValidationSucceeded", "is reserved", json!({"tags": {"aws:x": "y"}})),
        ("ValidationSucceeded", "EC2 takes 16384", json!({"userData": "#".repeat(16_300)})),
        ("ValidationSucceeded", "NodeClassCEL=true", json!({"kubelet": {"maxPods": "vcpus * 8"}})),
        ("ValidationSucceeded", "no such setting", json!({"kubelet": {"noSuchThing": true}})),
        ("PlacementGroupReady", "matches no available group", json!({"placementGroupSelector": {"name": "gone"}})),
    ];
    let name = |index: usize| format!("bad-{index}");
    let classes = cases
        .iter()
        .enumerate()
        .map(|(index, (.., fields))| named(&name(index), fields.clone()).set("metadata.labels.bad", "yes"));
    rig.apply(&classes.collect::<Vec<_>>());
    for (index, (condition, cause, _)) in cases.iter().enumerate() {
        let class = rig.class_where(&name(index), |class| class.condition("Ready").is_some()).await;
        for condition in [class.condition(condition), class.condition("Ready")] {
            assert!(
                condition.is_some_and(|it| it["status"] == "False" && it.text("/message").contains(cause)),
                "{class}"
            );
        }
    }
    let long = "x".repeat(64);
    rig.apply(&[named(&long, json!({})).set("metadata.labels.bad", "yes")]);
    rig.saying(&format!("ec2nodeclass/{long}"), "Ready", "at most 63 characters").await;
    rig.kubectl("delete ec2nodeclass -l bad");
}

async fn settings_reach_the_instance(rig: &Rig) {
    let script = format!("#!/bin/bash\necho {HOSTILE}\n");
    let everything = json!({
        "tags": {"note": HOSTILE, "Name": "mine"}, "userData": script, "kubelet": {"maxPods": 17},
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "50G", "volumeType": "gp3", "iops": 4000}}],
        "metadataOptions": {"httpPutResponseHopLimit": 2}, "detailedMonitoring": true, "associatePublicIPAddress": false,
        "ipPrefixCount": 2, "connectionTracking": {"udpTimeout": 40}, "cpuOptions": {"nestedVirtualization": "enabled"},
    });
    let mut efa = with_class("efa", "c5n.9xlarge", json!({}));
    efa[2] = efa[2].clone().pod("containers.0.resources.limits", json!({"vpc.amazonaws.com/efa": 1}));
    let bottlerocket = json!({"amiSelectorTerms": [{"alias": "bottlerocket@v1.50.0"}], "userData": format!("[settings]\nmotd = {}\n", json!(HOSTILE))});
    let ubuntu = rig.front.ask("add_image", json!({"name": "ubuntu"}));
    let cases = [
        with_class("everything", "c8i.large", everything),
        with_class("arm", "c6g.large", json!({"amiSelectorTerms": [{"alias": "al2023@v20260101"}]})),
        with_class("gpu", "g5.xlarge", json!({"instanceStorePolicy": "RAID0"})),
        with_class("neuron", "inf1.xlarge", json!({})),
        with_class("bottlerocket", "m5.large", bottlerocket),
        with_class(
            "ubuntu",
            "m5.large",
            json!({"amiFamily": "AL2", "amiSelectorTerms": [{"id": ubuntu}], "userData": script}),
        ),
        efa,
    ];
    rig.apply(&cases.concat());

    let instance = rig.outcome("everything", 1).await.remove(0);
    let keys =
        ["kubernetes.io/cluster/sandbox", "eks:eks-cluster-name", "karpenter.k8s.aws/ec2nodeclass", "note", "Name"];
    assert_eq!(keys.map(|key| &instance["Tags"][key]), ["owned", "sandbox", "everything", HOSTILE, "mine"]);
    let expected = json!({
        "/BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 47, "VolumeType": "gp3", "Iops": 4000}}],
        "/MetadataOptions/HttpPutResponseHopLimit": 2, "/MetadataOptions/HttpTokens": "required",
        "/MetadataOptions/InstanceMetadataTags": "disabled", "/Monitoring/Enabled": true,
        "/CpuOptions/NestedVirtualization": "enabled", "/NetworkInterfaces/0/AssociatePublicIpAddress": false,
        "/NetworkInterfaces/0/Ipv4PrefixCount": 2, "/NetworkInterfaces/0/ConnectionTrackingSpecification/UdpTimeout": 40,
    });
    for (path, value) in expected.as_object().unwrap() {
        assert_eq!(instance["Template"].pointer(path), Some(value), "{path}");
    }
    assert_eq!(
        rig.kubectl("get nodes -l karpenter.sh/nodepool=everything -o jsonpath={.items[*].status.allocatable.pods}"),
        "17"
    );
    assert_eq!(rig.outcome("efa", 1).await[0]["Template"]["NetworkInterfaces"][0]["InterfaceType"], "efa");

    for (name, image) in [
        ("arm", "/arm64/standard/amazon-eks-node-al2023-arm64-standard-1."),
        ("gpu", "/x86_64/nvidia/recommended/"),
        ("neuron", "/x86_64/neuron/recommended/"),
        ("bottlerocket", "/x86_64/1.50.0/"),
    ] {
        let (instance, class) = (rig.outcome(name, 1).await.remove(0), rig.class_where(name, |_| true).await);
        let used = class.items("/status/amis").iter().find(|ami| ami["id"] == instance["ImageId"]).unwrap();
        assert!(used.text("/name").contains(image) && !used.text("/name").contains("-nvidia/"), "{name}: {used}");
    }
    let user_data = async |name: &str| rig.cloud(&["user-data", rig.outcome(name, 1).await[0].text("/InstanceId")]);
    assert!(user_data("everything").await.contains(&script) && user_data("ubuntu").await.contains(&script));
    let settings: toml::Table = user_data("bottlerocket").await.parse().unwrap();
    assert_eq!(settings["settings"]["motd"].as_str(), Some(HOSTILE));
    for name in ["everything", "ubuntu", "bottlerocket"] {
        assert_eq!(NodeSettings::read(&user_data(name).await).unwrap().kubelet.cluster_dns, ["10.100.0.53"], "{name}");
    }
}

async fn profiles(rig: &Rig) {
    let of_class = |class: &Value| {
        let path = format!("/karpenter/us-east-1/sandbox/{}/", class.text("/metadata/uid"));
        let mut all = rig.front.call("iam", "ListInstanceProfiles", json!({})).items("/InstanceProfiles").to_vec();
        all.retain(|profile| profile["Path"] == path);
        all.iter().map(|profile| profile.text("/Roles/0/RoleName").to_owned()).collect::<Vec<_>>()
    };
    let before = rig.class_where("neuron", |_| true).await;
    let profile = before.text("/status/instanceProfile");
    assert_eq!(rig.outcome("neuron", 1).await[0]["Template"]["IamInstanceProfile"]["Name"], profile);
    rig.kubectl("delete deployment neuron");
    rig.kubectl("delete nodepool neuron");
    rig.apply(&[named("neuron", json!({"role": "path/node-2"}))]);
    rig.class_where("neuron", |class| class["status"]["instanceProfile"] != profile).await;
    assert_eq!(of_class(&before), ["node", "node-2"]);

    let templates = rig.front.list("templates").len();
    rig.kubectl("delete ec2nodeclass neuron --timeout=2m");
    assert_eq!((of_class(&before).len(), rig.front.list("templates").len()), (0, templates - 1));
    assert_eq!(of_class(&rig.class_where("default", |_| true).await), ["node"]);
}
