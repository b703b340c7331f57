//! `tenon plan --moves` against what the controller then does.

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{tenon, tenon_json};
use crate::fixtures::*;
use crate::harness::Sandbox;
use crate::objects::Object;

const TIME_LIMIT: &str = "--time-limit=1s";
/// Longer than any wait between two moves.
const QUIET: Duration = Duration::from_secs(25);

fn services(rng: &mut Rng) -> Vec<Value> {
    let service = |index: usize| {
        let (name, replicas) = (format!("app-{index}"), [1, 1, 2, 4, 6, 9][rng.usize(..6)]);
        let app = deployment(&name, replicas, &format!("{}m", rng.u32(2..18) * 100));
        let app = with_memory(app, &format!("{}Mi", rng.u32(2..30) * 128));
        match rng.u8(..9) {
            0 => vec![app.pod("topologySpreadConstraints", json!([spread(&name, ZONE, 1)]))],
            1 => vec![apart(app.set("spec.replicas", 2), term(&name, HOSTNAME))],
            2 => vec![app, pdb(&name, 1)],
            3 if index < 3 => vec![app.set("spec.replicas", 1), pdb(&name, 0)],
            4 => vec![app.set("kind", "StatefulSet").set("spec.podManagementPolicy", "Parallel")],
            _ => vec![app],
        }
    };
    (0..setting("TENON_SERVICES", 40) as usize).flat_map(service).collect()
}

async fn until_quiet(sandbox: &Sandbox) {
    let last = std::sync::Mutex::new((Vec::new(), Instant::now()));
    let is_quiet = async || {
        let (claims, pods) = (sandbox.list("NodeClaim").await, sandbox.list("Pod").await);
        let state = Vec::from_iter(
            claims.iter().chain(&pods).map(|it| (it["metadata"]["uid"].clone(), it.has("DisruptionReason"))),
        );
        let mut last = last.lock().unwrap();
        if last.0 != state {
            *last = (state, Instant::now());
        }
        last.1.elapsed() > QUIET
    };
    sandbox.wait("nothing changes any more", is_quiet).await;
}

/// Whether the bill was predicted within 3%, and the evictions within 20%.
async fn rehearse(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let mut sandbox = Sandbox::without_controller(&[]).await.with_controller(&[TIME_LIMIT]);
    sandbox.patience *= 8;
    let sized = |sizes: &[&str], disruption: Value| {
        let pool = pool("default").requiring("karpenter.k8s.aws/instance-family", "In", &["c6a", "m6a", "r6a"]);
        pool.requiring("karpenter.k8s.aws/instance-size", "In", sizes).set("spec.disruption", disruption)
    };
    let (first, all) = (["xlarge", "2xlarge", "4xlarge"][rng.usize(..3)], ["large", "xlarge", "2xlarge", "4xlarge"]);
    let services = services(&mut rng);
    sandbox.apply(&[plain_class(), sized(&[first], json!({"consolidateAfter": "Never"})), daemon_set("agent", "200m")]);
    sandbox.apply(&services);
    let runs = async |services: &[Value], sandbox: &Sandbox| {
        for app in services.iter().filter(|app| app["kind"] != "PodDisruptionBudget") {
            sandbox.running(app.name(), app["spec"]["replicas"].as_u64().unwrap() as usize).await;
        }
        sandbox.settled(1).await;
    };
    runs(&services, &sandbox).await;

    // As on the day of a takeover, the controller knows nothing of how the cluster came to be.
    sandbox.controller = None;
    let shrink = |app: &Value| {
        app["spec"]["replicas"].as_u64().map_or(app.clone(), |it| app.clone().set("spec.replicas", it.div_ceil(2)))
    };
    let services = if seed % 3 == 2 { services } else { services.iter().map(shrink).collect() };
    sandbox.apply(&services);
    runs(&services, &sandbox).await;
    let budget = ["100%", "50%", "2", "1"][rng.usize(..4)];
    let pool = sized(&all, json!({"consolidateAfter": "0s", "budgets": [{"nodes": budget}]}));
    let edits = match seed % 3 {
        0 => vec![pool],
        1 => vec![pool.set("spec.template.metadata.labels.team", "new")],
        _ => vec![pool, daemon_set("security", "600m")],
    };
    let file = sandbox.dir.path().join("edits.json");
    std::fs::write(&file, list(&edits)).unwrap();
    let flags = format!("{TIME_LIMIT} --settle-time=4s --boot-time=1s --pod-start-time=0s");
    let predicted = tenon_json(&sandbox, &format!("plan --moves --cluster -f {} {flags}", file.display()));

    sandbox.apply(&edits);
    sandbox.start_controller(&[TIME_LIMIT]);
    until_quiet(&sandbox).await;
    let live = sandbox.instances().into_iter().filter(|instance| instance["state"] != "terminated");
    let bill: f64 = live.map(|instance| instance["pricePerHour"].as_f64().unwrap()).sum();
    let evictions = tenon_json(&sandbox, "history").items("").iter().filter(|entry| entry["what"] == "Evicted").count();
    let report = tenon_json(&sandbox, "report --by namespace");
    let rows: f64 = report.items("/rows").iter().map(|row| row["today"].as_f64().unwrap()).sum();
    assert!(
        (rows - bill * 730.0).abs() < 0.006 && (rows - report["total"]["today"].as_f64().unwrap()).abs() < 0.001,
        "{report}"
    );
    let (bills, evictions) = (
        [predicted["finalPricePerHour"].as_f64().unwrap(), bill],
        [predicted["evictions"].as_u64().unwrap() as usize, evictions],
    );
    println!(
        "| {seed} | {budget} | {} | {:.4} / {:.4} | {} / {} | {} |",
        predicted["pricePerHour"], bills[0], bills[1], evictions[0], evictions[1], predicted["finalPricesPerHour"]
    );
    let is_near = (bills[0] / bills[1] - 1.0).abs() <= 0.03 && 5 * evictions[0].abs_diff(evictions[1]) <= evictions[1];
    if !is_near {
        println!("predicted: {predicted}\n{}", tenon(&sandbox, "history").1);
    }
    is_near
}

mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn the_moves_predict_the_bill_and_the_evictions_of_ten_clusters() {
        let (first, mut misses) = (setting("TENON_FIRST_SEED", 0), Vec::new());
        for seed in first..first + setting("TENON_CASES", 10) {
            misses.extend((!rehearse(seed).await).then_some(seed));
        }
        assert_eq!(misses, [0; 0]);
    }
}
