//! `tenon plan` against a cluster.

use serde_json::{Value, json};

use super::as_admin;
use crate::fixtures::*;
use crate::harness::{Sandbox, succeeded};
use crate::objects::Object;

fn plan(sandbox: &Sandbox, files: &[Value]) -> Value {
    let mut plan = as_admin(sandbox, env!("CARGO_BIN_EXE_tenon"));
    plan.args(["plan", "--catalog", CATALOG, "--time-limit=20s", "-o", "json"]);
    if !files.is_empty() {
        let path = sandbox.dir.path().join("more.json");
        std::fs::write(&path, list(files)).unwrap();
        plan.args(["--cluster", "-f"]).arg(path);
    }
    serde_json::from_str(&succeeded(plan.output().unwrap())).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn plan_prices_a_running_cluster_and_tries_files_on_it_without_writing() {
    let mut sandbox = Sandbox::start().await;
    sandbox.apply(&[class(), pool_of(&[L]), daemon_set("agent", "100m"), deployment("web", 3, "1")]);
    sandbox.running("web", 3).await;
    sandbox.settled(1).await;
    sandbox.controller = None;
    sandbox.apply(&[pool("default"), overlay("discount", "zz9.large", json!({"priceAdjustment": "-1%"}))]);
    let versions =
        || sandbox.kubectl("get nodeclaims,nodepools,daemonsets,pods -o jsonpath={.items[*].metadata.generation}");
    let before = versions();

    let today = plan(&sandbox, &[]);
    let cluster = &today["cluster"];
    assert_eq!(
        json!([
            cluster["pricePerHour"],
            cluster["fresh"]["pricePerHour"],
            cluster["fresh"]["nodes"][0]["instanceType"],
            cluster["stuckDaemons"]
        ]),
        json!([4.0, 2.0, M, []])
    );
    assert!(today["warnings"].to_string().contains("NodeOverlay discount"), "{today}");

    for daemon in ["security", "agent"] {
        let cluster = plan(&sandbox, &[daemon_set(daemon, "6")])["cluster"].take();
        assert_eq!(cluster.text("/stuckDaemons/0/daemonSet"), format!("default/{daemon}"));
        assert_eq!(
            (cluster.items("/repair/replacedNodes").len(), &cluster["repair"]["pricePerHour"]),
            (1, &json!(8.0))
        );
    }

    // Seven fit where the three are now, so these take the place of those rather than come on top.
    let grown = plan(&sandbox, &[deployment("web", 8, "1")]);
    assert_eq!((&grown["existingNodes"][0]["pods"][0]["count"], &grown["pricePerHour"]), (&json!(7), &json!(1.0)));
    assert_eq!(versions(), before);

    sandbox.start_controller(&[]);
    assert_eq!(
        sandbox.event("Unsupported", "the feature gate NodeOverlay is off").await.text("/involvedObject/name"),
        "discount"
    );
}
