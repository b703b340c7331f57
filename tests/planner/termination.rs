//! No machine ends before its drain has, whatever the tables say.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::NodeClaim;
use tenon_planner::Config;
use tenon_planner::lifecycle::evictions::Refusals;
use tenon_planner::lifecycle::orphans::{self, Collection, Loss};
use tenon_planner::lifecycle::termination::{Ending, Step, Termination, ending};
use tenon_planner::lifecycle::{Cause, FreshRead, claimless, drain};
use tenon_provider::{CapacityType, Instance, InstanceState, OfferingId};

use crate::fixtures::*;
use crate::world::*;

const DEADLINE: &str = "metadata.annotations.karpenter~sh/nodeclaim-termination-timestamp";

fn deleted() -> Value {
    serving("a", 2)[0].clone().set("metadata.deletionTimestamp", LONG_AGO)
}

fn closed() -> Value {
    node("a", 2)
        .set("spec.taints", json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]))
        .set("metadata.labels.node~kubernetes~io/exclude-from-external-load-balancers", "karpenter")
}

fn step_with(tables: &[Value], read: &FreshRead, attached: &[&str], is_taint_refused: bool) -> Step {
    let (snapshot, config) = (snapshot(tables), Config::new(UNHURRIED));
    let (node, attached) = (&snapshot.nodes[0], attached.iter().map(|name| (*name).to_owned()).collect());
    let claim = node.claim.as_ref().unwrap();
    let refused = drain::Refused { taint: is_taint_refused, label: false };
    let state = Termination { node, claim, attached, refused, config: &config, now: now() };
    assert_ne!(state.next_step(), Some(Step::Terminate));
    state.next_step().unwrap_or_else(|| state.after_read(read))
}

fn step(objects: &[Value]) -> Step {
    step_with(objects, &fresh(objects), &[], false)
}

/// The names of the pods that are deleted, evicted and waited for.
fn removals(step: Step) -> [Vec<String>; 3] {
    let Step::Drain(drain::Step::Remove(it)) = step else { panic!("{step:?}") };
    [it.overdue, it.evictions, it.protected].map(|pods| pods.iter().map(|pod| pod.name.clone()).collect())
}

#[test]
fn the_node_is_closed_and_then_emptied_in_waves() {
    assert!(matches!(step(&[deleted(), node("a", 2)]), Step::Drain(drain::Step::Taint(_))));
    assert!(matches!(
        step(&[deleted(), closed().set("metadata.labels", json!({}))]),
        Step::Drain(drain::Step::LeaveLoadBalancers(_))
    ));
    let daemon = |name: &str| owned_by(replica(name, "0", "a"), "DaemonSet", name);
    let critical = |pod: Value| pod.pod("priorityClassName", "system-node-critical");
    let mut pods =
        vec![critical(daemon("cni")), critical(replica("dns", "0", "a")), daemon("logs"), replica("web", "0", "a")];
    let staying = [deleted(), closed(), tolerant(replica("tolerant", "0", "a"))];
    while let Some(next) = pods.last() {
        assert_eq!(removals(step(&[&staying[..], &pods].concat()))[1], [next["metadata"]["name"].as_str().unwrap()]);
        pods.pop();
    }
    assert!(matches!(step_with(&staying, &fresh(&staying), &["disk"], false), Step::ShowVolumes(Some(_))));
    assert_eq!(step(&staying), Step::Terminate);
}

#[test]
fn a_node_or_a_pod_that_the_tables_lack_is_still_drained() {
    let real = fresh(&[closed(), replica("web", "1", "a")]);
    for tables in [vec![deleted()], vec![deleted(), closed()]] {
        assert_eq!(removals(step_with(&tables, &real, &[], false))[1], ["web"]);
    }
    assert_eq!(step_with(&[deleted()], &fresh(&[]), &[], false), Step::Terminate);
    let dead = FreshRead { instance: Some(InstanceState::Terminated), ..real.clone() };
    assert_eq!(step_with(&[deleted()], &dead, &[], false), Step::Terminate);
    let unknown = FreshRead { instance: None, ..real };
    assert_ne!(step_with(&[deleted()], &unknown, &[], false), Step::Terminate);
}

#[test]
fn only_a_deadline_overrides_protection() {
    let protected = replica("web", "1", "a").set("metadata.annotations.karpenter~sh/do-not-disrupt", "true");
    let with = |deadline: &str| removals(step(&[deleted().set(DEADLINE, deadline), closed(), protected.clone()]));
    assert_eq!(with("2026-01-05T12:00:31Z"), [vec![], vec![], vec!["web"]]);
    assert_eq!(with("2026-01-05T12:00:30Z")[0], ["web"]);
    assert_eq!(with(LONG_AGO), [vec!["web"], vec![], vec![]]);
    let graceful = deleted().set("spec.terminationGracePeriod", "3h");
    assert_eq!(step(&[graceful, closed()]), Step::RecordDeadline("2026-01-05T13:00:00Z".parse().unwrap()));

    let late = [deleted().set(DEADLINE, LONG_AGO), node("a", 2)];
    assert!(matches!(step(&late), Step::Drain(drain::Step::Taint(_))));
    assert_eq!(step_with(&late, &fresh(&late), &[], true), Step::Terminate);
}

