//! Drift, expiry and unhealthy nodes.

use std::sync::Arc;

use serde_json::{Value, json};
use tenon_model::{Network, Snapshot, digests};
use tenon_planner::Config;
use tenon_planner::disruption::{self, Policy, Reason, Step};
use tenon_provider::condition::Truth;

use crate::fixtures::*;
use crate::world::*;

fn steps_with(objects: &[Value], policy: &Policy) -> Vec<Step> {
    disruption::decide_with(&snapshot(objects), SETTINGS, policy).steps.into_iter().map(|(_, step)| step).collect()
}

fn steps(objects: &[Value]) -> Vec<Step> {
    steps_with(objects, &Policy::default())
}

fn drift_of(snapshot: &Snapshot) -> &'static str {
    disruption::decide(snapshot, SETTINGS).drift.remove(0).1.map_or("", |drift| drift.reason)
}

fn stamped() -> Vec<Value> {
    let pool = snapshot(&[]).pools.remove(0);
    let annotations = json!({
        "tenon.sh/nodepool-digest": digests::of_pool(&pool.source),
        "tenon.sh/nodeclass-digest": digests::of_class(&pool.class.unwrap()),
    });
    edited(loaded("a", M, &["3"]), 0, "metadata.annotations", annotations)
}

/// A change here would replace every node of everyone who upgrades.
#[test]
fn digests_keep_their_values() {
    assert_eq!(
        stamped()[0]["metadata"]["annotations"],
        json!({"tenon.sh/nodepool-digest": "1:ee20440e68a514cd0978", "tenon.sh/nodeclass-digest": "1:605ab8e91b950fd6b472"})
    );
}

#[test]
fn edits_drift_for_the_reasons_that_karpenter_gives() {
    let drift = |class: Value, pool: Value| {
        drift_of(&snapshot_with(&fixture_catalog(), &[vec![class, pool], stamped()].concat()))
    };
    let of_pool = |pool: Value| drift(class(), pool);
    let of_class = |path: &str, value: Value| drift(class().set(path, value), pool("default"));
    assert_eq!(of_pool(pool("default").set("spec.template.metadata.labels.team", "a")), "NodePoolDrifted");
    assert_eq!(of_pool(pool("default").pod("expireAfter", "100h")), "NodePoolDrifted");
    assert_eq!(of_pool(pool("default").requiring(TYPE, "In", &[L])), "RequirementsDrifted");
    assert_eq!(of_pool(pool("default").requiring("team", "In", &["a"])), "RequirementsDrifted");
    assert_eq!(of_class("spec.userData", json!("#!/bin/sh")), "NodeClassDrift");
    assert_eq!(of_class("spec.tags.team", json!("a")), "NodeClassDrift");
    for harmless in [
        pool("default").requiring(TYPE, "In", &[M, L]),
        pool("default").set("spec.limits.cpu", 1).set("spec.weight", 5).set("spec.disruption.consolidateAfter", "1h"),
        pool("default").set("spec.template.metadata.labels", json!({})),
    ] {
        assert_eq!(of_pool(harmless), "");
    }
    assert_eq!(of_class("spec.subnetSelectorTerms", json!([{"tags": {"other": "tag"}}])), "");
    assert_eq!(of_class("spec.amiFamily", json!("AL2023")), "");
    assert_eq!(
        drift_of(&snapshot(&edited(
            stamped(),
            0,
            &format!("metadata.labels.{}", TYPE.replace('.', "~")),
            "gone.large"
        ))),
        "InstanceTypeNotFound"
    );
}

