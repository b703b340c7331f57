//! Where the rehearsal's scheduler sends a pod that has rules about others.

use std::ops::ControlFlow;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_planner::Config;
use tenon_replay::{Delays, rehearse};

use crate::fixtures::*;
use crate::world::*;

/// The nodes that the waiting pods end on. From the emptiest, those are c, b, a and d. Only c and d are in zone b.
fn homes(resident: Value, waiting: &[Value]) -> String {
    let in_b = |node| {
        (0..2).fold(node, |node, at| {
            let mut node: Vec<Value> = node;
            node[at]["metadata"]["labels"][ZONE] = json!("us-east-1b");
            node
        })
    };
    let nodes =
        [loaded("a", L, &["5"]), loaded("b", L, &["3"]), in_b(loaded("c", L, &["1"])), in_b(loaded("d", L, &["7"]))];
    let pool = pool("default").set("spec.disruption.consolidateAfter", "Never");
    let cluster = cluster(&[vec![pool, resident], nodes.concat()].concat(), waiting);
    let delays = Delays { boot: Duration::from_secs(1), pod_start: Duration::ZERO };
    let after = rehearse(cluster, now(), &Config::new(UNHURRIED), delays, |_| ControlFlow::Continue(())).unwrap().after;
    let pods = after.nodes.iter().flat_map(|node| &node.pods).filter(|pod| pod.name.starts_with("new"));
    let mut homes = Vec::from_iter(pods.map(|pod| pod.node.clone().unwrap()));
    homes.sort();
    homes.join(" ")
}

fn db(node: &str) -> Value {
    owned_by(replica("db", "100m", node), "ReplicaSet", "db").set("metadata.labels.app", "db").set("metadata.uid", "db")
}

fn new(name: &str) -> Value {
    pod(name, "200m").set("metadata.labels.app", "new")
}

fn spreading(pod: Value, app: &str) -> Value {
    pod.pod("topologySpreadConstraints", json!([spread(app, ZONE, 1)]))
}

#[test]
fn a_pod_goes_to_the_emptiest_node_that_its_rules_allow() {
    let home = |db_node: &str, pod: Value| homes(db(db_node), &[pod]);
    assert_eq!(home("c", new("new")), "c");
    assert_eq!([HOSTNAME, ZONE].map(|key| home("d", apart(new("new"), term("db", key)))), ["c", "b"]);
    assert_eq!([HOSTNAME, ZONE].map(|key| home("a", together(new("new"), term("db", key)))), ["a", "b"]);
    assert_eq!(home("a", together(new("new"), term("new", ZONE))), "c");
    assert_eq!(home("d", spreading(new("new"), "db")), "c");
    assert_eq!(home("d", spreading(new("new").set("metadata.labels.app", "db"), "db")), "b");
}

#[test]
fn the_rules_and_ports_of_pods_that_run_keep_it_away_too() {
    assert_eq!([HOSTNAME, ZONE].map(|key| homes(apart(db("d"), term("new", key)), &[new("new")])), ["c", "b"]);
    let listening = |pod: Value| pod.set("spec.containers.0.ports", json!([{"containerPort": 80, "hostPort": 80}]));
    assert_eq!(homes(listening(db("c")), &[listening(new("new"))]), "b");
}

#[test]
fn pods_that_are_bound_together_count_each_other() {
    let three = |rule: fn(Value) -> Value| homes(db("d"), &["new-1", "new-2", "new-3"].map(|name| rule(new(name))));
    assert_eq!(three(|pod| pod), "c c c");
    assert_eq!(three(|pod| apart(pod, term("new", HOSTNAME))), "a b c");
    assert_eq!(three(|pod| spreading(pod, "new")), "b c c");
    let follower = together(new("new-1").set("metadata.labels.app", "follower"), term("new", HOSTNAME));
    assert_eq!(homes(db("a"), &[follower, together(new("new-2"), term("db", HOSTNAME))]), "a a");
}

#[test]
fn only_a_sibling_that_runs_counts_for_the_default_spread() {
    let home = |sibling: Value| homes(sibling, &[owned_by(new("new"), "ReplicaSet", "db")]);
    assert_eq!(home(db("c")), "b");
    assert_eq!(["Succeeded", "Failed"].map(|phase| home(db("c").set("status.phase", phase))), ["c", "c"]);
    assert_eq!(home(db("c").set("metadata.deletionTimestamp", now().to_string())), "c");
}
