//! A real scrape, and the dashboard and alerts that query it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::ROOT;
use super::replica::{LEADING, Replica};
use crate::fixtures::*;
use crate::harness::{Sandbox, command};
use crate::objects::Object;

const ALERTS: &str = include_str!("../../../deploy/chart/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../deploy/chart/files/dashboard.json");
/// What Karpenter's own dashboards query.
const KARPENTERS: &str = "karpenter_nodes_created_total karpenter_nodes_terminated_total \
    karpenter_nodeclaims_disrupted_total karpenter_voluntary_disruption_decisions_total \
    karpenter_voluntary_disruption_eligible_nodes karpenter_nodepools_usage karpenter_nodepools_limit \
    karpenter_nodes_allocatable karpenter_nodes_total_pod_requests karpenter_nodes_total_daemon_requests \
    karpenter_pods_state karpenter_pods_startup_duration_seconds karpenter_nodes_termination_duration_seconds \
    controller_runtime_reconcile_total controller_runtime_reconcile_errors_total \
    controller_runtime_reconcile_time_seconds_bucket workqueue_depth \
    karpenter_build_info karpenter_scheduler_scheduling_duration_seconds_bucket karpenter_scheduler_queue_depth \
    karpenter_cloudprovider_duration_seconds_bucket karpenter_cloudprovider_errors_total \
    karpenter_interruption_message_queue_duration_seconds_count";

fn promtool(arguments: &[&str], input: &str) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("input"), input).unwrap();
    let mut promtool = command("promtool");
    promtool.args(arguments).current_dir(dir.path()).stdin(std::fs::File::open(dir.path().join("input")).unwrap());
    let output = promtool.output().expect("promtool is missing: run `make test`");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

pub fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = dashboard.items("/panels").iter().flat_map(|panel| panel.items("/targets"));
    targets.map(|target| target.text("/expr").to_owned()).collect()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words
        .filter(|word| {
            ["tenon_", "karpenter_", "controller_", "workqueue_"].iter().any(|start| word.starts_with(start))
        })
        .collect()
}

