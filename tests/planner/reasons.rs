//! Reasons are whole and current, and name the value at fault.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_model::Snapshot;
use tenon_planner::Config;
use tenon_planner::disruption::consolidation::Search;
use tenon_planner::disruption::savings::Savings;
use tenon_planner::disruption::{self, Reason};
use tenon_planner::lifecycle::occasion::Occasion;
use tenon_planner::provision::explain;

use crate::fixtures::*;
use crate::world::*;

/// What each claim would show once the search has nothing left to try.
fn verdicts(search: &mut Search, snapshot: &Snapshot, config: &Config) -> BTreeMap<String, String> {
    let mut shown = BTreeMap::new();
    loop {
        let findings = search.resume(snapshot, config);
        assert!(findings.found.is_none());
        shown.extend(findings.kept.into_iter().map(|(node, why)| (node, why.to_string())));
        if findings.is_exhausted {
            return shown;
        }
    }
}

fn one_at_a_time() -> Value {
    eager().set("spec.disruption.budgets", json!([{"nodes": "1"}]))
}

#[test]
fn report_only_gives_every_node_its_move_and_keeps_no_reason_that_has_passed() {
    let mut config = Config::new(UNHURRIED);
    config.policy.report_only = vec![Reason::Underutilized];
    let nodes =
        [loaded("a", XL, &["3"]), loaded("b", XL, &["7"]), loaded("c", L, &["1"]), vec![one_at_a_time()]].concat();
    let (mut search, settled) = (Search::default(), snapshot(&nodes));
    let mut busy = settled.clone();
    busy.nodes.iter_mut().for_each(|node| node.pods_changed = Some(now()));
    assert!(verdicts(&mut search, &busy, &config).values().all(|why| why.starts_with("its pods have changed")));
    let first = search.resume(&settled, &config).kept;
    assert!(first.len() == 3 && first.iter().all(|(_, why)| !why.to_string().contains("changed")), "{first:?}");
    let shown = verdicts(&mut search, &settled, &config);
    assert!(shown.len() == 3 && shown.values().all(|why| why.contains("a month, but --report-only")), "{shown:?}");
}

#[test]
fn a_merge_that_the_budget_is_too_small_for_says_so() {
    let of = |pool: Value| {
        let pool = pool.requiring(TYPE, "In", &[S, M]);
        let nodes = ["a", "b", "c"].map(|name| loaded(name, S, &["1100m"])).concat();
        snapshot(&[nodes, vec![pool]].concat())
    };
    let shown = verdicts(&mut Search::default(), &of(one_at_a_time()), &Config::new(UNHURRIED));
    assert_eq!(shown["a"], "merging it with others needs 3 nodes at once, and the budgets of NodePool default allow 1");
    assert_eq!(moved(&of(eager())).len(), 3);
}

#[test]
fn every_blocker_of_a_node_is_given_once() {
    let job = owned_by(replica("etl-0", "1", "a"), "Job", "etl").set("metadata.labels.app", "etl");
    let protected = job.set("metadata.annotations.karpenter~sh/do-not-disrupt", "true");
    let snapshot = snapshot(&[loaded("a", XL, &["1", "1"]), vec![protected, pdb_with("web", 2, 2, 2)]].concat());
    let all = disruption::blockers(&snapshot, &snapshot.nodes[0], Reason::Underutilized);
    let expected = [
        "karpenter.sh/do-not-disrupt is set on default/etl-0",
        "waiting for Job pods and pods with no owner to finish: default/etl-0",
        "PDB default/web allows no disruption of default/a-0",
    ];
    assert_eq!(Vec::from_iter(all.iter().map(ToString::to_string)), expected);
}

