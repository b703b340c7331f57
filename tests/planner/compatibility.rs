//! What Karpenter and its tools read on pools and claims.

use serde_json::{Value, json};
use tenon_api::{NodeClaim, keys};
use tenon_model::{ClassProblem, Snapshot, karpenter_hash};
use tenon_planner::Config;
use tenon_planner::disruption::{self, Step, hashes, verdicts};
use tenon_planner::lifecycle::launch;

use crate::fixtures::*;
use crate::world::*;

/// The right values are from `NodePool.Hash` of Karpenter v1.14.1.
#[test]
fn the_hash_is_karpenters() {
    let taint = |key: &str| json!({"key": key, "effect": "NoSchedule"});
    let full = json!({
        "metadata": {"labels": {"a": "1", "b": ""}, "annotations": {"c": "é"}},
        "spec": {
            "expireAfter": "1h30m", "terminationGracePeriod": "48h", "startupTaints": [taint("z")],
            "taints": [{"key": "y", "value": "1", "effect": "NoExecute"}, taint("x")],
        },
    });
    let cases = [
        (json!({"spec": {"expireAfter": "Never"}}), "17369979337536258260"),
        (json!({"spec": {"expireAfter": "720h"}}), "6821555240594823858"),
        (json!({"metadata": {}, "spec": {"expireAfter": "0s", "terminationGracePeriod": "0s"}}), "8055811492031395154"),
        (json!({"metadata": {"labels": {}}, "spec": {"expireAfter": "Never", "taints": []}}), "6076209862884846074"),
        (full, "8677687520751275757"),
    ];
    for (template, expected) in cases {
        let template =
            template.set("spec.nodeClassRef", pool("default")["spec"]["template"]["spec"]["nodeClassRef"].take());
        assert_eq!(karpenter_hash::of_template(&template).as_deref(), Some(expected), "{template}");
    }
}

#[test]
fn only_claims_that_have_not_drifted_get_the_new_hash() {
    let stamped = |object: Value, hash: &str, version: &str| {
        object
            .set("metadata.annotations.karpenter~sh/nodepool-hash", hash)
            .set("metadata.annotations.karpenter~sh/nodepool-hash-version", version)
    };
    let outcome = |mut node: Vec<Value>, stamp: Option<(&str, &str)>| {
        stamp.into_iter().for_each(|(hash, version)| node[0] = stamped(node[0].take(), hash, version));
        let mut snapshot = snapshot(&[node, vec![stamped(pool("default"), "last", "v3")]].concat());
        snapshot.pools[0].hash = Some("new".into());
        let stamps = hashes::due(&snapshot, &snapshot.pools[0]);
        assert_eq!(stamps.pool.unwrap()[keys::POOL_HASH], "new");
        let written = stamps.claims.first().map(|(_, all)| all.values().cloned().collect::<Vec<_>>().join(" "));
        (written.unwrap_or_default(), disruption::decide(&snapshot, SETTINGS).drift[0].1.is_some())
    };
    let (current, drifted) = (|| loaded("a", M, &[]), || drifted_with("a", &[]));
    let cases = [
        (outcome(current(), None), ("new v3", false)),
        (outcome(current(), Some(("last", "v3"))), ("new v3", false)),
        (outcome(current(), Some(("new", "v3"))), ("", false)),
        (outcome(current(), Some(("older", "v3"))), ("", true)),
        (outcome(current(), Some(("other", "v2"))), ("new v3", false)),
        (outcome(drifted(), Some(("other", "v2"))), ("v3", true)),
        (outcome(drifted(), Some(("last", "v3"))), ("", true)),
    ];
    for (case, ((written, is_drifted), expected)) in cases.into_iter().enumerate() {
        assert_eq!((written.as_str(), is_drifted), expected, "{case}");
    }
}

fn updated(snapshot: &Snapshot) -> NodeClaim {
    let judgement = disruption::judge(snapshot, &Config::new(UNHURRIED));
    verdicts::updates(snapshot, &judgement, &mut Default::default()).remove(0).1
}

