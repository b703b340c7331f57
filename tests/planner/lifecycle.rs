//! A claim's next step, the evidence that its deletion needs, and what that does to its pool.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_api::NodeClaim;
use tenon_model::{LaunchBackoff, Stage};
use tenon_planner::Config;
use tenon_planner::disruption::{self, Reason};
use tenon_planner::lifecycle::launch::{Setback, Supply};
use tenon_planner::lifecycle::startup::{Start, State};
use tenon_planner::lifecycle::{Cause, Doubt, FreshRead, Step, backoff, claims, interruption, next_step};
use tenon_planner::readiness::gate::GateChecker;
use tenon_provider::{InstanceState, NoticeKind, ProviderError};

use crate::fixtures::*;
use crate::world::*;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);

fn step(objects: &[Value]) -> Option<Step> {
    let snapshot = snapshot(objects);
    next_step(&GateChecker::new(&snapshot, TIMEOUT), &snapshot.nodes[0], &Config::new(UNHURRIED))
}

fn launched() -> Value {
    claim("a", 2)
        .set("metadata.finalizers", json!(["karpenter.sh/termination"]))
        .set("metadata.creationTimestamp", LONG_AGO)
}

fn registered() -> Value {
    with_condition(launched(), "Registered", "Registered", LONG_AGO)
}

/// It joined long ago, and still has its startup taint.
fn stuck() -> Vec<Value> {
    let taints = json!([{"key": "agent-not-ready", "effect": "NoSchedule"}]);
    vec![registered().set("spec.startupTaints", taints.clone()), node("a", 2).set("spec.taints", taints)]
}

fn stalled() -> Vec<Value> {
    let objects = edited(stuck(), 0, "status.conditions.0", condition("Initialized", "StartupStalled", LONG_AGO));
    edited(objects, 0, "status.conditions.0.status", "Unknown")
}

fn typed(claim: Value) -> NodeClaim {
    serde_json::from_value(claim).unwrap()
}

fn confirm(cause: Cause, objects: &[Value]) -> Result<Cause, Doubt> {
    let deletion = cause.confirm(&typed(registered()), &fresh(objects), now())?;
    Ok(deletion.cause().clone())
}

#[test]
fn each_stage_of_a_start_has_its_time_limit() {
    let unlaunched = launched().set("status", json!({}));
    assert_eq!(step(&[claim("a", 2)]), Some(Step::AddFinalizer));
    assert_eq!(step(&[unlaunched.clone().set("metadata.creationTimestamp", NOW)]), None);
    assert_eq!(step(&[unlaunched]), Some(Step::Delete(Cause::NotLaunched(TIMEOUT / 3))));
    assert_eq!(step(&[launched().set("status.conditions.0.lastTransitionTime", NOW)]), None);
    assert_eq!(step(&[launched()]), Some(Step::Delete(Cause::NeverJoined(TIMEOUT))));
    assert_eq!(step(&[launched(), node("a", 2)]), Some(Step::Register));
    assert_eq!(step(&[registered()]), Some(Step::Delete(Cause::NodeGone)));
}

#[test]
fn only_a_node_that_tenon_holds_and_that_has_no_workload_is_given_up() {
    let held =
        edited(edited(stuck(), 1, "spec.unschedulable", true), 1, "metadata.annotations.tenon~sh/hold", "Startup");
    let working = |objects: &[Value]| [objects, &[replica("web", "1", "a")]].concat();
    assert!(matches!(step(&held), Some(Step::Delete(Cause::NeverOpened(TIMEOUT, _)))));
    let without_device = vec![registered().set("spec.resources.requests.example~com/device", "1"), node("a", 2)];
    for objects in [working(&held), stuck(), working(&stuck()), working(&without_device)] {
        let Some(Step::Start(Start { state: State::Waiting { reason, .. }, .. })) = step(&objects) else {
            panic!("{objects:?}")
        };
        assert_eq!(reason, "StartupStalled");
    }
    let cause = Cause::NeverOpened(TIMEOUT, String::new());
    assert_eq!(confirm(cause.clone(), &held), Ok(cause.clone()));
    assert_eq!(confirm(cause.clone(), &working(&held)), Err(Doubt::Workload("default/web".into())));
    assert_eq!(confirm(cause, &stuck()), Err(Doubt::OutOfDate));
}

