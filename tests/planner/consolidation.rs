use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenon_ec2::Catalog;
use tenon_manifests::{self as manifests, Source};
use tenon_model::Snapshot;
use tenon_planner::disruption::consolidation::{Move, Outcome, Pace, Search};
use tenon_planner::disruption::{self, Policy, Reason, Settings, Step};
use tenon_planner::{Config, Options};

use crate::fixtures::*;
use crate::world::*;

fn search_with(objects: &[Value], policy: &Policy) -> Outcome {
    Search::default().next(&snapshot(objects), SETTINGS, policy)
}

fn search(pool: Value, nodes: &[Vec<Value>]) -> Outcome {
    search_with(&[vec![pool], nodes.concat()].concat(), &Policy::default())
}

/// The nodes that go, and the types that come.
fn summary(found: &Move) -> String {
    let mut old: Vec<&str> = found.nodes.iter().map(|index| found.snapshot.nodes[*index].name.as_str()).collect();
    let mut new: Vec<&str> = found.plan.nodes.iter().map(|node| node.offering.instance_type.as_str()).collect();
    old.sort();
    new.sort();
    format!("{} > {}", old.join(" "), new.join(" "))
}

fn moved(pool: Value, nodes: &[Vec<Value>]) -> String {
    search(pool, nodes).found.as_ref().map(summary).unwrap_or_default()
}

fn why_kept(outcome: Outcome) -> String {
    assert!(outcome.found.is_none() && outcome.is_exhausted);
    outcome.kept.into_iter().find(|(name, _)| name == "a").unwrap().1
}

#[test]
fn it_deletes_merges_replaces_and_splits() {
    assert_eq!(moved(eager(), &[loaded("a", M, &["1"]), loaded("b", M, &["1", "1", "1"])]), "a > ");
    assert_eq!(
        moved(eager(), &[loaded("a", M, &["2500m"]), loaded("b", M, &["2500m"]), loaded("c", M, &["2500m"])]),
        "a b c > f1.l"
    );
    assert_eq!(moved(eager(), &[loaded("a", XL, &["3"])]), "a > f1.m");
    assert_eq!(moved(eager(), &[loaded("a", XL, &["7", "2"])]), "a > f1.l f1.s");
}

#[test]
fn two_replicas_are_moved_rather_than_a_lone_one() {
    assert_eq!(moved(eager(), &[loaded("a", M, &["1"]), loaded("b", M, &["1500m", "1500m"])]), "b > ");
}

#[test]
fn an_estimated_price_is_no_reason_to_replace_a_node() {
    let search = |estimated: &str, nodes: &[Vec<Value>]| {
        let objects = [vec![eager()], nodes.concat()].concat();
        let known = snapshot(&objects).pools[0].instance_type(estimated).unwrap().clone();
        let offerings = known.offerings.iter().map(|offering| known.offering_id(offering)).collect();
        let snapshot = snapshot_guessing(&objects, |guesses| guesses.prices = offerings);
        Search::default().next(&snapshot, SETTINGS, &Policy::default())
    };
    assert!(why_kept(search(XL, &[loaded("a", XL, &["3"])])).contains("its price is an estimate"));
    // Free room costs nothing, whatever the prices are.
    assert_eq!(summary(&search(M, &[loaded("a", M, &["1"]), loaded("b", M, &["1", "1", "1"])]).found.unwrap()), "a > ");
    assert_eq!(summary(&search(M, &[loaded("a", XL, &["3"])]).found.unwrap()), "a > f1.l");
}

#[test]
fn a_move_is_described_with_the_charge_for_a_node_on_both_sides() {
    let describe = |node_cost: f64| {
        let settings = Settings { planner: Options { node_cost: node_cost.into(), ..UNHURRIED }, ..SETTINGS };
        let snapshot = snapshot(&[vec![eager()], loaded("a", XL, &["3"])].concat());
        let found = Search::default().next(&snapshot, settings, &Policy::default()).found.unwrap();
        let text = found.describe();
        let prices = text.split('$').skip(1).map(|rest| rest[..6].parse::<f64>().unwrap());
        prices.map(|dollars| (dollars * 1e4).round() as i64).collect::<Vec<_>>()
    };
    let plain = describe(0.0);
    assert_eq!(describe(1.0), [plain[0] + 10_000, plain[1] + 10_000, 10_000, plain[2]]);
}