#[test]
fn the_finalizer_goes_only_once_the_cloud_has_been_asked_and_the_instance_has_ended() {
    let asked = with_condition(deleted(), "InstanceTerminating", "InstanceTerminating", NOW);
    let new = asked.clone().set("status.conditions.0.lastTransitionTime", NOW);
    let cases = [
        (&asked, Some(InstanceState::Running), Ending::Terminate),
        (&asked, Some(InstanceState::ShuttingDown), Ending::Wait),
        (&asked, Some(InstanceState::Terminated), Ending::Finish),
        (&asked, None, Ending::Finish),
        (&new, None, Ending::Terminate),
        (&deleted(), None, Ending::Terminate),
    ];
    for (claim, instance, expected) in cases {
        assert_eq!(ending(&serde_json::from_value(claim.clone()).unwrap(), instance, now()), expected, "{instance:?}");
    }
}

fn instance(claim_uid: &str) -> Instance {
    Instance {
        provider_id: "aws:///us-east-1a/i-a".into(),
        offering: OfferingId {
            instance_type: S.into(),
            zone: "us-east-1a".into(),
            capacity_type: CapacityType::OnDemand,
        },
        image_id: String::new(),
        state: InstanceState::Running,
        claim_uid: claim_uid.into(),
        batch: None,
        is_nameless: false,
        subnet_id: None,
        security_group_ids: Vec::new(),
        launched_at: now(),
    }
}

#[test]
fn an_orphan_is_drained_first_and_karpenters_is_collected_only_if_it_never_registered() {
    let collect = |claim_uid: &str, objects: &[Value]| {
        orphans::collect(&instance(claim_uid), &fresh(objects), Default::default(), now())
    };
    let unregistered =
        node("a", 2).set("spec.taints", json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]));
    assert_eq!(
        [collect("ours", &[]), collect("ours", &[node("a", 2)]), collect("", &[unregistered])],
        [const { Collection::Terminate }; 3]
    );
    assert_eq!([collect("", &[]), collect("", &[node("a", 2)])], [Collection::Leave, Collection::Leave]);
    assert!(matches!(collect("ours", &[node("a", 2), replica("web", "1", "a")]), Collection::Drain(_)));

    let is_owned =
        |claim: Value| orphans::unowned([&instance("uid")], [serde_json::from_value(claim).unwrap()].iter()).is_empty();
    assert!(is_owned(claim("a", 2)) && is_owned(claim("b", 2).set("metadata.uid", "uid").set("status", json!({}))));
    assert!(!is_owned(claim("b", 2).set("metadata.uid", "uid")));
}

#[test]
fn what_is_left_of_an_instance_that_has_ended_goes_with_it() {
    let loss = |objects: &[Value], instance| {
        let snapshot = snapshot(objects);
        orphans::unlisted(&snapshot.nodes[0], &HashSet::new(), now())?;
        orphans::loss(&snapshot.nodes[0], instance, now())
    };
    let (ended, class) = (Some(InstanceState::Terminated), "metadata.labels.karpenter~k8s~aws/ec2nodeclass");
    let claimless = node("a", 2).set(class, "default").set("metadata.finalizers", json!(["karpenter.sh/termination"]));
    assert_eq!(loss(&serving("a", 2), ended), Some(Loss::DeleteClaim(Cause::InstanceGone)));
    assert_eq!(loss(&[deleted(), closed()], ended), Some(Loss::EndDrain));
    assert_eq!(loss(std::slice::from_ref(&claimless), ended), Some(Loss::RemoveNode));
    assert_eq!(
        [loss(&[claimless], None), loss(&[node("a", 2)], ended), loss(&[deleted(), closed()], None)],
        [None, None, None]
    );
}

#[test]
fn a_deleted_node_that_has_no_claim_is_drained_and_then_ended() {
    let theirs = closed()
        .set("metadata.labels.karpenter~k8s~aws/ec2nodeclass", "default")
        .set("metadata.finalizers", json!(["karpenter.sh/termination"]));
    let going = theirs.clone().set("metadata.deletionTimestamp", NOW);
    let is_due = |objects: &[Value]| claimless::due(&snapshot(objects).nodes[0]).is_some();
    assert!(is_due(std::slice::from_ref(&going)) && !is_due(&[theirs]) && !is_due(&[deleted(), going.clone()]));

    let drain = |objects: &[Value]| claimless::drain(&fresh(objects), Default::default(), now());
    assert_eq!(removals(Step::Drain(drain(&[going.clone(), replica("web", "1", "a")]).unwrap()))[1], ["web"]);
    assert_eq!(drain(&[going]), None);

    let (running, claims): (_, [NodeClaim; 1]) = ([instance("")], [serde_json::from_value(claim("a", 2)).unwrap()]);
    let id = &running[0].provider_id;
    assert_eq!(claimless::ending(id, &running, claims.iter()), Ending::Wait);
    assert_eq!(claimless::ending(id, &running, [].iter()), Ending::Terminate);
    assert_eq!(claimless::ending(id, &[], [].iter()), Ending::Finish);
}

#[test]
fn a_refused_eviction_is_tried_ever_more_slowly_and_holds_up_no_other() {
    let pods = fresh(&loaded("a", M, &["1", "1"])).pods;
    let (mut refusals, mut tries) = (Refusals::default(), 0);
    for time in (0..6000).map(|tick| now() + Duration::from_millis(10) * tick) {
        if refusals.standing(&pods[0], time).is_none() {
            refusals.record(&pods[0], "no".into(), time);
            tries += 1;
        }
        assert_eq!((refusals.standing(&pods[0], time), refusals.standing(&pods[1], time)), (Some("no"), None));
    }
    assert_eq!(tries, 12);
}
