//! Plans seeded bursts of pods over the whole built-in catalog, and prints time, price and memory.
//!
//! Each case runs in a process of its own, so that its peak memory is its own.

mod features;
mod memory;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon::cluster::files::{self, Source};
use tenon::planner::{self, Options};
use tenon_ec2::Catalog;
use tenon_provider::labels::{HOSTNAME, ZONE};

const SIZES: [u32; 4] = [1, 1_000, 10_000, 100_000];
/// For the bursts of many small Deployments, each with rules of its own.
const DEPLOYMENTS: [u32; 2] = [1_000, 4_000];
const REPEATS: usize = 5;

#[derive(Serialize, Deserialize)]
struct Figures {
    first_ms: f64,
    final_ms: f64,
    greedy: f64,
    price: f64,
    bound: f64,
    nodes: usize,
    peak_mb: f64,
}

impl Figures {
    fn gap(&self) -> f64 {
        100.0 * (1.0 - self.bound / self.price)
    }
}

fn main() -> Result<()> {
    if let [_, flag, pods, topology] = std::env::args().collect::<Vec<_>>().as_slice()
        && flag == "--case"
    {
        println!("{}", json!(measure(manifests(pods.parse()?, topology.parse()?))?));
        return Ok(());
    }
    println!(
        "| Pods | Topology rules | First plan | Final plan | Nodes | $/h | Of greedy | Gap to bound | Peak memory | Against a tenth of the pods: first, final, memory |"
    );
    println!("|--:|---|--:|--:|--:|--:|--:|--:|--:|---|");
    for topology in [false, true] {
        let mut tenth: Option<Figures> = None;
        for pods in SIZES.into_iter().filter(|pods| *pods > 1 || !topology) {
            let output = Command::new(std::env::current_exe()?)
                .args(["--case", &pods.to_string(), &topology.to_string()])
                .output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let case: Figures = serde_json::from_slice(&output.stdout)?;
            let growth = tenth.map_or(String::new(), |tenth| {
                format!(
                    "{:.1}x, {:.1}x, {:.1}x",
                    case.first_ms / tenth.first_ms,
                    case.final_ms / tenth.final_ms,
                    case.peak_mb / tenth.peak_mb
                )
            });
            println!(
                "| {pods} | {} | {:.1} ms | {:.1} ms | {} | {:.3} | {:.3} | {:.1}% | {:.0} MB | {growth} |",
                if topology { "yes" } else { "no" },
                case.first_ms,
                case.final_ms,
                case.nodes,
                case.price,
                case.price / case.greedy,
                case.gap(),
                case.peak_mb,
            );
            tenth = (pods > 1).then_some(case);
        }
    }
    println!("\n| Deployments with rules | First plan | Against the first row | Gap to bound |\n|--:|--:|--:|--:|");
    let mut fewest = None;
    for count in DEPLOYMENTS {
        let case = measure(small_deployments(count))?;
        let growth = case.first_ms / *fewest.get_or_insert(case.first_ms);
        println!("| {count} | {:.0} ms | {growth:.1}x | {:.1}% |", case.first_ms, case.gap());
    }
    features::compare()
}

/// Times are medians, and cover everything from the snapshot to the checked plan.
fn measure(objects: Vec<Value>) -> Result<Figures> {
    let source = Source { name: "bench".to_owned(), text: json!(objects).to_string() };
    let loaded = files::load(&[source], &Catalog::built_in()?, Default::default());
    ensure!(loaded.errors.is_empty(), "{:?}", loaded.errors);
    let snapshot = loaded.cluster.snapshot(Timestamp::now());
    let median = |options: Options| {
        let mut runs: Vec<(Duration, planner::Plan)> = (0..REPEATS)
            .map(|_| {
                let started = Instant::now();
                let plan = planner::plan(&snapshot, options);
                (started.elapsed(), plan)
            })
            .collect();
        runs.sort_by_key(|(elapsed, _)| *elapsed);
        let (elapsed, plan) = runs.swap_remove(REPEATS / 2);
        (elapsed.as_secs_f64() * 1000.0, plan)
    };
    let ((first_ms, first), (final_ms, plan)) = (median(Options::DEFAULT.greedy()), median(Options::DEFAULT));
    ensure!(plan.unplaced.is_empty() && plan.rejected.is_empty(), "{:?} {:?}", plan.unplaced, plan.rejected);
    Ok(Figures {
        first_ms,
        final_ms,
        greedy: first.price().into(),
        price: plan.price().into(),
        bound: plan.lower_bound.into(),
        nodes: plan.nodes.len(),
        peak_mb: memory::peak_mb("self")?,
    })
}

/// One pool that allows every on-demand type, and six DaemonSets.
fn platform() -> Vec<Value> {
    let on_demand = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]});
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let mut objects = vec![json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"},
        "spec": {"template": {"spec": {"requirements": [on_demand], "nodeClassRef": class}}},
    })];
    objects.extend((1..=6).map(|index| workload("DaemonSet", &format!("agent-{index}"), 50 * index, 64 * index)));
    objects
}

fn spread(app: &str, key: &str, skew: u32) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    json!({"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector})
}

/// Each has 2 to 6 pods of a size of its own, a spread over zones and anti-affinity over hosts.
fn small_deployments(count: u32) -> Vec<Value> {
    let mut rng = Rng::with_seed(7);
    let deployment = |index: u32| {
        let (name, millicores) = (format!("app-{index}"), rng.u32(50..2000));
        let mut deployment = workload("Deployment", &name, millicores, millicores * rng.u32(10..40) / 10);
        deployment["spec"]["replicas"] = json!(rng.u32(2..=6));
        let apart = json!([{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}}]);
        let spec = &mut deployment["spec"]["template"]["spec"];
        spec["topologySpreadConstraints"] = json!([spread(&name, ZONE, 1)]);
        spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
        deployment
    };
    platform().into_iter().chain((0..count).map(deployment)).collect()
}

/// Deployments whose number grows with the square root of the pods, and whose sizes fall off as 1/rank.
fn manifests(pods: u32, topology: bool) -> Vec<Value> {
    let (mut rng, mut objects) = (Rng::with_seed(7), platform());
    let deployments = pods.isqrt();
    let harmonic: f64 = (1..=deployments).map(|rank| 1.0 / f64::from(rank)).sum();
    let mut left = pods;
    for rank in (1..=deployments).rev() {
        let replicas = if rank == 1 { left } else { (f64::from(pods) / harmonic / f64::from(rank)) as u32 };
        left -= replicas;
        let millicores = [50, 100, 200, 250, 500, 500, 1000, 1000, 2000, 4000][rng.usize(..10)];
        let name = format!("app-{rank}");
        let mut deployment =
            workload("Deployment", &name, millicores, millicores * [1, 2, 2, 4, 4, 8][rng.usize(..6)] * 1024 / 1000);
        deployment["spec"]["replicas"] = json!(replicas);
        if topology && rank % 2 == 0 {
            let rules = json!([spread(&name, ZONE, 1), spread(&name, HOSTNAME, 2)]);
            deployment["spec"]["template"]["spec"]["topologySpreadConstraints"] = rules;
        }
        objects.push(deployment);
    }
    objects
}

fn workload(kind: &str, name: &str, millicores: u32, mib: u32) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")}}});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {"template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}},
    })
}