#[test]
fn an_instance_drifts_from_what_its_class_selects() {
    let drift = |image: &str, subnet: &str, groups: &[&str]| {
        let mut snapshot = snapshot(&edited(stamped(), 0, "status.imageID", image));
        let status = json!({"amis": [{"id": "ami-1", "requirements": []}], "subnets": [{"id": "subnet-1", "zone": "a"}], "securityGroups": [{"id": "sg-1"}]});
        Arc::make_mut(snapshot.pools[0].class.as_mut().unwrap()).status = serde_json::from_value(status).unwrap();
        let security_groups = groups.iter().map(|id| (*id).to_owned()).collect();
        snapshot.nodes[0].network = Some(Arc::new(Network { subnet: Some(subnet.into()), security_groups }));
        drift_of(&snapshot)
    };
    assert_eq!(drift("ami-1", "subnet-1", &["sg-1"]), "");
    assert_eq!(drift("ami-0", "subnet-1", &["sg-1"]), "AMIDrift");
    assert_eq!(drift("ami-1", "subnet-1", &["sg-1", "sg-2"]), "SecurityGroupDrift");
    assert_eq!(drift("ami-1", "subnet-0", &["sg-1"]), "SubnetDrift");
}

#[test]
fn only_a_complete_list_of_types_drifts_a_node() {
    let node = edited(stamped(), 0, "metadata.labels.node~kubernetes~io/instance-type", "f9.m");
    let objects = [node, vec![pool("default")]].concat();
    let drift =
        |may_lack_types| drift_of(&snapshot_guessing(&objects, |guesses| guesses.may_lack_types = may_lack_types));
    assert_eq!([drift(false), drift(true)], ["InstanceTypeNotFound", ""]);
}

#[test]
fn an_adopted_claim_has_drifted_only_if_karpenter_knew() {
    let drift = |hash: &str, version: &str| {
        let marks = |hash: &str, version: &str| json!({"karpenter.sh/nodepool-hash": hash, "karpenter.sh/nodepool-hash-version": version});
        let claim = edited(loaded("a", M, &["3"]), 0, "metadata.annotations", marks(hash, version));
        drift_of(&snapshot(&[vec![pool("default").set("metadata.annotations", marks("1", "v3"))], claim].concat()))
    };
    assert_eq!([drift("1", "v3"), drift("2", "v2"), drift("2", "v3")], ["", "", "NodePoolDrifted"]);
}

#[test]
fn changing_a_profile_drifts_its_nodes_and_attaching_one_does_not() {
    let drift = |launched: Option<&str>, spec: Value| {
        let setup = launched.map(|name| json!({"unsafeSysctls": [name]}).to_string());
        let node =
            setup.map_or_else(stamped, |setup| edited(stamped(), 0, "metadata.annotations.tenon~sh/setup", setup));
        drift_of(&snapshot(&[node, vec![profile_with(spec).set("spec.nodePools", json!(["default"]))]].concat()))
    };
    assert_eq!(drift(None, json!({"unsafeSysctls": ["net.*"]})), "");
    assert_eq!(
        drift(
            Some("net.*"),
            json!({"unsafeSysctls": ["net.*"], "onReboot": "Restart", "daemonHeadroom": {"cpu": "1"}})
        ),
        ""
    );
    assert_eq!(drift(Some("kernel.shm*"), json!({"unsafeSysctls": ["net.*"]})), "NodeProfileDrifted");
}

fn drifted(name: &str) -> Vec<Value> {
    drifted_with(name, &["3"])
}

