//! Windows, open kubelet settings, and how images, profiles and credentials are followed.

use serde_json::{Value, json};
use tenon_ec2::allocatable::POD_ENI;

use super::rig::{Rig, case, with_class, with_pool, with_spot};
use crate::fixtures::*;
use crate::harness::{Running, command, succeeded};
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn windows_and_open_kubelet_settings_run_their_pods() {
    let mut rig = Rig::without_controller(&[]).await;
    rig.front.ask("sell_spot_in", json!({"zones": ["us-east-1b"]}));
    rig.apply(&[plain_class()]);
    rig.restart(&["--aws-feature-gates=NodeClassCEL=true"]);
    let mut windows = with_class("windows", "m5.large", json!({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}));
    windows[2] = (windows[2].take().pod("nodeSelector.node~kubernetes~io/windows-build", "10.0.20348"))
        .pod("containers.0.resources.limits", json!({"vpc.amazonaws.com/PrivateIPv4Address": 1}));
    let kubelet = json!({"maxPods": "vcpus * 8", "kubeReserved": {"cpu": "vcpus * 101"}, "registryPullQPS": 9});
    let without_spot =
        with_pool(case("local", &["m5.large"], 1), |pool| with_spot(pool).requiring(ZONE, "In", &["us-east-1a"]));
    rig.apply(&[windows, with_class("open", "m5.large", json!({"kubelet": kubelet})), without_spot.into()].concat());

    let instance = rig.outcome("windows", 1).await.remove(0);
    assert_eq!(instance["Template"]["BlockDeviceMappings"][0]["DeviceName"], "/dev/sda1");
    let node = rig.node(rig.running("windows", 1).await[0].node()).await;
    assert_eq!((node.label("kubernetes.io/os"), node.text("/status/allocatable/pods")), ("windows", "110"));
    let image = rig.get("ec2nodeclass/windows")["status"]["amis"][0].take();
    assert!(image.text("/name").contains("Windows_Server-2022") && image.items("/requirements").len() == 3, "{image}");

    let instance = rig.outcome("open", 1).await.remove(0);
    assert!(rig.cloud(&["user-data", instance.text("/InstanceId")]).contains("\"registryPullQPS\": 9"));
    let (claim, node) = (rig.claims_of("open").await.remove(0), rig.node(rig.running("open", 1).await[0].node()).await);
    for object in [claim, node] {
        assert_eq!(["cpu", "pods"].map(|name| &object["status"]["allocatable"][name]), ["1790m", "16"]);
    }
    assert_eq!(rig.get("ec2nodeclass/open")["spec"]["kubelet"], kubelet);
    assert!(rig.outcome("local", 1).await[0]["InstanceLifecycle"].is_null());
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_class_or_pool_sets_itself_reaches_the_node_once() {
    let rig = Rig::start(&[]).await;
    let own = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config:\n      \
        kubeReserved: {cpu: 1}\n      kubeReserved: {cpu: 400m}\n      clusterDNS:\n---\n";
    let repeated = json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]);
    let [pool, workload] = with_pool(case("tainted", &["g5.xlarge"], 1), |pool| pool.pod("startupTaints", repeated));
    let runtime_class = object("node.k8s.io/v1", "RuntimeClass", "kata-qemu").set("handler", "kata-qemu");
    let kata = json!({"nodePools": ["kata"], "runtimes": [{"runtimeClass": "kata-qemu", "source": "Boot"}]});
    let [kata_pool, _] = case("kata", &["m5.metal"], 1);
    let others = vec![pool, workload, runtime_class, profile_with(kata), kata_pool];
    rig.apply(&[with_class("own", "m5.large", json!({"userData": own})), others].concat());

    rig.outcome("own", 1).await;
    let (claim, node) = (rig.claims_of("own").await.remove(0), rig.node(rig.running("own", 1).await[0].node()).await);
    assert_eq!([&claim, &node].map(|object| object.text("/status/allocatable/cpu")), ["1600m"; 2]);
    rig.outcome("tainted", 1).await;
    assert_eq!(rig.claims_of("tainted").await[0]["status"]["capacity"][POD_ENI], "4");
    rig.saying("nodeprofile/default", "Ready", "lacks the Go shim").await;
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn other_partitions_get_what_they_take() {
    let mut rig = Rig::start(&[]).await;
    let fields = json!({"role": null, "instanceProfile": rig.get("ec2nodeclass/default")["status"]["instanceProfile"]});
    rig.sandbox.controller = None;
    for (region, has_ipv6_option) in [("us-iso-east-1", false), ("cn-north-1", true)] {
        let mut run = rig.controller_command();
        (rig.provider)(&mut run).env("AWS_REGION", region).arg("--isolated-vpc");
        let _controller = Running(run.spawn().unwrap());
        rig.apply(&with_class(region, "m5.large", fields.clone()));
        let options = rig.outcome(region, 1).await[0]["Template"]["MetadataOptions"].clone();
        assert_eq!(options.get("HttpProtocolIpv6").is_some(), has_ipv6_option, "{options}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alias_keeps_its_image_until_that_is_deprecated() {
    let mut rig = Rig::without_controller(&[]).await;
    rig.front.ask("set_cluster", json!({"version": "1.33"}));
    rig.apply(&[&[plain_class()][..], &case("web", &["m5.large"], 1)].concat());
    rig.restart(&["--ami-refresh-interval=1s", "--eks-control-plane", "--report-only=all"]);
    let old = rig.outcome("web", 1).await[0]["ImageId"].clone();
    let has_learned =
        |class: &Value| class.text("/metadata/annotations/tenon.sh~1observed-allocatable").contains("m5.large");
    rig.class_where("default", has_learned).await;

    let parameter = "eks/optimized-ami/1.33/amazon-linux-2023/x86_64/standard/recommended/image_id";
    assert_eq!(rig.front.ask("public_image", json!({"parameter": parameter})), old);
    let new = rig.front.ask("release_image", json!({"parameter": parameter, "name": "next"}));
    let has = |class: &Value, image: &Value| class.items("/status/amis").iter().any(|it| it["id"] == *image);
    rig.after_calls("DescribeSecurityGroups", 9).await;
    assert!(has(&rig.get("ec2nodeclass/default"), &old));
    rig.front.ask("change_image", json!({"image": old, "DeprecationTime": "2026-01-04T00:00:00.000Z"}));
    rig.class_where("default", |class| has(class, &new) && !has_learned(class)).await;

    // Subnets are followed at their own pace.
    rig.restart(&["--ami-refresh-interval=1h", "--subnet-refresh-interval=1s", "--report-only=all"]);
    rig.after_calls("DescribeSecurityGroups", 9).await;
    let lookups = rig.front.calls("DescribeImages").len();
    rig.after_calls("DescribeSecurityGroups", 9).await;
    assert_eq!(rig.front.calls("DescribeImages").len(), lookups);

    // The name that Karpenter gave a profile before it had paths.
    let legacy = json!({"InstanceProfileName": "sandbox_15843455441266977890"});
    let tags = [
        ("kubernetes.io/cluster/sandbox", "owned"),
        ("topology.kubernetes.io/region", "us-east-1"),
        ("karpenter.k8s.aws/ec2nodeclass", "default"),
    ];
    let tags: Value = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    rig.front.call("iam", "CreateInstanceProfile", legacy.clone().set("Tags", tags));
    rig.front.call("iam", "AddRoleToInstanceProfile", legacy.set("RoleName", "node"));
    rig.kubectl("delete deployment/web nodepool/web ec2nodeclass/default --timeout=2m");
    assert_eq!(rig.front.call("iam", "ListInstanceProfiles", json!({}))["InstanceProfiles"], json!([]));
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workstation_may_use_single_sign_on_and_a_proxy() {
    let rig = Rig::without_controller(&[]).await;
    let config = rig.dir.path().join("aws-config");
    let profile = "sso_start_url = https://example.invalid/start\nsso_region = us-east-1\nsso_account_id = 123456789012\nsso_role_name = a";
    std::fs::write(&config, format!("[default]\n{profile}\n")).unwrap();
    let mut catalog = command(env!("CARGO_BIN_EXE_tenon"));
    rig.front.aim(catalog.arg("catalog")).env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    let refusal = catalog.env("AWS_CONFIG_FILE", config).env("HOME", rig.dir.path()).output().unwrap();
    // It gets as far as looking for the token that `aws sso login` leaves.
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("sso/cache"), "{refusal:?}");

    let proxy = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let tunnels = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    tokio::spawn(tunnel(proxy, tunnels.clone()));
    let mut plan = command(env!("CARGO_BIN_EXE_tenon"));
    plan.arg("plan").env("KUBECONFIG", rig.dir.path().join("kubeconfig")).env("HTTPS_PROXY", address);
    plan.env_remove("NO_PROXY").env_remove("no_proxy");
    succeeded(tokio::task::spawn_blocking(move || plan.output().unwrap()).await.unwrap());
    assert!(tunnels.load(std::sync::atomic::Ordering::SeqCst) > 0);
}

/// A proxy that connects only to loopback.
async fn tunnel(proxy: tokio::net::TcpListener, count: std::sync::Arc<std::sync::atomic::AtomicUsize>) {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    while let Ok((client, _)) = proxy.accept().await {
        count.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        tokio::spawn(async move {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            let port: u16 =
                head.strip_prefix("CONNECT 127.0.0.1:").unwrap().split(' ').next().unwrap().parse().unwrap();
            let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::io::copy_bidirectional(&mut client, &mut server).await.ok();
        });
    }
}
