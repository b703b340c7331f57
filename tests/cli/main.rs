//! `tenon plan` and the other commands that need no cluster, through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod errors;
mod estate;
mod existing;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod manifests;
mod moves;
mod output;
mod page;
mod replay;
mod report;
mod scheduler;
mod spelling;
#[allow(dead_code)]
#[path = "../planner/world.rs"]
mod world;

use std::process::Command;

use serde_json::Value;

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }

    /// Each workload's name and placed pods, in name order.
    fn placed(&self) -> Vec<(String, u64)> {
        let mut counts = std::collections::BTreeMap::new();
        for node in self.json()["nodes"].as_array().unwrap() {
            for pods in node["pods"].as_array().unwrap() {
                *counts.entry(pods["name"].as_str().unwrap().to_owned()).or_default() +=
                    pods["count"].as_u64().unwrap();
            }
        }
        counts.into_iter().collect()
    }
}

/// Runs `tenon` in a fresh directory that holds `files`.
fn tenon(files: &[(&str, &[u8])], arguments: &[&str]) -> Run {
    tenon_with(files, arguments, &[])
}

fn tenon_with(files: &[(&str, &[u8])], arguments: &[&str], variables: &[(&str, &str)]) -> Run {
    let dir = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        let path = dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_tenon"))
        .args(arguments)
        .current_dir(dir.path())
        .env_clear()
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn plan_text(manifests: &str) -> Run {
    tenon(&[("in.yaml", manifests.as_bytes())], &["plan", "-f", "in.yaml", "-o", "json"])
}

#[test]
fn the_committed_crds_match_the_types() {
    assert!(tenon(&[], &["crds"]).stdout == include_str!("../../deploy/crds.yaml"), "run `make generate`");
}

#[test]
fn the_examples_plan_in_full() {
    let run = tenon(&[], &["plan", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/examples")]);
    assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
    assert!(run.stdout.starts_with("POOL") && run.stdout.contains("No plan costs less than"), "{}", run.stdout);
}

#[test]
fn gated_objects_are_planned_with_a_note_unless_their_gate_is_turned_off() {
    use fixtures::*;
    let [template, spare] = buffer_of(pod("spare", "3"), 2);
    let fixed = static_pool(&["m5.large"], 1).set("metadata.name", "fixed");
    let cheap = overlay("cheap", "m5.2xlarge", serde_json::json!({"price": "0.01"}));
    let text = list(&[pool_of(&["m5.xlarge", "m5.2xlarge"]), fixed, template, spare, cheap]);
    let with = |gates: &str| {
        let run = tenon_with(
            &[("in.json", text.as_bytes())],
            &["plan", "-f", "in.json", "-o", "json"],
            &[("FEATURE_GATES", gates)],
        );
        let notes = ["takes to be on", "is off"].map(|words| run.stderr.matches(words).count());
        (run.json()["pricePerHour"].as_f64().unwrap(), notes)
    };
    assert_eq!(with(""), (0.106, [3, 0]));
    assert_eq!(with("StaticCapacity=true,CapacityBuffer=true,NodeOverlay=false"), (0.48, [0, 1]));
    assert_eq!(with("StaticCapacity=false,CapacityBuffer=false,NodeOverlay=true"), (0.0, [0, 2]));
}
