//! Where Kubernetes has only words for something, Tenon reads the real ones rightly.

use serde_json::json;
use tenon_model::SchedulerRefusal;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::objects::Object;

#[tokio::test(flavor = "multi_thread")]
async fn the_schedulers_refusals_are_told_apart() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let [open, tainted] = [sandbox.join(&[]).await, sandbox.join(&[]).await];
    sandbox.kubectl(&format!("taint node {tainted} reserved:NoSchedule"));
    let full = object("v1", "Node", "full").set("status.allocatable", json!({"cpu": "1", "pods": "0"}));
    let port = json!([{"containerPort": 80, "hostPort": 80}]);
    let holder = pod("holder", "0").pod("containers.0.ports", port.clone()).pod("nodeName", open.as_str());
    sandbox.apply(&[full.clone(), holder]);
    sandbox.kubectl(&format!("patch node full --subresource=status --type=merge -p {full}"));
    sandbox.running("holder", 1).await;

    let cases = [
        (pod("large", "100"), open.as_str(), SchedulerRefusal::NoRoom),
        (tolerant(pod("extra", "0")), "full", SchedulerRefusal::NoRoom),
        (pod("intolerant", "0"), &tainted, SchedulerRefusal::Taint),
        (pod("rival", "100").pod("containers.0.ports", port), &open, SchedulerRefusal::Unknown),
    ];
    for (pod, node, expected) in cases {
        // As the DaemonSet controller pins its pods.
        let pin = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        let name = pod.name().to_owned();
        sandbox.apply(&[pod.pod(&format!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"), pin)]);
        sandbox.unschedulable(&name, 1).await;
        let refused = sandbox.pods(&name).await.remove(0);
        let words = refused.condition("PodScheduled").unwrap().text("/message");
        assert_eq!(SchedulerRefusal::parse(words), expected, "{words}");
    }
}