#[test]
fn a_node_that_adds_nothing_to_the_saving_is_left_out() {
    assert_eq!(moved(eager(), &[loaded("a", XL, &["3"]), loaded("b", M, &["2", "2"])]), "a > f1.m");
}

#[test]
fn a_settled_cluster_is_searched_once_and_each_node_says_why() {
    let snapshot = snapshot(&[vec![eager()], loaded("a", M, &["3"]), loaded("b", M, &["3"])].concat());
    let mut search = Search::default();
    for _ in 0..2 {
        assert!(why_kept(search.next(&snapshot, SETTINGS, &Policy::default())).contains("saves enough"));
    }
}

#[test]
fn a_move_stays_within_the_budget_of_its_reason() {
    let nodes = [loaded("a", XL, &["3"]), loaded("b", XL, &["3"]), loaded("c", XL, &["3"])];
    let size = |budgets: Value| {
        search(eager().set("spec.disruption.budgets", budgets), &nodes).found.map_or(0, |found| found.nodes.len())
    };
    let zero = |reason: &str| json!([{"nodes": "0", "reasons": [reason]}]);
    assert_eq!(
        [json!([{"nodes": "1"}]), json!([{"nodes": "2"}]), zero("Underutilized"), zero("Drifted")].map(size),
        [1, 2, 0, 3]
    );
}

#[test]
fn a_drift_that_no_claim_shows_yet_comes_before_consolidation() {
    let without =
        |instance_type: &str| eager().requiring("node.kubernetes.io/instance-type", "NotIn", &[instance_type]);
    let light = [loaded("a", XL, &["3"])];
    assert!(why_kept(search(without(XL), &light)).contains("it has drifted"));
    let frozen = without(XL).set("spec.disruption.budgets", json!([{"nodes": "0", "reasons": ["Drifted"]}]));
    assert_eq!(moved(frozen, &light), "a > f1.m");
    let only_reported = Policy { report_only: vec![Reason::Drifted], ..Policy::default() };
    assert!(search_with(&[vec![without(XL)], light.concat()].concat(), &only_reported).found.is_some());

    // A pod that went to the room of a drifted node would be evicted again.
    let pair = [loaded("a", M, &["3"]), loaded("b", L, &["2", "2"])];
    assert_eq!([eager(), without(L)].map(|pool| moved(pool, &pair)), ["a > ", ""]);
}

#[test]
fn each_reason_to_stay_is_named() {
    let light = || loaded("a", XL, &["3"]);
    let recently = json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": "2026-01-05T11:50:00Z"}]);
    let cases = [
        (
            eager(),
            edited(light(), 2, "metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"})),
            "do-not-disrupt is set on",
        ),
        (eager(), [light(), vec![pdb("web", 0)]].concat(), "PDB default/web"),
        (eager(), [light(), vec![pod("bare", "0").pod("nodeName", "a")]].concat(), "with no owner"),
        (
            eager().set("spec.disruption.consolidateAfter", "15m"),
            edited(light(), 2, "status.conditions", recently),
            "changed in the last 900s",
        ),
        (
            eager().set("spec.disruption.consolidateAfter", "15m"),
            edited(light(), 0, "status.lastPodEventTime", "2026-01-05T11:50:00Z"),
            "changed in the last",
        ),
        (eager(), edited(light(), 0, "metadata.annotations.tenon~sh/kept-until", "2026-01-05T12:01:00Z"), "called off"),
        (eager(), [light(), vec![pod("waiting", "1")]].concat(), "pending pods are counting on"),
        (eager().set("spec.limits.cpu", 2), light(), "would exceed its limits"),
        (eager(), edited(light(), 2, "spec.nodeSelector", json!({TYPE: XL})), "saves enough"),
        (
            eager().pod("requirements", json!([{"key": TYPE, "operator": "Exists", "minValues": 3}])),
            light(),
            "minValues",
        ),
    ];
    for (pool, objects, expected) in cases {
        let why = why_kept(search(pool.requiring("karpenter.sh/capacity-type", "In", &["on-demand"]), &[objects]));
        assert!(why.contains(expected), "{why:?} lacks {expected:?}");
    }
}

#[test]
fn when_empty_and_never_consolidate_nothing() {
    for pool in [
        eager().set("spec.disruption.consolidationPolicy", "WhenEmpty"),
        eager().set("spec.disruption.consolidateAfter", "Never"),
    ] {
        assert_eq!(moved(pool, &[loaded("a", XL, &["3"])]), "");
    }
}

