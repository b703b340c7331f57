//! When a pool's demand is read, and when a node's pods have changed.

use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use serde_json::Value;
use tenon_cluster::Cluster;

use crate::fixtures::*;
use crate::leaving::{deleted, protected};
use crate::world::*;

/// The millicores that the pool is known to want, after a look at each of these minutes.
fn levels(mut cluster: Cluster, minutes: &[u64]) -> Vec<Option<i64>> {
    let look = |minutes: &u64| {
        let snapshot = cluster.snapshot(now() + Duration::from_secs(60 * minutes));
        cluster.observations.note_activity(&snapshot);
        cluster.observations.demand("default").level().map(|(_, level)| level.cpu)
    };
    minutes.iter().map(look).collect()
}

fn beside(other: Vec<Value>) -> Cluster {
    cluster(&[loaded("a", M, &["2"]), other].concat(), &[])
}

#[test]
fn moves_hide_demand_for_ten_minutes_at_most() {
    let moving = beside(leaving(loaded("b", M, &["1"]), "Drifted"));
    assert_eq!(levels(moving, &[0, 9, 11]), [None, None, Some(3000)]);
}

#[test]
fn a_leaving_node_whose_pods_are_not_on_their_way_hides_nothing() {
    let draining = deleted(loaded("b", M, &["1"]));
    assert_eq!(levels(beside(protected(draining.clone())), &[0]), [Some(3000)]);
    let slow_to_stop = edited(draining, 2, "metadata.deletionTimestamp", "2026-01-05T13:00:00Z");
    assert_eq!(levels(beside(slow_to_stop), &[0]), [Some(2000)]);
}

#[test]
fn a_queue_that_never_empties_is_no_burst() {
    let queued = pod("queued", "1").set("metadata.creationTimestamp", "2026-01-05T12:08:00Z");
    assert_eq!(levels(cluster(&loaded("a", M, &["2"]), &[queued]), &[0, 9, 11]), [None, None, Some(2000)]);
}

#[test]
fn a_nodes_pods_change_when_one_comes_or_goes_and_not_when_one_is_edited() {
    let changes = |path: &str, value: &str| {
        let objects = loaded("a", M, &["2"]);
        let pod = objects[2]
            .clone()
            .set("metadata.namespace", "default")
            .set("metadata.resourceVersion", u64::MAX.to_string());
        let mut cluster = cluster(&objects, &[]);
        cluster.observations.note_activity(&cluster.snapshot(now()));
        let edited: core::Pod = serde_json::from_str(&pod.set(path, value).to_string()).unwrap();
        assert!(cluster.observe(edited).unwrap());
        cluster.observations.note_activity(&cluster.snapshot(now()));
        cluster.snapshot(now()).nodes[0].pods_changed.is_some()
    };
    assert!(!changes("metadata.labels.edited", "true"));
    assert!(changes("metadata.uid", "made-anew"));
    assert!(changes("metadata.deletionTimestamp", "2026-01-05T13:00:00Z"));
}
