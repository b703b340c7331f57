//! A deleted claim is drained in order, and its instance ends last.

use serde_json::json;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::objects::Object;

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_drain_goes_in_waves_waits_for_volumes_and_ends_at_its_deadline() {
        let sandbox = Sandbox::start().await;
        let history = History::record(&sandbox).await;
        let critical = |workload: serde_json::Value| workload.pod("priorityClassName", "system-cluster-critical");
        let daemons = [daemon_set("logs", "0"), critical(daemon_set("network", "0"))];
        sandbox.apply(
            &[[class(), pool("default"), pod("plain", "100m"), critical(pod("dns", "100m"))].as_slice(), &daemons]
                .concat(),
        );
        let node = sandbox.running("plain", 1).await[0].node().to_owned();
        sandbox.settled(2).await;
        let spec = json!({"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": "data"}});
        let attachment = object("storage.k8s.io/v1", "VolumeAttachment", "data").set("spec", spec);
        sandbox.apply(&[attachment]);
        sandbox.kubectl("delete nodeclaims --all --wait=false");
        sandbox.claim_saying("VolumesDetached", "waiting for data to be detached").await;
        assert_eq!(sandbox.live_instances(), 1);
        sandbox.kubectl("delete volumeattachment data");
        sandbox.wait("the claim is gone", async || sandbox.list("NodeClaim").await.is_empty()).await;
        assert_eq!((sandbox.live_instances(), sandbox.list("Node").await.len()), (0, 0));

        let protected =
            pod("protected", "1").set("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
        let guarded = [protected, pod("web", "1")].map(|pod| pod.pod("terminationGracePeriodSeconds", 5));
        let pdb = pdb("web", 0).set("spec.maxUnavailable", json!(null)).set("spec.minAvailable", 1);
        sandbox.apply(&[[pool("default").pod("terminationGracePeriod", "12s"), pdb].as_slice(), &guarded].concat());
        sandbox.running("web", 1).await;
        sandbox.settled(2).await;
        sandbox.kubectl("delete nodeclaims --all --wait=false");
        let claim = sandbox.claim_saying("Drained", "cannot be evicted yet").await;
        let deadline: k8s_openapi::jiff::Timestamp =
            claim.text("/metadata/annotations/karpenter.sh~1nodeclaim-termination-timestamp").parse().unwrap();
        sandbox.wait("the instance is gone", async || sandbox.live_instances() == 0).await;

        let mut order = Vec::new();
        history
            .replay(&sandbox, |state, pod| {
                if state.evicts(pod) && pod.node() == node {
                    order.push(pod.label("app").to_owned());
                } else if state.evicts(pod) && !pod.is_daemon() {
                    let ends: k8s_openapi::jiff::Timestamp = pod.text("/metadata/deletionTimestamp").parse().unwrap();
                    assert!(ends.as_second() >= deadline.as_second() - 1, "{} was deleted before its time", pod.name());
                    order.push("forced".to_owned());
                }
            })
            .await;
        assert_eq!(order, ["plain", "logs", "dns", "network", "forced", "forced"]);
    }
}