#[test]
fn balanced_weighs_the_saving_against_the_pools_other_pods() {
    let balanced = || eager().set("spec.disruption.consolidationPolicy", "Balanced");
    let nodes = [loaded("a", M, &["100m"; 18]), loaded("b", XL, &["16"])];
    assert_eq!((moved(eager(), &nodes), moved(balanced(), &nodes)), ("a > f1.s".to_owned(), String::new()));
    assert_eq!(moved(balanced(), &[loaded("a", XL, &["1"]), loaded("b", M, &["1"; 4])]), "a > f1.s");
}

#[test]
fn it_keeps_headroom_and_sysctls() {
    let profile = |spec: Value| vec![profile_with(spec).set("spec.nodePools", json!(["default"]))];
    let headroom = profile(json!({"daemonHeadroom": {"cpu": "500m"}}));
    assert_eq!(moved(eager(), &[loaded("a", S, &["1"]), loaded("b", M, &["3"])]), "a > ");
    assert_eq!(moved(eager(), &[loaded("a", S, &["1"]), loaded("b", M, &["3"]), headroom]), "");
    let mut tuned = edited(
        loaded("a", M, &["1"]),
        0,
        "metadata.annotations.tenon~sh/setup",
        json!({"unsafeSysctls": ["net.*"]}).to_string(),
    );
    tuned[2] = with_sysctl(tuned[2].take(), "net.core.somaxconn");
    let roomy = node("roomy", 16);
    assert_eq!(moved(eager(), &[tuned, vec![roomy], profile(json!({"unsafeSysctls": ["net.*"]}))]), "a > f1.s");
}

#[test]
fn no_stand_in_would_undo_the_saving() {
    let found = search(eager(), &[loaded("a", L, &["3"])]).found.unwrap();
    assert_eq!(*found.plan.nodes[0].instance_types, [M]);
}

#[test]
fn spot_is_traded_for_spot_only_behind_the_gate_and_for_fifteen_types() {
    let outcome = |spot_to_spot: bool, families: &[&str]| {
        let pool = eager().pod("requirements", json!([])).requiring("karpenter.sh/capacity-type", "In", &["spot"]);
        let pool = if families.is_empty() {
            pool
        } else {
            pool.requiring("karpenter.k8s.aws/instance-family", "In", families)
        };
        let labels = json!({"karpenter.sh/nodepool": "default", ZONE: "us-east-1a", "karpenter.sh/capacity-type": "spot",
            TYPE: "m5.4xlarge", "karpenter.k8s.aws/instance-family": "m5"});
        let objects = [vec![class(), pool], edited(loaded("a", XL, &["1"]), 0, "metadata.labels", labels)].concat();
        let snapshot = snapshot_with(&Catalog::built_in().unwrap(), &objects);
        Search::default().next(&snapshot, SETTINGS, &Policy { spot_to_spot, ..Policy::default() })
    };
    assert!(why_kept(outcome(false, &[])).contains("SpotToSpotConsolidation"));
    assert!(why_kept(outcome(true, &["m5", "c5"])).contains("fewer than 15"));
    assert!(outcome(true, &[]).found.unwrap().plan.nodes[0].instance_types.len() >= 15);
}

#[test]
fn report_only_describes_the_move() {
    let policy = Policy { report_only: vec![Reason::Underutilized], ..Policy::default() };
    assert_eq!(
        why_kept(search_with(&[vec![eager()], loaded("a", XL, &["3"])].concat(), &policy)),
        "1 pod on 1 node at $8.0000 an hour can move to 1 new node at $2.0000, which saves $4380.00 a month, but --report-only is set for the reason Underutilized"
    );
}

#[test]
fn a_move_is_dropped_if_its_nodes_have_changed_since_the_search() {
    let objects = [vec![eager()], loaded("a", XL, &["3"])].concat();
    let found = search_with(&objects, &Policy::default()).found.unwrap();
    let holds = |objects: &[Value]| found.nodes_in(&snapshot(objects), SETTINGS).is_some();
    assert!(holds(&objects));
    assert!(!holds(&[vec![eager()], loaded("a", XL, &["3", "1"])].concat()));
    assert!(!holds(&edited(
        objects.clone(),
        2,
        "metadata.annotations",
        json!({"karpenter.sh/do-not-disrupt": "true"})
    )));
    assert!(!holds(&edited(objects, 0, "spec.limits.cpu", 16)));
}

