use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenon_model::{Pod, Snapshot};
use tenon_planner::Config;
use tenon_planner::disruption::consolidation::Pace;
use tenon_planner::disruption::{self, Reason, Settings, Step};

use crate::fixtures::*;
use crate::world::*;

fn decide(snapshot: &Snapshot) -> Vec<(String, Step)> {
    let decisions = disruption::decide(snapshot, Settings { settle_time: Duration::from_secs(10), planner: UNHURRIED });
    decisions.steps.into_iter().map(|(node, step)| (snapshot.nodes[node].name.clone(), step)).collect()
}

fn steps(snapshot: &Snapshot) -> Vec<Step> {
    decide(snapshot).into_iter().map(|(_, step)| step).collect()
}

fn only_report(snapshot: &Snapshot) -> String {
    match steps(snapshot).as_slice() {
        [Step::Report(message)] => message.clone(),
        other => panic!("expected one report, got {other:?}"),
    }
}

/// A node of 4 CPUs with 3.5 of them taken.
fn full(name: &str) -> Vec<Value> {
    [serving(name, 4).as_slice(), &[replica(&format!("{name}-web"), "3500m", name)]].concat()
}

/// Adds a DaemonSet whose pods the scheduler has been unable to bind since `since`.
fn with_stuck_daemon(objects: &[Value], cpu: &str, since: &str) -> Snapshot {
    let mut snapshot = snapshot(&[objects, &[daemon_set("agent", cpu)]].concat());
    let waiting = owned_by(pod("agent-x", cpu), "DaemonSet", "agent")
        .set("metadata.namespace", "default")
        .set("metadata.creationTimestamp", since)
        .set("status.conditions", json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]));
    let waiting = Arc::new(Pod::read(&serde_json::from_value(waiting).unwrap()).unwrap());
    snapshot
        .nodes
        .iter_mut()
        .filter(|node| !node.pods.is_empty())
        .for_each(|node| node.waiting_daemons.push(waiting.clone()));
    snapshot
}

fn stuck(objects: &[Value]) -> Snapshot {
    with_stuck_daemon(objects, "1", LONG_AGO)
}

fn budget(nodes: &str, reasons: &[&str]) -> Value {
    pool("default").set("spec.disruption.budgets", json!([{"nodes": nodes, "reasons": reasons}]))
}

fn under_repair(name: &str) -> Vec<Value> {
    let mut objects = full(name);
    objects[0] = with_condition(objects[0].clone(), "DisruptionReason", "DaemonRepair", "2026-01-05T11:59:00Z");
    objects
}

#[test]
fn repair_starts_on_as_many_nodes_as_the_drifted_budget_allows() {
    let begun = |pool: Value| {
        let snapshot = stuck(&[full("a"), full("b"), full("c"), vec![pool]].concat());
        steps(&snapshot).iter().filter(|step| matches!(step, Step::Begin(Reason::DaemonRepair, _))).count()
    };
    assert_eq!(
        [pool("default"), budget("2", &[]), budget("0", &["Drifted"]), budget("0", &["Empty"])].map(begun),
        [1, 2, 0, 3]
    );
}

#[test]
fn the_search_for_a_cheaper_fleet_waits_for_a_repair_that_is_about_to_start() {
    let is_due = |seconds: u64| {
        let since = (now() - Duration::from_secs(seconds)).to_string();
        let snapshot = with_stuck_daemon(&[vec![eager()], full("a")].concat(), "1", &since);
        Pace::default().is_due(&snapshot, &Config::new(UNHURRIED), Instant::now())
    };
    assert_eq!([0, 29, 30].map(is_due), [false, false, true]);
}

#[test]
fn a_repair_under_way_uses_up_the_budget() {
    let message = only_report(&stuck(&[under_repair("a"), full("b")].concat()));
    assert!(message.ends_with("the budgets of NodePool default allow 1 at a time for the reason Drifted"), "{message}");
}

#[test]
fn a_repair_that_the_budget_held_back_waits_while_another_node_makes_room() {
    let mut next = edited(full("b"), 0, "metadata.annotations.tenon~sh/blocked-by", "Budget");
    next[0] = with_condition(next[0].take(), "DisruptionBlocked", "Blocked", LONG_AGO);
    let begins = |seconds: u64| {
        let room = json!({"since": now() - Duration::from_secs(seconds), "daemons": {}, "pods": ["gone"]});
        let making_room = edited(full("a"), 0, "metadata.annotations.tenon~sh/room", room.to_string());
        begun(&stuck(&[making_room, next.clone(), vec![budget("2", &[])]].concat())) == ["b"]
    };
    assert_eq!([0, 59, 60].map(begins), [false, false, true]);
}

