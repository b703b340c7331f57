//! A lone replica that asks for it has a Ready successor before it is evicted.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::keys;
use tenon_model::Pod;
use tenon_planner::Config;
use tenon_planner::disruption::{self, Judgement, Step};

use crate::fixtures::*;
use crate::world::*;

fn surging(name: &str, node: &str) -> Value {
    let labels = json!({"app": "web", keys::SURGE: "true", keys::TEMPLATE_HASH: "5d9f"});
    owned_by(replica(name, "1", node), "ReplicaSet", "web-5d9f").set("metadata.labels", labels)
}

fn aside_for(seconds: u64) -> Value {
    let since = (now() - Duration::from_secs(seconds)).as_second().to_string();
    let labels = json!({"app": "web", keys::SURGE: "true", keys::SET_ASIDE: "5d9f", keys::SET_ASIDE_AT: since});
    surging("old", "a").set("metadata.labels", labels).set("metadata.ownerReferences.0.controller", false)
}

fn starting() -> Value {
    surging("new", "b").set("status.conditions", json!([]))
}

/// `a` is leaving, and `b` has room.
fn moving(pods: &[Value]) -> Vec<Value> {
    [leaving(priced("a", M).into(), "Underutilized"), loaded("b", M, &["100m"]), vec![eager()], pods.into()].concat()
}

fn judged(objects: &[Value]) -> Judgement {
    disruption::judge(&snapshot(objects), &Config::new(UNHURRIED))
}

/// The pods to set aside, to evict and to give back.
fn fates(objects: &[Value]) -> [String; 3] {
    let Judgement { decisions, surge, .. } = judged(objects);
    let names = |pods: Vec<Arc<Pod>>| pods.iter().map(|pod| pod.name.as_str()).collect::<Vec<_>>().join(" ");
    [surge.set_aside, decisions.wave.pods, surge.restore].map(names)
}

fn called_off(objects: &[Value]) -> Option<String> {
    let why = |(_, step)| if let Step::Abandon(why) = step { Some(why) } else { None };
    judged(objects).decisions.steps.into_iter().find_map(why)
}

#[test]
fn it_is_set_aside_and_goes_only_once_its_successor_is_ready() {
    assert_eq!(fates(&moving(&[surging("old", "a")])), ["old", "", ""]);
    let waiting = moving(&[aside_for(5), starting()]);
    assert_eq!(fates(&waiting), ["", "", ""]);
    assert_eq!(judged(&waiting).decisions.waiting, [(0, "the successor of default/old is not Ready".to_owned())]);
    assert!(snapshot(&waiting).pending.is_empty(), "its successor has the room already");
    assert_eq!(fates(&moving(&[aside_for(5), surging("new", "b")])), ["", "old", ""]);
}

#[test]
fn any_other_pod_is_evicted_as_usual() {
    let old = || surging("old", "a");
    let cases = [
        vec![old().set("metadata.labels.tenon~sh/surge", "false")],
        vec![old().set("status.conditions", json!([]))],
        vec![owned_by(old(), "StatefulSet", "web-5d9f")],
        vec![owned_by(old(), "ReplicaSet", "of-no-deployment")],
        vec![old(), surging("sibling", "b")],
    ];
    cases.iter().for_each(|pods| assert_eq!(fates(&moving(pods)), ["", "old", ""], "{pods:?}"));
}

#[test]
fn a_pdb_for_the_one_pod_waits_for_the_successor_and_any_other_still_blocks() {
    assert_eq!(fates(&moving(&[surging("old", "a"), pdb_with("web", 1, 1, 1)])), ["old", "", ""]);
    assert_eq!(fates(&moving(&[surging("old", "a"), pdb_with("web", 1, 2, 1)])), ["", "", ""]);
    let with_healthy = |count| fates(&moving(&[aside_for(5), surging("new", "b"), pdb_with("web", count, 1, 1)]));
    assert_eq!([with_healthy(1), with_healthy(2)], [["", "", ""], ["", "old", ""]]);
    let drifted = |pod| [drifted_with("a", &[]), vec![eager(), pod, pdb_with("web", 1, 1, 1)]].concat();
    assert_eq!(begun(&snapshot(&drifted(surging("old", "a")))), ["a"]);
    assert_eq!(begun(&snapshot(&drifted(replica("old", "1", "a")))), [""; 0]);
}

#[test]
fn a_successor_that_never_comes_or_starts_calls_the_move_off_and_the_pod_goes_back() {
    assert_eq!(called_off(&moving(&[aside_for(59)])), None);
    assert_eq!(called_off(&moving(&[aside_for(60)])).unwrap(), "default/old has got no successor in 60s");
    assert_eq!(called_off(&moving(&[aside_for(599), starting()])), None);
    assert!(called_off(&moving(&[aside_for(600), starting()])).unwrap().contains("no Ready successor"));
    let unreadable = aside_for(0).set("metadata.labels.tenon~sh/set-aside-at", "noon");
    assert!(called_off(&moving(&[unreadable, starting()])).is_some());
    let staying = [priced("a", M).into(), loaded("b", M, &[]), vec![eager(), aside_for(5), starting()]].concat();
    assert_eq!(fates(&staying), ["", "", "old"]);
}
