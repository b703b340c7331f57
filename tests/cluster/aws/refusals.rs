//! What EC2's refusals mean, how far they reach, and which of them a dry run finds first.

use serde_json::{Value, json};

use super::rig::{ALERT, Rig, case, instance_id, named, with_class, with_pool, with_spot};
use crate::objects::Object;

fn small_disk() -> Value {
    json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "8Gi"}}]})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_is_shown_as_what_it_is_and_reaches_no_other_class() {
    let rig = Rig::start(&["--disable-dry-run"]).await;
    let subnets = |name: &str| json!({"subnetSelectorTerms": [{"tags": {"Name": name}}]});
    rig.inject(json!({"when": {"fleet": true, "subnet": rig.front.subnet("a-small")}, "code": "InsufficientFreeAddressesInSubnet"}));
    rig.apply(&with_class("full", "m5.large", subnets("a-small")));
    rig.event("NoNodeFits", "its subnets in us-east-1a have no free addresses").await;
    rig.apply(&with_class("roomy", "m5.large", subnets("a")));
    rig.outcome("roomy", 1).await;

    rig.apply(&with_class("small", "c5.large", small_disk()));
    rig.event("LaunchRefused", "InvalidBlockDeviceMapping").await;
    rig.event("NoNodeFits", "smaller than snapshot").await;
    rig.apply(&case("sound", &["c5.large"], 1));
    rig.outcome("sound", 1).await;

    rig.inject(json!({"when": {"fleet": true, "capacityType": "spot"}, "code": "InvalidFleetConfiguration"}));
    rig.apply(&with_pool(case("fallback", &["m6i.large"], 1), with_spot));
    assert!(rig.outcome("fallback", 1).await[0]["InstanceLifecycle"].is_null());

    // The first attempt is still at work, and its instance does not show.
    rig.front.ask("delay", json!({"instance": 600}));
    rig.inject(json!({"when": {"action": "CreateFleet"}, "drop": true, "times": 1}));
    rig.inject(json!({"when": {"action": "CreateFleet"}, "code": "IdempotentCallInProgress", "times": 1}));
    rig.apply(&case("slow", &["m5a.large"], 1));
    rig.outcome("slow", 1).await;
    rig.event("LaunchUnconfirmed", "IdempotentCallInProgress").await;
    assert_eq!(rig.front.calls("CreateFleet dry run").len(), 0);
    rig.front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_claim_of_an_instance_that_ec2_has_forgotten_can_be_deleted() {
    let mut rig = Rig::start(&[]).await;
    rig.apply(&case("web", &["m5.large"], 1));
    rig.outcome("web", 1).await;
    rig.sandbox.controller = None;
    rig.kubectl("delete deployment web");
    let mut claim = rig.claims_of("web").await.remove(0);
    for verb in ["terminate", "forget"] {
        rig.front.ask(verb, json!({"instance": instance_id(&claim)}));
    }
    let conditions = claim["status"]["conditions"].as_array_mut().unwrap();
    conditions.iter_mut().for_each(|condition| condition["lastTransitionTime"] = json!("2026-01-01T00:00:00Z"));
    rig.patch(&format!("nodeclaim/{}", claim.name()), &["--subresource=status"], json!({"status": claim["status"]}));
    rig.restart(&ALERT);
    rig.wait("the claim and the Node have gone", async || rig.get("nodeclaims,nodes").items("/items").is_empty()).await;
    rig.wait_for_code("TerminateInstances", "UnauthorizedOperation").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dry_run_finds_a_mistake_before_any_launch() {
    let rig = Rig::start(&ALERT).await;
    let fails = async |name: &str, fields: Value, reason: &str| {
        rig.apply(&[named(name, fields)]);
        let class = rig.class_where(name, |class| class.condition("Ready").is_some()).await;
        assert_eq!(class.condition("ValidationSucceeded").unwrap()["reason"], reason, "{class}");
        assert!(!class.has("Ready"));
    };
    fails("disk", small_disk(), "DryRunRefused").await;
    fails("profile", json!({"role": null, "instanceProfile": "missing"}), "InstanceProfileNotFound").await;
    fails("data", json!({"userData": "#".repeat(16_300)}), "UserDataSizeLimitExceeded").await;
    rig.kubectl("delete ec2nodeclass disk profile data");
    for (action, reason) in [
        ("CreateLaunchTemplate", "CreateLaunchTemplateAuthCheckFailed"),
        ("CreateFleet dry run", "CreateFleetAuthCheckFailed"),
        ("RunInstances dry run", "RunInstancesAuthCheckFailed"),
    ] {
        rig.inject(json!({"when": {"action": action}, "code": "UnauthorizedOperation", "status": 403}));
        fails(&reason.to_lowercase(), json!({}), reason).await;
        rig.heal();
        rig.class_where(&reason.to_lowercase(), |class| class.has("Ready")).await;
    }
    // One subnet that passes is enough, and an outage is no verdict.
    rig.inject(
        json!({"when": {"action": "RunInstances dry run"}, "code": "UnauthorizedOperation", "status": 403, "times": 2}),
    );
    rig.apply(&[named("partly", json!({}))]);
    assert!(rig.class_where("partly", |class| class.condition("Ready").is_some()).await.has("Ready"));
    assert_eq!((rig.front.list("templates").len(), rig.front.list("instances").len()), (0, 0));
    rig.inject(json!({"when": {"action": "CreateFleet dry run"}, "code": "InternalError", "status": 500}));
    rig.apply(&with_class("unsure", "m5.large", json!({})));
    rig.outcome("unsure", 1).await;
    rig.front.assert_well_behaved();
}
