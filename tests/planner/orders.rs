//! Pauses, avoided zones, and budgets that say when they open.

use serde_json::{Value, json};
use tenon_planner::Config;
use tenon_planner::disruption::{self, Step};

use crate::fixtures::*;
use crate::world::*;

const LATER: &str = "2026-01-05T14:00:00Z";

fn pause(pools: &[&str], until: &str) -> Value {
    object("tenon.sh/v1alpha1", "Pause", "p")
        .set("spec", json!({"nodePools": pools, "until": until, "reason": "INC-1"}))
}

fn avoidance(zone: &str, drain: bool, until: &str) -> Value {
    object("tenon.sh/v1alpha1", "ZoneAvoidance", zone)
        .set("spec", json!({"zone": zone, "drain": drain, "until": until}))
}

fn reports(objects: &[Value]) -> String {
    let steps = steps_of(&snapshot(objects)).into_iter();
    steps.filter_map(|step| if let Step::Report(why) = step { Some(why) } else { None }).collect()
}

/// A node whose daemon has no room.
fn crowded() -> (Vec<Value>, Value) {
    let pin = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]);
    let waiting = owned_by(pod("agent-a", "1"), "DaemonSet", "agent").set("metadata.creationTimestamp", LONG_AGO);
    let waiting = waiting.pod(&format!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"), pin);
    ([loaded("a", M, &["3500m"]), vec![daemon_set("agent", "1")]].concat(), waiting)
}

#[test]
fn a_pause_stops_every_disruption_of_its_pools_until_it_ends() {
    let (full, daemon) = crowded();
    let empty = edited(loaded("a", M, &[]), 0, "metadata.annotations.tenon~sh/empty-since", LONG_AGO);
    let overdue = edited(loaded("a", M, &["3"]), 0, "spec.expireAfter", "1h");
    let dead = json!({"type": "Ready", "status": "False", "lastTransitionTime": LONG_AGO});
    let cases = [
        ("empty", empty, vec![]),
        ("drifted", drifted_with("a", &["3"]), vec![]),
        ("overdue", overdue, vec![]),
        ("underused", [vec![eager()], loaded("a", XL, &["3"])].concat(), vec![]),
        ("crowded", full, vec![daemon]),
        ("unhealthy", edited(loaded("a", M, &["3"]), 1, "status.conditions.0", dead), vec![]),
        ("surplus", [vec![static_pool(&[M], 0)], loaded("a", M, &["3"])].concat(), vec![]),
    ];
    let mut config = Config::new(UNHURRIED);
    config.policy.node_repair = true;
    for (name, objects, refused) in cases {
        let disrupts = |pause: Value| {
            let snapshot = featured_cluster(&[objects.clone(), vec![pause]].concat(), &refused).snapshot(now());
            let judgement = disruption::judge(&snapshot, &config);
            let acts = judgement.decisions.steps.iter().any(|(_, step)| !matches!(step, Step::Report(_)));
            acts || !judgement.surplus.is_empty() || !moved(&snapshot).is_empty()
        };
        let pauses = [pause(&[], LATER), pause(&["x", "default"], LATER), pause(&["x"], LATER), pause(&[], NOW)];
        assert_eq!(pauses.map(disrupts), [false, false, true, true], "{name}");
    }
}

#[test]
fn a_pause_calls_a_move_off_and_says_so_and_launches_go_on() {
    let words = r#"disruption is paused until 2026-01-05 14:00 UTC, for "INC-1""#;
    for reason in ["Drifted", "Underutilized", "Expired"] {
        let objects = [leaving(drifted_with("a", &["3"]), reason), vec![pause(&[], LATER)]].concat();
        assert_eq!(steps_of(&snapshot(&objects)), [Step::Abandon(words.into())], "{reason}");
    }
    assert!(reports(&[drifted_with("a", &["3"]), vec![pause(&[], LATER)]].concat()).ends_with(words));
    assert_eq!(plan(&[pause(&[], LATER), pod("web", "1")]).types(), [S]);
}

