//! Feeds ever larger fleets to the store, and prints its memory and the time to plan one new pod.
//!
//! Each size runs in a process of its own, so that its peak memory is its own.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use tenon::planner::{self, Options};

mod fleet;
mod memory;

const NODES: [usize; 3] = [500, 1_000, 5_000];
const PODS_PER_NODE: usize = 30;
const REPEATS: usize = 9;

fn main() -> Result<()> {
    if let [_, flag, nodes] = std::env::args().collect::<Vec<_>>().as_slice()
        && flag == "--case"
    {
        println!("{}", serde_json::json!(measure(nodes.parse()?)?));
        return Ok(());
    }
    println!(
        "| Nodes | Pods | Snapshot | Snapshot and plan | Peak memory | Per pod, against the smallest: time, memory |"
    );
    println!("|--:|--:|--:|--:|--:|---|");
    let mut smallest = None;
    for nodes in NODES {
        let output = Command::new(std::env::current_exe()?).args(["--case", &nodes.to_string()]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let [snapshot, total, memory]: [f64; 3] = serde_json::from_slice(&output.stdout)?;
        let per_node = [total, memory].map(|figure| figure / nodes as f64);
        let base = *smallest.get_or_insert(per_node);
        let (pods, time_ratio, memory_ratio) = (nodes * PODS_PER_NODE, per_node[0] / base[0], per_node[1] / base[1]);
        println!(
            "| {nodes} | {pods} | {snapshot:.0} ms | {total:.0} ms | {memory:.0} MB | {time_ratio:.2}, {memory_ratio:.2} |"
        );
    }
    Ok(())
}

/// Median milliseconds to the snapshot and to the checked plan, and peak megabytes.
fn measure(nodes: usize) -> Result<[f64; 3]> {
    let mut cluster = fleet::cluster(nodes, PODS_PER_NODE, true)?;
    cluster.observe(fleet::pending_pod()?)?;
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let started = Instant::now();
        let snapshot = cluster.snapshot(fleet::now());
        let taken = started.elapsed();
        ensure!(planner::plan(&snapshot, Options::DEFAULT).nodes.len() == 1, "the new pod got no node");
        times.push((started.elapsed(), taken));
    }
    times.sort();
    let (total, taken) = times[REPEATS / 2];
    Ok([taken.as_secs_f64() * 1000.0, total.as_secs_f64() * 1000.0, memory::peak_mb("self")?])
}
