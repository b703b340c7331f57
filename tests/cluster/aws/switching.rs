//! From Karpenter to Tenon, and back.

use serde_json::{Value, json};

use super::karpenter::{PROFILE, stamped};
use super::rig::{Rig, case, instance_id, with_pool};
use crate::fixtures::*;
use crate::harness::{command, succeeded};
use crate::history::History;
use crate::objects::Object;
use crate::reboots::{TAINT, gated, network, reboot_without_agent};

const DISRUPTED: &str = "karpenter.sh/disrupted";

impl Rig {
    /// Two busy nodes, and three of other kinds of pool. Returns their names.
    async fn as_karpenter_leaves_it(&self) -> Vec<String> {
        let class = |name: &str| stamped(plain_class().set("metadata.name", name));
        let of_class = |name: &str| stamped(pool(name).pod("nodeClassRef.name", name));
        let [web, workload] = with_pool(case("web", &["m5.large"], 2), stamped);
        self.apply(&[
            class("default"),
            class("grouped").set("spec.placementGroupSelector.name", "apart"),
            class("reserved").set("spec.capacityReservationSelectorTerms", json!([{"id": "cr-1"}])),
            web,
            of_class("grouped"),
            of_class("reserved").pod("requirements.0.values", json!(["reserved"])),
            stamped(pool("static").set("spec.replicas", 1)),
        ]);
        self.karpenter_makes_profile("default");
        self.front.reserve("cr-1", 1, json!({}));
        self.front.ask("add_group", json!({"name": "apart", "Strategy": "spread"}));
        let mut nodes = Vec::new();
        for (name, capacity_type) in [
            ("web-a", "on-demand"),
            ("web-b", "on-demand"),
            ("grouped-a", "on-demand"),
            ("reserved-a", "reserved"),
            ("static-a", "on-demand"),
        ] {
            nodes.push(self.karpenter_launches(name, name.split('-').next().unwrap(), capacity_type).await);
        }
        self.apply(&[workload]);
        self.running("web", 2).await;
        self.begin_disruption("web-b");
        nodes
    }
}

