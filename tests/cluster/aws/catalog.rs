//! Types and prices from AWS: `tenon catalog`, and the controller's background refresh.

use serde_json::json;
use tenon_ec2::{Catalog, Shape};

use super::rig::{Rig, case, with_pool, with_spot};
use crate::fixtures::*;
use crate::harness::{command, succeeded};
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn prices_follow_aws_and_their_lack_blocks_nothing() {
    let mut rig = Rig::without_controller(&[]).await;
    let set_price = |rig: &Rig, name: &str, dollars: f64| {
        rig.front.ask("set_price", json!({"instance_type": name, "dollars": dollars}));
    };
    let write_catalog =
        |rig: &Rig| rig.front.aim(command(env!("CARGO_BIN_EXE_tenon")).arg("catalog")).output().unwrap();
    set_price(&rig, "m5.large", 0.5);
    set_price(&rig, "c5.large", 0.0);
    let output = write_catalog(&rig);
    assert!(String::from_utf8_lossy(&output.stderr).contains("no on-demand price from AWS: 1."));
    let (live, built_in) = (Catalog::parse(&succeeded(output)).unwrap(), Catalog::built_in().unwrap());
    let unpriced =
        |shape: &Shape| Shape { on_demand: 1.0.into(), spot_by_zone: [].into(), zones: vec![], ..shape.clone() };
    for shape in &live.shapes {
        assert_eq!(unpriced(shape), unpriced(built_in.shape(&shape.name).unwrap()));
    }
    let price = |catalog: &Catalog, name: &str| f64::from(catalog.shape(name).unwrap().on_demand);
    let spot = ["us-east-1b", "us-east-1c"].map(|zone| f64::from(live.shape("m5.large").unwrap().spot_in(zone)));
    assert_eq!((live.shapes.len(), live.zones().len(), price(&live, "m5.large"), spot), (61, 3, 0.5, [0.15, 0.25]));
    assert_eq!(price(&live, "m5.metal"), price(&built_in, "m5.metal"));
    assert!(price(&live, "c5.large") > price(&built_in, "c5.large"), "a price of zero is no price");

    for action in ["GetProducts", "DescribeSpotPriceHistory"] {
        rig.front.ask("inject", json!({"when": {"action": action}, "code": "AccessDenied"}));
    }
    let output = write_catalog(&rig);
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("AccessDenied"));
    rig.restart(&["--price-refresh-interval=1s", "--ami-refresh-interval=1s"]);
    let types = ["m5.large", "r5.large"];
    rig.apply(&[&case("estimated", &types, 1)[..], &[plain_class()]].concat());
    assert_eq!(rig.outcome("estimated", 1).await[0]["InstanceType"], "m5.large");

    rig.front.ask("heal", json!({}));
    let count = |action: &str| rig.front.calls(action).iter().filter(|call| call["code"] == "").count();
    // Three pages make a list, and on-demand prices take two. The next begins after the last is in use.
    for (action, before) in ["GetProducts", "DescribeSpotPriceHistory"].map(|action| (action, count(action))) {
        rig.wait("the prices are read", async || count(action) > before + 6).await;
    }
    let before = count("DescribeSubnets");
    rig.wait("the class is refreshed", async || count("DescribeSubnets") > before + 6).await;
    rig.apply(&[case("real", &types, 1), with_pool(case("spot", &types, 1), with_spot)].concat());
    assert_eq!(rig.outcome("real", 1).await[0]["InstanceType"], "r5.large");
    let spot = rig.outcome("spot", 1).await.remove(0);
    let facts = ["/InstanceType", "/Placement/AvailabilityZone", "/InstanceLifecycle"].map(|path| spot.text(path));
    assert_eq!(facts, ["r5.large", "us-east-1b", "spot"]);
    assert_eq!(rig.kubectl(&format!("get nodes -l {CAPACITY_TYPE}=spot -o name")).lines().count(), 1);
    a_role_that_may_only_launch(&mut rig).await;
    rig.front.assert_well_behaved();
}

/// It is told the cluster, has the built-in catalog, and cannot clean up templates.
async fn a_role_that_may_only_launch(rig: &mut Rig) {
    let of_ec2 = ["InstanceTypes", "InstanceTypeOfferings", "SpotPriceHistory", "LaunchTemplates", "InstanceStatus"];
    let of_others = ["DescribeCluster", "GetProducts", "GetParameter", "GetInstanceProfile", "ListInstanceProfiles"];
    for action in of_ec2.map(|name| format!("Describe{name}")).into_iter().chain(of_others.map(str::to_owned)) {
        rig.front.ask("inject", json!({"when": {"action": action}, "code": "UnauthorizedOperation", "status": 403}));
    }
    let class = plain_class().set("metadata.name", "narrow").set(
        "spec",
        json!({
            "instanceProfile": rig.get("ec2nodeclass/default")["status"]["instanceProfile"], "amiFamily": "AL2023",
            "amiSelectorTerms": [{"id": rig.front.ask("add_image", json!({"name": "mine"}))}],
            "subnetSelectorTerms": [{"id": rig.front.subnet("a")}],
            "securityGroupSelectorTerms": [{"id": rig.front.group("nodes")}],
        }),
    );
    let cluster = rig.front.ask("cluster", json!({}));
    let flags = [("endpoint", "/apiServerEndpoint"), ("ca-bundle", "/certificateAuthority"), ("cidr", "/cidr")];
    let flags = flags.map(|(flag, field)| format!("--cluster-{flag}={}", cluster.text(field)));
    rig.restart(&flags.each_ref().map(String::as_str));
    let narrow = |types: &[&str]| {
        let eager = json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"});
        with_pool(case("narrow", types, 1), |pool| {
            pool.pod("nodeClassRef.name", "narrow").set("spec.disruption", eager)
        })
    };
    rig.apply(&[&[class], &narrow(&["m5.xlarge"])[..]].concat());
    rig.outcome("narrow", 1).await;
    rig.apply(&narrow(&["m5.large", "m5.xlarge"]));
    let says_why = async || json!(rig.list("NodeClaim").await).to_string().contains("its price is an estimate");
    rig.wait("the node is kept for want of a real price", says_why).await;
    rig.kubectl("delete deployment/narrow nodepool/narrow ec2nodeclass/narrow --timeout=2m");
}