#[test]
fn a_saving_is_split_into_what_can_be_reached_and_what_is_blocked() {
    let split = |objects: &[Vec<Value>], spot_to_spot: bool| {
        let mut config = Config::new(UNHURRIED);
        config.policy.spot_to_spot = spot_to_spot;
        let Savings { reachable, kept, blocked } = Savings::new(&snapshot(&objects.concat()), &config);
        let causes = Vec::from_iter(kept.into_values().flatten().map(|restraint| restraint.name)).join(", ");
        (f64::from(reachable.price) - f64::from(reachable.fresh_price()), f64::from(blocked), causes)
    };
    let (large, eager) = (|| loaded("a", XL, &["1"]), || vec![buying(eager(), &["on-demand", "spot"])]);
    let blocked = |cause: &str| (0.0, 7.0, cause.to_owned());
    assert_eq!(split(&[eager(), large()], false), (7.0, 0.0, String::new()));
    assert_eq!(split(&[large()], false), blocked("WhenEmpty on NodePool default"));
    assert_eq!(split(&[eager(), large(), vec![pdb_with("web", 1, 1, 1)]], false), blocked("PDB default/web"));
    let job = edited(large(), 2, "metadata.ownerReferences.0.kind", "Job");
    assert_eq!(split(&[eager(), job], false), blocked("Job default/web-1"));
    let bare = edited(large(), 2, "metadata.ownerReferences", json!([]));
    assert_eq!(split(&[eager(), bare], false), blocked("pod default/a-0, which has no owner"));
    let spot = (0..2).fold(large(), |it, at| edited(it, at, "metadata.labels.karpenter~sh/capacity-type", "spot"));
    assert_eq!(split(&[eager(), spot.clone()], false), blocked("feature gate SpotToSpotConsolidation off"));
    assert_eq!(split(&[eager(), spot], true).0, 7.0);
    let picky = edited(large(), 2, "spec.nodeSelector", json!({HOSTNAME: "a"}));
    assert_eq!(split(&[eager(), picky], false), (0.0, 0.0, "no other place for default/web-1".to_owned()));
}

#[test]
fn the_pool_that_comes_nearest_is_first() {
    let named = |name: &str, types: &[&str]| pool_of(types).set("metadata.name", name);
    let pools = [
        named("a-tainted", &[L]).pod("taints", json!([{"key": "batch", "effect": "NoSchedule"}])),
        named("b-elsewhere", &[L]).requiring(ZONE, "In", &["us-east-1b"]),
        named("c-small", &[S]),
        named("d-limited", &[L]).set("spec.limits.cpu", 1),
    ];
    let snapshot = snapshot(&[&pools[..], &[pod("web", "5").requiring(ZONE, "In", &["us-east-1a"])]].concat());
    let order = explain::nearest_first(&snapshot, &snapshot.pending[0], UNHURRIED).into_iter().map(|(pool, _)| pool);
    assert_eq!(Vec::from_iter(order), [3, 2, 1, 0]);
}

#[test]
fn a_spread_names_the_zones_that_it_rules_out() {
    let spreading = pod("web", "1").pod("topologySpreadConstraints", json!([spread("web", ZONE, 1)]));
    let elsewhere = node("full", 0).set("metadata.labels.topology~kubernetes~io/zone", "us-east-1b");
    let objects =
        [loaded("a", S, &["2"]), vec![pool("default").requiring(ZONE, "In", &["us-east-1a"]), elsewhere, spreading]];
    let planned = plan(&objects.concat());
    assert!(planned.reason().ends_with("that it could launch in: us-east-1a"), "{}", planned.reason());
}

#[test]
fn an_eviction_has_the_reason_and_the_move_of_its_node() {
    let of = |objects: Vec<Value>| Occasion::of(&snapshot(&objects).nodes[0]).to_string();
    let moving = edited(leaving(loaded("a", M, &["1"]), "Drifted"), 0, "status.conditions.2.message", "it is old");
    let deleted = edited(loaded("a", M, &["1"]), 0, "metadata.deletionTimestamp", NOW);
    assert_eq!(of(moving), "Drifted (move m): it is old");
    assert_eq!(of(deleted.clone()), "Deleted: its NodeClaim or its Node was deleted");
    assert!(of(edited(deleted, 0, "metadata.annotations.tenon~sh/interrupted", NOW)).starts_with("Interrupted: "));
    assert!(of(vec![node("a", 2)]).starts_with("Orphaned: "));
}
