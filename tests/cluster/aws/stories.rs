//! The demo's story and the founding scenarios, with EC2 in place of the simulated cloud.

use serde_json::{Value, json};

use super::rig::Rig;
use crate::fixtures::*;
use crate::harness::{Sandbox, succeeded};
use crate::machines::Nodes;
use crate::objects::Object;
use crate::{reboots, runtimes, sysctls};

#[tokio::test(flavor = "multi_thread")]
async fn the_demos_story() {
    let mut rig = Rig::without_controller(&[]).await;
    rig.restart(&[]);
    // As the first example says, with this account's IDs and instance profile.
    let profile = json!({"InstanceProfileName": "my-node-profile"});
    rig.front.call("iam", "CreateInstanceProfile", profile.clone());
    rig.front.call("iam", "AddRoleToInstanceProfile", profile.set("RoleName", "node"));
    rig.front.ask("add_image", json!({"name": "demo", "ImageId": "ami-0123456789abcdef0"}));
    let ids = [("subnet-0123456789abcdef0", rig.front.subnet("a")), ("sg-0123456789abcdef0", rig.front.group("nodes"))];
    let apply = |name: &str| {
        let text = std::fs::read_to_string(format!("{}/deploy/examples/{name}.yaml", env!("CARGO_MANIFEST_DIR")));
        let text = ids.iter().fold(text.unwrap(), |text, (example, ours)| text.replace(example, ours));
        succeeded(rig.try_kubectl(&["apply", "-f", "-"], &text));
    };
    let all_run_with = async |daemons: usize| {
        rig.running("web", 16).await;
        rig.running("cache", 4).await;
        rig.wait("every daemon runs, and no node is on its way", async || {
            let sets = rig.list("DaemonSet").await;
            let is_whole = |set: &Value| {
                let status = &set["status"];
                status["numberReady"].as_u64() > Some(0) && status["numberReady"] == status["desiredNumberScheduled"]
            };
            let is_settled =
                |claim: &Value| claim.has("Ready") && !claim.has("DisruptionReason") && !claim.is_deleting();
            sets.len() == daemons && sets.iter().all(is_whole) && rig.list("NodeClaim").await.iter().all(is_settled)
        })
        .await;
    };

    ["1-pool", "2-daemons", "3-services"].into_iter().for_each(apply);
    all_run_with(3).await;
    apply("4-runtime");
    let node = rig.running("untrusted", 1).await[0].node().to_owned();
    assert!(rig.node(&node).await["status"]["runtimeHandlers"].to_string().contains("runsc"));
    apply("5-late-daemon");
    rig.event("DaemonRepair", "default/security").await;
    all_run_with(4).await;
    rig.running("web", 16).await;
    rig.one_instance_for_each_claim().await;
    rig.front.assert_well_behaved();
}

/// The sandbox that a scenario is given has the AWS provider, and no controller yet.
async fn through_aws(scenario: impl AsyncFnOnce(Sandbox)) {
    let Rig { sandbox, front } = Rig::without_controller(&["--catalog", CATALOG]).await;
    front.ask("add_image", json!({"name": "ubuntu-eks/k8s"}));
    scenario(sandbox).await;
    assert!(!front.calls("CreateFleet").is_empty());
    front.assert_well_behaved();
}

#[tokio::test(flavor = "multi_thread")]
async fn sysbox_installed_at_boot() {
    through_aws(runtimes::sysbox_from_boot).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sysctls_are_steered() {
    through_aws(async |sandbox| sysctls::steering(sandbox.with_controller(&[])).await).await;
}

mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn sysbox_in_the_image() {
        through_aws(runtimes::sysbox_from_the_image).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn sysbox_from_an_installer() {
        through_aws(runtimes::sysbox_from_a_daemon_set).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn gates_after_restarts() {
        through_aws(async |sandbox| reboots::every_reboot_policy(sandbox.with_controller(&[]), Nodes::Launched).await)
            .await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn sysctls_with_the_webhook_down() {
        through_aws(async |sandbox| sysctls::rejection_storm(sandbox.with_controller(&[]), |pods, _| pods > 600).await)
            .await;
    }
}
