//! What the kernel says of a process's memory.

use anyhow::{Context, Result};

/// The most that was ever resident, mapped code included. `process` is an ID or `self`.
pub fn peak_mb(process: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok(peak.context("the process has ended")?.parse::<f64>()? / 1000.0)
}
