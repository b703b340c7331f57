//! A dump of a running cluster, for the commands that judge one.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::world::*;

pub const ODD: &str = "=1+1\",<script>document.title='run'</script>\u{1b}[31m&amp;é";

fn of_team(mut objects: Vec<Value>, namespace: &str, team: &str) -> Vec<Value> {
    for pod in &mut objects[2..] {
        *pod = pod.take().set("metadata.namespace", namespace).set("metadata.labels.team", team);
    }
    objects
}

/// Of $23 an hour, $8 is a node that can go, $12 nodes that are kept and could be smaller, and $1 in no pool.
pub fn estate() -> Vec<Value> {
    let ledger = of_team(loaded("ledger", L, &["1"]), "payments", "money");
    let etl = edited(
        of_team(loaded("etl", XL, &["14"]), "data", ODD),
        2,
        "metadata.annotations.karpenter~sh/do-not-disrupt",
        "true",
    );
    let other = node("other", 2).set("metadata.labels.node~kubernetes~io/instance-type", S);
    let daemon = owned_by(replica("agent-shop", "1", "shop"), "DaemonSet", "agent");
    let rest = vec![class(), eager(), other, daemon, pdb_with("web", 1, 1, 1).set("metadata.namespace", "payments")];
    let full = edited(loaded("full", M, &["4"]), 2, "spec.containers.0.resources.requests.memory", "16Gi");
    [rest, of_team(loaded("shop", XL, &["1", "1"]), "shop", "web"), ledger, etl, full].concat()
}

pub fn relabelled() -> Value {
    eager().set("spec.template.metadata.labels", json!({"cost-centre": "42"}))
}