#[test]
fn promtool_accepts_the_queries_and_each_alert_fires() {
    let rules: Vec<Value> = dashboard_queries()
        .iter()
        .enumerate()
        .map(|(index, query)| json!({"record": format!("panel:{index}"), "expr": query}))
        .collect();
    promtool(&["check", "rules", "input"], &json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    let file = format!("{ROOT}/deploy/chart/files/alerts.yaml");
    promtool(&["check", "rules", &file], "");

    // A series, its values in a healthy cluster, and in a sick one.
    let series = [
        ("tenon_leader", "1+0x60", "0+0x60"),
        ("tenon_pods_pending_oldest_seconds", "90+0x60", "0+60x60"),
        (r#"tenon_node_held{node_name="a",reason="Startup"}"#, "_x57 1 1 1 1", "1+0x60"),
        (r#"tenon_node_waiting{node_name="a",cause="Draining"}"#, "_x40 1+0x20", "1+0x60"),
        (r#"tenon_pods_backed_off{nodepool="a"}"#, "0+0x60", "3+0x60"),
        (r#"tenon_daemon_pods_stuck{daemonset="a/b"}"#, "0+0x50 1+0x9", "1+0x60"),
        (r#"tenon_nodepool_blocked{nodepool="a"}"#, "0+0x60", "1+0x60"),
        (r#"karpenter_nodepools_usage{nodepool="a",resource_type="cpu"}"#, "50+0x60", "95+0x60"),
        (r#"karpenter_nodepools_limit{nodepool="a",resource_type="cpu"}"#, "100+0x60", "100+0x60"),
        (r#"controller_runtime_reconcile_errors_total{controller="a"}"#, "40+0x60", "0+1x60"),
        (r#"tenon_watch_failing_seconds{resource="pods"}"#, "0+0x59 20", "0+60x60"),
        ("tenon_webhook_reachable", "1+0x60", "0+0x60"),
        (r#"tenon_nodepool_drifted_nodes{nodepool="a"}"#, "90-1x60", "3+0x60"),
        (r#"karpenter_nodepools_allowed_disruptions{nodepool="a",reason="Drifted"}"#, "1+0x60", "1+0x60"),
        (r#"tenon_nodepool_paused{nodepool="a"}"#, "0+0x60", "0+0x60"),
    ];
    let case = |is_sick: bool, firing: usize| {
        json!({
            "interval": "1m",
            "input_series": series.map(|(name, healthy, sick)| json!({"series": name, "values": if is_sick { sick } else { healthy }})),
            "promql_expr_test": [{
                "expr": r#"count(ALERTS{alertstate="firing"}) or vector(0)"#, "eval_time": "60m",
                "exp_samples": [{"labels": "{}", "value": firing}],
            }],
        })
    };
    let tests =
        json!({"rule_files": [file], "tests": [case(false, 0), case(true, ALERTS.matches("- alert:").count())]});
    promtool(&["test", "rules", "input"], &tests.to_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scrape_has_every_metric_that_is_queried_with_the_right_values() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let tenon = Replica::start(&sandbox, "tenon");
    tenon.says(&sandbox, LEADING).await;
    let becomes = async |parts: &[&str], value: f64| {
        sandbox.wait(&format!("{parts:?} is {value}"), async || tenon.metric(parts) == Some(value)).await;
    };
    let startup_taint = json!([{"key": "example.com/never", "effect": "NoSchedule"}]);
    let stalled = pool_of(&[S]).set("metadata.name", "stalled").pod("startupTaints", startup_taint);
    let default = pool_of(&[S]).set("spec.limits.cpu", 10).set("spec.weight", 1);
    sandbox.apply(&[
        class(),
        default,
        stalled,
        daemon_set("agent", "100m"),
        pod("web", "1500m"),
        pod("brief", "1500m"),
    ]);
    becomes(&["karpenter_pods_startup_duration_seconds_count"], 4.0).await;
    sandbox.kubectl("delete pod brief");
    becomes(&["karpenter_nodes_terminated_total", r#"nodepool="default""#], 1.0).await;
    becomes(&["tenon_fleet_lower_bound_dollars_per_hour"], 1.0).await;

    let waiting = pod("waiting", "1").requiring("karpenter.sh/nodepool", "In", &["stalled"]);
    sandbox.apply(&[waiting, pod("huge", "99"), daemon_set("giant", "50")]);
    becomes(&["tenon_node_held", r#"nodepool="stalled""#, r#"reason="Startup""#], 1.0).await;
    becomes(&["tenon_daemon_pods_stuck", r#"daemonset="default/giant""#], 1.0).await;
    let (of_default, cpu) = (r#"nodepool="default""#, r#"resource_type="cpu""#);
    let expected: [(&[&str], f64); _] = [
        (&["tenon_webhook_reachable"], 1.0),
        (&["karpenter_nodes_created_total", of_default], 2.0),
        (&["karpenter_nodeclaims_disrupted_total", r#"reason="empty""#, r#"capacity_type="on-demand""#], 1.0),
        (&["karpenter_voluntary_disruption_decisions_total", r#"decision="delete""#, r#"type="empty""#], 1.0),
        (&["karpenter_nodes_termination_duration_seconds_count"], 1.0),
        (&["tenon_plans_total", r#"outcome="rejected""#], 0.0),
        (&["karpenter_nodepools_usage", of_default, cpu], 2.0),
        (&["karpenter_nodepools_limit", of_default, cpu], 10.0),
        (&["karpenter_nodes_allocatable", of_default, cpu, r#"instance_type="f1.s""#, r#"arch="amd64""#], 2.0),
        (&["karpenter_nodes_total_pod_requests", of_default, cpu], 1.6),
        (&["karpenter_nodes_total_daemon_requests", of_default, cpu], 0.1),
        (&["karpenter_pods_state", r#"phase="Running""#, of_default], 2.0),
        (&["tenon_pods_pending"], 2.0),
        (&["karpenter_nodeclaims_created_total", r#"reason="provisioned""#, of_default], 2.0),
        (&["karpenter_nodeclaims_terminated_total", r#"capacity_type="on-demand""#, of_default], 1.0),
        (&["karpenter_scheduler_unschedulable_pods_count"], 1.0),
        (&["karpenter_cluster_state_synced"], 1.0),
        (&["karpenter_cluster_state_unsynced_time_seconds"], 0.0),
        (&["karpenter_cluster_state_node_count"], 2.0),
        (&["karpenter_nodepools_allowed_disruptions", r#"reason="Empty""#, of_default], 1.0),
        (&["leader_election_master_status", r#"name="karpenter-leader-election""#], 1.0),
        (&["operator_nodepool_status_condition_count", r#"type="Ready""#, r#"status="True""#], 2.0),
        (&["tenon_events_total", r#"reason="FailedScheduling""#], 1.0),
        (&["tenon_events_total", r#"reason="DisruptionTerminating""#], 2.0),
        (&["tenon_nodes", r#"stage="starting""#], 1.0),
        (&["tenon_fleet_dollars_per_hour"], 2.0),
        (&["tenon_nodepool_dollars_per_hour", of_default], 1.0),
        (&["tenon_events_total", r#"reason="NoNodeFits""#], 1.0),
    ];
    for (parts, value) in expected {
        becomes(parts, value).await;
    }

    sandbox.kubectl("annotate pod web karpenter.sh/do-not-disrupt=true");
    sandbox.cloud(&["interrupt", sandbox.pods("web").await[0].node(), "--notice=1h"]);
    becomes(&["tenon_node_waiting", r#"cause="Draining""#], 1.0).await;
    becomes(&["karpenter_nodeclaims_disrupted_total", r#"reason="spot_interrupted""#], 1.0).await;
    becomes(&["karpenter_interruption_received_messages_total", r#"type="spot_interrupted""#], 1.0).await;
    sandbox.event("FailedDraining", "do-not-disrupt").await;
    sandbox.event("Nominated", "nodeclaim/default-").await;
    for name in ["process_cpu_seconds_total", "process_resident_memory_bytes"] {
        assert!(tenon.metric(&[name]) > Some(0.0), "{name}");
    }

    let (_, scrape) = tenon.get("metrics", "/metrics");
    // Karpenter has gauges whose names end in `_count`, which promtool objects to.
    let renamed = ["node", "pods", "condition"]
        .iter()
        .fold(scrape.clone(), |text, it| text.replace(&format!("_{it}_count"), &format!("_{it}_now")));
    promtool(&["check", "metrics"], &renamed);
    let sampled: BTreeSet<&str> = scrape.lines().filter_map(|line| line.split(['{', ' ']).next()).collect();
    let queried = [ALERTS, DASHBOARD, KARPENTERS].join(" ");
    let missing: Vec<&str> = metric_names(&queried).difference(&sampled).copied().collect();
    assert!(missing.is_empty(), "{missing:?}");
}

mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn a_consolidation_of_three_nodes_is_one_decision() {
        let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
        let tenon = Replica::start(&sandbox, "tenon");
        let disruption = json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s", "budgets": [{"nodes": "3"}]});
        let pool = |types| pool_of(types).set("spec.disruption", disruption.clone());
        sandbox.apply(&[class(), pool(&[S]), daemon_set("agent", "900m"), deployment("web", 3, "1")]);
        sandbox.running("web", 3).await;
        sandbox.consolidated().await;
        // Three small nodes pay for the daemon three times, and one of twice the size once.
        sandbox.apply(&[pool(&[S, M])]);
        let disrupted = ["karpenter_nodeclaims_disrupted_total", r#"reason="underutilized""#];
        sandbox.wait("three nodes have gone", async || tenon.metric(&disrupted) == Some(3.0)).await;
        let decisions = "karpenter_voluntary_disruption_decisions_total";
        let merges = tenon.metric(&[decisions, r#"decision="replace""#, r#"consolidation_type="multi""#]);
        assert_eq!((tenon.metric(&[decisions]), merges), (Some(1.0), Some(1.0)));
    }
}