/// The guide's first step.
fn looking_first(rig: &Rig) {
    let catalog = rig.dir.path().join("catalog.csv");
    let written = rig.front.aim(command(env!("CARGO_BIN_EXE_tenon")).arg("catalog")).output().unwrap();
    std::fs::write(&catalog, succeeded(written)).unwrap();
    let versions =
        || rig.kubectl("get nodeclaims,nodepools,ec2nodeclasses -o jsonpath={.items[*].metadata.resourceVersion}");
    let before = versions();
    let plan = succeeded(rig.tenon(&["plan", "--catalog", catalog.to_str().unwrap(), "-o", "json"]));
    let plan: Value = serde_json::from_str(&plan).unwrap();
    let [today, fresh] = [&plan["cluster"], &plan["cluster"]["fresh"]].map(|it| it["pricePerHour"].as_f64().unwrap());
    assert!(0.0 < fresh && fresh <= today, "{plan}");
    assert!(plan["warnings"].to_string().contains("spec.replicas"), "{plan}");
    assert_eq!(versions(), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn karpenters_nodes_are_adopted_as_they_are() {
    let mut rig = Rig::without_controller(&[]).await;
    let history = History::record(&rig).await;
    let nodes = rig.as_karpenter_leaves_it().await;
    // Empty, these two would rightly go.
    for pool in ["grouped", "reserved"] {
        rig.apply(&[deployment(pool, 1, "100m").pod("nodeSelector", json!({"karpenter.sh/nodepool": pool}))]);
        rig.running(pool, 1).await;
    }
    looking_first(&rig);
    rig.restart(&[]);
    rig.node_where(&nodes[1], "is no longer being disrupted", |node| !node.has_taint(DISRUPTED)).await;
    for class in ["grouped", "reserved"] {
        rig.class_where(class, |class| class.has("Ready") && class.has("FieldsHonoured")).await;
    }
    rig.saying("nodepool/static", "FieldsHonoured", "spec.replicas").await;

    // By the time that a node of Tenon's has come and gone, it has had every chance to act on the others.
    rig.apply(&[pod("extra", "1500m").pod("nodeSelector", json!({"karpenter.sh/nodepool": "web"}))]);
    rig.running("extra", 1).await;
    rig.kubectl("delete pod extra");
    rig.wait("its node is gone", async || rig.list("NodeClaim").await.len() == nodes.len()).await;
    let states: Vec<Value> = rig.front.list("instances").iter().map(|it| it["State"]["Name"].clone()).collect();
    assert_eq!(rig.get("nodeclaim/reserved-a").label(CAPACITY_TYPE), "reserved");
    assert_eq!(states, ["running", "running", "running", "running", "running", "terminated"]);
    assert_eq!(rig.front.list("instances")[5]["Template"]["IamInstanceProfile"]["Name"], PROFILE);
    for claim in rig.list("NodeClaim").await {
        assert!(claim.has("Ready") && !claim.has("Drifted") && !claim.has("DisruptionReason"), "{claim}");
    }
    history
        .replay(&rig, |_, object| {
            let is_adopted = object.label("app") == "web" || nodes.iter().any(|name| name == object.name());
            assert!(!is_adopted || !(object.is_deleting() || object.is_cordoned()), "{object}");
        })
        .await;

    // They are Tenon's to remove, too.
    let adopted = rig.get("nodeclaim/web-a");
    rig.kubectl("delete nodeclaim web-a --timeout=2m");
    assert_eq!(rig.front.state(instance_id(&adopted)), "terminated");
    rig.running("web", 2).await;

    // No digest covers the selectors, so this drift comes from what EC2 says of the instance.
    rig.restart(&["--report-only=all"]);
    rig.patch("ec2nodeclass/default", &[], json!({"spec": {"securityGroupSelectorTerms": [{"name": "extra"}]}}));
    rig.saying("nodeclaim/web-b", "Drifted", "security groups").await;
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn handing_back_in_the_middle_of_holds_leaves_no_cordon_and_no_drift() {
    let mut rig = Rig::without_controller(&[]).await;
    let [web, workload] = with_pool(case("web", &["m5.large"], 4), stamped);
    rig.apply(&[stamped(plain_class()), web]);
    rig.karpenter_launches("web-a", "web", "on-demand").await;
    let profile = profile_with(gated("Hold", "NoSchedule"))
        .set("spec.nodePools", json!(["web"]))
        .set("spec.unsafeSysctls", json!(["net.core.somaxconn"]))
        .set("spec.daemonHeadroom.cpu", "100m");
    let startup_taints = json!([{"key": "example.com/never-lifted", "effect": "NoSchedule"}]);
    let stuck = with_pool(case("stuck", &["m5.large"], 1), |pool| pool.pod("startupTaints", startup_taints));
    rig.apply(&[&stuck[..], &[network(), profile, workload]].concat());
    rig.restart(&[]);
    rig.running("web", 4).await;
    rig.claim_saying("Initialized", "never-lifted").await;
    let mut ours = rig.list("NodeClaim").await;
    ours.retain(|claim| claim.label("karpenter.sh/nodepool") == "web" && claim.name() != "web-a");
    let [held, kept, leaving] = [0, 1, 2].map(|index| ours[index].text("/status/nodeName"));
    for node in [held, kept, leaving] {
        rig.guarded(node).await;
    }
    let tuned = |name: &str, sysctl: &str| with_sysctl(pod(name, "0"), sysctl);
    rig.apply(&[tuned("tuned", "net.core.somaxconn"), tuned("homeless", "kernel.msgmax")]);
    rig.running("tuned", 1).await;
    rig.kubectl(&format!("annotate node {kept} tenon.sh/keep-cordoned=true"));
    for node in [held, kept] {
        reboot_without_agent(&rig, node, &[]).await;
        rig.node_where(node, "is held", |node| node.hold() == "Reboot" && node.has_taint(TAINT)).await;
    }

    rig.sandbox.controller.take().unwrap().signal("TERM");
    rig.begin_disruption(ours[2].name());
    let excluded = "node.kubernetes.io/exclude-from-external-load-balancers";
    rig.kubectl(&format!("label node {leaving} {excluded}=karpenter"));
    let nomination =
        json!({"metadata": {"annotations": {"tenon.sh/nominated": held}}, "status": {"nominatedNodeName": held}});
    rig.apply(&[pod("steered", "0").pod("schedulerName", "none")]);
    rig.patch("pod/steered", &["--subresource=status"], nomination);
    assert_eq!(rig.karpenters_objection(&ours[0]), Some("hash"));
    let (pods, instances) = (rig.uids("web").await, rig.front.list("instances"));
    assert!(succeeded(rig.tenon(&["hand-back", "--dry-run"])).contains("lift the hold"));
    let lease = object("coordination.k8s.io/v1", "Lease", "karpenter-leader-election")
        .set("spec", json!({"holderIdentity": "somebody", "leaseDurationSeconds": 3600}));
    rig.apply(std::slice::from_ref(&lease));
    let refusal = rig.tenon(&["hand-back", "--timeout=1s"]);
    assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("somebody still holds"));
    assert_eq!(rig.node(held).await.hold(), "Reboot");
    rig.apply(&[lease.set("spec.leaseDurationSeconds", 1)]);

    let output = rig.tenon(&["hand-back"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("default/homeless"));
    println!("{}", succeeded(output));
    assert!(succeeded(rig.tenon(&["hand-back"])).starts_with("Nothing"));
    rig.reboot(held, &[]).await;
    for node in rig.list("Node").await {
        assert_eq!(node.is_cordoned(), node.name() == kept, "{node}");
        assert!(!node.has_taint(TAINT) && !node.has_taint(DISRUPTED) && node.label(excluded).is_empty(), "{node}");
    }
    for claim in rig.list("NodeClaim").await {
        assert_eq!(rig.karpenters_objection(&claim), None, "{claim}");
    }
    let kinds = "nodes,pods,nodeclaims,nodepools,ec2nodeclasses,secrets,configmaps,priorityclasses,mutatingwebhookconfigurations";
    let is_tenons = |object: &Value| {
        let mut keys = object["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
        object.name().starts_with("tenon-")
            || keys.any(|key| key.starts_with("tenon.sh/") && key != "tenon.sh/keep-cordoned")
    };
    let is_clean = async || !rig.get(&format!("{kinds} -A")).items("/items").iter().any(is_tenons);
    rig.wait("nothing of Tenon's is left", is_clean).await;
    assert_eq!(rig.get("pod/steered").text("/status/nominatedNodeName"), "");
    let tuned_node = rig.node(rig.running("tuned", 1).await[0].node()).await;
    assert_eq!(tuned_node.label("sysctl.tenon.sh/net.core.somaxconn"), "allowed");
    rig.apply(&[pod("after", "0").pod("nodeSelector", json!({HOSTNAME: held}))]);
    rig.running("after", 1).await;
    assert_eq!((rig.uids("web").await, rig.front.list("instances").len()), (pods, instances.len()));
    rig.front.assert_well_behaved();
}
