//! What a CapacityBuffer or NodeOverlays add to the time of a plan, against as many real pods.

use std::time::Instant;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon::cluster::files::{self, Source};
use tenon::planner::{self, Options};
use tenon_ec2::Catalog;

use crate::{manifests, workload};

const BURST: u32 = 1_000;
const SPARE: u32 = 10_000;
const OVERLAYS: u32 = 100;
const ROUNDS: usize = 15;

pub fn compare() -> Result<()> {
    let catalog = Catalog::built_in()?;
    let cases = [
        ("Nothing".to_owned(), vec![]),
        (format!("{SPARE} real pods"), real_pods(SPARE)),
        (format!("A buffer of {SPARE} pods"), buffer(SPARE)),
        (format!("{OVERLAYS} real pods"), real_pods(OVERLAYS)),
        (format!("{OVERLAYS} overlays"), overlays(OVERLAYS, &catalog)),
    ];
    // Cases take turns, so that a busy moment slows all alike.
    let mut times = vec![Vec::new(); cases.len()];
    for _ in 0..ROUNDS {
        for ((_, added), times) in cases.iter().zip(&mut times) {
            times.push(measure(added, &catalog)?);
        }
    }
    println!("\n| Added to {BURST} pods | First snapshot | Later snapshots | Plan | Of the first row |");
    println!("|---|--:|--:|--:|--:|");
    let mut plain = None;
    for ((name, _), times) in cases.iter().zip(times) {
        let [first, later, plan] = [0, 1, 2].map(|step| median(times.iter().map(|round| round[step]).collect()));
        let ratio = (later + plan) / *plain.get_or_insert(later + plan);
        println!("| {name} | {first:.2} ms | {later:.2} ms | {plan:.1} ms | {ratio:.2} |");
    }
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed().as_secs_f64() * 1000.0, result)
}

/// Milliseconds for the first snapshot, for the next one, and for the plan.
fn measure(added: &[Value], catalog: &Catalog) -> Result<[f64; 3]> {
    let objects = [manifests(BURST, false).as_slice(), added].concat();
    let source = Source { name: "bench".to_owned(), text: json!(objects).to_string() };
    let mut loaded = files::load(&[source], catalog, Default::default());
    ensure!(loaded.errors.is_empty(), "{:?}", loaded.errors);
    (loaded.cluster.features.capacity_buffer, loaded.cluster.features.node_overlay) = (true, true);
    let (first, _) = timed(|| loaded.cluster.snapshot(Timestamp::now()));
    let (later, snapshot) = timed(|| loaded.cluster.snapshot(Timestamp::now()));
    let (planning, plan) = timed(|| planner::plan(&snapshot, Options::DEFAULT));
    ensure!(plan.unplaced.is_empty() && loaded.cluster.refused_overlays().is_empty(), "{:?}", plan.unplaced);
    Ok([first, later, planning])
}

fn real_pods(count: u32) -> Vec<Value> {
    let mut deployment = workload("Deployment", "more", 500, 1024);
    deployment["spec"]["replicas"] = json!(count);
    vec![deployment]
}

fn buffer(count: u32) -> Vec<Value> {
    let (metadata, template) = (json!({"name": "more"}), real_pods(count)[0]["spec"]["template"].take());
    let spec = json!({"podTemplateRef": {"name": "more"}, "replicas": count});
    vec![
        json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template}),
        json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": metadata, "spec": spec}),
    ]
}

/// A discount of its own on each of so many instance families.
fn overlays(count: u32, catalog: &Catalog) -> Vec<Value> {
    let mut families: Vec<&str> = catalog.shapes.iter().filter_map(|shape| shape.name.split('.').next()).collect();
    families.dedup();
    let overlay = |(index, family): (u32, &str)| {
        let requirement = json!({"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": [family]});
        json!({
            "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": format!("discount-{index}")},
            "spec": {"requirements": [requirement], "priceAdjustment": format!("-{}%", 5 + index % 20)},
        })
    };
    (0..count).zip(families).map(overlay).collect()
}
