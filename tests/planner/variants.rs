//! Dedicated tenancy, placement groups, Windows, and what closes a zone or an offering to one class.

use std::sync::Arc;

use serde_json::{Value, json};
use tenon_model::Snapshot;
use tenon_planner::disruption::{self, Policy, Step};
use tenon_planner::lifecycle::claims;
use tenon_provider::Terms;

use crate::fixtures::*;
use crate::world::*;

fn with_terms(objects: &[Value], change: impl FnOnce(&mut Terms)) -> Snapshot {
    let mut cluster = cluster(objects, &[]);
    let mut terms = (*cluster.observations.terms("default")).clone();
    change(&mut terms);
    cluster.observations.set_terms("default".into(), terms);
    cluster.snapshot(now())
}

fn drift(snapshot: &Snapshot) -> Option<&'static str> {
    disruption::decide(snapshot, SETTINGS).drift[0].1.as_ref().map(|drift| drift.reason)
}

fn in_group(partitions: u8) -> Value {
    let placement = json!({"group": {"id": "pg-1", "partitions": partitions}});
    class()
        .set("spec.placementGroupSelector.name", "a")
        .set("metadata.annotations.tenon~sh/placement", placement.to_string())
}

#[test]
fn a_pool_or_a_pod_can_ask_for_dedicated_instances_and_no_other_gets_one() {
    let planned = plan(&[pool("default").requiring(TENANCY, "In", &["dedicated"]), deployment("web", 1, "4")]);
    assert_eq!((planned.types(), planned.price()), (vec!["f1.m@dedicated"], 2.2));
    let claim = claims::for_node(&planned.snapshot, &planned.plan.nodes[0]);
    assert_eq!(claim.offering().as_ref(), Some(&planned.plan.nodes[0].offering));

    let choosy = deployment("secret", 1, "16").pod("nodeSelector", json!({TENANCY: "dedicated"}));
    let objects = [choosy, deployment("web", 1, "16")];
    assert_eq!(plan(&objects).types(), [XL, "f1.xl@dedicated"]);
    let listed = |name: &str| {
        with_terms(&objects, |terms| terms.dedicated_prices = Arc::new([(name.into(), 9.0.into())].into()))
    };
    assert_eq!(Planned::of(listed(XL)).price(), 17.0);
    assert_eq!(Planned::of(listed(S)).unplaced(), [("secret", 1)]);
}

#[test]
fn nodes_take_the_partitions_in_turn_and_pods_can_spread_over_them() {
    let partitions = |planned: Planned| {
        let mut numbers: Vec<u8> = planned.plan.nodes.iter().filter_map(|it| it.offering.variant().partition).collect();
        numbers.sort_unstable();
        numbers
    };
    assert_eq!(partitions(plan(&[in_group(3), deployment("web", 4, "16")])), [1, 1, 2, 3]);
    let spreading = deployment("web", 3, "100m").pod("topologySpreadConstraints", json!([spread("web", PARTITION, 1)]));
    assert_eq!(partitions(plan(&[in_group(3), spreading])), [1, 2, 3]);
    let pinned = deployment("web", 2, "16").pod("nodeSelector", json!({PARTITION: "2", GROUP: "pg-1"}));
    assert_eq!(partitions(plan(&[in_group(3), pinned])), [2, 2]);
}

#[test]
fn a_node_drifts_when_its_group_is_not_its_classs() {
    let outside = loaded("a", M, &["1"]);
    let inside = edited(outside.clone(), 0, "metadata.labels.karpenter~k8s~aws/placement-group-id", "pg-1");
    let unknown = class().set("spec.placementGroupSelector.name", "a");
    let moved = Some("PlacementGroupDrift");
    for (class, node, expected) in [
        (in_group(0), &inside, None),
        (in_group(0), &outside, moved),
        (class(), &inside, moved),
        (unknown, &inside, None),
    ] {
        assert_eq!(drift(&snapshot(&[&[class][..], node].concat())), expected);
    }
}