#[test]
fn a_claim_is_consolidatable_once_its_pods_have_rested_whatever_the_budget() {
    let is_after = |wait: &str| {
        let pool =
            pool("default").set("spec.disruption", json!({"consolidateAfter": wait, "budgets": [{"nodes": "0"}]}));
        let mut node = loaded("a", M, &["1"]);
        node[0] = with_condition(node[0].take(), keys::CONSOLIDATABLE, "Stale", LONG_AGO);
        updated(&snapshot(&[node, vec![pool]].concat())).is(keys::CONSOLIDATABLE)
    };
    assert_eq!(["0s", "1h", "3h", "Never"].map(is_after), [true, true, false, false]);
}

#[test]
fn a_node_with_under_nine_tenths_of_a_requested_resource_is_inconsistent() {
    let message = |cpu: &str| {
        let node = edited(
            edited(loaded("a", M, &["1"]), 0, "spec.resources.requests.cpu", "1"),
            1,
            "status.capacity.cpu",
            cpu,
        );
        updated(&snapshot(&node)).condition(keys::CONSISTENT).unwrap().message.clone()
    };
    assert_eq!(["3600m", "3500m"].map(message), ["", "The Node has 3500m of cpu, and 4 was expected"]);
}

#[test]
fn a_claim_whose_class_cannot_launch_is_deleted_unless_it_may_have_an_instance() {
    let is_deleted = |claim: Value, problem: ClassProblem| {
        launch::without_class(&serde_json::from_value(claim).unwrap(), &problem, now()).is_some()
    };
    let waiting = || claim("a", 2).set("status", json!({})).set("metadata.creationTimestamp", LONG_AGO);
    assert!(is_deleted(waiting(), ClassProblem::Missing) && is_deleted(waiting(), ClassProblem::NotReady("no".into())));
    assert!(!is_deleted(waiting(), ClassProblem::Unresolved));
    assert!(!is_deleted(waiting().set("metadata.creationTimestamp", NOW), ClassProblem::Missing));
    assert!(!is_deleted(waiting().set("metadata.annotations.tenon~sh/launch-batch", "b"), ClassProblem::Missing));
}

#[test]
fn repair_covers_every_claim_and_judges_by_its_own_pool() {
    let sick = |node: Vec<Value>| {
        edited(
            node,
            1,
            "status.conditions",
            json!([{"type": "Ready", "status": "False", "lastTransitionTime": LONG_AGO}]),
        )
    };
    let outcome = |objects: Vec<Value>| {
        let mut config = Config::new(UNHURRIED);
        config.policy.node_repair = true;
        let judgement = disruption::judge(&snapshot(&objects), &config);
        (
            judgement.decisions.steps.iter().filter(|(_, step)| matches!(step, Step::Force(_))).count(),
            judgement.unrepaired.len(),
        )
    };
    let one = || sick(loaded("a", M, &["1"]));
    let strangers = ["x", "y"].map(|name| sick(loaded(name, M, &[]))[1].clone()).to_vec();
    let poolless = edited(one(), 0, "metadata.labels.karpenter~sh/nodepool", "gone");
    let deleting = edited(one(), 0, "metadata.deletionTimestamp", LONG_AGO);
    let starting = edited(one(), 0, "status.conditions", json!([]));
    for objects in
        [leaving(one(), "Drifted"), poolless.clone(), deleting.clone(), starting, [one(), strangers.clone()].concat()]
    {
        assert_eq!(outcome(objects), (1, 0));
    }
    assert_eq!(outcome(edited(deleting, 0, "metadata.annotations", json!({keys::DEADLINE: LONG_AGO}))), (0, 0));
    assert_eq!(
        [outcome([poolless, strangers].concat()), outcome([one(), sick(loaded("b", M, &[]))].concat())],
        [(0, 1), (0, 2)]
    );
}

#[test]
fn pods_that_cost_nothing_to_evict_do_not_keep_a_node_under_when_empty() {
    let with = |priority: i32| {
        let filler = edited(loaded("a", M, &["1"]), 2, "spec.priority", priority);
        moved(&snapshot(&[filler, loaded("b", M, &["1"])].concat()))
    };
    assert_eq!([with(-40_000_000), with(-10)], [vec!["a"], vec![]]);
}
