//! Nodes on which a new DaemonSet cannot fit are cured, safely.

use serde_json::json;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::history::History;
use crate::objects::Object;
use crate::safety::{check_safety, one_at_a_time};

/// M nodes with seven 500m replicas each, and a pool that then allows every type.
async fn full_nodes(sandbox: &Sandbox, nodes: u32) {
    let filler = daemon_set("filler", "500m");
    sandbox.apply(&[
        class(),
        one_at_a_time(pool_of(&[M])),
        filler,
        deployment("web", 7 * nodes, "500m"),
        pdb("web", 1),
    ]);
    sandbox.running("web", 7 * nodes as usize).await;
    sandbox.settled(1).await;
    sandbox.kubectl("delete daemonset filler --cascade=foreground");
    sandbox.apply(&[one_at_a_time(pool("default"))]);
    assert_eq!(sandbox.launched_types(), vec![M; nodes as usize]);
}

mod smoke {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_new_daemon_set_gets_onto_every_node() {
        let mut sandbox = Sandbox::start().await;
        let history = History::record(&sandbox).await;
        full_nodes(&sandbox, 3).await;
        sandbox.apply(&[daemon_set("agent", "1")]);
        // A repair in progress must survive the controller.
        sandbox.event("Evicted", "Evicted from").await;
        assert!(sandbox.controller.take().unwrap().signal("TERM").success());
        sandbox.start_controller(&[]);
        sandbox.settled(1).await;
        sandbox.running("web", 21).await;
        assert_eq!(sandbox.live_instances(), sandbox.list("Node").await.len());
        // One pod from each node is enough.
        assert_eq!(check_safety(&sandbox, history, 21).await, 3);
    }
}

/// Edge cases that planner tests decide too.
mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn twenty_late_daemon_sets_cause_one_round_of_replacement() {
        let sandbox = Sandbox::without_controller(&[]).await.with_controller(&["--settle-time=6s"]);
        let history = History::record(&sandbox).await;
        // 3920m and 58 pod slots on each node.
        let pool = one_at_a_time(pool_of(&["m5.xlarge"]));
        sandbox.apply(&[plain_class(), pool, deployment("web", 8, "950m"), pdb("web", 1)]);
        sandbox.running("web", 8).await;
        sandbox.apply(&[daemon_set("first", "500m")]);
        sandbox.settled(1).await;
        sandbox.running("web", 8).await;
        assert_eq!(sandbox.events("Evicted").await.len(), 2);

        let launched = sandbox.instances().len();
        // These leave room for no more than one of a node's three pods, so nodes are replaced, by a larger type.
        sandbox.apply(&[one_at_a_time(pool_of(&["m5.xlarge", "m5.2xlarge"]))]);
        sandbox.apply(&(0..20).map(|index| daemon_set(&format!("late-{index}"), "110m")).collect::<Vec<_>>());
        sandbox.settled(21).await;
        sandbox.running("web", 8).await;
        let instances = sandbox.instances();
        assert!(
            instances.len() > launched && instances[launched..].iter().all(|instance| instance["state"] == "running"),
            "{instances:?}"
        );
        let evictions = check_safety(&sandbox, history, 8).await;
        assert!((2 + 6..=2 + 8).contains(&evictions), "{evictions}");
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn a_daemon_set_that_nothing_can_fit_causes_only_an_event() {
        let sandbox = Sandbox::start().await;
        let history = History::record(&sandbox).await;
        full_nodes(&sandbox, 3).await;
        sandbox.apply(&[daemon_set("agent", "32")]);
        let event = sandbox.event("DaemonTooBig", "it requests cpu 32").await;
        assert_eq!(event["involvedObject"]["kind"], "DaemonSet");

        // A node that comes and goes shows that the settle time has passed, and that the daemon stops nothing.
        sandbox.apply(&[pod("passing", "1")]);
        sandbox.running("passing", 1).await;
        sandbox.kubectl("delete pod passing");
        sandbox.wait("the extra node has gone", async || sandbox.live_instances() == 3).await;
        assert_eq!(sandbox.launched_types(), [M, M, M, S]);
        assert_eq!(check_safety(&sandbox, history, 21).await, 0);
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn repair_waits_for_protected_pods_jobs_and_bare_pods_and_names_them() {
        let sandbox = Sandbox::start().await;
        full_nodes(&sandbox, 1).await;
        let protected = deployment("protected", 1, "10m")
            .set("spec.template.metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
        sandbox.apply(&[protected, job("report", "10m"), pod("bare", "10m")]);
        let mut names = Vec::new();
        for app in ["protected", "report", "bare"] {
            names.push(sandbox.running(app, 1).await[0].name().to_owned());
        }
        sandbox.apply(&[daemon_set("agent", "3")]);
        sandbox.event("DisruptionBlocked", &format!("do-not-disrupt is set on default/{}", names[0])).await;
        sandbox.kubectl(&format!("annotate pod {} karpenter.sh/do-not-disrupt-", names[0]));
        sandbox.event("DisruptionBlocked", &format!("to finish: default/bare, default/{}", names[1])).await;
        sandbox
            .wait("the node takes no more Jobs", async || {
                sandbox.list("Node").await[0]["spec"]["unschedulable"] == true
            })
            .await;
        assert_eq!((sandbox.instances().len(), sandbox.events("Evicted").await.len()), (1, 0));

        sandbox.kubectl(&format!("annotate pod {} bare sandbox.tenon.sh/finish=now", names[1]));
        sandbox.wait("the old node is gone", async || sandbox.instances()[0]["state"] == "terminated").await;
        sandbox.running("web", 7).await;
        sandbox
            .wait("every node has the daemon", async || sandbox.pods("agent").await.iter().all(Object::is_running))
            .await;
    }
}
