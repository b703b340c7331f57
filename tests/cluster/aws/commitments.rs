//! From the account's Savings Plans and Reserved Instances to what is launched.

use serde_json::{Value, json};

use super::rig::{Rig, case, with_pool, with_spot};
use crate::fixtures::*;
use crate::harness::succeeded;
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn the_accounts_commitments_are_filled_before_spot_is_bought() {
    let rig = Rig::start(&[]).await;
    let plan = |id: &str, kind: &str, state: &str| {
        let rates = json!({"m5.large": "0.06", "m5.xlarge": "0.12"});
        json!({"savingsPlanId": id, "savingsPlanType": kind, "state": state, "commitment": "0.12000000", "end": "2099-01-01T00:00:00.000Z", "rates": rates})
    };
    let plans = [
        plan("a1", "Compute", "active"),
        plan("b2", "Compute", "retired"),
        plan("c3", "EC2Instance", "active").set("region", "eu-west-1"),
    ];
    let reserved = json!({
        "ReservedInstancesId": "d4", "State": "active", "InstanceType": "m5.large", "InstanceCount": 1, "Duration": 31_536_000,
        "FixedPrice": 87.6, "RecurringCharges": [{"Amount": 0.04, "Frequency": "Hourly"}], "ProductDescription": "Linux/UNIX",
        "Scope": "Availability Zone", "AvailabilityZone": "us-east-1c", "End": "2099-01-01T00:00:00Z",
    });
    rig.front.ask(
        "commit",
        json!({"plans": plans, "reserved": [reserved, reserved.clone().set("ProductDescription", "Windows")]}),
    );
    for action in
        ["ec2:DescribeReservedInstances", "savingsplans:DescribeSavingsPlans", "savingsplans:DescribeSavingsPlanRates"]
    {
        rig.front.ask("allow", json!({"action": action}));
    }
    let found: Value = serde_json::from_str(&succeeded(rig.tenon(&["catalog", "--commitments"]))).unwrap();
    assert_eq!(found.items("/items").iter().map(Object::name).collect::<Vec<_>>(), ["reserved-d4", "savings-plan-a1"]);
    assert_eq!(found["items"][0]["spec"]["rates"], json!({"m5.large": 0.05}));

    rig.apply(&[found.items("/items"), &[discount("senseless", json!({"percent": 120}))]].concat());
    rig.saying("discount/senseless", "Ready", "spec.percent").await;
    rig.apply(&with_pool(case("web", &["m5.large"], 5), with_spot));
    let instances = rig.outcome("web", 5).await;
    assert_eq!(instances.iter().filter(|instance| instance["InstanceLifecycle"] == "spot").count(), 2);
    let used = || rig.kubectl("get discount reserved-d4 savings-plan-a1 -o jsonpath={.items[*].status.used}");
    rig.wait("both are used up", async || used() == "1 of 1 instances $0.1200 of $0.1200 an hour").await;
    assert!(succeeded(rig.tenon(&["plan"])).contains("Discount reserved-d4: 1 of 1 instances is used today"));

    rig.patch("discount/savings-plan-a1", &[], json!({"spec": {"ends": "2026-01-01T00:00:00Z"}}));
    rig.saying("discount/savings-plan-a1", "Ready", "it ended at").await;
    rig.front.assert_well_behaved();
}
