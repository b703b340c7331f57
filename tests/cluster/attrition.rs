//! The real ReplicaSet controller and scheduler empty the node that Tenon has chosen.

use std::collections::BTreeSet;

use serde_json::Value;
use tenon::api::keys;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::objects::Object;

fn cost(pod: &Value) -> Option<i32> {
    pod["metadata"]["annotations"][keys::DELETION_COST].as_str()?.parse().ok()
}

impl Sandbox {
    async fn scale_web(&self, replicas: usize) -> Vec<Value> {
        self.kubectl(&format!("scale deployment web --replicas={replicas}"));
        self.wait("web has its replicas", async || self.pods("web").await.len() == replicas).await;
        self.running("web", replicas).await
    }

    async fn costs(&self) -> Vec<i32> {
        self.pods("web").await.iter().filter_map(cost).collect()
    }

    async fn spare_nodes(&self) -> Vec<String> {
        let is_tainted = |node: &Value| node.has_taint(keys::SPARE) || node.has_taint(keys::NEARLY_EMPTY);
        let nodes = self.list("Node").await.into_iter().filter(is_tainted);
        nodes.map(|node| node.name().to_owned()).collect()
    }

    /// Until a third of the pods have a cost, and the lowest are those of one whole node.
    async fn first_in_line(&self) -> String {
        self.until("one node's pods are to go first", async || {
            let mut pods = self.pods("web").await;
            pods.sort_by_key(|pod| cost(pod).unwrap_or(0));
            let (own, others): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.node() == pods[0].node());
            let is_first = cost(own.last()?)? < cost(others[0]).unwrap_or(0);
            (is_first && pods.iter().filter_map(cost).count() == pods.len().div_ceil(3)).then(|| own[0].node().into())
        })
        .await
    }
}

async fn three_full_nodes_whose_demand_has_shifted() -> Sandbox {
    let sandbox = Sandbox::start().await;
    let pool = pool_of(&[M]).requiring(ZONE, "In", &["us-east-1a"]).set("spec.disruption.consolidateAfter", "1h");
    sandbox.apply(&[class(), pool, deployment("web", 24, "500m")]);
    sandbox.running("web", 24).await;
    sandbox
        .wait("demand has been seen to shift", async || {
            // Whichever count it first saw, one of these is a shift away.
            for replicas in [21, 24] {
                sandbox.scale_web(replicas).await;
            }
            !sandbox.costs().await.is_empty()
        })
        .await;
    sandbox
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_node_is_spare_only_while_demand_falls() {
    let sandbox = three_full_nodes_whose_demand_has_shifted().await;
    let falls = async || {
        sandbox.scale_web(16).await;
        sandbox.scale_web(14).await;
        sandbox.spare_nodes().await.len() == 2
    };
    sandbox.wait("two nodes are spare", falls).await;
    // No object changes when the fall is over.
    sandbox.wait("one node is spare", async || sandbox.spare_nodes().await.len() == 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_empties_with_no_eviction_and_the_users_costs_and_the_hand_back_win() {
    let mut sandbox = three_full_nodes_whose_demand_has_shifted().await;
    sandbox.scale_web(22).await;
    let doomed = sandbox.first_in_line().await;
    let homes = |pods: Vec<Value>| pods.iter().map(|pod| pod.node().to_owned()).collect::<BTreeSet<String>>();
    let kept = homes(sandbox.scale_web(14).await);
    assert!(kept.len() == 2 && !kept.contains(&doomed), "{doomed} is among {kept:?}");

    sandbox.wait("the next pods have their costs", async || sandbox.costs().await.len() == 5).await;

    // A restart forgets the fall, which would make the next node spare too.
    sandbox.controller = None;
    for node in sandbox.spare_nodes().await {
        sandbox.kubectl(&format!(r#"patch node {node} -p {{"spec":{{"taints":null}}}}"#));
    }
    sandbox.start_controller(&[]);
    sandbox.wait("the node is spare", async || sandbox.spare_nodes().await == [doomed.as_str()]).await;

    // New pods go to the fuller nodes, and to the spare one only when those have no room.
    assert_eq!(homes(sandbox.scale_web(16).await), kept);
    let pods = sandbox.scale_web(17).await;
    assert_eq!((sandbox.instances().len(), sandbox.events("Evicted").await.len()), (3, 0));

    let annotate = |what: &str| sandbox.kubectl(&format!("annotate --overwrite pod {} {what}", pods[0].name()));
    annotate(&format!("{}=5", keys::DELETION_COST));
    sandbox.wait("only the user's cost is left", async || sandbox.costs().await == [5]).await;
    annotate(&format!("{}-", keys::DELETION_COST));
    // With no mark left, this process begins again only once it has seen demand shift.
    let shifts = async || {
        for replicas in [2, 0] {
            sandbox.apply(&[deployment("other", replicas, "500m")]);
            sandbox.wait("it has its replicas", async || sandbox.pods("other").await.len() == replicas as usize).await;
            sandbox.running("other", replicas as usize).await;
        }
        !sandbox.costs().await.is_empty()
    };
    sandbox.wait("demand has been seen to shift", shifts).await;
    sandbox.first_in_line().await;
    sandbox.scale_web(15).await;
    sandbox.wait("the node is spare again", async || sandbox.spare_nodes().await.contains(&doomed)).await;

    sandbox.controller = None;
    let pods = sandbox.pods("web").await;
    assert!(pods.iter().filter_map(cost).count() > 1);
    sandbox.kubectl(&format!("annotate --overwrite pod {} {}=9", pods[0].name(), keys::DELETION_COST));
    sandbox.hand_back();
    let is_tainted = |node: &Value| keys::ATTRITION_TAINTS.iter().any(|key| node.has_taint(key));
    assert_eq!((sandbox.costs().await, sandbox.list("Node").await.iter().any(is_tainted)), (vec![9], false));
}