#[test]
fn a_stalled_node_is_not_counted_on_and_goes_only_when_idle_and_within_the_budget() {
    let planned = plan(&[stalled(), vec![pod("new", "1")]].concat());
    assert_eq!((planned.snapshot.nodes[0].stage, planned.types()), (Stage::Serving, vec![S]));

    let drifted = edited(stalled(), 0, "status.conditions.1", condition("Drifted", "StartupStalled", LONG_AGO));
    let begins = |more: &[Value], pool: Value| {
        let pool = pool.set("spec.disruption.consolidateAfter", "Never");
        let decisions = disruption::decide(&snapshot(&[&drifted, more, &[pool]].concat()), SETTINGS);
        decisions.steps.iter().any(|(_, step)| matches!(step, disruption::Step::Begin(Reason::Drifted, _)))
    };
    assert!(begins(&[], pool("default")));
    assert!(!begins(&[replica("web", "1", "a")], pool("default")));
    assert!(!begins(&[], pool("default").set("spec.disruption.budgets", json!([{"nodes": "0"}]))));
}

#[test]
fn what_the_tables_suggest_is_dropped_if_a_fresh_read_disagrees() {
    let (up, emptied) = ([node("a", 2)], Cause::Emptied(String::new()));
    for cause in [Cause::NodeGone, Cause::NeverJoined(TIMEOUT), Cause::NodeDeleted, Cause::Unhealthy(String::new())] {
        assert_eq!(confirm(cause.clone(), &up), Err(Doubt::OutOfDate));
        assert_eq!(confirm(cause.clone(), &[]), Ok(cause));
    }
    assert_eq!(confirm(emptied.clone(), &up), Ok(emptied.clone()));
    assert!(confirm(emptied, &[node("a", 2), replica("web", "1", "a")]).is_err());

    let is_gone = |instance, objects: &[Value], launched_at| {
        let claim = typed(registered().set("status.conditions.0.lastTransitionTime", launched_at));
        Cause::InstanceGone.confirm(&claim, &FreshRead { instance, ..fresh(objects) }, now()).is_ok()
    };
    assert!(is_gone(Some(InstanceState::Terminated), &up, NOW) && is_gone(None, &[], LONG_AGO));
    assert!(
        !is_gone(None, &up, LONG_AGO)
            && !is_gone(None, &[], NOW)
            && !is_gone(Some(InstanceState::Stopped), &[], LONG_AGO)
    );
}

#[test]
fn any_early_end_backs_the_pool_off_but_for_capacity_spot_and_choice() {
    let dead = FreshRead { instance: Some(InstanceState::Terminated), ..FreshRead::default() };
    let counts = |cause: Cause, claim: Value, fresh: &FreshRead| {
        let claim = typed(claim);
        let deletion = cause.confirm(&claim, fresh, now()).unwrap();
        backoff::after_deletion(None, &claim, &deletion, &Config::new(UNHURRIED), now()).is_some()
    };
    let failures = [
        Cause::InstanceGone,
        Cause::NodeGone,
        Cause::NodeDeleted,
        Cause::NotLaunched(TIMEOUT),
        Cause::Notice(NoticeKind::Stopping),
    ];
    for cause in failures {
        assert!(counts(cause.clone(), registered(), &dead), "{cause}");
        assert!(!counts(cause, with_condition(registered(), "Initialized", "Initialized", NOW), &dead));
    }
    for cause in [Cause::NoCapacity(String::new()), Cause::Notice(NoticeKind::SpotInterruption), Cause::NodeDeleted] {
        assert!(!counts(cause.clone(), registered(), &fresh(&[])), "{cause}");
    }
}

