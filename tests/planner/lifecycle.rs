//! A claim's next step, and the evidence that its deletion needs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::NodeClaim;
use tenon_model::Stage;
use tenon_planner::Config;
use tenon_planner::disruption::{self, Reason};
use tenon_planner::lifecycle::launch::{Setback, Supply};
use tenon_planner::lifecycle::startup::{Start, State};
use tenon_planner::lifecycle::{Cause, Doubt, FreshRead, Step, claims, next_step};
use tenon_planner::readiness::gate::GateChecker;
use tenon_provider::{InstanceState, ProviderError};

use crate::fixtures::*;
use crate::world::*;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);

fn step(objects: &[Value]) -> Option<Step> {
    step_with(objects, &[])
}

fn step_with(objects: &[Value], refused: &[Value]) -> Option<Step> {
    let snapshot = cluster(objects, refused).snapshot(now());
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

/// It joined a minute ago, and Tenon holds it.
fn held_with(taints: Value) -> Vec<Value> {
    let joined = "2026-01-05T11:59:00Z";
    let claim =
        with_condition(launched(), "Registered", "Registered", joined).set("spec.startupTaints", taints.clone());
    let node = node("a", 2)
        .set("spec.taints", taints)
        .set("spec.unschedulable", true)
        .set("metadata.annotations.tenon~sh/hold", "Startup")
        .set("metadata.labels.karpenter~sh/initialized", "true")
        .set("status.conditions.0.lastTransitionTime", joined);
    vec![claim, node]
}

#[test]
fn a_hold_lets_in_a_pod_that_only_the_cordon_keeps_out() {
    let held = held_with(json!([{"key": "agent-not-ready", "effect": "NoSchedule"}]));
    let operator = pod("operator", "1").pod("tolerations", json!([{"key": "agent-not-ready", "operator": "Exists"}]));
    let with = |objects: &[Value], pod: &Value| step_with(objects, std::slice::from_ref(pod));
    for ready in ["True", "False"] {
        let step = with(&edited(held.clone(), 1, "status.conditions.0.status", ready), &operator);
        assert!(matches!(&step, Some(Step::LetIn(_, pod)) if pod == "default/operator"), "{step:?}");
    }
    let users_cordon = edited(held.clone(), 1, "metadata.annotations", json!({}));
    let too_big = operator.clone().pod("containers.0.resources.requests.cpu", "3");
    for step in [with(&held, &pod("web", "1")), with(&held, &too_big), with(&users_cordon, &operator)] {
        assert!(matches!(step, Some(Step::Start(_))), "{step:?}");
    }
    let ajar = edited(users_cordon, 1, "metadata.annotations.tenon~sh/open-for", "default/operator");
    let ajar = edited(ajar, 1, "spec.unschedulable", false);
    assert!(matches!(with(&ajar, &operator), Some(Step::Start(_))));
    assert!(matches!(with(&ajar, &operator.pod("nodeName", "a")), Some(Step::HoldAgain(_))));
}

#[test]
fn a_failed_install_keeps_a_node_closed_and_its_words_are_quoted_and_cut_short() {
    let held = held_with(json!([]));
    assert!(matches!(step(&held), Some(Step::Start(start)) if start.is_ready()));
    let words = format!("no room\n{}", "é".repeat(10_000));
    let failed = step(&edited(held, 1, "metadata.annotations.tenon~sh/install-failed", words));
    let Some(Step::Start(Start { state: State::Waiting { message, .. }, .. })) = failed else { panic!("{failed:?}") };
    assert!(message.contains(r#"a runtime's install failed, with "no room\né"#), "{message}");
    assert!(message.chars().count() < 400, "{message}");
}

#[test]
fn a_startup_taint_that_blocks_no_pod_keeps_no_cordon() {
    let held = held_with(json!([{"key": "warming", "effect": "PreferNoSchedule"}]));
    assert!(matches!(step(&held), Some(Step::OpenWithout(lack)) if lack.contains("warming")));
    let opened = edited(edited(held, 1, "metadata.annotations", json!({})), 1, "spec.unschedulable", false);
    let Some(Step::Start(Start { state: State::Waiting { reason, .. }, .. })) = step(&opened) else { panic!() };
    assert_eq!(reason, "StartupTaintsExist");
}

#[test]
fn a_device_that_never_comes_keeps_out_no_other_pod_and_a_dynamic_one_is_not_awaited() {
    let held = edited(held_with(json!([])), 0, "spec.resources.requests.example~com/device", "1");
    let long_ready = edited(held.clone(), 1, "status.conditions.0.lastTransitionTime", LONG_AGO);
    let just_ready = edited(held.clone(), 1, "status.conditions.0.lastTransitionTime", NOW);
    let with = |objects: &[Value], more: Value| step(&[objects, &[more]].concat());
    assert!(matches!(with(&long_ready, pod("web", "1")), Some(Step::OpenWithout(_))));
    for step in [with(&just_ready, pod("web", "1")), step(&long_ready)] {
        assert!(matches!(step, Some(Step::Start(Start { state: State::Waiting { .. }, .. }))), "{step:?}");
    }
    let class =
        object("resource.k8s.io/v1", "DeviceClass", "device").set("spec.extendedResourceName", "example.com/device");
    assert!(matches!(with(&held, class), Some(Step::Start(start)) if start.is_ready()));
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

/// The claim that is planned for one pod, and what could launch it.
fn claim_for_a_pod(objects: &[Value]) -> (NodeClaim, Supply) {
    let Planned { snapshot, plan } = plan(&[objects, &[pod("web", "1")]].concat());
    let pool = &snapshot.pools[0];
    let supply = Supply {
        class: pool.class_facts().unwrap(),
        instance_types: pool.instance_types.clone(),
        terms: pool.terms.clone(),
    };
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
