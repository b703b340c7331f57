//! The real ReplicaSet and disruption controllers play their parts in a surge.

use serde_json::{Value, json};
use tenon::api::keys;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::objects::Object;

const STALL: &str = "sandbox.tenon.sh/stall";

impl Sandbox {
    /// Until `old` is aside and has a successor, which does not start by itself.
    async fn successor_of(&self, old: &Value) -> Value {
        self.until("the pod has a successor", async || {
            let (own, mut others): (Vec<_>, Vec<_>) =
                self.pods("web").await.into_iter().partition(|pod| pod.name() == old.name());
            assert_eq!(own[0]["metadata"]["ownerReferences"][0]["kind"], "ReplicaSet");
            others.pop().filter(|new| !own[0].label(keys::SET_ASIDE).is_empty() && !new.node().is_empty())
        })
        .await
    }

    async fn is_left_alone(&self, old: &Value) {
        self.wait("the pod is its ReplicaSet's only one", async || {
            let is_same = |pod: &Value, field: &str| pod["metadata"][field] == old["metadata"][field];
            matches!(&self.pods("web").await[..], [pod] if ["uid", "labels", "ownerReferences"].iter().all(|it| is_same(pod, it)))
        })
        .await;
    }

    fn let_start(&self, pod: &Value) {
        self.kubectl(&format!("annotate pod {} {STALL}-", pod.name()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lone_replica_is_never_down_through_a_refusal_a_call_off_a_crash_and_a_hand_back() {
    let mut sandbox = Sandbox::start().await;
    let history = History::record(&sandbox).await;
    let web = deployment("web", 1, "1")
        .set("spec.template.metadata.labels.tenon~sh/surge", "true")
        .set("spec.template.metadata.annotations", json!({STALL: "true"}));
    let pool = |version: &str| pool_of(&[S]).set("spec.template.metadata.labels.version", version);
    sandbox.apply(&[class(), pool("1"), web, pdb("web", 0)]);
    sandbox.let_start(&sandbox.until("there is a pod", async || sandbox.pods("web").await.pop()).await);
    let first = sandbox.running("web", 1).await.remove(0);

    sandbox.apply(&[pool("2")]);
    sandbox.event("SurgeRefused", "cannot get resource \"pods\"").await;
    sandbox.grant("surge");
    sandbox.successor_of(&first).await;
    sandbox.kubectl(&format!("annotate node {} {}=true", first.node(), keys::DO_NOT_DISRUPT));
    sandbox.is_left_alone(&first).await;

    sandbox.kubectl(&format!("annotate node {} {}-", first.node(), keys::DO_NOT_DISRUPT));
    sandbox.kubectl(&format!("annotate nodeclaims --all {}-", keys::KEPT_UNTIL));
    let second = sandbox.successor_of(&first).await;
    sandbox.controller = None;
    sandbox.let_start(&second);
    sandbox.running("web", 2).await;
    sandbox.start_controller(&[]);
    sandbox.is_left_alone(&second).await;
    sandbox.wait("the old node has gone", async || sandbox.live_instances() == 1).await;

    sandbox.apply(&[pool("3")]);
    sandbox.successor_of(&second).await;
    sandbox.controller = None;
    sandbox.hand_back();
    sandbox.is_left_alone(&second).await;

    // An HPA or a GitOps tool would have had nothing to notice.
    assert_eq!(sandbox.kubectl("get deployment web -o jsonpath={.metadata.generation}"), "1");
    let mut was_up = false;
    history
        .replay(&sandbox, |state, _| {
            let is_up = state.pods.values().any(|pod| pod.is_running() && pod.has("Ready"));
            assert!(is_up || !was_up, "web was down");
            was_up = is_up;
        })
        .await;
}