#[test]
fn an_avoided_zone_gets_no_node_and_loses_its_own_only_if_it_is_drained() {
    let apart_in_zones = || apart(deployment("web", 3, "1"), term("web", ZONE));
    assert_eq!(plan(&[avoidance("us-east-1a", false, LATER), apart_in_zones()]).by_zone("web"), [0, 1, 1]);
    assert_eq!(plan(&[avoidance("us-east-1a", false, NOW), apart_in_zones()]).by_zone("web"), [1, 1, 1]);
    let any = plan(&[avoidance("us-east-1b", false, LATER), pod("web", "1")]);
    assert_eq!(*any.plan.nodes[0].zones, ["us-east-1a", "us-east-1c"]);
    let pinned = plan(&[avoidance("us-east-1a", false, LATER), pod("web", "1").requiring(ZONE, "In", &["us-east-1a"])]);
    assert!(
        pinned.reason().ends_with("the zone us-east-1a is avoided until 2026-01-05 14:00 UTC"),
        "{}",
        pinned.reason()
    );

    let drifts = |avoidance: Value| {
        let drifted = disruption::drifted(&snapshot(&[loaded("a", M, &["3"]), vec![avoidance]].concat()));
        Vec::from_iter(drifted.into_iter().map(|(_, drift)| drift.reason))
    };
    assert_eq!(drifts(avoidance("us-east-1a", true, LATER)), ["ZoneAvoided"]);
    for other in [
        avoidance("us-east-1a", false, LATER),
        avoidance("us-east-1b", true, LATER),
        avoidance("us-east-1a", true, NOW),
    ] {
        assert_eq!(drifts(other), [""; 0]);
    }
}

#[test]
fn a_closed_budget_says_when_it_opens() {
    let shut = |schedule: &str, lasts: &str| json!({"nodes": "0", "schedule": schedule, "duration": lasts});
    let ending = |budgets: Value| {
        let report = reports(
            &[drifted_with("a", &["3"]), vec![pool("default").set("spec.disruption.budgets", budgets)]].concat(),
        );
        report.split_once("for the reason Drifted").unwrap().1.to_owned()
    };
    let office_hours = shut("0 9 * * mon-fri", "8h");
    assert_eq!(
        ending(json!([{"nodes": "5"}, office_hours])),
        " until 2026-01-05 17:00 UTC, by budget 2 (0 9 * * mon-fri, for 8h)"
    );
    assert_eq!(
        ending(json!([shut("0 16 * * *", "90m"), office_hours])),
        " until 2026-01-05 17:30 UTC, by budget 1 (0 16 * * *, for 90m)"
    );
    assert_eq!(
        ending(json!([shut("0 12 * * *", "1h")])),
        " until 2026-01-05 13:00 UTC, by budget 1 (0 12 * * *, for 1h)"
    );
    for never in [json!([{"nodes": "0"}, office_hours]), json!([shut("@daily", "24h")])] {
        assert_eq!(ending(never), "");
    }
}

#[test]
fn daemon_repair_may_have_a_budget_of_its_own_while_drift_is_frozen() {
    let (full, daemon) = crowded();
    let frozen = pool("default").set("spec.disruption.budgets", json!([{"nodes": "0"}]));
    let with = |budget: &str| {
        let pool = frozen.clone().set("metadata.annotations.tenon~sh/daemon-repair-budget", budget);
        let snapshot =
            cluster(&[full.clone(), drifted_with("b", &[]), vec![pool]].concat(), std::slice::from_ref(&daemon))
                .snapshot(now());
        (begun(&snapshot), snapshot.pools[0].ignored_fields())
    };
    assert_eq!(with("1"), (vec!["a".to_owned()], vec![]));
    assert_eq!(with("0%"), (vec![], vec![]));
    assert_eq!(
        with("one"),
        (vec![], vec![r#"tenon.sh/daemon-repair-budget: "one" is not a count or a percentage"#.to_owned()])
    );
}