fn replacement(name: &str, instance_type: &str, planned: Value) -> Vec<Value> {
    let annotations = json!({"tenon.sh/replaces": "m", "tenon.sh/planned-pods": planned.to_string()});
    let objects = edited(loaded(name, instance_type, &[]), 0, "metadata.annotations", annotations);
    let objects = edited(objects, 0, "status.conditions.1.lastTransitionTime", NOW);
    edited(
        edited(objects, 1, "metadata.annotations", json!({"tenon.sh/hold": "Replacement"})),
        1,
        "spec.unschedulable",
        true,
    )
}

/// The pods that are evicted, and the replacements that are opened.
fn wave(snapshot: &Snapshot) -> String {
    let wave = disruption::decide(snapshot, SETTINGS).wave;
    let opens = wave.opens.iter().map(|index| format!("open {}", snapshot.nodes[*index].name));
    wave.pods.iter().map(|pod| pod.name.clone()).chain(opens).collect::<Vec<_>>().join(", ")
}

#[test]
fn pods_move_to_open_nodes_by_size_before_replacements_open_one_by_one() {
    let new = [replacement("x", M, json!({"default/web-4": 1})), replacement("y", S, json!({"default/web-1900m": 1}))]
        .concat();
    let of = |pods: &[&str], others: &[Vec<Value>]| {
        wave(&snapshot(
            &[vec![eager()], leaving(loaded("a", XL, pods), "Underutilized"), new.clone(), others.concat()].concat(),
        ))
    };
    let others = [loaded("b", S, &["1"]), loaded("c", S, &["1500m"])];
    assert_eq!(of(&["4", "1900m", "500m", "1"], &others), "a-3");
    assert_eq!(of(&["4", "1900m", "300m", "200m"], &others), "a-2, a-3");
    assert_eq!(of(&["4", "1900m"], &others), "open x");
}

#[test]
fn a_pod_goes_first_if_a_larger_one_could_take_its_only_room() {
    let of = |memory: &str, others: &[Vec<Value>]| {
        let mut moving = leaving(loaded("a", M, &["1500m", "1"]), "Underutilized");
        let last = moving.pop().unwrap().pod("containers.0.resources.requests.memory", memory);
        wave(&snapshot(&[vec![eager(), last], moving, others.concat()].concat()))
    };
    assert_eq!(of("6Gi", &[loaded("b", M, &["2100m"]), loaded("c", M, &["2800m"])]), "a-0");
    // Where each could take the other's, size decides.
    assert_eq!(of("6Gi", &[loaded("b", M, &["2100m"]), loaded("c", M, &["2200m"])]), "a-1");
}

#[test]
fn a_move_that_saved_nothing_is_not_made_again_on_the_same_nodes() {
    let fleet = |first: &str, others: &[Vec<Value>]| {
        let full = loaded("b", M, &["1", "1", "1"]);
        let full = edited(full, 1, "metadata.annotations.karpenter~sh/do-not-disrupt", "true");
        snapshot(&[vec![eager()], loaded(first, M, &["1"]), full, others.concat()].concat())
    };
    let after = |between: Option<Snapshot>, last: Snapshot| {
        let mut search = Search::default();
        let mut next = |snapshot: &Snapshot| search.next(snapshot, SETTINGS, &Policy::default());
        assert_eq!(summary(&next(&fleet("x", &[])).found.unwrap()), "x > ");
        between.iter().for_each(|snapshot| _ = next(snapshot));
        next(&last)
    };
    assert!(why_kept(after(None, fleet("a", &[]))).contains("the same move saved nothing"));
    // It was never made, or it saved and the pool has grown again, or the nodes are others.
    assert!(after(None, fleet("x", &[])).found.is_some());
    let saved = snapshot(&[vec![eager()], loaded("b", M, &["1", "1", "1", "1"])].concat());
    assert!(after(Some(saved), fleet("a", &[])).found.is_some());
    assert!(after(None, fleet("a", &[loaded("c", S, &["1900m"])])).found.is_some());
}