fn protected(objects: Vec<Value>) -> Vec<Value> {
    edited(objects, 2, "metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}))
}

#[test]
fn drift_respects_protection_unless_there_is_a_termination_grace_period() {
    let with_grace = |objects| edited(objects, 0, "spec.terminationGracePeriod", "1h");
    assert!(matches!(steps(&drifted("a")).as_slice(), [Step::Begin(Reason::Drifted, _)]));
    assert!(
        matches!(steps(&protected(drifted("a"))).as_slice(), [Step::Report(why)] if why.contains("do-not-disrupt"))
    );
    assert!(matches!(steps(&with_grace(protected(drifted("a")))).as_slice(), [Step::Begin(..)]));
    // The protected pod is left to the drain's deadline, and its node is launched shortly before that.
    let underway = leaving(with_grace(protected(drifted("a"))), "Drifted");
    assert!(matches!(steps(&underway).as_slice(), [Step::Delete(_)]));
    assert_eq!(plan(&underway).types(), [""; 0]);
}

#[test]
fn a_drift_that_is_undone_or_a_mark_of_karpenters_is_called_off() {
    assert_eq!(steps(&leaving(stamped(), "Drifted")), [Step::Abandon("it has not drifted after all".into())]);
    let foreign = edited(leaving(stamped(), "Underutilized"), 0, "metadata.annotations", json!({}));
    assert!(matches!(steps(&foreign).as_slice(), [Step::Abandon(why)] if why.contains("did not start")));
}

#[test]
fn no_move_follows_straight_on_one_that_was_called_off() {
    let mut claim = serde_json::from_value(leaving(drifted("a"), "Drifted").remove(0)).unwrap();
    disruption::marks::apply(&mut claim, &Step::Abandon(String::new()), SETTINGS, NOW.parse().unwrap());
    let objects = [&[json!(claim)], &drifted("a")[1..]].concat();
    assert!(matches!(steps(&objects).as_slice(), [Step::Report(why)] if why.ends_with("before 2026-01-05T12:05:00Z")));
}

#[test]
fn a_replacement_that_has_drifted_from_the_start_is_kept_for_an_hour() {
    let steps = |opened: &str| {
        let mut objects = edited(stamped(), 0, "metadata.annotations.tenon~sh/replaces", "m");
        objects[0] = with_condition(objects[0].take(), "Drifted", "RequirementsDrifted", opened);
        steps(&[edited(objects, 0, "status.conditions.1.lastTransitionTime", opened), vec![pool_of(&[L])]].concat())
    };
    assert!(matches!(steps("2026-01-05T11:30:00Z").as_slice(), [Step::Report(why)] if why.contains("from the start")));
    assert!(matches!(steps(LONG_AGO).as_slice(), [Step::Begin(..)]));
}

#[test]
fn a_static_pool_whose_gate_is_off_is_left_alone() {
    assert_eq!(steps(&[drifted("a"), vec![pool("default").set("spec.replicas", 1)]].concat()), []);
}

#[test]
fn report_only_applies_by_reason() {
    let only = |reason: Reason| steps_with(&drifted("a"), &Policy { report_only: vec![reason], ..Policy::default() });
    assert!(
        matches!(only(Reason::Drifted).as_slice(), [Step::Report(why)] if why.ends_with("--report-only is set for the reason Drifted"))
    );
    assert!(matches!(only(Reason::Empty).as_slice(), [Step::Begin(..)]));
}

/// The claims are two hours old.
fn expiring(name: &str, lifetime: &str) -> Vec<Value> {
    edited(loaded(name, M, &["3"]), 0, "spec.expireAfter", lifetime)
}

#[test]
fn expiry_starts_as_early_as_the_queue_and_the_schedule_need() {
    let begun = |lifetime: &str, nodes: usize, budgets: Value| {
        let nodes = (0..nodes).flat_map(|index| expiring(&format!("n{index}"), lifetime));
        let objects: Vec<Value> = nodes.chain([pool("default").set("spec.disruption.budgets", budgets)]).collect();
        steps(&objects).iter().filter(|step| matches!(step, Step::Begin(Reason::Expired, _))).count()
    };
    let one = || json!([{"nodes": "1"}]);
    assert_eq!(
        [begun("2h25m", 1, one()), begun("2h25m", 2, one()), begun("2h25m", 3, one()), begun("2h5m", 3, one())],
        [0, 0, 1, 1]
    );
    assert_eq!(begun("2h25m", 1, json!([{"nodes": "0", "schedule": "1 12 * * *", "duration": "8h"}])), 1);
    assert_eq!([begun("2h5m", 3, json!([{"nodes": "0"}])), begun("1h", 3, json!([{"nodes": "0"}]))], [0, 1]);
}

#[test]
fn an_expired_node_whose_pods_cannot_move_is_closed_and_gets_no_replacement() {
    for objects in [protected(expiring("a", "1h")), [expiring("a", "1h"), vec![pdb("web", 0)]].concat()] {
        assert!(matches!(steps(&objects).as_slice(), [Step::Retire, Step::Report(_)]));
    }
}

#[test]
fn an_expired_node_waits_for_its_replacement_unless_the_limit_allows_none() {
    let with =
        |limit: &str| steps(&[leaving(expiring("a", "1h"), "Expired"), vec![pool("default").set(limit, 1)]].concat());
    assert_eq!(with("spec.limits.nodes"), []);
    assert!(matches!(with("spec.limits.cpu").as_slice(), [Step::Delete(_)]));
}

#[test]
fn unhealthy_nodes_are_deleted_behind_the_gate_unless_many_are() {
    let steps = |node_repair: bool, unhealthy: usize, kind: &str, since: &str| {
        let node = |index: usize| {
            let mut objects = loaded(&format!("n{index}"), M, &["3"]);
            let symptom = json!({"type": kind, "status": "False", "lastTransitionTime": since});
            objects[1]["status"]["conditions"].as_array_mut().unwrap().extend((index < unhealthy).then_some(symptom));
            objects
        };
        steps_with(&(0..6).flat_map(node).collect::<Vec<_>>(), &Policy { node_repair, ..Policy::default() })
    };
    let (recently, forced) = ("2026-01-05T11:45:00Z", Step::Force("Ready has been False for 30 minutes".into()));
    assert_eq!(steps(true, 2, "Ready", LONG_AGO), [forced.clone(), forced]);
    assert_eq!((steps(false, 2, "Ready", LONG_AGO), steps(true, 2, "Ready", recently)), (vec![], vec![]));
    assert!(matches!(steps(true, 1, "AcceleratedHardwareReady", recently).as_slice(), [Step::Force(_)]));
    let stopped = steps(true, 3, "KernelReady", LONG_AGO);
    assert!(
        stopped.len() == 3
            && stopped.iter().all(|step| matches!(step, Step::Report(why) if why.contains("3 of the 6 nodes")))
    );
}

#[test]
fn a_claim_records_the_kind_of_its_obstacle_and_no_decision_reads_its_words() {
    let drifted = |name: &str, instance_type: &str, cpu: &str| {
        let objects = loaded(name, instance_type, &[cpu]);
        let claim = with_condition(objects[0].clone(), "Drifted", "RequirementsDrifted", LONG_AGO);
        [&[claim], &objects[1..]].concat()
    };
    let narrowed = pool_of(&[S]).set("spec.disruption.budgets", json!([{"nodes": "1"}]));
    let judged = |objects: &[Value]| {
        let snapshot = snapshot(&[objects, std::slice::from_ref(&narrowed)].concat());
        let judgement = disruption::judge(&snapshot, &Config::new(UNHURRIED));
        let updates = disruption::verdicts::updates(&snapshot, &judgement, &mut Default::default());
        updates.into_iter().map(|(_, claim)| claim).find(|claim| claim.metadata.name.as_deref() == Some("a")).unwrap()
    };
    let (stuck, movable) = (drifted("a", XL, "6"), drifted("b", M, "1"));
    let claim = judged(&[&stuck[..], &movable].concat());
    assert_eq!(claim.annotation("tenon.sh/blocked-by"), Some("Unplaced"));

    // Such a node now comes after the others, which leave it no budget.
    let mut reworded = claim.clone();
    disruption::marks::conditions(&mut reworded).set("DisruptionBlocked", Truth::True, "Blocked", "other words", now());
    let claim = judged(&[&[json!(reworded)], &stuck[1..], &movable].concat());
    assert_eq!(claim.annotation("tenon.sh/blocked-by"), Some("Budget"));
}

#[test]
fn at_its_limit_a_pool_waits_for_a_move_even_while_one_of_its_pods_is_set_aside() {
    let begins = |limit: u32| {
        let moving = leaving(drifted_with("a", &["3", "500m"]), "Drifted");
        let moving = edited(moving, 3, "metadata.labels.tenon~sh/set-aside", "hash");
        let pool = vec![eager().set("spec.limits.cpu", limit)];
        begun(&snapshot(&[pool, moving, drifted_with("b", &["3"])].concat())) == ["b"]
    };
    assert_eq!([12, 16].map(begins), [false, true]);
}
