//! A service that is down or absent stops only what needs it.

use serde_json::json;

use super::rig::{ALERT, Rig, case, instance_id, with_class};
use crate::fixtures::*;
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_while_iam_and_ssm_are_down_goes_on_launching() {
    let mut rig = Rig::start(&ALERT).await;
    let before = rig.get("ec2nodeclass/default")["status"].take();
    rig.inject(json!({"when": {"service": "iam"}, "code": "ServiceFailure", "status": 500}));
    rig.inject(json!({"when": {"service": "ssm"}, "hang": true}));
    rig.restart(&ALERT);
    rig.apply(&case("web", &["m5.large"], 1));
    rig.outcome("web", 1).await;
    assert_eq!(rig.get("ec2nodeclass/default")["status"], before);

    // What the status has is of another generation now.
    rig.front.ask("forget_rules", json!({}));
    rig.inject(json!({"when": {"service": "iam"}, "code": "ServiceFailure", "status": 500}));
    rig.apply(&[plain_class().set("spec.role", "node-2")]);
    rig.saying("ec2nodeclass/default", "Ready", "ServiceFailure").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_queue_is_read_while_the_status_poll_hangs() {
    let rig =
        Rig::start(&["--interruption-queue=interruptions", "--status-poll-interval=1s", "--aws-timeout=1h"]).await;
    rig.apply(&case("web", &["m5.large"], 1));
    rig.outcome("web", 1).await;
    rig.inject(json!({"when": {"action": "DescribeInstanceStatus"}, "hang": true}));
    rig.after_calls("ReceiveMessage", 4).await;
    let polls = rig.front.calls("DescribeInstanceStatus").len();
    let claim = rig.claims_of("web").await.remove(0);
    let warning = json!({"source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": {"instance-id": instance_id(&claim)}});
    rig.front.ask("send", json!({"body": warning.to_string()}));
    rig.wait("its claim is deleted", async || rig.claims_of("web").await.iter().all(|it| it.name() != claim.name()))
        .await;
    assert_eq!(rig.front.calls("DescribeInstanceStatus").len(), polls);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_eks_the_endpoint_is_enough_for_a_family_that_needs_no_range() {
    let mut rig = Rig::without_controller(&[]).await;
    rig.inject(json!({"when": {"service": "eks"}, "code": "AccessDeniedException", "status": 403}));
    let endpoint = format!("--cluster-endpoint={}", rig.front.ask("cluster", json!({})).text("/apiServerEndpoint"));
    rig.apply(
        &[
            &with_class("rocket", "m5.large", json!({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}))[..],
            &[plain_class()],
        ]
        .concat(),
    );
    rig.restart(&[&ALERT[..], &[&endpoint]].concat());
    rig.outcome("rocket", 1).await;
    rig.saying("ec2nodeclass/default", "Ready", "pass --cluster-cidr").await;
    rig.heal();
    rig.class_where("default", |class| class.has("Ready")).await;

    // The client's authority is the one that EKS gives, so nothing drifts. One that is added drifts the node.
    let claim = rig.claims_of("rocket").await.remove(0);
    let authority = rig.front.ask("cluster", json!({})).text("/certificateAuthority").to_owned();
    let info = tenon_ec2::user_data::ClusterInfo { certificate_authority: authority.clone(), ..Default::default() };
    assert_eq!(Vec::from_iter(info.authorities()), [claim.text("/metadata/annotations/tenon.sh~1authorities")]);
    rig.front.ask("set_cluster", json!({"certificateAuthority": tenon_aws::authority_bundle(&[b"next".to_vec()])}));
    rig.restart(&["--report-only=all"]);
    rig.saying(&format!("nodeclaim/{}", claim.name()), "Drifted", "certificate authority").await;
}