#[test]
fn nothing_happens_to_a_node_with_room_or_before_the_daemon_has_settled() {
    assert_eq!(steps(&with_stuck_daemon(&full("a"), "500m", LONG_AGO)), []);
    assert_eq!(steps(&with_stuck_daemon(&full("a"), "1", "2026-01-05T11:59:55Z")), []);
}

#[test]
fn a_daemon_that_no_type_can_fit_disrupts_nothing() {
    let decisions = disruption::decide(
        &with_stuck_daemon(&full("a"), "32", LONG_AGO),
        Settings { settle_time: Duration::ZERO, planner: UNHURRIED },
    );
    assert_eq!((decisions.steps.len(), decisions.hopeless_daemons.len()), (0, 1));
}

#[test]
fn each_blocker_is_named() {
    let protect = json!({"karpenter.sh/do-not-disrupt": "true"});
    let edited = |index: usize, path: &str, value: Value| {
        let mut objects = full("a");
        objects[index] = objects[index].clone().set(path, value);
        objects
    };
    let with = |extra: Value| [full("a"), vec![extra]].concat();
    let disabled = object("tenon.sh/v1alpha1", "NodeProfile", "p")
        .set("spec", json!({"nodePools": ["default"], "daemonRepair": "Disabled"}));
    let replacement = json!({"tenon.sh/repaired-for": r#"{"default/agent":"cpu 1, pods 1"}"#});
    let cases = [
        (edited(1, "metadata.annotations", protect.clone()), "the node has karpenter.sh/do-not-disrupt"),
        (edited(2, "metadata.annotations", protect), "karpenter.sh/do-not-disrupt is set on default/a-web"),
        (
            [edited(2, "spec.tolerations", json!([{"operator": "Exists"}])), vec![pdb("web", 0)]].concat(),
            "cannot keep off default/a-web",
        ),
        (edited(0, "metadata.annotations", replacement), "already a replacement"),
        (with(pdb("web", 0)), "PDB default/web allows no disruption of default/a-web"),
        (with(disabled), "daemonRepair: Disabled"),
        (
            with(pool("default").set("spec.limits.cpu", 4)),
            "default/web would have nowhere to go: NodePool default: another node would exceed",
        ),
    ];
    for (objects, expected) in cases {
        let message = only_report(&stuck(&objects));
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn timed_protection_runs_out() {
    let first_step = |lasts: &str| {
        let mut objects = full("a");
        objects[2] = objects[2]
            .clone()
            .set("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": lasts}))
            .set("status.startTime", LONG_AGO);
        steps(&stuck(&objects)).remove(0)
    };
    assert!(matches!((first_step("3h"), first_step("1h")), (Step::Report(_), Step::Begin(..))));
}

#[test]
fn jobs_and_bare_pods_are_waited_for_without_using_the_budget() {
    let job = owned_by(pod("report-x", "100m"), "Job", "report").pod("nodeName", "a");
    let decided = decide(&stuck(&[full("a"), full("b"), vec![job, pod("bare", "100m").pod("nodeName", "a")]].concat()));
    let [(_, Step::Hold), (_, Step::Report(message)), (other, Step::Begin(..))] = decided.as_slice() else {
        panic!("{decided:?}")
    };
    assert!(message.ends_with("to finish: default/bare, default/report-x"), "{message}");
    assert_eq!(other, "b");
}

#[test]
fn eviction_waits_until_the_new_capacity_is_open() {
    let with = |extra: &[Value]| steps(&stuck(&[&under_repair("a"), extra].concat()));
    assert_eq!(with(&[]), []);
    assert_eq!(with(&[claim("new", 8)]), []);
    assert_eq!(with(&serving("new", 8)), [Step::Evict]);
}

#[test]
fn a_repair_is_abandoned_when_its_reason_or_its_capacity_goes() {
    assert_eq!(steps(&snapshot(&under_repair("a"))), [Step::Abandon("its daemons fit now".into())]);
    let no_room = stuck(&[under_repair("a"), vec![pool("default").set("spec.limits.cpu", 4)]].concat());
    assert!(matches!(steps(&no_room).as_slice(), [Step::Abandon(why)] if why.contains("nowhere to go")));
}

#[test]
fn an_empty_node_goes_after_consolidate_after_unless_a_pod_is_counting_on_it() {
    let [claim, node] = serving("a", 4);
    let noticed = claim.clone().set("metadata.annotations", json!({"tenon.sh/empty-since": LONG_AGO}));
    let after = |wait: &str| pool("default").set("spec.disruption.consolidateAfter", wait);
    let of = |objects: &[Value]| steps(&snapshot(&[objects, std::slice::from_ref(&node)].concat()));
    assert_eq!(of(&[claim]), [Step::SetEmpty(true)]);
    assert_eq!(of(&[noticed.clone(), after("3h")]), []);
    assert!(matches!(of(&[noticed.clone(), after("1h")]).as_slice(), [Step::Begin(Reason::Empty, _)]));
    assert_eq!(of(&[noticed.clone(), after("Never")]), [Step::SetEmpty(false)]);
    assert_eq!(of(&[noticed, pod("web", "1")]), [Step::SetEmpty(false)]);
}

#[test]
fn a_removal_is_abandoned_when_a_pod_lands() {
    let [claim, node] = serving("a", 4);
    let marked = with_condition(claim, "DisruptionReason", "Empty", LONG_AGO);
    assert_eq!(steps(&snapshot(&[marked.clone(), node.clone()])), [Step::Remove]);
    assert_eq!(
        steps(&snapshot(&[marked, node, replica("late", "1", "a")])),
        [Step::Abandon("default/late has landed on it".into())]
    );
}

#[test]
fn a_few_pods_are_moved_if_that_is_enough_and_the_node_is_replaced_if_not() {
    let moved = |objects: &[Value], cpu: &str| match steps(&with_stuck_daemon(objects, cpu, LONG_AGO)).as_slice() {
        [Step::MakeRoom(room, _)] => room.pods.join(" "),
        [Step::Begin(Reason::DaemonRepair, _)] => "all".to_owned(),
        other => panic!("{other:?}"),
    };
    let node = || loaded("a", M, &["1500m", "1", "500m", "500m", "250m", "250m"]);
    assert_eq!([moved(&node(), "400m"), moved(&node(), "1700m"), moved(&node(), "2500m")], ["a-2", "a-0 a-4", "all"]);
    let protect = json!({"karpenter.sh/do-not-disrupt": "true"});
    assert_eq!(moved(&edited(node(), 3, "metadata.annotations", protect), "1"), "a-0");
    let cordon = json!([{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]);
    assert_eq!(moved(&edited(node(), 3, "spec.tolerations", cordon), "1"), "a-0");
    let tried = json!({"daemons": {"default/agent": "cpu 400m, pods 1"}}).to_string();
    assert_eq!(moved(&edited(node(), 0, "metadata.annotations.tenon~sh/room", tried), "400m"), "all");
}

#[test]
fn pod_slots_and_a_surging_rollout_are_cured_too() {
    let no_slots = edited(loaded("a", M, &["10m", "10m"]), 1, "status.allocatable.pods", 2);
    assert!(matches!(steps(&with_stuck_daemon(&no_slots, "10m", LONG_AGO)).as_slice(), [Step::MakeRoom(..)]));
    let old = owned_by(pod("agent-old", "1"), "DaemonSet", "agent").pod("nodeName", "a");
    assert!(matches!(
        steps(&stuck(&[loaded("a", M, &["1", "1", "1"]), vec![old]].concat())).as_slice(),
        [Step::MakeRoom(..)]
    ));
}

#[test]
fn a_daemon_that_is_preempting_or_that_room_would_not_help_disrupts_nothing() {
    let decide = |edit: fn(&mut Pod)| {
        let mut snapshot = stuck(&full("a"));
        edit(Arc::make_mut(&mut snapshot.nodes[0].waiting_daemons[0]));
        let decisions = disruption::decide(&snapshot, SETTINGS);
        (decisions.steps.len(), decisions.refused_daemons.len())
    };
    assert_eq!(decide(|pod| pod.refusal = Some("1 node(s) had untolerated taint(s)".into())), (1, 0));
    assert_eq!(decide(|pod| pod.nominated = Some("a".into())), (0, 0));
    assert_eq!(
        decide(|pod| pod.refusal = Some("1 node(s) didn't have free ports. preemption: 1 Insufficient cpu".into())),
        (0, 1)
    );
    assert_eq!(decide(|pod| pod.refusal = Some("0/1 nodes are available: 1 Insufficient cpu.".into())), (1, 0));
}

#[test]
fn a_pod_that_never_finishes_terminating_is_not_counted_on_to_make_room() {
    let with = |end: &str| {
        let going = replica("going", "1", "a").set("metadata.deletionTimestamp", end);
        steps(&stuck(&[&serving("a", 4)[..], &[replica("web", "2500m", "a"), going]].concat()))
    };
    assert_eq!(with(NOW), []);
    assert!(matches!(with(LONG_AGO).as_slice(), [Step::Begin(Reason::DaemonRepair, _)]));
}
