//! What the controller makes of watches that break.

use std::sync::atomic::Ordering;

use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::lag::Lag;

#[tokio::test(flavor = "multi_thread")]
async fn pods_that_came_and_went_while_a_watch_was_lost_are_noticed() {
    let mut sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let lag = Lag::start(&sandbox).await;
    sandbox.start_controller(&["--settle-time=1s"]);
    let pool = pool("default").set("spec.disruption.consolidateAfter", "0s");
    sandbox.apply(&[class(), pool, pod("old", "1")]);
    sandbox.running("old", 1).await;

    lag.holds_pods.store(true, Ordering::SeqCst);
    sandbox.kubectl("delete pod old");
    sandbox.apply(&[pod("new", "3")]);
    lag.expire_watches();
    lag.holds_pods.store(false, Ordering::SeqCst);

    sandbox.running("new", 1).await;
    sandbox.wait("the old pod's node has gone", async || sandbox.live_instances() == 1).await;
    assert_eq!(sandbox.launched_types(), [S, M]);
    assert!(sandbox.log().contains("too old resource version"), "{}", sandbox.log());
}
