//! Installing Tenon, running several replicas of it, watching it and asking it why.

mod chart;
mod explain;
mod health;
mod incident;
mod leader;
mod manual;
mod metrics;
mod plan;
mod prometheus;
mod rehearsal;
mod replica;

use std::process::Command;

use crate::harness::{Sandbox, command};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A program that acts on the sandbox as its administrator.
fn as_admin(sandbox: &Sandbox, program: &str) -> Command {
    let mut command = command(program);
    command.env("KUBECONFIG", sandbox.dir.path().join("kubeconfig")).env("HOME", sandbox.dir.path());
    command
}

/// Runs `tenon` as the administrator. Returns its exit code, and all that it printed.
fn tenon(sandbox: &Sandbox, arguments: &str) -> (i32, String) {
    let output = as_admin(sandbox, env!("CARGO_BIN_EXE_tenon")).args(arguments.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn tenon_json(sandbox: &Sandbox, arguments: &str) -> serde_json::Value {
    let output =
        as_admin(sandbox, env!("CARGO_BIN_EXE_tenon")).args(arguments.split(' ')).arg("-ojson").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}
