//! Drift, expiry and interruption replace nodes, with the new capacity first.

use serde_json::json;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::machines::Nodes;
use crate::objects::Object;
use crate::safety::{check_safety, one_at_a_time};

#[tokio::test(flavor = "multi_thread")]
async fn edits_to_a_pool_a_class_and_a_profile_roll_the_nodes_once() {
    let sandbox = Sandbox::start().await;
    let history = History::record(&sandbox).await;
    let pool = one_at_a_time(pool_of(&[S]));
    sandbox.apply(&[class(), pool.clone(), deployment("web", 4, "1"), pdb("web", 1)]);
    sandbox.running("web", 4).await;
    let profile = |name: &str| Nodes::Launched.profile(json!({"unsafeSysctls": [name]}));
    let rounds = [
        (
            vec![
                profile("net.*"),
                pool.set("spec.template.metadata.labels.team", "a"),
                class().set("spec.tags.team", "a"),
            ],
            "NodePool default has changed",
        ),
        (vec![profile("kernel.shm*")], "sysctls of its NodeProfile have changed"),
    ];
    for (round, (edits, why)) in rounds.into_iter().enumerate() {
        sandbox.apply(&edits);
        sandbox.event("Drifted", why).await;
        let is_rolled = async || {
            sandbox.instances().iter().filter(|instance| instance["state"] == "terminated").count() == 2 * (round + 1)
        };
        sandbox.wait("both nodes are replaced", is_rolled).await;
        sandbox.settled(0).await;
        assert!(
            sandbox.list("NodeClaim").await.iter().all(|claim| !claim.has("Drifted") && claim.label("team") == "a")
        );
    }
    assert_eq!((sandbox.instances().len(), check_safety(&sandbox, history, 4).await), (6, 8));
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn an_interruption_launches_the_replacement_at_the_notice_whatever_the_budget() {
        let sandbox = Sandbox::start().await;
        let frozen = pool_of(&[S]).set("spec.disruption.budgets", json!([{"nodes": "0"}]));
        sandbox.apply(&[class(), frozen, deployment("web", 2, "1"), pdb("web", 0)]);
        let node = sandbox.running("web", 2).await[0].node().to_owned();
        let zone = sandbox.node(&node).await.label(ZONE).to_owned();
        sandbox.cloud(&["interrupt", &node, "--notice=1h"]);
        sandbox.event("SpotInterrupted", "").await;
        sandbox
            .wait("the replacement is Ready", async || {
                sandbox.list("NodeClaim").await.iter().filter(|claim| claim.has("Ready")).count() == 2
            })
            .await;
        assert_ne!(sandbox.instances()[1]["zone"], zone);
        assert!(sandbox.pods("web").await.iter().all(|pod| pod.node() == node && pod.is_running()));

        // The PDB holds to the end.
        sandbox.cloud(&["interrupt", &node, "--notice=0s"]);
        sandbox
            .wait("web has moved", async || {
                sandbox.pods("web").await.iter().filter(|pod| pod.node() != node && pod.is_running()).count() == 2
            })
            .await;
        assert_eq!((sandbox.instances().len(), sandbox.live_instances()), (2, 1));
    }
}

/// Edge cases that planner tests decide too.
mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn an_expired_node_waits_for_its_blocker_and_launches_nothing_meanwhile() {
        let sandbox = Sandbox::start().await;
        let protected = deployment("protected", 1, "1500m")
            .set("spec.template.metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
        sandbox.apply(&[
            class(),
            pool_of(&[S]).pod("expireAfter", "15s"),
            pdb("web", 0),
            deployment("web", 1, "1500m"),
            protected,
        ]);
        let (web, protected) =
            (sandbox.running("web", 1).await.remove(0), sandbox.running("protected", 1).await.remove(0));
        for pod in [&web, &protected] {
            sandbox.node_where(pod.node(), "has expired", |node| node.hold() == "Retiring").await;
        }
        sandbox.claim_saying("DisruptionBlocked", "PDB default/web allows no disruption").await;
        sandbox.claim_saying("DisruptionBlocked", "do-not-disrupt is set on default/protected").await;
        assert_eq!((sandbox.instances().len(), sandbox.events("Evicted").await.len()), (2, 0));

        sandbox.apply(&[pool_of(&[S]), pdb("web", 1)]);
        sandbox.kubectl(&format!("annotate pod {} karpenter.sh/do-not-disrupt-", protected.name()));
        sandbox
            .wait("the old instances are gone", async || {
                sandbox.instances()[..2].iter().all(|instance| instance["state"] == "terminated")
            })
            .await;
        sandbox.settled(0).await;
        assert_eq!((sandbox.instances().len(), sandbox.events("Expired").await.len()), (4, 2));
    }
}
