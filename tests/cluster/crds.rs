//! The generated CRDs, as a real API server enforces them.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::{Sandbox, succeeded};

#[tokio::test(flavor = "multi_thread")]
async fn defaults_are_filled_in_and_mistakes_are_refused() {
    let sandbox = Sandbox::without_controller(&[]).await;
    let send = |object: &Value| {
        sandbox.try_kubectl(&["apply", "--dry-run=server", "-o", "json", "-f", "-"], &object.to_string())
    };
    let stored = |object: &Value| serde_json::from_str::<Value>(&succeeded(send(object))).unwrap()["spec"].take();

    let mut bare = pool("default");
    bare["spec"].as_object_mut().unwrap().remove("disruption");
    bare["spec"]["template"]["spec"].as_object_mut().unwrap().remove("expireAfter");
    let disruption = json!({"consolidateAfter": "0s", "consolidationPolicy": "WhenEmptyOrUnderutilized", "budgets": [{"nodes": "10%"}]});
    assert_eq!(
        (&stored(&bare)["disruption"], &stored(&bare)["template"]["spec"]["expireAfter"]),
        (&disruption, &json!("720h"))
    );
    assert_eq!(stored(&plain_class())["metadataOptions"]["httpTokens"], "required");
    let profile = stored(&profile("default", "gvisor"));
    assert_eq!((&profile["onReboot"], &profile["daemonRepair"]), (&json!("Hold"), &json!("Enabled")));

    let claim =
        object("karpenter.sh/v1", "NodeClaim", "a").set("spec", pool("default")["spec"]["template"]["spec"].clone());
    sandbox.apply(&[pool("default"), claim.clone()]);
    let mistakes = [
        (pool("a").requiring("team", "In", &[]), "In needs at least one value"),
        (pool("a").requiring("rank", "Gt", &["1", "2"]), "need one whole number"),
        (pool("a").requiring("karpenter.sh/made-up", "Exists", &[]), "only well-known keys"),
        (pool("a").requiring("karpenter.sh/nodepool", "Exists", &[]), "cannot be required"),
        (
            pool("a").set("spec.template.metadata.labels", json!({"karpenter.k8s.aws/made-up": "x"})),
            "only well-known keys",
        ),
        (pool("a").set("spec.disruption.budgets", json!([{"nodes": "1", "schedule": "@daily"}])), "come together"),
        (pool("a").set("spec.replicas", 1).set("spec.weight", 1), "cannot have a weight"),
        (pool("a").set("spec.limits.cpu", "lots"), "spec.limits.cpu"),
        (pool("default").set("spec.replicas", 1), "cannot be added or removed"),
        (claim.set("spec.expireAfter", "1h"), "cannot change"),
        (plain_class().set("spec.instanceProfile", "both"), "exactly one of role and instanceProfile"),
        (plain_class().set("spec.amiFamily", "AL2"), "the alias's family"),
        (plain_class().set("spec.amiSelectorTerms", json!([{"id": "ami-1"}])), "amiFamily is required"),
        (
            plain_class().set("spec.subnetSelectorTerms", json!([{"id": "subnet-1", "tags": {"a": "b"}}])),
            "stands alone",
        ),
        (plain_class().set("spec.tags", json!({"karpenter.sh/nodepool": "x"})), "reserved"),
        (
            plain_class().set("spec.kubelet.evictionSoft", json!({"memory.available": "5%"})),
            "needs an evictionSoftGracePeriod",
        ),
        (object("tenon.sh/v1alpha1", "NodeProfile", "a").set("spec.onReboot", "Hold"), "set nodePools or nodeSelector"),
    ];
    for (object, expected) in mistakes {
        let refusal = String::from_utf8(send(&object).stderr).unwrap();
        assert!(refusal.contains(expected), "{object} gave {refusal:?}");
    }
}