#[test]
fn a_node_drifts_only_for_an_authority_that_it_lacks() {
    let node = edited(loaded("a", M, &["1"]), 0, "metadata.annotations.tenon~sh/authorities", "new,old");
    let with = |node: &[Value], all: &[&str]| {
        drift(&with_terms(node, |terms| terms.authorities = all.iter().map(|it| (*it).into()).collect()))
    };
    assert_eq!([with(&node, &["new"]), with(&loaded("a", M, &["1"]), &["next"])], [None, None]);
    assert_eq!(with(&node, &["new", "next"]), Some("CertificateAuthorityDrift"));
}

#[test]
fn a_closed_zone_is_closed_to_one_class_and_its_cause_is_told() {
    let other = [class().set("metadata.name", "other"), pool("other").pod("nodeClassRef.name", "other")];
    let pinned = deployment("web", 1, "1").pod("nodeSelector", json!({ZONE: "us-east-1a"}));
    let closed = |objects: &[Value]| {
        Planned::of(with_terms(objects, |terms| {
            _ = terms.closed_zones.insert("us-east-1a".into(), "no addresses".into())
        }))
    };
    assert_eq!(
        closed(&[&other[..], &[pool("default").set("spec.weight", 9), pinned.clone()]].concat()).pools(),
        ["other"]
    );
    assert!(closed(&[pinned]).reason().contains("no addresses"));
}

#[test]
fn nothing_is_launched_or_disrupted_in_a_shifted_zone() {
    let shifted = |objects: &[Value]| with_terms(objects, |terms| _ = terms.shifted_zones.insert("us-east-1a".into()));
    assert_eq!(Planned::of(shifted(&[deployment("web", 6, "16")])).by_zone("web"), [0, 3, 3]);

    let dead = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": LONG_AGO}]);
    let cases = [
        drifted_with("a", &["1"]),
        loaded("a", M, &[]),
        edited(loaded("a", M, &["1"]), 0, "spec.expireAfter", "1h"),
        edited(loaded("a", M, &["1"]), 1, "status.conditions", dead),
    ];
    let policy = Policy { node_repair: true, ..Policy::default() };
    let steps = |snapshot: Snapshot| disruption::decide_with(&snapshot, SETTINGS, &policy).steps;
    for node in cases.map(|node| [vec![eager()], node].concat()) {
        assert!(!steps(snapshot(&node)).is_empty() && steps(shifted(&node)).is_empty(), "{node:?}");
    }
    let wasteful = [vec![eager()], loaded("a", XL, &["1"])].concat();
    assert_eq!((moved(&snapshot(&wasteful)).len(), moved(&shifted(&wasteful)).len()), (1, 0));
    let moving = shifted(&[vec![eager()], leaving(drifted_with("a", &["1"]), "Drifted")].concat());
    assert!(matches!(&steps_of(&moving)[..], [Step::Abandon(why)] if why.contains("zonal shift")));
}

#[test]
fn windows_pods_are_limited_by_addresses_and_pay_for_the_licence() {
    let windows = class().set("spec.amiSelectorTerms.0.alias", "windows2022@latest");
    let addressed = json!({"vpc.amazonaws.com/PrivateIPv4Address": 1});
    let most = fixture_catalog().shape(S).unwrap().ipv4_per_eni as u32 - 1;
    let pods = |count| {
        let build = json!({"kubernetes.io/os": "windows", "node.kubernetes.io/windows-build": "10.0.20348"});
        deployment("web", count, "1m")
            .pod("nodeSelector", build)
            .pod("containers.0.resources.limits", addressed.clone())
    };
    let planned = plan(&[windows.clone(), pool_of(&[S]), pods(most)]);
    assert_eq!((planned.types(), planned.price()), (vec![S], 1.092));
    assert_eq!(plan(&[windows.clone(), pool_of(&[S]), pods(most + 1)]).types(), [S, S]);

    let tuned = profile_with(json!({"nodePools": ["default"], "unsafeSysctls": ["net.core.somaxconn"]}));
    let profile = snapshot(&[windows, tuned]).pools[0].profile.clone().unwrap();
    assert!(profile.sysctls.is_empty() && profile.problems[0].1.contains("Windows has no sysctls"));
}