#[test]
fn a_move_outlasts_the_moment_after_a_restart_in_which_no_prices_are_known() {
    for (reason, new) in [("Underutilized", replacement("x", M, json!({}))), ("Expired", Vec::new())] {
        let mut snapshot = snapshot(&[vec![eager()], leaving(loaded("a", L, &["3"]), reason), new].concat());
        snapshot.pools[0].instance_types = Default::default();
        snapshot.pools[0].class_problem = Some("EC2NodeClass default has yet to be resolved".into());
        let decisions = disruption::decide(&snapshot, SETTINGS);
        assert_eq!(decisions.steps, []);
        assert_eq!(decisions.waiting, [(0, "the class of NodePool default has yet to be resolved".into())]);
    }
}

#[test]
fn a_consolidation_is_called_off_if_what_was_launched_saves_nothing() {
    let objects =
        [vec![eager()], leaving(loaded("a", L, &["3"]), "Underutilized"), replacement("x", L, json!({}))].concat();
    let decisions = disruption::decide(&snapshot(&objects), SETTINGS);
    assert_eq!(
        decisions.steps,
        [(0, Step::Abandon("its replacements would cost $4.0000 an hour, against $4.0000".into()))]
    );
    assert!(decisions.wave.pods.is_empty() && decisions.wave.opens.is_empty());
}

#[test]
fn a_replacement_opens_at_once_for_a_pod_that_has_no_node() {
    let objects = [vec![eager(), pod("waiting", "1")], replacement("x", L, json!({}))].concat();
    assert_eq!(disruption::decide(&snapshot(&objects), SETTINGS).steps, [(0, Step::Open)]);
}

#[test]
fn nothing_is_begun_or_evicted_while_the_scheduler_is_behind() {
    let with_untried_pod = |objects: &[Value], created: &str| {
        let source = Source { name: "test".into(), text: list(&[&[class(), eager()], objects].concat()) };
        let mut cluster = manifests::load(&[source], &fixture_catalog(), Default::default()).cluster;
        let untried = pod("untried", "1").set("metadata.creationTimestamp", created);
        cluster.observe::<k8s_openapi::api::core::v1::Pod>(serde_json::from_value(untried).unwrap()).unwrap();
        cluster.snapshot(NOW.parse().unwrap())
    };
    let light = loaded("a", XL, &["3"]);
    let moving = [leaving(light.clone(), "Underutilized"), loaded("b", L, &["1"])].concat();
    for (created, acts) in [(NOW, true), ("2026-01-05T11:59:50Z", false), (LONG_AGO, true)] {
        let found = Search::default().next(&with_untried_pod(&light, created), SETTINGS, &Policy::default()).found;
        assert_eq!((found.is_some(), wave(&with_untried_pod(&moving, created)) == "a-0"), (acts, acts));
    }
}

#[test]
fn a_search_waits_for_an_empty_node_that_is_about_to_go_and_not_for_one_that_stays() {
    let (config, start) = (Config::new(UNHURRIED), Instant::now());
    let emptied = |seconds: u64| {
        let since = (now() - Duration::from_secs(seconds)).to_string();
        let empty = edited(loaded("b", M, &[]), 0, "metadata.annotations.tenon~sh/empty-since", since);
        snapshot(
            &[vec![eager().set("spec.disruption.consolidateAfter", "60s")], loaded("a", XL, &["3"]), empty].concat(),
        )
    };
    let is_due = |seconds| Pace::default().is_due(&emptied(seconds), &config, start);
    assert_eq!([39, 40, 79, 80].map(is_due), [true, false, false, true]);
    let mut pace = Pace::default();
    let after = |seconds| pace.is_due(&emptied(50), &config, start + Duration::from_secs(seconds));
    assert_eq!([0, 19, 20].map(after), [false, false, true]);
}

#[test]
fn the_first_search_waits_for_nodes_that_emptied_while_no_controller_ran() {
    let (config, start) = (Config::new(UNHURRIED), Instant::now());
    let due_after = |wait: &str| {
        let pool = eager().set("spec.disruption.consolidateAfter", wait);
        let (cluster, mut pace) =
            (snapshot(&[vec![pool], loaded("a", XL, &["3"]), loaded("b", M, &[])].concat()), Pace::default());
        [0, 9, 10].map(|seconds| pace.is_due(&cluster, &config, start + Duration::from_secs(seconds)))
    };
    // One that is still unmarked after a settle time is being kept, as for a buffer.
    assert_eq!(due_after("0s"), [false, false, true]);
    assert_eq!([due_after("1h"), due_after("Never")], [[true; 3]; 2]);
}
