//! Whatever EC2 does, the pods end up running and each claim has exactly one instance.

use serde_json::{Value, json};

use super::rig::{Rig, case, instance_id, with_pool, with_spot};
use crate::fixtures::*;
use crate::objects::Object;

/// A case whose claims are identical, so that they make one batch.
fn in_one_zone(name: &str, types: &[&str], pods: u32) -> [Value; 2] {
    with_pool(case(name, types, pods), |pool| pool.requiring(ZONE, "In", &["us-east-1a"]))
}

impl Rig {
    /// Runs a case on m5.large alone.
    async fn survives(&self, name: &str, pods: u32) -> Vec<Value> {
        self.apply(&in_one_zone(name, &["m5.large"], pods));
        self.outcome(name, pods as usize).await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn capacity_and_quota_errors_fall_back_at_once() {
    let rig = Rig::start(&[]).await;
    // m5.2xlarge is too dear to be a stand-in in the same call, so each of these needs a second plan.
    let rows = [
        ("InsufficientInstanceCapacity", "c5.large"),
        ("UnfulfillableCapacity", "c5a.large"),
        ("Unsupported", "c6a.large"),
        ("MaxFleetCountExceeded", "c6i.large"),
        ("ReservationCapacityExceeded", "m5a.large"),
    ];
    for (code, failing) in rows {
        rig.inject(json!({"when": {"fleet": true, "type": failing}, "code": code}));
    }
    rig.apply(&rows.map(|(code, failing)| case(&code.to_lowercase(), &[failing, "m5.2xlarge"], 1)).concat());
    for (code, _) in rows {
        assert_eq!(rig.outcome(&code.to_lowercase(), 1).await[0]["InstanceType"], "m5.2xlarge");
        rig.event("InsufficientCapacity", code).await;
    }
    assert_eq!(rig.front.calls("CreateFleet").len(), 2 * rows.len());

    // The same error as the whole answer.
    let whole = json!({"when": {"action": "CreateFleet"}, "code": rows[0].0, "status": 500, "times": 3});
    rig.inject(whole);
    rig.apply(&in_one_zone("whole", &["c6g.large", "m5.2xlarge"], 1));
    assert_eq!(rig.outcome("whole", 1).await[0]["InstanceType"], "m5.2xlarge");

    // Errors beside instances: the stand-in comes in the same call, and the failure is remembered.
    rig.inject(
        json!({"when": {"fleet": true, "type": "m6a.large"}, "code": "InsufficientInstanceCapacity", "allow": 1}),
    );
    rig.apply(&in_one_zone("partial", &["m6a.large", "m6i.large"], 3));
    let mut types: Vec<String> =
        rig.outcome("partial", 3).await.iter().map(|it| it.text("/InstanceType").into()).collect();
    types.sort();
    assert_eq!(types, ["m6a.large", "m6i.large", "m6i.large"]);
    rig.heal();
    rig.apply(&in_one_zone("remembered", &["m6a.large", "m6i.large"], 1));
    assert_eq!(rig.outcome("remembered", 1).await[0]["InstanceType"], "m6i.large");

    // A quota holds for every larger type of its kind, and in every zone.
    rig.inject(json!({"when": {"fleet": true, "type": "c5.2xlarge"}, "code": "VcpuLimitExceeded"}));
    rig.apply(&case("vcpus", &["c5.2xlarge", "c5.9xlarge", "g5.12xlarge"], 1));
    assert_eq!(rig.outcome("vcpus", 1).await[0]["InstanceType"], "g5.12xlarge");
    rig.event("InsufficientCapacity", "VcpuLimitExceeded").await;

    let spot_rows = [
        ("MaxSpotInstanceCountExceeded", "spot-quota", ["c5.xlarge", "r5.xlarge"]),
        ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", "spot-role", ["r5.large", "r6i.large"]),
    ];
    for (code, name, types) in spot_rows {
        rig.heal();
        rig.inject(json!({"when": {"fleet": true, "capacityType": "spot"}, "code": code, "stop": true}));
        let before = rig.front.calls("CreateFleet").len();
        rig.apply(&with_pool(case(name, &types, 1), with_spot));
        assert_eq!(rig.outcome(name, 1).await[0]["InstanceLifecycle"], Value::Null, "{name}");
        assert_eq!(rig.front.calls("CreateFleet").len(), before + 2, "{name}");
        rig.event("InsufficientCapacity", code).await;
    }

    // The zone's other subnet comes first, and the zone goes only once that is full too.
    let [first, second] = ["a", "a-small"].map(|name| rig.front.subnet(name));
    let fill = |subnet: &str| {
        rig.inject(json!({"when": {"fleet": true, "subnet": subnet}, "code": "InsufficientFreeAddressesInSubnet"}));
    };
    fill(&first);
    rig.apply(&in_one_zone("subnet", &["m5.large"], 1));
    assert_eq!(rig.outcome("subnet", 1).await[0]["SubnetId"], second);
    fill(&second);
    rig.apply(&in_one_zone("zone", &["m5.large"], 1));
    rig.event("NoNodeFits", "capacity").await;
    rig.apply(&case("zone", &["m5.large"], 1));
    assert_ne!(rig.outcome("zone", 1).await[0]["Placement"]["AvailabilityZone"], "us-east-1a");
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_that_are_not_about_capacity_are_reported_and_retried() {
    let rig = Rig::start(&[]).await;
    let rows = [
        ("UnauthorizedOperation", 403, "c5.large"),
        ("InvalidAMIID.Unavailable", 400, "c5a.large"),
        ("PendingVerification", 400, "c6a.large"),
        ("InternalError", 500, "c6i.large"),
        ("RequestLimitExceeded", 503, "m5a.large"),
    ];
    // Inside a 200 each spends the token. Nothing is avoided, so the only type there is gets launched.
    for (code, _, only) in rows {
        rig.inject(json!({"when": {"fleet": true, "type": only}, "code": code, "times": 1, "stop": true}));
    }
    rig.apply(&rows.map(|(_, _, only)| case(&only.replace('.', "-"), &[only], 2)).concat());
    for (code, _, only) in rows {
        rig.outcome(&only.replace('.', "-"), 2).await;
        rig.event("LaunchRefused", code).await;
    }
    // As the whole answer, one after another, and more often than the SDK retries.
    for (code, status, _) in rows {
        let times = if status >= 500 { 3 } else { 1 };
        rig.inject(json!({"when": {"action": "CreateFleet"}, "code": code, "status": status, "times": times}));
    }
    rig.survives("whole", 2).await;
    rig.event("LaunchRefused", "UnauthorizedOperation: injected").await;
    rig.event("LaunchUnconfirmed", "InternalError").await;
    rig.front.assert_well_behaved();

    rig.front.ask("empty_bucket", json!({"action": "CreateFleet", "debt": 1000}));
    rig.apply(&case("throttled", &["m5.large"], 2));
    rig.event("LaunchUnconfirmed", "Request limit exceeded").await;
    rig.heal();
    rig.outcome("throttled", 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn lost_replies_and_late_resources_launch_nothing_twice() {
    let flags = ["--aws-timeout=5s", "--template-lifetime=1h", "--report-only=Drifted"];
    let mut rig = Rig::start(&flags).await;
    // The instances stay hidden, so only the token can prevent a second launch.
    rig.front.ask("delay", json!({"instance": 600, "pending": 600}));
    rig.inject(json!({"when": {"action": "CreateFleet"}, "drop": true, "times": 3}));
    rig.survives("dropped", 3).await;
    rig.event("LaunchUnconfirmed", "CreateFleet").await;
    rig.inject(json!({"when": {"action": "CreateFleet"}, "hang": true, "times": 1}));
    rig.survives("hung", 2).await;

    // A crash, after which the class has changed, so that the call cannot be repeated as it was.
    rig.inject(json!({"when": {"action": "CreateFleet"}, "hang": true}));
    rig.apply(&in_one_zone("crashed", &["m5.large"], 3));
    rig.wait("EC2 has launched them", async || rig.front.list("instances").len() == 8).await;
    rig.sandbox.controller = None;
    rig.front.ask("forget_rules", json!({}));
    rig.apply(&[plain_class().set("spec.context", "changed")]);
    rig.restart(&flags);
    rig.wait_for_code("CreateFleet", "IdempotentParameterMismatch").await;
    rig.heal();
    rig.outcome("crashed", 3).await;

    rig.inject(json!({"when": {"fleet": true}, "allow": 1, "stop": true, "times": 1}));
    rig.survives("short", 3).await;
    rig.inject(json!({"when": {"fleet": true}, "allow": 2, "noEcho": true, "times": 1}));
    let before = rig.survives("no-echo", 2).await;

    // The same request as before, whose template has gone behind the controller's back.
    rig.front.ask("lose_templates", json!({}));
    rig.kubectl("scale deployment no-echo --replicas=3");
    assert_eq!(rig.outcome("no-echo", 3).await[2]["Template"], before[0]["Template"]);

    rig.front.ask("delay", json!({"template": 600, "profile": 1200}));
    let class = plain_class().set("metadata.name", "late");
    rig.apply(
        &[&with_pool(case("late", &["m5.large"], 1), |pool| pool.pod("nodeClassRef.name", "late"))[..], &[class]]
            .concat(),
    );
    rig.wait_for_code("CreateLaunchTemplate", "InvalidLaunchTemplateName.AlreadyExistsException").await;
    rig.front.ask("advance", json!({"seconds": 600}));
    rig.event("LaunchRefused", "Invalid IAM Instance Profile name").await;
    rig.heal();
    rig.outcome("late", 1).await;

    // One protected instance fails a merged termination, and must not keep the others running.
    let doomed: Vec<String> = rig.outcome("dropped", 3).await.iter().map(|it| it.text("/InstanceId").into()).collect();
    let claims_left = async || {
        let claims = rig.list("NodeClaim").await;
        claims.iter().filter(|claim| doomed.iter().any(|id| id == instance_id(claim))).count()
    };
    rig.front.ask("protect", json!({"instance": doomed[0]}));
    rig.front.ask("delay", json!({"shutting-down": 600}));
    rig.kubectl("delete deployment dropped");
    rig.kubectl("delete nodeclaims -l karpenter.sh/nodepool=dropped --wait=false");
    let states = || doomed.iter().map(|id| rig.front.state(id)).collect::<Vec<_>>();
    rig.wait("two are shutting down", async || states() == ["running", "shutting-down", "shutting-down"]).await;
    assert_eq!(claims_left().await, 3, "a claim outlasts its instance");
    rig.heal();
    rig.wait("their claims are gone", async || claims_left().await == 0).await;
    assert_eq!(states(), ["terminated"; 3]);
    rig.front.assert_well_behaved();
}