#[test]
fn the_gap_grows_once_for_each_round_and_ends_when_a_node_opens() {
    let fail = |last: Option<&LaunchBackoff>, created: Timestamp, time: Timestamp| {
        let claim = typed(launched().set("metadata.creationTimestamp", created.to_string()));
        let deletion = interruption::react(&claim, NoticeKind::Stopping, time).deletion.unwrap();
        backoff::after_deletion(last, &claim, &deletion, &Config::new(UNHURRIED), time)
    };
    let (mut last, mut gaps, mut time): (_, _, Timestamp) = (None, Vec::new(), LONG_AGO.parse().unwrap());
    for _ in 0..6 {
        let created = time;
        time += Duration::from_secs(1);
        last = fail(last.as_ref(), created, time);
        assert_eq!(fail(last.as_ref(), created, time), last, "a sibling counted again");
        gaps.push(last.as_ref().unwrap().until.duration_since(time).as_secs());
    }
    assert_eq!(gaps, [0, 225, 675, 1575, 1800, 1800]);
    for (opened, remains) in [(LONG_AGO, true), (NOW, false)] {
        let snapshot = snapshot(&[with_condition(registered(), "Initialized", "Initialized", opened), node("a", 2)]);
        assert_eq!(backoff::review(last.as_ref(), &snapshot, &snapshot.pools[0]).is_some(), remains);
    }
}

/// The claim that is planned for one pod, and what could launch it.
fn claim_for_a_pod(objects: &[Value]) -> (NodeClaim, Supply) {
    let Planned { snapshot, plan } = plan(&[objects, &[pod("web", "1")]].concat());
    let pool = &snapshot.pools[0];
    let supply = Supply { class: pool.class_facts().unwrap(), instance_types: pool.instance_types.clone() };
    (claims::for_node(&snapshot, &plan.nodes[0]), supply)
}

#[test]
fn a_pool_may_require_a_label_that_its_nodes_only_get_later() {
    let expecting = profile_with(json!({"nodePools": ["default"], "expectedLabels": {"example.com/agent": "ready"}}));
    let installed = profile("default", "sysbox-runc").set("spec.runtimes.0.source", "DaemonSet");
    let cases = [
        vec![pool("default").requiring("example.com/agent", "In", &["ready"]), expecting.clone()],
        vec![pool("default").requiring("example.com/agent", "Exists", &[]), expecting],
        vec![pool("default").requiring("sysbox-runtime", "In", &["running"]), installed, sysbox(), on_ubuntu(class())],
        vec![pool("default").requiring("karpenter.sh/registered", "In", &["true"])],
    ];
    for objects in cases {
        let (claim, supply) = claim_for_a_pod(&objects);
        let request = supply.request(&claim, &BTreeSet::new());
        assert_eq!(request.offerings.first(), claim.offering().as_ref(), "{objects:?}");
    }
}

#[test]
fn a_claim_is_deleted_only_when_no_offering_is_left() {
    let (mut claim, supply) = claim_for_a_pod(&[]);
    let offerings = supply.request(&claim, &BTreeSet::new()).offerings;
    let sold_out = ProviderError::NoCapacity { offerings: Vec::new(), message: "none".into() };
    let setback = |count: usize| supply.setback(&claim, Some(&sold_out), &offerings[..count].iter().cloned().collect());
    assert_eq!(setback(1), Setback::Retry);
    assert!(matches!(setback(offerings.len()), Setback::Delete(deletion) if !deletion.is_failed_start(&claim)));
    assert!(!supply.dead_end(&claim).is_failed_start(&claim));
    claim.spec.node.requirements.push(tenon_api::Requirement::equals("team", "nobody"));
    assert!(supply.dead_end(&claim).is_failed_start(&claim), "such claims would come and go without end");
}
