//! Installing Tenon, running several replicas of it, watching it and asking it why.

mod chart;
mod explain;
mod health;
mod leader;
mod metrics;
mod plan;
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
